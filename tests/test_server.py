"""`r3 serve` as a process, behind real clients and a real proxy, all on loopback."""

import asyncio
import contextlib
import http.client
import json
import os
import pathlib
import re
import shutil
import signal
import socket
import ssl
import subprocess
import time

import httpx
import pandas as pd
import pytest
import trustme
import uvicorn

import r3_keras
from r3_keras.web import app, connections
from tests.helpers import eventually, serving

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_serves_reloads_and_finishes_open_requests(shop_folder, tmp_path, workers):
    folder = shutil.copytree(shop_folder, tmp_path / "m")
    with serving(folder, f"--workers={workers}", TMPDIR=str(tmp_path)) as client:
        assert client.get("/health").is_success
        r3_keras.update(folder, pd.DataFrame({"user": ["secret"], "item": "1-1"}), out=folder)
        assert eventually(lambda: client.get("/recommend?user=secret").json()["known_user"])
        assert 'route="/health"' in client.get("/metrics").text
        body = json.dumps({"users": ["secret"]}).encode()
        slow = http.client.HTTPConnection("127.0.0.1", client.port)
        headers = {"Content-Length": len(body), "Content-Type": "application/json"}
        slow.request("POST", "/recommend", body[:5], headers)
        time.sleep(0.2)
        client.process.terminate()
        time.sleep(0.7)
        slow.send(body[5:])
        assert slow.getresponse().status == 200
        assert client.process.wait(30) in (0, 128 + signal.SIGTERM)
        assert "secret" not in client.process.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.fixture(scope="module")
def guarded(shop_folder):
    with serving(shop_folder, R3_TOKEN="sesame") as client:
        client.headers["Authorization"] = "Bearer sesame"
        yield client


def test_a_post_that_offers_an_upgrade_keeps_its_body(guarded):
    java = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    for _ in range(2):
        assert guarded.post("/recommend", json={"user": "u1"}, headers=java).json()["known_user"]


def test_an_offer_to_upgrade_keeps_a_chunked_body_and_the_requests_after_it(guarded):
    head = "HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\n"
    offer = "Connection: Upgrade\r\nUpgrade: h2c\r\n"
    requests = (
        f"POST /recommend {head}{offer}Content-Type: application/json\r\n"
        'Transfer-Encoding: chunked\r\n\r\ne\r\n{"user": "u1"}\r\n0\r\n\r\n'
        f"GET /recommend?user=u1 {head}{offer}\r\n"
        f"GET /recommend?user=u1 {head}Connection: close\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", guarded.port), timeout=30) as connection:
        connection.sendall(requests.encode())
        answers = connection.makefile().read()
    assert answers.count(guarded.get("/recommend?user=u1").text) == 3


@pytest.mark.parametrize("sent", [b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n", b"no\0request"])
def test_what_is_no_request_is_refused(guarded, sent):
    with socket.create_connection(("127.0.0.1", guarded.port), timeout=30) as connection:
        connection.sendall(sent)
        assert connection.makefile().readline().split()[1] == "400"


@pytest.mark.parametrize("items", [6000, 100_000])
def test_a_long_get_is_pointed_to_post(guarded, items):
    with socket.create_connection(("127.0.0.1", guarded.port)) as connection:
        target = "/recommend?" + "candidates=1-1&" * items
        request = f"GET {target} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\n\r\n"
        with contextlib.suppress(ConnectionError):  # The answer may come before all is sent.
            connection.sendall(request.encode())
        (answer := http.client.HTTPResponse(connection)).begin()
        assert (answer.status, "POST" in json.load(answer)["detail"]) == (414, True)


def is_free(port):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_behind_a_proxy_with_tls(guarded, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "a.pem"
    )
    authority.configure_trust(context := ssl.create_default_context())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {" ".join(f"{kind}_temp_path tmp;" for kind in kinds)}
          server {{ listen 127.0.0.1:{port} ssl; ssl_certificate a.pem; ssl_certificate_key a.pem;
            location /r3/ {{
              proxy_pass http://127.0.0.1:{guarded.port}/; proxy_set_header Host $host; }} }} }}"""
    )
    with (
        subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy,
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}/r3", verify=context, trust_env=False
        ) as client,
    ):
        try:
            assert eventually(lambda: client.get("/").is_success)
            client.headers["Host"] = "shop.example"
            assert client.get("/health").status_code == 401
            client.headers["Authorization"] = "Bearer sesam"
            assert client.get("/health").json() == {"detail": "The token is wrong."}
            client.headers["Authorization"] = "Bearer sesame"
            direct = guarded.get("/recommend?user=u1").json()
            assert client.post("/recommend", json={"user": "u1"}).json() == direct
        finally:
            proxy.terminate()


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /he", b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"],
)
def test_a_silent_connection_is_closed(folder, monkeypatch, sent):
    monkeypatch.setattr(connections, "SILENT_SECONDS", 0.1)
    config = uvicorn.Config(
        app.create(folder), http=connections.Connection, ws="none", log_config=None
    )

    async def answer():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = uvicorn.Server(config)
            running = asyncio.create_task(server.serve([listener]))
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(sent)
            try:
                return await asyncio.wait_for(reader.read(), 30)
            finally:
                writer.close()
                server.should_exit = True
                await running

    assert asyncio.run(answer()) == b""


def test_workers_end_with_a_killed_parent(folder, tmp_path):
    with serving(folder, "--workers=2", TMPDIR=str(tmp_path)) as client:
        client.process.kill()
        assert eventually(lambda: is_free(client.port))


@pytest.mark.slow
@pytest.mark.skipif(not pathlib.Path("/proc/self/task").exists(), reason="needs Linux's /proc")
def test_a_worker_waits_quietly_for_a_sound_folder(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "m")
    with serving(path, "--workers=2") as client:
        pid, log = client.process.pid, client.process.stderr
        children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        workers = [
            c for c in children if "spawn_main" in pathlib.Path(f"/proc/{c}/cmdline").read_text()
        ]
        (path / "model.json").write_text("{")
        for worker in workers:
            os.kill(int(worker), signal.SIGKILL)
        lines = (line for line in log if "Still serving" not in line)
        for _ in workers:
            assert re.search("waits for a sound model.*damaged", next(lines))
        shutil.copy(folder / "model.json", path)
        assert eventually(lambda: client.get("/health").is_success)
        client.process.terminate()
        assert "Traceback" not in log.read()
