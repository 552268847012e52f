"""Reading and writing audio, lists, features and models."""

from .audio import read_audio

__all__ = ["read_audio"]
