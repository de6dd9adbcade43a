import gc
import http.server
import os
import subprocess
import sys
import threading

# Before NumPy and TensorFlow load, and for child processes too. On a GPU, TF32 would break tight
# tolerances, and sums in any order would break repeats. The data is tiny, so threads and optimised
# code cost more than they save.
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_gpu_deterministic_ops=true"

import pytest

import r3_keras
from data_prep import protocols
from r3_keras.cli import main
from tests import helpers

gc.set_threshold(10_000, 20, 100)  # Each full collection scans all of TensorFlow's objects.


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    os.environ["R3_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # No test may reach the real addresses: nothing is published at this one.
    os.environ["R3_AMAZON_URL"] = os.environ["R3_GOOGLE_NEWS_URL"] = "offline://nowhere"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("R3_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    def run(content, name="reviews.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


@pytest.fixture(scope="session")
def frame():
    table = r3_keras.Sample(rows=3000, users=300, items=120, words=200).table().to_pandas()
    return table.drop_duplicates(["user", "item"], ignore_index=True)


@pytest.fixture(scope="session")
def split(frame):
    return protocols.Protocol().apply(r3_keras.read(frame))[0]


@pytest.fixture(scope="session")
def quick():
    return r3_keras.R3.plus(rank=4, solves=r3_keras.Solves(sweeps=32))


@pytest.fixture(scope="session")
def model(frame, quick):
    return helpers.train_ratings(frame, preset=quick)


@pytest.fixture(scope="session")
def folder(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def rows():
    return helpers.shop()


@pytest.fixture(scope="session")
def shop(rows, quick):
    """Stars and lists, with text and a catalogue."""
    return r3_keras.train(rows, items=helpers.shop_items(), preset=quick)


@pytest.fixture(scope="session")
def shop_folder(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "shop"
    shop.save(path)
    return path


@pytest.fixture(scope="session")
def grocer():
    """Lists from generated orders."""
    return r3_keras.train(helpers.grocer())


@pytest.fixture
def r3(capsys):
    """Runs the command in this process, and returns its status, output and log."""

    def run(*arguments, entry=main.main):
        capsys.readouterr()
        return entry([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def python():
    def run(*arguments, **settings):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=200, **settings)

    return run


@pytest.fixture
def server(monkeypatch):
    """A loopback server. `pages` maps a path to (body, announced length)."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            if self.path not in self.server.pages:
                return self.send_error(404)
            body, length = self.server.pages[self.path]
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.resumes
            self.server.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(length - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{length - 1}/{length}")
            self.end_headers()
            self.wfile.write(body[start:])
            self.server.stall.wait(5)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.pages, running.requests = {}, []
        running.starts, running.resumes, running.stall = [], True, threading.Event()
        running.stall.set()
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield running
        running.stall.set()
        running.shutdown()


@pytest.fixture(scope="session")
def check_contract():
    """What every method, built in or published, must do. Returns the fitted model."""

    def check(method, split):
        before = hash(method)
        predictor = method.fit(split.data, seed=0)
        users, items = (
            split.test.users.strings(split.test.user_rows),
            split.test.items.strings(split.test.item_rows),
        )
        predicted = predictor.predict(users, items)
        low, high = split.data.train.scale
        assert predicted.shape == (len(users),)
        assert ((low <= predicted) & (predicted <= high)).all()
        assert predictor.predict(users[::-1], items[::-1]) == pytest.approx(
            predicted[::-1], abs=1e-5
        )
        assert hash(method) == before
        with pytest.raises(r3_keras.InputError):
            predictor.predict(users, items[:1])
        return predictor

    return check
