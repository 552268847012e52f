"""Corpora to try the library on."""

from spkverif.datasets.synthetic import make_corpus

__all__ = ["make_corpus"]
