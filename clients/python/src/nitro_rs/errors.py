"""What this package raises."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Any

import httpx2

if TYPE_CHECKING:
    from .rpc.results import Objective


class ErrorCode(IntEnum):
    """The codes that programs most often act on. The node's documentation has them all."""

    UNAUTHORIZED = -32001
    UNKNOWN_METHOD = -32601
    INVALID_PARAMS = -32602
    UNKNOWN_CHANNEL = 1001
    WRONG_STATUS = 1005
    INSUFFICIENT_FUNDS = 1006
    NO_LEDGER = 1007
    IDEMPOTENCY_CONFLICT = 1010
    NOT_CONFIRMED = 1011
    BUSY = 1015
    SHUTTING_DOWN = 1016
    PEER_UNREACHABLE = 1017
    KEY_FORGOTTEN = 1018
    PRICE_TOO_HIGH = 1022
    UNACCEPTABLE_TERMS = 1023
    NO_ROUTE = 1030
    FORBIDDEN = 1050
    SPENDING_LIMIT = 1051
    NOT_ALLOWED = 1053
    NEEDS_APPROVAL = 1054
    UNKNOWN_APPROVAL = 1055


class NitroError(Exception):
    """The base of this package's errors."""

    def __str__(self) -> str:
        # The other arguments are kept in `args` only so that the error can be pickled.
        return str(self.args[0]) if self.args else ""


class Refusal(NitroError):
    """A refusal by the node or by a limit, with a stable `code` and the figures in `data`."""

    def __init__(
        self,
        message: str,
        code: int,
        data: dict[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        super().__init__(message, code)
        self.code = code
        self.data = data or {}
        self.idempotency_key = idempotency_key


class NodeNotFound(NitroError):
    """The arguments and the environment name no node, or no token for it."""


class NodeUnreachable(NitroError):
    """There was no answer. If `was_sent`, the call may have taken effect.

    Repeat it with `idempotency_key`, if it has one, and it takes effect once.
    """

    def __init__(self, message: str, was_sent: bool, idempotency_key: str | None) -> None:
        super().__init__(message, was_sent, idempotency_key)
        self.was_sent = was_sent
        self.idempotency_key = idempotency_key


class ObjectiveError(NitroError):
    """An objective has failed, or was still running when the wait for it ended."""

    def __init__(self, message: str, objective: Objective) -> None:
        super().__init__(message, objective)
        self.objective = objective


class UnconfirmedPayment(NitroError):
    """The answer to a request with an x402 `exact` payment was lost. Asking again pays again."""

    def __init__(self, message: str, request_id: str, amount: int) -> None:
        super().__init__(message, request_id, amount)
        self.request_id = request_id
        self.amount = amount


class IncompleteBody(NitroError, httpx2.RemoteProtocolError):
    """A paid body was cut off, although its connection may have ended in good order."""
