"""Model files of every format version must open and score as they did.

Never rewrite a stored file. For a new format version, add one by running this script.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import spkverif as sv
from spkverif.io.models import FORMAT_VERSION

FOLDER = Path(__file__).parent / "data"


def outputs(model, recordings, table):
    corpus = table.assign(path=recordings)
    staff = sv.enroll(model, corpus, corpus.speaker)
    return model.transform(recordings), staff.transform(recordings)


def write_current_version():
    background = sv.make_corpus(12, 2, 1, 2.0).drop(columns="channel")
    few_cepstra = sv.FrontEnd(sv.MFCC(4))
    default = sv.recipes.default(2).set_params(max_sources=3)
    streams = default.estimator.estimators[4:6]
    default.estimator.set_params(estimators=streams, telephone=["line"], wording={"bass": 1})
    models = {
        "default": default,
        "gmm_svm": sv.recipes.gmm_svm(2),
        "smap_voting": sv.recipes.smap_voting(1, 4),
        "hkpolyu": sv.recipes.hkpolyu(3, 2),
        "ivector_plda": sv.recipes.ivector_plda(2, 4),
        "sharing": make_pipeline(
            few_cepstra, sv.GMMUBM(4), sv.SMAPAdapter((2,), sharing="learn"), sv.CosineScorer()
        ),
        "gmm_scorer": make_pipeline(few_cepstra, sv.GMMScorer(sv.GMMUBM(4))),
        "pca": make_pipeline(sv.FrontEnd(), sv.GMMUBM(2), sv.MAPAdapter(), PCA(5), sv.PLDA()),
    }
    new = sv.make_corpus(2, 1, 1, 2.0, random_state=1)
    recordings, table = [sv.read_audio(path) for path in new.path], new[["speaker", "gender"]]
    wide = sv.make_corpus(12, 2, 1, 2.0, channels="mic", sample_rate=16000)
    for model in models.values():
        model.fit(wide if model is default else background, background.speaker)
    place = sv.make_corpus(12, 2, 1, 2.0, random_state=2)
    for name in ("default", "ivector_plda"):
        staff = sv.enroll(models[name], place[:6:2], place.speaker[:6:2])
        models[f"{name}, adapted"] = sv.adapt(staff, place)
    expected = {name: outputs(model, recordings, table) for name, model in models.items()}
    FOLDER.mkdir(exist_ok=True)
    sv.save((models, recordings, table, expected), FOLDER / f"format_{FORMAT_VERSION}.skops")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_models_score_and_enrol_as_they_did(version):
    models, recordings, table, expected = sv.load(FOLDER / f"format_{version}.skops")
    assert len(models) >= 7
    for name, model in models.items():
        for now, then in zip(outputs(model, recordings, table), expected[name], strict=True):
            np.testing.assert_allclose(now, then, rtol=0.01, atol=0.01 * then.std(), err_msg=name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_speakers_stay_as_others_come_and_go(version, tmp_path):
    models, recordings, table, _ = sv.load(FOLDER / f"format_{version}.skops")
    newcomer = table.assign(path=recordings)[:1]
    for name, model in models.items():
        staff = sv.unenroll(sv.enroll(model, newcomer, ["~new"], keep=True), model.classes_[:1])
        sv.save(staff, tmp_path / name)
        staff = sv.load(tmp_path / name)
        assert list(staff.classes_) == [*model.classes_[1:], "~new"]
        if version == 1:  # later galleries correct their scores as they grow
            now, then = staff.transform(recordings)[:, :-1], model.transform(recordings)[:, 1:]
            np.testing.assert_allclose(now, then, atol=1e-3, err_msg=name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_hold_no_private_name(version, tmp_path):
    sv.save(sv.load(FOLDER / f"format_{version}.skops"), tmp_path / "again")
    with zipfile.ZipFile(tmp_path / "again") as archive:
        records = json.loads(archive.read("spkverif.json"))["graph"]["records"]
    ours = [r for r in records if r[0] == "object" and r[1].startswith("spkverif.")]
    names = {f"{name}.{key}" for _, name, (state,) in ours for key in records[state][1::2]}
    assert len(names) > 200 and [name for name in names if "._" in name] == []


def test_only_steps_that_learn_warn_of_another_scikit_learn(embeddings, tmp_path, monkeypatch):
    X = embeddings()
    models = [make_pipeline(step, sv.CosineScorer()).fit(X) for step in (Normalizer(), PCA(3))]
    del models[0].transform_input, models[1][0].whiten  # as if that version had lacked them
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.0")
        sv.save(models, tmp_path / "models")
    with pytest.warns(InconsistentVersionWarning) as caught:
        plain, reduced = sv.load(tmp_path / "models")
    assert [warning.message.estimator_name for warning in caught] == ["PCA"]
    assert "transform_input" in plain.get_params() and reduced.get_params()["pca__whiten"] is False


if __name__ == "__main__":
    write_current_version()
