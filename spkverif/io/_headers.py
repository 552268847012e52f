"""What audio headers promise. libsndfile and FFmpeg read a cut-off file as a shorter one."""

import io
import re
import struct
from typing import BinaryIO

_MAX_CHUNKS = 1000
_MAX_SPHERE_HEADER = 1 << 20
_MAX_OGG_PAGE = 65307
_UNKNOWN_SIZE = 2**63 - 1  # this or more is written to a pipe
_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">", b"FORM": ">", b".snd": ">", b"dns.": "<"}
_ASF, _ASF_PROPERTIES = b"0&\xb2u", bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def read_sphere_header(file: BinaryIO) -> dict[str, int]:
    """Return the whole numbers of a NIST SPHERE header by name, and move to the samples."""
    file.seek(8)
    size = file.readline(32).strip()
    if not size.isdigit() or not 16 < int(size) <= _MAX_SPHERE_HEADER:
        raise ValueError("its SPHERE header is truncated or has an impossible size")
    text = file.read(max(int(size) - file.tell(), 0)).decode("latin-1").partition("end_head")[0]
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+) +-\w+ +(\d+)", text)}


def check_container(file: BinaryIO, head: bytes, file_size: int) -> BinaryIO:
    """Refuse a cut-off WAV, Wave64, AIFF, AU, CAF, AVI, WMA or Ogg file; return what to decode."""
    if (magic := head[:4]) == b"OggS":
        _check_last_page(file, file_size)
    elif magic == _ASF:
        properties = file.read(2**16).partition(_ASF_PROPERTIES)[2]
        _require(int.from_bytes(properties[24:32], "little"), file_size)
    elif magic == b"riff":  # Wave64, whose size follows a name of 16 bytes
        _require(int.from_bytes(file.read(12)[4:], "little"), file_size)
    elif magic == b"caff":
        _require(_find_samples(file, 8, ">4sQ", 1), file_size - file.tell())
    elif magic in _BYTE_ORDERS and len(head) == 12:
        first, second = struct.unpack(_BYTE_ORDERS[magic] + "2I", head[4:])
        if head[8:] in (b"WAVE", b"AIFF", b"AIFC"):
            return _check_samples_chunk(file, magic, first + 8, file_size)
        size, offset = (second, first) if magic in (b".snd", b"dns.") else (first, 0)
        _require(size % (2**32 - 1), file_size - offset)  # to a pipe, the largest size is written
    return file


def _find_samples(file: BinaryIO, position: int, layout: str, alignment: int) -> int:
    """Pass over chunks whose name and size have a `layout`; return the size of the samples."""
    head_size = struct.calcsize(layout)
    for _ in range(_MAX_CHUNKS):
        file.seek(min(position, 2**40))
        if len(head := file.read(head_size)) < head_size:
            break
        name, size = struct.unpack(layout, head)
        if name in (b"data", b"SSND"):
            return size
        position += head_size + size + size % alignment
    raise ValueError("it is truncated or damaged: no samples follow its header")


def _check_samples_chunk(
    file: BinaryIO, magic: bytes, stated_size: int, file_size: int
) -> BinaryIO:
    chunk = file.read(24)  # RF64 keeps its sizes in the first
    long_size = int.from_bytes(chunk[16:], "little") if chunk.startswith(b"ds64") else 0
    size = _find_samples(file, 12, _BYTE_ORDERS[magic] + "4sI", 2)
    size, position = long_size or size, file.tell()
    if size == 0 and magic == b"RIFF" and not position < stated_size == file_size:
        file.seek(0)
        content = bytearray(file.read())
        content[4:8] = content[position - 4 : position] = b"\xff" * 4  # "to the end"
        return io.BytesIO(content)
    # Some programs count the header too. To a pipe, they write close to 2 or 4 GiB.
    counts_header = size in (file_size, file_size - 8) or size <= file_size == stated_size
    if not counts_header and (long_size or min(abs(size - 2**31), 2**32 - size) > 2**16):
        _require(size, file_size - position)
    return file


def padded_mp3(file: BinaryIO, rate: int) -> tuple[BinaryIO, int] | None:
    """Return an MP3 that states no length with a silent frame in front, and that frame's length.

    libsndfile guesses such a length from the size of the first frame, and reads no further.
    With the smallest possible frame first, the guess is never too short.
    """
    file.seek(0)
    tag = file.read(10)
    tag_size = sum(byte << 7 * (3 - i) for i, byte in enumerate(tag[6:])) + 10
    file.seek(tag_size if tag.startswith(b"ID3") else 0)
    head = file.read(4096).lstrip(b"\0")
    is_layer_3 = len(head) > 4 and head[0] == 0xFF and head[1] & 0xE6 == 0xE2
    if not is_layer_3 or b"Xing" in head[:48] or b"Info" in head[:48]:
        return None
    n_samples, lowest_bit_rate = (1152, 32000) if rate >= 32000 else (576, 8000)
    header = bytes([0xFF, head[1] | 1, head[2] & 0x0C | 0x10, head[3]])
    silence = header.ljust(n_samples * lowest_bit_rate // (8 * rate), b"\0")
    return io.BytesIO(silence + head + file.read()), n_samples


def _require(claimed: int, present: int) -> None:
    if present < claimed < _UNKNOWN_SIZE:
        raise ValueError(f"it is truncated: its header claims {claimed} bytes, not {present}")


def _check_last_page(file: BinaryIO, file_size: int) -> None:
    file.seek(max(0, file_size - _MAX_OGG_PAGE))
    tail = file.read()
    start = len(tail)
    while (start := tail.rfind(b"OggS", 0, start)) >= 0:
        if start + 27 <= len(tail):
            body = start + 27 + tail[start + 26]
            end = body + sum(tail[start + 27 : body])
            closes_stream = tail[start + 5] & 4
            # Live recorders omit the closing flag, and taggers append bytes after it.
            if end == len(tail) or (end < len(tail) and closes_stream):
                return
    raise ValueError("it is truncated: its last Ogg page is incomplete")
