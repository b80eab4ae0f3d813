"""A company's proxy cannot reach this machine's loopback, and must not see its passwords.

httpx, websockets and aiohttp all send loopback to a proxy. Prefect and huggingface_hub make their
own clients, which only the environment can tell otherwise.
"""

import os

from .errors import InputError

_LOOPBACK = "localhost", "127.0.0.1", "::1"
_VARIABLES = "http_proxy", "https_proxy", "all_proxy"
_SCHEMES = "http", "https", "socks5", "socks5h"


def bypass_proxies(*hosts: str) -> None:
    """For these and for loopback, in this process and those that it starts."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if listed != "*":
        names = [*filter(None, map(str.strip, listed.split(","))), *_LOOPBACK, *hosts]
        os.environ["no_proxy"] = ",".join(dict.fromkeys(names))


def check_proxies() -> None:
    """httpx refuses to start beside a proxy that it does not know, whatever it is to reach."""
    for name in [name for name in os.environ if name.lower() in _VARIABLES]:
        scheme, separator, place = os.environ[name].partition("://")
        if scheme == "socks":  # as GNOME writes it
            os.environ[name] = f"socks5://{place}"
        elif separator and scheme.lower() not in _SCHEMES and os.environ.get("no_proxy") != "*":
            raise InputError(
                f"{name} names a {scheme} proxy, and only {', '.join(_SCHEMES)} work. Unset it."
            )
