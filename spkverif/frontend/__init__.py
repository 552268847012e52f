"""From recordings to features or embeddings."""

from .cepstra import MFCC, PLP
from .check import check_corpus
from .embedder import Embedder
from .front_end import FrontEnd
from .normalization import CMN, FeatureWarper
from .spectral_vad import SpectralSubtractionVAD
from .transcript_vad import TranscriptVAD
from .vad import EnergyVAD

__all__ = [
    "CMN",
    "MFCC",
    "PLP",
    "Embedder",
    "EnergyVAD",
    "FeatureWarper",
    "FrontEnd",
    "SpectralSubtractionVAD",
    "TranscriptVAD",
    "check_corpus",
]
