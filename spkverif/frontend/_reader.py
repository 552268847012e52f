"""What the steps that read recordings share: one pass over the audio, and the speech check."""

import os
from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from .._compute.store import cache_folder
from ..base.models import is_scoring_through
from ..base.tags import StepTags
from ..compose.reading import Reading, current
from ..compose.silence import SCORED_AS_NOBODY, warn_of_silence
from ..containers.speech import NoSpeechError
from ._analyses import Analysis, Condition, Task, complete, key_of
from ._audio import Audio
from ._base import Part
from .recordings import Recording, existing_paths, split_corpus

SILENT, OTHER_SOUNDS = "it is silent", "only other sounds"
_MAX_NAMED = 10


class Batch(NamedTuple):
    """Recordings, and what a reader made of them."""

    recordings: list[Recording]
    table: pd.DataFrame
    analysis: Any
    results: list[Any]  # each an array, which is on disk if there is a cache, or a refusal
    is_heard: np.ndarray  # (n_recordings,)


def is_vouched_for(audio: Audio) -> bool:
    """Whether this is an altered copy, whose source is checked for speech in its place."""
    return getattr(audio.recording.distortion, "keeps_speech", False)


def refuse_unless_vouched_for(audio: Audio, reason: str) -> None:
    """Raise the `NoSpeechError` of one recording."""
    if not is_vouched_for(audio):
        raise NoSpeechError(f"{audio.recording.name} ({reason})")


class AudioReader(Part):
    """The first step of a model that takes recordings.

    It learns nothing from speakers, so all folds share it, and it applies the ``distortion``
    column, so it can make altered copies and doubles.
    """

    step_tags = StepTags(reads_audio=True)
    cache: str | os.PathLike[str] | None
    _WITHOUT_CHECK: ClassVar[str]  # the settings that let other sounds through
    _KEEPS_RESULTS: ClassVar[bool] = False  # whether they are small enough to outlast their use

    def _analysis(self, recordings: list[Recording]) -> Analysis:
        """Check the settings, and prepare them for these recordings."""
        raise NotImplementedError

    def _results_key(self, analysis: Any) -> Hashable:
        """Give a value that is equal for readers whose results are."""
        return self

    def _condition_for(self, other: AudioReader) -> Condition:
        """Tell after which of this reader's results the work of `other` is worth doing ahead."""
        return None

    def _read(self, X: Any) -> Batch:
        """Analyse `X`, and share all work that an enclosing `reading_once` allows."""
        outer = current.get()
        reading = outer if outer and outer.X is X and self in outer.readers else None
        reading = reading or Reading(outer.kept if outer else {}, X, [self])
        if reading.batch is None:
            reading.batch = split_corpus(X)
        recordings, table = reading.batch
        readers = [self, *(r for r in reading.readers if isinstance(r, AudioReader))]
        work = {reader: reader._work(reading) for reader in readers}
        reading.readers = [reader for reader in reading.readers if reader is not self]
        task, results = reading.ahead.pop(self)
        complete(recordings, list(work.values()), list(map(self._condition_for, work)))
        if outer and self._KEEPS_RESULTS:
            self._keep(reading, task, results)
        try:
            return Batch(recordings, table, task.analysis, results, self._check_for_speech(results))
        except NoSpeechError:
            for reader, own in work.items() if outer else ():
                reader._keep(reading, *own)  # for the caller's next try, without the silent rows
            raise

    def _work(self, reading: Reading) -> tuple[Task, list[Any]]:
        """Give this reader's task, and a result or None for each recording."""
        if self not in reading.ahead:
            recordings = reading.batch[0]
            analysis, results = self._analysis(recordings), [None] * len(recordings)
            key = self._results_key(analysis)
            if known := (reading.kept.get if self._KEEPS_RESULTS else reading.kept.pop)(key, None):
                existing_paths(recordings)
                results = [known.get(key_of(recording)) for recording in recordings]
            cache = None if self.cache is None else (cache_folder(self.cache), analysis.settings())
            reading.ahead[self] = Task(analysis, cache), results
        return reading.ahead[self]  # type: ignore[no-any-return]

    def _keep(self, reading: Reading, task: Task, results: list[Any]) -> None:
        known = reading.kept.setdefault(self._results_key(task.analysis), {})
        for recording, result in zip(reading.batch[0], results, strict=True):
            # A refusal names its row in this batch.
            if result is not None and not isinstance(result, NoSpeechError):
                known[key_of(recording)] = result

    def _check_for_speech(self, results: list[Any]) -> np.ndarray:
        """Tell which recordings were heard (n_recordings,), or raise one error for the others.

        A pipeline cannot skip rows, so there they go on as blanks, which the scorer rejects.
        """
        is_heard = np.array([not isinstance(result, NoSpeechError) for result in results])
        if rows := np.flatnonzero(~is_heard).tolist():
            named = ", ".join(str(results[row]) for row in rows[:_MAX_NAMED])
            more = f" and {len(rows) - _MAX_NAMED:,} more" if len(rows) > _MAX_NAMED else ""
            error = NoSpeechError(
                f"There is no speech in {named}{more}. Remove or replace such recordings, which "
                f"check_corpus lists. To analyse other sounds, give {self._WITHOUT_CHECK}.",
                rows,
            )
            if not is_scoring_through(self):
                raise error
            warn_of_silence(error, SCORED_AS_NOBODY)
        return is_heard
