"""Fits a paying transport, which is made for `httpx2`, to a client of the `httpx` package."""

import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from typing import cast

import httpx
import httpx2

from .paying.trail import STANDS_FOR
from .paying.transport import AsyncPayingTransport, PayingTransport

__all__ = ["Adapter"]


class Adapter(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Takes a `PayingTransport` for an `httpx.Client`, or an async one for an `AsyncClient`."""

    def __init__(self, transport: PayingTransport | AsyncPayingTransport) -> None:
        self._blocking = cast(PayingTransport, transport)
        self._async = cast(AsyncPayingTransport, transport)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        twin = _twin(request, request.read())
        with _errors_of_httpx():
            return _answer(request, twin, self._blocking.handle_request(twin))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        twin = _twin(request, await request.aread())
        with _errors_of_httpx():
            return _answer(request, twin, await self._async.handle_async_request(twin))

    def close(self) -> None:
        self._blocking.close()

    async def aclose(self) -> None:
        await self._async.aclose()


def _twin(request: httpx.Request, body: bytes) -> httpx2.Request:
    return httpx2.Request(
        request.method,
        str(request.url),
        headers=request.headers.raw,
        stream=httpx2.ByteStream(body),
        extensions={**request.extensions, STANDS_FOR: weakref.ref(request)},
    )


def _answer(
    request: httpx.Request, twin: httpx2.Request, response: httpx2.Response
) -> httpx.Response:
    # The next hop of a redirect learns from these what has been paid, and for which origin.
    request.extensions = dict(twin.extensions)
    status, headers, extensions = response.status_code, response.headers.raw, response.extensions
    return httpx.Response(status, headers=headers, stream=_Body(response), extensions=extensions)


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        with _errors_of_httpx():
            yield from cast(Iterable[bytes], self._response.stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _errors_of_httpx():
            async for chunk in cast(AsyncIterable[bytes], self._response.stream):
                yield chunk

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()


@contextmanager
def _errors_of_httpx() -> Iterator[None]:
    try:
        yield
    except httpx2.TransportError as error:
        names = [kind.__name__ for kind in type(error).__mro__]
        name = next(name for name in names if hasattr(httpx, name))
        raise getattr(httpx, name)(str(error)) from error
