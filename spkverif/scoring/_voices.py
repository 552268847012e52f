"""Guessing who is who among unlabelled recordings, from their scores against each other."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import norm

from ..base.scorer import Voices

#: Deviations above the pairs of two voices at which it is one: likely, by default, and surely.
_ONE_VOICE = (2.0, 2.75, 3.75)
_FEW_VOICES = 8
_LEVELS = np.array([0.05, 0.25])  # quantiles that lie among those pairs
_LEAST_DEVIATION = 0.8
_N_ROUNDS, _N_LEVELLINGS = 3, 2
_LEAST_OTHERS = 4  # voices, to tell how far a recording is lifted
_MOST_OF_ONE_VOICE = 3  # times the recordings of the usual voice


def guess_voices(scores: np.ndarray) -> Voices:
    """Number the voices of n recordings, from their standard scores (n, n).

    The weights keep a regular from counting for much more than others do. They join voices more
    readily than the numbers: it costs much to count one person twenty times.

    The place lifts all scores by an unknown amount, so the level of two voices is read from the
    low scores. Each round counts a voice of the last one once, however often it was recorded.
    """
    pairs = squareform((scores + scores.T) / 2, checks=False)
    first, second = np.triu_indices(len(scores), 1)
    tree = linkage(pairs.max() - pairs, "average")
    voices, units = np.arange(len(scores)), norm.ppf(_LEVELS)
    shares = np.ones(len(scores))
    for _ in range(_N_ROUNDS):
        weights = shares[first] * shares[second] * (voices[first] != voices[second])
        if not weights.any():
            break
        low, high = np.quantile(pairs, _LEVELS, weights=weights, method="inverted_cdf")
        deviation = max(_LEAST_DEVIATION, (high - low) / (units[1] - units[0]))
        likely, voices, surely = (
            fcluster(tree, pairs.max() - high - (lead - units[1]) * deviation, "distance") - 1
            for lead in _ONE_VOICE
        )
        if voices.max() < _FEW_VOICES:  # or is it a class of children, say, who are all alike?
            likely, voices = voices, surely
        shares = 1 / np.bincount(likely)[likely]
    # Not once each: the noisiest recordings score high against everyone, and pass for one voice.
    most = _MOST_OF_ONE_VOICE * np.median(np.bincount(likely))
    return Voices(voices, np.minimum(1, most * shares))


def levelled_voices(scores: np.ndarray, voices: Voices) -> Voices:
    """Guess again, without what each recording scores against all the other `voices`.

    That splits the recordings which only passed for one voice, but also some true voices.
    """
    for _ in range(_N_LEVELLINGS):
        others = voices.weights * voices.differ()
        lifts = np.average(scores + scores.T, axis=1, weights=others) / 2
        again = guess_voices(scores - lifts - lifts[:, None])
        voices = again if again.numbers.max() >= _LEAST_OTHERS else voices
    return voices
