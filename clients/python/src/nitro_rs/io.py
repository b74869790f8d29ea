"""Lets one body of logic serve both blocking and asyncio callers.

The logic is written as coroutines that wait only through an `Io`. Those of `BlockingIo` block in
place of suspending, so `run` takes such a coroutine to its end without an event loop.
"""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import httpx2

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
Undo = Callable[[T], Work[None]]
Reader = Callable[[], Awaitable[bytes | None]]


class Io(Protocol):
    async def send(self, request: httpx2.Request) -> httpx2.Response: ...

    async def read(self, message: httpx2.Request | httpx2.Response) -> bytes: ...

    def reader(self, response: httpx2.Response) -> Reader:
        """Each call of the result gives more of the body as it was sent, or None at its end."""

    async def close(self, response: httpx2.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def wait(self, signal: Future[T]) -> T: ...

    async def shield(self, work: Work[T], undo: Undo[T] | None = None) -> T:
        """Finishes `work` even if the caller is cancelled, and then gives `undo` the result."""


def run(work: Work[T]) -> T:
    """The result of a coroutine that waits only through a `BlockingIo`."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    work.close()
    raise RuntimeError("a blocking call tried to suspend")


class BlockingIo:
    def __init__(self, transport: httpx2.BaseTransport) -> None:
        self._transport = transport

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        return self._transport.handle_request(request)

    async def read(self, message: httpx2.Request | httpx2.Response) -> bytes:
        return message.read()

    def reader(self, response: httpx2.Response) -> Reader:
        chunks = iter(cast(Iterable[bytes], response.stream))

        async def read() -> bytes | None:
            return next(chunks, None)

        return read

    async def close(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def wait(self, signal: Future[T]) -> T:
        return signal.result()

    async def shield(self, work: Work[T], undo: Undo[T] | None = None) -> T:
        return await work

    def shut_down(self) -> None:
        self._transport.close()


class AsyncIo:
    def __init__(self, transport: httpx2.AsyncBaseTransport) -> None:
        self._transport = transport
        self._shielded: set[asyncio.Task[Any]] = set()

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        return await self._transport.handle_async_request(request)

    async def read(self, message: httpx2.Request | httpx2.Response) -> bytes:
        return await message.aread()

    def reader(self, response: httpx2.Response) -> Reader:
        return partial(anext, aiter(cast(AsyncIterable[bytes], response.stream)), None)

    async def close(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, signal: Future[T]) -> T:
        return await asyncio.wrap_future(signal)

    async def shield(self, work: Work[T], undo: Undo[T] | None = None) -> T:
        task = self._start(work)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self._start(self._abandon(task, undo))
            raise
        return task.result()

    async def shut_down(self) -> None:
        while self._shielded:
            await asyncio.wait(self._shielded)
        await self._transport.aclose()

    def _start(self, work: Work[T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._shielded.add(task)
        task.add_done_callback(self._shielded.discard)
        return task

    @staticmethod
    async def _abandon(task: asyncio.Task[T], undo: Undo[T] | None) -> None:
        await asyncio.wait([task])
        if not task.cancelled() and task.exception() is None and undo:
            await undo(task.result())
