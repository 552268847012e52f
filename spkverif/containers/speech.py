"""What the front end tells later steps about speech: how much there is, or that there is none."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .data import Features, Vectors, table_of

#: The column of ``Features.table`` that holds the seconds of each recording's kept frames.
SPEECH_SECONDS = "speech_seconds"
_ONLY_SECONDS = pd.Index([SPEECH_SECONDS])


def note_seconds(made: Features | Vectors, seconds: np.ndarray) -> None:
    """Put `seconds` (n_recordings,) in the table of a new container."""
    if len(made.table.columns):
        made.table[SPEECH_SECONDS] = seconds
    else:  # pandas takes eight times as long to add a first column
        made.table = pd.DataFrame(seconds[:, None], made.table.index, _ONLY_SECONDS.view())


def speech_seconds(*inputs: Any) -> np.ndarray:
    """The speech in each row, (n_recordings,), by the first input that knows it; else NaN."""
    for table in map(table_of, inputs):
        if table is not None and SPEECH_SECONDS in table:
            return table[SPEECH_SECONDS].to_numpy(float, na_value=np.nan)
    return np.full(len(inputs[0]), np.nan)


class NoSpeechError(ValueError):
    """Some recordings of a batch hold no speech.

    Parameters
    ----------
    message : str
    rows : iterable of int

    Attributes
    ----------
    rows : list of int
        The positions in the batch of all the recordings without speech, in order.

    Examples
    --------
    >>> import numpy as np
    >>> import spkverif as sv
    >>> try:
    ...     sv.FrontEnd().fit_transform([(np.zeros(8000), 8000)])
    ... except sv.NoSpeechError as error:
    ...     print(error.rows)
    [0]
    """

    def __init__(self, message: str, rows: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.rows = sorted(map(int, rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.rows), vars(self)
