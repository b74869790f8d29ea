//! Owns how far one top-up has got: the follower's agreement, the deposit, and any delay. It touches
//! nothing else.

use serde::{Deserialize, Serialize};

use crate::{
    adjudicator::SignedPart,
    amount::Amount,
    message::{Purchase, TopUpId, TopUpStep},
    state::Millis,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredTopUp", into = "StoredTopUp")]
pub(crate) struct TopUp {
    pub(crate) id: TopUpId,
    pub(crate) amount: Amount,
    /// Set if the party that asked for it buys it, and the other deposits.
    pub(crate) purchase: Option<Purchase>,
    agreement: Agreement,
    transaction: Transaction,
    delay: Delay,
    /// Why we gave up our own top-up.
    pub(super) given_up: Option<String>,
    pub(super) began_at: Option<Millis>,
    /// When we began to wait for the merge of our own deposit.
    pub(super) landed_at: Option<Millis>,
    /// The state that we record on chain before we deposit. It is kept so that the transaction
    /// stays the same while the ledger takes further updates.
    pub(super) checkpoint: Option<Box<SignedPart>>,
}

/// What the follower has bound itself to countersign.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Agreement {
    Nothing,
    Announcement,
    /// The announcement, and then this step.
    Then(TopUpStep),
}

/// What has become of the deposit. The peer's goes straight from `Unsent` to `Landed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Transaction {
    Unsent,
    /// We have asked the chain client to send it.
    Wanted,
    /// We have given up, and asked the chain client to cancel it.
    Recalling,
    /// It has landed or never will, and the next reading says which.
    Recalled,
    /// The store was restored while it was wanted. It may have been sent without a record, so it
    /// cannot be recalled, and the top-up is never dropped.
    Untraced,
    /// It has not landed, and never will.
    Over,
    /// The whole amount has been confirmed. The store has a flag for this.
    #[serde(skip)]
    Landed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Delay {
    OnTime,
    /// It has taken so long that a close or a withdrawal no longer waits for it.
    Overdue,
    /// It is overdue, and since the node started we have asked the leader for any pending step.
    LeaderAsked,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum TopUpEvent {
    /// The follower has agreed to the announcement.
    Agreed,
    /// The follower has agreed to merge or drop the top-up.
    Promised(TopUpStep),
    DepositWanted,
    RecallWanted,
    RecallDone,
    /// The store has been restored from guardians.
    Restored,
    /// The confirmed block has been read.
    ChainRead,
    Landed,
    TimedOut,
    LeaderAsked,
}

impl TopUp {
    pub(crate) fn new(id: TopUpId, amount: Amount, is_agreed: bool) -> Self {
        Self {
            id,
            amount,
            purchase: None,
            agreement: if is_agreed { Agreement::Announcement } else { Agreement::Nothing },
            transaction: Transaction::Unsent,
            delay: Delay::OnTime,
            given_up: None,
            began_at: None,
            landed_at: None,
            checkpoint: None,
        }
    }

    pub(crate) fn bought(self, purchase: Option<Purchase>) -> Self {
        Self { purchase, ..self }
    }

    /// Whether the leader is its depositor.
    pub(crate) fn is_by_leader(&self) -> bool {
        self.id.by_leader != self.purchase.is_some()
    }

    /// What the leader, or else the follower, pays when it is merged.
    pub(crate) fn fee_from(&self, leader: bool) -> Amount {
        self.purchase.filter(|_| self.id.by_leader == leader).map_or(Amount::ZERO, |it| it.fee)
    }

    pub(super) fn merging_step(&self) -> TopUpStep {
        self.purchase.map_or(TopUpStep::Merge, |it| TopUpStep::Sell { fee: it.fee })
    }

    /// The only way that a top-up moves on. An event that is repeated or out of turn does nothing.
    pub(crate) fn advance(&mut self, event: TopUpEvent) {
        use TopUpEvent as Event;
        let Self { agreement, transaction, delay, .. } = self;
        match (event, *agreement, *transaction, *delay) {
            (Event::Agreed, Agreement::Nothing, ..) => *agreement = Agreement::Announcement,
            (Event::Promised(step), Agreement::Announcement, ..) => {
                *agreement = Agreement::Then(step)
            }
            (Event::DepositWanted, _, Transaction::Unsent, _) => *transaction = Transaction::Wanted,
            (Event::RecallWanted, _, Transaction::Wanted, _) => {
                *transaction = Transaction::Recalling
            }
            (Event::RecallDone, _, Transaction::Recalling, _) => {
                *transaction = Transaction::Recalled
            }
            (Event::Restored, _, Transaction::Wanted | Transaction::Recalling, _) => {
                *transaction = Transaction::Untraced
            }
            (Event::ChainRead, _, Transaction::Recalled, _) => *transaction = Transaction::Over,
            (Event::Landed, ..) => *transaction = Transaction::Landed,
            (Event::TimedOut, .., Delay::OnTime) => *delay = Delay::Overdue,
            (Event::LeaderAsked, .., Delay::Overdue) => *delay = Delay::LeaderAsked,
            _ => {}
        }
    }

    pub(crate) fn is_agreed(&self) -> bool {
        self.agreement != Agreement::Nothing
    }

    /// The step after the announcement that the follower has bound itself to.
    pub(crate) fn promise(&self) -> Option<TopUpStep> {
        if let Agreement::Then(step) = self.agreement { Some(step) } else { None }
    }

    pub(super) fn transaction(&self) -> Transaction {
        self.transaction
    }

    pub(super) fn delay(&self) -> Delay {
        self.delay
    }

    pub(super) fn has_landed(&self) -> bool {
        self.transaction == Transaction::Landed
    }

    pub(super) fn may_yet_land(&self) -> bool {
        !matches!(self.transaction, Transaction::Unsent | Transaction::Over | Transaction::Landed)
    }

    pub(super) fn is_untraced(&self) -> bool {
        self.transaction == Transaction::Untraced
    }

    /// Whether we have given up our own top-up and its deposit can never land.
    pub(super) fn is_void(&self) -> bool {
        self.given_up.is_some()
            && matches!(self.transaction, Transaction::Unsent | Transaction::Over)
    }
}

/// A [`TopUp`] in the store's format.
#[derive(Serialize, Deserialize)]
struct StoredTopUp {
    id: TopUpId,
    amount: Amount,
    is_agreed: bool,
    promise: Option<TopUpStep>,
    has_landed: bool,
    landed_at: Option<Millis>,
    transaction: Transaction,
    given_up: Option<String>,
    #[serde(default)]
    began_at: Option<Millis>,
    #[serde(default)]
    is_overdue: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    purchase: Option<Purchase>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Box<SignedPart>>,
}

impl From<StoredTopUp> for TopUp {
    fn from(stored: StoredTopUp) -> Self {
        let mut top_up = Self {
            transaction: if stored.has_landed { Transaction::Landed } else { stored.transaction },
            delay: if stored.is_overdue { Delay::Overdue } else { Delay::OnTime },
            given_up: stored.given_up,
            purchase: stored.purchase,
            began_at: stored.began_at,
            landed_at: stored.landed_at,
            checkpoint: stored.checkpoint,
            ..Self::new(stored.id, stored.amount, stored.is_agreed)
        };
        if let Some(step) = stored.promise {
            top_up.advance(TopUpEvent::Promised(step));
        }
        top_up
    }
}

impl From<TopUp> for StoredTopUp {
    fn from(top_up: TopUp) -> Self {
        Self {
            id: top_up.id,
            amount: top_up.amount,
            is_agreed: top_up.is_agreed(),
            promise: top_up.promise(),
            has_landed: top_up.has_landed(),
            landed_at: top_up.landed_at,
            transaction: if top_up.has_landed() { Transaction::Over } else { top_up.transaction },
            given_up: top_up.given_up,
            purchase: top_up.purchase,
            checkpoint: top_up.checkpoint,
            began_at: top_up.began_at,
            is_overdue: top_up.delay != Delay::OnTime,
        }
    }
}
