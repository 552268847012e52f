"""Corpora to try the library on."""

from spkverif.datasets.librispeech import fetch_librispeech
from spkverif.datasets.synthetic import make_corpus

__all__ = ["fetch_librispeech", "make_corpus"]
