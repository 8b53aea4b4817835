"""Google Cloud Storage on loopback: the emulator, made as strict as the real one where autoset could tell."""

import json
import logging
import re
import threading
import time
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import unquote

from gcp_storage_emulator import server
from gcp_storage_emulator.handlers import buckets
from gcp_storage_emulator.storage import Storage

PAGE = 25
"""Entries in a page of a listing. The real store has 1,000, and the emulator no pages at all."""


class _Handler(server.RequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.server.requests.append(f"{self.command} {unquote(self.path)}")
        time.sleep(self.server.delay)
        request, response = server.Request(self, self.command), server.Response(self)
        _ = request.data  # Read in any case, so that the connection can be used again.
        assert "Authorization" not in self.headers
        routes = ((re.fullmatch(pattern, request.path), found) for pattern, found in server.HANDLERS)
        match, handlers = next(route for route in routes if route[0])
        request.set_match(match)
        if refusal := self.server.refuse(self.server.requests[-1]):
            response.status = HTTPStatus(refusal)
        else:
            with self.server.lock:
                handlers[self.command](request, response, self.storage)
                self.be_strict(request, response)
        response.close()

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def be_strict(self, request, response):
        if response.status == HTTPStatus.PARTIAL_CONTENT and not response._content:
            response.status = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if self.command == "GET" and "generation" in request.query and response.status < 300:
            stored = self.storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
            if request.query["generation"] != [stored["generation"]]:
                response.status, response._content = HTTPStatus.NOT_FOUND, b""
        if self.command == "GET" and request.path.endswith("/o") and response.status == HTTPStatus.OK:
            found, [after] = json.loads(response._content), request.query.get("pageToken", [""])
            items = {item["name"]: item for item in found["items"]}
            left = sorted(name for name in [*items, *found["prefixes"]] if name > after)
            names = left[: min(PAGE, int(request.query.get("maxResults", [PAGE])[0]))]
            page = {"items": [items[n] for n in names if n in items]}
            page["prefixes"] = [n for n in names if n not in items]
            response.json(page | ({"nextPageToken": names[-1]} if names != left else {}))

    def log_message(self, *_):
        pass


class Emulator(ThreadingHTTPServer):
    """Set STORAGE_EMULATOR_HOST to `address`. Google's client is then anonymous, and seeks no credentials."""

    request_queue_size = 256

    def __init__(self):
        self.objects, self.lock = Storage(use_memory_fs=True), threading.Lock()
        self.objects._write_config_to_file = lambda: (
            None
        )  # It would save every object's record at each write.
        self.requests, self.delay, self.refuse = [], 0, lambda request: None
        super().__init__(("127.0.0.1", 0), partial(_Handler, self.objects))
        self.address = f"http://127.0.0.1:{self.server_address[1]}"

    def new_bucket(self, name):
        buckets.create_bucket(name, self.objects)
        return f"gs://{name}"


@contextmanager
def emulator():
    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)  # It logs each 404 as an error.
    with Emulator() as running:
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield running
        finally:
            running.shutdown()


def copy(source, target):
    """The files of a folder, between a disk and a store in either direction."""
    from autoset import storage

    paths = [path for path, entry in storage.listing(str(source), True).items() if entry.is_file]
    for path in paths:
        storage.put(f"{target}{path.removeprefix(str(source))}", storage.read_bytes(path))
    return target
