"""Displays in the manner of scikit-learn's. matplotlib is imported by the first plot."""

from .calibration import CalibrationDisplay, TippettDisplay
from .det import DetDisplay
from .distribution import ScoreDistributionDisplay
from .search import SearchDisplay
from .vad import VadDisplay

__all__ = [
    "CalibrationDisplay",
    "DetDisplay",
    "ScoreDistributionDisplay",
    "SearchDisplay",
    "TippettDisplay",
    "VadDisplay",
]
