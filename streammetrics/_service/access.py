"""Who may talk to a monitor. Any web page that the user opens can send requests to loopback."""

import base64
import hmac
import ipaddress
import socket
from collections.abc import Collection
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .._client.client import TOKEN_VARIABLE, checked_token

# No stranger can register a name under these, and so none can point one at this machine.
_PRIVATE_DOMAINS = (".localhost", ".internal", ".svc", ".cluster.local", ".home.arpa")
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="streammetrics", charset="UTF-8"'}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """Refuses what may come from another site's page, and what lacks the token if there is one.

    Args:
        token: What every request must show.
        names: Further host names by which the monitor is reached. With a token, any will do.
    """

    def __init__(self, token: str | None, names: Collection[str] = ()) -> None:
        self._token = token.encode() if token else None
        self._names = {_name_in(name) for name in (*names, socket.gethostname())}

    @classmethod
    def of(cls, host: str, names: Collection[str], is_token_waived: bool) -> Self:
        """The rules for serving on an address, with the token of the environment."""
        token = None if is_token_waived else checked_token()
        if not (token or is_token_waived or _is_loopback(host)):
            raise ValueError(
                f"--host {host} is open to other machines, so set a token in the environment "
                f"variable {TOKEN_VARIABLE}, or pass --no-token to serve everyone"
            )
        return cls(token, [*names, host])

    def check(self, request: Request) -> None:
        """Raise HTTPException if the request may not go on."""
        if _is_from_another_site(request):
            raise HTTPException(403, "requests from web pages are refused")
        if self._token is None:
            name = _name_in(request.headers.get("host", ""))
            if not (name in self._names or _is_private(name) or _is_prometheus(request)):
                raise HTTPException(
                    403,
                    "this host name is refused, as another site could point it here; start the "
                    f"monitor with --allow-host NAME, or with a token in {TOKEN_VARIABLE}",
                )
        elif not hmac.compare_digest(_token_in(request), self._token):
            raise HTTPException(
                401,
                f"send the token of {TOKEN_VARIABLE} as 'Authorization: Bearer TOKEN', "
                "or as the password of any user",
                _CHALLENGE,
            )


def _is_from_another_site(request: Request) -> bool:
    """The live page only reads itself, for which browsers send no Origin. A link to it works."""
    headers = request.headers
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if (origin := headers.get("origin")) is not None:
        is_own = origin.partition("://")[2] == headers.get("host")
        return request.method != "GET" or not is_own
    return is_foreign and not is_link


def _is_prometheus(request: Request) -> bool:
    """No browser accepts gzip alone, and no page may set that header. So any host name will do."""
    headers = request.headers
    is_scrape = (
        request.scope["path"] == "/metrics" and "x-prometheus-scrape-timeout-seconds" in headers
    )
    return is_scrape and headers.getlist("accept-encoding") == ["gzip"]


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return "invalid.invalid"


def _is_private(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return "." not in name or name.endswith(_PRIVATE_DOMAINS)


def _token_in(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
