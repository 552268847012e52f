"""From recordings to features in one pass."""

import inspect
import os
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..compose.origin import learns, made_by
from ..containers.data import Features
from ..containers.speech import note_seconds
from ..containers.validation import check_choice, check_number
from ..io._sources import MAX_RATE, MIN_RATE
from ._audio import Audio, OpenRecording, lowest_rate
from ._base import Part
from ._reader import OTHER_SOUNDS, SILENT, AudioReader, is_vouched_for, refuse_unless_vouched_for
from .cepstra import MFCC, PLP, Cepstra
from .normalization import CMN, FeatureNormalizer, FeatureWarper
from .recordings import Recording, existing_paths, split_corpus
from .spectral_vad import SpectralSubtractionVAD
from .speech import detector_signature, speech_mask
from .vad import VAD, EnergyVAD

_BY_NAME: dict[str, dict[str, type[Part]]] = {
    "cepstra": {"mfcc": MFCC, "plp": PLP},
    "vad": {"energy": EnergyVAD, "spectral": SpectralSubtractionVAD},
    "normalize": {"warp": FeatureWarper, "cmn": CMN},
}
_BASES = {"cepstra": Cepstra, "vad": VAD, "normalize": FeatureNormalizer}


def _resolve(role: str, value: Any) -> Any:
    """Replace the name of a part by a new instance."""
    return _BY_NAME[role][value]() if isinstance(value, str) and value in _BY_NAME[role] else value


def _checked(role: str, value: Any) -> Any:
    part = _resolve(role, value)
    if not isinstance(part, _BASES[role]):
        choices = ", ".join(
            f"{kind.__name__}() or {name!r}" for name, kind in _BY_NAME[role].items()
        )
        error = ValueError if isinstance(value, str) else TypeError
        raise error(
            f"{role} of FrontEnd must be a part such as {choices}, or one of your own that "
            f"derives from {_BASES[role].__name__}, not {value!r}."
        )
    part._check_parameters()  # type: ignore[attr-defined]
    return part


def _check_framing(parts: dict[str, Any]) -> None:
    """Refuse a part that asks for other frames than those of the cepstra, which it will get."""
    for prefix, part in parts.items():
        defaults = inspect.signature(type(part)).parameters
        for name in filter(defaults.__contains__, ("frame_length", "frame_step")):
            value, used = getattr(part, name), getattr(parts["cepstra"], name)
            if value not in (used, defaults[name].default):
                raise ValueError(
                    f"{prefix}__{name}={value!r} would have no effect: the parts of a FrontEnd "
                    f"use the frames of its cepstra. Set cepstra__{name}, now {used!r}, instead."
                )


def _check_only_hooks(parts: dict[str, Any]) -> None:
    """Refuse a part with methods that would be passed over."""
    for kind, method in product(map(type, parts.values()), ("fit", "transform")):
        if not getattr(kind, method).__module__.startswith("spkverif."):
            raise TypeError(
                f"{kind.__name__} has a {method} of its own, but a FrontEnd calls only extract, "
                "detect or normalize. Remove that method, or make the part a step of the pipeline."
            )


@dataclass(frozen=True)
class _Chain:
    """The checked parts, which take one recording from audio to features."""

    rate: int
    cepstra: Cepstra
    deltas: int
    vad: VAD | None
    normalizers: list[FeatureNormalizer]
    speech_only: bool

    def compute(self, source: OpenRecording) -> np.ndarray:
        recording = source.recording
        audio = source.at(self.rate, bool(self.vad and self.vad._needs_other_side()))
        frames = self.cepstra._compute(audio, self.deltas)
        if self.vad is not None:
            frames = frames.compress(self._kept(audio, self.vad), axis=0)
        if excerpt := getattr(recording.distortion, "excerpt", None):
            frames = excerpt(frames)
        for normalizer in self.normalizers:
            frames = normalizer._normalized(frames, self.cepstra.frame_step, recording.name)
        return frames

    def _kept(self, audio: Audio, vad: VAD) -> np.ndarray:
        """Give the mask of the frames to keep, or raise a `NoSpeechError` with the reason."""
        length, step = self.cepstra._framing(self.rate)
        if audio.is_constant():
            reason = SILENT
        elif self.speech_only and (speech := speech_mask(audio, length, step)).any():
            if (mask := vad._mask(audio, length, step, speech)).any():
                return mask
            reason = f"{type(vad).__name__} found no speech"
        elif self.speech_only and not is_vouched_for(audio):
            reason = OTHER_SOUNDS
        elif (mask := vad._mask(audio, length, step)).any():
            return mask
        else:
            reason = f"{type(vad).__name__} found no speech"
        refuse_unless_vouched_for(audio, reason)
        return np.ones(audio.count_frames(length, step), bool)

    def blank(self) -> np.ndarray:
        """Give a frame that stands for a recording without speech."""
        width = self.cepstra._width(self.rate) * (1 + self.deltas)
        return np.zeros((1, width), np.float32)

    def signature(self, recording: Recording) -> bytes:
        speech = self.vad._signature(recording) if self.vad else b""
        if self.vad and self.speech_only:
            speech += detector_signature()
        return speech

    def settings(self) -> str:
        parts = [self.cepstra, self.vad, *self.normalizers]
        return repr((self.rate, self.deltas, [part and part._identity() for part in parts]))

    def mark(self) -> str:
        """Describe the features by their parameters alone, to tell one fit from another."""
        parts = [self.cepstra, *self.normalizers]
        described = [(type(part).__qualname__, part.get_params()) for part in parts]
        return repr((self.rate, self.deltas, described))


class FrontEnd(AudioReader):
    """Turns recordings into `Features`: cepstra, deltas, speech detection, then normalisation.

    A part is given as a transformer, or by name for its default settings. Either way its
    parameters can be searched, as in ``cepstra__n_cepstra`` or ``normalize__1__window``. Parts of
    your own derive from `Cepstra`, `VAD` or `FeatureNormalizer`.

    Parameters
    ----------
    cepstra : MFCC, PLP, "mfcc" or "plp", default="mfcc"
        Its frames are also those of the other parts.
    vad : EnergyVAD, SpectralSubtractionVAD, TranscriptVAD, "energy", "spectral" or None, \
default="energy"
        None keeps every frame and refuses no recording for lack of speech.
    deltas : int, default=1
        Orders of derivatives to append: 0 (or None) to 3. They are taken before silence is dropped.
    normalize : CMN, FeatureWarper, "cmn", "warp", a list of these, or None, default="warp"
    sample_rate : int, optional
        Audio is resampled to this rate; by default, the lowest one seen in `fit`.
    cache : path, optional
        A folder in which to keep the features, which are then read from disk on demand.
    max_sample_rate : int, optional
        A limit on the rate that `fit` learns.
    speech_only : bool, default=True
        Let `vad` choose only among the frames in which a trained detector hears speech, so that
        pauses, noise and music are not scored. If false, `vad` judges alone.

    Attributes
    ----------
    sample_rate_ : int

    Examples
    --------
    >>> import spkverif as sv
    >>> corpus = sv.make_corpus(n_speakers=2, n_sessions=1, n_recordings=1, duration=1)
    >>> front_end = sv.FrontEnd(cepstra=sv.PLP(n_cepstra=15), deltas=1, normalize="cmn")
    >>> front_end.fit_transform(corpus)
    Features(2 recordings of 2 speakers, ... frames × 32)
    """

    _WITHOUT_CHECK = "FrontEnd speech_only=False, or vad=None to keep every frame"

    def __init__(
        self,
        cepstra: Cepstra | str = "mfcc",
        vad: VAD | str | None = "energy",
        deltas: int | None = 1,
        normalize: FeatureNormalizer | str | list[FeatureNormalizer | str] | None = "warp",
        sample_rate: int | None = None,
        cache: str | os.PathLike[str] | None = None,
        *,
        max_sample_rate: int | None = None,
        speech_only: bool = True,
    ) -> None:
        self.cepstra = cepstra
        self.vad = vad
        self.deltas = deltas
        self.normalize = normalize
        self.sample_rate = sample_rate
        self.cache = cache
        self.max_sample_rate = max_sample_rate
        self.speech_only = speech_only

    @learns(lambda self: self._chain(self.sample_rate_, []).mark())
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check that all files exist, and learn the sample rate from their headers.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)
            A table has ``path``, and optionally ``side``, ``start``, ``end`` and ``distortion``.
        y : ignored
        """
        for name in ("sample_rate", "max_sample_rate"):
            check_number(self, name, MIN_RATE, MAX_RATE, integer=True, optional=True)
        recordings, _ = split_corpus(X)
        existing_paths(recordings)
        rate = self.sample_rate or min(lowest_rate(recordings), self.max_sample_rate or MAX_RATE)
        self.sample_rate_ = self._chain(rate, recordings).rate
        _check_framing(self._parts())
        _check_only_hooks(self._parts())
        return self

    def transform(self, X: Any) -> Features:
        """Compute the features of the speech in each recording.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)

        Returns
        -------
        Features
            One (n_speech_frames, n_features * (1 + deltas)) array per recording, with
            the corpus rows as ``table``. Its column ``speech_seconds`` is the time in the frames.

        Raises
        ------
        NoSpeechError
            If any recording holds no speech. Its ``rows`` are the positions of all that hold none.
        """
        _, table, chain, results, is_heard = self._read(X)
        results = [r if ok else chain.blank() for r, ok in zip(results, is_heard, strict=True)]
        features, step = Features(results, table), chain.cepstra._framing(chain.rate)[1]
        note_seconds(features, is_heard * features.lengths * step / chain.rate)
        return made_by(self, X, features)

    def _analysis(self, recordings: list[Recording]) -> _Chain:
        if not hasattr(self, "sample_rate_"):
            check_is_fitted(self)
        return self._chain(self.sample_rate_, recordings)

    def _chain(self, rate: int, recordings: list[Recording]) -> _Chain:
        check_number(self, "deltas", 0, 3, integer=True, optional=True)
        check_choice(self, "speech_only", (True, False))
        cepstra = _checked("cepstra", self.cepstra)
        cepstra._width(int(rate))
        vad = None if self.vad is None else _checked("vad", self.vad)._prepared(recordings)
        steps = self.normalize if isinstance(self.normalize, list | tuple) else [self.normalize]
        normalizers = [_checked("normalize", step) for step in steps if step is not None]
        return _Chain(int(rate), cepstra, int(self.deltas or 0), vad, normalizers, self.speech_only)

    def _parts(self) -> dict[str, Any]:
        """Give the parts by the prefix of their parameters, with new instances for names."""
        parts = {role: _resolve(role, getattr(self, role)) for role in _BY_NAME}
        if isinstance(self.normalize, list | tuple):
            for i, step in enumerate(self.normalize):
                parts[f"normalize__{i}"] = _resolve("normalize", step)
        return {prefix: part for prefix, part in parts.items() if isinstance(part, Part)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters; with `deep`, also those of named and listed parts."""
        params: dict[str, Any] = super().get_params(deep=False)
        for prefix, part in self._parts().items() if deep else ():
            params.update({f"{prefix}__{key}": value for key, value in part.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A named part whose settings change is replaced by an instance."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key in (key for key in params if "__" in key):
            parts = self._parts()
            if not (prefix := next((p for p in parts if key.startswith(f"{p}__")), "")):
                raise ValueError(
                    f"Invalid parameter {key!r} for FrontEnd, whose parts are {list(parts)}."
                )
            part, name, value = parts[prefix], key.removeprefix(f"{prefix}__"), params[key]
            before = part.get_params().get(name)
            part.set_params(**{name: value})
            if type(before) is type(value) and np.array_equal(before, value):
                continue
            if prefix in _BY_NAME:
                setattr(self, prefix, part)
            else:
                steps = list(self.normalize)  # type: ignore[arg-type]
                steps[int(prefix.rpartition("__")[2])] = part
                self.normalize = steps
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags
