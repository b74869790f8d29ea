"""Bodies that are priced by size, and bodies that are cut off."""

import gzip

import httpx
import httpx2
import pytest
from upstream import content

from nitro_rs import ErrorCode, IncompleteBody, Refusal


@pytest.mark.parametrize("body", ["sized", "unsized"])
def test_a_body_is_paid_for_by_its_size(paying, site, earned, body):
    http, _ = paying(max_price=10**6)
    for path, size in [("bytes", 300_001), ("kb", 300_001), ("bytes", 1)]:
        assert http.get(f"{site}/{path}/{body}?size={size}").content == content(size)
    assert earned() == 2 * 300_001 + (7 + 901) + 2


@pytest.mark.parametrize("body", ["sized", "unsized"])
def test_a_body_may_cost_exactly_the_limits(paying, site, earned, body):
    http, transport = paying(max_price=10_000, budget=10_000)
    assert http.get(f"{site}/bytes/{body}?size=5000").content == content(5000)
    assert (transport.paid, earned()) == (10_000, 10_000)


def test_only_the_bytes_as_sent_are_paid_for(paying, site, earned):
    http, _ = paying(max_price=10_000)
    assert http.head(f"{site}/bytes/sized?size=100000").headers["content-length"] == "100000"
    assert http.get(f"{site}/bytes/gzip?size=100000").content == content(100_000)
    assert earned() == 2 * len(gzip.compress(content(100_000), mtime=0))


def test_bytes_paid_ahead_go_toward_the_next_request(paying, site, earned):
    http, transport = paying(max_price=10_000)
    http.get(f"{site}/bytes/unsized?size=10")
    paid_ahead = transport.paid
    http.get(f"{site}/flat/a")
    assert (transport.paid, earned()) == (paid_ahead, 25)


@pytest.mark.parametrize(
    ("body", "limit", "paid"),
    [("sized", "max_price", 2), ("sized", "budget", 5000), ("unsized", "max_price", 5000)],
)
def test_a_body_that_costs_too_much_stops_at_the_limit(paying, site, earned, body, limit, paid):
    http, transport = paying(**{"max_price": 10**6, limit: 5000})
    with pytest.raises(Refusal) as caught:
        http.get(f"{site}/bytes/{body}?size=100000")
    assert (caught.value.code, transport.paid) == (ErrorCode.PRICE_TOO_HIGH, paid)
    assert earned() <= paid


def test_a_body_that_was_cut_off_raises_also_behind_a_proxy(paying, site, serve, earned):
    proxy = serve(lambda request: request.relay(site))
    http, _ = paying(max_price=10_000)
    assert http.get(f"{proxy}/bytes/unsized?size=100").content == content(100)
    with pytest.raises(httpx2.RemoteProtocolError):
        http.get(f"{site}/bytes/cut?size=100")
    with pytest.raises(IncompleteBody):
        http.get(f"{proxy}/bytes/cut?size=100")
    with pytest.raises(httpx.RemoteProtocolError, match="may not be whole"):
        paying(max_price=10_000, library=httpx)[0].get(f"{proxy}/bytes/cut?size=100")
    assert earned() == 4 * 200


def test_a_body_shorter_than_the_seller_promised_raises(paying, site, serve, earned):
    def shortening(request):
        with request.forward(site) as answer:
            headers = {k: v for k, v in answer.getheaders() if k.lower() != "content-length"}
            request.reply(answer.read()[:60], answer.status, headers)

    with pytest.raises(IncompleteBody, match="after 60 bytes"):
        paying(max_price=5)[0].get(f"{serve(shortening)}/flat/sized?size=100")
    assert earned() == 5


def test_a_body_closed_before_its_end_still_frees_its_ceiling(paying, portal, site, serve, earned):
    too_early = [True]

    def buffering(request):
        if "nitro-delivery" in request.headers and too_early:
            too_early.clear()
            return request.reply(status=410)
        with request.forward(site) as answer:
            headers = {k: v for k, v in answer.getheaders() if k.startswith(("www-", "pay"))}
            headers["nitro-length"] = answer.getheader("nitro-length", "")
            if request.command == "HEAD":
                headers["nitro-charged"] = answer.getheader("nitro-charged")
            request.reply(answer.read(), answer.status, headers)

    http, transport = paying(max_price=100)
    url = f"{serve(buffering)}/upto/unsized?cost=30"
    response = http.send(http.build_request("GET", url), stream=True)
    if portal:
        portal.call(response.aclose)
    else:
        response.close()
    assert http.get(url).status_code == 200
    assert (transport.paid, earned()) == (100 + 30, 60)


def test_a_refused_top_up_raises(paying, site, serve, earned):
    def no_top_ups(request):
        if request.command == "HEAD":
            return request.reply(status=503)
        with request.forward(site) as answer:
            request.begin(answer.status, dict(answer.getheaders()))
            request.wfile.write(answer.read(1 if answer.status == 200 else None))

    http, transport = paying(max_price=1000)
    with pytest.raises(IncompleteBody, match="503"):
        http.get(f"{serve(no_top_ups)}/bytes/sized?size=100")
    assert (transport.paid, earned()) == (200, 2)
