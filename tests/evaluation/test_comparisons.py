import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import spkverif as sv


@pytest.fixture(scope="module")
def X(embeddings):
    X = embeddings(20, seed=1)
    return sv.Vectors(X.array, X.table.assign(duration=np.arange(60) % 12 + 1.0))


@pytest.fixture(scope="module")
def models(embeddings):
    X = embeddings()
    models = (make_pipeline(sv.NAPTransform(corank), sv.CosineScorer()) for corank in (3, 18))
    return [model.fit(X, X.table["speaker"]) for model in models]


@pytest.fixture(scope="module")
def results(models, X):
    return [sv.evaluate(model, X) for model in models]


def test_a_comparison_equals_a_bootstrap_that_repeats_trials(results, X):
    better, worse = results
    numbers = dict(zip(X.table["id"], pd.factorize(X.table["speaker"])[0], strict=True))
    enrolled, tested = (better.trials[side].map(numbers) for side in ("model", "test"))
    changes = []
    for draw in np.random.default_rng(0).multinomial(20, [1 / 20] * 20, 200):
        times = np.where(enrolled == tested, draw[enrolled], draw[enrolled] * draw[tested])
        eers = [sv.eer(*(r.trials[c].repeat(times) for c in ("target", "score"))) for r in results]
        changes.append(eers[0] - eers[1])
    found = better.compare(worse).loc["eer"]
    assert found["change"] == better.eer - worse.eer
    assert list(found[["low", "high"]]) == pytest.approx(np.quantile(changes, [0.025, 0.975]))
    assert found["significant"] and not better.compare(better)["significant"].any()


def test_the_order_of_trials_and_recordings_does_not_matter(results, models, X):
    shuffled = sv.evaluate(models[1], X[np.random.default_rng(0).permutation(len(X))])
    pd.testing.assert_frame_equal(results[0].compare(shuffled), results[0].compare(results[1]))


def test_results_on_other_trials_are_refused(results, models, X, embeddings):
    trials = results[0].trials.drop(columns="score")
    flipped = trials.assign(target=trials["target"] ^ (trials.index == 5))
    for changed in (trials[1:], flipped, pd.concat([trials[1:], trials[-1:]])):
        with pytest.raises(ValueError, match="different trials"):
            results[0].compare(sv.evaluate(models[0], X, trials=changed))
    nameless = [embeddings(seed=seed) for seed in (1, 2)]
    first, second = (
        sv.evaluate(models[0], sv.Vectors(Z.array, Z.table.drop(columns="id"))) for Z in nameless
    )
    with pytest.raises(ValueError, match="different trials"):
        first.compare(second)
    with pytest.raises(TypeError, match="result of evaluate"):
        first.compare(trials)


def test_several_costs(results, models, X):
    costs = {"min_dcf_sre10": "sre10", "min_dcf_sre06": sv.SRE2006, "min_dcf_1_1_0.5": (1, 1, 0.5)}
    result = sv.evaluate(models[0], X, cost=list(costs.values()))
    assert result.cost == sv.SRE2010 and repr(result).count("minDCF") == 3
    assert repr(results[0].with_cost(list(costs.values()))) == repr(result)
    for name, cost in costs.items():
        alone = sv.evaluate(models[0], X, cost=cost)
        assert tuple(result.summary().loc[name]) == (alone.min_dcf, *alone.min_dcf_interval)
        assert list(result.by("gender")[name]) == list(alone.by("gender")["min_dcf"])
        baseline = sv.min_dcf(results[1].trials["target"], results[1].trials["score"], cost)
        assert result.compare(results[1])["baseline"][name] == baseline
    for wrong in ([], ["sre06", "x"], [1, 1]):
        with pytest.raises(ValueError, match="cost must be"):
            result.with_cost(wrong)


def test_bins(results, X):
    result = results[0]
    seconds = result.trials["test"].map(X.table.set_index("id")["duration"])
    table = result.by("test_duration", bins=[1, 3, 10])
    parts = seconds <= 3, (seconds > 3) & (seconds <= 10), seconds > 10  # the last is in no bin
    for eer, part in zip(table["eer"], parts, strict=True):
        assert eer == sv.eer(result.trials["target"][part], result.trials["score"][part])
    sizes = result.by("test_duration", bins=4)[["n_target", "n_nontarget"]].sum(axis=1)
    assert list(sizes) == [len(seconds) / 4] * 4
    assert len(result.by(["gender", "duration"], bins={"duration": [0, 6, np.inf]})) == 4
    for column, bins, message in [
        ("gender", 2, "more than numbers"),
        ("duration", [3, 1], "rising"),
        ("duration", 0, "count"),
        ("duration", {"seconds": 2}, "'seconds'"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.by(column, bins)
