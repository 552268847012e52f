"""The ready model, which examples/train_pretrained.py builds."""

from pathlib import Path

from ..ensemble import Augmented
from ..io import load

MODEL_FILE = Path(__file__).with_name("model.skops")


def load_pretrained() -> Augmented:
    """Return the ready model: fitted and calibrated, with nobody enrolled.

    It is ``recipes.default()``, trained on 340 speakers of English, and comes with
    the package. It takes wide-band and telephone audio at any sample rate.

    Returns
    -------
    model : Augmented
        A new copy at each call. Give it to `compare`, `enroll`, `adapt` or `evaluate`.

    Examples
    --------
    >>> import spkverif as sv
    >>> model = sv.load_pretrained()
    >>> len(model.classes_)
    0
    """
    model: Augmented = load(MODEL_FILE)
    return model
