//! A ledger channel: two neighbours' deposits, and the guarantees that they make from them.
//!
//! [`Ledger`] owns its signed states, and each submodule runs one of its protocols. It reaches
//! payment channels only through [`Funded`], and another ledger only during a withdrawal.

mod briefing;
mod capacity;
mod capacity_fee;
mod channel_fee;
mod defence;
mod defund;
mod evictions;
mod fund;
mod gas;
mod go_nitro;
mod loan;
mod receivable;
mod recovery;
mod related;
mod standing_order;
mod state;
mod stored;
#[cfg(test)]
mod tests;
mod top_up;
mod turnover;
mod update;
mod withdrawal;

use std::collections::BTreeMap;

pub(crate) use capacity::Funding;
pub use capacity::Unfit;
pub use channel_fee::ChannelFee;
pub use evictions::Eviction;
use loan::Loan;
pub(crate) use related::{Funded, Related};
use serde::{Deserialize, Serialize};
pub use standing_order::StandingOrder;
use state::{Guarantees, LedgerState};
use top_up::TopUps;
pub use top_up::{Deposit, SaleTerms};
pub use turnover::Turnover;
use turnover::Unopened;
use update::Pending;
use withdrawal::{Pause, Predecessor, Successor};

use crate::{
    amount::Amount,
    common::{Context, Lifecycle, Plan, Receipt, SignatureSet, Watch},
    dialect::Dialect,
    ids::{Address, ChannelId},
    message::{Message, Recovery, Signed},
    outcome::Outcome,
    state::{FixedPart, VariablePart},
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
    pub(crate) life: Lifecycle,
    /// What each party deposits.
    pub(crate) shares: [Amount; 2],
    /// The guarantees that a successor takes over from its predecessor, in turn 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    carried: Guarantees,
    /// What the leader pays for the follower's deposit, in turn 1.
    #[serde(default, skip_serializing_if = "Amount::is_nothing")]
    capacity_fee: Amount,
    /// What our operator has agreed to pay the peer for each payment channel through it.
    #[serde(default, skip_serializing_if = "ChannelFee::is_free")]
    accepted_fee: ChannelFee,
    /// The newest state that both have signed, or turn 0 while it lacks a signature.
    #[serde(rename = "book")]
    pub(crate) state: LedgerState,
    pub(crate) signatures: SignatureSet,
    /// The signatures on turn 1.
    funded: SignatureSet,
    /// The update that we have proposed. The follower may have countersigned it in private.
    pub(crate) pending: Option<Pending>,
    /// Guarantees whose turn 0 we have signed, and which are not in the state yet.
    pub(crate) reserved: Guarantees,
    /// The fee that comes with each guarantee, reserved or in the state, that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fees: BTreeMap<ChannelId, Amount>,
    #[serde(default, skip_serializing_if = "TopUps::is_unused")]
    top_ups: TopUps,
    #[serde(default, skip_serializing_if = "Loan::is_unused")]
    loan: Loan,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standing_order: Option<StandingOrder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    predecessor: Option<Predecessor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    successor: Option<Successor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pause: Option<Pause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    evictions: Vec<Eviction>,
    /// The signatures on the final state, which has the balances of `state`.
    #[serde(rename = "finale")]
    pub(crate) final_signatures: SignatureSet,
    /// A deposit of ours may have been sent, and its money has not come back.
    pub(crate) deposited: bool,
    #[serde(default, skip_serializing_if = "Unopened::is_blank")]
    unopened: Unopened,
    /// The peer knows that opening has been given up, so we need send no abort.
    abort_told: bool,
    /// This node asked for the close, so it submits the final state and pays the gas.
    pub(crate) asked_to_close: bool,
    /// A payout to both parties has reverted, so we take only our own share.
    pub(crate) payout_refused: bool,
    #[serde(default, skip_serializing_if = "Watch::is_untouched")]
    pub(crate) watch: Watch,
    /// The finalised outcome, as it stood before any of it was paid out.
    #[serde(rename = "settled")]
    pub(crate) finalized_state: Option<LedgerState>,
    /// The guarantees that a state seen only on chain has removed. They stand until that state is
    /// confirmed, since a reorganisation could let the state before it finalise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed_on_chain: Vec<ChannelId>,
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

    pub fn life(&self) -> &Lifecycle {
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

    /// The balances that the chain has finalised, or before that those of the last co-signed state.
    pub fn balances(&self) -> Balances {
        let ledger_state = self.finalized_state.as_ref().unwrap_or(&self.state);
        let mut balances = ledger_state.balances;
        // An old state pays a deposit to the depositor of the top-up that it announces.
        if let Some((announced, landed)) =
            ledger_state.top_up.zip(self.state.top_up).filter(|_| self.is_top_up_stranded())
        {
            // A payout zeroes the allocation.
            let most = Some(announced.amount).filter(|it| !it.is_zero()).unwrap_or(landed.amount);
            let balance = &mut balances[announced.depositor()];
            *balance = balance.saturating_add(most.min(landed.amount));
        }
        Balances {
            mine: balances[self.me],
            theirs: balances[self.peer()],
            locked: ledger_state.locked(),
        }
    }

    pub(crate) fn is_sound(&self) -> bool {
        let sets = [&self.signatures, &self.funded, &self.final_signatures];
        self.fixed.participants.len() == 2
            && self.me < 2
            && sets.iter().all(|set| set.len() == 2)
            && self.state.turn < 1 << 48
    }

    fn peer(&self) -> usize {
        1 - self.me
    }

    pub(crate) fn variable_part(&self, ledger_state: &LedgerState) -> VariablePart {
        let state = ledger_state.variable_part(&self.fixed, self.asset);
        if !self.is_go_nitro() {
            return state;
        }
        VariablePart { outcome: state.outcome.with_guarantees_last(), ..state }
    }

    /// Reads an outcome back, if it has exactly the layout that we would give it.
    pub(crate) fn read(&self, turn: u64, outcome: &Outcome) -> Option<LedgerState> {
        let native =
            if self.is_go_nitro() { &outcome.clone().with_guarantees_first() } else { outcome };
        let ledger_state = LedgerState::read(&self.fixed, self.asset, turn, native);
        ledger_state.filter(|ledger_state| self.variable_part(ledger_state).outcome == *outcome)
    }

    /// `set` with our signature on `state` added. The signature is sent to the peer.
    fn sign_and_send(
        &self,
        ctx: &mut Context,
        set: &SignatureSet,
        state: VariablePart,
    ) -> SignatureSet {
        let mut set = set.clone();
        set.sign(self.me, &ctx.signer, self.id, &state);
        let state = set.signed(state, self.me..self.me + 1);
        ctx.send(self.counterparty(), Message::Signatures { channel: self.id, state });
        set
    }

    /// Whether both have signed the current state, so that the adjudicator would take our
    /// challenge.
    fn can_challenge(&self) -> bool {
        self.signatures.unanimous(self.variable_part(&self.state)).is_some()
    }

    /// Every state is derived from turn 0, so a new one discards all signatures.
    fn set_opening(&mut self, opening: LedgerState) {
        if opening != self.opening(0) {
            (self.shares, self.carried) = (opening.balances, opening.guarantees.clone());
            self.state = opening;
            [self.signatures, self.funded, self.final_signatures] = [2; 3].map(SignatureSet::new);
        }
    }

    /// `set` with the peer's signature added, if the peer signed the state that we expect.
    fn with_peer(
        &self,
        set: &SignatureSet,
        signed: &Signed,
        state: &VariablePart,
    ) -> Result<SignatureSet, String> {
        signed.state.must_be(state)?;
        let (mut set, peer) = (set.clone(), self.peer());
        set.absorb(&self.fixed, state.hash(self.id), &signed.signatures, peer..peer + 1)?;
        if set.has(peer) { Ok(set) } else { Err("the sender's signature is missing".into()) }
    }

    pub(crate) fn receive(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        message: &Message,
    ) -> Receipt {
        match message {
            Message::Signatures { state, .. } if state.state.is_final => self.receive_final(state),
            Message::Signatures { state, .. } => self.receive_opening(state).into(),
            Message::Update(update) => self.receive_update(ctx, others, update),
            Message::Countersign { turn, signature, .. } => {
                self.receive_countersign(ctx, others, *turn, *signature)
            }
            Message::TopUp { id, body, .. } => self.receive_top_up(ctx, *id, body),
            Message::Pause { successor, .. } => self.receive_pause(ctx, *successor),
            Message::Paused { successor, .. } => {
                self.receive_paused(*successor);
                Receipt::Taken
            }
            Message::Abort { reason, released, .. } => {
                // The peer will never use the ledger, and sends no final state if it has used force.
                if self.life.has_opened() && self.state.turn <= 1 && !self.life.phase.has_ended() {
                    self.life.want_close();
                }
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
            | Message::Close { .. }
            | Message::CashOut { .. }
            | Message::CashOutAccepted { .. }
            | Message::MakeRoom { .. }
            | Message::CloseRequest { .. } => {
                Receipt::refused("a ledger channel takes no such message")
            }
        }
    }

    pub(crate) fn refused(&mut self, ctx: &Context, reason: &str) {
        // Once the handover is signed, the carried guarantees can be removed only in this ledger.
        if self.life.is_opening() && !(self.carries() && self.is_committed()) {
            self.life.abort(ctx, reason);
            // A successor's leader must still send its own abort, because only that releases the
            // follower.
            self.abort_told = self.predecessor.is_none() || !self.leads();
        }
    }

    pub(crate) fn crank(&mut self, ctx: &mut Context, others: &mut dyn Related) -> Plan {
        debug_assert!(self.signatures_fit(), "a state of {} changed under its signatures", self.id);
        let mut plan = Plan::default();
        let phase = self.life.phase;
        let has_finalized = self.watch.advance(ctx.times);
        if has_finalized {
            self.note_finalized_state(&[]);
        }
        if self.rejoin_predecessor(ctx, others) {
            return self.await_predecessors_peer(ctx);
        }
        self.recover(ctx, others, &mut plan);
        self.follow_predecessor(ctx, others, &mut plan);
        if self.life.is_opening() {
            if !self.life.is_stale() || (self.must_open() && !self.life.is_behind()) {
                self.fund(ctx, others, &mut plan);
                self.follow_predecessor(ctx, others, &mut plan);
            } else if self.carries() {
                self.awaits_predecessor(&mut plan);
            }
            if self.life.aborted.is_none() {
                return plan;
            }
            plan = Plan { wake_at: plan.wake_at, ..Plan::default() };
        }
        self.collect_capacity_fee(ctx);
        self.drop_abandoned(ctx, others);
        self.free_if_idle(ctx, others, &mut plan);
        self.pursue_top_up(ctx, &mut plan);
        self.keep_standing_order(ctx, others, &mut plan);
        self.prepare(ctx, others, &mut plan);
        self.keep_pause(ctx, others, &mut plan);
        self.propose_update(ctx, others);
        self.note_overdue_handover(ctx, others, &mut plan);
        self.defund(ctx, others, &mut plan);
        self.defend(ctx, others, &mut plan);
        let end = self.end(ctx, &mut plan).filter(|_| self.may_end(ctx, &mut plan));
        let end = end.filter(|_| !self.awaits_successors_reading(others));
        self.life.advance(end);
        self.note_unopened(&[]);
        let concerns_targets = self.life.disputed.is_some() || self.successor.is_some();
        if concerns_targets && (has_finalized || phase != self.life.phase) {
            self.wake_targets(ctx);
        }
        ctx.woken.extend(self.successor().filter(|_| !phase.has_ended()));
        plan.dormant = self.life.phase.has_ended() && !self.has_stake() && plan.question.is_none();
        plan
    }
}
