"""Time whole jobs through the calls that users make, beside the released code."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import _generated
import numpy as np
import pandas as pd
import soundfile
import soxr
from _harness import PEAK, Options, in_fresh_process, print_table, run, watching_memory
from _timing import timed

import spkverif as sv

RELEASE = "53c034c"
RATE = 16_000
N_CALLS = 12
MEMORY_LIMIT = 8 * 10**9

#: A job readies its inputs, and yields names, each with calls whose median time counts.
Calls = Iterator[tuple[str, list[Callable[[], Any]]]]


def _measure(job: Callable[..., Calls], *args: Any) -> dict[str, dict[str, Any]]:
    warnings.simplefilter("ignore")
    rows: dict[str, dict[str, Any]] = {}
    for name, calls in job(*args):
        row = rows[name] = {"Seconds": None}
        try:
            with watching_memory(row):
                row["Seconds"] = float(np.median([timed(call)[0] for call in calls]))
        except (MemoryError, ValueError) as error:  # a refusal is a finding too
            row["Seconds"] = f"{type(error).__name__}: {error}"[:70]
    return rows


@cache
def _released(folder: Path | None, scratch: Path) -> Path:
    if folder is None:
        command = ["git", "archive", RELEASE, "spkverif"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder := scratch / "released", filter="data")
    if not (folder / "spkverif" / "__init__.py").exists():
        sys.exit(f"--released: {folder} holds no package spkverif")
    return folder.absolute()


def _rows(job: Callable[..., Calls], *args: Any) -> list[dict[str, Any]]:
    return [{"Job": name} | row for name, row in in_fresh_process(_measure, job, *args).items()]


def _beside_release(options: Options, job: Callable[..., Calls], *args: Any) -> list[dict]:
    rows, code = _rows(job, *args), _released(options.released, options.scratch)
    before = in_fresh_process(_measure, job, *args, code=code)
    for row in rows:
        if old := before.get(row["Job"]):
            row |= {"Released (s)": old["Seconds"], "Released (MB)": old.get(PEAK)}
    return rows


def _clips(options: Options, count: int, seconds: float = 10) -> list[Path]:
    """Write files at `RATE`, of as many speakers as there are. No two are equal."""
    corpus, folder = options.corpora()[1], options.folder()
    turns = np.argsort(corpus.groupby("speaker").cumcount().to_numpy(), kind="stable")
    paths = [folder / f"{number}.wav" for number in range(count)]
    for number, path in enumerate(paths):
        waveform, rate = sv.read_audio(corpus["path"].iloc[turns[number % len(turns)]])
        waveform = soxr.resample(np.roll(waveform, number), rate, RATE)
        soundfile.write(path, np.resize(waveform, round(seconds * RATE)), RATE)
    return paths


def _file_in(folder: Path) -> Path:
    """Where the code that is running keeps its model, since the release opens no later format."""
    return folder / ("now" if hasattr(sv, "adapt") else "released")


def _fitting(corpus: pd.DataFrame, n_gaussians: int, clips: list[Path], folder: Path) -> Calls:
    few = corpus[corpus["speaker"].isin(corpus["speaker"].unique()[:6])].groupby("speaker").head(2)
    sv.recipes.default(4).fit(few, few["speaker"])  # compiles
    model = sv.recipes.default(n_gaussians)
    yield f"`fit` on {len(corpus):,} recordings", [partial(model.fit, corpus, corpus["speaker"])]
    staff = sv.enroll(model, clips, list("abcdef"))
    yield "`save`, six enrolled", [partial(sv.save, staff, _file_in(folder))]


def _deciding(source: Path | None, clips: list[Path]) -> Calls:
    load = sv.load_pretrained if source is None else partial(sv.load, source)
    yield "Loading", [load]
    model, paths = load(), iter(clips)

    def fresh(count: int = 1) -> list[Path]:
        return [next(paths) for _ in range(count)]

    staff, each = sv.enroll(model, fresh(6), list("abcdef")), range(N_CALLS)
    yield "`verify`, six enrolled", [partial(sv.verify, staff, fresh(), "a") for _ in each]
    yield "`enroll`, one recording", [partial(sv.enroll, model, fresh(), ["a"]) for _ in each]
    yield "`compare`, one pair", [partial(sv.compare, model, fresh(), fresh()) for _ in each]
    rest = list(paths)
    place, batch = rest[:100], rest[100:] or rest
    yield f"`verify`, {len(batch):,} recordings", [partial(sv.verify, staff, batch, "a")]
    if hasattr(sv, "adapt"):
        yield f"`adapt`, {len(place)} recordings", [partial(sv.adapt, model, place)]


def _deciding_as_fitted(folder: Path, clips: list[Path]) -> Calls:
    return _deciding(_file_in(folder), clips)


def _clips_to_decide(options: Options, n_in_batch: int) -> list[Path]:
    return _clips(options, 6 + 4 * N_CALLS + options.scaled(100 + n_in_batch, 24))


def fit(options: Options) -> None:
    folder, clips = options.folder(), _clips_to_decide(options, 200)
    job = options.corpora()[0], options.scaled(128, 8), clips[:6], folder
    rows = _beside_release(options, _fitting, *job)
    rows += _beside_release(options, _deciding_as_fitted, folder, clips)
    now, before = ((folder / name).stat().st_size / 1e6 for name in ("now", "released"))
    note = f"The file has {now:.1f} MB, and the release's {before:.1f} MB. Clips last 10 s."
    print_table("`recipes.default()`", rows, note)


def tenfold(options: Options) -> None:
    corpus, folder, copies = options.corpora()[0], options.folder(), []
    for number, speed in enumerate(np.linspace(0.87, 1.14, 10)):
        paths = [str(folder / f"{number}-{row}.wav") for row in range(len(corpus))]
        for source, path in zip(corpus["path"], paths, strict=True):
            waveform, rate = sv.read_audio(source)
            soundfile.write(path, soxr.resample(waveform, rate * speed, rate) / 2, rate)
        names = corpus["speaker"].astype(str) + f"-{number}"
        copies.append(corpus[["session", "gender"]].assign(path=paths, speaker=names))
    job = pd.concat(copies, ignore_index=True), options.scaled(128, 8), _clips(options, 6)
    note = "The speakers at ten speeds stand for ten times as many. The release is not run."
    print_table("`recipes.default()` on ten times the corpus", _rows(_fitting, *job, folder), note)


def ready(options: Options) -> None:
    rows = _rows(_deciding, options.model, _clips_to_decide(options, 1000))
    print_table("The ready model", rows, f"Clips of 10 s; single calls are medians of {N_CALLS}.")


_FIRST_CALL = """
import sys, time
import spkverif as sv
first, second, *model = sys.argv[1:]
sv.compare(sv.load(*model) if model else sv.load_pretrained(), first, second)
print(time.time())
"""


def first_call(options: Options) -> None:
    compileall.compile_dir(Path(sv.__file__).parent, quiet=1)  # as installing does
    files = [*_clips(options, 2), *filter(None, [options.model])]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(options.folder())}
    command = [sys.executable, "-W", "ignore", "-c", _FIRST_CALL, *files]

    def once() -> tuple[float, float]:
        start = time.time()
        answered = float(subprocess.check_output(command, env=environment))
        return answered - start, time.time() - start

    cold, *warm = (once() for _ in range(4))
    times = {"With nothing compiled": cold, "Later, best of 3": min(warm)}
    rows = [
        {"Job": name, "Seconds": answer, "Until Python has exited (s)": end}
        for name, (answer, end) in times.items()
    ]
    print_table("From a new process to the first `compare` with the ready model", rows)


def _gallery(n_speakers: int, width: int) -> tuple[Any, sv.Vectors]:
    """A calibrated model with this many enrolled, and one more vector of each."""
    n_background = 400
    table = _generated.corpus_table(2 * (n_background + n_speakers), n_sessions=2)
    vectors = sv.Vectors(_generated.supervectors(table["speaker"].to_numpy(), width), table)
    background, new = vectors[: 2 * n_background], vectors[2 * n_background :]
    model = sv.Calibrated(sv.SNorm(sv.CosineScorer())).fit(background, background.table["speaker"])
    return sv.enroll(model, new[::2], new.table["speaker"][::2]), new[1::2]


def _batches(count: int) -> Calls:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    staff, tests = _gallery(count, 1024)
    yield f"`verify`, {count:,} claims", [partial(sv.verify, staff, tests, staff.classes_)]
    yield f"`compare`, {count:,} pairs", [partial(sv.compare, staff, tests, tests[::-1])]
    yield f"`identify`, {count:,} × {count:,}", [partial(sv.identify, staff, tests)]


def _one_more(count: int, width: int) -> Calls:
    staff, tests = _gallery(count, width)
    calls = [partial(sv.enroll, staff, tests[:1], ["new"], keep=True)] * 5
    yield f"`enroll` of one more among {count:,}, {width:,} dimensions", calls


def gallery(options: Options) -> None:
    rows = _beside_release(options, _batches, options.scaled(20_000, 20))
    for width in (256, options.scaled(16_384, 512)):
        rows += _beside_release(options, _one_more, options.scaled(10_000, 20), width)
    note = f"Calibrated, S-normalised cosines of generated vectors, in {MEMORY_LIMIT / 1e9:g} GB."
    print_table("Big galleries", rows, note)


def _reading(n_lines: int, key: Path, scores: Path) -> Calls:
    yield f"`read_trials`, {n_lines:,} lines", [partial(sv.read_trials, key)]
    yield f"`read_scores` with its key, {n_lines:,} lines", [partial(sv.read_scores, scores, key)]


def lists(options: Options) -> None:
    rows, folder, random = [], options.folder(), np.random.default_rng(0)
    for n_lines in (options.scaled(200_000, 100), options.scaled(2_000_000, 1000)):
        models, tests = np.divmod(random.permutation(n_lines), 2000)
        pairs = pd.DataFrame({"model": models, "test": tests}).astype(str).radd(["spk", "utt"])
        last = {
            folder / "key.txt": np.where(random.random(n_lines) < 0.05, "target", "nontarget"),
            folder / "scores.txt": random.standard_normal(n_lines).round(5),
        }
        for path, column in last.items():
            pairs.assign(last=column).to_csv(path, sep=" ", header=False, index=False)
        rows += _beside_release(options, _reading, n_lines, *last)
    print_table("Lists in Kaldi's form", rows)


def _cheap_embedding(waveform: np.ndarray) -> np.ndarray:
    return waveform[:256]


def _hearing(kind: str, check: bool, inputs: dict[str, list[list[Path]]]) -> Calls:
    step = sv.FrontEnd() if kind == "FrontEnd" else sv.Embedder(_cheap_embedding)
    step.set_params(speech_only=check).fit_transform(inputs.pop("warm-up")[0])
    for name, batches in inputs.items():
        calls = [partial(step.transform, batch) for batch in batches]
        yield f"`{kind}(speech_only={check})`, {name}", calls


def hearing(options: Options) -> None:
    first, *clips = _clips(options, 1 + N_CALLS + options.scaled(1000, 4))
    seconds = options.scaled(3600, 20)
    inputs = {
        "warm-up": [[first]],
        "one clip": [[clip] for clip in clips[:N_CALLS]],
        f"{len(clips) - N_CALLS:,} clips": [clips[N_CALLS:]],
        f"one recording of {seconds:,} s": [_clips(options, 1, seconds)],
    }
    settings = [(kind, check) for kind in ("FrontEnd", "Embedder") for check in (False, True)]
    rows = [row for setting in settings for row in _rows(_hearing, *setting, inputs)]
    note = "Clips last 10 s, and the embedding function costs nothing. The release has neither."
    print_table("The speech check and `Embedder`", rows, note)


PARTS = {p.__name__: p for p in (fit, tenfold, ready, first_call, gallery, lists, hearing)}


def report(options: Options) -> None:
    for name in options.only:
        PARTS[name](options)


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, PARTS, report, argv, folders=["speech", "released"], files=["model"])


if __name__ == "__main__":
    main()
