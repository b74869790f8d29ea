//! The parameters of the calls on channels. Build one with `new`, then set its optional fields.

use nitro_protocols::{Address, Amount, ChannelId, Signature};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{ObjectiveId, Page, Seconds, Voucher, schema};

/// Reads an amount from the JSON text itself, since a parser turns a large integer into a float.
pub(super) fn exact<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
    // A stored reply may contain parameters, and the store's encoding has no raw JSON.
    if !deserializer.is_human_readable() {
        return Amount::deserialize(deserializer);
    }
    exact_or_null(deserializer)?.ok_or_else(|| de::Error::custom("an amount cannot be null"))
}

pub(super) fn exact_or_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Amount>, D::Error> {
    let Some(raw) = Option::<Box<RawValue>>::deserialize(deserializer)? else { return Ok(None) };
    let text = raw.get().starts_with('"').then(|| serde_json::from_str::<String>(raw.get()).ok());
    text.flatten().as_deref().unwrap_or(raw.get()).parse().map(Some).map_err(de::Error::custom)
}

params! {
    CreateLedgerChannel {
        counterparty: Address,
        /// Our deposit.
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// The deposit asked of the counterparty.
        #[serde(default, deserialize_with = "exact_or_null")]
        their_amount: Amount,
        /// What we pay for that deposit. It is deposited on top of `amount`.
        #[serde(default, deserialize_with = "exact_or_null")]
        capacity_fee: Amount,
        /// The counterparty's fee for each payment channel, if we accept it. A channel through it
        /// may then cost that much without a `maxFee`.
        accept_channel_fee: Box<AcceptedFee>,
        /// The native asset by default.
        asset: Address,
        challenge_duration: Seconds,
        idempotency_key: String,
    }

    /// A hub's fee for each payment channel.
    AcceptedFee {
        #[serde(deserialize_with = "exact")]
        flat: Amount,
        /// The proportional fee on top of `flat`, in millionths of the channel's size.
        ppm: u32,
        ;
    }

    CreatePaymentChannel {
        payee: Address,
        /// The most that the channel can pay.
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// In order from the payer. Left out, the node finds them; empty, the channel is direct.
        intermediaries: Vec<Address>,
        /// The native asset by default.
        asset: Address,
        challenge_duration: Seconds,
        /// The most to pay in hubs' fees, on top of `amount`. By default 1% of that, or the fee
        /// that was accepted with the ledger to the first hub.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_fee: Amount,
        /// Lowers the limit on fees, and never raises it. Only for callers within the node.
        #[doc(hidden)]
        #[serde(skip)]
        fee_budget: Box<Amount>,
        /// What earlier attempts at this channel may have cost, which counts against the limit.
        #[doc(hidden)]
        #[serde(skip)]
        fees_spent: Box<Amount>,
        idempotency_key: String,
    }

    CloseChannel {
        channel_id: ChannelId,
        ;
        /// Settle on chain, without anyone's help.
        force: bool,
        /// For a ledger: first close the payment channels that it funds.
        drain: bool,
        idempotency_key: String,
    }

    /// A payment, by exactly one of `amount` and `total`.
    Pay {
        channel_id: ChannelId,
        ;
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        /// The new cumulative total, which is safe to repeat.
        #[serde(default, deserialize_with = "exact_or_null")]
        total: Amount,
        /// Answer only once the payee has stored the payment.
        wait_for_payee: bool,
        /// What the payment is for. The payee can look it up.
        reference: String,
        idempotency_key: String,
    }

    CreateVoucher {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        idempotency_key: String,
    }

    ReceiveVoucher {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        total: Amount,
        signature: Signature,
        ;
        /// How much of the total was paid for requests. By default, all that the voucher adds is a
        /// plain payment.
        #[serde(default, deserialize_with = "exact_or_null")]
        prepaid: Amount,
        idempotency_key: String,
    }

    GetChannel { channel_id: ChannelId, ; }

    GetObjective { objective_id: ObjectiveId, ; }

    WaitObjective {
        objective_id: ObjectiveId,
        ;
        /// A minute by default, a day at most.
        timeout_ms: u64,
    }

    CancelObjective { objective_id: ObjectiveId, ; idempotency_key: String, }

    /// One page of channels or objectives, whose type of status is `S`.
    List<S> {
        ;
        status: S,
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most.
        limit: usize,
    }

    #[derive(Default)]
    Subscribe {
        ;
        /// Only this channel and its objectives.
        channel_id: ChannelId,
        /// Only the payments received with this reference.
        reference: String,
        /// Only the sales.
        sales: bool,
        /// Resume after the event with this `seq`.
        after: u64,
    }
}

impl<S> Default for List<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Clone> List<S> {
    /// The items of every page from here on. `read` fetches one page.
    #[doc(hidden)]
    pub async fn read_all<T, E, F: Future<Output = Result<Page<T>, E>>>(
        mut self,
        read: impl Fn(Self) -> F,
    ) -> Result<Vec<T>, E> {
        let mut items = Vec::new();
        loop {
            let page = read(self.clone()).await?;
            items.extend(page.items);
            let Some(next) = page.next else { return Ok(items) };
            self.after = Some(next);
        }
    }
}

impl From<Voucher> for ReceiveVoucher {
    fn from(voucher: Voucher) -> Self {
        let prepaid = Some(voucher.prepaid).filter(|prepaid| !prepaid.is_zero());
        Self { prepaid, ..Self::new(voucher.channel_id, voucher.total, voucher.signature) }
    }
}
