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

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stale {
    /// It signs nothing, and its payment channels wait.
    pub(crate) is_behind: bool,
    /// The operator has closed the channel with force, and accepts that our challenge may use an
    /// old state.
    pub(crate) is_forced: bool,
    inquiries: Vec<Inquiry>,
    last_round: u64,
    /// As a ledger's leader, it must move past the turn that it may have signed.
    pub(crate) must_renew: bool,
    /// The highest turn of a ledger that the peer says it has signed.
    pub(crate) peer_turn: u64,
    /// The payment channels that a ledger's peer has named and not yet shown.
    pub(crate) missing: BTreeSet<ChannelId>,
    /// What a payment channel's neighbours have said, the payer's side first.
    #[serde(rename = "stories")]
    pub(crate) summaries: [Option<HopSummary>; 2],
    /// The channel has refused a message that may rest on something that we forgot, so it asks
    /// again.
    #[serde(skip)]
    pub(crate) must_ask_again: bool,
    #[serde(skip)]
    retries: u8,
    #[serde(skip)]
    pub(crate) has_asked_missing: bool,
    /// When a payer that is about to close asked for its voucher once more.
    #[serde(skip)]
    pub(crate) asked_last_at: Option<Millis>,
}

/// An answer that is missing. Each run asks for it anew.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Inquiry {
    peer: Address,
    /// It tells the answer from one to an earlier question.
    round: u64,
    #[serde(skip)]
    is_asked: bool,
    #[serde(skip)]
    is_declined: bool,
}

impl Stale {
    /// Starts a new question to `peer`, in place of any earlier one. [`Stale::ask`] sends it.
    pub(crate) fn inquire(&mut self, ctx: &Context, peer: Address) {
        self.last_round = ctx.now.max(self.last_round.saturating_add(1));
        self.give_up(peer);
        let round = self.last_round;
        self.inquiries.push(Inquiry { peer, round, is_asked: false, is_declined: false });
    }

    pub(crate) fn ask(&mut self, ctx: &mut Context, channel: ChannelId, peer: Address) {
        let inquiry = self.inquiries.iter_mut().find(|open| open.peer == peer && !open.is_asked);
        if let Some(Inquiry { round, is_asked, .. }) = inquiry {
            *is_asked = true;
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
        let open = self.inquiries.iter_mut().filter(|open| open.peer == peer);
        open.for_each(|open| open.is_declined = true);
    }

    pub(crate) fn ask_again(&mut self) {
        for open in self.inquiries.iter_mut().filter(|open| open.is_declined) {
            (open.is_asked, open.is_declined) = (false, false);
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
        let is_declined = self.inquiries.iter().any(|open| open.is_declined);
        self.is_asking().then_some(Waiting::Answer { from, is_declined })
    }
}
