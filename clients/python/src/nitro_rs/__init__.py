"""A client for a nitro-rs payment node, and an HTTP transport that pays through it."""

from .errors import (
    ErrorCode,
    IncompleteBody,
    NitroError,
    NodeNotFound,
    NodeUnreachable,
    ObjectiveError,
    Refusal,
    UnconfirmedPayment,
)
from .paying.transport import AsyncPayingTransport, PayingTransport
from .rpc.client import AsyncClient, Client
from .rpc.results import (
    AssetBalance,
    Balance,
    Contracts,
    Dispute,
    Info,
    LedgerChannel,
    Objective,
    Paid,
    PaymentChannel,
    Token,
)

__all__ = [
    "AssetBalance",
    "AsyncClient",
    "AsyncPayingTransport",
    "Balance",
    "Client",
    "Contracts",
    "Dispute",
    "ErrorCode",
    "IncompleteBody",
    "Info",
    "LedgerChannel",
    "NitroError",
    "NodeNotFound",
    "NodeUnreachable",
    "Objective",
    "ObjectiveError",
    "Paid",
    "PayingTransport",
    "PaymentChannel",
    "Refusal",
    "Token",
    "UnconfirmedPayment",
]
