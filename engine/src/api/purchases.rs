//! The types of the record of what this node has bought.

use nitro_protocols::{Address, Amount, ChannelId};

use super::{Timestamp, schema};

objects! {
    /// One request that this node has paid for.
    #[derive(Debug)]
    Purchase {
        /// Unique, and higher for each later purchase.
        purchase_id: u64,
        /// The same as in the seller's record of sales.
        request_id: String,
        payee: Address,
        method: Option<String>,
        /// Without its query, which may hold a secret.
        url: Option<String>,
        asset: Address,
        /// What it has cost, after refunds and with its top-ups.
        amount: Amount,
        /// What hubs charged for the channel, if this was its first request.
        fee: Amount,
        channel_id: ChannelId,
        /// The name of the token that paid. Null for `admin.token`.
        token: Option<String>,
        token_id: Option<String>,
        created_at: Timestamp,
    }
}

params! {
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
