"""What the front end tells later steps about speech: how much there is, or that there is none."""

from collections.abc import Iterable
from typing import Any

#: The column of ``Features.table`` that holds the seconds of each recording's kept frames.
SPEECH_SECONDS = "speech_seconds"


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
    """

    def __init__(self, message: str, rows: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.rows = sorted(map(int, rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.rows), vars(self)
