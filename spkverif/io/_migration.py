"""Bringing the contents of a version 1 model file up to date, so that they score as they did.

Only names in files appear here. Version 1 stored every attribute under its own name; what is now
derived is dropped on loading, and a parameter that is new gets its default.
"""

from typing import Any

import numpy as np

from ..containers.bundles import n_rows, sparse_rows
from ._trust import OWN

_CACHES = ("Aligner", "Subspace")
#: The names that attributes have now, by class. Subclasses are meant too.
_RENAMED = {
    "ByCondition": {
        "_known": "state:conditions",
        "_models": "state:models",
        "_outsiders": "state:outsiders",
    },
    "Calibration": {"doubt": "floor"},
    "HeldOutScorer": {"_size_correction": "state:size_correction"},
    "PLDA": {"_psi": "state:speaker_variances", "_basis": "state:basis"},
    "RatioScorer": {"_calibrations": "state:calibrations"},
    "Statistics": {"_sums": "state:sums", "_rows": "state:rows"},
    "SystemSelector": {"_known": "state:conditions"},
    "_CohortNorm": {"_cohort_models": "state:cohort_models", "_cohort_tests": "state:cohort_tests"},
}
#: What version 1 lacks, where that is not a parameter's default.
_NEW: dict[str, dict[str, Any]] = {
    "Calibration": {"ceiling": np.inf},
    "FrontEnd": {"speech_only": False},
    "SpectralSubtractionVAD": {"skip_channels": ()},
}
#: The same, for attributes that only `fit` sets.
_NEW_IF_FITTED: dict[str, dict[str, Any]] = {
    "GuardedScorer": {"state:nontargets": None, "state:place": None, "state:novelty": None},
    "HeldOutScorer": {"state:length_correction": None},
    "PLDA": {"state:place_mean": 0.0},
    "RatioScorer": {"state:short_floors": (0.0, 0.0)},
    "SMAPAdapter": {"sharing_": None},
    "WordGuard": {"wording_coef_": np.zeros((1, 0)), "wording_intercept_": np.zeros(1)},
}


def upgrade_records(records: list[list[Any]]) -> None:
    """Take the modules off our names, and turn the caches into plain dicts."""
    for record in records:
        if record[0] in ("object", "named", "enum", "namedtuple") and record[1].startswith(OWN):
            name = record[1].rpartition(".")[2]
            record[:2] = ["same"] if name in _CACHES else [record[0], OWN + name]


def upgrade_state(kind: type, state: dict[str, Any]) -> None:
    """Revise the stored attributes of an object of class `kind`, or a plain dict, in place."""
    if kind is dict:
        _complete_bundle(state)
    is_fitted = "training_speakers_" in state or "tree_" in state
    for name in (base.__name__ for base in kind.__mro__ if base.__module__.startswith(OWN)):
        state |= {
            new: state.pop(old) for old, new in _RENAMED.get(name, {}).items() if old in state
        }
        state |= _NEW.get(name, {}) | (_NEW_IF_FITTED.get(name, {}) if is_fitted else {})
        if name == "IVector" and "_subspace" in state:
            state["loadings_"] = state.pop("_subspace")["loadings"]
        if name == "JFA" and "_voices" in state:
            state["eigenvoices_"] = state.pop("_voices")["loadings"]


def _complete_bundle(bundle: dict[str, Any]) -> None:
    """Add to a calibrated scorer's recordings or speakers what it now keeps of each."""
    keys = {"members", "size", "corpus", "condition"}
    if not (isinstance(bundle.get("members"), tuple) and bundle.keys() <= keys):
        return
    count, nobody = n_rows(bundle["members"]), np.empty(0, np.int64)
    bundle["seconds"] = np.full(count, np.nan)
    if "size" not in bundle:
        bundle["novelty"] = np.zeros((count, 2))
        return
    bundle["site"] = (
        {name: np.zeros(count) for name in ("shift", "alone", "lift", "peer_lift")}
        | {name: np.zeros(count) for name in ("reach", "blur")}
        | {name: np.zeros(count, bool) for name in ("is_guarded", "has_peers")}
        | {name: sparse_rows(count, nobody, None) for name in ("probe", "doubles")}
        | {name: np.ones(count) for name in ("scale", "own")}
    )
