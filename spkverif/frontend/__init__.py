"""From recordings to features."""

from .cepstra import MFCC, PLP
from .front_end import FrontEnd
from .normalization import CMN, FeatureWarper
from .vad import EnergyVAD

__all__ = ["CMN", "MFCC", "PLP", "EnergyVAD", "FeatureWarper", "FrontEnd"]
