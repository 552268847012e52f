"""Displays in the manner of scikit-learn's. matplotlib is imported by the first plot."""

from spkverif.evaluation.plots.calibration import CalibrationDisplay, TippettDisplay
from spkverif.evaluation.plots.det import DetDisplay
from spkverif.evaluation.plots.distribution import ScoreDistributionDisplay
from spkverif.evaluation.plots.vad import VadDisplay

__all__ = [
    "CalibrationDisplay",
    "DetDisplay",
    "ScoreDistributionDisplay",
    "TippettDisplay",
    "VadDisplay",
]
