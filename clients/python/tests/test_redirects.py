"""Redirects, which the HTTP client follows above the transport."""

import httpx
import httpx2
import pytest

from nitro_rs import ErrorCode, Refusal

pytestmark = pytest.mark.parametrize("library", [httpx2, httpx], ids=["httpx2", "httpx"])


def test_a_page_behind_a_redirect_costs_one_price(paying, site, earned, library):
    http, transport = paying(max_price=5, library=library)
    request = http.build_request("GET", f"{site}/flat/redirect?to=/flat/a")
    # The second time, it is a new purchase and not a further hop.
    assert [http.send(request).status_code for _ in range(2)] == [200, 200]
    assert (transport.paid, earned()) == (10, 10)


def test_all_hops_share_one_max_price(paying, site, earned, library):
    http, transport = paying(max_price=9, library=library)
    with pytest.raises(Refusal) as caught:
        http.get(f"{site}/flat/redirect?to=/free/redirect?to=/flat/a")
    assert (caught.value.code, transport.paid, earned()) == (ErrorCode.PRICE_TOO_HIGH, 5, 5)


def test_another_origin_gets_no_payment(paying, site, serve, earned, library):
    seen = []

    def other(request):
        seen.extend(name for name in request.headers if "authorization" in name.lower())
        request.relay(site)

    http, transport = paying(max_price=50, library=library)
    url = f"{site}/flat/redirect?to={serve(other)}/flat/a"
    assert http.get(url, headers={"authorization": "Bearer mine"}).status_code == 402
    by_hand = http.get(url, follow_redirects=False).next_request
    assert http.send(by_hand).status_code == 402
    assert (seen, transport.paid, earned()) == ([], 10, 10)


def test_a_redirected_post_is_not_paid_for(paying, site, library):
    http, transport = paying(max_price=5, library=library)
    for status in (303, 307):
        assert http.post(f"{site}/free/redirect?status={status}&to=/flat/a").status_code == 402
    assert transport.paid == 0
