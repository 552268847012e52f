"""Voice activity detection: the base class, and detection by energy."""

from functools import partial
from typing import Any

import numpy as np

from .._compute.arrays import LANES, new_tile
from .._compute.kernels import filling_kernel
from .._compute.lanes import put
from ..containers.validation import check_number
from ._audio import Audio, open_audio
from ._base import AudioPart, map_recordings
from ._fft import load_frames, remove_mean
from .recordings import Recording, split_corpus

# Frames this far below the loudest, in dB, are padding or muting and say nothing about the noise.
_MUTED = 90.0
# Steady noise varies by about 1 dB from frame to frame.
_MIN_CONTRAST = 2.0
# The share of frames that is taken for noise: of a whole recording, and of its stretches of speech.
_NOISE_QUANTILE, _NOISE_QUANTILE_IN_SPEECH = 0.1, 0.02


class VAD(AudioPart):
    """Base class of the voice activity detectors, which tell which frames to keep.

    A subclass writes `detect`, and stores the arguments of its constructor under their own names.
    It then serves as ``FrontEnd(vad=...)``, and alone as a transformer of recordings into masks.
    With ``speech_only``, a `FrontEnd` keeps those of its frames in which it hears speech too.

    Attributes
    ----------
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds, for use outside a `FrontEnd`. Set them in the class, or as parameters.
    sample_rate_ : int

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> class LoudestFrames(sv.VAD):
    ...     def __init__(self, share=0.5):
    ...         self.share = share
    ...
    ...     def detect(self, waveform, sample_rate, length, step):
    ...         frames = np.lib.stride_tricks.sliding_window_view(waveform, length)[::step]
    ...         energies = np.vecdot(frames, frames)
    ...         return energies >= np.quantile(energies, 1 - self.share)
    """

    def detect(self, waveform: np.ndarray, sample_rate: int, length: int, step: int) -> np.ndarray:
        """Choose the frames of one whole recording. Several threads call this at once.

        Parameters
        ----------
        waveform : float32 ndarray of shape (n_samples,)
            A copy of the samples, on a scale of ±1.
        sample_rate : int
        length, step : int
            In samples. Frame ``t`` is ``waveform[t * step : t * step + length]``.

        Returns
        -------
        bool ndarray of shape (1 + (n_samples - length) // step,)
            True for speech. A `FrontEnd` refuses a recording in which none is.
        """
        # Our own detectors read in blocks, so as not to hold a long recording.
        (recording,), _ = split_corpus([(waveform, sample_rate)])
        return self._detect(open_audio(recording, None), length, step)

    def transform(self, X: Any) -> list[np.ndarray]:
        """Find the speech.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)

        Returns
        -------
        list of bool ndarray of shape (n_frames,)
            One mask per recording, true for speech.
        """
        self._check_parameters()
        recordings, _ = split_corpus(X)
        detect = partial(self._transform_one, self._prepared(recordings))
        return map_recordings(detect, recordings)

    def _transform_one(self, vad: VAD, recording: Recording) -> np.ndarray:
        audio = open_audio(recording, getattr(self, "sample_rate_", None), vad._needs_other_side())
        return vad._mask(audio, *self._framing(audio.rate))

    def _prepared(self, recordings: list[Recording]) -> VAD:
        """Give the detector for these recordings, or raise before any audio is read."""
        return self

    def _needs_other_side(self) -> bool:
        return False

    def _signature(self, recording: Recording) -> bytes:
        """Give what the mask of this recording depends on besides its audio and `_identity`."""
        return b""

    def _mask(
        self, audio: Audio, length: int, step: int, speech: np.ndarray | None = None
    ) -> np.ndarray:
        """Choose among all frames, or among those that `speech` (n_frames,) marks."""
        if type(self).detect is not VAD.detect:
            shape = (audio.count_frames(length, step),)
            arguments = audio.span(0, audio.n_samples).copy(), audio.rate, length, step
            mask = self._call_hook("detect", audio.recording.name, shape, bool, *arguments)
            return mask if speech is None else mask & speech
        if speech is None:
            return self._detect(audio, length, step)
        return self._detect_within(audio, length, step, speech)

    def _detect(self, audio: Audio, length: int, step: int) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} does not define detect.")

    def _detect_within(
        self, audio: Audio, length: int, step: int, speech: np.ndarray
    ) -> np.ndarray:
        """Choose among the frames `speech` (n_frames,), in which the speech detector heard some."""
        return np.asarray(self._detect(audio, length, step) & speech)


class EnergyVAD(VAD):
    """Keeps frames that are near the recording's loud level and above its noise.

    Both levels are measured in the recording, so gain does not matter. Audio of steady level
    gives no way to tell speech from noise, and is kept whole. In a `FrontEnd` with
    ``speech_only``, the levels are measured on the stretches of speech alone.

    Parameters
    ----------
    dynamic_range : float, default=40.0
        Frames more than this many dB below the loud level are dropped.
    noise_margin : float, default=3.0
        Frames must be this many dB above the noise. Down to half as much will do where the noise
        is steady, and so will halfway to the loud level.
    min_speech : float, default=0.05
        Shorter bursts, in seconds, are clicks.
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds. A `FrontEnd` uses the frames of its cepstra, and refuses others.

    Attributes
    ----------
    sample_rate_ : int

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> waveform = np.r_[np.zeros(8000), np.sin(np.arange(8000))]  # a pause, then a tone
    >>> (mask,) = sv.EnergyVAD(dynamic_range=40).transform([(waveform, 8000)])
    >>> mask[[50, 150]]
    array([False,  True])
    """

    def __init__(
        self,
        dynamic_range: float = 40.0,
        *,
        noise_margin: float = 3.0,
        min_speech: float = 0.05,
        frame_length: float = 0.025,
        frame_step: float = 0.01,
    ) -> None:
        self.dynamic_range = dynamic_range
        self.noise_margin = noise_margin
        self.min_speech = min_speech
        self.frame_length = frame_length
        self.frame_step = frame_step

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "dynamic_range", above=True)
        check_number(self, "noise_margin")
        check_number(self, "min_speech", 0, 10)

    def _detect(self, audio: Audio, length: int, step: int) -> np.ndarray:
        return self._choose(audio.once(_energies, length, step), audio.rate, step, _NOISE_QUANTILE)

    def _detect_within(
        self, audio: Audio, length: int, step: int, speech: np.ndarray
    ) -> np.ndarray:
        # Levels measured over the whole recording would move with the length of its pauses.
        energies, mask = audio.once(_energies, length, step)[speech], speech.copy()
        mask[speech] = self._choose(energies, audio.rate, step, _NOISE_QUANTILE_IN_SPEECH)
        return mask

    def _choose(self, energies: np.ndarray, rate: int, step: int, quantile: float) -> np.ndarray:
        """Give the mask of frames with `energies` (n_frames,), whose `quantile` is the noise."""
        run = min(max(1, round(self.min_speech * rate / step)), len(energies))
        # The lowest energy in each run of frames, which a click cannot raise.
        sustained = energies[run - 1 :].copy()
        for shift in range(run - 1):
            np.minimum(sustained, energies[shift : shift + len(sustained)], out=sustained)
        mask = np.zeros(len(energies), bool)
        if not sustained.any():
            return mask

        # Levels come from runs that lie wholly in sound, away from the edges of muted stretches.
        audible = sustained > sustained.max() * 10 ** (-_MUTED / 10)
        loud = _decibels_at(sustained[audible], 0.99)
        heard = energies[run // 2 :][: len(sustained)][audible]
        noise = _decibels_at(heard, quantile)
        threshold = loud - self.dynamic_range
        if loud - noise >= _MIN_CONTRAST:
            flutter = 3 * (noise - _decibels_at(heard, quantile / 10))
            margin = min(self.noise_margin, max(self.noise_margin / 2, flutter), (loud - noise) / 2)
            threshold = max(threshold, noise + margin)
        starts = sustained > 10 ** (threshold / 10)
        for shift in range(run):
            mask[shift : shift + len(starts)] |= starts
        return mask


def _energies(audio: Audio, length: int, step: int) -> np.ndarray:
    def measure(samples: np.ndarray, frames: slice) -> np.ndarray:
        n_frames = frames.stop - frames.start
        energies = np.empty(n_frames + LANES, np.float32)
        _fill_energies(samples, length, step, new_tile(length), energies)
        return energies[:n_frames]

    return np.concatenate(audio.map_frames(measure, length, step))


def _decibels_at(energies: np.ndarray, quantile: float) -> float:
    rank = round(quantile * (len(energies) - 1))
    return float(10 * np.log10(max(float(np.partition(energies, rank)[rank]), 1e-300)))


@filling_kernel
def _fill_energies(
    samples: np.ndarray, length: int, step: int, tile: np.ndarray, out: np.ndarray
) -> None:
    for frame in range(0, len(out) - LANES, LANES):
        load_frames(samples, frame * step, step, length, tile)
        put(out, frame // LANES, remove_mean(tile, 0, length))
