import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mlprga import datasets

SHAPES = {
    "iris": (4, {"setosa": 50, "versicolor": 50, "virginica": 50}),
    "wine": (13, {"cultivar 1": 59, "cultivar 2": 71, "cultivar 3": 48}),
    "wdbc": (30, {"benign": 357, "malignant": 212}),
    "wbcd": (9, {"benign": 458, "malignant": 241}),
    "wpbc": (32, {"no recurrence": 151, "recurrence": 47}),
    "bccd": (9, {"healthy": 52, "patient": 64}),
    "hypothyroid": (25, {"negative": 3012, "hypothyroid": 151}),
}
BODY = b"a,b,c,d,e,f,g,h,i,Classification\n1,2,3,4,5,6,7,8,9,1\n1,2,3,4,5,6,7,8,?,2\n"


@pytest.mark.parametrize("name", datasets.NAMES)
def test_columns_and_classes(data_folder, name):
    data = datasets.load(name)
    assert (data.X.shape[1], data.y.value_counts().to_dict()) == SHAPES[name]
    assert data.positive in (None, *SHAPES[name][1])
    assert not {"id", "time", "class"} & set(data.X)


def test_time_only_on_request(data_folder):
    assert datasets.load("wpbc", with_time=True).X["time"][0] == 31


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Stands in for UCI on loopback. Unless a test says otherwise, it serves a false bccd."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200)
            self.send_header(
                "Content-Length", str(len(self.server.body) + self.server.n_bytes_lost)
            )
            self.end_headers()
            self.wfile.write(self.server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.body = BODY
        server.n_bytes_lost = 0
        monkeypatch.delenv("MLPRGA_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.pooch, "os_cache", lambda name: tmp_path)
        monkeypatch.setattr(datasets, "UCI", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once(data_folder, server):
    server.body = (data_folder / "dataR2.csv").read_bytes()
    for _ in range(2):
        assert datasets.load("bccd").y.value_counts().to_dict() == SHAPES["bccd"][1]
    assert server.asked == ["/00451/dataR2.csv"]


@pytest.mark.parametrize("n_bytes_lost", [40, 0], ids=["cut-off", "wrong-hash"])
def test_a_bad_download_is_not_kept(server, tmp_path, n_bytes_lost):
    server.n_bytes_lost = n_bytes_lost
    with pytest.raises(OSError, match=r"Could not download dataR2.csv"):
        datasets.load("bccd")
    assert not list(tmp_path.iterdir())


def test_offline_the_error_says_what_to_put_where(server, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "UCI", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(
            OSError, match=f"{datasets.UCI}00451/dataR2.csv and put it in {tmp_path}.*MLPRGA_DATA"
        ):
            datasets.load("bccd")


def test_the_local_folder_comes_first_and_is_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLPRGA_DATA", str(tmp_path))
    (tmp_path / "dataR2.csv").write_bytes(BODY)
    with pytest.raises(OSError, match="hash differs"):
        datasets.load("bccd")
    assert not server.asked
