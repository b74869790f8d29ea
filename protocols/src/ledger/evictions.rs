//! Owns a payer's list of evicted channels, each of which the hubs replace once without a fee. The
//! list only tells the payer what to ask for: each hub checks its own record.

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::{
    amount::Amount,
    ids::{Address, ChannelId},
};

const MOST_KEPT: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Eviction {
    pub channel: ChannelId,
    /// The hubs, and then the payee.
    pub path: Vec<Address>,
    /// What the channel had not paid.
    pub left: Amount,
}

impl Ledger {
    pub fn evictions(&self) -> &[Eviction] {
        &self.evictions
    }

    pub(crate) fn note_eviction(&mut self, eviction: Eviction) {
        self.evictions.drain(..self.evictions.len().saturating_sub(MOST_KEPT - 1));
        self.evictions.push(eviction);
    }

    pub(crate) fn forget_eviction(&mut self, channel: ChannelId) {
        self.evictions.retain(|eviction| eviction.channel != channel);
    }
}
