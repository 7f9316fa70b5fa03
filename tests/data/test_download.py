"""Downloads of a small substitute for MNIST, from a server on localhost."""

import dataclasses
import gzip
import hashlib
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mnist_sweep.data import download, published
from mnist_sweep.data.load import load_dataset
from mnist_sweep.messages import UserError
from mnist_sweep.spec.dataset import DatasetSpec

FILES = {
    "train-images-idx3-ubyte": bytes(16) + bytes(range(196)) * 12,
    "train-labels-idx1-ubyte": bytes(8) + bytes([7, 8, 9]),
    "t10k-images-idx3-ubyte": bytes(16) + bytes([255]) * 784,
    "t10k-labels-idx1-ubyte": bytes(8) + bytes([1]),
}
FIRST = next(iter(FILES))
AUTO, MNIST = DatasetSpec("auto"), DatasetSpec("mnist")


class Mirror(BaseHTTPRequestHandler):
    """The first segment of a request's path selects the mirror's behavior."""

    def do_GET(self):
        if not self.headers["Method"]:  # set in torchvision's redirect probe
            self.server.requests.append(self.path)
        _, behavior, name = self.path.split("/")
        body = gzip.compress(b"?" if behavior == "other" else FILES[name.removesuffix(".gz")])
        body = b"<html>Sign in to the Wi-Fi</html>" if behavior == "page" else body
        self.send_response(404 if behavior == "missing" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if behavior in ("cut", "stalled") else body)
        if behavior == "stalled" and not self.headers["Method"]:
            self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    checksums = {name: hashlib.md5(content).hexdigest() for name, content in FILES.items()}
    small = dataclasses.replace(published.MNIST, checksums=checksums, mirrors=("http://127.0.0.1",))
    monkeypatch.setenv("MNIST_SWEEP_DATA", str(tmp_path))
    monkeypatch.setitem(published.SOURCES, "mnist", small)
    return small


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.closing = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.delenv("MNIST_SWEEP_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.closing.set()
        server.shutdown()


def write_files(source, files):
    source.directory.mkdir(parents=True)
    for name, content in files.items():
        (source.directory / name).write_bytes(content)


def read_files(source):
    return {path.name: path.read_bytes() for path in source.directory.iterdir()}


@pytest.mark.integration  # imports torchvision
def test_each_kind_of_bad_mirror_is_skipped(source, server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 1)
    write_files(source, {name: FILES[name] for name in FILES.keys() - {FIRST}})
    behaviors = ("missing", "cut", "page", "other", "stalled", "good", "spare")
    download.fetch_files(
        dataclasses.replace(source, mirrors=[f"{server.url}/{x}" for x in behaviors])
    )
    assert server.requests == [f"/{behavior}/{FIRST}.gz" for behavior in behaviors[1:-1]]
    assert read_files(source) == FILES


@pytest.mark.integration  # imports torchvision
def test_concurrent_loads_download_each_file_once_from_the_named_mirror(server, monkeypatch):
    monkeypatch.setenv("MNIST_SWEEP_MIRROR", f"{server.url}/good/")
    with ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(load_dataset, [AUTO, MNIST]))
    assert [(data.name, data.labels.tolist()) for data in loaded] == [("mnist", [7, 8, 9, 1])] * 2
    assert server.requests == [f"/good/{name}.gz" for name in FILES]


@pytest.mark.integration  # imports torchvision
def test_auto_falls_back_after_an_error_page_and_keeps_none_of_it(
    source, server, monkeypatch, capsys
):
    monkeypatch.setenv("MNIST_SWEEP_MIRROR", f"{server.url}/page")
    assert load_dataset(AUTO).name == "mnist_5k"
    assert f"{server.url}/page/{FIRST}.gz: wrong checksum" in capsys.readouterr().err
    assert read_files(source) == {}


def test_offline_mode_makes_no_request_and_writes_nothing(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MNIST_SWEEP_MIRROR", f"{server.url}/good")
    monkeypatch.setenv("MNIST_SWEEP_OFFLINE", "1")
    assert load_dataset(AUTO).name == "mnist_5k"
    assert "Using mnist_5k" in capsys.readouterr().err
    assert server.requests == list(tmp_path.iterdir()) == []


def test_a_named_data_set_never_falls_back_and_following_its_message_works(source):
    with pytest.raises(UserError, match="To add it manually") as caught:
        load_dataset(MNIST)
    archives = {f"{name}.gz": gzip.compress(content) for name, content in FILES.items()}
    assert all(word in str(caught.value) for word in [*archives, str(source.directory)])
    write_files(source, archives)
    assert load_dataset(MNIST).images[3].min() == 255


@pytest.mark.parametrize(
    ("corrupt", "files"),
    [
        (FIRST, FILES | {FIRST: FILES[FIRST][:-1]}),
        (FIRST, {FIRST: b""}),
        (f"{FIRST}.gz", {f"{FIRST}.gz": gzip.compress(FILES[FIRST])[:-9]}),
    ],
    ids=["among the others", "with the others missing", "an archive"],
)
def test_a_corrupt_file_is_named_and_causes_no_fallback(source, corrupt, files):
    write_files(source, files)
    with pytest.raises(UserError, match=f"{corrupt} is corrupt"):
        load_dataset(AUTO)


def test_only_the_expected_files_are_taken_from_a_tarball(source, tmp_path):
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as tar:
        for name, content in (FILES | {"readme.html": b"Hello"}).items():
            member = tarfile.TarInfo(f"{source.relative_directory}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    download.fetch_files(dataclasses.replace(source, tarball="all.tar.gz"))
    assert read_files(source) == FILES
