"""Pays with x402's `exact`: one signed transfer from the wallet, which cannot be taken back."""

import re
from dataclasses import dataclass

import httpx2

from ..errors import ErrorCode, NodeUnreachable, Refusal, UnconfirmedPayment
from ..io import Io
from ..rpc.calls import Calls
from ..rpc.decode import decode
from ..rpc.results import AuthorizedExact
from .budget import Budget
from .limits import Limits
from .trail import Trail
from .wire import as_signed, copy_of, discard

SIGNATURE = "payment-signature"
#: The seconds before each time that a payment is sent again.
RESEND_PAUSES = (0.2, 1.0, 3.0)
NO_CHANNEL = (
    ErrorCode.INSUFFICIENT_FUNDS,
    ErrorCode.NO_LEDGER,
    ErrorCode.PEER_UNREACHABLE,
    ErrorCode.UNACCEPTABLE_TERMS,
    ErrorCode.NO_ROUTE,
)


def required_of(request: httpx2.Request, response: httpx2.Response, limits: Limits) -> str | None:
    """A 402's x402 offers, if the buyer could take one: `exact` moves only tokens."""
    is_token = limits.asset is not None and not re.fullmatch(r"0x0+", limits.asset)
    # A transfer that the caller has signed may have been collected, whatever the answer says.
    if is_token and response.status_code == 402 and SIGNATURE not in request.headers:
        return response.headers.get("payment-required") or None
    return None


def is_without_channel(refusal: Refusal) -> bool:
    """Whether `nitro_authorize` has found that no channel can pay, and spent nothing on that."""
    return refusal.code in NO_CHANNEL and not int(refusal.data.get("feePaid", 0))


@dataclass(frozen=True)
class Transfer:
    io: Io
    node: Calls
    budget: Budget
    limits: Limits
    trail: Trail
    request: httpx2.Request
    required: str

    async def buy(self, channel_refusal: Refusal | None = None) -> httpx2.Response:
        """Signs one transfer, and sends it until there is an answer.

        `channel_refusal` is why no channel could pay, which says more than that `exact` cannot.
        """
        left = max(self.limits.max_price - max(self.trail.cost, self.trail.added), 0)
        share = await self.budget.reserve(left, self.io)
        try:
            # A cancellation does not stop the node, so the budget still waits for what it signed.
            signed = await self.io.shield(self._sign(share))
        except Refusal as refusal:
            is_unusable = refusal.code in (ErrorCode.UNACCEPTABLE_TERMS, ErrorCode.FORBIDDEN)
            if channel_refusal and is_unusable:
                raise channel_refusal from refusal
            raise
        self.trail.has_transferred = True
        return await self._send(signed)

    async def _sign(self, share: int) -> AuthorizedExact:
        # Without an answer, all of it may have been signed for.
        paid = share
        try:
            answer = await self.node.call(
                "nitro_authorizeExact",
                required=self.required,
                method=self.request.method,
                url=str(as_signed(self.request.url)),
                maxPrice=share,
                asset=self.limits.asset,
                payee=self.limits.payee,
            )
            signed = decode(AuthorizedExact, answer)
            paid = signed.amount
            return signed
        except Refusal:
            paid = 0
            raise
        except NodeUnreachable as error:
            paid = share if error.was_sent else 0
            raise
        finally:
            self.budget.settle(share, paid)

    async def _send(self, signed: AuthorizedExact) -> httpx2.Response:
        paid = copy_of(self.request, self.request.method, self.request.content)
        paid.headers[SIGNATURE] = signed.payment
        lost: Exception | None = None
        for pause in (*RESEND_PAUSES, None):
            try:
                response = await self.io.send(paid)
            except httpx2.TransportError as error:
                lost = error
            else:
                is_used_up = lost and response.status_code in (402, 409)
                # A proxy answers so whether or not the seller has taken the payment.
                is_unclear = response.status_code in (502, 503, 504)
                if not is_used_up and not is_unclear:
                    return response
                await discard(self.io, response)
                if is_used_up:
                    break
                lost = ConnectionError(f"the server answered {response.status_code}")
            if pause:
                await self.io.sleep(pause)
        message = f"the answer was lost: {signed.amount} may have been paid, and was not paid again"
        raise UnconfirmedPayment(message, signed.request_id, signed.amount) from lost
