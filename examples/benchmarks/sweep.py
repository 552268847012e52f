"""Time every public estimator and function on inputs of unusual shapes and sizes."""

import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from _harness import Options, print_table, run
from _timing import timed
from numba.core import event
from sklearn.pipeline import make_pipeline

import spkverif as sv

Jobs = Iterator[tuple[str, Callable[[], Any]]]
GROWTH = 10
_SMALL_DATA = ".*(lowered|works at rank|is extrapolated|too little data)"  # warnings to expect


@dataclass(frozen=True)
class Case:
    seconds: float = 3
    rate: int = 8000
    n_cepstra: int = 12
    deltas: int = 1
    n_gaussians: int = 128
    dtype: str = "float32"
    n_speakers: int = 24  # in the background and as many held out, with 4 recordings each


CASES = {
    "usual": Case(),
    "1s": Case(seconds=1),
    "16kHz": Case(rate=16_000),
    "44.1kHz": Case(rate=44_100),
    "60dims": Case(n_cepstra=19, deltas=2),
    "32gaussians": Case(n_gaussians=32),
    "2048gaussians": Case(n_gaussians=2048),
    "float64": Case(dtype="float64"),
    "10x": Case(n_speakers=GROWTH * Case.n_speakers),
}


class Inputs:
    """One case's recordings in each form, as (background, held-out) pairs."""

    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.folder = case, folder
        self.making, self.files = timed(lambda: [self._corpus(seed) for seed in (0, 1)])
        self.background_speakers, self.speakers = (files["speaker"] for files in self.files)
        self.audio = self.files if case.dtype == "float32" else list(map(self._loaded, self.files))
        front_end = self.front_end().fit(self.audio[0])
        self.features = [
            sv.Features([frames.astype(case.dtype) for frames in features], features.table)
            for features in map(front_end.transform, self.audio)
        ]
        ubm = sv.GMMUBM(case.n_gaussians, max_iter=5).fit(self.features[0])
        self.stats = [ubm.transform(features) for features in self.features]
        self.supervectors = self._vectors(sv.MAPAdapter())
        self.ivectors = self._vectors(sv.IVector(20, n_iter=2))

    def _corpus(self, seed: int) -> pd.DataFrame:
        shape, folder = (self.case.n_speakers, 4, 1, self.case.seconds), self.folder / str(seed)
        return sv.make_corpus(*shape, sample_rate=self.case.rate, folder=folder, random_state=seed)

    def _loaded(self, corpus: pd.DataFrame) -> pd.DataFrame:
        pairs = map(sv.read_audio, corpus["path"])
        return corpus.assign(path=[(audio.astype(self.case.dtype), rate) for audio, rate in pairs])

    def _vectors(self, step: Any) -> list[sv.Vectors]:
        made = map(step.fit(self.stats[0]).transform, self.stats)
        return [sv.Vectors(vectors.astype(self.case.dtype), vectors.table) for vectors in made]

    def front_end(self, cepstra: Any = sv.MFCC, **parts: Any) -> sv.FrontEnd:
        return sv.FrontEnd(cepstra(self.case.n_cepstra), deltas=self.case.deltas, **parts)

    def write(self, name: str, lines: Any) -> Path:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        return self.folder / name


def _system() -> Any:
    return make_pipeline(sv.MAPAdapter(), sv.SupervectorSVM())


def estimators(data: Inputs) -> Jobs:
    """Each is fitted on the background in a Pipeline, and transforms the held-out recordings."""

    def through(form: Sequence[Any], *steps: Any) -> Callable[[], Any]:
        model = make_pipeline(*steps)
        return lambda: model.fit(form[0], data.background_speakers).transform(form[1])

    names = pd.concat(data.files)["id"]
    words = data.write("words.ctm", (f"{name} A 0.1 {data.case.seconds / 2} hi" for name in names))
    bare = partial(data.front_end, vad=None, normalize=None)
    yield "FrontEnd", through(data.audio, data.front_end())
    yield "Embedder", through(data.audio, sv.Embedder(lambda waveform: waveform[:64].copy()))
    yield "MFCC", through(data.audio, bare())
    yield "PLP", through(data.audio, bare(sv.PLP))
    for vad in (sv.EnergyVAD(), sv.SpectralSubtractionVAD(), sv.TranscriptVAD(words)):
        yield type(vad).__name__, through(data.audio, vad)

    ubm = partial(sv.GMMUBM, data.case.n_gaussians, max_iter=5)
    members = [("svm", _system()), ("cosine", make_pipeline(sv.MAPAdapter(), sv.CosineScorer()))]
    on_features = [sv.CMN(), sv.FeatureWarper(), ubm(), sv.GMMScorer(ubm())]
    on_stats = [
        *(sv.MAPAdapter(), sv.SMAPAdapter(), sv.IVector(40), sv.JFA(10, 10), sv.JFAScorer(10, 10)),
        sv.OccupancyNAP(sv.MAPAdapter()),
        *(sv.Calibrated(_system()), sv.ByCondition(_system(), "gender")),
        *(sv.VotingEnsemble(members), sv.LinearFusion(members)),
        sv.SystemSelector(members, "gender"),
    ]
    on_supervectors = [
        *(sv.NAPTransform(), sv.Fishervoice(), sv.SupervectorSVM(), sv.CosineScorer()),
        *(norm(sv.SupervectorSVM()) for norm in (sv.TNorm, sv.ZNorm, sv.SNorm)),
    ]
    for form, steps in [
        (data.features, on_features),
        (data.stats, on_stats),
        (data.supervectors, on_supervectors),
        (data.ivectors, [sv.PLDA()]),
    ]:
        yield from ((type(step).__name__, through(form, step)) for step in steps)
    yield "GaussianTree", partial(sv.GaussianTree().fit, data.stats[0])
    whole = make_pipeline(data.front_end(), ubm(), _system())
    yield "Augmented", through(data.audio, sv.Augmented(whole))
    wide = sv.make_corpus(12, 2, 1, data.case.seconds, channels="mic", sample_rate=16000)
    line = make_pipeline(sv.FrontEnd(sv.MFCC(high_freq=3400)), *whole[1:])
    fusion = sv.BandFusion([("whole", whole), ("line", line)], telephone=["line"])
    yield "BandFusion", lambda: fusion.fit(wide, wide.speaker).transform(wide)
    for recipe in (
        sv.recipes.gmm_svm,
        sv.recipes.ivector_plda,
        sv.recipes.smap_voting,
        sv.recipes.hkpolyu,
    ):
        model = recipe(n_components=data.case.n_gaussians)
        yield f"recipes.{recipe.__name__}", through(data.audio, model)


def decisions(data: Inputs, model: Any) -> Jobs:
    stats, speakers = data.stats[1], data.speakers
    staff, path = sv.enroll(model, stats, speakers), data.folder / "model.spkverif"
    yield "enroll", partial(sv.enroll, model, stats, speakers)
    yield "unenroll", partial(sv.unenroll, staff, speakers.unique()[::2])
    yield "verify", partial(sv.verify, staff, stats, speakers)
    yield "identify", partial(sv.identify, staff, stats)
    yield "compare", partial(sv.compare, staff, stats, stats[::-1])
    yield "adapt", partial(sv.adapt, staff, stats)
    yield "refit_thresholds", partial(sv.refit_thresholds, model, stats)
    yield "save", partial(sv.save, staff, path)
    yield "load", partial(sv.load, path)
    yield "SpeakerKFold", lambda: list(sv.SpeakerKFold().split(stats))
    for function in (sv.evaluate, sv.neg_eer, sv.neg_min_dcf):
        yield f"{function.__name__}, all pairs", partial(function, model, stats)
    yield "evaluate and Result.eer_interval", lambda: sv.evaluate(model, stats).eer_interval


def scores(data: Inputs, model: Any) -> Jobs:
    """These take a list of trials that grows as the recordings do."""
    from matplotlib.figure import Figure

    stats, path = data.stats[1], data.folder / "scores.csv"
    trials = sv.evaluate(model, stats, max_trials=40 * len(stats)).trials
    scored = trials["target"].to_numpy(), trials["score"].to_numpy(data.case.dtype)
    yield (
        "evaluate, listed",
        partial(sv.evaluate, model, stats, trials=trials.drop(columns="score")),
    )
    for metric in (sv.eer, sv.min_dcf, sv.actual_dcf, sv.cllr, sv.min_cllr, sv.operating_point):
        yield metric.__name__, partial(metric, *scored)
    yield "ScoreFusion", partial(make_pipeline(sv.ScoreFusion()).fit, scored[1][:, None], scored[0])
    yield "write_scores", partial(sv.write_scores, trials, path)
    yield "read_trials", partial(sv.read_trials, path)
    yield "read_scores", partial(sv.read_scores, path, trials.drop(columns="score"))
    for kind in (
        sv.DetDisplay,
        sv.ScoreDistributionDisplay,
        sv.TippettDisplay,
        sv.CalibrationDisplay,
    ):
        yield kind.__name__, partial(kind.from_scores, *scored, ax=Figure().subplots())
    one = sv.EnergyVAD(), data.audio[1]["path"][0]
    yield "VadDisplay", partial(sv.VadDisplay.from_estimator, *one, ax=Figure().subplots())


def files(data: Inputs) -> Jobs:
    import kaldiio

    corpus, archive = data.files[1], data.folder / "archive.ark"
    yield "read_corpus", partial(sv.read_corpus, data.folder / "1")
    yield "check_corpus", partial(sv.check_corpus, corpus)
    yield "read_audio", lambda: [sv.read_audio(path) for path in corpus["path"]]
    lines = ["model,segment", *(corpus["speaker"] + "," + corpus["id"])]
    yield "read_enrollment", partial(sv.read_enrollment, data.write("enrollment.csv", lines))
    for read, arrays in ((sv.read_features, data.features[1]), (sv.read_vectors, data.ivectors[1])):
        kaldiio.save_ark(str(archive), dict(zip(corpus["id"], arrays, strict=True)))
        yield read.__name__, partial(read, archive, corpus)


def jobs(data: Inputs) -> Jobs:
    """Yield every job. Some read the file that the one before them wrote."""
    model = sv.Calibrated(_system()).fit(data.stats[0], data.background_speakers)
    return chain(estimators(data), decisions(data, model), scores(data, model), files(data))


def without_a_job(job_names: Sequence[str]) -> list[str]:
    """Return the public names that no job mentions."""
    mentioned = set(re.findall(r"\w+", " ".join(job_names)))
    return [name for name in (*sv.__all__, *sv.recipes.__all__) if name not in mentioned]


def _seconds(call: Callable[[], Any]) -> float:
    """Time a call, and again if that is cheap or if the first one had to compile."""
    with event.install_recorder("numba:compile") as compiling:
        first, _ = timed(call)
    return min(first, timed(call)[0]) if first < 0.2 or compiling.buffer else first


def measure(label: str, case: Case, folder: Path) -> dict[str, float | str]:
    """Return the milliseconds of each job, or "failed"."""
    data = Inputs(case, folder)
    times: dict[str, float | str] = {"make_corpus": 1000 * data.making}
    for name, call in jobs(data):
        try:
            times[name] = 1000 * _seconds(call)
        except Exception:  # one gap should not hide the others
            print(f"{name} in case {label}: {traceback.format_exc()}", file=sys.stderr)
            times[name] = "failed"
    return times


def _scaled(options: Options, case: Case) -> Case:
    n_speakers = options.scaled(Case.n_speakers, 12) * case.n_speakers // Case.n_speakers
    return replace(case, n_speakers=n_speakers, n_gaussians=options.scaled(case.n_gaussians, 16))


def report(options: Options) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _SMALL_DATA)
        cases = {label: _scaled(options, CASES[label]) for label in options.only}
        columns = {label: measure(label, case, options.folder()) for label, case in cases.items()}
    rows = [
        {"Job": job, **{label: times[job] for label, times in columns.items()}}
        for job in columns[options.only[0]]
    ]
    for row in rows:
        if isinstance(row.get("usual"), float) and isinstance(row.get("10x"), float):
            growth = row["10x"] / row["usual"]
            row["Growth"] = f"**{growth:.0f}**" if growth > 1.5 * GROWTH else f"{growth:.1f}"
    others = without_a_job([row["Job"] for row in rows])
    print_table(
        "Milliseconds per job",
        rows,
        f"Jobs under 0.2 s are the best of 2. The usual case is {_scaled(options, Case())}, "
        "with 4 recordings per speaker. "
        "Estimators are fitted on the background and then transform as many held-out "
        f"recordings. Growth is for {GROWTH} times the recordings and speakers, bold if well above "
        "that; a score for every pair, as in a scorer's `transform`, has to grow faster.\n\n"
        f"Public names without a row: {', '.join(others)}.",
    )


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, CASES, report, argv)


if __name__ == "__main__":
    main()
