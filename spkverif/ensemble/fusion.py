"""Linear fusion of scorers."""

from collections.abc import Mapping
from typing import Any

from ._wording import WordGuard


class LinearFusion(WordGuard):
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
    wording : dict of str to float, optional
        Guards `enroll` and `compare` against a stranger who says the enrolled words. Give members
        that such a stranger fools most a positive weight, and those fooled least a negative one.
        Their standardised scores are summed, and what the sum exceeds that of 85 % of the held-out
        target trials by is held back.

    Attributes
    ----------
    classes_ : ndarray of shape (n_speakers,)
    estimators_ : list of the members, fitted on all rows
    named_estimators_ : Bunch
    coef_ : ndarray of shape (n_members,)
    intercept_, doubt_, ceiling_ : float
        As in `Calibrated`.
    wording_coef_ : ndarray of shape (1, n_members)
    wording_intercept_ : ndarray of shape (1,)
        The line of that excess.

    References
    ----------
    Brümmer and de Villiers, "The BOSARIS toolkit: theory, algorithms and code for surviving the new
    DCF", arXiv:1304.2865, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import spkverif as sv
    >>> rng = np.random.default_rng(seed=0)
    >>> y = np.repeat(np.arange(60), 4)
    >>> X = rng.normal(size=(60, 16))[y] + 0.4 * rng.normal(size=(240, 16))
    >>> X = sv.Vectors(X, table=pd.DataFrame({"session": range(len(X))}))
    >>> members = [("cosine", sv.CosineScorer()), ("plda", sv.PLDA())]
    >>> model = sv.LinearFusion(estimators=members).fit(X[8:], y[8:])
    >>> sv.compare(model, A=X[[0, 0]], B=X[[1, 4]]) > 0
    array([ True, False])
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
        wording: Mapping[str, float] | None = None,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.prior = prior
        self.pooling = pooling
        self.strict = strict
        self.train_on = train_on
        self.wording = wording
