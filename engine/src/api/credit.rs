//! The types of the calls that pay and charge for requests, and of payments with a reference.

use nitro_protocols::{Address, Amount, ChannelId, Hash, Signature, keccak};

use super::{
    Timestamp,
    params::{exact, exact_or_null},
    schema,
};

params! {
    /// A voucher without its channel id, which the enclosing object has.
    SignedTotal {
        #[serde(deserialize_with = "exact")]
        total: Amount,
        signature: Signature,
        ;
    }

    /// The payer's signed consent to a charge of up to `limit` for one request.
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
    /// What the payer signs. The leading tag keeps it apart from every other thing that a node
    /// signs, so a seller who chooses the request's text cannot obtain a voucher or a state.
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
        /// The asset of `amount`. The native asset by default.
        asset: Address,
        /// A voucher to count first, in the same commit. What it adds becomes credit.
        voucher: SignedTotal,
        proof: Proof,
        /// A random name for this attempt, which makes the charge provisional. A close of the channel
        /// then waits a moment for `nitro_finishCharge`.
        hold: String,
        /// With `hold`: `amount` is only the most that the request can cost. The node then does not
        /// cash the channel out meanwhile, and charges nothing if no cost is stated within an hour.
        up_to: bool,
        /// The request's HTTP method, for the record of sales.
        method: String,
        /// The request's path, for the record of sales.
        path: String,
        /// The `saleId` of the sale that this charge adds to, as a top-up does.
        part_of: u64,
        idempotency_key: String,
    }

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

    Refund {
        channel_id: ChannelId,
        request_id: String,
        ;
        /// The whole charge by default.
        #[serde(default, deserialize_with = "exact_or_null")]
        amount: Amount,
        idempotency_key: String,
    }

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
        /// The request's HTTP method, for the record of purchases.
        method: String,
        /// The request's URL, for that record and for a token's list of hosts.
        url: String,
        /// The `purchaseId` of the purchase that this adds to, as a top-up does.
        part_of: u64,
        /// The most that the purchase may come to with its top-ups, for a token's cap and approvals.
        #[serde(default, deserialize_with = "exact_or_null")]
        up_to: Amount,
        idempotency_key: String,
    }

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
        /// The native asset by default.
        asset: Address,
        /// Pay nobody else.
        payee: Address,
        /// The hash of the request's body, as `sha-256=:BASE64:`.
        digest: String,
        /// At a price per byte, how many bytes to pay for.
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
        /// The most that this call may pay, including hubs' fees for a new channel. `maxPay` by
        /// default.
        #[serde(default, deserialize_with = "exact_or_null")]
        budget: Amount,
        /// Keep to the node's default limit on fees, even if `budget` is above `maxPay`.
        default_fee: bool,
    }

    ListPayments {
        reference: String,
        ;
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most.
        limit: usize,
    }
}

objects! {
    /// A channel's credit just after a charge or a refund.
    #[derive(Debug, Copy)]
    Credit {
        payer: Address,
        /// What was charged or refunded, or the final cost.
        amount: Amount,
        total: Amount,
        /// The part of `total` that is used: what requests have spent, plus all plain payments.
        spent: Amount,
        /// `total` less `spent`.
        credit: Amount,
        /// An earlier call made this charge or refund, and this call changed nothing.
        repeated: bool,
        /// The sale that a new charge belongs to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sale_id: Option<u64>,
    }

    /// What the payee needs to charge a request.
    #[derive(Debug)]
    SignedRequest {
        channel_id: ChannelId,
        request_id: String,
        /// What the call paid, beyond the credit that the channel had.
        added: Amount,
        voucher: SignedTotal,
        proof: Proof,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        purchase_id: Option<u64>,
    }

    /// A payment that came with a reference, as its payee keeps it.
    #[derive(Debug)]
    Payment {
        /// Free text, chosen by the payer.
        reference: String,
        channel_id: ChannelId,
        payer: Address,
        asset: Address,
        amount: Amount,
        /// The channel's total with this payment.
        total: Amount,
        created_at: Timestamp,
        /// The `seq` of its event. A payment recorded in store format 2 has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seq: Option<u64>,
    }

    /// The answer to a 402.
    #[derive(Debug)]
    Authorized {
        /// The value of the `Authorization` header, good for one request.
        authorization: String,
        channel_id: ChannelId,
        request_id: String,
        /// The most that the seller may charge.
        amount: Amount,
        /// What the call paid, beyond the credit that the channel had.
        added: Amount,
        /// What the call paid hubs for a new channel, on top of `added`.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        fee: Amount,
        /// What came back of the authorization in `replaces`, because its channel has closed without
        /// charging it. The call may spend this on top of `maxPay` and `budget`.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        voided: Amount,
        /// The price of each byte, rounded up. Zero for a price per request.
        per_byte: Amount,
        /// The price of `unitBytes` bytes. A whole response's cost is rounded up once.
        per_unit: Amount,
        unit_bytes: u64,
    }
}

impl Authorized {
    #[doc(hidden)]
    pub fn new(
        authorization: String,
        signed: SignedRequest,
        fee: Amount,
        voided: Amount,
        (per_unit, unit_bytes): (Amount, u64),
    ) -> Self {
        let SignedRequest { channel_id, request_id, added, proof, .. } = signed;
        let amount = proof.limit;
        let per_byte = per_unit.times_ratio_up(1.into(), unit_bytes.into());
        Self {
            authorization,
            channel_id,
            request_id,
            amount,
            added,
            fee,
            voided,
            per_byte,
            per_unit,
            unit_bytes,
        }
    }
}
