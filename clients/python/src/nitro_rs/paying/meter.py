"""Pays for a body that is priced by its size, as it arrives."""

import httpx2

from ..errors import ErrorCode, IncompleteBody, NitroError, Refusal
from ..rpc.results import Authorized
from .purchase import Purchase

LEAST_AHEAD_UNSIZED = 1 << 10
LEAST_AHEAD = 64 << 10
MOST_AHEAD = 32 << 20


class Meter:
    def __init__(self, purchase: Purchase, first: Authorized, length: int | None) -> None:
        self._purchase = purchase
        self._first = first
        self._length = length
        #: All that has been paid for bytes, and the part of that in each payment.
        self._paid = self._cost_of(1)
        self._payments = [(first, self._paid)]
        self._has_stopped = False
        #: Why top-ups have stopped. The body may still end within the bytes that are paid for.
        self.failure: Exception | None = None

    @property
    def paid_bytes(self) -> int:
        return self._bytes_for(self._paid)

    def check_length(self) -> None:
        """Refuses a body whose stated length would cost more than `max_price`."""
        amount = self._purchase.trail.cost - self._paid + self._cost_of(self._length or 0)
        limit = self._purchase.limits.max_price
        if amount > limit:
            message = f"the response costs {amount}, and only {limit} is allowed"
            data = {"amount": str(amount), "limit": str(limit)}
            raise Refusal(message, ErrorCode.PRICE_TOO_HIGH, data)

    async def top_up(self, received: int) -> None:
        """Prepays half as much as has arrived, which bounds what a seller can take for nothing."""
        count = 0 if self._has_stopped else self._due(received)
        if count <= 0:
            return
        try:
            status, payment = await self._purchase.top_up(self._first, count)
        except (NitroError, httpx2.TransportError) as error:
            self._has_stopped, self.failure = True, error
            return
        if payment and status == 204:
            self._payments.append((payment, payment.amount))
            self._paid += payment.amount
            return
        self._has_stopped = True
        # After a 410 the body is over, and its end is on its way.
        if status != 410:
            self.failure = IncompleteBody(f"a top-up was refused with status {status}")

    async def settle(self, received: int) -> None:
        """Tells our node that the bytes which were paid for and not sent are credit again."""
        unused = self._paid - self._cost_of(received)
        while unused > 0 and self._payments:
            payment, for_bytes = self._payments.pop()
            await self._purchase.refund(payment, min(unused, for_bytes))
            unused -= for_bytes

    def _due(self, received: int) -> int:
        least = LEAST_AHEAD_UNSIZED if self._length is None else LEAST_AHEAD
        ahead = min(max(least, received // 2), MOST_AHEAD)
        if self.paid_bytes - received > ahead // 2:
            return 0
        end = received + ahead if self._length is None else min(received + ahead, self._length)
        wanted = end - self.paid_bytes
        purchase, budget = self._purchase, self._purchase.budget
        left = min(purchase.limits.max_price - purchase.trail.cost, budget.limit - budget.paid)
        affordable = self._bytes_for(left)
        # With nothing left, the node may still find credit, or else says what is missing.
        return min(wanted, affordable) if affordable > 0 else wanted

    def _cost_of(self, count: int) -> int:
        return -(-count * self._first.per_unit // self._first.unit_bytes)

    def _bytes_for(self, amount: int) -> int:
        return amount * self._first.unit_bytes // self._first.per_unit
