"""What the example scripts share: warnings and errors as single lines."""

import sys
import warnings
from collections.abc import Callable


def run(main: Callable[[], None]) -> None:
    """Call `main`. Bad input ends it with spkverif's message instead of a traceback."""
    said: set[str] = set()

    def say_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = say_once
        try:
            main()
        except (ValueError, OSError, ImportError) as error:
            sys.exit(f"Error: {error}")
