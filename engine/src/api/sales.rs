//! The types of the record of sales, and of x402's `exact` payments.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, Amount, ChannelId, Hash, Signature, keccak};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Timestamp,
    params::{exact, exact_or_null},
    schema,
};

named_enum! {
    /// How a sale was paid.
    SaleKind, "a kind of sale" {
        /// Out of a payment channel's credit.
        Channel,
        /// By x402's `exact` scheme, on chain.
        Exact,
    }
}

named_enum! {
    SaleStatus, "a sale's status" {
        /// The request is being served, and its cost may still change.
        Held,
        /// Its authorization is on the way to the chain.
        Collecting,
        Paid,
        /// Its authorization has expired, or the payer has made it unpayable.
        Unpaid,
    }
}

objects! {
    /// One request that was paid for.
    #[derive(Debug)]
    Sale {
        /// Unique, and higher for each later sale.
        sale_id: u64,
        /// Chosen by the payer, so two sales may share one.
        request_id: String,
        kind: SaleKind,
        status: SaleStatus,
        payer: Address,
        method: Option<String>,
        path: Option<String>,
        asset: Address,
        /// What was kept after refunds. An `Exact` sale has zero until it is `Paid`.
        amount: Amount,
        refunded: Amount,
        created_at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        channel_id: Option<ChannelId>,
        /// The transaction that paid an `Exact` sale.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        transaction: Option<Hash>,
        /// In wei, what that transaction cost this node.
        #[serde(default, skip_serializing_if = "Amount::is_nothing")]
        gas_spent: Amount,
        /// The wallet's transfer that carried the last refund, if a channel could not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        transfer_id: Option<String>,
    }

    /// What a program needs in order to sell for this node.
    #[derive(Debug)]
    SellerTerms {
        /// A secret that never changes. Servers that sign their challenges with it accept each other's.
        challenge_key: Hash,
        /// The allowed tokens that implement EIP-3009.
        exact: Vec<ExactTerms>,
    }

    #[derive(Debug)]
    ExactTerms {
        asset: Address,
        /// The name in the token's EIP-712 domain.
        name: String,
        version: String,
        /// The lowest price that covers the gas to collect it now. Null while the node cannot tell.
        least_price: Option<Amount>,
    }

    #[derive(Debug)]
    Reservation {
        /// The id that the sale has, or will have.
        request_id: String,
    }

    /// A request that one paywall has received about another's response.
    #[derive(Debug)]
    Question {
        question_id: u64,
        text: String,
    }

    #[derive(Debug)]
    Answer {
        /// Null if no other paywall knows of that response.
        text: Option<String>,
    }
}

params! {
    #[derive(Default)]
    ListSales {
        ;
        /// Only the sales from this time on.
        since: Timestamp,
        /// Only the sales before this time.
        until: Timestamp,
        payer: Address,
        /// Only the sales whose path starts with this.
        path: String,
        request_id: String,
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most. A page may have fewer, or none, and still have a `next`.
        limit: usize,
    }

    GetSale { sale_id: u64, ; }

    RefundSale {
        sale_id: u64,
        ;
        /// How much of the sale is to have been refunded in all, which is safe to repeat. By
        /// default, the whole sale.
        #[serde(default, deserialize_with = "exact_or_null")]
        total: Amount,
    }

    /// A signed EIP-3009 `TransferWithAuthorization` that pays this node's address.
    Authorization {
        asset: Address,
        from: Address,
        #[serde(deserialize_with = "exact")]
        value: Amount,
        /// In Unix seconds.
        valid_after: u64,
        valid_before: u64,
        nonce: Hash,
        signature: Signature,
        ;
    }

    ReserveAuthorization {
        authorization: Authorization,
        /// A random name for this attempt.
        hold: String,
        ;
        /// Another facilitator will send the transaction, so the price need not cover gas.
        by_others: bool,
    }

    ReleaseAuthorization { request_id: String, hold: String, ; }

    StoreAuthorization {
        authorization: Authorization,
        /// The name under which it was reserved, or else a random one.
        hold: String,
        ;
        /// The request's HTTP method, for the record of sales.
        method: String,
        /// The request's path, for the record of sales.
        path: String,
        /// Another facilitator will send the transaction. The node steps in if that does not land.
        by_others: bool,
    }

    CollectAuthorization {
        sale_id: u64,
        ;
        /// How long to wait for a block. 20 s by default, and at most.
        wait_ms: u64,
    }

    AskPaywalls {
        /// The random name of the paywall that asks.
        paywall: String,
        text: String,
        ;
    }

    AwaitQuestions { paywall: String, ; }

    AnswerQuestion {
        paywall: String,
        question_id: u64,
        ;
        /// Left out by a paywall that does not know of the response.
        text: String,
    }
}

impl Authorization {
    /// The id of the sale that it pays for. The token accepts each payer's nonce once.
    pub fn request_id(&self) -> String {
        let hash = keccak(&[&self.asset.0[..], &self.from.0, &self.nonce.0].concat());
        format!("x{}", &hash.to_string()[2..34])
    }
}

impl Question {
    #[doc(hidden)]
    pub fn new(question_id: u64, text: String) -> Self {
        Self { question_id, text }
    }
}

impl Answer {
    #[doc(hidden)]
    pub fn new(text: Option<String>) -> Self {
        Self { text }
    }
}
