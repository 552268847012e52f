"""Reading and writing audio, lists, features and models."""

from ._labels import normalize_gender
from .audio import read_audio
from .corpus import read_corpus

__all__ = ["normalize_gender", "read_audio", "read_corpus"]
