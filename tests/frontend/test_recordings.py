import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spkverif as sv
from spkverif.frontend.recordings import is_one_recording

PAIR = (np.zeros(800), 8000)


@pytest.mark.parametrize(
    "one", ["a.wav", Path("a.wav"), b"RIFF", bytearray(4), io.BytesIO(), PAIR, [[0.0, 0.1], 8000]]
)
def test_one_recording_is_told_from_a_batch(one):
    assert is_one_recording(one)
    assert not any(map(is_one_recording, ([one], [one, one], (one, one), pd.Series([one]))))


def test_tables_and_vectors_are_batches():
    table = pd.DataFrame({"path": ["a.wav"], "read": [True]})
    batches = [table, np.zeros((2, 2)), [[0.0, 1.0], [2.0, 3.0]], sv.Vectors(np.zeros((2, 2)))]
    assert not any(map(is_one_recording, batches))
