//! Spending a channel's credit, request by request, and payments that carry a reference.

use nitro_protocols::{Address, Amount, ChannelId, Hash, Signature, keccak};
use serde::{Deserialize, Serialize};

use super::{
    Timestamp,
    params::{exact, exact_or_null, params},
};

params! {
    /// A voucher on a channel that is named beside it.
    SignedTotal {
        #[serde(deserialize_with = "exact")]
        total: Amount,
        signature: Signature,
        ;
    }
}

params! {
    /// The payer's signed word that one request may cost up to `limit`.
    Proof {
        /// Any text that says what is asked for.
        request: String,
        #[serde(deserialize_with = "exact")]
        limit: Amount,
        /// When the payee issued the challenge that this answers.
        issued_at: Timestamp,
        signature: Signature,
        ;
    }
}

impl Proof {
    /// Everything else that a node signs starts with a channel id, a state's hash or another tag,
    /// so whoever chooses the request cannot make this one of those.
    pub(crate) fn hash(&self, channel: ChannelId, request_id: &str) -> Hash {
        let words = [
            keccak(b"nitro request 1"),
            channel.to_word(),
            self.limit.to_word(),
            Amount::from(self.issued_at.0).to_word(),
            keccak(request_id.as_bytes()),
            keccak(self.request.as_bytes()),
        ];
        keccak(words.map(|word| word.0).as_flattened())
    }
}

params! {
    Charge {
        channel_id: ChannelId,
        request_id: String,
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        /// What `amount` is in. The native asset by default.
        asset: Address,
        /// Counted first, in the same commit. What it adds is credit.
        voucher: SignedTotal,
        proof: Proof,
        /// A random text for this attempt. A close then waits a moment for [`FinishCharge`].
        hold: String,
        idempotency_key: String,
    }
}

params! {
    /// The final cost of a request that was charged under `hold`, or may have been.
    FinishCharge {
        channel_id: ChannelId,
        request_id: String,
        hold: String,
        /// From zero up to what was charged.
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        ;
        idempotency_key: String,
    }
}

params! {
    Refund {
        channel_id: ChannelId,
        request_id: String,
        ;
        /// The whole charge by default.
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        idempotency_key: String,
    }
}

params! {
    SignRequest {
        channel_id: ChannelId,
        /// The most that the payee may charge.
        #[serde(deserialize_with = "exact")]
        amount: Amount,
        request: String,
        issued_at: Timestamp,
        ;
        /// The most that this call may add to what has been paid.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_pay: Amount,
        /// The id of a request that the payee refused, whose payment is used again.
        replaces: String,
        /// What the payee says has been spent.
        #[serde(default, deserialize_with = "exact_or_null")]
        spent: Amount,
        /// What the payee says the refused request lacked.
        #[serde(default, deserialize_with = "exact_or_null")]
        shortfall: Amount,
        idempotency_key: String,
    }
}

params! {
    /// A request to pay for, and the 402 that it got.
    Authorize {
        /// The value of `WWW-Authenticate`.
        challenge: String,
        method: String,
        url: String,
        /// The most that the request may cost.
        #[serde(deserialize_with = "exact")]
        max_price: Amount,
        ;
        /// The most that this call may add to what has been paid.
        #[serde(default, deserialize_with = "exact_or_null")]
        max_pay: Amount,
        asset: Address,
        payee: Address,
        /// Of the body, as `sha-256=:BASE64:`.
        digest: String,
        /// At a price per byte, how many to pay for.
        bytes: u64,
        /// The id of the request that this one tops up.
        extends: String,
        /// The authorization that this challenge refused.
        replaces: String,
        /// The authorization last used for the same URL, before a top-up or a redirect.
        follows: String,
        /// The size of a new channel.
        #[serde(default, deserialize_with = "exact_or_null")]
        deposit: Amount,
        /// The most that this call may pay with hubs' fees for a new channel. `maxPay` by default.
        #[serde(default, deserialize_with = "exact_or_null")]
        budget: Amount,
    }
}

params! {
    ListPayments {
        reference: String,
        ;
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most.
        limit: usize,
    }
}

/// A channel's credit just after a charge or a refund.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Credit {
    pub payer: Address,
    /// What was charged or refunded, or the final cost.
    pub amount: Amount,
    pub total: Amount,
    /// What requests have spent, and all plain payments.
    pub spent: Amount,
    /// `total` less `spent`.
    pub credit: Amount,
    /// An earlier call did it, and this one changed nothing.
    pub repeated: bool,
}

/// What the payee needs to charge a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SignedRequest {
    pub channel_id: ChannelId,
    pub request_id: String,
    /// What the call paid, beyond the credit that the channel had.
    pub added: Amount,
    pub voucher: SignedTotal,
    pub proof: Proof,
}

/// A payment that came with a reference, as its payee keeps it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Payment {
    /// The payer's text.
    pub reference: String,
    pub channel_id: ChannelId,
    pub payer: Address,
    pub asset: Address,
    pub amount: Amount,
    /// The channel's total with this payment.
    pub total: Amount,
    pub created_at: Timestamp,
    /// Of its event. A payment from store format 2 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
}
