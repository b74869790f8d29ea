//! The parameters of each call. Build one with `new`, then set its optional fields.

use nitro_protocols::{Address, Amount, ChannelId, Signature};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::{ObjectiveId, Seconds, Voucher};

/// Reads an amount from the JSON text itself, since a parser turns a large integer into a float.
pub(super) fn exact<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
    // Some parameters are also part of a stored answer.
    if !deserializer.is_human_readable() {
        return Amount::deserialize(deserializer);
    }
    exact_or_null(deserializer)?.ok_or_else(|| de::Error::custom("an amount cannot be null"))
}

pub(super) fn exact_or_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Amount>, D::Error> {
    let Some(raw) = Option::<Box<RawValue>>::deserialize(deserializer)? else { return Ok(None) };
    let text = serde_json::from_str::<String>(raw.get());
    text.as_deref().unwrap_or(raw.get()).parse().map(Some).map_err(de::Error::custom)
}

/// A parameter object: its required fields, then `;`, then those that default to none.
macro_rules! params {
    ($(#[$doc:meta])* $name:ident $(<$generic:ident>)? {
        $($(#[$rmeta:meta])* $required:ident: $rtype:ty,)*
        ;
        $($(#[$ometa:meta])* $optional:ident: $otype:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name $(<$generic>)? {
            $($(#[$rmeta])* pub $required: $rtype,)*
            $(
                #[serde(skip_serializing_if = "Option::is_none")]
                $(#[$ometa])*
                pub $optional: Option<$otype>,
            )*
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            pub fn new($($required: $rtype),*) -> Self {
                Self { $($required,)* $($optional: None,)* }
            }

            $(
                #[must_use]
                pub fn $optional(mut self, value: impl Into<$otype>) -> Self {
                    self.$optional = Some(value.into());
                    self
                }
            )*
        }
    };
}
pub(super) use params;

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
        /// may then cost that much without a `max_fee`.
        accept_channel_fee: Box<AcceptedFee>,
        asset: Address,
        challenge_duration: Seconds,
        idempotency_key: String,
    }
}

params! {
    /// A hub's fee for each payment channel.
    AcceptedFee {
        #[serde(deserialize_with = "exact")]
        flat: Amount,
        /// And this many millionths of the channel's size.
        ppm: u32,
        ;
    }
}

params! {
    CreatePaymentChannel {
        payee: Address,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// In order from the payer. Left out, the node finds them; empty, the channel is direct.
        intermediaries: Vec<Address>,
        asset: Address,
        challenge_duration: Seconds,
        /// The most to pay in hubs' fees, on top of `amount`. By default 1% of that, or the fee
        /// that was accepted with the ledger to the first hub.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_fee: Amount,
        /// Lowers that limit, and never raises it. Only for callers within the node.
        #[doc(hidden)]
        #[serde(skip)]
        fee_budget: Box<Amount>,
        /// What earlier attempts at this channel may have cost, which counts against the limit.
        #[doc(hidden)]
        #[serde(skip)]
        fees_spent: Box<Amount>,
        idempotency_key: String,
    }
}

params! {
    CloseChannel {
        channel_id: ChannelId,
        ;
        /// Settle on chain, without anyone's help.
        force: bool,
        /// For a ledger: first close the payment channels that it funds.
        drain: bool,
        idempotency_key: String,
    }
}

params! {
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
}

params! {
    CreateVoucher {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        idempotency_key: String,
    }
}

params! {
    ReceiveVoucher {
        channel_id: ChannelId,
        #[serde(deserialize_with = "exact")]
        total: Amount,
        signature: Signature,
        ;
        /// How much of the total was paid for requests. Left out, all that it adds is plain.
        #[serde(default, deserialize_with = "exact_or_null")]
        prepaid: Amount,
        idempotency_key: String,
    }
}

params! {
    GetChannel { channel_id: ChannelId, ; }
}

params! {
    GetObjective { objective_id: ObjectiveId, ; }
}

params! {
    WaitObjective {
        objective_id: ObjectiveId,
        ;
        /// A minute by default.
        timeout_ms: u64,
    }
}

params! {
    CancelObjective { objective_id: ObjectiveId, ; idempotency_key: String, }
}

params! {
    /// One page of channels or objectives, by their kind of status `S`.
    List<S> {
        ;
        status: S,
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most.
        limit: usize,
    }
}

params! {
    Subscribe {
        ;
        /// Only this channel and its objectives.
        channel_id: ChannelId,
        /// Only the payments received with this reference.
        reference: String,
        /// Resume after the event with this `seq`.
        after: u64,
    }
}

impl<S> Default for List<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl Default for Subscribe {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Voucher> for ReceiveVoucher {
    fn from(voucher: Voucher) -> Self {
        let prepaid = Some(voucher.prepaid).filter(|prepaid| !prepaid.is_zero());
        Self { prepaid, ..Self::new(voucher.channel_id, voucher.total, voucher.signature) }
    }
}
