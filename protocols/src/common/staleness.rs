//! Owns how far a channel from an old copy of the store has caught up, and the questions that it
//! has put to its peers. It sends only those questions.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Context, Waiting};
use crate::{
    ids::{Address, ChannelId},
    message::{HopSummary, Message, Recovery},
    state::Millis,
};

/// How often in one run a refused message makes a channel ask again.
const MAX_RETRIES: u8 = 8;

/// How far a channel's record can be trusted, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Freshness {
    /// Nothing suggests that the record is from an old copy of the store.
    Fresh,
    /// It is from an old copy, and the peers have shown what they hold. It can only be closed.
    CaughtUp,
    /// It has caught up with its neighbours, but a peer that has not answered may hold more.
    Unsure,
    /// It signs nothing, and the payment channels that it funds wait.
    Behind,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Behind,
    /// As a ledger's leader, it is behind until it has skipped a turn that it may have signed.
    MustRenew,
    CaughtUp,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum StaleEvent {
    /// The record may lack something, again or for the first time.
    FellBehind,
    /// The ledger's leader may have signed the next turn and forgotten it.
    TurnInDoubt,
    /// No forgotten turn can matter any more.
    TurnCleared,
    CaughtUp,
}

/// The recovery of a channel whose record came from an old copy of the store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredStale", into = "StoredStale")]
pub(crate) struct Stale {
    progress: Progress,
    /// The operator has closed the channel with force, and accepts that our challenge may use an
    /// old state.
    pub(crate) is_forced: bool,
    inquiries: Vec<Inquiry>,
    last_round: u64,
    /// The highest turn of a ledger that the peer says it has signed.
    pub(crate) peer_turn: u64,
    /// The payment channels that a ledger's peer has named and not yet shown.
    pub(crate) missing: BTreeSet<ChannelId>,
    /// What a payment channel's neighbours have said, the payer's side first.
    pub(crate) summaries: [Option<HopSummary>; 2],
    /// The channel has refused a message that may rest on something that we forgot.
    pub(crate) must_ask_again: bool,
    retries: u8,
    pub(crate) has_asked_missing: bool,
    /// When a payer that is about to close asked for its voucher once more.
    pub(crate) asked_last_at: Option<Millis>,
}

/// A question that a peer has not answered. It is sent again after each restart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Inquiry {
    peer: Address,
    /// The answer repeats it, which tells it from the answer to an earlier question.
    round: u64,
    #[serde(skip)]
    status: InquiryStatus,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum InquiryStatus {
    #[default]
    Unsent,
    Sent,
    Declined,
}

impl Stale {
    /// The only way that a stale channel's progress changes.
    pub(crate) fn advance(&mut self, event: StaleEvent) {
        self.progress = match (self.progress, event) {
            (_, StaleEvent::CaughtUp) => Progress::CaughtUp,
            (_, StaleEvent::TurnInDoubt) => Progress::MustRenew,
            (Progress::CaughtUp, StaleEvent::FellBehind)
            | (Progress::MustRenew, StaleEvent::TurnCleared) => Progress::Behind,
            (progress, _) => progress,
        };
    }

    pub(crate) fn freshness(&self) -> Freshness {
        match self.progress {
            Progress::Behind | Progress::MustRenew => Freshness::Behind,
            Progress::CaughtUp if self.is_asking() => Freshness::Unsure,
            Progress::CaughtUp => Freshness::CaughtUp,
        }
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.progress != Progress::CaughtUp
    }

    pub(crate) fn must_renew(&self) -> bool {
        self.progress == Progress::MustRenew
    }

    /// Starts a new question to `peer`, in place of any earlier one. [`Stale::ask`] sends it.
    pub(crate) fn inquire(&mut self, ctx: &Context, peer: Address) {
        self.last_round = ctx.now.max(self.last_round.saturating_add(1));
        self.give_up(peer);
        let round = self.last_round;
        self.inquiries.push(Inquiry { peer, round, status: InquiryStatus::Unsent });
    }

    pub(crate) fn ask(&mut self, ctx: &mut Context, channel: ChannelId, peer: Address) {
        let inquiry = self.inquiries.iter_mut().find(|open| open.peer == peer);
        if let Some(Inquiry { round, status: status @ InquiryStatus::Unsent, .. }) = inquiry {
            *status = InquiryStatus::Sent;
            ctx.send(peer, Message::Recovery(Recovery::Ask { channel, round: Some(*round) }));
        }
    }

    /// Ends the inquiry that this round belongs to, and says whether there was one.
    pub(crate) fn take_answer(&mut self, peer: Address, round: Option<u64>) -> bool {
        let count = self.inquiries.len();
        self.inquiries.retain(|open| open.peer != peer || Some(open.round) != round);
        self.inquiries.len() < count
    }

    pub(crate) fn decline(&mut self, peer: Address) {
        let open = self.inquiries.iter_mut().find(|open| open.peer == peer);
        if let Some(Inquiry { status: status @ InquiryStatus::Sent, .. }) = open {
            *status = InquiryStatus::Declined;
        }
    }

    pub(crate) fn ask_again(&mut self) {
        for open in self.inquiries.iter_mut().filter(|open| open.status == InquiryStatus::Declined)
        {
            open.status = InquiryStatus::Unsent;
        }
    }

    pub(crate) fn give_up(&mut self, peer: Address) {
        self.inquiries.retain(|open| open.peer != peer);
    }

    pub(crate) fn awaits(&self, peer: Address) -> bool {
        self.inquiries.iter().any(|open| open.peer == peer)
    }

    pub(crate) fn is_asking(&self) -> bool {
        !self.inquiries.is_empty()
    }

    /// Whether to ask again because of a refused message.
    pub(crate) fn take_retry(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.must_ask_again) && self.retries < MAX_RETRIES;
        self.retries += u8::from(is_due);
        is_due
    }

    pub(crate) fn waiting(&self) -> Option<Waiting> {
        let from = self.inquiries.iter().map(|open| open.peer).collect();
        let is_declined = self.inquiries.iter().any(|open| open.status == InquiryStatus::Declined);
        self.is_asking().then_some(Waiting::Answer { from, is_declined })
    }
}

/// The part of a [`Stale`] that outlasts a restart, in the store's format.
#[derive(Serialize, Deserialize)]
struct StoredStale {
    is_behind: bool,
    is_forced: bool,
    inquiries: Vec<Inquiry>,
    last_round: u64,
    must_renew: bool,
    peer_turn: u64,
    missing: BTreeSet<ChannelId>,
    #[serde(rename = "stories")]
    summaries: [Option<HopSummary>; 2],
}

impl From<StoredStale> for Stale {
    fn from(stored: StoredStale) -> Self {
        let progress = match (stored.is_behind, stored.must_renew) {
            (_, true) => Progress::MustRenew,
            (true, false) => Progress::Behind,
            (false, false) => Progress::CaughtUp,
        };
        let StoredStale { is_forced, inquiries, last_round, peer_turn, missing, summaries, .. } =
            stored;
        Self {
            progress,
            is_forced,
            inquiries,
            last_round,
            peer_turn,
            missing,
            summaries,
            ..Self::default()
        }
    }
}

impl From<Stale> for StoredStale {
    fn from(stale: Stale) -> Self {
        let (is_behind, must_renew) = (stale.is_behind(), stale.must_renew());
        let Stale { is_forced, inquiries, last_round, peer_turn, missing, summaries, .. } = stale;
        Self {
            is_behind,
            is_forced,
            inquiries,
            last_round,
            must_renew,
            peer_turn,
            missing,
            summaries,
        }
    }
}
