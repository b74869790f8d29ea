"""The server that the paywall sells, with stand-ins for OpenAI's and Anthropic's APIs."""

import gzip
import json
import threading
from urllib.parse import parse_qsl, urlsplit

from rig import PATIENCE

PRICES = [
    "POST /v1/*=upto 10000wei + input 3000000wei/Mtok + output 15000000wei/Mtok",
    "/flat/*=5wei",
    "/bytes/*=2wei/byte",
    "/kb/*=7wei + 3wei/kB",
    "/upto/*=upto 100wei",
]
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
COST_OF_TOKENS = 3 * INPUT_TOKENS + 15 * OUTPUT_TOKENS
#: A model's stream waits after its first word until a test has read that word and set this.
first_word_read = threading.Event()


def content(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


def answer(request):
    url = urlsplit(request.path)
    query = dict(parse_qsl(url.query))
    body = content(int(query.get("size", 10)))
    cost = {"nitro-cost": f"{query['cost']}wei"} if "cost" in query else {}
    match url.path.rpartition("/")[2]:
        case "sized":
            request.reply(body, headers=cost)
        case "unsized":
            request.stream([body], cost)
        case "gzip":
            request.reply(gzip.compress(body, mtime=0), headers={"content-encoding": "gzip"})
        case "cut":
            request.stream([body], is_whole=False)
        case "fail":
            request.reply(status=500)
        case "redirect":
            request.reply(status=int(query.get("status", 302)), headers={"location": query["to"]})
        case "completions":
            completion(request)
        case "messages":
            message(request)
        case _:
            headers = {name.lower(): value for name, value in request.headers.items()}
            request.reply(json.dumps({"body": request.body.decode(), **headers}).encode())


def completion(request):
    base = {"id": "1", "model": "m", "created": 0}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    if not json.loads(request.body).get("stream"):
        choices = [{"index": 0, "message": {"role": "assistant", "content": "Hello there"}}]
        return reply_json(request, {**base, "choices": choices, "usage": usage})

    def events():
        yield event({**base, "choices": [{"index": 0, "delta": {"content": "Hello"}}]})
        assert first_word_read.wait(PATIENCE)
        yield event({**base, "choices": [{"index": 0, "delta": {"content": " there"}}]})
        yield event({**base, "choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"

    request.stream(events(), {"content-type": "text/event-stream"})


def message(request):
    base = {"id": "1", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if not json.loads(request.body).get("stream"):
        blocks = [{"type": "text", "text": "Hello there"}]
        return reply_json(request, {**base, "content": blocks, "usage": usage})

    def named(kind, **fields):
        return f"event: {kind}\n".encode() + event({"type": kind, **fields})

    def events():
        start = {**base, "content": [], "usage": {**usage, "output_tokens": 1}}
        yield named("message_start", message=start)
        yield named("content_block_start", index=0, content_block={"type": "text", "text": ""})
        yield named("content_block_delta", index=0, delta={"type": "text_delta", "text": "Hello"})
        assert first_word_read.wait(PATIENCE)
        yield named("content_block_delta", index=0, delta={"type": "text_delta", "text": " there"})
        yield named("content_block_stop", index=0)
        end = {"stop_reason": "end_turn"}
        yield named("message_delta", delta=end, usage={"output_tokens": OUTPUT_TOKENS})
        yield named("message_stop")

    request.stream(events(), {"content-type": "text/event-stream"})


def event(data):
    return f"data: {json.dumps(data)}\n\n".encode()


def reply_json(request, data):
    request.reply(json.dumps(data).encode(), headers={"content-type": "application/json"})
