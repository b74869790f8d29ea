//! The types of the journal, and of its totals.

use std::{fmt, str::FromStr};

use nitro_protocols::{Address, ChannelId, Hash};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Seconds, SignedAmount, Timestamp, schema};

named_enum! {
    /// What an entry of the journal records.
    EntryKind, "a kind of entry" {
        /// From the wallet into a ledger.
        Deposit,
        /// From a ledger to the wallet.
        Payout,
        Sent,
        Received,
        ChannelFeePaid,
        CapacityFeePaid,
        ChannelFeeEarned,
        CapacityFeeEarned,
        /// A difference between the journal and the ledgers.
        Adjustment,
        /// What money that was `Received` has paid for.
        Sale,
        /// A sale that x402 paid into the wallet.
        ExactSale,
        /// A sale's money that became credit again.
        Refund,
        /// A sale's money that a `Transfer` takes back.
        WalletRefund,
        /// What money that was `Sent` has paid for.
        Purchase,
        /// A purchase that x402 paid out of the wallet.
        ExactPurchase,
        Transfer,
        Gas,
    }
}

params! {
    #[derive(Default)]
    ListEntries {
        ;
        /// Only the entries from this time on, which is rounded up to a whole minute.
        since: Timestamp,
        /// Only the entries before this time, which is rounded up to a whole minute.
        until: Timestamp,
        /// The `next` of the page before.
        after: String,
        /// 100 by default, 1,000 at most.
        limit: usize,
    }

    #[derive(Default)]
    GetTotals {
        ;
        /// Rounded up to a whole minute. By default, the minute of the first entry.
        since: Timestamp,
        /// Rounded up to a whole minute, and excluded. By default, the end of this minute.
        until: Timestamp,
        /// Also split the period into parts of this length, in whole minutes. At most 400 parts.
        bucket: Seconds,
        /// How many paths and payers to name: 10 by default, 100 at most.
        top: usize,
    }
}

objects! {
    /// One movement, or several that are alike and in the same minute.
    #[derive(Debug)]
    Entry {
        /// Unique, and higher for each later entry.
        entry_id: u64,
        /// The time of its first movement.
        created_at: Timestamp,
        kind: EntryKind,
        asset: Address,
        /// Below zero, it undoes an earlier entry. An `Adjustment` below zero is a loss.
        amount: SignedAmount,
        /// How many sales or purchases it adds.
        count: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        channel_id: Option<ChannelId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        counterparty: Option<Address>,
        /// Of a sale or a refund.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        transaction: Option<Hash>,
    }

    /// A page of the journal.
    #[derive(Debug)]
    Journal {
        since: Timestamp,
        until: Timestamp,
        items: Vec<Entry>,
        next: Option<String>,
        /// For the whole period, as of this page. The last page's agree with all the pages' entries.
        balances: Vec<BookBalance>,
    }

    /// What the node had in its channels at the start and the end of a period.
    #[derive(Debug)]
    BookBalance {
        asset: Address,
        opening: SignedAmount,
        closing: SignedAmount,
    }

    #[derive(Debug)]
    Totals {
        since: Timestamp,
        until: Timestamp,
        /// The native asset first.
        assets: Vec<AssetTotals>,
    }

    #[derive(Debug)]
    AssetTotals {
        asset: Address,
        /// What the node had in its channels at `since`.
        opening: SignedAmount,
        /// What it had there at `until`.
        closing: SignedAmount,
        total: Flows,
        buckets: Vec<Bucket>,
        /// The highest first. A last row without a path has all the rest.
        sales_by_path: Vec<PathSales>,
        /// The highest first. A last row without a payer has all the rest.
        sales_by_payer: Vec<PayerSales>,
    }

    #[derive(Debug)]
    Bucket {
        start: Timestamp,
        total: Flows,
    }

    #[derive(Debug)]
    PathSales {
        path: Option<String>,
        sale_count: i64,
        sales: SignedAmount,
        refunds: SignedAmount,
    }

    #[derive(Debug)]
    PayerSales {
        payer: Option<Address>,
        sale_count: i64,
        sales: SignedAmount,
        refunds: SignedAmount,
    }
}

/// Declares [`Flows`] together with its subtraction, so that no field is left out of that.
macro_rules! flows {
    ($($(#[$($doc:tt)*])* $field:ident: $type:ty,)*) => {
        objects! {
            /// The sums of a period's entries, in one asset.
            #[derive(Debug, Default, Copy)]
            Flows { $($(#[$($doc)*])* $field: $type,)* }
        }

        impl std::ops::Sub for Flows {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self { $($field: self.$field - other.$field,)* }
            }
        }
    };
}

flows! {
    sent: SignedAmount,
    received: SignedAmount,
    /// Before refunds. A sale through a channel is also in `received`.
    sales: SignedAmount,
    sale_count: i64,
    refunds: SignedAmount,
    /// After refunds. A purchase through a channel is also in `sent`.
    purchases: SignedAmount,
    purchase_count: i64,
    /// The part of `sales` that was paid into the wallet.
    exact_sales: SignedAmount,
    /// The part of `purchases` that was paid out of the wallet.
    exact_purchases: SignedAmount,
    channel_fees_earned: SignedAmount,
    capacity_fees_earned: SignedAmount,
    channel_fees_paid: SignedAmount,
    capacity_fees_paid: SignedAmount,
    deposits: SignedAmount,
    payouts: SignedAmount,
    transfers: SignedAmount,
    gas: SignedAmount,
    /// The part of `gas` that was spent on channels.
    channel_gas: SignedAmount,
    adjustments: SignedAmount,
}

impl Flows {
    /// Adds an entry to the sums.
    pub fn count(&mut self, entry: &Entry) {
        use EntryKind::*;
        let (total, part) = match entry.kind {
            Deposit => (&mut self.deposits, None),
            Payout => (&mut self.payouts, None),
            Sent => (&mut self.sent, None),
            Received => (&mut self.received, None),
            ChannelFeePaid => (&mut self.channel_fees_paid, None),
            CapacityFeePaid => (&mut self.capacity_fees_paid, None),
            ChannelFeeEarned => (&mut self.channel_fees_earned, None),
            CapacityFeeEarned => (&mut self.capacity_fees_earned, None),
            Adjustment => (&mut self.adjustments, None),
            Sale => (&mut self.sales, None),
            ExactSale => (&mut self.sales, Some(&mut self.exact_sales)),
            Refund | WalletRefund => (&mut self.refunds, None),
            Purchase => (&mut self.purchases, None),
            ExactPurchase => (&mut self.purchases, Some(&mut self.exact_purchases)),
            Transfer => (&mut self.transfers, None),
            Gas => (&mut self.gas, entry.channel_id.and(Some(&mut self.channel_gas))),
        };
        [total].into_iter().chain(part).for_each(|sum| *sum += entry.amount);
        match entry.kind {
            Sale | ExactSale => self.sale_count += entry.count,
            Purchase | ExactPurchase => self.purchase_count += entry.count,
            _ => {}
        }
    }

    /// What they have added to the node's channels.
    pub fn channels_change(&self) -> SignedAmount {
        let earned = self.channel_fees_earned + self.capacity_fees_earned;
        let paid = self.channel_fees_paid + self.capacity_fees_paid;
        self.deposits - self.payouts + self.received - self.sent + earned - paid + self.adjustments
    }

    /// What they have added to the wallet, with its gas account.
    pub fn wallet_change(&self) -> SignedAmount {
        let spent = self.exact_purchases + self.transfers + self.gas;
        self.payouts - self.deposits + self.exact_sales - spent
    }
}

impl Entry {
    /// A movement that the journal has yet to number and date.
    #[doc(hidden)]
    pub fn new(kind: EntryKind, asset: Address, amount: SignedAmount) -> Self {
        let (entry_id, created_at, count) = Default::default();
        let (channel_id, counterparty, path, transaction) = Default::default();
        Self {
            entry_id,
            created_at,
            kind,
            asset,
            amount,
            count,
            channel_id,
            counterparty,
            path,
            transaction,
        }
    }
}
