"""The guard against a stranger who says the enrolled words, on vectors with a part for each."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spkverif as sv

WIDTH, WORDING = 32, {"gullible": 1, "wary": -1}


def recordings(n_speakers, seed, texts=None, place=0.0):
    """Three per speaker. The first half of a vector holds the words too; the second, more noise."""
    random = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(n_speakers), 3)
    texts = np.arange(len(speakers)) if texts is None else np.resize(texts, len(speakers))
    voices = random.normal(size=(n_speakers, WIDTH))[speakers]
    words, noise, more_noise = random.normal(size=(3, len(speakers), WIDTH))
    halves = voices + 0.8 * words[texts] + 0.2 * noise + place, voices + more_noise
    table = {"speaker": [f"{seed}-{k}" for k in speakers], "session": range(len(speakers))}
    return sv.Vectors(np.hstack(halves), pd.DataFrame(table | {"text": texts, "channel": "mic"}))


def fitted(kind, wording, gullible=None):
    def half(k, scorer):
        return make_pipeline(FunctionTransformer(lambda X: np.hsplit(np.asarray(X), 2)[k]), scorer)

    members = [
        ("gullible", half(0, gullible or sv.CosineScorer())),
        ("wary", half(1, sv.CosineScorer())),
    ]
    choice = {"by": "channel", "choices": {"mic": "gullible"}} if kind is sv.SystemSelector else {}
    background = recordings(150, 0)
    return kind(members, wording=wording, **choice).fit(background, background.table["speaker"])


@pytest.mark.parametrize("kind", [sv.LinearFusion, sv.SystemSelector])
def test_fewer_strangers_pass_by_repeating_the_enrolled_words(kind):
    X = recordings(60, 1, texts=[0, 1, 2])
    # Each is enrolled on words of their own but the first, so the gallery cannot show the lift.
    X[3:60:3] = recordings(60, 1)[3:60:3].array

    def passing(wording):
        staff = sv.enroll(fitted(kind, wording), X[:60:3], X.table["speaker"][:60:3])
        passes = staff.transform(X) >= sv.decision_thresholds(staff, false_alarm=0.01)
        is_own = X.table["speaker"].to_numpy()[:, None] == staff.classes_
        return passes[60::3, 0].mean(), passes[is_own].mean()

    (strangers, owners), (guarded, still) = passing(None), passing({"gullible": 2, "wary": -2})
    assert strangers > 0.05 and guarded < 0.5 * strangers and still > 0.9 * owners


def test_after_adapt_a_place_that_lifts_one_member_is_not_taken_for_words():
    model = fitted(sv.LinearFusion, WORDING, sv.SupervectorSVM())
    before = model.wording_intercept_.copy()
    at_home = sv.adapt(model, recordings(40, 2))
    abroad = sv.adapt(model, recordings(40, 2, place=1.5))
    assert abroad.wording_intercept_ < at_home.wording_intercept_ - 0.5
    assert model.wording_intercept_ == before


@pytest.mark.parametrize("kind", [sv.LinearFusion, sv.SystemSelector])
def test_wording_must_name_members(kind):
    with pytest.raises(ValueError, match=f"wording of {kind.__name__}.*'gullible'"):
        fitted(kind, {"other": 1})
