"""Ties the hops of a redirect together, so that they share one origin and one `max_price`.

A transport sees each hop as a new request. The HTTP client copies a request's `extensions` to the
next hop, so the trail travels there. Payments go on a copy of the request, and so never travel.
"""

import weakref

import httpx2

EXTENSION = "nitro_rs.trail"
#: A weak reference to the caller's own request, on one that an adapter has made from it.
STANDS_FOR = "nitro_rs.stands_for"


class Trail:
    def __init__(self, first: httpx2.Request) -> None:
        self._first = weakref.ref(_original(first))
        self._origin = _origin(first.url)
        self._method = first.method
        #: What the seller may charge so far.
        self.cost = 0
        #: What the seller has been paid, which is less than `cost` if there was credit.
        self.added = 0
        self.fees = 0
        #: The node reads the last authorization to limit a URL to one payee and few new channels.
        self.authorization: str | None = None
        #: Whether an x402 `exact` transfer has been signed. Nothing more is paid after one.
        self.has_transferred = False

    @staticmethod
    def of(request: httpx2.Request) -> "Trail":
        """The trail that led to `request`, or a new one if the caller made it."""
        trail = request.extensions.get(EXTENSION)
        if isinstance(trail, Trail) and trail._first() is not _original(request):
            return trail
        return Trail(request)

    def hand_on(self, request: httpx2.Request) -> None:
        request.extensions = {**request.extensions, EXTENSION: self}

    def may_pay_for(self, request: httpx2.Request) -> bool:
        """Whether it is what the caller asked for. A redirect may change the site or the method."""
        is_same = self._method in ("GET", "HEAD") and _origin(request.url) == self._origin
        return (is_same or self._first() is _original(request)) and not self.has_transferred


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _original(request: httpx2.Request) -> object:
    reference = request.extensions.get(STANDS_FOR)
    return reference() if reference else request
