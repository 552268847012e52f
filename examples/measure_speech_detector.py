"""Count the recordings in which a detector finds speech: ours, and Silero's and WebRTC's.

Silero's needs onnxruntime and its ONNX file, and WebRTC's the package webrtcvad-wheels. Either
finds speech if it marks 0.25 s in a row, which is the default of Silero's own tools.
"""

import argparse
import itertools
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import soxr
from _script import run

import spkverif as sv
from spkverif.frontend._audio import open_audio
from spkverif.frontend.recordings import Recording
from spkverif.frontend.speech import find_speech

RATE = 16000
MIN_RUN = 0.25


def read(path):
    waveform, rate = sv.read_audio(path)
    return soxr.resample(waveform if waveform.ndim == 1 else waveform[:, 0], rate, RATE)


def ours(waveform):
    return len(find_speech(open_audio(Recording((waveform, RATE), 0), None))) > 0


def has_run(marks, n_samples):
    runs = (len(list(group)) for is_speech, group in itertools.groupby(marks) if is_speech)
    return max(runs, default=0) * n_samples >= MIN_RUN * RATE


def silero(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def detect(waveform):
        padded = np.pad(waveform, (64, -len(waveform) % 512))
        inputs, marks = {"state": np.zeros((2, 1, 128), "f4"), "sr": np.array(RATE)}, [False]
        for start in range(0, len(waveform), 512):
            inputs["input"] = padded[None, start : start + 576]
            chance, inputs["state"] = session.run(None, inputs)
            marks.append(chance.item() >= (0.35 if marks[-1] else 0.5))
        return has_run(marks, 512)

    return detect


def webrtc(waveform):
    import webrtcvad

    vad, samples = webrtcvad.Vad(3), np.rint(waveform.clip(-1, 1) * 32767).astype("<i2")
    frames = samples[: len(samples) // 480 * 480].reshape(-1, 480)
    return has_run([vad.is_speech(frame.tobytes(), RATE) for frame in frames], 480)


def at_level(sound, reference, decibels):
    return sound * reference.std() / (sound.std() + 1e-12) * 10 ** (-decibels / 20)


def speech_conditions(waveform, sounds, room, random):
    """Yield a recording's first 3 s in each condition, by name."""
    talk = waveform[: 3 * RATE]
    white = random.normal(size=len(talk))
    sound = np.resize(sounds[random.integers(len(sounds))], len(talk))
    band = scipy.signal.butter(6, [300, 3400], "band", fs=RATE, output="sos")
    loudest = scipy.signal.fftconvolve(talk**2, np.ones(RATE // 2), "valid").argmax()
    yield "Speech", talk
    yield "in white noise at 5 dB", talk + at_level(white, talk, 5)
    yield "in white noise at 0 dB", talk + at_level(white, talk, 0)
    yield "in everyday sounds at 5 dB", talk + at_level(sound, talk, 5)
    yield "in a room", at_level(scipy.signal.fftconvolve(talk, room), talk, 0)
    yield "in the telephone band", scipy.signal.sosfilt(band, talk)
    yield "40 dB quieter", talk / 100
    yield "its loudest 0.5 s", talk[loudest : loudest + RATE // 2]


def steady_sounds(random):
    """Yield 5 s of each kind, by name."""
    seconds, gain = np.arange(5 * RATE) / RATE, 10 ** random.uniform(-2.5, -0.7)
    white, mains = random.normal(size=len(seconds)), random.choice([50, 60])
    noise = scipy.signal.lfilter([1], [1, -random.choice([0, 0.9, 0.99])], white)
    hum = sum(random.random() / k * np.sin(2 * np.pi * k * mains * seconds) for k in range(1, 30))
    tone = np.sin(2 * np.pi * random.uniform(150, 3000) * seconds)
    yield "Silence with dither", np.rint(white * random.uniform(0.3, 1)) / 2**15
    yield "Steady noise", gain * noise / noise.std()
    yield "Hum", gain * hum
    yield "Tones and beeps", gain * tone * (seconds % 1 < random.choice([0.5, 1]))


def recordings(options):
    random = np.random.default_rng(0)
    sounds, room = [read(path) for path in options.sounds], read(options.room)
    for table in options.speech:
        for path in random.permutation(sv.read_corpus(table).path.tolist())[: options.per_table]:
            yield from speech_conditions(read(str(path)), sounds, room, random)
    for path in options.words:
        yield "Single words", read(path)
    for _ in range(50):
        yield from steady_sounds(random)
    for sound in sounds:
        yield "Everyday sounds", sound
    for music in map(read, options.music):
        for start in range(0, len(music) - 5 * RATE, 10 * RATE):
            yield "Music, 5 s", music[start : start + 5 * RATE]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", nargs="+", required=True, help="corpus tables or folders")
    parser.add_argument("--sounds", nargs="+", required=True, help="files of everyday sounds")
    parser.add_argument("--room", required=True, help="the file of an impulse response")
    parser.add_argument("--music", nargs="+", default=[], help="files of music without singing")
    parser.add_argument("--words", nargs="+", default=[], help="files of one word each")
    parser.add_argument("--per-table", type=int, default=100, help="recordings to draw")
    parser.add_argument("--silero", type=Path, help="silero_vad.onnx")
    parser.add_argument("--webrtc", action="store_true")
    options = parser.parse_args()

    detectors = {"spkverif": ours}
    detectors |= {"Silero": silero(options.silero)} if options.silero else {}
    detectors |= {"WebRTC": webrtc} if options.webrtc else {}
    for detect in detectors.values():
        detect(np.zeros(RATE, "f4"))  # Loading is not timed.
    rows, cpu_seconds, audio_seconds = [], defaultdict(float), 0.0
    for condition, waveform in recordings(options):
        row, waveform = {"Audio": condition}, waveform.astype("f4")
        for name, detect in detectors.items():
            start = time.process_time()
            row[name] = detect(waveform)
            cpu_seconds[name] += time.process_time() - start
        rows.append(row)
        audio_seconds += len(waveform) / RATE
    groups = pd.DataFrame(rows).groupby("Audio", sort=False)
    print((100 * groups.mean()).round(1).assign(recordings=groups.size()).to_string())
    for name, seconds in cpu_seconds.items():
        print(f"{name}: {1e4 * seconds / audio_seconds:.1f} ms of CPU time per 10 s")


if __name__ == "__main__":
    run(main)
