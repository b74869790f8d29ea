//! Owns the channel fee that this node accepted when it joined a hub. The fee is only recorded
//! here.

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::amount::Amount;

/// What a hub charges for each payment channel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelFee {
    pub flat: Amount,
    /// And this many millionths of the channel's size, rounded up.
    pub ppm: u32,
}

impl ChannelFee {
    pub fn for_channel_of(self, amount: Amount) -> Amount {
        self.flat.saturating_add(amount.millionths(self.ppm))
    }

    pub(super) fn is_free(&self) -> bool {
        *self == Self::default()
    }
}

impl Ledger {
    /// Records the peer's channel fee as accepted. It is never signed or sent.
    #[must_use]
    pub fn accepting(self, accepted_fee: ChannelFee) -> Self {
        Self { accepted_fee, ..self }
    }

    pub fn accepted_fee(&self) -> ChannelFee {
        self.accepted_fee
    }
}
