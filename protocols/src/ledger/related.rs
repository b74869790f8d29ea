//! What a channel may see of the node's other channels. It owns nothing.
//!
//! A ledger reaches the payment channels that it funds only through [`Funded`], so this module
//! does not depend on `payment`.

use super::{Funding, Ledger};
use crate::{
    amount::Amount,
    common::{Context, Reading},
    ids::{Address, ChannelId},
    message::Change,
    state::Millis,
};

/// The node's other channels that are in memory. Whoever changes one through this trait also names
/// it to [`Context::wake`].
pub trait Related {
    /// When `peer` connected, if it is connected now.
    fn reachable_since(&self, peer: Address) -> Option<Millis>;

    fn ledger(&self, id: ChannelId) -> Option<&Ledger>;

    fn ledger_mut(&mut self, id: ChannelId) -> Option<&mut Ledger>;

    fn payment(&self, id: ChannelId) -> Option<&dyn Funded>;

    fn payment_mut(&mut self, id: ChannelId) -> Option<&mut dyn Funded>;
}

/// A payment channel, as a ledger that funds it sees it.
pub trait Funded {
    /// Whether a participant has given up opening the channel.
    fn is_aborted(&self) -> bool;

    /// What its guarantee in `ledger` holds for us, if the channel is closing.
    fn closing_stake(&self, ledger: ChannelId) -> Amount;

    /// What we have been paid in it as the payee, which its guarantee does not show yet.
    fn received(&self) -> Amount;

    fn give_up_opening(&mut self, ctx: &Context, reason: &str);

    /// What the chain's newest block shows of the channel.
    fn latest_reading(&self) -> &Reading;

    /// The change to its guarantee that we should propose, as the leader of `ledger`.
    fn wanted_change(&self, ledger: ChannelId, funding: Funding) -> Option<Change>;

    /// Whether we may countersign a change to its guarantee, as the follower of `ledger`.
    fn accepts(&self, ledger: ChannelId, change: &Change) -> bool;

    /// We have signed a change. With `cosigned`, so has the peer, and the ledger is undisputed.
    fn note_signed_change(&mut self, ledger: ChannelId, change: &Change, cosigned: bool);

    /// In go-nitro's dialect, sends the ledger's follower the signatures that justify a change.
    fn justify(&self, ctx: &mut Context, follower: Address, change: Change);

    /// A restored ledger has found that the guarantee changed, so the channel's record is old too.
    fn note_forgotten_change(&mut self, ctx: &Context);
}
