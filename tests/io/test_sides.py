import numpy as np
from scipy.signal import fftconvolve

from spkverif.io import read_audio
from spkverif.io._sides import talker_channel


def test_a_reverberant_room_hides_neither_one_talker_nor_two(voices):
    rng = np.random.default_rng(0)
    takes, rates = zip(*map(read_audio, voices.path), strict=True)
    people, rate = [np.concatenate(takes[n : n + 3]) for n in range(0, 36, 3)], rates[0]

    def heard(voice, direct_db):
        """Through a second of echoes, which are `direct_db` below the direct sound."""
        echoes = rng.normal(size=rate) * np.logspace(0, -3, rate)
        response = np.r_[10 ** (direct_db / 20), echoes / np.linalg.norm(echoes)]
        return fftconvolve(voice, response)[: len(voice)]

    def is_one(*channels):
        samples = np.column_stack(channels)
        return talker_channel(lambda a, b: samples[a:b], len(samples), rate) is not None

    assert sum(is_one(heard(voice, -8), heard(voice, -8)) for voice in people) >= 8
    for first, second in zip(people, people[1:], strict=False):
        ann, bob = np.r_[first, 0 * second], np.r_[0 * first, second]
        assert not is_one(heard(ann, 3) + heard(bob, -10), heard(ann, -10) + heard(bob, 3))


def test_an_unused_input_may_click_or_pick_up_the_other(voices):
    rng = np.random.default_rng(0)
    (ann, rate), (bob, _) = read_audio(voices.path.iloc[0]), read_audio(voices.path.iloc[-1])
    ann, bob = (0.5 * voice / np.abs(voice).max() for voice in (ann, np.resize(bob, len(ann))))
    hiss = rng.normal(0, 3e-4, len(ann))

    def choice(other):
        samples = np.column_stack([other, ann])
        return talker_channel(lambda a, b: samples[a:b], len(samples), rate)

    assert choice(hiss + 0.2 * (np.arange(len(ann)) // 10 == 5)) == 1
    assert choice(hiss + 0.01 * ann) == 1
    assert choice(hiss + 0.01 * ann + 0.02 * bob) is None
