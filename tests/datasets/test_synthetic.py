import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import welch
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from spkverif.datasets import make_corpus
from spkverif.evaluation import evaluate
from spkverif.frontend import FrontEnd
from spkverif.gmm import GMMUBM, MAPAdapter
from spkverif.scoring import SupervectorSVM
from spkverif.subspace import NAPTransform


def contents(corpus):
    return {row.id: Path(row.path).read_bytes() for row in corpus.itertuples()}


def test_table_and_layout(tmp_path):
    corpus = make_corpus(4, 2, 3, 0.73, folder=tmp_path / "new")
    assert list(corpus) == ["path", "id", "speaker", "session", "gender", "channel"]
    assert len(corpus) == corpus.id.nunique() == len(set(contents(corpus).values())) == 24
    assert corpus.groupby(["gender", "channel"]).size().tolist() == [6] * 4
    assert (corpus.groupby("speaker").gender.nunique() == 1).all()
    assert (corpus.groupby(["speaker", "session"]).channel.nunique() == 1).all()
    for row in corpus.itertuples():
        assert Path(row.path) == tmp_path / "new" / row.speaker / row.session / f"{row.id}.wav"
        waveform, rate = soundfile.read(row.path)
        assert (len(waveform), rate) == (5840, 8000)
        assert 0.1 < abs(waveform).max() < 0.9


def test_a_label_means_one_voice_whatever_the_size_or_threads():
    with threadpool_limits(1):
        small = contents(make_corpus(2, 2, 1, 1.0))
    assert small.items() < contents(make_corpus(3, 3, 2, 1.0)).items()


@pytest.mark.parametrize("seed", [1, None, np.random.RandomState(0)])
def test_another_seed_has_other_speakers(seed):
    first, second = make_corpus(2, 1, 1, 1.0), make_corpus(2, 1, 1, 1.0, random_state=seed)
    assert not set(first.speaker) & set(second.speaker)
    assert not set(contents(first).values()) & set(contents(second).values())


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_sample_rate_leaves_the_speech_alone(rate):
    narrow, wide = (
        soundfile.read(make_corpus(1, 1, 1, 2.0, channels="tel", sample_rate=r).path[0])[0]
        for r in (8000, rate)
    )
    assert len(wide) == 2 * rate
    resampled = np.interp(np.arange(16_000) / 8000, np.arange(len(wide)) / rate, wide)
    assert np.corrcoef(narrow, resampled)[0, 1] > 0.98


def test_telephone_is_band_limited_and_speech_has_pauses():
    share_above_band = {}
    for channel in ("tel", "mic"):
        corpus = make_corpus(1, 1, 1, 8.0, channels=channel, sample_rate=16_000)
        waveform, rate = soundfile.read(corpus.path[0])
        frequencies, power = welch(waveform, rate)
        share_above_band[channel] = power[frequencies > 4200].sum() / power.sum()
        level = 10 * np.log10((waveform.reshape(-1, 160) ** 2).mean(axis=1))
        assert 0.05 < (level < np.percentile(level, 75) - 17).mean() < 0.4
    assert share_above_band["tel"] < share_above_band["mic"] / 3


def test_voices_are_hard_enough_that_nap_helps():
    background, held_out = make_corpus(), make_corpus(random_state=1)
    front = make_pipeline(FrontEnd(), GMMUBM(64, random_state=0), MAPAdapter(relevance_factor=4))
    training, test = front.fit_transform(background), front.transform(held_out)
    plain, with_nap = (
        evaluate(make_pipeline(*nap, SupervectorSVM()).fit(training, background.speaker), test).eer
        for nap in ([], [NAPTransform(corank=16)])
    )
    assert 0.02 < with_nap < 0.75 * plain < 0.15


def test_temporary_folder_goes_with_the_process():
    code = (
        "import os; from spkverif.datasets import make_corpus; "
        "path = make_corpus(1, 1, 1, 1).path[0]; assert os.path.exists(path); print(path)"
    )
    path = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert not Path(path).parents[2].exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_speakers", 0),
        ("n_sessions", 1.5),
        ("n_recordings", -1),
        ("duration", 0),
        ("duration", np.nan),
        ("duration", 32_000),
        ("channels", ["radio"]),
        ("channels", []),
        ("sample_rate", 8),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make_corpus(**{name: value})
