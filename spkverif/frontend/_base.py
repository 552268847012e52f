"""What the front end's transformers share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags

from .._compute.cluster import cluster_map, shards
from .._compute.parallel import thread_map
from ..base.tags import NonTabularMixin
from ..compose.origin import learns
from ..compose.output import SequenceOutputMixin
from ..compose.steps import is_foreign, threads_for
from ..containers.validation import check_number
from ._audio import lowest_rate
from ._function_digest import function_digest
from .recordings import Recording, existing_paths, split_corpus


class Part(NonTabularMixin, SequenceOutputMixin, TransformerMixin, BaseEstimator):
    """A transformer of sequences that needs no labels, and works unfitted too."""

    def _check_parameters(self) -> None:
        """Raise if a parameter is out of range."""

    def _identity(self) -> str:
        """Describe all that the output depends on besides the input, for the cache."""
        if is_foreign(self):  # whose code may change, and whose parameters may print alike
            return function_digest(clone(self))
        return repr((type(self).__qualname__, self.get_params()))

    def _call_hook(
        self, hook: str, name: str, shape: tuple[int | None, ...], dtype: type, *arguments: Any
    ) -> np.ndarray:
        """Call a subclass's method on recording `name`, and check what it returns.

        In `shape`, None stands for any length but 0.
        """
        method = f"{type(self).__name__}.{hook}"
        try:
            with threads_for(self):
                output = np.asarray(getattr(self, hook)(*arguments))
        except Exception as error:
            error.add_note(f"{method} was at {name}.")
            raise
        is_shaped = output.ndim == len(shape) and all(
            n == (wanted or n) > 0 for n, wanted in zip(output.shape, shape, strict=True)
        )
        if not is_shaped or output.dtype.kind not in ("b" if dtype is bool else "fiu"):
            raise ValueError(
                f"{method} must return {'booleans' if dtype is bool else 'real numbers'} of shape "
                f"{str(shape).replace('None', 'n_features')}, one row per frame, but gave "
                f"{output.dtype} of shape {output.shape} for {name}."
            )
        with np.errstate(over="ignore"):
            output = np.array(output, dtype, order="C")
        if not np.isfinite(output).all():
            raise ValueError(
                f"{method} gave NaN or inf for {name}. Frames can be all zeros, and columns "
                "constant: put a floor under logarithms and divisors."
            )
        return output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class AudioPart(Part):
    """A part that cuts recordings into frames."""

    frame_length: float = 0.025
    frame_step: float = 0.01

    @learns(lambda self: repr((self.sample_rate_, self.get_params())))
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn ``sample_rate_``, the lowest rate in `X`, to which audio is then resampled.

        Unfitted, the transformer takes each recording at its own rate.
        """
        self._check_parameters()
        self.sample_rate_ = lowest_rate(split_corpus(X)[0])
        return self

    def _check_parameters(self) -> None:
        check_number(self, "frame_length", 0.002, 1)
        check_number(self, "frame_step", 0.001, 1)

    def _framing(self, rate: int) -> tuple[int, int]:
        """Give the length and step of frames in samples, halves rounded up."""
        return int(self.frame_length * rate + 0.5), int(self.frame_step * rate + 0.5)


def map_recordings[Result](
    function: Callable[[Recording], Result], recordings: Sequence[Recording]
) -> list[Result]:
    """Apply a picklable function to each recording, on the cluster if there is one."""
    existing_paths(recordings)
    pieces = [recordings[shard] for shard in shards(len(recordings))]
    results = cluster_map(partial(thread_map, function, label="Front end"), pieces)
    return [result for piece in results for result in piece]
