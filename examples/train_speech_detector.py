"""Train the speech detector's network, and write its weights. Needs PyTorch.

Scenes are mixed from speech, recorded sounds and synthetic ones. Their frames are model-labelled:
a rule on the energy of the speech before mixing says which hold speech.
"""

import argparse
from pathlib import Path

import _sounds as sounds
import numpy as np
import scipy.ndimage
import soxr
from _script import run
from _sounds import RATE, between, unit

import spkverif as sv
from spkverif.frontend._speech_cues import N_CUES, cues, frame_length, frame_step
from spkverif.frontend._speech_network import CONTEXT, DILATIONS, WEIGHTS_FILE

STEP = frame_step(RATE)
N_FRAMES = 200  # of a scene
N_CHANNELS = 48


def read(path):
    waveform, rate = sv.read_audio(path)
    waveform = waveform if waveform.ndim == 1 else waveform[:, 0]
    return soxr.resample(waveform, rate, RATE)


def labelled(waveform):
    """Pair clean speech, scaled to an active power of 1, with a mask of its speech frames."""
    cells = waveform[: len(waveform) // STEP * STEP].reshape(-1, STEP)
    level = 10 * np.log10(np.diff(cells).var(axis=1) + cells.var(axis=1) / 4 + 1e-12)
    noise, loud = np.quantile(level, [0.05, 0.97])
    runs, _ = scipy.ndimage.label(level > max(loud - 32, min(noise + 8, loud - 14)))
    # Breaths and clicks are runs that are never loud for long.
    speech = (np.bincount(runs, level > loud - 16) >= 3)[runs] & (runs > 0)
    speech = scipy.ndimage.binary_closing(np.pad(speech, 8), np.ones(8))[8:-8]
    return cells.ravel() / (cells[speech].std() if speech.any() else 1), speech


def whispered(random, waveform):
    """Put the spectral envelope of speech on noise."""
    frames = waveform.reshape(-1, STEP // 2)
    envelope = np.abs(np.fft.rfft(frames * np.hanning(STEP // 2)))
    envelope = scipy.ndimage.uniform_filter(envelope, (2, 3)) * np.arange(envelope.shape[1]) ** 0.7
    noise = np.fft.irfft(envelope * np.exp(6.3j * random.random(envelope.shape)))
    return unit(noise.ravel()) * waveform.std()


class Scenes:
    """Draws scenes from groups of `labelled` voices, recorded sounds and impulse responses."""

    def __init__(self, voices, shares, recorded, rooms, seed):
        self.voices, self.shares, self.recorded, self.rooms = voices, shares, recorded, rooms
        self.random = np.random.default_rng(seed)

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def excerpt(self, waveform, n, speed):
        """Give `n` samples from a random place at another speed, and that place in frames."""
        needed = int(n * speed) + 8
        first = self.random.integers(max(1, (len(waveform) - needed) // STEP))
        piece = waveform[first * STEP :][:needed]
        piece = piece if speed == 1 else soxr.resample(piece, RATE * speed, RATE, "LQ")
        return np.pad(piece[:n], (0, max(0, n - len(piece)))), first

    def speech(self, n_frames):
        """Give a waveform in which some or all of the time is taken by a voice, and its mask."""
        random = self.random
        length = n_frames if random.random() < 0.5 else round(between(random, 15, n_frames))
        mask = np.zeros(1, bool)
        while mask.sum() < 8:
            waveform, speech = self.pick(
                self.voices[random.choice(len(self.voices), p=self.shares)]
            )
            speed = between(random, 0.72, 1.35) if random.random() < 0.4 else 1
            waveform, first = self.excerpt(waveform, length * STEP, speed)
            places = first + ((np.arange(length) + 0.5) * speed).astype(int)
            mask = np.append(speech, False)[np.minimum(places, len(speech))]
        if random.random() < 0.02:
            waveform = whispered(random, waveform)
        before = random.integers(n_frames - length + 1)
        padding = np.array([before, n_frames - length - before])
        return np.pad(waveform, padding * STEP), np.pad(mask, padding)

    def sound(self, n):
        random = self.random
        if random.random() < 0.62:
            kind = random.choice(sounds.KINDS, p=np.array([2, 3, 2, 2, 2, 4, 2, 7, 1]) / 25)
            return unit(kind(random, n))
        speed = between(random, 0.55, 1.7) if random.random() < 0.75 else 1
        waveform = self.excerpt(self.pick(self.recorded), n, speed)[0]
        return unit(waveform[::-1] if random.random() < 0.2 else waveform)

    def draw(self):
        """Give the cues (N_CUES, N_FRAMES + 2 CONTEXT) of a scene, and labels with -1 for none."""
        random = self.random
        n_frames = (
            N_FRAMES if random.random() < 0.75 else round(between(random, 18, N_FRAMES * 0.6))
        )
        n = n_frames * STEP
        if random.random() < 0.52:
            waveform, mask = self.speech(n_frames)
            if random.random() < 0.4:
                waveform = waveform + self.sound(n) * 10 ** (-random.uniform(2, 30) / 20)
        else:
            waveform, mask = self.sound(n), np.zeros(n_frames, bool)
            if random.random() < 0.3:
                waveform = waveform + self.sound(n) * between(random, 0.05, 1)
            if random.random() < 0.2:  # Sounds too start and stop abruptly, as cut speech does.
                first, last = np.sort(random.integers(n, size=2))
                waveform[:first] = waveform[last + 800 :] = 0
        draw = random.random()
        room = self.pick(self.rooms) if draw < 0.1 else sounds.room(random) if draw < 0.35 else None
        heard = sounds.filtered(waveform, lambda hertz: sounds.microphone(random, hertz), room)
        heard = unit(heard) * waveform.std()
        if random.random() < 0.7:
            decibels = random.uniform(-2, 15) if random.random() < 0.45 else random.uniform(15, 55)
            heard += sounds.steady_noise(random, n) * 10 ** (-decibels / 20)
        heard = sounds.damaged(random, heard)
        first = (STEP - frame_length(RATE)) // 2 - CONTEXT * STEP
        labels = np.pad(mask.astype(np.int8), (0, N_FRAMES - n_frames), constant_values=-1)
        return cues(heard, RATE, first, N_FRAMES + 2 * CONTEXT), labels

    def table(self, n_scenes):
        inputs = np.empty((n_scenes, N_CUES, N_FRAMES + 2 * CONTEXT), np.float16)
        labels = np.empty((n_scenes, N_FRAMES), np.int8)
        for row in range(n_scenes):
            inputs[row], labels[row] = self.draw()
        return inputs, labels


def train(inputs, labels, n_epochs):
    """Give the weights of the network that `_speech_network.log_odds` runs."""
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits, linear

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    shapes = [(N_CHANNELS, N_CUES), *[(N_CHANNELS, 3 * N_CHANNELS)] * len(DILATIONS)]
    # The last column of a layer is its bias.
    layers = [torch.randn(m, n + 1) * (0.5 / n) ** 0.5 for m, n in [*shapes, (1, N_CHANNELS)]]
    layers = [layer.requires_grad_() for layer in layers]

    def log_odds(x):
        def apply(layer, x):
            return linear(x, layer[:, :-1], layer[:, -1])

        x = apply(layers[0], x).relu()
        for layer, d in zip(layers[1:], DILATIONS, strict=False):
            taps = [x[:, : -2 * d], x[:, d:-d], x[:, 2 * d :]]
            x = taps[1] + apply(layer, torch.cat(taps, 2)).relu()
        return apply(layers[-1], x)[..., 0].float()

    n_batches = len(labels) // 32
    optimizer = torch.optim.AdamW(layers, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, total_steps=n_epochs * n_batches, pct_start=0.1
    )
    for epoch in range(n_epochs):
        total = 0.0
        for rows in torch.randperm(len(labels))[: n_batches * 32].reshape(-1, 32).numpy():
            y = torch.from_numpy(labels[rows]).float()
            with torch.autocast("cpu", torch.bfloat16):
                odds = log_odds(torch.from_numpy(inputs[rows]).bfloat16().mT.contiguous())
            # A short recording counts for more than its frames: it has no second chance.
            weight = (y >= 0) * (N_FRAMES / (y >= 0).sum(1, keepdim=True)) ** 0.5
            weight = weight * (1 + (y > 0) * (40 / (y > 0).sum(1, keepdim=True).clamp(min=15)))
            loss = binary_cross_entropy_with_logits(odds, y.clamp(min=0), weight)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(layers, 1.0)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"Epoch {epoch + 1}: loss {total / n_batches:.4f}", flush=True)
    return [layer.detach().numpy().astype(np.float16) for layer in layers]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", nargs="+", required=True, help="corpus tables or folders")
    parser.add_argument("--sounds", nargs="+", required=True, help="files that hold no speech")
    parser.add_argument("--rooms", nargs="+", required=True, help="files of impulse responses")
    parser.add_argument("--scenes", type=int, default=70_000)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    options = parser.parse_args()

    corpora = [*map(sv.read_corpus, options.speech), sv.make_corpus(100, 2, 1, random_state=1000)]
    voices = [[labelled(read(path)) for path in corpus.path] for corpus in corpora]
    shares = [0.9 / len(options.speech)] * len(options.speech) + [0.1]
    # A long sound is drawn as often as its pieces would be.
    recorded = [w for w in map(read, options.sounds) for _ in range(1 + len(w) // (6 * RATE))]
    rooms = [read(path)[:RATE] for path in options.rooms]
    scenes = Scenes(voices, shares, recorded, rooms, seed=1)
    np.savez_compressed(options.output, *train(*scenes.table(options.scenes), options.epochs))


if __name__ == "__main__":
    run(main)
