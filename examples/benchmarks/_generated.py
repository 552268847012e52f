"""Generated inputs that are too large to synthesise as audio."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import spkverif as sv

_N_SOUNDS = 2048
_SOUND_RANK = 16
_SOUND_SPREAD = 0.62
_NOISE_FRAMES = 500_000


def corpus_table(n_recordings: int, n_sessions: int = 4) -> pd.DataFrame:
    """Return ids, speakers and sessions, with one recording per session."""
    rows = np.arange(n_recordings)
    return pd.DataFrame(
        {
            "id": [f"r{row:06}" for row in rows],
            "speaker": [f"s{number:05}" for number in rows // n_sessions],
            "session": (rows % n_sessions).astype(str),
        }
    )


def speech_like_frames(table: pd.DataFrame, n_frames: int, width: int = 32) -> Iterator[np.ndarray]:
    """Yield (n_frames, width) features for each row of `table`.

    A frame is one of many sounds, shifted by its speaker and its session, plus noise. The sounds
    lie far enough apart that a few Gaussians take most of each frame, as they do in speech.
    """
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    sounds = normal(_N_SOUNDS, _SOUND_RANK) @ normal(_SOUND_RANK, width)
    sounds *= _SOUND_SPREAD / np.sqrt(_SOUND_RANK)
    # Shifts are affine in the sound, so that neighbouring sounds move together.
    affine = np.c_[sounds, np.ones(_N_SOUNDS, np.float32)] / np.float32(np.sqrt(width))
    channels = normal(width + 1, width, 8)
    # Drawing fresh noise for every frame would take longer than the benchmarks do.
    noise = 0.5 * normal(min(_NOISE_FRAMES, n_frames * len(table)) + n_frames, width)
    voices = {speaker: normal(width + 1, width) for speaker in table["speaker"].unique()}
    for speaker in table["speaker"]:
        shift = (
            0.08 * voices[speaker] + 0.03 * channels @ normal(8) + 0.05 * normal(width + 1, width)
        )
        frames = (sounds + affine @ shift)[random.integers(_N_SOUNDS, size=n_frames)]
        frames += noise[random.integers(len(noise) - n_frames) :][:n_frames]
        yield frames


def features_on_disk(table: pd.DataFrame, n_frames: int, folder: Path) -> sv.Features:
    """Write `speech_like_frames` to one file per recording."""
    paths = [folder / f"{name}.npy" for name in table["id"]]
    for path, frames in zip(paths, speech_like_frames(table, n_frames), strict=True):
        np.save(path, frames)
    return sv.Features(paths, table)


def overlapping_gaussians(n_recordings: int, width: int) -> tuple[sv.Mixture, np.ndarray]:
    """Return 512 Gaussians that overlap heavily, and (n_recordings, 1000, width) draws of them."""
    random = np.random.default_rng(0)
    shape = (512, width)
    mixture = sv.Mixture(
        random.dirichlet([50] * 512), random.normal(0, 0.6, shape), random.uniform(0.5, 1.2, shape)
    )
    drawn = random.choice(512, (n_recordings, 1000), p=mixture.weights)
    frames = random.normal(mixture.means[drawn], np.sqrt(mixture.variances)[drawn])
    return mixture, frames.astype(np.float32)


def supervectors(speakers: np.ndarray, width: int, n_channels: int = 64) -> np.ndarray:
    """Return float32 vectors of about unit length: speaker, low-rank channel and noise."""
    random = np.random.default_rng(0)
    codes, names = pd.factorize(speakers)
    vectors = random.standard_normal((len(names), width), np.float32)[codes]
    vectors += random.standard_normal(vectors.shape, np.float32)
    strengths = 0.2 * random.standard_normal((len(codes), n_channels), np.float32)
    vectors += strengths @ random.standard_normal((n_channels, width), np.float32)
    vectors /= np.sqrt(width * (2 + 0.04 * n_channels))
    return vectors
