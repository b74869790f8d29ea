//! Ledger updates: the leader proposes a batch of changes and the follower countersigns it.
//!
//! One batch is in flight at a time, and holds only changes that the follower is bound to accept.
//!
//! This module owns the pending batch. It asks each payment channel which change it wants or
//! accepts, and tells it what has been signed.

use serde::{Deserialize, Serialize};

use super::{Ledger, LedgerState, Related};
use crate::{
    common::{Context, Receipt, SignatureSet},
    ids::{ChannelId, Signature},
    message::{Change, LedgerUpdate, Message, Recovery, TopUpStep},
    outcome::MAX_GUARANTEES,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    #[serde(rename = "book")]
    pub(crate) state: LedgerState,
    changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    top_up: Option<TopUpStep>,
    signature: Signature,
}

impl Pending {
    pub(super) fn renewal(next: LedgerState, signature: Signature) -> Self {
        Self { state: next, changes: Vec::new(), top_up: None, signature }
    }

    pub(super) fn is_renewal(&self) -> bool {
        self.changes.is_empty() && self.top_up.is_none()
    }

    pub(super) fn message(&self, ledger: ChannelId) -> Message {
        let (turn, changes, signature) = (self.state.turn, self.changes.clone(), self.signature);
        match self.is_renewal() {
            true => Message::Recovery(Recovery::Renew { ledger, turn, signature }),
            false => Message::Update(LedgerUpdate {
                ledger,
                turn,
                changes,
                top_up: self.top_up,
                signature,
            }),
        }
    }
}

impl Ledger {
    /// Whether the ledger takes no more updates. Once we have signed a final state or it is
    /// disputed, an older state could be finalised on chain, so an update would be worth nothing.
    pub(super) fn is_frozen(&self) -> bool {
        self.life.disputed.is_some()
            || self.life.aborted.is_some()
            || self.final_signatures.has(self.me)
    }

    pub(super) fn propose_update(&mut self, ctx: &mut Context, others: &mut dyn Related) {
        if !self.leads() || self.pending.is_some() || self.is_frozen() || ctx.blind {
            return;
        }
        if !self.is_current(ctx) || self.is_held_still() {
            return;
        }
        let wanted_change =
            |target| others.payment(target)?.wanted_change(self.id, self.funding(target));
        let mut changes: Vec<Change> = self.targets().filter_map(wanted_change).collect();
        let top_up = self.wanted_top_up_step();
        if changes.is_empty() && top_up.is_none() {
            return;
        }
        changes.sort_by_key(Change::target);
        if self.is_go_nitro() {
            changes.truncate(1);
            if let Some(payment) = others.payment(changes[0].target()) {
                payment.justify(ctx, self.counterparty(), changes[0]);
            }
        }
        // Reservations are checked against the state when they are made, so this holds.
        let Ok(next) = self.state.apply(&changes, top_up, &self.reserved) else { return };
        let signature = ctx.signer.sign(self.variable_part(&next).hash(self.id));
        self.tell_payments(ctx, others, &changes, false);
        let pending = Pending { state: next, changes, top_up, signature };
        ctx.send(self.counterparty(), pending.message(self.id));
        self.pending = Some(pending);
    }

    pub(super) fn receive_update(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        update: &LedgerUpdate,
    ) -> Receipt {
        if self.leads() {
            return Receipt::refused("only a ledger's leader proposes an update");
        }
        if update.turn <= self.state.turn {
            return Receipt::Taken;
        }
        if self.is_frozen() {
            return Receipt::refused("the ledger is closed or in dispute, and takes no update");
        }
        // A restored ledger can learn a later state from a checkpoint, without the signatures on turn 1.
        let is_funded = self.funded.has(self.me) || self.state.turn > 1;
        if !is_funded || update.changes.len() > MAX_GUARANTEES {
            return Receipt::refused("the ledger is not funded, or the update is too large");
        }
        if !self.life.has_opened() || update.turn > self.state.turn + 1 || ctx.blind {
            return Receipt::Early(self.id);
        }
        // The successor carries the state as it is, so an update would be lost or paid twice.
        if self.is_bound_to_successor() {
            return Receipt::Early(self.id);
        }
        let next = match self.state.apply(&update.changes, update.top_up, &self.reserved) {
            Ok(next) => next,
            Err(reason) => return Receipt::Refused(reason),
        };
        let accepts = |change: &&Change| {
            others.payment(change.target()).is_some_and(|payment| payment.accepts(self.id, change))
        };
        if let Some(change) = update.changes.iter().find(|change| !accepts(change)) {
            return Receipt::Early(change.target());
        }
        match update.top_up {
            Some(step) if self.accepts_top_up(step) => {}
            Some(TopUpStep::Announce { .. }) => {
                return Receipt::refused("no such top-up was agreed");
            }
            Some(_) => return Receipt::Early(self.id),
            None => {}
        }
        let hash = self.variable_part(&next).hash(self.id);
        if update.signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the update's signature is not the leader's on its result");
        }
        let signature = ctx.signer.sign(hash);
        let countersign = Message::Countersign { ledger: self.id, turn: next.turn, signature };
        ctx.send(self.counterparty(), countersign);
        self.note_receipts(&update.changes);
        self.move_to(
            ctx,
            next,
            SignatureSet::cosigned(self.id, hash, [update.signature, signature]),
        );
        self.tell_payments(ctx, others, &update.changes, true);
        Receipt::Taken
    }

    pub(super) fn receive_countersign(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        turn: u64,
        signature: Signature,
    ) -> Receipt {
        if turn <= self.state.turn || self.life.disputed.is_some() {
            return Receipt::Taken;
        }
        let Some(pending) = self.pending.as_ref().filter(|pending| pending.state.turn == turn)
        else {
            return Receipt::refused("no update was proposed for that turn");
        };
        // A hub relies on this update when it removes the guarantee on its other hop. While blind,
        // it cannot tell whether a challenge has made the update worthless.
        if ctx.blind {
            return Receipt::Early(self.id);
        }
        let hash = self.variable_part(&pending.state).hash(self.id);
        if signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the countersignature is not the follower's");
        }
        let signatures = SignatureSet::cosigned(self.id, hash, [pending.signature, signature]);
        self.adopt(ctx, others, pending.state.clone(), signatures);
        Receipt::Taken
    }

    /// Moves to a newer state that both have signed, however it reached us.
    pub(crate) fn adopt(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        next: LedgerState,
        signatures: SignatureSet,
    ) {
        let pending = self.pending.take_if(|pending| pending.state.turn <= next.turn);
        if let Some(pending) = pending.filter(|pending| pending.state == next) {
            self.note_receipts(&pending.changes);
            self.tell_payments(ctx, others, &pending.changes, self.life.disputed.is_none());
        }
        self.move_to(ctx, next, signatures);
    }

    pub(super) fn move_to(&mut self, ctx: &Context, next: LedgerState, signatures: SignatureSet) {
        self.reserved.retain(|target, _| !next.guarantees.contains_key(target));
        self.fees
            .retain(|id, _| next.guarantees.contains_key(id) || self.reserved.contains_key(id));
        // Signatures on the final state no longer fit, except from turn 0 to an equal turn 1: the
        // final state is turn 2 after either.
        if next.turn > 1 || next.balances != self.state.balances {
            self.final_signatures = SignatureSet::new(2);
        }
        if self.state.top_up.is_some() && next.top_up.is_none() {
            self.end_top_up(ctx, next.total() > self.state.total());
        }
        if next.guarantees != self.state.guarantees {
            self.note_use(ctx);
        }
        (self.state, self.signatures) = (next, signatures);
    }

    fn tell_payments(
        &self,
        ctx: &mut Context,
        others: &mut dyn Related,
        changes: &[Change],
        cosigned: bool,
    ) {
        for change in changes {
            if let Some(payment) = others.payment_mut(change.target()) {
                payment.note_signed_change(self.id, change, cosigned);
                ctx.wake(change.target());
            }
        }
    }
}
