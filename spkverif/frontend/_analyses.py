"""Taking a batch through several analyses, with each recording opened once for all of them."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .._compute.cluster import cluster_map, shards
from .._compute.parallel import spans, thread_map
from ..containers.speech import NoSpeechError
from ._audio import Decoded, OpenRecording
from .cache import cached, source_identity
from .recordings import Recording, existing_paths

# Results that wait for their reader may take this much. Beyond it, recordings are read again.
MAX_BYTES_AHEAD = 768 * 2**20
_SLAB_BYTES = 40 * 2**20  # more than malloc ever takes from its heap
_MIN_FOR_SLABS = 64  # recordings
_MAX_ROWS_PER_JOB = 32  # so that the copies of a few files still fill the threads

#: A recording, and the numbers of the tasks that lack its result.
Job = tuple[Recording, list[int]]
#: Tells from the first task's result whether another task is needed. None means always.
Condition = Callable[[Any], bool] | None


class Analysis(Protocol):
    """The checked settings of a reader, in a form that can be sent to a worker."""

    def compute(self, source: OpenRecording) -> np.ndarray:
        """Analyse one recording, or raise a `NoSpeechError`."""

    def settings(self) -> str:
        """Describe the analysis, for the cache."""

    def signature(self, recording: Recording) -> bytes:
        """Describe how the speech of this recording is chosen, for the cache."""


class Same:
    """A key that stands for any object, hashable or not, and keeps it alive."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing
        try:
            hash(thing)
            self.key = thing
        except TypeError:
            self.key = id(thing)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and bool(self.key == other.key)


def key_of(recording: Recording) -> Hashable:
    """Give a value that the same row has in another batch."""
    r = recording
    if isinstance(r.source, str):  # without the cache's wait for a new file's clock to tick
        status = os.stat(r.source)
        audio: tuple = r.source, status.st_ino, status.st_size, status.st_mtime_ns
    else:
        audio = source_identity(r.source)
    return audio, r.channel, r.start, r.end, r.id, r.medium, Same(r.distortion)


@dataclass(frozen=True)
class Task:
    """An analysis, and the folder and settings of its cache if it has one."""

    analysis: Analysis
    cache: tuple[Path, str] | None

    def __call__(self, source: OpenRecording) -> Any:
        """Return a refusal in place of raising it, so that the rest of the batch is heard too."""
        compute, recording = partial(self.analysis.compute, source), source.recording
        try:
            if self.cache is None:
                return compute()
            return cached(*self.cache, recording, self.analysis.signature(recording), compute)
        except NoSpeechError as refusal:
            return refusal.with_traceback(None)  # which would keep the audio in memory


@dataclass
class _Pass:
    """Runs some of `tasks` on a recording: the first always, the others while there is room."""

    tasks: list[Task]
    conditions: list[Condition]
    room: int  # in bytes
    slabs: dict[int, np.ndarray] | None  # the free end of each task's last one
    lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pass, (
            self.tasks,
            self.conditions,
            self.room,
            None,
        )  # a worker sends its results away

    def __call__(self, jobs: list[Job]) -> dict[int, dict[int, Any]]:
        """Give the results, by row and task, for rows that name the same audio."""
        decoded = Decoded(jobs[0][0])
        found = thread_map(lambda job: self._run(OpenRecording(job[0], decoded), *job[1]), jobs)
        return {r.row: own for (r, _), own in zip(jobs, found, strict=True)}

    def _run(self, source: OpenRecording, first: int, *others: int) -> dict[int, Any]:
        results = {first: self.tasks[first](source)}
        for k in others if self.room > 0 else ():
            if (is_needed := self.conditions[k]) and not is_needed(results[first]):
                continue
            results[k] = result = self.tasks[k](source)
            if isinstance(result, np.ndarray):
                results[k] = self._held(k, result)
        return results

    def _held(self, k: int, array: np.ndarray) -> np.ndarray:
        """Move a result into a slab. Thousands of small arrays would leave the heap in holes."""
        with self.lock:
            self.room -= array.nbytes
            if self.slabs is None:
                return array
            if len(free := self.slabs.get(k, np.empty(0))) < array.nbytes:
                free = np.empty(max(_SLAB_BYTES, array.nbytes), np.uint8)
            self.slabs[k] = free[array.nbytes :]
        held = free[: array.nbytes].view(array.dtype).reshape(array.shape)
        held[:] = array
        return held


def complete(
    recordings: Sequence[Recording],
    work: Sequence[tuple[Task, list[Any]]],
    conditions: list[Condition],
) -> None:
    """Fill in the results that the first task lacks and, while there is room, the others' too.

    Each task comes with a result or None for each recording, and has a condition.
    """
    tasks, results = map(list, zip(*work, strict=True))
    if not (rows := [row for row, result in enumerate(results[0]) if result is None]):
        return
    existing_paths([recordings[row] for row in rows])
    alike = defaultdict(list)
    for r in (recordings[row] for row in rows):
        wanted = [k for k, own in enumerate(results) if own[r.row] is None]
        audio = id(r.source) if isinstance(r.source, tuple) else r.source
        alike[audio, r.channel, r.start, r.end].append((r, wanted))
    jobs = [own[span] for own in alike.values() for span in spans(len(own), _MAX_ROWS_PER_JOB)]
    held = sum(getattr(result, "nbytes", 0) for own in results[1:] for result in own)
    pieces = [jobs[shard] for shard in shards(len(jobs))]
    room, slabs = (MAX_BYTES_AHEAD - held) // len(pieces), len(rows) >= _MIN_FOR_SLABS
    run = _Pass(tasks, conditions, room, {} if slabs else None)
    done = cluster_map(partial(thread_map, run, label="Front end"), pieces)
    for row, found in (item for piece in done for job in piece for item in job.items()):
        for k, result in found.items():
            results[k][row] = result
