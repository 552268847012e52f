import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from spkverif.datasets import librispeech
from spkverif.datasets.librispeech import fetch_librispeech
from spkverif.io import read_audio

READERS = (
    b";ID |SEX| SUBSET | MINUTES | NAME\n84   | F | dev-clean | 8 | |A|B\n174  | M | x | 8 | C\n"
)


def make_archive(outside):
    flac, packed = io.BytesIO(), io.BytesIO()
    soundfile.write(flac, np.zeros(1600), 16000, format="FLAC")
    files = {
        "LibriSpeech/SPEAKERS.TXT": READERS,
        "LibriSpeech/dev-clean/84/12/84-12-0000.flac": flac.getvalue(),
        "LibriSpeech/dev-clean/174/50/174-50-0001.flac": flac.getvalue(),
        "LibriSpeech/dev-clean/../../../../escaped": b"",
        str(outside / "escaped"): b"",
    }
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        link = tarfile.TarInfo("LibriSpeech/dev-clean/84/12/84-12-0009.flac")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    state = SimpleNamespace(content=make_archive(tmp_path), status=200, requests=[])
    monkeypatch.setitem(librispeech.CHECKSUMS, "dev-clean", hashlib.md5(state.content).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.fetch = lambda *args, **options: fetch_librispeech(
            *args, data_home=tmp_path, base_url=f"http://127.0.0.1:{server.server_port}", **options
        )
        yield state
        server.shutdown()


def test_downloads_once_and_extracts_only_audio(mirror, tmp_path):
    corpus = mirror.fetch()
    assert corpus.drop(columns="path").to_dict("list") == {
        "id": ["174-50-0001", "84-12-0000"],
        "speaker": ["174", "84"],
        "session": ["50", "12"],
        "gender": ["m", "f"],
    }
    assert read_audio(corpus.path[0])[1] == 16000
    assert mirror.fetch(download_if_missing=False).equals(corpus)
    assert mirror.requests == ["/dev-clean.tar.gz"]
    assert not list(tmp_path.rglob("escaped"))


def test_failed_downloads_leave_nothing(mirror, tmp_path):
    whole = mirror.content
    mirror.content = whole[:-20]
    with pytest.raises(OSError, match="checksum"):
        mirror.fetch()
    mirror.status = 404
    with pytest.raises(OSError, match="dev-clean.tar.gz.*404"):
        mirror.fetch()
    assert not list((tmp_path / "librispeech").iterdir())
    mirror.content, mirror.status = whole, 200
    assert len(mirror.fetch()) == 2


def test_refusals_make_no_request(mirror):
    with pytest.raises(ValueError, match="subset must be"):
        mirror.fetch("dev")
    with pytest.raises(FileNotFoundError, match="download_if_missing"):
        mirror.fetch(download_if_missing=False)
    assert not mirror.requests
