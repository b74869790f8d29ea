"""Sends a call to the node, and sends it again when that is safe."""

import itertools
import json
import os
import secrets
import time
from typing import Any

import httpx2

from ..errors import ErrorCode, NodeNotFound, NodeUnreachable, Refusal
from ..io import Io
from .methods import KEYED, READ_ONLY
from .starter import Starter
from .target import Target, Wallet

CONNECT_SECONDS = 10.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 5.0
#: `nitro_authorize` may wait this long for a withdrawal on the path.
WITHDRAWAL_SECONDS = 30 * 60
NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, NodeNotFound)


class Link:
    def __init__(self, io: Io, node: Target | Wallet, timeout: float, retry_for: float) -> None:
        self._io = io
        self._node = Starter(node) if isinstance(node, Wallet) else node
        self._timeout = timeout
        self._retry_for = retry_for
        self._session = secrets.token_hex(12)
        self._numbers = itertools.count()
        self._has_answered = False

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        params = {name: value for name, value in params.items() if value is not None}
        if method in KEYED and "idempotencyKey" not in params:
            # A forked process has the same session and numbers, and must not repeat our keys.
            params["idempotencyKey"] = f"auto:{self._session}{os.getpid():x}:{next(self._numbers)}"
        key = params.get("idempotencyKey")
        is_repeatable = method in KEYED or method in READ_ONLY

        was_sent, pause, deadline = False, FIRST_PAUSE, None
        while True:
            try:
                target = await self._target()
                return await self._exchange(self._request(target, method, params), key)
            except Refusal as refusal:
                if refusal.code != ErrorCode.SHUTTING_DOWN:
                    raise
                # A node that stops may have stored the call first.
                failure: Exception = refusal
            except (httpx2.RequestError, NodeNotFound) as error:
                failure = error
            if isinstance(self._node, Starter):
                self._node.forget()
            was_sent = was_sent or not isinstance(failure, NOT_SENT)
            deadline = deadline or time.monotonic() + self._retry_for
            # A node that has never been reached is more likely misnamed than restarting.
            may_retry = is_repeatable if was_sent else self._has_answered
            if not may_retry or time.monotonic() + pause > deadline:
                if isinstance(failure, NodeNotFound):
                    raise NodeUnreachable(str(failure), was_sent, key) from failure
                where = target.url.netloc.decode()
                message = f"the node at {where} did not answer {method}: {failure!r}"
                raise NodeUnreachable(message, was_sent, key) from failure
            await self._io.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _target(self) -> Target:
        return self._node if isinstance(self._node, Target) else await self._node.target(self._io)

    def _request(self, target: Target, method: str, params: dict[str, Any]) -> httpx2.Request:
        seconds = self._timeout + _waits_for(method, params)
        timeout = httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS), pool=None)
        return httpx2.Request(
            "POST",
            target.url,
            headers={"authorization": f"Bearer {target.token}"},
            json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
            extensions={"timeout": timeout.as_dict()},
        )

    async def _exchange(self, request: httpx2.Request, key: str | None) -> Any:
        response = await self._io.send(request)
        try:
            body = await self._io.read(response)
        finally:
            await self._io.close(response)
        try:
            answer = json.loads(body)
        except ValueError:
            answer = None
        match answer:
            case {"result": result}:
                self._has_answered = True
                return result
            case {"error": {"code": int(code), "message": str(message)} as error}:
                self._has_answered = True
                raise Refusal(message, code, error.get("data"), key)
        raise httpx2.RemoteProtocolError(f"status {response.status_code}, and not JSON-RPC")


def _waits_for(method: str, params: dict[str, Any]) -> float:
    """How many seconds the node may hold this call on purpose."""
    if method == "nitro_authorize":
        return WITHDRAWAL_SECONDS
    milliseconds = params.get("timeoutMs", params.get("waitMs"))
    return max(milliseconds, 0) / 1000 if isinstance(milliseconds, int) else 0
