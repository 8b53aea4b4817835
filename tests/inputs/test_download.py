import asyncio
import gc
import gzip
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from autoset.config.images import DownloadConfig, ImagesConfig
from autoset.inputs.images import Unreadable, client, download, gate, load_all, locate, read, rules


def image(path):
    """Different for each path, and enough like a JPEG to be kept."""
    return b"\xff\xd8\xff" + path.encode()


def reply(status=200, body=b"", **headers):
    def respond(request):
        request.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        request.wfile.write(body)

    return respond


def serve_image(request):
    reply(body=image(request.path))(request)


def in_turn(*responses):
    remaining = iter(responses)
    return lambda request: next(remaining, serve_image)(request)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, time.monotonic()))
        with suppress(ConnectionError):
            self.server.routes.get(self.path, serve_image)(self)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests, self.connections = {"/robots.txt": reply(404)}, [], 0

    def verify_request(self, *_):
        self.connections += 1
        return True

    @property
    def counts(self):
        return Counter(path for path, _ in self.requests if path != "/robots.txt")


def running_server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


server = pytest.fixture(running_server, name="server")
other = pytest.fixture(running_server, name="other")


@pytest.fixture
def fetch(server, tmp_path, monkeypatch):
    """The bytes or the reason for each URL, or path on `server`."""
    monkeypatch.setattr(client, "BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(gate, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(client, "_gates", type(client._gates)())

    def fetch(*paths, max_bytes=10_000, **settings):
        settings = DownloadConfig(**{"allow_private": True} | settings)
        config = ImagesConfig(max_bytes=max_bytes, download=settings)
        urls = pa.array([server.url + path if path.startswith("/") else path for path in paths])
        stored = download(locate(urls, str(tmp_path), config), str(tmp_path / "stored"), config)
        return [item.reason if isinstance(item, Unreadable) else item for item in read(stored, config)]

    return fetch


def test_rows_keep_their_order(server, fetch, tmp_path):
    (tmp_path / "local.jpg").write_bytes(b"local")
    server.routes |= {"/gone": reply(404), "/page": reply(body=b"<html>"), "/empty": reply()}
    found = fetch("/b", "local.jpg", "/gone", "/a", "/b", "/page", "/empty", "http://", "http://[")
    assert found[:5] == [image("/b"), b"local", "download_failed", image("/a"), image("/b")]
    assert found[5:] == ["not_an_image", "empty", "bad_url", "bad_url"]
    assert set(server.counts.values()) == {1}


def test_escapes_reach_the_server_as_written(fetch):
    signed = "/a%2Cb,c.jpg?sig=%7E%2F%3A+x=="
    assert fetch(signed, "/é 1.jpg#top") == [image(signed), image("/%C3%A9%201.jpg")]


def test_a_rerun_fetches_only_what_failed(server, fetch):
    server.routes |= {"/b": in_turn(reply(404)), "/c": in_turn(reply(body=b"<html>Try later"))}
    assert fetch("/a", "/b", "/c") == [image("/a"), "download_failed", "not_an_image"]
    assert fetch("/c", "/b", "/a") == [image("/c"), image("/b"), image("/a")]
    assert server.counts == {"/a": 1, "/b": 2, "/c": 2}


def test_a_rerun_after_a_kill(server, fetch, tmp_path):
    paths, stalled = [f"/{number}" for number in range(8)], threading.Event()

    def stall(request):
        reply(body=b"\xff\xd8\xff", Content_Length=99)(request)
        stalled.set()
        request.rfile.read()

    for path in paths:
        server.routes[path] = lambda request: (stall if len(server.requests) == 6 else serve_image)(request)
    script = """
import sys, pyarrow as pa
from autoset.config.images import ImagesConfig
from autoset.inputs.images import download, locate
assert not {"aiohttp", "torch", "apache_beam"} & set(sys.modules)
config = ImagesConfig(download={"allow_private": True, "per_host": 1})
download(locate(pa.array(sys.argv[2:]), ".", config), sys.argv[1], config)
"""
    urls = [server.url + path for path in paths]
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "stored", *urls]) as process:
        reached = stalled.wait(60)
        process.kill()
    assert reached
    assert fetch(*paths) == list(map(image, paths))
    assert sorted(server.counts.values()) == [1] * 7 + [2]


@pytest.mark.parametrize(
    ("trusted_by", "name", "works"),
    [
        ("system", "127.0.0.1", True),
        ("certifi", "127.0.0.1", True),
        ("certifi", "another.test", False),
        ("nobody", "127.0.0.1", False),
    ],
)
def test_https_needs_a_trusted_certificate_for_the_host(
    server, fetch, tmp_path, monkeypatch, trusted_by, name, works
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    for store in "system", "certifi":
        (authority if store == trusted_by else trustme.CA()).cert_pem.write_to_path(tmp_path / store)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system"))
    monkeypatch.setattr("certifi.where", lambda: tmp_path / "certifi")
    monkeypatch.setattr(client, "_tls", client._tls.__wrapped__)
    assert fetch(f"https://127.0.0.1:{server.server_port}/a") == [image("/a") if works else "download_failed"]
    assert bool(server.requests) == works


def test_retries(server, fetch):
    cut_short = reply(body=b"\xff\xd8\xff", Content_Length=99)
    server.routes |= {"/a": in_turn(reply(503), cut_short), "/b": reply(500), "/c": reply(403)}
    assert fetch("/a", "/b", "/c") == [image("/a"), "download_failed", "download_failed"]
    assert server.counts == {"/a": 3, "/b": 3, "/c": 1}


def test_retry_after_pauses_the_host(server, fetch):
    first = in_turn(reply(429, Retry_After=1))
    server.routes |= {"/a": first, "/b": first}
    assert fetch("/a", "/b", per_host=1) == [image("/a"), image("/b")]
    refused, following, _ = (moment for _, moment in server.requests[1:])
    assert following - refused >= 1


@pytest.mark.parametrize("headers", [{"Retry_After": 0.2}, {}])
def test_requests_slow_down_to_what_the_host_allows(server, fetch, headers):
    admitted, lock = [], threading.Lock()

    def limited(request):
        with lock:
            if allowed := len(admitted) < 5 or time.monotonic() - admitted[-5] > 0.2:
                admitted.append(time.monotonic())
        (serve_image if allowed else reply(429, **headers))(request)

    paths = [f"/{number}" for number in range(40)]
    server.routes |= dict.fromkeys(paths, limited)
    assert fetch(*paths, retries=0) == list(map(image, paths))
    assert server.counts.total() < 2 * len(paths)


@pytest.mark.parametrize(
    "wait", [3600, "inf", formatdate(time.time() + 7200, usegmt=True)], ids=["s", "inf", "date"]
)
def test_a_long_retry_after_leaves_the_host_alone(server, fetch, wait):
    paths = [f"/{number}" for number in range(300)]
    server.routes |= dict.fromkeys(paths, reply(503, Retry_After=wait))
    assert set(fetch(*paths, per_host=4)) == {"download_failed"}
    gc.collect(1)
    assert fetch("/of-another-shard", per_host=4) == ["download_failed"]
    assert server.counts.total() <= 4


def test_a_url_that_is_always_refused_costs_only_itself(server, fetch):
    server.routes["/a"] = reply(429)
    assert fetch("/a", "/b", max_wait=0.2) == ["download_failed", image("/b")]
    assert server.counts["/a"] < 10
    assert fetch("/c", max_wait=0.2) == [image("/c")]


def test_large_and_many_headers(server, fetch):
    headers = {"Content_Security_Policy": "x" * 60_000} | {f"X_{number}": 1 for number in range(200)}
    server.routes |= {"/robots.txt": reply(**headers), "/a": reply(body=image("/a"), **headers)}
    assert fetch("/a") == [image("/a")]


@pytest.mark.parametrize("length", [0, 4, -1])
def test_a_cut_download_is_fetched_again(server, fetch, tmp_path, length):
    fetch("/abc")
    [path] = [path for path in tmp_path.glob("stored/*/*") if not path.suffix]
    path.write_bytes(path.read_bytes()[:length])
    assert fetch("/abc") == fetch("/abc") == [image("/abc")]
    assert server.counts == {"/abc": 2}


@given(st.text() | st.floats().map(str))
def test_any_retry_after(header):
    assert client.retry_after(header) >= 0


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n\xff\xd8\xff"])
def test_the_deadline_covers_a_trickle(server, fetch, start):
    def trickle(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(b"x")
            time.sleep(0.02)

    server.routes["/a"] = trickle
    assert fetch("/a", deadline=0.3, retries=0, robots=False) == ["download_failed"]


def test_the_size_cap(server, fetch):
    def endless(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n\xff\xd8\xff")
        while True:
            request.wfile.write(bytes(4096))

    server.routes |= {
        "/declared": reply(Content_Length=10**12),
        "/endless": endless,
        "/bomb": reply(body=gzip.compress(image("/") + bytes(10**6)), Content_Encoding="gzip"),
        "/gzip": reply(body=gzip.compress(image("/gzip")), Content_Encoding="gzip"),
    }
    assert fetch("/declared", "/endless", "/bomb", "/gzip") == ["too_large"] * 3 + [image("/gzip")]


@pytest.mark.parametrize(
    "response",
    [
        b"",
        b"\0\1\2",
        b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n\xff\xd8\xff\r\nzz",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nnot gzip",
        b"HTTP/1.1 206 Part\r\n\r\n\xff\xd8\xff",
        b"HTTP/1.1 302 Nowhere\r\n\r\n",
    ],
)
def test_a_broken_response_is_one_reject(server, fetch, response):
    server.routes["/a"] = lambda request: request.wfile.write(response)
    assert fetch("/a", "/b", retries=0, deadline=3) == ["download_failed", image("/b")]


@pytest.mark.parametrize("limit", ["per_host", "connections"])
def test_limits_hold_across_threads(server, fetch, limit):
    places, together, exceeded = threading.Semaphore(3), threading.Barrier(3, timeout=20), []

    def count(request):
        exceeded.append(not places.acquire(blocking=False))
        together.wait()
        time.sleep(0.02)
        places.release()
        serve_image(request)

    paths = [f"/{number}" for number in range(12)]
    server.routes |= dict.fromkeys(paths, count)
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda path: fetch(path, **{limit: 3})[0], paths)) == list(map(image, paths))
    assert exceeded == [False] * 12


def test_robots_txt(server, other, fetch):
    text = b"User-agent: bot\nDisallow: /\n\nUser-agent: *\nDisallow: /no\nAllow: /no/ok\nDisallow: /*.gif$"
    server.routes |= {"/robots.txt": reply(301, Location="/r"), "/r": reply(body=text)}
    other.routes["/hop"] = reply(302, Location=f"{server.url}/no/2")
    found = fetch("/a", "/no/ok", "/no/1", "/a.gif", f"{other.url}/hop")
    assert found == [image("/a"), image("/no/ok")] + ["disallowed"] * 3
    assert server.counts == {"/r": 1, "/a": 1, "/no/ok": 1}
    assert fetch("/no/1", robots=False) == [image("/no/1")]


@pytest.mark.parametrize(
    ("agent", "is_ours"),
    [
        ("autoset", True),
        ("AutoSet/2.0 # Us", True),
        ("auto", False),
        ("autosetter", False),
        ("autoset-x", False),
    ],
)
def test_a_robots_group_is_for_a_whole_name(server, fetch, agent, is_ours):
    text = f"User-agent: {agent}\r\nUser-agent: bot\r\nDisallow: /a\r\nUser-agent: *\r\nDisallow: /b"
    server.routes["/robots.txt"] = reply(body=text.encode())
    assert fetch("/a", "/b") == (["disallowed", image("/b")] if is_ours else [image("/a"), "disallowed"])


def test_an_unreachable_robots_txt_allows_nothing(server, fetch):
    server.routes["/robots.txt"] = reply(503)
    assert fetch("/a") == ["download_failed"]
    assert not server.counts


@pytest.mark.parametrize(
    ("tag", "allowed"),
    [
        ("noai", False),
        ("nofollow, NoImageIndex", False),
        ("autoset: noindex", False),
        ("max-snippet: 5, none", False),
        ("unavailable_after: Friday, 25-Jun-49 15:00:00 GMT, noindex", False),
        ("otherbot: nofollow, noindex", True),
        ("max-image-preview: none", True),
        ("all", True),
    ],
)
def test_robots_tags(server, fetch, tag, allowed):
    server.routes["/a"] = reply(body=image("/a"), X_Robots_Tag=tag)
    assert fetch("/a") == [image("/a") if allowed else "disallowed"]


def test_redirects(server, fetch, tmp_path):
    (tmp_path / "s.jpg").write_bytes(image("secret"))
    targets = {"/d/a": "../b", "/loop": "/loop", "/file": (tmp_path / "s.jpg").as_uri()}
    server.routes |= {path: reply(302, Location=target) for path, target in targets.items()}
    assert fetch(*targets) == [image("/b"), "download_failed", "bad_url"]


@pytest.mark.parametrize("robots", [True, False])
def test_loopback_is_refused_by_default(server, fetch, robots):
    hosts = ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "127.1"]
    urls = [f"http://{host}:{server.server_port}/a" for host in hosts]
    found = fetch(*urls, allow_private=DownloadConfig().allow_private, robots=robots)
    assert found[:3] == ["private_address"] * 3
    assert set(found[3:]) <= {"private_address", "download_failed", "bad_url"}
    assert server.connections == 0


@pytest.mark.parametrize("path", ["/a", "/robots.txt"])
def test_a_redirect_is_guarded_too(server, other, fetch, monkeypatch, path):
    guard = rules.public_socket

    def trust_first_server(target):
        return socket.socket() if target[4] == server.server_address else guard(target)

    monkeypatch.setattr(rules, "public_socket", trust_first_server)
    server.routes[path] = reply(302, Location=f"{other.url}/a")
    assert fetch("/a", allow_private=False) == ["private_address"]
    assert path in dict(server.requests)
    assert other.connections == 0


def test_which_addresses_are_public():
    private = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1
        255.255.255.255 :: ::1 fe80::1%1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1
        2002:a00:1::"""
    assert not any(map(rules.is_public, private.split()))
    assert all(map(rules.is_public, ["11.0.0.1", "172.32.0.1", "2a00::1", "64:ff9b::11.0.0.1"]))


def test_from_a_running_event_loop(fetch):
    async def notebook_cell():
        return fetch("/a")

    assert asyncio.run(notebook_cell()) == [image("/a")]


def test_a_folder_that_cannot_be_written_is_an_error(fetch, tmp_path):
    (tmp_path / "stored").write_text("a file")
    with pytest.raises(OSError, match="stored"):
        fetch("/a", "/b")


def test_a_catalogue_of_urls(server, tmp_path):
    (tmp_path / "c.csv").write_text(f"sku,image_url\nk,{server.url}/a\n")
    config = ImagesConfig(download=DownloadConfig(allow_private=True))
    assert dict(load_all(str(tmp_path / "c.csv"), config)) == {"k": image("/a")}
