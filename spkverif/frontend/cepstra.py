"""Features of single frames: the base class, MFCC and PLP."""

import inspect
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from python_speech_features import get_filterbanks

from .._compute.arrays import new_tile, read_only
from ..compose.origin import made_by
from ..containers.data import Features
from ..containers.validation import check_choice, check_number
from ._audio import Audio, open_audio
from ._base import AudioPart, map_recordings
from ._cepstral_kernels import Plan, fill_cepstra, fill_deltas
from ._fft import fft_tables
from ._filter_banks import WINDOWS, mel_triangles
from .recordings import Recording, split_corpus


class Cepstra(AudioPart):
    """Base class of the parts that turn each frame of audio into a row of features.

    A subclass writes `extract`, and stores the arguments of its constructor under their own names,
    as any scikit-learn estimator does. It then serves as ``FrontEnd(cepstra=...)``, and alone as a
    transformer of recordings. The features need not be cepstra.

    Attributes
    ----------
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds. Set them in the class, or take them as parameters.
    sample_rate_ : int

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> class LinearBands(sv.Cepstra):
    ...     def __init__(self, n_bands=16):
    ...         self.n_bands = n_bands
    ...
    ...     def extract(self, frames, sample_rate):
    ...         power = np.abs(np.fft.rfft(frames * np.hamming(frames.shape[1]))) ** 2
    ...         bands = np.array_split(power, self.n_bands, axis=1)
    ...         return np.log(np.column_stack([band.sum(axis=1) for band in bands]) + 1e-10)
    """

    def extract(self, frames: np.ndarray, sample_rate: int) -> np.ndarray:
        """Compute the features of some frames of one recording.

        A long recording comes in blocks, so a row should depend on its own frame alone. Several
        threads call this at once.

        Parameters
        ----------
        frames : float32 ndarray of shape (n_frames, n_samples)
            A copy of the samples, on a scale of ±1, without window or pre-emphasis.
        sample_rate : int

        Returns
        -------
        ndarray of shape (n_frames, n_features)
            Finite, also for frames of zeros.
        """
        raise NotImplementedError(f"{type(self).__name__} must define extract.")

    def transform(self, X: Any) -> Features:
        """Compute the cepstra of every whole frame.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)

        Returns
        -------
        Features
            One (n_frames, n_features) array per recording.
        """
        self._check_parameters()
        recordings, table = split_corpus(X)
        return made_by(self, X, Features(map_recordings(self._transform_one, recordings), table))

    def _transform_one(self, recording: Recording) -> np.ndarray:
        return self._compute(open_audio(recording, getattr(self, "sample_rate_", None)))

    def _compute(self, audio: Audio, deltas: int = 0) -> np.ndarray:
        """Give all frames' features and their deltas, (n_frames, n_features * (1 + deltas))."""
        length, step = self._framing(audio.rate)
        width = self._width(audio.rate)
        out = np.empty((audio.count_frames(length, step), width * (1 + deltas)), np.float32)

        def fill(samples: np.ndarray, frames: slice) -> None:
            self._fill(samples, audio, out[frames], width)

        audio.map_frames(fill, length, step, lead=1)
        if deltas:
            fill_deltas(out, width)
        return out

    def _fill(self, samples: np.ndarray, audio: Audio, out: np.ndarray, width: int) -> None:
        """Fill `width` columns of `out` from the frames that start at ``samples[1]``."""
        length, step = self._framing(audio.rate)
        frames = np.lib.stride_tricks.sliding_window_view(samples[1:], length)[::step].copy()
        name, shape = audio.recording.name, (len(out), width)
        out[:, :width] = self._call_hook("extract", name, shape, np.float32, frames, audio.rate)

    def _width(self, rate: int) -> int:
        """Count the features of a frame, or raise if they cannot be had at this rate."""
        noise = np.random.default_rng(0).normal(0, 0.1, (3, self._framing(rate)[0]))
        frames, name = noise.astype(np.float32), "three frames of noise"
        return int(self._call_hook("extract", name, (3, None), np.float32, frames, rate).shape[1])


class _FilterBankCepstra(Cepstra):
    """Filter-bank cepstra; a subclass gives the filters and the cosine transform."""

    n_cepstra: int
    energy: bool
    window: str
    preemphasis: float
    n_filters: int
    low_freq: float
    high_freq: float | None
    lifter: float
    n_fft: int | None

    def extract(self, frames: np.ndarray, sample_rate: int) -> np.ndarray:
        """Give the cepstra (n_frames, energy + n_cepstra) of `frames` (n_frames, n_samples).

        Unlike in `transform`, pre-emphasis cannot see the sample before a frame.
        """
        plan = self._plan(sample_rate)
        if np.shape(frames)[1:] != plan.window.shape:
            raise ValueError(
                f"frames must have shape (n_frames, {len(plan.window)}), not {np.shape(frames)}."
            )
        padded = np.pad(frames, ((0, 0), (1, 0)), "edge")
        out = np.empty((len(frames), self.n_cepstra + plan.energy), np.float32)
        _run(read_only(padded.ravel()), plan._replace(step=padded.shape[1]), out)
        return out

    def _fill(self, samples: np.ndarray, audio: Audio, out: np.ndarray, width: int) -> None:
        if type(self).extract is _FilterBankCepstra.extract:
            _run(samples, self._plan(audio.rate), out)  # which needs no copy of each frame
        else:
            super()._fill(samples, audio, out, width)

    def _width(self, rate: int) -> int:
        if type(self).extract is _FilterBankCepstra.extract:
            return int(self.n_cepstra + self._plan(rate).energy)
        return super()._width(rate)

    def _plan(self, rate: int) -> Plan:
        kind, names = _planned_by(type(self))  # type: ignore[arg-type]
        return _cached_plan(kind, names, attrgetter(*names)(self), rate)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "n_filters", 2, 512, integer=True)
        check_number(self, "n_cepstra", 1, integer=True)
        if self.n_cepstra >= self.n_filters:
            raise ValueError(
                f"n_cepstra={self.n_cepstra} needs more than n_filters={self.n_filters}, since c0 "
                "is not counted. Raise n_filters."
            )
        check_choice(self, "energy", (True, False))
        check_choice(self, "window", WINDOWS)
        check_number(self, "preemphasis", 0, 1)
        check_number(self, "low_freq")
        check_number(self, "high_freq", self.low_freq, above=True, optional=True)
        check_number(self, "lifter")
        check_number(self, "n_fft", 8, 2**20, integer=True, optional=True)

    def _make_plan(self, rate: int) -> Plan:
        length, step = self._framing(rate)
        shortest = max(8, 1 << (length - 1).bit_length())
        n_fft = int(self.n_fft or shortest)
        if n_fft < length or n_fft.bit_count() != 1:
            raise ValueError(
                f"n_fft={n_fft} must be a power of two that holds a frame of {length} samples at "
                f"{rate} Hz. Use {shortest} or None."
            )
        high = self.high_freq or rate / 2
        if not self.low_freq < high <= rate / 2:
            raise ValueError(
                f"low_freq={self.low_freq} and high_freq={self.high_freq} must lie within the "
                f"{rate / 2:g} Hz that audio at {rate} Hz holds."
            )
        window, filters, basis, order = self._design(rate, length, n_fft, high)
        used = filters > 0
        if not used.any(axis=1).all():
            raise ValueError(
                f"With n_filters={self.n_filters}, some filters fall between the bins of a "
                f"{n_fft}-point FFT at {rate} Hz. Lower n_filters or raise n_fft."
            )
        supports = np.c_[used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)]
        lifter = np.ones(self.n_cepstra)
        if self.lifter:
            lifter += self.lifter / 2 * np.sin(np.pi * np.arange(1, len(lifter) + 1) / self.lifter)
        return Plan(
            step,
            float(self.preemphasis),
            bool(self.energy),
            order,
            read_only(window),
            *fft_tables(n_fft),
            read_only(filters),
            read_only(supports, np.intp),
            read_only(basis),
            read_only(lifter),
        )

    def _design(
        self, rate: int, length: int, n_fft: int, high: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Give the window, filters, cosine basis and LPC order of a `Plan`."""
        raise NotImplementedError


def _run(samples: np.ndarray, plan: Plan, out: np.ndarray) -> None:
    n_rows = max(len(plan.roots), len(plan.filters) + 1) + 1
    fill_cepstra(samples, plan, new_tile(n_rows), new_tile(n_rows), out)


@cache
def _planned_by(kind: type) -> tuple[type, tuple[str, ...]]:
    """Give `MFCC` or `PLP`, whichever `kind` derives from, and the names of its parameters."""
    own = MFCC if issubclass(kind, MFCC) else PLP
    return own, tuple(inspect.signature(own).parameters)


@lru_cache(maxsize=64)
def _cached_plan(
    kind: type[_FilterBankCepstra], names: tuple[str, ...], values: tuple[Any, ...], rate: int
) -> Plan:
    return kind(**dict(zip(names, values, strict=True)))._make_plan(rate)


class MFCC(_FilterBankCepstra):
    """Mel-frequency cepstral coefficients, as python_speech_features defines them.

    Parameters
    ----------
    n_cepstra : int, default=12
        Cepstra c1 to cn. c0 is never returned.
    energy : bool, default=True
        Put the frame's log energy in an extra, first column.
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds. Only whole frames are used.
    window : {"hamming", "hann", "blackman", "povey", "rectangular"}, default="hamming"
    preemphasis : float, default=0.97
    n_filters : int, default=26
    low_freq, high_freq : float, default=0, None
        Edges of the filter bank in Hz; None is half the sample rate.
    lifter : float, default=22
        0 switches liftering off.
    n_fft : int, optional
        A power of two; by default the smallest that holds a frame.

    Attributes
    ----------
    sample_rate_ : int

    References
    ----------
    Davis and Mermelstein, *IEEE Trans. ASSP* 28(4), 1980.

    Examples
    --------
    >>> import spkverif as sv
    >>> corpus = sv.make_corpus(n_speakers=2, n_sessions=1, n_recordings=1, duration=1)
    >>> sv.MFCC(n_cepstra=12).transform(corpus)[0].shape  # frames, and energy with cepstra
    (98, 13)
    """

    def __init__(
        self,
        n_cepstra: int = 12,
        *,
        energy: bool = True,
        frame_length: float = 0.025,
        frame_step: float = 0.01,
        window: str = "hamming",
        preemphasis: float = 0.97,
        n_filters: int = 26,
        low_freq: float = 0,
        high_freq: float | None = None,
        lifter: float = 22,
        n_fft: int | None = None,
    ) -> None:
        self.n_cepstra = n_cepstra
        self.energy = energy
        self.frame_length = frame_length
        self.frame_step = frame_step
        self.window = window
        self.preemphasis = preemphasis
        self.n_filters = n_filters
        self.low_freq = low_freq
        self.high_freq = high_freq
        self.lifter = lifter
        self.n_fft = n_fft

    def _design(
        self, rate: int, length: int, n_fft: int, high: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        filters = get_filterbanks(self.n_filters, n_fft, rate, self.low_freq, high)
        angles = np.pi * (np.arange(self.n_filters) + 0.5) / self.n_filters
        dct = np.cos(np.outer(np.arange(1, self.n_cepstra + 1), angles))
        # The definition divides the power spectrum by n_fft.
        window = WINDOWS[self.window](length) / np.sqrt(n_fft)
        return window, filters, dct * np.sqrt(2 / self.n_filters), 0


class PLP(_FilterBankCepstra):
    """Perceptual linear prediction cepstra on a mel filter bank, as Kaldi defines them.

    Parameters
    ----------
    n_cepstra : int, default=12
        Cepstra c1 to cn. c0 is never returned.
    energy : bool, default=True
        Put the log energy of the frame, before pre-emphasis and window, in an extra, first column.
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds. Only whole frames are used.
    window : {"hamming", "hann", "blackman", "povey", "rectangular"}, default="hamming"
    preemphasis : float, default=0.97
    n_filters : int, default=23
    low_freq, high_freq : float, default=20, None
        Edges of the filter bank in Hz; None is half the sample rate.
    lifter : float, default=22
        0 switches liftering off.
    n_fft : int, optional
        A power of two; by default the smallest that holds a frame.
    lpc_order : int, optional
        Poles of the model, from `n_cepstra` (the default) to `n_filters`.

    Attributes
    ----------
    sample_rate_ : int

    References
    ----------
    Hermansky, *JASA* 87(4), 1990.

    Examples
    --------
    >>> import spkverif as sv
    >>> corpus = sv.make_corpus(n_speakers=2, n_sessions=1, n_recordings=1, duration=1)
    >>> sv.PLP(n_cepstra=15, energy=False).transform(corpus)[0].shape
    (98, 15)
    """

    def __init__(
        self,
        n_cepstra: int = 12,
        *,
        energy: bool = True,
        frame_length: float = 0.025,
        frame_step: float = 0.01,
        window: str = "hamming",
        preemphasis: float = 0.97,
        n_filters: int = 23,
        low_freq: float = 20,
        high_freq: float | None = None,
        lifter: float = 22,
        n_fft: int | None = None,
        lpc_order: int | None = None,
    ) -> None:
        self.n_cepstra = n_cepstra
        self.energy = energy
        self.frame_length = frame_length
        self.frame_step = frame_step
        self.window = window
        self.preemphasis = preemphasis
        self.n_filters = n_filters
        self.low_freq = low_freq
        self.high_freq = high_freq
        self.lifter = lifter
        self.n_fft = n_fft
        self.lpc_order = lpc_order

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "lpc_order", self.n_cepstra, self.n_filters, integer=True, optional=True)

    def _design(
        self, rate: int, length: int, n_fft: int, high: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        triangles, centres = mel_triangles(self.n_filters, n_fft, rate, self.low_freq, high)
        squared = centres**2
        loudness = (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)

        # The inverse DFT of a symmetric spectrum whose two end points repeat the outer bands.
        order = int(self.lpc_order or self.n_cepstra)
        angles = np.linspace(0, np.pi, self.n_filters + 2)
        cosines = np.cos(np.outer(np.arange(order + 1), angles)) / (self.n_filters + 1)
        basis = cosines[:, 1:-1].copy()
        basis[:, [0, -1]] += cosines[:, [0, -1]] / 2
        return WINDOWS[self.window](length), triangles * loudness, basis, order
