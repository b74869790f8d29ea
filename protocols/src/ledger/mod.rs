//! A ledger channel: two neighbours' deposits, and the guarantees that they make from them.

mod book;
mod capacity;
mod capacity_fee;
mod channel_fee;
mod defund;
mod fund;
mod go_nitro;
mod recover;
mod stored;
mod succession;
mod top_up;
mod update;

use std::collections::BTreeMap;

pub(crate) use book::{Book, Guarantees};
pub(crate) use capacity::Funding;
pub use capacity::{MAX_GUARANTEES, Unfit};
pub use channel_fee::ChannelFee;
use serde::{Deserialize, Serialize};
pub(crate) use succession::Handover;
use succession::{Predecessor, Successor};
pub use top_up::Deposit;
pub(crate) use top_up::TopUpStory;
use top_up::TopUps;
use update::Pending;

use crate::{
    Address, Amount, ChannelId, Channels, Context, Dialect, FixedPart, Life, Message, Outcome,
    Plan, Receipt, Recovery, Signed, VariablePart,
    channel::{Round, Watch},
};

/// Participant 0 is the leader: it proposes the ledger, deposits first and proposes every update.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Ledger {
    pub(crate) id: ChannelId,
    pub(crate) fixed: FixedPart,
    pub(crate) me: usize,
    pub(crate) asset: Address,
    #[serde(default, skip_serializing_if = "Dialect::is_native")]
    pub(crate) dialect: Dialect,
    pub(crate) life: Life,
    /// What each party deposits.
    pub(crate) shares: [Amount; 2],
    /// What the leader pays for the follower's deposit, in turn 1.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    capacity_fee: Amount,
    /// What our operator has agreed to pay the peer for each payment channel through it.
    #[serde(default, skip_serializing_if = "ChannelFee::is_free")]
    accepted_fee: ChannelFee,
    /// The newest state that both have signed, or turn 0 while it lacks a signature.
    pub(crate) book: Book,
    pub(crate) signatures: Round,
    /// The signatures on turn 1.
    funded: Round,
    /// The update that we have proposed. The follower may have countersigned it in private.
    pub(crate) pending: Option<Pending>,
    /// Guarantees whose turn 0 we have signed, and which are not in the book yet.
    pub(crate) reserved: Guarantees,
    /// The fee that comes with each guarantee, reserved or in the book, that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fees: BTreeMap<ChannelId, Amount>,
    #[serde(default, skip_serializing_if = "TopUps::is_unused")]
    top_ups: TopUps,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    predecessor: Option<Predecessor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    successor: Option<Successor>,
    /// The signatures on the final state that follows the book.
    pub(crate) finale: Round,
    /// A deposit of ours may have been sent, and its money has not come back.
    pub(crate) deposited: bool,
    abort_told: bool,
    /// The close is ours, so we pay its gas.
    pub(crate) asked_to_close: bool,
    /// A payout to both reverts, so we take only our own share.
    pub(crate) payout_refused: bool,
    #[serde(default, skip_serializing_if = "Watch::is_untouched")]
    pub(crate) watch: Watch,
    /// The finalised outcome, as it stood before any of it was paid out.
    pub(crate) settled: Option<Book>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Balances {
    pub mine: Amount,
    pub theirs: Amount,
    pub locked: Amount,
}

impl Ledger {
    pub fn id(&self) -> ChannelId {
        self.id
    }

    pub fn asset(&self) -> Address {
        self.asset
    }

    pub fn life(&self) -> &Life {
        &self.life
    }

    pub fn counterparty(&self) -> Address {
        self.fixed.participants[self.peer()]
    }

    pub fn leads(&self) -> bool {
        self.me == 0
    }

    /// What this node deposits.
    pub fn my_share(&self) -> Amount {
        self.shares[self.me]
    }

    /// By the chain once it has finalised the ledger, and by the last co-signed state before.
    pub fn balances(&self) -> Balances {
        let book = self.settled.as_ref().unwrap_or(&self.book);
        let mut balances = book.balances;
        if let Some(top_up) =
            book.top_up.and(self.book.top_up).filter(|_| self.is_top_up_stranded())
        {
            let balance = &mut balances[top_up.depositor()];
            *balance = balance.saturating_add(top_up.amount);
        }
        Balances { mine: balances[self.me], theirs: balances[self.peer()], locked: book.locked() }
    }

    pub(crate) fn is_sound(&self) -> bool {
        let rounds = [&self.signatures, &self.funded, &self.finale];
        self.fixed.participants.len() == 2
            && self.me < 2
            && rounds.iter().all(|round| round.len() == 2)
            && self.book.turn < 1 << 48
    }

    fn peer(&self) -> usize {
        1 - self.me
    }

    pub(crate) fn state(&self, book: &Book) -> VariablePart {
        let state = book.state(&self.fixed, self.asset);
        match self.dialect {
            Dialect::Native => state,
            Dialect::GoNitro => {
                VariablePart { outcome: state.outcome.with_guarantees_last(), ..state }
            }
        }
    }

    /// Reads an outcome back, if it has exactly the layout that we would give it.
    pub(crate) fn read(&self, turn: u64, outcome: &Outcome) -> Option<Book> {
        let native = match self.dialect {
            Dialect::Native => outcome,
            Dialect::GoNitro => &outcome.clone().with_guarantees_first(),
        };
        let book = Book::read(&self.fixed, self.asset, turn, native);
        book.filter(|book| self.state(book).outcome == *outcome)
    }

    /// `round` with our signature on `state` added. The signature is sent to the peer.
    fn sign_and_send(&self, ctx: &mut Context, round: &Round, state: VariablePart) -> Round {
        let mut round = round.clone();
        round.sign(self.me, &ctx.signer, self.id, &state);
        let state = round.signed(state, self.me..self.me + 1);
        ctx.send(self.counterparty(), Message::Signatures { channel: self.id, state });
        round
    }

    /// Whether we could leave with the book alone: the adjudicator would take it.
    fn has_way_out(&self) -> bool {
        self.signatures.unanimous(self.state(&self.book)).is_some()
    }

    /// Every state follows from the shares, so new shares void all signatures.
    fn set_shares(&mut self, shares: [Amount; 2]) {
        if shares != self.shares {
            (self.shares, self.book) = (shares, Book::opening(0, shares));
            [self.signatures, self.funded, self.finale] = [2; 3].map(Round::new);
        }
    }

    /// `round` with the peer's signature added, if the peer signed the state that we expect.
    fn with_peer(
        &self,
        round: &Round,
        signed: &Signed,
        state: &VariablePart,
    ) -> Result<Round, String> {
        signed.state.must_be(state)?;
        let (mut round, peer) = (round.clone(), self.peer());
        round.absorb(&self.fixed, state.hash(self.id), &signed.signatures, peer..peer + 1)?;
        if round.has(peer) { Ok(round) } else { Err("the sender's signature is missing".into()) }
    }

    pub(crate) fn receive(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        message: &Message,
    ) -> Receipt {
        match message {
            Message::Signatures { state, .. } if state.state.is_final => self.receive_final(state),
            Message::Signatures { state, .. } => self.receive_opening(state).into(),
            Message::Update(update) => self.receive_update(ctx, others, update),
            Message::Countersign { turn, signature, .. } => {
                self.receive_countersign(ctx, others, *turn, *signature)
            }
            Message::TopUp { id, word, .. } => self.receive_word(ctx, *id, word),
            Message::Abort { reason, released, .. } => {
                // An open ledger is closed by the final state that comes with this.
                self.refused(ctx, reason);
                if *released {
                    self.note_leader_gave_up();
                }
                Receipt::Taken
            }
            Message::Recovery(Recovery::Renew { turn, signature, .. }) => {
                self.receive_renewal(ctx, *turn, *signature)
            }
            Message::Propose { .. }
            | Message::Recovery(_)
            | Message::Succeed { .. }
            | Message::Priced { .. }
            | Message::Cleared { .. }
            | Message::Voucher(_)
            | Message::Referenced { .. }
            | Message::Billing { .. }
            | Message::CloseRequest { .. } => {
                Receipt::refused("a ledger channel takes no such message")
            }
        }
    }

    pub(crate) fn refused(&mut self, ctx: &Context, reason: &str) {
        if self.life.is_opening() {
            self.life.abort(ctx, reason);
            // A successor's follower is bound until its leader has said so too.
            self.abort_told = self.predecessor.is_none() || !self.leads();
        }
    }

    pub(crate) fn crank(&mut self, ctx: &mut Context, others: &mut dyn Channels) -> Plan {
        debug_assert!(self.signatures_fit(), "a state of {} changed under its signatures", self.id);
        let mut plan = Plan::default();
        let phase = self.life.phase;
        let time_told = self.watch.advance(ctx.times);
        if time_told {
            self.note_settlement(&[]);
        }
        if self.rejoin(ctx, others) {
            return self.await_predecessors_peer(ctx);
        }
        self.recover(ctx, others, &mut plan);
        self.follow_predecessor(ctx, others, &mut plan);
        if self.life.is_opening() {
            if !self.life.is_stale() {
                self.fund(ctx, &mut plan);
                self.follow_predecessor(ctx, others, &mut plan);
            }
            if self.life.aborted.is_none() {
                return plan;
            }
            plan = Plan { wake_at: plan.wake_at, ..Plan::default() };
        }
        self.settle_capacity_fee(ctx);
        self.drop_abandoned(ctx, others);
        self.pursue_top_up(ctx, &mut plan);
        self.propose_update(ctx, others);
        self.hand_over(ctx, &mut plan);
        self.defund(ctx, &mut plan);
        self.defend(ctx, others, &mut plan);
        let end = self.end(ctx, &mut plan).filter(|_| self.may_end(ctx, &mut plan));
        let end = end.filter(|_| !self.awaits_successors_reading(others));
        self.life.advance(end);
        if self.life.disputed.is_some() && (time_told || phase != self.life.phase) {
            self.wake_targets(ctx);
        }
        ctx.woken.extend(self.successor().filter(|_| !phase.has_ended()));
        plan.dormant = self.life.phase.has_ended() && !self.has_stake() && plan.question.is_none();
        plan
    }
}
