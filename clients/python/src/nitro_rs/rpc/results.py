"""The node's objects. An amount is an `int` of the asset's smallest unit."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

ChannelStatus = Literal["Proposed", "Open", "Closing", "Disputed", "Complete", "Failed"]


@dataclass(frozen=True)
class Contracts:
    adjudicator: str
    consensus_app: str
    payment_app: str


@dataclass(frozen=True)
class Token:
    address: str
    symbol: str
    decimals: int


@dataclass(frozen=True)
class Info:
    address: str
    peer_id: str
    multiaddrs: list[str]
    chain_id: int
    version: str
    contracts: Contracts
    tokens: list[Token]
    problems: list[str]


@dataclass(frozen=True)
class AssetBalance:
    asset: str
    spendable: int
    receivable: int
    locked: int
    in_dispute: int
    on_chain: int | None = None
    in_gas_account: int | None = None
    gas_reserve: int | None = None


@dataclass(frozen=True)
class Balance:
    assets: list[AssetBalance]
    problem: str | None = None


@dataclass(frozen=True)
class Dispute:
    next_step: str
    deadline: datetime | None = None


@dataclass(frozen=True)
class PaymentChannel:
    channel_id: str
    status: ChannelStatus
    payer: str
    payee: str
    intermediaries: list[str]
    asset: str
    paid: int
    remaining: int
    ledger_ids: list[str]
    enforceable: bool
    created_at: datetime
    updated_at: datetime
    prepaid: int = 0
    credit: int = 0
    returned: int = 0
    fee: int = 0
    evicted: bool = False
    challenge_duration: int | None = None
    dispute: Dispute | None = None


@dataclass(frozen=True)
class LedgerChannel:
    channel_id: str
    status: ChannelStatus
    counterparty: str
    asset: str
    my_balance: int
    their_balance: int
    locked: int
    enforceable: bool
    created_at: datetime
    updated_at: datetime
    capacity_fee: int = 0
    withdrawn: int = 0
    predecessor: str | None = None
    successor: str | None = None
    challenge_duration: int | None = None
    dispute: Dispute | None = None


@dataclass(frozen=True)
class Objective:
    objective_id: str
    channel_id: str
    kind: str
    status: Literal["Running", "Completed", "Failed"]
    created_at: datetime
    updated_at: datetime
    waiting_for: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Paid:
    paid: int
    remaining: int


@dataclass(frozen=True)
class Authorized:
    authorization: str
    channel_id: str
    request_id: str
    amount: int
    added: int
    per_unit: int
    unit_bytes: int
    fee: int = 0
    voided: int = 0


@dataclass(frozen=True)
class AuthorizedExact:
    payment: str
    request_id: str
    amount: int
