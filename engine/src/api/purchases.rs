//! The types of the record of what this node has bought.

use nitro_protocols::{Address, Amount, ChannelId};

use super::{SaleKind, Timestamp, params::exact, schema};

objects! {
    /// One request that this node has paid for.
    #[derive(Debug)]
    Purchase {
        /// Unique, and higher for each later purchase.
        purchase_id: u64,
        /// The same as in the seller's record of sales.
        request_id: String,
        kind: SaleKind,
        payee: Address,
        method: Option<String>,
        /// Without its query, which may hold a secret.
        url: Option<String>,
        asset: Address,
        /// What it has cost, after refunds and with its top-ups.
        amount: Amount,
        /// What hubs charged for the channel, if this was its first request.
        fee: Amount,
        /// Null for an `Exact` purchase.
        channel_id: Option<ChannelId>,
        /// The name of the token that paid. Null for `admin.token`.
        token: Option<String>,
        token_id: Option<String>,
        created_at: Timestamp,
    }

    /// An x402 `exact` payment. Anyone who has it can take it to the chain until it expires.
    #[derive(Debug)]
    ExactPayment {
        /// The value of the `PAYMENT-SIGNATURE` header. Send the same again if the answer is lost.
        payment: String,
        request_id: String,
        amount: Amount,
        payee: Address,
        expires_at: Timestamp,
    }
}

impl ExactPayment {
    #[doc(hidden)]
    pub fn new(payment: String, signed: &super::Authorization, payee: Address) -> Self {
        let expires_at = Timestamp(signed.valid_before.saturating_mul(1000));
        Self { payment, request_id: signed.request_id(), amount: signed.value, payee, expires_at }
    }
}

params! {
    /// A request to pay for from the wallet, and the x402 offer that it got.
    AuthorizeExact {
        /// The value of `PAYMENT-REQUIRED`.
        required: String,
        method: String,
        url: String,
        /// The most that the request may cost.
        #[serde(deserialize_with = "exact")]
        max_price: Amount,
        /// The only token to pay in.
        asset: Address,
        ;
        /// Pay nobody else.
        payee: Address,
    }

    #[derive(Default)]
    ListPurchases {
        ;
        /// Only the purchases from this time on.
        since: Timestamp,
        /// Only the purchases before this time.
        until: Timestamp,
        payee: Address,
        /// A token without the scope `read` always gets its own.
        token_id: String,
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most. A page may have fewer, or none, and still have a `next`.
        limit: usize,
    }
}
