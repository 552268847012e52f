"""The cells of genders, sides and NIST recording ids."""

import os

import pandas as pd

from ..core.conditions import GENDERS
from ._sides import SIDES, split_side
from ._tables import parse_choice
from .audio import AUDIO_SUFFIXES


def parse_genders(cells: pd.Series) -> pd.Series:
    # A typing error would become a third gender, and its trials would be left out.
    return parse_choice(cells, GENDERS, "Write m, f, x (other) or nothing.")


def parse_sides(cells: pd.Series) -> pd.Series:
    # Numbers are refused: sph2pipe counts channels from 1, and Kaldi from 0.
    return parse_choice(cells, SIDES, "Write A for the first channel and B for the second.")


def nist_id(entry: str) -> str:
    """Turn "dir/segment.sph:A" into "segment:a"."""
    file, side = split_side(entry)
    name = file.replace("\\", "/").rpartition("/")[2]
    stem, suffix = os.path.splitext(name)
    segment = stem if suffix.lower() in AUDIO_SUFFIXES else name
    return f"{segment}:{side.lower()}" if side else segment
