"""Speech as a time-marked transcript gives it."""

import math
import os
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from .._compute.store import file_identity
from ..containers.validation import check_number, some
from ._audio import Audio
from .recordings import Recording
from .vad import VAD

# File, then channel, then (n_words, 2) starts and ends.
Transcript = dict[str, dict[str, np.ndarray]]


class TranscriptVAD(VAD):
    """Keeps the frames whose centre lies within a word of a CTM transcript.

    A recording is looked up by its file name without folder and extension, or else by its ``id``.
    Side A is channel A or 1, and side B is channel B or 2; where a file has a channel 0, numbers
    count from 0. Times count from the start of the file, whatever the recording's ``start``.

    Parameters
    ----------
    ctm : path
        A file of ``file channel start duration word`` lines, or a folder of ``.ctm`` files.
    padding : float, default=0.0
        Seconds added on both sides of each word.
    ignore : collection of str, default=()
        Words that are not speech, such as ``"[noise]"``, in any letter case.
    frame_length, frame_step : float, default=0.025, 0.01
        In seconds. A `FrontEnd` uses the frames of its cepstra, and refuses others.

    Attributes
    ----------
    sample_rate_ : int

    Examples
    --------
    >>> from pathlib import Path
    >>> import spkverif as sv
    >>> path = sv.make_corpus(n_speakers=1, n_sessions=1, duration=2).path[0]
    >>> _ = Path("words.ctm").write_text(f"{Path(path).stem} A 0.50 1.25 hello")
    >>> (mask,) = sv.TranscriptVAD(ctm="words.ctm").transform([path])
    >>> int(mask.sum())  # frames of 10 ms
    125
    """

    def __init__(
        self,
        ctm: str | os.PathLike[str],
        *,
        padding: float = 0.0,
        ignore: Collection[str] = (),
        frame_length: float = 0.025,
        frame_step: float = 0.01,
    ) -> None:
        self.ctm = ctm
        self.padding = padding
        self.ignore = ignore
        self.frame_length = frame_length
        self.frame_step = frame_step

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "padding")
        if not isinstance(self.ctm, str | os.PathLike):
            raise TypeError(f"ctm of TranscriptVAD must be a file or a folder, not {self.ctm!r}.")
        if isinstance(self.ignore, str):
            raise TypeError(f"ignore of TranscriptVAD must be a list: pass [{self.ignore!r}].")

    def _prepared(self, recordings: list[Recording]) -> VAD:
        path = Path(self.ctm)
        files = [path]
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.suffix.lower() == ".ctm")
        if not files or not path.exists():
            raise FileNotFoundError(f"TranscriptVAD found no CTM file at {os.fspath(path)!r}.")
        transcript = _read_ctm(
            tuple(map(file_identity, files)), frozenset(word.casefold() for word in self.ignore)
        )
        words, missing = {}, []
        for recording in recordings:
            if (found := _look_up(transcript, recording)) is None:
                missing.append(recording.name)
            else:
                words[recording.row] = found
        if missing:
            raise ValueError(
                f"The transcript {os.fspath(path)!r} lacks {', '.join(missing[:5])} "
                f"({len(missing):,} in all). Its first two columns must be the file name, without "
                f"folder and extension, and the side; it has {some(transcript)}."
            )
        _check_names_are_unambiguous(transcript, recordings)
        return _KnownSpeech(words, self.padding)


class _KnownSpeech(VAD):
    """The words of the recordings of one call, by row."""

    def __init__(self, words: dict[int, np.ndarray], padding: float) -> None:
        self.words = words
        self.padding = padding

    def _identity(self) -> str:
        return f"CTM {float(self.padding)}"

    def _signature(self, recording: Recording) -> bytes:
        return self.words[recording.row].tobytes()

    def _detect(self, audio: Audio, length: int, step: int) -> np.ndarray:
        centres = np.arange(audio.count_frames(length, step)) * step + length / 2
        centres = centres * (audio.seconds / audio.n_samples) + (audio.recording.start or 0)
        starts, ends = np.sort(self.words[audio.recording.row], axis=0).T
        # Rounding keeps a centre that lies on a word's edge on the same side of it everywhere.
        centres = centres.round(9)
        begun = np.searchsorted((starts - self.padding).round(9), centres, side="right")
        ended = np.searchsorted((ends + self.padding).round(9), centres, side="right")
        return np.asarray(begun > ended)


def _stem(recording: Recording) -> str | None:
    return Path(recording.source).stem if isinstance(recording.source, str) else None


def _look_up(transcript: Transcript, recording: Recording) -> np.ndarray | None:
    channels = transcript.get(_stem(recording) or "") or transcript.get(str(recording.id))
    if not channels:
        return None
    side = recording.channel
    if side is None:
        if len(channels) > 1:
            raise ValueError(
                f"The transcript has channels {some(channels)} for {recording.name}. Choose one "
                "with a 'side' column in the corpus."
            )
        return next(iter(channels.values()))
    names = chr(ord("A") + side), str(side if "0" in channels else side + 1)
    return next((channels[name] for name in names if name in channels), None)


def _check_names_are_unambiguous(transcript: Transcript, recordings: list[Recording]) -> None:
    paths: dict[tuple, str] = {}
    for recording in recordings:
        if isinstance(recording.source, str) and (stem := _stem(recording)) in transcript:
            path = os.path.abspath(recording.source)
            if (other := paths.setdefault((stem, recording.channel), path)) != path:
                raise ValueError(
                    f"{other!r} and {path!r} are both {stem!r} in the transcript. Give the "
                    "recordings an 'id' column, and use the ids in the transcript."
                )


@lru_cache(maxsize=2)
def _read_ctm(identities: tuple[tuple, ...], ignore: frozenset[str]) -> Transcript:
    words: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for path, *_ in identities:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                fields = line.split()
                if not fields or fields[0].startswith(";;") or fields[2:4] == ["*", "*"]:
                    continue
                try:
                    start, duration, word = float(fields[2]), float(fields[3]), fields[4]
                except IndexError, ValueError:
                    start = duration = math.nan
                if not (0 <= start < math.inf and 0 <= duration < math.inf):
                    raise ValueError(
                        f"Line {number} of {path} is not 'file channel start duration word' with "
                        f"times in seconds: {line.strip()[:80]!r}."
                    )
                intervals = words[fields[0]][fields[1].upper()]
                if word.casefold() not in ignore:
                    intervals.append((start, start + duration))
    return {
        name: {channel: np.reshape(times, (-1, 2)) for channel, times in channels.items()}
        for name, channels in words.items()
    }
