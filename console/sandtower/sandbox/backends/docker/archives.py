"""Tar streams into and out of a container's workspace. These calls block."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

import requests

from sandtower.core.units import KIB
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.docker.engine import SdkClient

T = TypeVar("T")

# The engine is silent while it unpacks, or while another copy holds the container.
_SILENCE = 300


def put(api: SdkClient, container: str, tar: Iterable[bytes]) -> None:
    failures: list[OSError] = []

    def pieces() -> Iterator[bytes]:
        try:
            yield from tar
        except OSError as error:
            failures.append(error)
            raise

    path = f"/containers/{container}/archive"
    try:
        api.send_request("PUT", path, params={"path": WORKSPACE}, data=pieces(), timeout=_SILENCE)
    except requests.ConnectionError:
        # requests reports the source's own error as a broken connection.
        if failures:
            raise failures[0] from None
        raise


def read(api: SdkClient, container: str, consume: Callable[[IO[bytes]], T]) -> T:
    response = api.send_request(
        "GET",
        f"/containers/{container}/archive",
        params={"path": WORKSPACE},
        headers={"Accept-Encoding": "identity"},
        stream=True,
        timeout=_SILENCE,
    )
    with response:
        response.raw.auto_close = False
        return consume(io.BufferedReader(response.raw, 256 * KIB))
