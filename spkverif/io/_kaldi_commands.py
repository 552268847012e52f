"""The commands of a wav.scp. They are read for the audio that they pass on, and never run."""

import os
import re
import shlex
from typing import Any

_STAGE = re.compile(r"""(?:"[^"]*"|'[^']*'|[^|])+""")
# Each word is followed by a space. A word that no pattern knows might change the sound.
_FILE = r"(?P<path>-|[^-\s|;&<>`$][^\s|;&<>`$]*)"
_SECONDS = r"(?:\d+\.?\d*|\.\d+)?"
_TIME = rf"(?:\d+:){{,2}}{_SECONDS}"
_WORDS = {
    "cat": _FILE,
    "flac": rf"-[cds]+|--(?:decode|stdout|silent|totally-silent)|{_FILE}",
    "sph2pipe": (
        rf"-[pua]|-f \w+|-c (?P<channel>[12])|-t (?P<start>{_SECONDS}):(?P<end>{_SECONDS})|{_FILE}"
    ),
    "ffmpeg": (
        r"-(?:v|loglevel|f|ar|ab|b:a|acodec|c:a|codec:a|threads|sample_fmt) \S+"
        r"|-ac 1|-map 0:a(?::0)?"
        r"|-(?:y|vn|nostdin|nostats|hide_banner)|(?:-|pipe:1?|/dev/stdout)(?= $)"
        rf"|-ss (?P<start>{_TIME})(?: -to (?P<end>{_TIME}))?|-t (?P<length>{_TIME})"
        rf"|(?:-map_channel 0\.0\.|-af pan=(?:mono|1c)\|c0=c)(?P<index>[01])|-i {_FILE}"
    ),
    "sox": (
        r"-[DGRq]|-V\d?|(?:-[tbe] ?|--(?:type|bits|encoding) )\S+|(?:-c|--channels|channels) ?1"
        r"|dither"
        # Before the input, a rate would change the speed.
        r"|(?:-r|--rate|rate(?: -[qlmhv])?) ?\d+k?(?!(?: \S+)* \S*\.[A-Za-z])"
        rf"|remix (?P<channel>[12])|trim (?P<start>{_TIME})"
        rf"(?: (?:=(?P<end>{_TIME})|(?P<length>{_TIME})))?|-|(?P<path>\S*[./]\S*[A-Za-z]\w*)"
    ),
}


def read_command(command: str) -> dict[str, Any] | None:
    """Return ``path`` and any ``side``, ``start`` and ``end``, or None if it does anything else."""
    found: dict[str, str] = {}
    for stage in _STAGE.findall(re.sub(r"(2>|<) ?/dev/null", "", command)):
        program, *words = shlex.split(stage) or [""]
        if (known := _WORDS.get(os.path.basename(program))) is None:
            return None
        line, position = "".join(word.replace(" ", "\0") + " " for word in words), 0
        while match := re.compile(f"(?:{known}) ").match(line, position):
            given = {name: value for name, value in match.groupdict().items() if value}
            if given.get("path") == "-":
                del given["path"]
            # A time that follows a cut would count within that cut.
            taken = {*found, *("start", "end", "length") * ("end" in found or "length" in found)}
            if taken & given.keys():
                return None
            found, position = found | given, match.end()
        if position < len(line):
            return None
    if "path" not in found or re.search(r"[;&<>`$]|://", found["path"]):
        return None
    row: dict[str, Any] = {"path": found["path"].replace("\0", " ")}
    if "channel" in found or "index" in found:
        row["side"] = "AB"[int(found["channel"]) - 1 if "channel" in found else int(found["index"])]
    row |= {name: _seconds(found[name]) for name in ("start", "end") if name in found}
    if "length" in found:
        row["end"] = row.get("start", 0) + _seconds(found["length"])
    return row


def _seconds(time: str) -> float:
    return sum(float(part or 0) * 60**n for n, part in enumerate(reversed(time.split(":"))))
