"""The blocking client and the asyncio client."""

import functools
import os
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import httpx2

from ..io import AsyncIo, BlockingIo, Work, run
from .calls import Calls
from .link import Link
from .target import find

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Calls, P], Work[T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def blocking(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(client._calls, *args, **kwargs))

    return blocking


class Client:
    """A node's API, for any number of threads. With no arguments it finds the node as `nitro` does.

    Unless a URL names the node, a call starts it if its data directory has a `nitro.toml`.

    `timeout` is the seconds to wait for an answer, and `retry_for` is how long a call is repeated
    after a lost connection. `transport` carries the calls, for instance with other TLS settings.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        timeout: float = 120,
        retry_for: float = 60,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        target = find(url, token, data_dir)
        self._io = BlockingIo(transport or httpx2.HTTPTransport())
        self._calls = Calls(Link(self._io, target, timeout, retry_for))

    call = _blocking(Calls.call)
    info = _blocking(Calls.info)
    balance = _blocking(Calls.balance)
    channel = _blocking(Calls.channel)
    channels = _blocking(Calls.channels)
    ledgers = _blocking(Calls.ledgers)
    open_channel = _blocking(Calls.open_channel)
    pay = _blocking(Calls.pay)
    close_channel = _blocking(Calls.close_channel)
    wait = _blocking(Calls.wait)

    def close(self) -> None:
        self._io.shut_down()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Calls):
    """`Client` for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        timeout: float = 120,
        retry_for: float = 60,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        target = find(url, token, data_dir)
        self._io = AsyncIo(transport or httpx2.AsyncHTTPTransport())
        super().__init__(Link(self._io, target, timeout, retry_for))

    async def aclose(self) -> None:
        await self._io.shut_down()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
