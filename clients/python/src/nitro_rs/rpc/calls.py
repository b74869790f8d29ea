"""The calls that both clients offer."""

from typing import Any

from ..errors import ObjectiveError
from .decode import decode
from .link import Link
from .results import Balance, ChannelStatus, Info, LedgerChannel, Objective, Paid, PaymentChannel


class Calls:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def call(self, method: str, /, **params: Any) -> Any:
        """Calls any method, with the names of the JSON-RPC API. Amounts come back as strings."""
        return await self._link.call(method, params)

    async def info(self) -> Info:
        return decode(Info, await self.call("nitro_getInfo"))

    async def balance(self) -> Balance:
        return decode(Balance, await self.call("nitro_getBalance"))

    async def channel(self, channel_id: str) -> PaymentChannel:
        channel = await self.call("nitro_getPaymentChannel", channelId=channel_id)
        return decode(PaymentChannel, channel)

    async def channels(self, status: ChannelStatus | None = None) -> list[PaymentChannel]:
        """All payment channels, oldest first."""
        return decode(list[PaymentChannel], await self._all("nitro_listPaymentChannels", status))

    async def ledgers(self, status: ChannelStatus | None = None) -> list[LedgerChannel]:
        """All ledger channels, oldest first."""
        return decode(list[LedgerChannel], await self._all("nitro_listLedgerChannels", status))

    async def open_channel(
        self,
        payee: str,
        amount: int,
        *,
        asset: str | None = None,
        intermediaries: list[str] | None = None,
        max_fee: int | None = None,
        idempotency_key: str | None = None,
        timeout: float = 60,
    ) -> PaymentChannel:
        """Opens a payment channel, and waits until it can be used."""
        started = await self.call(
            "nitro_createPaymentChannel",
            payee=payee,
            amount=amount,
            asset=asset,
            intermediaries=intermediaries,
            maxFee=max_fee,
            idempotencyKey=idempotency_key,
        )
        await self.wait(started["objectiveId"], timeout=timeout)
        return await self.channel(started["channelId"])

    async def pay(
        self,
        channel_id: str,
        amount: int,
        *,
        reference: str | None = None,
        wait_for_payee: bool = False,
        idempotency_key: str | None = None,
    ) -> Paid:
        """Pays `amount` more. A repeat with the same key gives the first answer."""
        paid = await self.call(
            "nitro_pay",
            channelId=channel_id,
            amount=amount,
            reference=reference,
            waitForPayee=wait_for_payee,
            idempotencyKey=idempotency_key,
        )
        return decode(Paid, paid)

    async def close_channel(
        self, channel_id: str, *, force: bool = False, timeout: float = 60
    ) -> PaymentChannel:
        """Closes a payment channel, and waits until its money is usable."""
        started = await self.call("nitro_closePaymentChannel", channelId=channel_id, force=force)
        await self.wait(started["objectiveId"], timeout=timeout)
        return await self.channel(channel_id)

    async def wait(self, objective_id: str, *, timeout: float = 60) -> Objective:
        """Waits until an objective has completed, or raises `ObjectiveError`."""
        answer = await self.call(
            "nitro_waitObjective", objectiveId=objective_id, timeoutMs=round(timeout * 1000)
        )
        objective = decode(Objective, answer)
        if objective.status != "Completed":
            # A reason may hold a peer's text, so it is escaped.
            why = objective.reason or objective.waiting_for
            raise ObjectiveError(f"{objective_id} is {objective.status}: {why!r}", objective)
        return objective

    async def _all(self, method: str, status: ChannelStatus | None) -> list[Any]:
        items, after = [], None
        while True:
            page = await self.call(method, status=status, after=after)
            items += page["items"]
            if (after := page["next"]) is None:
                return items
