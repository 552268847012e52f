"""Scorers, score normalisation, calibration and decisions."""

from .calibrated import Calibrated
from .cosine import CosineScorer
from .decisions import compare, decision_thresholds, identify, refit_thresholds, verify
from .gmm import GMMScorer
from .jfa import JFAScorer
from .normalization import SNorm, TNorm, ZNorm
from .plda import PLDA
from .svm import SupervectorSVM

__all__ = [
    "PLDA",
    "Calibrated",
    "CosineScorer",
    "GMMScorer",
    "JFAScorer",
    "SNorm",
    "SupervectorSVM",
    "TNorm",
    "ZNorm",
    "compare",
    "decision_thresholds",
    "identify",
    "refit_thresholds",
    "verify",
]
