"""Scorers, score normalisation, calibration and decisions."""

from .calibrated import Calibrated
from .cosine import CosineScorer
from .decisions import adapt, compare, decision_thresholds, identify, refit_thresholds, verify
from .enrollment import enroll, unenroll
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
    "adapt",
    "compare",
    "decision_thresholds",
    "enroll",
    "identify",
    "refit_thresholds",
    "unenroll",
    "verify",
]
