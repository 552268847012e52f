"""The parameters of a Gaussian mixture, as `Statistics` carry them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .state import State


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of C diagonal Gaussians in D dimensions.

    Parameters
    ----------
    weights : ndarray of shape (C,)
    means, variances : ndarray of shape (C, D)

    Examples
    --------
    >>> import spkverif as sv
    >>> mixture = sv.Mixture(weights=[0.5, 0.5], means=[[-1], [1]], variances=[[1], [1]])
    >>> sv.GMMUBM.from_mixture(mixture).n_components
    2
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    _saved = State(shapes={"weights": "any C", "means": "any C D", "variances": "any C D"})

    @classmethod
    def of(cls, source: Any) -> Self:
        """Return a checked float64 copy of a `Mixture`, or of a fitted ``GaussianMixture``."""
        if isinstance(source, Mixture):
            parts = source.weights, source.means, source.variances
        elif getattr(source, "covariance_type", None) in ("diag", "spherical"):
            check_is_fitted(source)
            spread = source.covariances_.reshape(len(source.means_), -1)
            parts = source.weights_, source.means_, np.broadcast_to(spread, source.means_.shape)
        else:
            raise TypeError(
                "A UBM must be a Mixture(weights, means, variances), or a GaussianMixture whose "
                f"covariance_type is 'diag' or 'spherical', not {source!r:.200}."
            )
        weights, means, variances = (np.array(part, np.float64, order="C") for part in parts)
        if means.ndim != 2 or (weights.shape, variances.shape) != (means.shape[:1], means.shape):
            raise ValueError(
                "A mixture needs weights of shape (C,), and means and variances of shape (C, D), "
                f"not {weights.shape}, {means.shape} and {variances.shape}."
            )
        is_finite = means.size and np.isfinite(np.c_[weights, means, variances]).all()
        if not (is_finite and variances.min() > 0 and weights.min() >= 0):
            raise ValueError("A mixture needs finite means, and positive weights and variances.")
        if abs(weights.sum() - 1) > 0.01:
            raise ValueError(f"The weights of a mixture must sum to 1, not {weights.sum():g}.")
        return cls(weights, means, variances)

    def check_same(self, other: Mixture, step: object) -> None:
        """Refuse statistics that were taken with another UBM than the one `step` learnt on."""
        if other is not self and not (
            other.means.shape == self.means.shape
            and np.allclose(other.means, self.means)
            and np.allclose(other.variances, self.variances)
        ):
            raise ValueError(
                f"{type(step).__name__} was fitted on statistics of another UBM (Gaussians and "
                f"features: {self.means.shape} then, {other.means.shape} now). Use one fitted "
                "GMMUBM for all recordings."
            )
