"""The universal background model and its adaptation."""

from .adaptation import MAPAdapter, SMAPAdapter
from .tree import GaussianTree
from .ubm import GMMUBM

__all__ = ["GMMUBM", "GaussianTree", "MAPAdapter", "SMAPAdapter"]
