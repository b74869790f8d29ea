//! Owns how far a payment channel's guarantee has got with one neighbour. It touches nothing else.

use serde::{Deserialize, Serialize};

use crate::{
    amount::Amount,
    ids::{Address, ChannelId},
    ledger::Ledger,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    /// Toward the payer. On this hop we receive what is paid.
    Left,
    /// Toward the payee. On this hop the guarantee is our money.
    Right,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Left, Self::Right];
}

/// What we have signed of a hop's guarantee. Each amount is what its removal pays to the right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Unsigned,
    /// We have signed the guarantee.
    Added,
    /// We have signed its removal, and the peer may have.
    Removing(Amount),
    /// The chain has shown the peer's signature on the removal, in a dispute.
    RemovedOnChain(Amount),
    /// Both signed the removal while the ledger was undisputed.
    Removed(Amount),
}

/// What moves a hop to its next [`Stage`].
#[derive(Debug, Clone, Copy)]
pub(super) enum HopEvent {
    AdditionSigned,
    /// We sign a removal once, so a second such event means that the peer has signed it too.
    RemovalSigned(Amount),
    /// The removal is the ledger's undisputed state.
    RemovalCosigned(Amount),
    /// A reorganisation has undone the removal that the chain showed.
    RemovalLost,
}

/// The last abort that we sent the neighbour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AbortSent {
    No,
    Unreleased,
    Released,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredHop", into = "StoredHop")]
pub(super) struct Hop {
    pub(super) ledger: ChannelId,
    pub(super) peer: Address,
    /// We are the ledger's leader.
    pub(super) leads: bool,
    stage: Stage,
    pub(super) abort_sent: AbortSent,
    /// The neighbour has sent an abort with `released`.
    pub(super) peer_released: bool,
}

impl Hop {
    pub(super) fn new(ledger: &Ledger) -> Self {
        Self { ledger: ledger.id, leads: ledger.leads(), ..Self::unknown(ledger.counterparty()) }
    }

    /// A forgotten channel's hop, until the neighbour names its ledger.
    pub(super) fn unknown(peer: Address) -> Self {
        let (ledger, stage, abort_sent) = (ChannelId::ZERO, Stage::Unsigned, AbortSent::No);
        Self { ledger, peer, leads: true, stage, abort_sent, peer_released: false }
    }

    /// The guarantee has been carried into `successor`, whose leader may be the other party.
    pub(super) fn move_to(&mut self, successor: &Ledger) {
        (self.ledger, self.leads) = (successor.id, successor.leads());
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    /// The only way that the stage changes. It never goes back.
    pub(super) fn advance(&mut self, event: HopEvent) {
        self.stage = match (self.stage, event) {
            (Stage::Unsigned, HopEvent::AdditionSigned) => Stage::Added,
            (Stage::RemovedOnChain(paid), HopEvent::RemovalLost) => Stage::Removing(paid),
            (stage, HopEvent::AdditionSigned | HopEvent::RemovalLost) => stage,
            (_, HopEvent::RemovalCosigned(paid))
            | (Stage::Removed(_), HopEvent::RemovalSigned(paid)) => Stage::Removed(paid),
            (Stage::Unsigned | Stage::Added, HopEvent::RemovalSigned(paid)) => {
                Stage::Removing(paid)
            }
            (_, HopEvent::RemovalSigned(paid)) => Stage::RemovedOnChain(paid),
        };
    }

    /// Whether we have ever signed the guarantee.
    pub(super) fn was_added(&self) -> bool {
        self.stage != Stage::Unsigned
    }

    pub(super) fn is_removed(&self) -> bool {
        matches!(self.stage, Stage::Removed(_))
    }

    pub(super) fn is_unwound(&self) -> bool {
        self.stage == Stage::Removed(Amount::ZERO)
    }

    /// What the removal that we have signed pays.
    pub(super) fn removal(&self) -> Option<Amount> {
        match self.stage {
            Stage::Unsigned | Stage::Added => None,
            Stage::Removing(paid) | Stage::RemovedOnChain(paid) | Stage::Removed(paid) => {
                Some(paid)
            }
        }
    }

    /// What crossed this hop, once its guarantee is gone. Unless both signed a removal, the
    /// guarantee was reclaimed by the outcome `on_chain`.
    pub(super) fn paid(&self, on_chain: Option<Amount>) -> Amount {
        let on_chain = on_chain.filter(|_| matches!(self.stage, Stage::Added | Stage::Removing(_)));
        on_chain.or(self.removal()).unwrap_or_default()
    }
}

/// A [`Hop`] in the store's format.
#[derive(Serialize, Deserialize)]
struct StoredHop {
    ledger: ChannelId,
    peer: Address,
    leads: bool,
    added: bool,
    removal: Option<Amount>,
    removed: bool,
    #[serde(default)]
    removed_on_chain: bool,
    told: Option<bool>,
    peer_released: bool,
}

impl From<StoredHop> for Hop {
    fn from(stored: StoredHop) -> Self {
        let StoredHop { ledger, peer, leads, peer_released, .. } = stored;
        let stage = match stored.removal {
            Some(paid) if stored.removed => Stage::Removed(paid),
            Some(paid) if stored.removed_on_chain => Stage::RemovedOnChain(paid),
            Some(paid) => Stage::Removing(paid),
            None if stored.added => Stage::Added,
            None => Stage::Unsigned,
        };
        let abort_sent = match stored.told {
            None => AbortSent::No,
            Some(false) => AbortSent::Unreleased,
            Some(true) => AbortSent::Released,
        };
        Self { ledger, peer, leads, stage, abort_sent, peer_released }
    }
}

impl From<Hop> for StoredHop {
    fn from(hop: Hop) -> Self {
        Self {
            ledger: hop.ledger,
            peer: hop.peer,
            leads: hop.leads,
            added: hop.was_added(),
            removal: hop.removal(),
            removed: hop.is_removed(),
            removed_on_chain: matches!(hop.stage, Stage::RemovedOnChain(_)),
            told: (hop.abort_sent != AbortSent::No)
                .then_some(hop.abort_sent == AbortSent::Released),
            peer_released: hop.peer_released,
        }
    }
}
