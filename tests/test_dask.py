"""The same estimators on a real cluster of two worker processes, on loopback."""

import os
import signal

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import spkverif as sv
from spkverif.gmm import ubm as ubm_module
from spkverif.subspace import _factors

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return sv.make_corpus(8, 3, 1, 1.5, folder=tmp_path_factory.mktemp("audio"))


@pytest.fixture(scope="module")
def features(corpus):
    return sv.FrontEnd().fit_transform(corpus)


@pytest.fixture(scope="module")
def statistics(features):
    return sv.GMMUBM(8).fit_transform(features)


def on_cluster(client, function, task):
    """Return what `function` returns, having seen both workers run tasks of this name."""
    client.wait_for_workers(2, timeout=60)

    def n_run(dask_worker):
        finished = [
            event for event in dask_worker.state.log if event[1:3] == ("executing", "memory")
        ]
        return sum(task in str(event[0]) for event in finished)

    before = client.run(n_run)
    with joblib.parallel_config(backend="dask"):
        result = function()
    assert all(count > before[worker] for worker, count in client.run(n_run).items())
    return result


def assert_close(ours, local):
    assert np.linalg.norm(ours - local) < 1e-3 * np.linalg.norm(local)


@pytest.mark.parametrize("on_disk", [False, True])
def test_front_end_em_and_statistics(client, corpus, features, statistics, tmp_path, on_disk):
    cache = tmp_path if on_disk else None
    front_end, ubm = sv.FrontEnd(cache=cache), sv.GMMUBM(8, cache=cache)
    remote = on_cluster(client, lambda: front_end.fit_transform(corpus), "thread_map")
    np.testing.assert_array_equal(np.vstack(list(remote)), np.vstack(list(features)))
    on_cluster(client, lambda: ubm.fit(remote), "moments")
    assert_close(ubm.means_, statistics.ubm.means)
    collected = on_cluster(client, lambda: ubm.transform(remote), "shard")
    assert_close(collected.sums, statistics.sums)
    assert collected.table.equals(statistics.table)


def test_an_embedder_with_a_lambda(client, corpus):
    embedder = sv.Embedder(lambda waveform: np.quantile(waveform, [0.1, 0.8]))
    remote = on_cluster(client, lambda: embedder.transform(corpus), "thread_map")
    np.testing.assert_array_equal(remote, embedder.transform(corpus))


@pytest.mark.parametrize("model", [sv.IVector(5), sv.JFA(4, 3)])
@pytest.mark.parametrize("on_disk", [False, True])
def test_factor_training(client, corpus, features, tmp_path, model, on_disk):
    statistics = sv.GMMUBM(8, cache=tmp_path if on_disk else None).fit_transform(features)
    remote = on_cluster(client, lambda: clone(model).fit(statistics, corpus.speaker), "expect")
    assert_close(remote.transform(statistics), model.fit_transform(statistics, corpus.speaker))


def test_a_search_whose_candidates_could_use_the_cluster_themselves(client, corpus, features):
    def search(n_jobs):
        return GridSearchCV(
            make_pipeline(sv.GMMUBM(), sv.IVector(5), sv.CosineScorer()),
            {"gmmubm__n_components": [2, 4, 8]},
            scoring=sv.neg_eer,
            cv=sv.SpeakerKFold(2),
            n_jobs=n_jobs,
            refit=False,
            error_score="raise",
        ).fit(features, corpus.speaker)

    remote, local = on_cluster(client, lambda: search(-1), "fit_and_score"), search(1)
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (remote, local)))


def test_frames_travel_once_not_on_every_em_step(client, monkeypatch):
    arrays = list(np.random.default_rng(0).normal(size=(8, 5000, 10)).astype(np.float32))
    sizes, submit = [], client.submit

    def measured(*call, **options):
        sizes.append(len(distributed.protocol.pickle.dumps(call)))
        return submit(*call, **options)

    monkeypatch.setattr(client, "submit", measured)
    model = on_cluster(client, lambda: sv.GMMUBM(8).fit(arrays), "moments")
    assert len(sizes) == 2 + 2 * model.n_iter_
    assert min(sizes[:2]) > 800_000 and max(sizes[2:]) < 20_000


def test_a_worker_is_killed_during_training(client, features, monkeypatch):
    model = make_pipeline(sv.GMMUBM(8), sv.IVector(5))
    local, killed = clone(model).fit_transform(features), []

    def kill_after_the_first_step(module, name):
        step, calls = getattr(module, name), []

        def killing(*arguments):
            calls.append(1)
            if len(calls) == 1:
                holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                killed.append(client.run(os.getpid, workers=[holder])[holder])
                os.kill(killed[-1], getattr(signal, "SIGKILL", signal.SIGTERM))
            return step(*arguments)

        monkeypatch.setattr(module, name, killing)

    kill_after_the_first_step(ubm_module, "maximize")
    kill_after_the_first_step(_factors, "_maximize")
    with joblib.parallel_config(backend="dask"):
        assert_close(model.fit_transform(features), local)
    assert len(set(killed)) == 2
