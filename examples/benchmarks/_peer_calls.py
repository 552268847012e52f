"""How each peer is called. Run as a script, it times one call in the peer's own environment.

Each function takes a job's inputs and does what should not be timed. It returns the call to
time, or that and a function that turns its result into the array to compare.
"""

import copy
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from _timing import at_best_setting

RATE = 8000
RELEVANCE = 16
P_TARGET = 0.01


def measure(
    prepare: Callable[..., Any],
    inputs: dict[str, Any],
    blas_threads: Sequence[int | None],
    patience: float,
) -> tuple[float, str, np.ndarray]:
    """Return a peer's best seconds, its thread setting, and its result."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        prepared = prepare(**inputs)
        call, read = prepared if isinstance(prepared, tuple) else (prepared, np.asarray)
        seconds, setting, result = at_best_setting(call, blas_threads, patience)
        return seconds, setting, np.asarray(read(result))


def _nothing(result: Any) -> list[float]:
    return []


# Cepstra: (n_frames, 26), with the energy first and the deltas last.


def _kalpy_cepstra(kind: str, audio: np.ndarray) -> Any:
    from _kalpy import feat

    settings, deltas = getattr(feat, f"{kind}Options")(), feat.DeltaFeaturesOptions()
    framing = settings.frame_opts
    framing.samp_freq, framing.dither, framing.window_type = RATE, 0, "hamming"
    settings.mel_opts.num_bins, deltas.order = 24, 1
    computer = getattr(feat, kind)(settings)
    return lambda: np.array(feat.compute_deltas(deltas, computer.compute(audio)).numpy())


def kalpy_mfcc(audio: np.ndarray) -> Any:
    return _kalpy_cepstra("Mfcc", audio)


def kalpy_plp(audio: np.ndarray) -> Any:
    return _kalpy_cepstra("Plp", audio)


def librosa_mfcc(audio: np.ndarray) -> Any:
    from librosa import feature

    framing = {"n_fft": 256, "win_length": 200, "hop_length": 80, "center": False}

    def call(samples: np.ndarray = audio) -> np.ndarray:
        static = feature.mfcc(
            y=samples, sr=RATE, n_mfcc=13, n_mels=24, htk=True, window="hamming", **framing
        )
        return np.concatenate([static, feature.delta(static, width=5)]).T

    call(audio[:RATE])  # compiles
    return call


def speechbrain_mfcc(audio: np.ndarray) -> Any:
    import torch
    from speechbrain.lobes.features import MFCC
    from speechbrain.processing.features import Deltas

    cepstra = MFCC(False, False, sample_rate=RATE, n_fft=256, n_mels=24, n_mfcc=13)
    deltas, batch = Deltas(input_size=13), torch.tensor(audio).unsqueeze(0)

    @torch.inference_mode()
    def call() -> Any:
        static = cepstra(batch)
        return torch.cat((static, deltas(static)), dim=-1)

    return call, lambda frames: frames.numpy()[0, 1:]  # its first frame is centred on sample 0


def psf_mfcc(audio: np.ndarray) -> Any:
    from python_speech_features import delta, mfcc

    def call() -> np.ndarray:
        static = mfcc(audio, RATE, nfilt=24, nfft=256, winfunc=np.hamming)
        return np.c_[static, delta(static, 2)]

    return call


def spafe_plp(audio: np.ndarray) -> Any:
    from python_speech_features import delta
    from spafe.features.rplp import plp

    def call() -> np.ndarray:
        static = plp(audio, fs=RATE, nfft=256, nfilts=24)
        return np.c_[static, delta(static, 2)]

    return call


def _sidekit() -> Any:
    vars(np)["int"] = int  # SIDEKIT still uses this removed alias
    import sidekit

    return sidekit


def sidekit_plp(audio: np.ndarray) -> Any:
    sidekit = _sidekit()

    def call() -> np.ndarray:
        cepstra, energy, *_ = sidekit.frontend.features.plp(audio * 2**15, fs=RATE, rasta=False)
        static = np.c_[energy, cepstra[:, 1:]]
        return np.c_[static, sidekit.compute_delta(static)]

    return call


def sidekit_warp(frames: np.ndarray) -> Any:
    sidekit = _sidekit()

    def call() -> np.ndarray:
        warped = frames.copy()
        sidekit.stg(warped, win=301)
        return warped

    return call


# Mixtures: `ubm` is the weights, means and variances side by side, and `frames` is
# (n_recordings, n_frames, D). An EM step gives the new means, and MAP each recording's.


def split_ubm(ubm: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the weights (C,), means (C, D) and variances (C, D)."""
    return tuple(np.ascontiguousarray(part) for part in (ubm[:, 0], *np.hsplit(ubm[:, 1:], 2)))


def _map_means(counts: np.ndarray, sums: np.ndarray, means: np.ndarray) -> np.ndarray:
    return (sums + RELEVANCE * means) / (counts + RELEVANCE)[:, None]


def _sklearn_mixture(ubm: np.ndarray) -> Any:
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(len(ubm), covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.covariances_ = split_ubm(ubm.astype(np.float32))
    mixture.precisions_cholesky_ = mixture.covariances_**-0.5
    return mixture


def sklearn_em(ubm: np.ndarray, frames: np.ndarray) -> Any:
    mixture = _sklearn_mixture(ubm)

    def call() -> tuple[np.ndarray, ...]:
        # `fit` would add a second E-step, and hold all posteriors at once.
        total = sum(
            mixture.predict_proba(block).T @ np.c_[np.ones_like(block[:, 0]), block, block**2]
            for block in frames
        )
        counts, sums, squares = split_ubm(total)
        means = sums / counts[:, None]
        return counts / counts.sum(), means, squares / counts[:, None] - means**2

    return call, lambda updated: updated[1]


def sklearn_map(ubm: np.ndarray, frames: np.ndarray) -> Any:
    mixture = _sklearn_mixture(ubm)

    def adapt(recording: np.ndarray) -> np.ndarray:
        posteriors = mixture.predict_proba(recording)
        return _map_means(posteriors.sum(axis=0), posteriors.T @ recording, mixture.means_)

    return lambda: [adapt(recording) for recording in frames]


def _hyperion_mixture(ubm: np.ndarray) -> Any:
    from hyperion.pdfs import GMMDiagCov

    weights, means, variances = split_ubm(ubm.copy())
    mixture = GMMDiagCov(x_dim=means.shape[1], pi=weights, mu=means, Lambda=1 / variances)
    mixture.initialize()
    return mixture


def hyperion_em(ubm: np.ndarray, frames: np.ndarray) -> Any:
    stacked = np.concatenate(frames, dtype=float)
    _hyperion_mixture(ubm)  # imports

    def call() -> np.ndarray:
        mixture = _hyperion_mixture(ubm)
        counts, moments = mixture.Estep(stacked, batch_size=frames.shape[1])
        mixture.Mstep(counts, moments)
        return mixture.mu

    return call


def hyperion_map(ubm: np.ndarray, frames: np.ndarray) -> Any:
    mixture, recordings = _hyperion_mixture(ubm), frames.astype(float)
    return lambda: [
        _map_means(counts, moments[:, : frames.shape[2]], mixture.mu)
        for counts, moments in map(mixture.accum_suff_stats, recordings)
    ]


def _sidekit_mixture(ubm: np.ndarray) -> Any:
    mixture = _sidekit().Mixture()
    mixture.w, mixture.mu, variances = split_ubm(ubm)
    mixture.invcov, mixture.cov_var_ctl = 1 / variances, np.ones(variances.shape)
    mixture._compute_all()
    return mixture


def _stat_server(make: Callable[[], Any], counts: np.ndarray, sums: np.ndarray) -> Any:
    server, names = make(), np.arange(len(sums)).astype(str).astype(object)
    server.modelset, server.segset = names, names.copy()
    server.start, server.stop = np.full(len(sums), None), np.full(len(sums), None)
    server.stat0, server.stat1 = counts, sums.reshape(len(sums), -1)
    return server


def sidekit_em(ubm: np.ndarray, frames: np.ndarray) -> Any:
    start, recordings = _sidekit_mixture(ubm), frames.astype(float)

    def call() -> np.ndarray:
        # Its public trainers read files and split Gaussians; these are their two steps.
        mixture, totals = copy.deepcopy(start), copy.deepcopy(start)
        totals._reset()
        for recording in recordings:
            mixture._expectation(totals, recording)
        mixture._maximization(totals)
        return mixture.mu

    return call


def sidekit_map(ubm: np.ndarray, frames: np.ndarray) -> Any:
    sidekit, mixture, recordings = _sidekit(), _sidekit_mixture(ubm), frames.astype(float)
    source = sidekit.FeaturesServer()
    source.load = lambda name, **_: (recordings[int(name)], np.ones(frames.shape[1], bool))

    def call() -> np.ndarray:
        sums = np.zeros((len(frames), *mixture.mu.shape))
        server = _stat_server(sidekit.StatServer, np.zeros(sums.shape[:2]), sums)
        server.accumulate_stat(
            ubm=mixture, feature_server=source, seg_indices=range(len(frames)), num_thread=1
        )
        return server.adapt_mean_map(mixture, RELEVANCE).stat1

    return call


def kaldi_mixture_text(ubm: np.ndarray) -> str:
    """Return a mixture in the text form of Kaldi's DiagGmm."""
    weights, means, variances = split_ubm(ubm)
    return (
        f"<DiagGMM> <WEIGHTS> {kaldi_text([weights])} <MEANS_INVVARS> "
        f"{kaldi_text(means / variances)} <INV_VARS> {kaldi_text(1 / variances)} </DiagGMM>\n"
    )


def kaldi_text(rows: Any) -> str:
    """Return a matrix, or a vector given as one row, in Kaldi's text form."""
    return "[ " + "\n".join(" ".join(map(str, row.tolist())) for row in rows) + " ]\n"


class _KalpyMixture:
    """A DiagGmm with the sums that Kaldi takes over frames, on all cores."""

    MEANS, VARIANCES, WEIGHTS = 1, 2, 4

    def __init__(self, ubm: np.ndarray, recordings: Sequence[np.ndarray]) -> None:
        from _kalpy import gmm, matrix
        from kalpy.utils import read_kaldi_object

        Path("ubm.txt").write_text(kaldi_mixture_text(ubm))
        to_binary = [Path(sys.executable).with_name("gmm-global-copy"), "ubm.txt", "ubm"]
        subprocess.run(to_binary, check=True)
        self.gmm, self.start = gmm, read_kaldi_object(gmm.DiagGmm, "ubm")
        self.n_threads = os.cpu_count()
        self.frame_weights = matrix.FloatVector()
        self.frame_weights.from_numpy(np.ones(len(recordings[0]), np.float32))
        self.recordings = [matrix.FloatMatrix() for _ in recordings]
        for target, recording in zip(self.recordings, recordings, strict=True):
            target.from_numpy(recording)

    def updated_means(self, recording: Any, parts: int, update: Callable[..., Any]) -> np.ndarray:
        totals, mixture = self.gmm.AccumDiagGmm(self.start, parts), self.gmm.DiagGmm()
        totals.AccumulateFromDiagMultiThreaded(
            self.start, recording, self.frame_weights, self.n_threads
        )
        mixture.CopyFromDiagGmm(self.start)
        update(mixture, totals)
        return mixture.means_invvars().numpy() / mixture.inv_vars().numpy()


def kalpy_em(ubm: np.ndarray, frames: np.ndarray) -> Any:
    kaldi = _KalpyMixture(ubm, [np.concatenate(frames)])

    def update(mixture: Any, totals: Any) -> None:
        mixture.mle_update(totals, remove_low_count_gaussians=False, min_gaussian_occupancy=2)

    parts = kaldi.MEANS | kaldi.VARIANCES | kaldi.WEIGHTS
    return lambda: kaldi.updated_means(kaldi.recordings[0], parts, update)


def kalpy_map(ubm: np.ndarray, frames: np.ndarray) -> Any:
    kaldi = _KalpyMixture(ubm, list(frames))
    settings = kaldi.gmm.MapDiagGmmOptions()
    settings.mean_tau = RELEVANCE

    def update(mixture: Any, totals: Any) -> None:
        kaldi.gmm.MapDiagGmmUpdate(settings, totals, kaldi.MEANS, mixture, 0.0, 0.0)

    parts = kaldi.MEANS | kaldi.WEIGHTS
    return lambda: [kaldi.updated_means(frames, parts, update) for frames in kaldi.recordings]


# SVMs give scores (n_tests, n_speakers), and NAP its directions (corank, width).


def _one_against_impostors(kernel: str, X: np.ndarray) -> Any:
    """Fit an SVM whose only target is the last row."""
    from sklearn.svm import SVC

    return SVC(kernel=kernel, class_weight={True: 100}).fit(X, np.arange(len(X)) == len(X) - 1)


def svc_linear(impostors: np.ndarray, enrolled: np.ndarray, tests: np.ndarray) -> Any:
    def call() -> np.ndarray:
        planes = []
        for vector in enrolled:
            svm = _one_against_impostors("linear", np.vstack([impostors, vector]))
            planes.append(np.append(svm.coef_, svm.intercept_))
        stacked = np.array(planes, tests.dtype)
        return tests @ stacked[:, :-1].T + stacked[:, -1]

    return call


def svc_gram(impostors: np.ndarray, enrolled: np.ndarray, tests: np.ndarray) -> Any:
    import sklearn

    def call() -> np.ndarray:
        kernel = np.pad((impostors @ impostors.T).astype(float), (0, 1))
        borders = np.c_[enrolled @ impostors.T, np.einsum("ij,ij->i", enrolled, enrolled)]
        duals, intercepts = np.zeros_like(borders), []
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for border, dual in zip(borders, duals, strict=True):
                kernel[-1] = kernel[:, -1] = border
                svm = _one_against_impostors("precomputed", kernel)
                dual[svm.support_] = svm.dual_coef_.ravel()
                intercepts.append(svm.intercept_.item())
        return tests @ (duals[:, :-1] @ impostors + duals[:, -1:] * enrolled).T + intercepts

    return call


def about_speaker_means(vectors: np.ndarray) -> np.ndarray:
    """Centre (n_speakers, n_sessions, width) on each speaker, and stack the rows."""
    return (vectors - vectors.mean(axis=1, keepdims=True)).reshape(-1, vectors.shape[2])


def sklearn_nap(vectors: np.ndarray, corank: int) -> Any:
    from sklearn.utils.extmath import randomized_svd

    return lambda: randomized_svd(about_speaker_means(vectors), int(corank), random_state=0)[2]


def sidekit_nap(vectors: np.ndarray, corank: int) -> Any:
    sidekit = _sidekit()

    def call() -> np.ndarray:
        rows = about_speaker_means(vectors)
        server = _stat_server(sidekit.StatServer, np.ones((len(rows), 1)), rows)
        return server.get_nap_matrix_stat1(int(corank)).T

    return call


# Factor models take counts (n, C), raw sums (n, C, D), and whitened loadings (C, D, rank).


def sidekit_tv(
    ubm: np.ndarray, counts: np.ndarray, sums: np.ndarray, loadings: np.ndarray, **_: Any
) -> Any:
    sidekit, mixture, start = _sidekit(), _sidekit_mixture(ubm), np.concatenate(loadings)
    _stat_server(sidekit.StatServer, counts, sums).write("./statistics.h5")

    def call() -> None:
        sidekit.FactorAnalyser().total_variability_single(
            "./statistics.h5", mixture, start.shape[1], nb_iter=1, tv_init=start.copy()
        )

    return call, _nothing


def sidekit_extract(
    ubm: np.ndarray, counts: np.ndarray, sums: np.ndarray, loadings: np.ndarray, **_: Any
) -> Any:
    sidekit, mixture = _sidekit(), _sidekit_mixture(ubm)
    analyser = sidekit.FactorAnalyser(F=np.concatenate(loadings))

    def call() -> np.ndarray:
        server = _stat_server(sidekit.StatServer, counts, sums.copy())  # it whitens in place
        return analyser.extract_ivectors_single(mixture, server).stat1

    return call


def bob_jfa(
    ubm: np.ndarray, counts: np.ndarray, sums: np.ndarray, speakers: np.ndarray, rank: int
) -> Any:
    from bob.learn.em import GMMMachine, GMMStats, JFAMachine

    mixture = GMMMachine(len(ubm))
    mixture.weights, mixture.means, mixture.variances = split_ubm(ubm)
    statistics = [GMMStats(*sums.shape[1:]) for _ in sums]
    for one, own_counts, own_sums in zip(statistics, counts, sums, strict=True):
        one.t, one.n, one.sum_px = round(own_counts.sum()), own_counts, own_sums

    def call() -> None:
        JFAMachine(int(rank), int(rank), em_iterations=1, ubm=mixture).fit(statistics, speakers)

    return call, _nothing


def speechbrain_plda(vectors: np.ndarray, speakers: np.ndarray) -> Any:
    from speechbrain.processing.PLDA_LDA import PLDA, StatObject_SB

    def call() -> Any:
        server = _stat_server(StatObject_SB, np.ones((len(vectors), 1)), vectors.astype(float))
        server.modelset = speakers.astype(str).astype(object)
        model = PLDA(rank_f=vectors.shape[1], nb_iter=10)
        model.plda(server)
        return model

    return call, lambda model: np.linalg.eigvalsh(model.F.T @ np.linalg.solve(model.Sigma, model.F))


# Metrics give the EER, and the normalised minDCF for unit costs.


def _normalised_cost(miss: Any, false_alarm: Any) -> Any:
    return miss + false_alarm * (1 - P_TARGET) / P_TARGET


def bob_metrics(is_target: np.ndarray, scores: np.ndarray) -> Any:
    from bob import measure as bob

    def call(step: int = 1) -> tuple[float, float]:
        sides = [np.sort(scores[::step][kind[::step]]) for kind in (~is_target, is_target)]
        threshold = bob.min_weighted_error_rate_threshold(*sides, 1 - P_TARGET, is_sorted=True)
        false_alarm, miss = bob.farfrr(*sides, threshold)
        return bob.eer(*sides, is_sorted=True), _normalised_cost(miss, false_alarm)

    call(step=7)  # compiles
    return call


def llreval_metrics(is_target: np.ndarray, scores: np.ndarray) -> Any:
    from llreval.pav_rocch import PAV, ROCCH

    labels, log_odds = is_target.astype(int), np.log(P_TARGET / (1 - P_TARGET))

    def call() -> tuple[float, float]:
        hull = ROCCH(PAV(scores, labels))
        return hull.EER(), hull.Bayes_error_rate(log_odds) / P_TARGET

    return call


def sklearn_metrics(is_target: np.ndarray, scores: np.ndarray) -> Any:
    from sklearn.metrics import roc_curve

    def call() -> tuple[float, float]:
        false_alarm, hit, _ = roc_curve(is_target, scores)
        return np.maximum(1 - hit, false_alarm).min(), _normalised_cost(1 - hit, false_alarm).min()

    return call


if __name__ == "__main__":
    name, *timing = json.loads(sys.argv[1])
    seconds, setting, result = measure(globals()[name], dict(np.load("inputs.npz")), *timing)
    np.savez("outputs.npz", seconds=seconds, setting=setting, result=result)
