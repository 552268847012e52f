"""The speech detector's network: residual convolutions over time, on the cues of each frame.

``examples/train_speech_detector.py`` makes the weights.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("_speech_weights.npz")
# Each hidden layer sees a frame, and those this many before and after it.
DILATIONS = (1, 2, 4, 8, 16)
CONTEXT = sum(DILATIONS)


@cache
def weights_digest() -> str:
    """Give a text that changes with the weights."""
    return hashlib.sha256(WEIGHTS_FILE.read_bytes()).hexdigest()


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    """Give each layer's weights (n_outputs, n_inputs) and biases (n_outputs, 1)."""
    with np.load(WEIGHTS_FILE) as file:
        layers = [file[f"arr_{i}"] for i in range(len(DILATIONS) + 2)]
    return [(a[:, :-1].astype(np.float32), a[:, -1:].astype(np.float32)) for a in layers]


def _apply(layer: tuple[np.ndarray, np.ndarray], inputs: np.ndarray, floor: float) -> np.ndarray:
    outputs: np.ndarray = layer[0] @ inputs
    outputs += layer[1]
    return np.maximum(outputs, floor, out=outputs)


def log_odds(cues: np.ndarray) -> np.ndarray:
    """Give the log odds of speech (n_frames,), from cues (N_CUES, n_frames + 2 CONTEXT)."""
    first, *hidden, last = _layers()
    x = _apply(first, cues, 0)
    for layer, d in zip(hidden, DILATIONS, strict=True):
        centre = x[:, d:-d]
        x = _apply(layer, np.concatenate([x[:, : -2 * d], centre, x[:, 2 * d :]]), 0)
        x += centre
    return np.asarray(_apply(last, x, -np.inf)[0])
