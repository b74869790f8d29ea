"""What a buyer is willing to pay for one request."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    max_price: int
    fee_budget: int
    asset: str | None
    payee: str | None
    deposit: int | None
    allow_http: bool

    def __post_init__(self) -> None:
        check_amount("max_price", self.max_price)
        check_amount("fee_budget", self.fee_budget)
        if self.deposit is not None:
            check_amount("deposit", self.deposit)
        if not isinstance(self.allow_http, bool):
            raise TypeError(f"allow_http is {self.allow_http!r}, not True or False")


def check_amount(name: str, amount: object) -> None:
    if isinstance(amount, bool) or not isinstance(amount, int):
        raise TypeError(f"{name} is {amount!r}, not an int of the asset's smallest unit")
    if not 0 <= amount < 2**256:
        raise ValueError(f"{name} is negative, or has more than 256 bits")
