"""Pays for one URL: answers each 402 through the node, and keeps count of what that has cost."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from ..errors import NitroError, NodeUnreachable, Refusal
from ..io import Io
from ..rpc.calls import Calls
from ..rpc.decode import decode
from ..rpc.results import Authorized
from .budget import Budget
from .limits import Limits
from .trail import Trail
from .wire import as_signed, challenge_of, copy_of, digest_of, discard, number_in, payment_header

#: An honest seller may refuse for a wrong count of credit, a closed channel and an old challenge.
MAX_REFUSALS = 4


@dataclass
class Purchase:
    io: Io
    node: Calls
    budget: Budget
    limits: Limits
    trail: Trail
    request: httpx2.Request
    challenge: str

    async def buy(self) -> tuple[httpx2.Response, Authorized | None]:
        """Sends the request with a payment. Gives no payment if the seller has not kept it."""
        return await self._pay(self.request, digest=digest_of(self.request.content))

    async def top_up(self, first: Authorized, count: int) -> tuple[int, Authorized | None]:
        """Pays for `count` more bytes of the response. Gives the seller's status."""
        response, payment = await self._pay(self._head(), extends=first.request_id, bytes=count)
        await discard(self.io, response)
        return response.status_code, payment

    async def ask_length(self, payment: Authorized, timeout: float | None = None) -> int | None:
        """The size of the body, if the seller says that it has sent all of it."""
        question = self._head()
        question.headers["nitro-delivery"] = payment.request_id
        if timeout is not None:
            limit = httpx2.Timeout(timeout).as_dict()
            question.extensions = {**question.extensions, "timeout": limit}
        answer = await self.io.send(question)
        await discard(self.io, answer)
        if answer.status_code != 204:
            return None
        await self.note_cost(payment, answer)
        return number_in(answer, "nitro-length")

    async def note_cost(self, payment: Authorized, response: httpx2.Response) -> None:
        """Takes the seller's word for what a request has cost, so that the rest pays the next."""
        cost = number_in(response, "nitro-charged")
        if cost is not None and cost < payment.amount:
            await self.refund(payment, payment.amount - cost)

    async def refund(self, payment: Authorized, amount: int | None = None) -> None:
        """Tells our node to expect credit. If this fails, it learns from the seller's node."""
        ids = {"channelId": payment.channel_id, "requestId": payment.request_id}
        with suppress(NitroError):
            await self.io.shield(self.node.call("nitro_refund", **ids, amount=amount))

    async def _pay(
        self, request: httpx2.Request, **details: Any
    ) -> tuple[httpx2.Response, Authorized | None]:
        payment: Authorized | None = None
        try:
            for attempt in range(1, MAX_REFUSALS + 1):
                replaces = payment.authorization if payment else None
                payment = await self._authorize(method=request.method, replaces=replaces, **details)
                response = await self.io.send(self._carrying(request, payment))
                challenge = challenge_of(response)
                if not challenge or attempt == MAX_REFUSALS:
                    break
                self.challenge = challenge
                await discard(self.io, response)
        except BaseException:
            if payment:
                await self.refund(payment)
            raise
        assert payment

        if "payment-receipt" not in response.headers:
            # Only the seller's node knows what became of the payment, and ours will ask.
            try:
                await self.refund(payment)
            except BaseException:
                await self.io.close(response)
                raise
            if challenge or number_in(response, "nitro-charged") == 0:
                return response, None
        self.trail.cost += payment.amount
        return response, payment

    async def _authorize(self, **details: Any) -> Authorized:
        limits, trail = self.limits, self.trail
        wanted = max(limits.max_price + limits.fee_budget - trail.added - trail.fees, 0)
        share = await self.budget.reserve(wanted, self.io)
        # A cancellation does not stop the node, so the budget still waits for what it paid.
        payment = await self.io.shield(self._spend(share, details), undo=self.refund)
        trail.added += payment.added - payment.voided
        trail.fees += payment.fee
        trail.authorization = payment.authorization
        return payment

    async def _spend(self, share: int, details: dict[str, Any]) -> Authorized:
        limits, trail = self.limits, self.trail
        # Without an answer, all of it may have been paid.
        paid = share
        try:
            answer = await self.node.call(
                "nitro_authorize",
                **details,
                challenge=self.challenge,
                url=str(as_signed(self.request.url)),
                follows=trail.authorization,
                maxPrice=max(limits.max_price - trail.cost, 0),
                maxPay=max(min(limits.max_price - trail.added, share), 0),
                budget=share,
                asset=limits.asset,
                payee=limits.payee,
                deposit=limits.deposit,
            )
            payment = decode(Authorized, answer)
            paid = payment.added + payment.fee - payment.voided
            return payment
        except Refusal as refusal:
            # It may have paid hubs for a channel, or found an earlier payment void.
            paid = int(refusal.data.get("feePaid", 0)) - int(refusal.data.get("voided", 0))
            raise
        except NodeUnreachable as error:
            paid = share if error.was_sent else 0
            raise
        finally:
            self.budget.settle(share, paid)

    def _carrying(self, request: httpx2.Request, payment: Authorized) -> httpx2.Request:
        paid = copy_of(request, request.method, request.content)
        paid.headers[payment_header(request, self.challenge)] = payment.authorization
        return paid

    def _head(self) -> httpx2.Request:
        """It keeps the caller's headers, which a proxy in front of the seller may need."""
        head = copy_of(self.request, "HEAD", b"")
        for name in ("content-length", "content-type", "transfer-encoding"):
            head.headers.pop(name, None)
        return head
