//! A channel as it is stored, and what is known of it only while it is in memory.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Hash, Millis, Phase, Plan, Question,
    adjudicator::{Call, Logged},
};
use serde::{Deserialize, Serialize};

use super::{usage::Usage, views::Published};
use crate::core::dedup::Requests;

const MAX_REFUSED_REFERENCES: usize = 1024;

/// A channel as it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) channel: Channel,
    pub(crate) updated_at: Millis,
    /// When its closing objective began.
    pub(crate) closing_at: Option<Millis>,
    /// Only in store format 2, and moved into the channel when it is read: what requests and
    /// references had spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) spent: Option<Amount>,
    #[serde(default, skip_serializing_if = "Requests::is_unused")]
    pub(crate) requests: Requests,
    /// What each token with a spending limit has spent in the channel, by the hash of the token.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) usage: BTreeMap<Hash, Usage>,
    /// The totals of our latest payments whose reference the payee refused.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) refused: BTreeSet<Amount>,
    /// The token that opened it, and how much of its limit is held for the hubs' fees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fee_debit: Option<(Hash, Amount)>,
    /// The channels that the same call tried before this one, along other routes.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "forerunners")]
    pub(crate) earlier_attempts: Vec<ChannelId>,
}

#[derive(Debug)]
pub(crate) struct LoadedChannel {
    pub(crate) record: Record,
    /// What the store holds. Comparing with it decides what to write, so no change is missed.
    pub(crate) saved: Option<Record>,
    /// What subscribers were last told.
    pub(crate) published: Option<Published>,
    pub(crate) plan: Plan,
    /// What the chain client was last asked for.
    pub(crate) wanted: Option<(Call, Option<u64>)>,
    pub(crate) asked: Option<Question>,
    /// The deposits that this step was told of, and the last payouts. A withdrawal ends some steps
    /// after its payout.
    pub(crate) logged: Logged,
    /// Why the chain client could not send the wanted transaction.
    pub(crate) call_failure: Option<String>,
    /// How far the confirmed block was behind the newest at the last crank, in seconds.
    pub(crate) confirmation_lag: u64,
    /// The peer that the transport keeps within reach for this channel.
    pub(crate) reaching: Option<Address>,
    /// The highest total that the payee has acknowledged in this run.
    pub(crate) acknowledged: Amount,
    /// The totals of the payments whose reference the payee has not taken, and why it refused any.
    pub(crate) unconfirmed: BTreeMap<Amount, Option<String>>,
    /// Why the payee refused a voucher.
    pub(crate) voucher_refusal: Option<String>,
}

impl LoadedChannel {
    pub(crate) fn new(record: Record) -> Self {
        let refusal = |total: &Amount| (*total, Some("it did not take the reference".into()));
        Self {
            unconfirmed: record.refused.iter().map(refusal).collect(),
            record,
            saved: None,
            published: None,
            plan: Plan::default(),
            wanted: None,
            asked: None,
            logged: Logged::default(),
            call_failure: None,
            confirmation_lag: 0,
            reaching: None,
            acknowledged: Amount::ZERO,
            voucher_refusal: None,
        }
    }

    /// The refusal is stored, or a retry after a restart would be reported as confirmed although
    /// the payee took only the voucher.
    pub(super) fn note_refused_reference(&mut self, total: Amount, reason: String) {
        self.unconfirmed.insert(total, Some(reason));
        self.record.refused.insert(total);
        if self.record.refused.len() > MAX_REFUSED_REFERENCES {
            self.record.refused.pop_first();
        }
    }

    pub(crate) fn note_logs(&mut self, logged: &Logged) {
        self.logged.deposits.extend(&logged.deposits);
        if !logged.payouts.is_empty() {
            self.logged.payouts.clone_from(&logged.payouts);
        }
    }

    pub(crate) fn channel(&self) -> &Channel {
        &self.record.channel
    }

    pub(crate) fn phase(&self) -> Phase {
        self.channel().life().phase
    }
}
