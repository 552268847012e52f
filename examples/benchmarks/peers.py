"""Time each stage of spkverif beside other toolkits, on the same inputs, and compare results."""

import importlib.util
import json
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import _generated
import _kaldi_programs as programs
import _peer_calls as calls
import numpy as np
import pandas as pd
import scipy.linalg
import soundfile
import soxr
from _harness import Options, print_table, run
from _peer_calls import RATE
from _timing import best_of, relative_difference
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif._compute.parallel import matmul

_LONGEST_REPEATED = 30.0
_ONE_THREAD = (1,)


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[..., Any]
    home: str  # its folder under --peers, or a module of this environment
    blas_threads: tuple[int | None, ...] = (1, None)
    does_less: bool = False  # then it is not "the fastest peer", and only has to be beaten


@dataclass(frozen=True)
class Job:
    name: str
    target: float
    ours: Callable[[], Any]
    inputs: dict[str, Any]
    compare: Callable[[Any, np.ndarray], str]
    peers: Sequence[Peer]  # the likely fastest first
    floor: tuple[str, Callable[[], Any]] | None = None  # a part that spkverif cannot do without


_ENVIRONMENTS = ("kaldi", "sidekit", "spear", "hyp", "torch")


def _kaldi(name: str, prepare: Callable[..., Any]) -> Peer:
    return Peer(name, prepare, "kaldi", _ONE_THREAD)


def _difference(ours: Any, theirs: np.ndarray) -> str:
    return f"relative difference {relative_difference(ours, theirs):.1e}"


def _not_comparable(ours: Any, theirs: np.ndarray) -> str:
    return "not compared: each has its own start"


def _compare_cepstra(ours: sv.Features, theirs: np.ndarray) -> str:
    n_frames = min(len(ours[0]), len(theirs)) - 4  # toolkits pad the end differently
    a, b = (pd.DataFrame(frames[:n_frames]) for frames in (ours[0], theirs))
    return f"{_difference(a, b)}, median correlation {a.corrwith(b).median():.3f}"


def _read(path: str) -> np.ndarray:
    waveform, rate = sv.read_audio(path)
    return soxr.resample(waveform, rate, RATE)


def _cepstra_job(options: Options, cepstra: Any, peers: list[Peer]) -> Job:
    seconds = options.scaled(300, 2)
    paths = options.corpora()[0]["path"][: seconds // 2]
    audio = np.resize(np.concatenate([_read(path) for path in paths]), seconds * RATE)
    # One bit of dither, because spafe's PLP fails on digital silence.
    audio += np.random.default_rng(0).standard_normal(len(audio), np.float32) / 32768
    recordings = [(audio, RATE)]
    front_end = sv.FrontEnd(cepstra, vad=None, normalize=None).fit(recordings)
    name = f"{type(cepstra).__name__} + deltas, {seconds} s"
    ours = partial(front_end.transform, recordings)
    return Job(name, 3, ours, {"audio": audio}, _compare_cepstra, peers)


def mfcc(options: Options) -> Iterator[Job]:
    peers = [
        _kaldi("kalpy", calls.kalpy_mfcc),
        Peer("python_speech_features", calls.psf_mfcc, "python_speech_features"),
        Peer("speechbrain", calls.speechbrain_mfcc, "torch", does_less=True),
        Peer("librosa", calls.librosa_mfcc, "librosa", does_less=True),
    ]
    yield _cepstra_job(options, sv.MFCC(n_filters=24), peers)


def plp(options: Options) -> Iterator[Job]:
    peers = [
        _kaldi("kalpy", calls.kalpy_plp),
        Peer("spafe", calls.spafe_plp, "spafe"),
        Peer("SIDEKIT", calls.sidekit_plp, "sidekit"),
    ]
    yield _cepstra_job(options, sv.PLP(n_filters=24), peers)


def warp(options: Options) -> Iterator[Job]:
    frames = np.random.default_rng(0).standard_normal((options.scaled(30_000, 400), 24), np.float32)
    yield Job(
        f"Feature warping, {len(frames):,} × 24",
        100,
        lambda: sv.FeatureWarper().transform([frames])[0],
        {"frames": frames},
        _difference,
        [Peer("SIDEKIT", calls.sidekit_warp, "sidekit", _ONE_THREAD)],  # it calls no BLAS
    )


def _side_by_side(ubm: sv.Mixture) -> np.ndarray:
    return np.c_[ubm.weights, ubm.means, ubm.variances]


def _gmm_inputs(options: Options) -> Iterator[tuple[str, sv.Mixture, np.ndarray]]:
    n_recordings = options.scaled(200, 16)
    front_end = sv.FrontEnd(sv.MFCC(15), speech_only=False)
    features = front_end.fit_transform(options.corpora()[0][: 2 * n_recordings])
    frames = np.resize(np.concatenate(list(features)), (n_recordings, 1000, 32))
    yield "speech", sv.GMMUBM(512, max_iter=5).fit(list(frames)).mixture_, frames
    yield "overlapping Gaussians", *_generated.overlapping_gaussians(n_recordings, 32)


def _shifts(ubm: sv.Mixture, means: np.ndarray) -> np.ndarray:
    """Turn means into supervectors: the means themselves would hide any difference."""
    shifts = means.reshape(-1, *ubm.means.shape) - ubm.means
    return shifts * np.sqrt(ubm.weights[:, None] / ubm.variances)


def _densities_floor(frames: np.ndarray) -> tuple[str, Callable[[], Any]]:
    """The multiplications of ``[x, x**2]`` with 512 Gaussians, as one square product."""
    side = round((2 * frames.size * 512) ** (1 / 3))
    square = np.ones((side, side), np.float32)
    return "the densities' multiplications at BLAS's best rate", partial(np.dot, square, square)


def em(options: Options) -> Iterator[Job]:
    peers = [
        Peer("hyperion", calls.hyperion_em, "hyp"),
        Peer("scikit-learn float32 + NumPy", calls.sklearn_em, "sklearn"),
        _kaldi("Kaldi", programs.em),
        _kaldi("kalpy", calls.kalpy_em),
        Peer("SIDEKIT", calls.sidekit_em, "sidekit"),
    ]

    def job(kind: str, ubm: sv.Mixture, frames: np.ndarray) -> Job:
        return Job(
            f"EM step, {1000 * len(frames):,} × 32, 512 Gaussians, {kind}",
            10,
            lambda: sv.GMMUBM(512, init=ubm, max_iter=1).fit(list(frames)).means_,
            {"ubm": _side_by_side(ubm), "frames": frames},
            lambda ours, theirs: _difference(_shifts(ubm, ours), _shifts(ubm, theirs)),
            peers,
            _densities_floor(frames),
        )

    return (job(*inputs) for inputs in _gmm_inputs(options))


def statistics(options: Options) -> Iterator[Job]:
    peers = [
        Peer("scikit-learn float32 + NumPy", calls.sklearn_map, "sklearn"),
        _kaldi("kalpy", calls.kalpy_map),
        Peer("hyperion", calls.hyperion_map, "hyp"),
        Peer("SIDEKIT", calls.sidekit_map, "sidekit"),
    ]

    def job(kind: str, start: sv.Mixture, frames: np.ndarray) -> Job:
        steps = sv.GMMUBM(512, init=start, max_iter=1), sv.MAPAdapter(calls.RELEVANCE)
        model = make_pipeline(*steps).fit(list(frames))
        return Job(
            f"Statistics + MAP, {len(frames)} × 1,000 frames, {kind}",
            8,
            lambda: model.transform(list(frames)),
            {"ubm": _side_by_side(model[0].mixture_), "frames": frames},
            lambda ours, theirs: _difference(ours, _shifts(model[0].mixture_, theirs)),
            peers,
            _densities_floor(frames),
        )

    return (job(*inputs) for inputs in _gmm_inputs(options))


def svm(options: Options) -> Iterator[Job]:
    sizes = [options.scaled(full, 10) for full in (300, 200, 2000)]
    width, names = options.scaled(12_288, 256), np.arange(sum(sizes))
    vectors = _generated.supervectors(names, width)

    def ours(impostors: np.ndarray, enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
        background = sv.SupervectorSVM(100, 1, None).fit(impostors, names[: len(impostors)])
        return sv.enroll(background, enrolled, names[-len(enrolled) :]).transform(tests)

    def products(impostors: np.ndarray, enrolled: np.ndarray, tests: np.ndarray) -> None:
        matmul(impostors, impostors.T)
        matmul(tests, matmul(matmul(enrolled, impostors.T), impostors).T)

    for dtype in ("float32", "float64"):
        parts = np.split(vectors.astype(dtype), np.cumsum(sizes[:2]))
        yield Job(
            f"{sizes[1]} SVMs, {sizes[0]} impostors, {sizes[2]:,} tests × {width:,}, {dtype}",
            2.5,
            partial(ours, *parts),
            dict(zip(("impostors", "enrolled", "tests"), parts, strict=True)),
            _difference,
            [
                Peer("SVC on a shared Gram matrix", calls.svc_gram, "sklearn"),
                # Its many short dot products only lose by threads.
                Peer('SVC(kernel="linear")', calls.svc_linear, "sklearn", _ONE_THREAD),
            ],
            ("its four products in BLAS", partial(products, *parts)),
        )


def nap(options: Options) -> Iterator[Job]:
    speakers = np.arange(options.scaled(300, 20)).repeat(10)
    width, corank = options.scaled(12_288, 256), options.scaled(64, 4)
    vectors = _generated.supervectors(speakers, width, corank)

    def compare(ours: sv.NAPTransform, theirs: np.ndarray) -> str:
        angle = scipy.linalg.subspace_angles(ours.components_.T, theirs.T.astype(float)).max()
        return f"largest angle between the subspaces {angle:.1e}"

    for dtype in ("float32", "float64"):
        typed = vectors.astype(dtype)
        yield Job(
            f"NAP, {len(speakers):,} × {width:,}, corank {corank}, {dtype}",
            2,
            partial(sv.NAPTransform(corank).fit, typed, speakers),
            {"vectors": typed.reshape(-1, 10, width), "corank": corank},
            compare,
            [
                Peer("randomized_svd", calls.sklearn_nap, "sklearn"),
                Peer("SIDEKIT", calls.sidekit_nap, "sidekit"),
            ],
        )


def _factor_inputs(n_recordings: int) -> tuple[np.ndarray, sv.Statistics, dict[str, Any]]:
    """Return frames, their statistics, and those in the raw form that the peers take."""
    table = _generated.corpus_table(n_recordings)
    frames = np.array(list(_generated.speech_like_frames(table, 1000, width=24)))
    ours = sv.GMMUBM(512, max_iter=3).fit_transform(list(frames))
    sums = ours.sums * np.sqrt(ours.ubm.variances) + ours.counts[..., None] * ours.ubm.means
    raw = {"ubm": _side_by_side(ours.ubm), "counts": ours.counts.astype(float), "sums": sums}
    return frames, ours, raw


def ivectors(options: Options) -> Iterator[Job]:
    frames, stats, raw = _factor_inputs(options.scaled(500, 20))
    rank = options.scaled(100, 10)
    model = sv.IVector(rank, n_iter=1).fit(stats)
    inputs = {**raw, "frames": frames, "loadings": model.loadings_.astype(float)}
    size, kaldi = f"{len(stats)} recordings, rank {rank}", "Kaldi, from pruned posteriors"
    yield Job(
        f"Total-variability EM step, {size}",
        4,
        lambda: sv.IVector(rank, n_iter=1).fit(stats),
        inputs,
        _not_comparable,
        [_kaldi(kaldi, programs.tv), Peer("SIDEKIT", calls.sidekit_tv, "sidekit")],
    )
    yield Job(
        f"i-vector extraction, {size}",
        4,
        lambda: model.transform(stats),
        inputs,
        _difference,
        [_kaldi(kaldi, programs.extract), Peer("SIDEKIT", calls.sidekit_extract, "sidekit")],
    )


def jfa(options: Options) -> Iterator[Job]:
    def job(rank: int) -> Job:
        # This many speakers with two sessions each just support `rank` factors of either kind.
        speakers = np.arange(rank).repeat(2)
        _, stats, raw = _factor_inputs(len(speakers))
        draw = partial(np.random.RandomState(0).standard_normal, (2, *stats.shape[1:], rank))
        return Job(
            f"JFA EM step (V, U and D), {len(speakers)} recordings, both ranks {rank}",
            10,
            lambda: sv.JFA(rank, rank, n_iter=1).fit(stats, speakers),
            {**raw, "speakers": speakers, "rank": rank},
            _not_comparable,
            [Peer("bob.learn.em", calls.bob_jfa, "spear")],
            ("drawing the random start", draw),
        )

    return map(job, sorted({10, options.scaled(50, 10)}))


def plda(options: Options) -> Iterator[Job]:
    speakers = np.arange(options.scaled(500, 150)).repeat(10)
    vectors = 10 * _generated.supervectors(speakers, 100, n_channels=0)

    def compare(ours: sv.PLDA, theirs: np.ndarray) -> str:
        ratios = scipy.linalg.eigvalsh(ours.between_, ours.within_)
        return f"between/within variance ratios: {_difference(ratios, np.sort(theirs))}"

    yield Job(
        f"PLDA training, {len(vectors):,} × 100, 10 steps",
        2,
        lambda: sv.PLDA(length_norm=False, max_iter=10, tol=0).fit(vectors, speakers),
        {"vectors": vectors, "speakers": speakers},
        compare,
        [_kaldi("Kaldi", programs.plda), Peer("speechbrain", calls.speechbrain_plda, "torch")],
    )


def metrics(options: Options) -> Iterator[Job]:
    random = np.random.default_rng(0)
    is_target = random.random(options.scaled(5_000_000, 20_000)) < 0.01
    scores, cost = random.normal(3.0 * is_target), sv.Cost(1, 1, calls.P_TARGET)
    yield Job(
        f"EER + minDCF, {len(scores):,} scores",
        5,
        lambda: (sv.eer(is_target, scores), sv.min_dcf(is_target, scores, cost)),
        {"is_target": is_target, "scores": scores},
        lambda ours, theirs: "EER {:.5f} / {:.5f}, minDCF {:.5f} / {:.5f}".format(
            *np.c_[ours, theirs].ravel()
        ),
        [
            Peer("bob.measure", calls.bob_metrics, "spear"),
            Peer("llreval", calls.llreval_metrics, "llreval"),
            Peer("roc_curve", calls.sklearn_metrics, "sklearn"),
        ],
    )


def _as_pcm(options: Options, corpus: pd.DataFrame) -> pd.DataFrame:
    """Copy a corpus as 16-bit WAV, the only audio that Kaldi reads."""
    folder, names = options.folder(), [f"r{row}" for row in range(len(corpus))]
    copy = corpus.assign(id=names, path=[str(folder / f"{name}.wav") for name in names])
    for source, target in zip(corpus["path"], copy["path"], strict=True):
        soundfile.write(target, _read(source), RATE, "PCM_16")
    return copy


def recipe(options: Options) -> Iterator[Job]:
    background, held_out = (_as_pcm(options, corpus) for corpus in options.corpora())
    sizes = {"n_gaussians": options.scaled(256, 16), "rank": options.scaled(100, 10)}

    def ours() -> pd.DataFrame:
        model = make_pipeline(
            # Like Kaldi's, it finds speech by energy alone.
            sv.FrontEnd(sv.MFCC(19), deltas=2, normalize=sv.CMN(), speech_only=False),
            sv.GMMUBM(sizes["n_gaussians"], max_iter=20, tol=0),
            sv.IVector(sizes["rank"], n_iter=5),
            sv.PLDA(),
        )
        return sv.evaluate(model.fit(background, background["speaker"]), held_out).trials

    def compare(trials: pd.DataFrame, theirs: np.ndarray) -> str:
        both = [(trials["target"], scores) for scores in (trials["score"], theirs)]
        eers = " / ".join(f"{sv.eer(*scored):.1%}" for scored in both)
        costs = " / ".join(f"{sv.min_dcf(*scored):.3f}" for scored in both)
        return f"EER {eers}, minDCF {costs} on {len(trials):,} trials"

    yield Job(
        "Audio to i-vector/PLDA scores, {n_gaussians} Gaussians, rank {rank}".format(**sizes),
        8,
        ours,
        {"background": background, "held_out": held_out, "trials": ours(), **sizes},
        compare,
        [_kaldi("Kaldi", programs.recipe)],
    )


PARTS = {
    part.__name__: part
    for part in (mfcc, plp, warp, em, statistics, svm, nap, ivectors, jfa, plda, metrics, recipe)
}


def _is_installed(options: Options, peer: Peer) -> bool:
    if peer.home not in _ENVIRONMENTS:
        return importlib.util.find_spec(peer.home) is not None
    return options.peers is not None and (options.peers / peer.home / "bin" / "python").exists()


def _measure(options: Options, job: Job, peer: Peer, patience: float) -> tuple[float, str, Any]:
    timing = peer.blas_threads, patience
    if options.peers is None or peer.home not in _ENVIRONMENTS:
        return calls.measure(peer.prepare, job.inputs, *timing)
    home, folder = options.peers.absolute() / peer.home, options.folder()
    if peer.prepare.__module__ == programs.__name__:
        prepare = partial(peer.prepare, programs.Kaldi(home, folder))
        return calls.measure(prepare, job.inputs, *timing)
    np.savez(folder / "inputs.npz", **job.inputs)
    request = json.dumps([peer.prepare.__name__, *timing])
    command = [str(home / "bin" / "python"), calls.__file__, request]
    subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    with np.load(folder / "outputs.npz") as outputs:
        return float(outputs["seconds"]), str(outputs["setting"]), outputs["result"]


def _race(options: Options, job: Job) -> dict[str, Any]:
    """Print a job's table, and return its row of the summary."""
    our_seconds, ours = best_of(job.ours)
    rows: list[dict[str, Any]] = [
        {"Toolkit": "spkverif", "Seconds": our_seconds, "Ratio": 1.0, "BLAS threads": "default"}
    ]
    floor = None
    if job.floor:
        floor = best_of(job.floor[1])[0]
        rows.append({"Toolkit": f"Floor: {job.floor[0]}", "Seconds": floor})
    fastest, winner, ahead_of_all = math.inf, None, True
    for peer in job.peers:
        rows.append({"Toolkit": peer.name + " (no pre-emphasis or energy)" * peer.does_less})
        check = "Check (ours / theirs)"
        if not _is_installed(options, peer):
            rows[-1][check] = "skipped: not installed"
            continue
        try:
            # A slow peer that cannot be the fastest is not worth three runs.
            patience = min(_LONGEST_REPEATED, max(2.0, 1.5 * fastest))
            seconds, setting, theirs = _measure(options, job, peer, patience)
        except (subprocess.CalledProcessError, np.linalg.LinAlgError) as error:
            print(getattr(error, "stderr", str(error))[-2000:], file=sys.stderr)
            rows[-1][check] = "failed: see standard error"
            continue
        rows[-1] |= {"Seconds": seconds, "Ratio": seconds / our_seconds, "BLAS threads": setting}
        rows[-1][check] = job.compare(ours, theirs)
        ahead_of_all &= seconds > our_seconds
        if not peer.does_less and seconds < fastest:
            fastest, winner = seconds, peer.name
    print_table(job.name, rows)
    row = {"Job": job.name, "spkverif (s)": our_seconds, "Fastest peer": winner or "none"}
    if winner is None:
        return row
    ratio = fastest / our_seconds
    verdict = "yes" if ratio >= job.target and ahead_of_all else "no"
    if not all("Seconds" in measured for measured in rows):
        verdict += " (peers missing)"
    row |= {"Peer (s)": fastest, "Ratio": ratio, "Target": job.target, "Met": verdict}
    return row | {"Ratio of the floor": floor and fastest / floor}


def report(options: Options) -> None:
    summary = [_race(options, job) for name in options.only for job in PARTS[name](options)]
    note = (
        "Wall time, best of 3. A peer that skips part of the job does not count as the fastest, "
        "but a target is met only if spkverif is ahead of it too."
    )
    print_table("Summary", summary, note)


def main(argv: Sequence[str] | None = None) -> None:
    run(__doc__, PARTS, report, argv, folders=["speech", "peers"])


if __name__ == "__main__":
    main()
