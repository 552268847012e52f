"""Corpora to try the library on."""

from .librispeech import fetch_librispeech
from .synthetic import make_corpus

__all__ = ["fetch_librispeech", "make_corpus"]
