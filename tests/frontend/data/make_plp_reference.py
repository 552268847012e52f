"""Writes plp_reference.npz. Run it with a Python that has kalpy (conda-forge's 0.9)."""

from pathlib import Path

import numpy as np
from _kalpy import feat

rng = np.random.default_rng(0)
time = np.arange(4000)
voice = sum(np.sin(0.11 * k * time * (1 + time / 4e4)) / k for k in range(1, 20))
waveform = (3000 * voice * np.sin(time / 500) + rng.normal(100, 200, len(time))).astype("i2")
arrays = {"waveform": waveform}
for name, rate, milliseconds, n_cepstra, window in [
    ("default", 8000, 25, 12, "hamming"),
    ("paper", 8000, 30, 15, "hamming"),
    ("wideband", 16000, 25, 12, "povey"),
]:
    options = feat.PlpOptions()
    options.frame_opts.samp_freq = rate
    options.frame_opts.frame_length_ms = milliseconds
    options.frame_opts.window_type = window
    options.frame_opts.dither = 0
    options.lpc_order, options.num_ceps = n_cepstra, n_cepstra + 1
    features = feat.Plp(options).compute((waveform / 32768).astype("f4"))
    arrays[name] = np.array(features.numpy())
np.savez_compressed(Path(__file__).with_name("plp_reference.npz"), **arrays)
