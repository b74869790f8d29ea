"""The official OpenAI and Anthropic clients, billed by tokens."""

import anthropic
import httpx
import httpx2
import openai
import pytest
from upstream import COST_OF_TOKENS, first_word_read

from nitro_rs import ErrorCode, Refusal

CEILING = 10_000
ASK = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(autouse=True)
def unread():
    first_word_read.clear()


def create(portal, method, **params):
    async def awaited():
        return await method(**ASK, **params)

    return portal.call(awaited) if portal else method(**ASK, **params)


def streamed(portal, method, word_in):
    """Reads a stream, whose upstream goes on only after the first word has arrived."""
    words, stream = [], create(portal, method, stream=True)

    def note(event):
        if word := word_in(event):
            words.append(word)
            first_word_read.set()

    async def read():
        async for event in stream:
            note(event)

    if portal:
        portal.call(read)
    else:
        for event in stream:
            note(event)
    return words


def client_of(portal, kinds, http, url):
    kind, http = (kinds[1], http.target) if portal else (kinds[0], http)
    return kind(base_url=url, api_key="unused", http_client=http, max_retries=0)


@pytest.mark.parametrize("library", [httpx2, httpx], ids=["httpx2", "httpx"])
def test_openai_pays_for_exactly_its_tokens(paying, portal, site, earned, library):
    http, _ = paying(max_price=CEILING, library=library)
    client = client_of(portal, (openai.OpenAI, openai.AsyncOpenAI), http, f"{site}/v1")
    method = client.chat.completions.create
    for _ in range(2):
        assert create(portal, method).choices[0].message.content == "Hello there"
        words = streamed(portal, method, lambda event: event.choices[0].delta.content)
        assert words == ["Hello", " there"]
    assert earned() == 4 * COST_OF_TOKENS


def test_anthropic_pays_for_exactly_its_tokens(paying, portal, site, earned):
    http, _ = paying(max_price=CEILING)
    client = client_of(portal, (anthropic.Anthropic, anthropic.AsyncAnthropic), http, site)
    method = client.messages.create
    for _ in range(2):
        assert create(portal, method).content[0].text == "Hello there"
        words = streamed(portal, method, lambda e: e.type == "content_block_delta" and e.delta.text)
        assert words == ["Hello", " there"]
    assert earned() == 4 * COST_OF_TOKENS


def test_a_ceiling_above_the_limit_reaches_the_caller_as_a_refusal(paying, portal, site):
    http, transport = paying(max_price=CEILING - 1)
    client = client_of(portal, (openai.OpenAI, openai.AsyncOpenAI), http, f"{site}/v1")
    with pytest.raises(Refusal) as direct:
        create(portal, client.chat.completions.create)
    client = client_of(portal, (anthropic.Anthropic, anthropic.AsyncAnthropic), http, site)
    with pytest.raises(anthropic.APIConnectionError) as wrapped:
        create(portal, client.messages.create)
    assert direct.value.code == wrapped.value.__cause__.code == ErrorCode.PRICE_TOO_HIGH
    assert transport.paid == 0
