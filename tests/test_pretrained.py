import contextlib
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soxr

import spkverif as sv
from spkverif.datasets._channel import in_session
from spkverif.datasets._voice import draw_voice, speak
from spkverif.pretrained import MODEL_FILE


@pytest.fixture(scope="module")
def model():
    return sv.load_pretrained()


@pytest.fixture(scope="module")
def people():
    return sv.make_corpus(8, 1, 2, channels="mic", sample_rate=16000, distinct=True)


def test_it_is_small_and_holds_no_speaker_and_no_path(model):
    assert MODEL_FILE.stat().st_size <= 15e6 and not len(model.classes_)
    with zipfile.ZipFile(MODEL_FILE) as archive:
        assert b"/shared" not in (text := archive.read("spkverif.json")) and b".opus" not in text


def test_it_is_the_recipe_as_it_stands(model):
    def settings(estimator):
        plain = {k: v for k, v in estimator.get_params().items() if np.isscalar(v) or v is None}
        return {k: v for k, v in plain.items() if not k.endswith("transform_input")}  # not ours

    assert settings(model) == settings(sv.recipes.default())


def test_each_call_gives_a_model_of_its_own(model):
    assert sv.load_pretrained().set_params(n_channels=9).n_channels != model.n_channels


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_it_tells_people_apart_at_any_rate_and_after_saving(model, people, rate, tmp_path):
    sv.save(sv.enroll(model, people[::2], people.speaker[::2]), tmp_path / "staff.skops")
    tests = [(soxr.resample(*sv.read_audio(path), rate), rate) for path in people.path[1::2]]
    assert sv.load(tmp_path / "staff.skops").score(tests, people.speaker[1::2]) >= 7 / 8


def test_two_files_are_compared_without_lists(model, people):
    ann, ann_again, bob = people.path[:3]
    assert sv.compare(model, ann, ann_again) > 0 > sv.compare(model, ann, bob)


@pytest.mark.filterwarnings("ignore:(?s).*no speech")
@pytest.mark.parametrize("name, min_dcf", [("books", 0.23), ("accent", 0.19), ("spelling", 0.43)])
def test_accuracy_on_real_speech(model, shared, name, min_dcf):
    assert sv.evaluate(model, sv.read_corpus(shared / f"field/{name}-test.csv")).min_dcf <= min_dcf


def test_the_readmes_example(people, tmp_path, monkeypatch, capsys):
    for name, row in dict(ann=0, door=1, bob=2, cy=4).items():
        shutil.copy(people.path[row], tmp_path / f"{name}.wav")
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", readme, re.DOTALL)[1], {})
    ratio, name = capsys.readouterr().out.splitlines()
    assert float(ratio.strip("[]")) > 0 and name == "['ann']"


def test_a_stranger_who_repeats_the_enrolled_words_is_held_back(model):
    def says_the_phrase(seed):
        voice = draw_voice(np.random.default_rng(100 + seed), female=False, distinct=True)
        speech = speak(np.random.default_rng(0), voice, 3.0)
        return in_session(speech, "mic", 16000, *np.random.default_rng(seed).spawn(2)), 16000

    def false_alarms(model):
        passes = []
        for k, recording in enumerate(recordings):
            with contextlib.suppress(ValueError):  # it refuses some of these odd voices
                staff = sv.enroll(model, recording, "ann")
                passes.extend(np.delete(sv.verify(staff, recordings, "ann", false_alarm=0.01), k))
        return np.mean(passes)

    recordings, unwary = [says_the_phrase(seed) for seed in range(12)], sv.load_pretrained()
    unwary.estimator_.wording_coef_ = 0 * unwary.estimator_.wording_coef_
    assert false_alarms(model) < 0.05 and false_alarms(unwary) > 0.15
