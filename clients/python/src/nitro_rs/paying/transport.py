"""The transports that a program gives to its HTTP client."""

import httpx2

from ..io import AsyncIo, BlockingIo, run
from ..rpc.client import AsyncClient, Client
from .budget import Budget
from .buyer import Buyer
from .limits import Limits

#: A top-up needs a second connection, so a pool that streams had filled would starve them all.
POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=100)


class PayingTransport(httpx2.BaseTransport):
    """Answers a 402 with a payment through `node`, and never pays beyond its limits.

    Amounts are in the asset's smallest unit. Closing it closes `transport`, and not `node`.

    Args:
        max_price: The most to pay for one request, with its redirects.
        budget: The most to pay for all requests together, hubs' fees included.
        fee_budget: What one request may pay hubs for a new channel, besides `max_price`.
        asset: The only asset to pay in. The native one by default. A token also pays x402 `exact`.
        payee: Pay nobody else.
        deposit: The size of a new channel. It is locked until the channel closes, not paid.
        allow_http: Pay over plain HTTP beyond loopback.
        transport: Carries the requests, for instance through a proxy.
    """

    def __init__(
        self,
        node: Client,
        *,
        max_price: int,
        budget: int,
        fee_budget: int = 0,
        asset: str | None = None,
        payee: str | None = None,
        deposit: int | None = None,
        allow_http: bool = False,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        if not isinstance(node, Client):
            raise TypeError("PayingTransport needs a nitro_rs.Client")
        limits = Limits(max_price, fee_budget, asset, payee, deposit, allow_http)
        self._io = BlockingIo(transport or httpx2.HTTPTransport(limits=POOL))
        self._buyer = Buyer(self._io, node._calls, Budget(budget), limits)

    @property
    def paid(self) -> int:
        """How much of the budget has been used."""
        return self._buyer.budget.paid

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        _check(request)
        return run(self._buyer.fetch(request))

    def close(self) -> None:
        self._io.shut_down()


class AsyncPayingTransport(httpx2.AsyncBaseTransport):
    """`PayingTransport` for asyncio. Closing it waits for the payments of cancelled requests."""

    def __init__(
        self,
        node: AsyncClient,
        *,
        max_price: int,
        budget: int,
        fee_budget: int = 0,
        asset: str | None = None,
        payee: str | None = None,
        deposit: int | None = None,
        allow_http: bool = False,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        if not isinstance(node, AsyncClient):
            raise TypeError("AsyncPayingTransport needs a nitro_rs.AsyncClient")
        limits = Limits(max_price, fee_budget, asset, payee, deposit, allow_http)
        self._io = AsyncIo(transport or httpx2.AsyncHTTPTransport(limits=POOL))
        self._buyer = Buyer(self._io, node, Budget(budget), limits)

    @property
    def paid(self) -> int:
        """How much of the budget has been used."""
        return self._buyer.budget.paid

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        _check(request)
        return await self._buyer.fetch(request)

    async def aclose(self) -> None:
        await self._io.shut_down()


def _check(request: object) -> None:
    # An `httpx` client would get as far as paying, and then reject the response.
    if not isinstance(request, httpx2.Request):
        raise TypeError("this is a transport for httpx2: wrap it in nitro_rs.httpx.Adapter")
