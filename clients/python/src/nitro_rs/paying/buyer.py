"""Decides whether a response is one to pay for, and buys it."""

import ipaddress
from dataclasses import dataclass

import httpx2

from ..errors import ErrorCode, Refusal
from ..io import Io
from ..rpc.calls import Calls
from .body import PaidBody
from .budget import Budget
from .exact import Transfer, is_without_channel, required_of
from .limits import Limits
from .purchase import Purchase
from .trail import Trail
from .wire import challenge_of, discard


@dataclass(frozen=True)
class Buyer:
    io: Io
    node: Calls
    budget: Budget
    limits: Limits

    async def fetch(self, request: httpx2.Request) -> httpx2.Response:
        # The body is sent again after a 402, and the payment signs it.
        await self.io.read(request)
        trail = Trail.of(request)
        response = await self.io.send(request)
        challenge, required = challenge_of(response), required_of(request, response, self.limits)
        if (challenge or required) and trail.may_pay_for(request):
            await discard(self.io, response)
            response = await self._buy(trail, request, challenge, required)
        if response.is_redirect:
            trail.hand_on(request)
        return response

    async def _buy(
        self, trail: Trail, request: httpx2.Request, challenge: str | None, required: str | None
    ) -> httpx2.Response:
        """Pays over a channel if it can, and otherwise with `exact`."""
        url = request.url
        # Over plain HTTP, anyone on the path could swap the payee.
        if not (url.scheme == "https" or _is_loopback(url.host) or self.limits.allow_http):
            message = f"{url.host} asks for payment over plain HTTP: use HTTPS, or set allow_http"
            raise Refusal(message, ErrorCode.UNACCEPTABLE_TERMS)
        order = (self.io, self.node, self.budget, self.limits, trail, request)
        channel_refusal = None
        if challenge:
            try:
                return await self._over_channel(Purchase(*order, challenge))
            except Refusal as refusal:
                if not required or trail.authorization or not is_without_channel(refusal):
                    raise
                channel_refusal = refusal
        assert required
        return await Transfer(*order, required).buy(channel_refusal)

    async def _over_channel(self, purchase: Purchase) -> httpx2.Response:
        response, payment = await purchase.buy()
        if not payment:
            return response
        body = PaidBody(purchase, response, payment)
        await body.begin()
        status, headers, extensions = response.status_code, response.headers, response.extensions
        return httpx2.Response(status, headers=headers, stream=body, extensions=extensions)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
