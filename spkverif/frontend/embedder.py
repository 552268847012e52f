"""From recordings to the embeddings of a neural network, or of any other function."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._compute.parallel import released_blas
from .._compute.store import opened
from ..compose.origin import learns, made_by
from ..containers.data import Vectors
from ..containers.speech import note_seconds
from ..containers.state import State
from ..containers.validation import check_choice, check_number
from ..io._sources import MAX_RATE, MIN_RATE
from ._analyses import Same
from ._audio import Audio, OpenRecording
from ._function_digest import function_digest
from ._onnx import INPUTS, OnnxNetwork
from ._reader import OTHER_SOUNDS, SILENT, AudioReader, refuse_unless_vouched_for
from .recordings import Recording, existing_paths, split_corpus
from .speech import detector_signature, find_speech

Function = Callable[[np.ndarray], Any]

_SHORTEST_SECONDS = 0.025
_FRAMES_PER_SECOND = 100  # in which a distortion counts its excerpt


@dataclass(frozen=True)
class _Embedding:
    """The checked settings, which take one recording from audio to a vector."""

    function: Function
    digest: str | None
    rate: int
    speech_only: bool
    max_pause: float | None

    def compute(self, source: OpenRecording) -> np.ndarray:
        """Give the seconds of speech and then the vector, as one array (1 + D,) for the cache."""
        recording, audio = source.recording, source.at(self.rate)
        audio.count_frames(round(_SHORTEST_SECONDS * self.rate), 1)
        waveform, is_speech = self._without_long_pauses(audio, self._speech(audio))
        step = self.rate // _FRAMES_PER_SECOND
        if (excerpt := getattr(recording.distortion, "excerpt", None)) and len(waveform) >= step:
            frames = np.arange(len(waveform) // step)
            if len(kept := excerpt(frames[:, None])) < len(frames):
                samples = (kept * step + np.arange(step)).ravel()
                waveform, is_speech = waveform[samples], is_speech[samples]
        # Zero seconds would mark a blank, and an excerpt may fall into a pause.
        seconds = max(is_speech.sum(), step) / self.rate
        return np.r_[seconds, self.vector(waveform, recording.name).astype(float)]

    def _speech(self, audio: Audio) -> np.ndarray:
        """Give the stretches (n, 2) that count as speech, or raise a `NoSpeechError`."""
        if audio.is_constant():
            refuse_unless_vouched_for(audio, SILENT)
        elif self.speech_only:
            if len(stretches := audio.once(find_speech)):
                return stretches
            refuse_unless_vouched_for(audio, OTHER_SOUNDS)
        return np.array([[0, audio.n_samples]])

    def _without_long_pauses(self, audio: Audio, speech: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give a copy of the samples to embed (n_samples,), and which of them are speech."""
        edges = np.r_[0, speech.ravel(), audio.n_samples]
        lengths, is_speech = np.diff(edges), np.arange(len(edges) - 1) % 2 == 1
        longest = np.inf if self.max_pause is None else self.max_pause * self.rate
        kept = np.flatnonzero((is_speech | (lengths <= longest)) & (lengths > 0))
        waveform = np.concatenate([audio.span(*edges[k : k + 2].tolist()) for k in kept])
        return waveform, is_speech[kept].repeat(lengths[kept])

    def vector(self, waveform: np.ndarray, name: str) -> np.ndarray:
        """Call the function, and check that it gave one finite vector (D,)."""
        try:
            with released_blas():
                output = self.function(waveform)
            vector = np.atleast_1d(np.asarray(output, np.float32).squeeze())
        except Exception as error:
            error.add_note(f"Embedder was at {name}: {len(waveform)} samples at {self.rate} Hz.")
            raise
        if output is None or vector.ndim != 1 or not vector.size:
            given = None if output is None else f"shape {np.shape(output)}"
            raise ValueError(
                f"The function of Embedder must return one vector, but gave {given} for {name}. "
                "If it gives one per frame, average them."
            )
        if not np.isfinite(vector).all():
            raise ValueError(
                f"The embedding of {name} holds NaN or inf. Its {len(waveform) / self.rate:.2f} s "
                "may be too short for the network."
            )
        return vector

    def settings(self) -> str:
        digest = self.digest or function_digest(self.function)
        return repr((digest, self.rate, self.max_pause))

    def signature(self, recording: Recording) -> bytes:
        return detector_signature() if self.speech_only else b""


class Embedder(AudioReader):
    """Turns recordings into `Vectors` with a speaker network, or any function of a waveform.

    It reads recordings and checks them for speech as `FrontEnd` does. It learns nothing, and works
    unfitted too.

    Parameters
    ----------
    function : callable, path or str
        ``function(waveform)`` takes float32 samples (n_samples,) on a scale of ±1, and returns one
        vector. Several threads call it at once, and clones share it. Or an ONNX network: a path,
        or ``"owner/repository"`` or ``"hf://owner/repository/file.onnx"`` on the Hugging Face hub.
    sample_rate : int, default=16000
        Audio is resampled to this rate.
    inputs : {"auto", "wespeaker", "3d-speaker", "waveform"}, default="auto"
        What an ONNX network takes: the filter banks of either toolkit, or the samples. By default
        this is read from the file.
    speech_only : bool, default=True
        Refuse recordings in which a trained detector hears no speech. If false, only those of
        digital silence are refused, and the others are embedded whole.
    max_pause : float or None, default=1.0
        Stretches without speech of more seconds than this are cut out. None keeps them all.
    cache : path, optional
        A folder in which to keep the embeddings.

    Attributes
    ----------
    network_ : object or None
        The ONNX network as `fit` read it, which is saved with the model. Its ``inputs`` tells what
        it is given.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> def spectrum(waveform):
    ...     return np.log(np.abs(np.fft.rfft(waveform.reshape(-1, 64))).mean(axis=0))
    >>> corpus = sv.make_corpus(n_speakers=2, n_sessions=1, n_recordings=1, duration=1)
    >>> sv.Embedder(function=spectrum, sample_rate=8000).transform(corpus).shape
    (2, 33)
    """

    _WITHOUT_CHECK = "Embedder speech_only=False"
    _KEEPS_RESULTS = True
    _saved = State({"_digest": "digest", "_width": "width"})
    _digest: str | None = None  # of the function, where `fit` needed one
    _width: int | None = None  # of the vectors, once `fit_transform` has seen them

    def __init__(
        self,
        function: Function | str | os.PathLike[str],
        sample_rate: int = 16000,
        *,
        inputs: str = "auto",
        speech_only: bool = True,
        max_pause: float | None = 1.0,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        self.function = function
        self.sample_rate = sample_rate
        self.inputs = inputs
        self.speech_only = speech_only
        self.max_pause = max_pause
        self.cache = cache

    @learns(lambda self: repr((self._name(), self.sample_rate, self.speech_only, self.max_pause)))
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check that all files exist, and read the ONNX network if there is one.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)
            A table has ``path``, and optionally ``side``, ``start``, ``end`` and ``distortion``.
        y : ignored
        """
        self._check_parameters()
        existing_paths(split_corpus(X)[0])
        self.network_: OnnxNetwork | None = None
        self._digest = self._width = None
        function = self._function()
        if isinstance(function, OnnxNetwork):
            self.network_ = function
        if self.network_ or self.cache is not None:
            self._digest = function_digest(function)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Vectors:
        """Call `fit`, then `transform`."""
        vectors = self.fit(X).transform(X)
        self._width = vectors.shape[1]
        return vectors

    def transform(self, X: Any) -> Vectors:
        """Embed each recording.

        Parameters
        ----------
        X : DataFrame, or sequence of paths or of (waveform, sample_rate)

        Returns
        -------
        Vectors of float32, of shape (n_recordings, n_features)
            With the corpus rows as ``table``, and their speech in its column ``speech_seconds``.

        Raises
        ------
        NoSpeechError
            If any recording holds no speech. Its ``rows`` are the positions of all that hold none.
        """
        recordings, table, embedding, results, is_heard = self._read(X)
        heard = np.flatnonzero(is_heard)
        # Blanks are ones, since a vector of zeros has no direction to score.
        array, seconds = None, np.zeros(len(results))
        for row in heard:
            result = opened(results[row])
            if array is None:
                array = np.ones((len(results), len(result) - 1), np.float32)
            if len(result) - 1 != array.shape[1]:
                raise ValueError(
                    f"The function of Embedder gave {len(result) - 1} values for "
                    f"{recordings[row].name}, but {array.shape[1]} for "
                    f"{recordings[heard[0]].name}. All vectors must be equally long."
                )
            seconds[row], array[row] = result[0], result[1:]
        if array is None:
            array = np.ones((len(results), self._width or _width_of(embedding)), np.float32)
        note_seconds(vectors := Vectors(array, table), seconds)
        return made_by(self, X, vectors)

    def _analysis(self, recordings: list[Recording]) -> _Embedding:
        self._check_parameters()
        return _Embedding(
            self._function(), self._digest, int(self.sample_rate), self.speech_only, self.max_pause
        )

    def _results_key(self, analysis: _Embedding) -> Hashable:
        return self._sharing_key(), Same(analysis.function)

    def _check_parameters(self) -> None:
        if not callable(self.function) and not isinstance(self.function, str | os.PathLike):
            raise TypeError(
                "Embedder needs a function of a waveform, or the name of an ONNX file, not "
                f"{type(self.function).__name__}."
            )
        check_number(self, "sample_rate", MIN_RATE, MAX_RATE, integer=True)
        check_number(self, "max_pause", optional=True)
        check_choice(self, "speech_only", (True, False))
        check_choice(self, "inputs", ("auto", "waveform") if callable(self.function) else INPUTS)

    def _function(self) -> Function:
        if callable(self.function):
            return self.function
        network = getattr(self, "network_", None)
        return network or OnnxNetwork.read(self.function, self.inputs, int(self.sample_rate))

    def _name(self) -> str | None:
        """What tells one fit's function from another's, without a look at its state."""
        if self.network_:
            return self._digest
        return getattr(self.function, "__qualname__", type(self.function).__qualname__)

    def _sharing_key(self) -> tuple[Any, ...]:
        """Equal for embedders that can stand in for each other. A lambda has no other hash."""
        settings = self.get_params(deep=False)
        return type(self), Same(settings.pop("function")), repr(settings)

    def __sklearn_clone__(self) -> Self:
        # A network is large, and may be impossible to copy.
        return type(self)(**self.get_params(deep=False))


def _width_of(embedding: _Embedding) -> int:
    """Find the length of the vectors when there is no speech to embed."""
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * embedding.rate).astype(np.float32)
    return len(embedding.vector(noise, "a stand-in for recordings without speech"))
