"""Reads and writes the headers of the `Payment` scheme, and the messages that carry them."""

import base64
import hashlib
import json
import re
from contextlib import suppress

import httpx2

from ..io import Io

#: An unwanted body up to this size is read, so that its connection can be used again.
DRAINED_BYTES = 16 << 10


def challenge_of(response: httpx2.Response) -> str | None:
    challenge: str = response.headers.get("www-authenticate", "")
    return challenge if response.status_code == 402 and re.search(r"\bnitro\b", challenge) else None


def is_ceiling(challenge: str) -> bool:
    """Whether the price is only the most that the request can cost."""
    for terms in re.findall(r'\brequest="?([\w-]+)', challenge):
        with suppress(ValueError, RecursionError):
            match json.loads(base64.urlsafe_b64decode(terms + "==")):
                case {"methodDetails": {"upTo": True}}:
                    return True
    return False


def number_in(response: httpx2.Response, header: str) -> int | None:
    text = response.headers.get(header, "")
    return int(text) if re.fullmatch(r"[0-9]{1,78}", text) else None


def payment_header(request: httpx2.Request, challenge: str) -> str:
    """Where a payment goes. The caller's own `Authorization` is for the upstream."""
    is_asked = re.search(r'\bheader="?payment-authorization\b', challenge, re.IGNORECASE)
    is_taken = is_asked or "authorization" in request.headers
    return "payment-authorization" if is_taken else "authorization"


def digest_of(body: bytes) -> str:
    return f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"


def as_signed(url: httpx2.URL) -> httpx2.URL:
    """The URL as the node signs it: by the URL Standard, which escapes more than httpx2 does."""
    path, mark, query = url.raw_path.partition(b"?")
    raw_path = _escape(rb'["<>`{}^\\]', path) + mark + _escape(rb"[\"<>']", query)
    return url.copy_with(raw_path=raw_path, userinfo=b"", fragment=None)


def _escape(characters: bytes, text: bytes) -> bytes:
    return re.sub(characters, lambda match: b"%%%02X" % ord(match[0]), text)


def copy_of(request: httpx2.Request, method: str, body: bytes) -> httpx2.Request:
    stream, extensions = httpx2.ByteStream(body), request.extensions
    copy = httpx2.Request(
        method,
        as_signed(request.url),
        headers=request.headers,
        stream=stream,
        extensions=extensions,
    )
    copy.read()
    return copy


async def discard(io: Io, response: httpx2.Response) -> None:
    length = 0 if response.status_code == 204 else number_in(response, "content-length")
    try:
        if length is not None and length <= DRAINED_BYTES:
            read = io.reader(response)
            with suppress(httpx2.TransportError):
                while await read() is not None:
                    pass
    finally:
        await io.close(response)
