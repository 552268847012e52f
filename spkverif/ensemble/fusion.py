"""Linear fusion of scorers."""

from typing import Any

from ..scoring.calibrated import RatioScorer
from ._named import NamedMembers


class LinearFusion(NamedMembers, RatioScorer):
    """A weighted sum of several scorers that is a natural-log likelihood ratio.

    The weights are learnt by `ScoreFusion` on trials of held-out training speakers, and are never
    negative. Members that begin with equal steps share them.

    Parameters
    ----------
    estimators : list of (name, scorer or pipeline)
        Each must hold every step of its own that uses speaker labels.
    cv, prior, strict, train_on
        As in `Calibrated`.
    pooling : float, default=0.01
        How strongly the weights are pulled towards each other; see `ScoreFusion`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimators_ : list of the members, fitted on all rows
    named_estimators_ : Bunch
    coef_ : ndarray of shape (n_members,)
    intercept_, doubt_, ceiling_ : float
        As in `Calibrated`.
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        cv: Any = 3,
        *,
        prior: float = 0.1,
        pooling: float = 0.01,
        strict: bool = True,
        train_on: str | None = None,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.prior = prior
        self.pooling = pooling
        self.strict = strict
        self.train_on = train_on
