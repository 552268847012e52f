"""A cohort of unit vectors, reduced to what the mean and variance of its cosines need."""

from dataclasses import dataclass

import numpy as np

from .._compute.parallel import matmul
from ..containers.state import State
from ..subspace._eigen import principal_axes

_MAX_COMPARED = 500


@dataclass(frozen=True, eq=False)
class CohortSummary:
    """A vector's cosines with a cohort have the mean ``x @ mean`` and the variance ``x @ cov @ x``.

    The covariance is kept along its leading axes, and as one number for all the others.
    """

    mean_length: float
    variances: np.ndarray  # (n_axes,)
    rest: float

    _saved = State(shapes={"variances": "float K"})

    @classmethod
    def learn(
        cls, cohort: np.ndarray, speakers: np.ndarray, n_axes: int
    ) -> tuple[CohortSummary, np.ndarray]:
        """Also returns what to score against: the mean's direction and the axes (1 + n_axes, D)."""
        mean = cohort.mean(axis=0)
        variances, axes = principal_axes(cohort, n_axes, tol=0.05)
        centred, speakers = cohort[:_MAX_COMPARED] - mean, speakers[:_MAX_COMPARED]
        along = matmul(centred, axes.T)
        beyond = matmul(centred, centred.T) - matmul(along, along.T)
        rest = float(np.mean(beyond[speakers[:, None] != speakers] ** 2))
        length = float(np.linalg.norm(mean))
        return cls(length, variances, rest), np.vstack([mean / (length or 1), axes])

    def moments(self, cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cohort's means and deviations (n,), from cosines (n, 1 + n_axes) with those rows."""
        variances = cosines[:, 1:] ** 2 @ self.variances + self.rest
        return self.mean_length * cosines[:, 0].astype(float), np.sqrt(variances)
