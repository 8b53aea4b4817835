"""A polite HTTP client: limits per host, deadlines, retries, redirects and robots.txt."""

import asyncio
import random
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, Self
from urllib.parse import quote, urljoin, urlsplit
from weakref import WeakValueDictionary

import aiohttp
import certifi
from protego import Protego
from yarl import URL

from autoset.config.images import ImagesConfig
from autoset.inputs.images import rules
from autoset.inputs.images.gate import Gate
from autoset.inputs.images.records import Unreadable, too_large

type Keep[T] = Callable[[IO[bytes]], Awaitable[T]]

MAX_REDIRECTS = 10
ROBOTS_BYTES = 2**19  # RFC 9309 asks for at least 500 KiB.
BACKOFF_SECONDS = 0.5
_HEADER_BYTES, _HEADER_COUNT = 2**17, 256  # Security policies and cookies outgrow aiohttp's defaults.
_LONGEST_PAUSE = 86_400
_REDIRECTS = {301, 302, 303, 307, 308}
_PASSING = {408, 425, 500, 502, 503, 504}
_HEADERS = {
    "User-Agent": f"{rules.AGENT} (image dataset builder)",
    "Accept": "image/jpeg,image/png,image/*;q=0.8,*/*;q=0.5",
    "Accept-Encoding": "identity",
}

# By host and limit, for as long as any client holds them.
_gates: WeakValueDictionary[tuple[str | None, int], Gate] = WeakValueDictionary()


class _Retry(Exception):
    pass


class _Refused(Exception):
    """The host wants fewer requests. That says nothing of the URL, so it uses up none of its tries."""


class _Redirect(Exception):
    pass


class _Absent(Unreadable):
    """The server answered, and will not give the file."""


class Client:
    """Fetches `urls`. All clients in a process must run on one event loop."""

    def __init__(self, urls: Iterable[str], config: ImagesConfig) -> None:
        self.config, self.settings = config, config.download
        self.gates: dict[str | None, Gate] = {}
        self.given_up: dict[str | None, str] = {}
        self.robots: dict[URL, asyncio.Task[Protego | Unreadable]] = {}
        # Connections stay open only to the busiest hosts, or a long tail would use up the file descriptors.
        hosts: Counter[str | None] = Counter()
        for url in urls:
            with suppress(Unreadable):
                hosts[_parse(url).host] += 1
        self.busiest = dict(hosts.most_common(max(1, self.settings.connections // self.settings.per_host)))
        self.reusing, self.closing = self._session(force_close=False), self._session(force_close=True)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.reusing.close()
        await self.closing.close()

    async def get[T](self, url: str, keep: Keep[T]) -> T:
        """What `keep` makes of the body at `url`. Raises Unreadable."""
        return await self._follow(url, keep, is_image=True)

    def _session(self, force_close: bool) -> aiohttp.ClientSession:
        guard = None if self.settings.allow_private else rules.public_socket
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, force_close=force_close, socket_factory=guard, ssl=_tls()
            ),
            headers=_HEADERS,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            max_headers=_HEADER_COUNT,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self.settings.deadline, ceil_threshold=float("inf")),
        )

    async def _follow[T](self, text: str, keep: Keep[T], is_image: bool) -> T:
        # By hand, because each hop has its own host, with its own limit and robots.txt.
        url = _parse(text)
        for _ in range(MAX_REDIRECTS + 1):
            if is_image and self.settings.robots:
                await self._check_robots(url)
            try:
                return await self._retry(url, keep, is_image)
            except _Redirect as redirect:
                url = _parse(str(redirect), base=str(url))
        raise _Absent("download_failed", f"more than {MAX_REDIRECTS} redirects")

    async def _retry[T](self, url: URL, keep: Keep[T], is_image: bool) -> T:
        for attempt in range(self.settings.retries + 1):
            if attempt:
                await asyncio.sleep(BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.5))
            try:
                return await self._once_admitted(url, keep, is_image)
            except _Retry as error:
                problem = str(error)
        raise Unreadable("download_failed", problem)

    async def _once_admitted[T](self, url: URL, keep: Keep[T], is_image: bool) -> T:
        while True:
            async with self._turn(url):
                with suppress(_Refused), SpooledTemporaryFile(2**20) as body:
                    await self._request(url, body, is_image)
                    body.seek(0)
                    return await keep(body)

    def _gate(self, host: str | None) -> Gate:
        """The gate of one host or, for None, of the process."""
        if host not in self.gates:
            limit = self.settings.per_host if host else self.settings.connections
            self.gates[host] = _gates.setdefault((host, limit), Gate(limit))
        return self.gates[host]

    @asynccontextmanager
    async def _turn(self, url: URL) -> AsyncIterator[None]:
        # The host comes first, so that a slow one does not hold the places of others.
        gate = self._gate(url.host)
        async with gate:
            while True:
                if gate.pause > self.settings.max_wait:
                    self.given_up[url.host] = gate.refusal
                if refusal := self.given_up.get(url.host):
                    raise Unreadable("download_failed", f"{refusal}, for over images.download.max_wait")
                await asyncio.sleep(gate.delay)
                async with self._gate(None):
                    if not gate.delay and url.host not in self.given_up:
                        gate.start()
                        yield
                        return

    async def _request(self, url: URL, body: IO[bytes], is_image: bool) -> None:
        session = self.reusing if url.host in self.busiest else self.closing
        try:
            async with session.get(url, allow_redirects=False) as response:
                self._check_status(url, response)
                if is_image:
                    self._check_headers(response)
                async for chunk in response.content.iter_chunked(2**16):
                    body.write(chunk)
                    if not is_image and body.tell() > ROBOTS_BYTES:
                        break
                    if is_image and body.tell() > self.config.max_bytes:
                        raise too_large(self.config)
        except TimeoutError:
            raise _Retry(f"took over images.download.deadline={self.settings.deadline:g} seconds") from None
        except ValueError as error:  # A malformed host or a bad certificate, which no retry will mend.
            raise Unreadable("download_failed", str(error)) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            if isinstance(cause := getattr(error, "os_error", None), rules.PrivateAddressError):
                raise Unreadable("private_address", f"{url.host} is {cause}") from None
            raise _Retry(str(error) or type(error).__name__) from None

    def _check_status(self, url: URL, response: aiohttp.ClientResponse) -> None:
        problem, gate = f"HTTP {response.status}", self._gate(url.host)
        wait = min(retry_after(response.headers.get("Retry-After", "")), _LONGEST_PAUSE)
        if response.status == 429 or (wait and response.status in _PASSING):
            refusal = f"the host refuses requests ({problem})"
            if not gate.refused(refusal, wait, self.settings.max_wait):
                self.given_up[url.host] = refusal
            raise _Refused
        gate.answered()
        if response.status in _REDIRECTS and "Location" in response.headers:
            raise _Redirect(response.headers["Location"])
        if response.status in _PASSING:
            raise _Retry(problem)
        if response.status not in (200, 203):
            raise (_Absent if response.status < 500 else Unreadable)("download_failed", problem)

    def _check_headers(self, response: aiohttp.ClientResponse) -> None:
        tags = response.headers.getall("X-Robots-Tag", [])
        if self.settings.robots and rules.opts_out(tags):
            raise Unreadable("disallowed", f"X-Robots-Tag: {', '.join(tags)}")
        if (response.content_length or 0) > self.config.max_bytes:
            raise too_large(self.config)

    async def _check_robots(self, url: URL) -> None:
        origin = url.origin()
        if origin not in self.robots:
            self.robots[origin] = asyncio.create_task(self._get_robots(origin))
        robots = await self.robots[origin]
        if isinstance(robots, Unreadable):
            raise Unreadable(robots.reason, robots.detail)
        if not robots.can_fetch(str(url), rules.AGENT):
            raise Unreadable("disallowed", f"by {origin}/robots.txt")

    async def _get_robots(self, origin: URL) -> Protego | Unreadable:
        """As RFC 9309 has it, an absent robots.txt allows everything, and an unreachable one nothing."""

        async def parse(body: IO[bytes]) -> Protego:
            return Protego.parse(rules.exact_agents(body.read(ROBOTS_BYTES).decode("utf-8-sig", "replace")))

        try:
            return await self._follow(f"{origin}/robots.txt", parse, is_image=False)
        except _Absent:
            return Protego.parse("")
        except Unreadable as error:
            return Unreadable(error.reason, f"{error.detail} (asking for robots.txt)")


@cache
def _tls() -> ssl.SSLContext:
    """aiohttp trusts only OpenSSL's store, which is empty in python.org's Python for macOS."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def retry_after(header: str) -> float:
    """The seconds that a `Retry-After` header asks for, as a number or a date. 0 if it is neither."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time() if date else float(header))
    return 0


def _parse(text: str, base: str = "") -> URL:
    """The URL with its escapes as they were written, which a signed URL depends on."""
    try:
        text = urljoin(base, text)
        url, parts = URL(text), urlsplit(text)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("it needs http:// or https:// and a host")
        path, query = (quote(piece, "%/:?@!$&'()*+,;=[]", errors="surrogateescape") for piece in parts[2:4])
        return URL.build(
            scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
        )
    except ValueError as error:
        raise Unreadable("bad_url", f"{text!r}: {error}") from None
