"""What a telephone line or a room does to speech: filtering, echo and noise."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ._voice import RATE

# Pass band in Hz, and the ranges of signal-to-noise ratio in dB and of reverberation time in s.
CHANNELS = {
    "tel": ((250, 3500), (22, 34), (0.01, 0.02)),
    "mic": ((60, 7500), (18, 30), (0.05, 0.2)),
}
_KNOTS = np.linspace(0, RATE / 2, 257)


class Channel(NamedTuple):
    """The equipment and surroundings of one session."""

    response: np.ndarray  # gain at each of _KNOTS
    noise_colour: np.ndarray  # likewise
    echo: np.ndarray  # impulse response at RATE
    snr: float  # in dB
    peak: float  # of the recording, full scale being 1


def draw_channel(rng: np.random.Generator, kind: str) -> Channel:
    """Draw a handset and line ("tel"), or a microphone and room ("mic")."""
    (low, high), snr, reverberation = CHANNELS[kind]
    band = (_KNOTS / low) ** 3 / np.sqrt((1 + (_KNOTS / low) ** 6) * (1 + (_KNOTS / high) ** 24))
    ripple_db = np.interp(_KNOTS, np.linspace(0, RATE / 2, 12), rng.normal(0, 3, 12))
    n_taps = int(rng.uniform(*reverberation) * RATE)
    echo = 0.012 * rng.normal(size=n_taps) * np.geomspace(1, 1e-3, n_taps)
    echo[0] = 1
    return Channel(
        response=band * 10 ** (ripple_db / 20),
        noise_colour=(1 + _KNOTS / 300) ** -rng.uniform(0.3, 1),
        echo=echo.astype(np.float32),
        snr=rng.uniform(*snr),
        peak=rng.uniform(0.2, 0.8),
    )


def record(
    rng: np.random.Generator, channel: Channel, speech: np.ndarray, sample_rate: int
) -> np.ndarray:
    """Return `speech`, given at `RATE`, as the channel records it at `sample_rate`."""
    n_samples = round(len(speech) * sample_rate / RATE)
    # Whole seconds have whole numbers of samples at both rates, so that cutting or padding the
    # spectrum resamples exactly.
    seconds = fft.next_fast_len(-(-len(speech) // RATE), real=True)
    n_bins = seconds * min(sample_rate, RATE) // 2 + 1
    spectrum, echo = (fft.rfft(x, seconds * RATE)[:n_bins] for x in (speech, channel.echo))
    frequencies = np.arange(n_bins) / seconds
    spectrum *= echo * np.interp(frequencies, _KNOTS, channel.response).astype(np.float32)

    noise = (rng.random(2 * n_bins, dtype=np.float32) - np.float32(0.5)).view(np.complex64)
    noise *= np.interp(frequencies, _KNOTS, channel.noise_colour).astype(np.float32)
    speech_power = np.linalg.norm(spectrum) ** 2 * seconds * RATE / len(speech)
    spectrum += noise * np.float32(
        np.sqrt(speech_power / 10 ** (channel.snr / 10)) / np.linalg.norm(noise)
    )
    waveform = fft.irfft(spectrum, seconds * sample_rate)[:n_samples]
    return waveform * np.float32(channel.peak / abs(waveform).max())
