"""The download, against a server on 127.0.0.1 that serves made-up tables of the right widths."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

RED = "/wine-quality/winequality-red.csv"
WIDTHS = {
    RED: 12,
    "/wine-quality/winequality-white.csv": 12,
    "/parkinsons/telemonitoring/parkinsons_updrs.data": 22,
    "/concrete/compressive/Concrete_Data.xls": 9,
}


def made_up_table(width):
    rows = np.random.default_rng(width).normal(size=(60, width)).round(4)
    lines = [[f"c{index}" for index in range(width)], *rows.astype(str)]
    return "\n".join(map(",".join, lines)).encode()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    files = {path: made_up_table(width) for path, width in WIDTHS.items()}
    state = SimpleNamespace(files=files, asked=[], withheld=0, cache=tmp_path / "pacbayes" / "uci")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body) + state.withheld))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PACBAYES_UCI_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_files_are_downloaded_once(cli, mirror):
    first = cli("reproduce", "table1", "--json")
    assert [row["n"] for row in json.loads(first.out)] == [120, 60, 60]
    assert cli("reproduce", "table1", "--json").out == first.out
    assert mirror.asked == list(WIDTHS)
    assert (mirror.cache / "winequality-red.csv").read_bytes() == mirror.files[RED]


@pytest.mark.parametrize("fault", ["404", "cut short", "did not give", "far larger"])
def test_a_failed_download_leaves_nothing_in_the_cache(cli, mirror, monkeypatch, fault):
    mirror.files[RED] = {"404": b"", "did not give": b"<p>Sign in</p>"}.get(
        fault, mirror.files[RED]
    )
    mirror.withheld = 100 * (fault == "cut short")
    if fault == "far larger":
        monkeypatch.setattr("pacbayes._experiments._MAX_BYTES", 100)
    result = cli("reproduce", "table1")
    assert result.code == 2
    assert fault in " ".join(result.err.split())
    assert "--data" in result.err
    assert not list(mirror.cache.glob("*"))
