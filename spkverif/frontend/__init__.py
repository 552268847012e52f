"""From recordings to features."""

from .cepstra import MFCC, PLP
from .check import check_corpus
from .front_end import FrontEnd
from .normalization import CMN, FeatureWarper
from .spectral_vad import SpectralSubtractionVAD
from .transcript_vad import TranscriptVAD
from .vad import EnergyVAD

__all__ = [
    "CMN",
    "MFCC",
    "PLP",
    "EnergyVAD",
    "FeatureWarper",
    "FrontEnd",
    "SpectralSubtractionVAD",
    "TranscriptVAD",
    "check_corpus",
]
