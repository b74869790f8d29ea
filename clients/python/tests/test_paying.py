"""Prices per request and ceilings, and the limits on them."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import pytest
import rig

import nitro_rs
from nitro_rs import ErrorCode, NodeUnreachable, Refusal

PAYMENT_HEADERS = ["authorization", "payment-authorization"]


def code_of(call, *args):
    with pytest.raises(Refusal) as caught:
        call(*args)
    return caught.value.code


def test_it_pays_the_price_once_and_only_when_asked(paying, site, nodes, earned):
    http, transport = paying(max_price=50)
    assert (http.get(f"{site}/free").status_code, transport.paid) == (200, 0)
    seen = http.post(f"{site}/flat/echo", content="hello").json()
    assert (seen["body"], seen["nitro-payer"]) == ("hello", nodes["alice"]["address"])
    assert (transport.paid, earned()) == (5, 5)


def test_any_spelling_of_a_url_is_paid_for(paying, site, earned):
    http, _ = paying(max_price=5)
    paths = ["é ü", "a?q='x'&r=\"{|}^`<>", "a?", "a#part", "{a}|^[b]'`", "a%2Cb?%zz"]
    statuses = {path: http.get(f"{site}/flat/{path}").status_code for path in paths}
    assert statuses == dict.fromkeys(paths, 200)
    assert earned() == 5 * len(paths)


def test_an_upload_from_an_iterator_arrives_whole(paying, portal, site, earned):
    async def parts():
        yield b"one "
        yield b"two"

    http, _ = paying(max_price=5)
    response = http.post(f"{site}/flat/echo", content=parts() if portal else iter([b"one two"]))
    assert (response.json()["body"], earned()) == ("one two", 5)


def test_the_upstream_gets_the_callers_own_authorization(paying, site, earned):
    http, _ = paying(max_price=5)
    seen = http.get(f"{site}/flat/echo", headers={"authorization": "Bearer mine"}).json()
    assert [seen.get(name) for name in PAYMENT_HEADERS] == ["Bearer mine", None]
    assert earned() == 5


def test_other_terms_cost_nothing(paying, site, nodes, alice, earned):
    for code, options in [
        (ErrorCode.PRICE_TOO_HIGH, {"max_price": 4}),
        (ErrorCode.PRICE_TOO_HIGH, {"max_price": 0}),
        (ErrorCode.PRICE_TOO_HIGH, {"max_price": 5, "budget": 4}),
        (ErrorCode.UNACCEPTABLE_TERMS, {"max_price": 5, "payee": nodes["irene"]["address"]}),
        (ErrorCode.UNACCEPTABLE_TERMS, {"max_price": 5, "asset": alice.info().tokens[0].address}),
    ]:
        http, transport = paying(**options)
        assert (code_of(http.get, f"{site}/flat/a"), transport.paid) == (code, 0)
    assert earned() == 0


def test_concurrent_requests_use_the_whole_budget_and_no_more(paying, site, earned):
    http, transport = paying(max_price=20, budget=52)

    def outcome(_):
        try:
            return http.get(f"{site}/flat/a").status_code
        except Refusal as refusal:
            return refusal.code

    with ThreadPoolExecutor(30) as pool:
        outcomes = sorted(pool.map(outcome, range(30)))
    assert outcomes == [200] * 10 + [ErrorCode.PRICE_TOO_HIGH] * 20
    assert (transport.paid, earned()) == (50, 50)


@pytest.mark.parametrize("body", ["sized", "unsized"])
def test_what_a_ceiling_leaves_pays_for_the_next_request(paying, site, earned, body):
    http, transport = paying(max_price=100)
    for _ in range(3):
        assert http.get(f"{site}/upto/{body}?cost=30").status_code == 200
    assert (transport.paid, earned()) == (100 + 30 + 30, 90)


def test_what_a_failed_request_paid_goes_toward_the_next(paying, site, serve, earned):
    def failing(request):
        if "authorization" not in request.headers or request.path == "/flat/a":
            request.relay(site)
        elif request.path == "/flat/broken":
            request.hang_up()
        else:
            request.reply(status=502)

    http, transport = paying(max_price=5, budget=5)
    proxy = serve(failing)
    assert http.get(f"{site}/flat/fail").status_code == 500
    assert http.get(f"{proxy}/flat/gateway").status_code == 502
    with pytest.raises(httpx2.TransportError):
        http.get(f"{proxy}/flat/broken")
    assert http.get(f"{proxy}/flat/a").status_code == 200
    assert (transport.paid, earned()) == (5, 5)


def test_a_seller_that_keeps_asking_gets_one_price_at_most(paying, site, serve, earned):
    payments = []

    def greedy(request):
        if "authorization" in request.headers:
            with request.forward(site) as answer:
                payments.append(answer.status)
        request.relay(site, without=PAYMENT_HEADERS)

    http, transport = paying(max_price=5)
    assert http.get(f"{serve(greedy)}/flat/a").status_code == 402
    assert (len(payments), transport.paid, earned()) == (4, 5, 5)


def test_a_402_of_another_scheme_is_returned(paying, serve):
    url = serve(lambda request: request.reply(b"pay", 402, {"www-authenticate": "L402 a=b"}))
    http, transport = paying(max_price=5)
    response = http.get(url)
    assert (response.status_code, response.text, transport.paid) == (402, "pay", 0)


def test_a_channel_closed_under_a_request_is_replaced_at_one_price(paying, site, serve, earned):
    closes = []

    def late(request):
        if "authorization" in request.headers and not closes:
            closes.append(earned())
        request.relay(site)

    http, transport = paying(max_price=5, budget=5)
    assert http.get(f"{serve(late)}/flat/a").status_code == 200
    assert (closes, transport.paid, earned()) == ([0], 5, 5)


def test_a_hubs_fee_needs_room_and_counts_toward_the_budget(paying, site, nodes, earned, stack):
    irene = stack.enter_context(nitro_rs.Client(data_dir=nodes["irene"]["dataDir"]))
    irene.call("nitro_setTerms", peer=nodes["alice"]["address"], channelFee=7)
    stack.callback(irene.call, "nitro_setTerms", peer=nodes["alice"]["address"])
    assert code_of(paying(5, fee_budget=6)[0].get, f"{site}/flat/a") == ErrorCode.PRICE_TOO_HIGH
    http, transport = paying(5, budget=16, fee_budget=7)
    assert http.get(f"{site}/flat/a").status_code == 200
    assert code_of(http.get, f"{site}/flat/a") == ErrorCode.PRICE_TOO_HIGH
    assert (transport.paid, earned()) == (12, 5)


def test_plain_http_beyond_loopback_is_paid_only_if_allowed(paying, portal, site, earned):
    def to_paywall(request):
        url = httpx2.URL(site).copy_with(raw_path=request.url.raw_path)
        return httpx2.Request(request.method, url, headers=request.headers)

    class Blocking(httpx2.HTTPTransport):
        def handle_request(self, request):
            return super().handle_request(to_paywall(request))

    class Async(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            return await super().handle_async_request(to_paywall(request))

    rerouted, url = Async if portal else Blocking, "http://shop.test/flat/a"
    assert code_of(paying(5, transport=rerouted())[0].get, url) == ErrorCode.UNACCEPTABLE_TERMS
    assert paying(5, transport=rerouted(), allow_http=True)[0].get(url).status_code == 200
    assert earned() == 5


@pytest.mark.parametrize("is_stopping", [False, True])
def test_an_unanswered_payment_counts_in_full(paying, connect, site, serve, is_stopping):
    calls = []

    def node(request):
        calls.append(json.loads(request.body)["method"])
        if is_stopping:
            request.reply(b'{"error": {"code": 1016, "message": "stopping"}}')
        request.hang_up()

    http, transport = paying(max_price=20, node=connect(url=serve(node)))
    with pytest.raises(NodeUnreachable):
        http.get(f"{site}/flat/a")
    assert (calls, transport.paid) == (["nitro_authorize"], 20)


def test_a_cancelled_request_uses_up_only_what_was_paid(site, nodes, serve, earned):
    is_paying, is_cancelled = threading.Event(), threading.Event()

    def slow(request):
        is_paying.set()
        assert is_cancelled.wait(rig.PATIENCE)
        request.relay(nodes["alice"]["rpc"])

    async def main():
        async with nitro_rs.AsyncClient(serve(slow), nodes["alice"]["token"]) as node:
            first = nitro_rs.AsyncPayingTransport(node, max_price=20, budget=20)
            async with httpx2.AsyncClient(transport=first) as http:
                request = asyncio.create_task(http.get(f"{site}/flat/a"))
                assert await asyncio.to_thread(is_paying.wait, rig.PATIENCE)
                request.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await request
                is_cancelled.set()
            second = nitro_rs.AsyncPayingTransport(node, max_price=5, budget=0)
            async with httpx2.AsyncClient(transport=second) as http:
                return first.paid, (await http.get(f"{site}/flat/a")).status_code

    assert (asyncio.run(main()), earned()) == ((5, 200), 5)


@pytest.mark.parametrize("name", ["max_price", "budget", "fee_budget", "deposit", "allow_http"])
def test_a_limit_must_be_exact(alice, name):
    for bad in (1e18, float("inf"), "5", -1, 2**256):
        with pytest.raises((TypeError, ValueError), match=name):
            nitro_rs.PayingTransport(alice, **{"max_price": 1, "budget": 1, name: bad})


def test_parts_that_do_not_fit_are_refused_before_paying(alice, site):
    with pytest.raises(TypeError, match="AsyncClient"):
        nitro_rs.AsyncPayingTransport(alice, max_price=5, budget=5)
    transport = nitro_rs.PayingTransport(alice, max_price=5, budget=5)
    with httpx.Client(transport=transport) as http, pytest.raises(TypeError, match="Adapter"):
        http.get(f"{site}/flat/a")
    assert transport.paid == 0
