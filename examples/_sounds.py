"""Synthetic sounds that are not speech, and what rooms, lines and microphones do to a sound.

Every function takes a NumPy generator first. Waveforms are float32 at `RATE`.
"""

import io

import numpy as np
import scipy.fft
import soundfile

RATE = 8000
_TABLE = 1024


def between(random, low, high):
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def unit(wave):
    """Scale to a power of 1."""
    return (wave / (np.sqrt(np.mean(np.square(wave))) + 1e-12)).astype(np.float32)


def white(random, n):
    return random.standard_normal(n, dtype=np.float32)


def wander(random, n, hertz):
    """A random line of about unit size, which turns `hertz` times a second."""
    knots = random.normal(size=int(n / RATE * hertz) + 2)
    return np.interp(np.arange(n) * (hertz / RATE), np.arange(len(knots)), knots)


def colour(random, hertz, decibels):
    """Random smooth gains at the frequencies `hertz`."""
    axis = np.log1p(hertz / 300) / np.log1p(RATE / 600)
    knots = random.normal(0, decibels / 2, random.integers(3, 14))
    level = np.interp(axis, np.linspace(0, 1, len(knots)), knots)
    return 10 ** ((level + random.normal(0, 1.5 * decibels) * axis) / 20)


def filtered(wave, gains, response=None):
    """Apply `gains`, a function of frequency, and then an impulse response."""
    size = scipy.fft.next_fast_len(len(wave) + (256 if response is None else len(response)), True)
    spectrum = scipy.fft.rfft(wave.astype(np.float32), size)
    coarse = gains(np.linspace(0, RATE / 2, 513)).astype(np.float32)
    spectrum *= coarse[np.arange(len(spectrum)) * 512 // (len(spectrum) - 1)]
    if response is not None:
        spectrum *= scipy.fft.rfft(response, size)
    return scipy.fft.irfft(spectrum, size)[: len(wave)]


def coloured(random, wave, decibels):
    return unit(filtered(wave, lambda hertz: colour(random, hertz, decibels)))


def oscillator(random, pitch, slope=None):
    """A periodic wave of random timbre that follows `pitch` (n,), in Hz."""
    harmonics = np.arange(1, int(np.clip(RATE / 2 / pitch.max(), 1, 60)) + 1)
    sizes = harmonics ** -float(random.uniform(0.2, 2.5) if slope is None else slope)
    sizes = sizes * random.lognormal(0, 0.6, len(sizes))
    if random.random() < 0.2:
        sizes[1::2] *= 0.05
    table = scipy.fft.irfft(np.r_[0, sizes * np.exp(6.3j * random.random(len(sizes)))], 8 * _TABLE)
    return unit(table)[(np.cumsum(pitch) * (len(table) / RATE)).astype(int) % len(table)]


def envelope(n, attack, decay, release=0.01):
    seconds = np.arange(n, dtype=np.float32) / RATE
    rise, fall = np.minimum(1, seconds / attack), np.minimum(1, seconds[::-1] / release)
    return rise * fall * np.exp(-np.minimum(seconds / decay, 30))


def sequence(random, n, event, gap):
    """Play ``event()`` again and again, waiting ``gap(its length in seconds)`` between starts."""
    out, at = np.zeros(n, np.float32), int(random.uniform(0, 0.3) * n * random.integers(2))
    while at < n:
        sound = event()
        out[at : at + len(sound)] += sound[: n - at]
        at += max(40, int(gap(len(sound) / RATE) * RATE))
    return out


def steady_noise(random, n):
    return coloured(random, white(random, n), random.choice([0, 4, 8, 16]))


def surging_noise(random, n):
    """Wind, waves, traffic and rustling."""
    speed = between(random, 0.3, 15)
    layers = [
        steady_noise(random, n) * np.exp(random.uniform(0.2, 1.5) * wander(random, n, speed))
        for _ in range(random.integers(1, 4))
    ]
    return sum(layers)


def hum(random, n):
    """Mains, fans and engines."""
    pitch = random.choice([50, 60, 100, 120, between(random, 20, 500)])
    drift = random.choice([0, 0.01, 0.2]) * wander(random, n, between(random, 0.2, 2.5))
    wave = coloured(random, oscillator(random, pitch * np.exp(drift)), 8)
    beat = np.sin(np.arange(n) * (2 * np.pi * between(random, 1, 30) / RATE))
    return wave * (1 + random.choice([0, 0, random.random()]) * beat)


def tones(random, n):
    """Steady tones, sweeps and sirens."""
    seconds = np.arange(n) / RATE * between(random, 0.1, 8) + random.random()
    shape = [0 * seconds, np.sin(2 * np.pi * seconds), seconds % 1, seconds % 1 > 0.5]
    pitch = between(random, 80, 3000) * np.exp(
        random.uniform(-0.8, 0.8) * shape[random.integers(4)]
    )
    return oscillator(random, np.minimum(pitch, 3900), random.choice([9, 9, 2, 1]))


def beeps(random, n):
    """Dialling, busy signals, alarms and ring tones."""
    length, pause = between(random, 0.04, 1), between(random, 0.02, 1.5)
    choices = [
        [[697, 770, 852, 941], [1209, 1336, 1477]],
        [[350, 400, 425, 480], [440, 450, 620]],
        [[between(random, 100, 3500) for _ in range(random.integers(1, 5))]],
    ][random.choice(3, p=[0.25, 0.15, 0.6])]
    slope = 9 if len(choices) > 1 else random.choice([9, 2, 1, 0.5])

    def beep():
        m = int(length * RATE)
        parts = [oscillator(random, np.full(m, random.choice(c)), slope) for c in choices]
        return sum(parts) * envelope(m, 0.003, 99, 0.003)

    return sequence(random, n, beep, lambda seconds: seconds + pause)


def impacts(random, n):
    """Keys, steps, knocks, doors, dishes and bells."""
    decay, ring = between(random, 0.003, 0.3), random.choice([0, 0, 1, 10])

    def strike():
        m = int(min(6 * decay + 0.02, 1.2) * RATE)
        wave = coloured(random, white(random, m), 12)
        for _ in range(random.integers(1, 6) if ring else 0):
            wave += ring * np.sin(np.arange(m, dtype="f4") * between(random, 0.05, 3))
        return wave * envelope(m, between(random, 0.0005, 0.05) * decay * 10, decay)

    kit, pace = [strike() for _ in range(random.integers(1, 7))], between(random, 0.07, 2)
    unevenness = random.choice([0, 0.3, 0.8])
    return sequence(
        random,
        n,
        lambda: kit[random.integers(len(kit))] * random.lognormal(0, 0.5),
        lambda _: pace * random.lognormal(0, unevenness),
    )


def calls(random, n):
    """Birds, squeaks, whistles and howls: glides that are too high or too long for syllables."""
    high = random.random() < 0.7
    pitch = between(random, 550, 3200) if high else between(random, 200, 700)
    length = between(random, 0.04, 1.2) if high else between(random, 0.8, 2)
    glide, slope = between(random, 0.03, 0.3), random.choice([9, 2, 1, 0.3])

    def call():
        m = int(length * random.uniform(0.7, 1.4) * RATE)
        track = pitch * np.exp(glide * wander(random, m, 2 / length))
        return oscillator(random, np.minimum(track, 3900), slope) * envelope(m, 0.02, 9, 0.04)

    return coloured(random, sequence(random, n, call, lambda s: s + between(random, 0.03, 1)), 10)


def instrument(random, n, beat, key):
    """A line of notes or chords."""
    root = key * 2.0 ** random.integers(0, 4)
    attack, decay = between(random, 0.002, 0.15), between(random, 0.08, 5)
    vibrato, slide = random.choice([0, 0, between(random, 0.003, 0.03)]), random.random() < 0.15
    chord = [[0], [0], [0], [0, 4], [0, 2, 4], [0, 2, 4, 6]][random.integers(6)]
    timbre, hold, mellow = random.integers(2**31), random.uniform(0.5, 1.8), random.random() < 0.5
    scale, tempo = [0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19, 21, 23], random.choice([0.5, 1, 2])

    def note(degree, beats):
        m = int(min(beats * tempo * beat * hold, 2) * RATE)
        seconds = np.arange(m) / RATE
        bend = 1 + vibrato * np.sin(35 * seconds) - slide * 0.08 * np.exp(-seconds / 0.04)
        wave = np.zeros(m, np.float32)
        for step in chord:
            pitch = root * 2 ** (scale[degree + step] / 12) * bend
            bright = oscillator(np.random.default_rng(timbre), pitch)
            if mellow:  # The upper partials of a string die first.
                bright = bright * envelope(m, 1e-4, decay / 3) + 0.5 * oscillator(random, pitch, 3)
            wave += bright
        return wave * envelope(m, attack, decay, 0.03)

    notes = [note(random.integers(8), random.choice([1, 1, 2])) for _ in range(6)]
    line = sequence(random, n, lambda: notes[random.integers(6)], lambda seconds: seconds / hold)
    return coloured(random, line, random.choice([2, 6, 12]))


def music(random, n):
    beat, key = between(random, 0.15, 0.7), between(random, 50, 110)
    parts = [instrument(random, n, beat, key) for _ in range(random.choice([1, 1, 2, 3]))]
    if random.random() < 0.5:
        m = int(0.25 * RATE)
        kick = oscillator(random, 50 + between(random, 30, 250) * envelope(m, 1e-4, 0.04), 4)
        kit = [kick, *(coloured(random, white(random, m), 10) for _ in range(3))]
        kit = [drum * envelope(m, 0.001, between(random, 0.015, 0.15)) for drum in kit]
        parts.append(unit(sequence(random, n, lambda: kit[random.integers(4)], lambda _: beat)))
    return sum(part * random.lognormal(0, 0.5) for part in parts)


def dither(random, n):
    """The last bit of a silent recording."""
    return np.rint(white(random, n) * between(random, 0.15, 1.5))


KINDS = [steady_noise, surging_noise, hum, tones, beeps, impacts, calls, music, dither]


def room(random):
    """The direct sound, then decaying noise."""
    n = int(between(random, 0.15, 1.5) * RATE)
    response = unit(white(random, n) * np.geomspace(1, 1e-3, n)) / np.float32(np.sqrt(n))
    response[0] = 10 ** (random.uniform(-18, 12) / 20)
    return response


def microphone(random, hertz):
    """The gains of a microphone, or of a telephone line."""
    gains, draw = colour(random, hertz, random.choice([0, 3, 7])), random.random()
    if draw < 0.45:
        low = between(random, 80, 600) if draw < 0.25 else 300
        high = between(random, 1200, 4000) if draw < 0.15 else 3400
        order = 2 * random.integers(2, 9)
        gains /= np.sqrt((1 + (low / (hertz + 1)) ** order) * (1 + (hertz / high) ** (2 * order)))
    return gains


def damaged(random, wave):
    """Now and then clip, code, quantise or gate a waveform, or lose packets of it."""
    wave, draw = wave / (np.abs(wave).max() + 1e-12), random.random()
    if draw < 0.08:
        return np.clip(wave * between(random, 2, 40), -1, 1)
    if draw < 0.16:
        file = io.BytesIO()
        soundfile.write(file, 0.7 * wave, RATE, random.choice(["GSM610", "ULAW"]), format="WAV")
        file.seek(0)
        return soundfile.read(file, len(wave), dtype="float32")[0]
    if draw < 0.21:
        return np.rint(wave * between(random, 5, 200))
    packets = wave[: len(wave) // 160 * 160].reshape(-1, 160)
    if draw < 0.24:
        packets[packets.std(axis=1) < between(random, 0.003, 0.04)] = 0
    elif draw < 0.26:
        packets[random.random(len(packets)) < 0.07] = 0
    return wave
