"""Reads a paid body, and makes sure that it is whole. A proxy can hide that one was cut off."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress

import httpx2

from ..errors import IncompleteBody
from ..io import run
from ..rpc.results import Authorized
from .meter import Meter
from .purchase import Purchase
from .wire import is_ceiling, number_in

#: With nothing more to pay, a body that has not ended after these pauses awaits a top-up.
PAUSES_FOR_THE_END = (0.0, 0.1, 0.4, 1.5)
#: A body that is closed at its last event ends a moment later, and only then has a cost.
PAUSES_FOR_THE_COST = (0.0, 0.05, 0.25)
LAST_QUESTION_SECONDS = 2.0


class PaidBody(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """The stream of a paid response. It blocks or awaits as the purchase's `Io` does."""

    def __init__(self, purchase: Purchase, response: httpx2.Response, payment: Authorized) -> None:
        self._purchase = purchase
        self._response = response
        self._payment = payment
        self._next_chunk = purchase.io.reader(response)
        self._received = 0
        self._is_closed = False
        is_empty = purchase.request.method == "HEAD" or response.status_code in (204, 304)
        self._length = 0 if is_empty else number_in(response, "content-length")
        self._meter = Meter(purchase, payment, self._length) if payment.per_unit else None
        #: What the seller says that it sends, and whether we have yet to ask for that.
        self._promised = 0 if is_empty else number_in(response, "nitro-length")
        self._must_ask = self._promised is None and "nitro-length" in response.headers

    async def begin(self) -> None:
        try:
            await self._purchase.note_cost(self._payment, self._response)
            if self._meter:
                self._meter.check_length()
        except BaseException:
            await self.aclose()
            raise

    def __iter__(self) -> Iterator[bytes]:
        while (chunk := run(self._read())) is not None:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await self._read()) is not None:
            yield chunk

    def close(self) -> None:
        run(self.aclose())

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            await self._purchase.io.shield(self._finish())

    async def _read(self) -> bytes | None:
        try:
            if self._meter:
                await self._pay_ahead(self._meter)
            chunk = await self._next_chunk()
            if chunk is None:
                await self._confirm()
            else:
                self._received += len(chunk)
            return chunk
        except BaseException as error:
            self._must_ask = False
            await self.aclose()
            failure = self._meter.failure if self._meter else None
            if failure and failure is not error and isinstance(error, httpx2.TransportError):
                raise failure from error
            raise

    async def _pay_ahead(self, meter: Meter) -> None:
        await meter.top_up(self._received)
        if meter.failure and self._received >= meter.paid_bytes and not await self._has_ended():
            raise meter.failure

    async def _has_ended(self) -> bool:
        """Whether the seller has sent everything, so that another read will not hang."""
        await self._ask(PAUSES_FOR_THE_END)
        return self._received in (self._length, self._promised)

    async def _confirm(self) -> None:
        await self._ask([0.0])
        if self._must_ask or self._received < self._expected():
            message = f"the body stopped after {self._received} bytes, and may not be whole"
            raise IncompleteBody(message)

    def _expected(self) -> int:
        # A proxy may have compressed the body, and then its count proves nothing.
        is_encoded = self._response.headers.get("content-encoding", "identity") != "identity"
        return 0 if is_encoded else self._promised or 0

    async def _ask(self, pauses: Iterable[float], timeout: float | None = None) -> None:
        """Asks after each pause whether the body was sent whole, until the seller says so."""
        for pause in pauses:
            if self._must_ask:
                await self._purchase.io.sleep(pause)
                self._promised = await self._purchase.ask_length(self._payment, timeout)
                self._must_ask = self._promised is None

    async def _finish(self) -> None:
        try:
            # A reader of events may stop at the last one, before the end that brings the cost.
            if self._must_ask and is_ceiling(self._purchase.challenge):
                with suppress(httpx2.TransportError):
                    await self._ask(PAUSES_FOR_THE_COST, LAST_QUESTION_SECONDS)
        finally:
            await self._purchase.io.close(self._response)
        if self._meter:
            await self._meter.settle(self._received)
