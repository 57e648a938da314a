"""Who is calling, and whether they may."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from app.errors import Halt
from app.settings import Settings

ANYONE = ""  # the owner of all that is stored without keys


class Access:
    def __init__(self, settings: Settings) -> None:
        self._hosts = frozenset(host.lower() for host in settings.allowed_hosts)
        # Keys are looked up by their digests, so the time that it takes tells nothing of them.
        self._owners: dict[str, str] = {}
        for entry in settings.api_keys:
            name, _, key = entry.get_secret_value().rpartition(":")
            self._owners[_digest(key.encode())] = name or _digest(key.encode())[:32]

    def owner(self, headers: Mapping[bytes, bytes]) -> str:
        """Whose datasets, models and jobs the request may use."""
        if not self._owners:
            self._refuse_web_pages(headers)
            return ANYONE
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        if (owner := self._owners.get(_digest(key))) is None:
            fault = "The API key is not known" if key else "An API key is required"
            raise Halt(401, f"{fault}. Send one as `Authorization: Bearer KEY`, or as `X-API-Key`.")
        return owner

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> None:
        host, site, origin = headers.get(b"host", b""), headers.get(b"sec-fetch-site"), headers.get(b"origin")
        foreign = origin is not None and origin.partition(b"://")[2].lower() != host.lower()
        if site in (b"cross-site", b"same-site") or (foreign and site != b"same-origin"):
            raise Halt(403, "A web page on another origin cannot call a service that has no API keys.")
        if not _is_ours(host, self._hosts):
            message = "Without API keys, the service does not answer under this host name."
            raise Halt(403, f"{message} Add it to SHRINKD_ALLOWED_HOSTS, or set SHRINKD_API_KEYS.")


@lru_cache(maxsize=64)
def _is_ours(host: bytes, allowed: frozenset[str]) -> bool:
    """A stranger's domain can be pointed at this machine, and its pages would then be of the same origin.
    Addresses, and names without a dot, are nobody's domain."""
    with suppress(ValueError):
        name = urlsplit(f"//{host.decode('latin-1')}").hostname or ""
        return "." not in name or name in allowed or bool(ip_address(name))
    return False


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()
