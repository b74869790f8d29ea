//! What a channel of either kind gives a guardian.

use super::{Channel, either};
use crate::{
    amount::Amount,
    brief::{Brief, Mark},
};

impl Channel {
    /// The mark of [`Channel::brief`]. It is cheap enough to ask for at every commit.
    pub fn mark(&self) -> Option<Mark> {
        either!(self, channel => channel.mark())
    }

    /// None if a guardian could do nothing for this node in the channel.
    pub fn brief(&self) -> Option<Brief> {
        either!(self, channel => channel.brief())
    }

    /// The most that this node could lose here while it is away, if its guardian holds `held`.
    pub fn uncovered(&self, held: Option<Mark>) -> Amount {
        either!(self, channel => channel.uncovered(held))
    }
}
