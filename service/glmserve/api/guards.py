"""Who may call: holders of the key, and never a web page from elsewhere."""

import hmac
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from glmserve.errors import Forbidden, Unauthorised, quoted
from glmserve.settings import Settings

_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/web/", "/docs/")


class Guards:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._is_own_host = lru_cache(64)(self._names_this_service)

    def check(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if self._key is None and not self._is_own_host(host):
            raise Forbidden(
                "foreign_host",
                f"This service has no key, so it does not answer to the name {quoted(host)}. "
                "Add the name to GLMSERVE_ALLOWED_HOSTS, or set GLMSERVE_API_KEY.",
            )
        if b"origin" in headers and headers.get(b"sec-fetch-site") != b"same-origin":
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin.partition("://")[2] != host and origin not in self._settings.allowed_origins:
                raise Forbidden(
                    "foreign_origin",
                    f"A page from {quoted(origin)} may not call this service. "
                    "To allow it, add its origin to GLMSERVE_ALLOWED_ORIGINS.",
                )
        if self._key is None or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
            raise Unauthorised(
                "unauthorised", "The key is missing or wrong. Send the header 'Authorization: Bearer KEY'."
            )

    def _names_this_service(self, host: str) -> bool:
        """A page can point a name of its own at loopback, so only known names and addresses pass."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", self._settings.host.lower(), *self._settings.allowed_hosts):
                return True
            return ipaddress.ip_address(name).is_loopback or self._settings.allow_no_key
        except ValueError:
            return False
