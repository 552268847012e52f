from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import spkverif as sv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real audio beside the checkout, which only some machines have."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def embeddings():
    """Make `Vectors` of speakers, sessions and channels; each seed has speakers of its own."""

    def make(n_speakers=30, n_sessions=3, n_recordings=1, *, seed=0, width=24, noise=0.7):
        random = np.random.default_rng(seed)
        speaker, session, _ = np.indices((n_speakers, n_sessions, n_recordings)).reshape(3, -1)
        spread = noise * np.where(np.arange(width) < 3, 3, 1)  # a few strong session directions
        voices = random.normal(size=(n_speakers, width))
        voices[::2, -1] += 2
        sessions = random.normal(size=(n_speakers, n_sessions, width)) * spread
        array = voices[speaker] + sessions[speaker, session]
        array += random.normal(size=array.shape) * noise / 3
        table = pd.DataFrame(
            {
                "id": [f"r{seed}-{row}" for row in range(len(array))],
                "speaker": [f"s{seed}-{number:03}" for number in speaker],
                "session": session.astype(str),
                "gender": np.where(speaker % 2, "f", "m"),
                "channel": np.where(speaker // 2 % 2, "mic", "tel"),
            }
        )
        return sv.Vectors(array, table)

    return make


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """A small corpus of synthetic audio: 12 speakers with 3 sessions of one second."""
    return sv.make_corpus(12, 3, 1, 1.0, folder=tmp_path_factory.mktemp("voices"))


@pytest.fixture
def calls(monkeypatch):
    """``calls(cls, "fit")`` returns a list that gains the X of each call from then on."""

    def watch(cls, name):
        seen, method = [], getattr(cls, name)

        def watched(self, X, *args, **options):
            seen.append(X)
            return method(self, X, *args, **options)

        monkeypatch.setattr(cls, name, watched)
        return seen

    return watch
