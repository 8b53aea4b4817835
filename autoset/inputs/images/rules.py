"""Which addresses a download may connect to, and which responses it may keep."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import Any

AGENT = "autoset"
_REFUSALS = {"none", "noindex", "noimageindex", "noai", "noimageai"}
# In "otherbot: noindex" the first word is an agent, but these directives have a colon too.
_AGENT_PREFIX = re.compile(r"\s*(?!unavailable_after|max-)([a-z*][\w.-]*)\s*:")
_AGENT_LINE = re.compile(r"\s*user[- ]?agent[\s:]+([\w*-]*)", re.IGNORECASE)
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")


class PrivateAddressError(OSError):
    pass


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not address.is_multicast
    if address.ipv4_mapped or address in _NAT64:
        return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
    return address.is_global and address in _GLOBAL_UNICAST and not address.sixtofour


def public_socket(target: tuple[Any, ...]) -> socket.socket:
    """A socket for one result of `getaddrinfo`. It is checked here so that no later look-up can change it."""
    family, kind, protocol, _, (address, *_) = target
    if not is_public(address):
        raise PrivateAddressError("not a public address; images.download.allow_private can allow it")
    return socket.socket(family, kind, protocol)


def exact_agents(robots_txt: str) -> str:
    """With other crawlers renamed. RFC 9309 matches whole names, but Protego would take `auto` for ours."""

    def renamed(line: str) -> str:
        if not (found := _AGENT_LINE.match(line)):
            return line
        return f"User-agent: {found[1] if found[1].lower() in ('*', AGENT) else 'other'}"

    return "\n".join(map(renamed, robots_txt.splitlines()))


def opts_out(robots_tags: Iterable[str]) -> bool:
    """Whether `X-Robots-Tag` headers ask every agent, or this one, not to use the image."""
    for tag in robots_tags:
        agent = "*"
        for directive in tag.lower().split(","):
            if prefix := _AGENT_PREFIX.match(directive):
                agent, directive = prefix[1], directive[prefix.end() :]
            if agent in ("*", AGENT) and directive.strip() in _REFUSALS:
                return True
    return False
