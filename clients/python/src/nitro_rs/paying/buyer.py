"""Decides whether a response is one to pay for, and buys it."""

import ipaddress
from dataclasses import dataclass

import httpx2

from ..errors import ErrorCode, Refusal
from ..io import Io
from ..rpc.calls import Calls
from .body import PaidBody
from .budget import Budget
from .limits import Limits
from .purchase import Purchase
from .trail import Trail
from .wire import challenge_of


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
        challenge = challenge_of(response)
        if challenge and trail.may_pay_for(request):
            purchase = Purchase(
                self.io, self.node, self.budget, self.limits, trail, request, challenge
            )
            await purchase.discard(response)
            response = await self._buy(purchase)
        if response.is_redirect:
            trail.hand_on(request)
        return response

    async def _buy(self, purchase: Purchase) -> httpx2.Response:
        url = purchase.request.url
        # Over plain HTTP, anyone on the path could swap the payee.
        if not (url.scheme == "https" or _is_loopback(url.host) or self.limits.allow_http):
            message = f"{url.host} asks for payment over plain HTTP: use HTTPS, or set allow_http"
            raise Refusal(message, ErrorCode.UNACCEPTABLE_TERMS)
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
