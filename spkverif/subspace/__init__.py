"""Subspaces of supervectors: nuisance removal, factor analysis and discriminants."""

from .fishervoice import Fishervoice
from .ivector import IVector
from .jfa import JFA
from .nap import NAPTransform
from .occupancy import OccupancyNAP

__all__ = ["JFA", "Fishervoice", "IVector", "NAPTransform", "OccupancyNAP"]
