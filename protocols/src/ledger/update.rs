//! Ledger updates: the leader proposes a batch of changes and the follower countersigns it.
//!
//! One batch is in flight at a time, and holds only changes that the follower is bound to accept.

use serde::{Deserialize, Serialize};

use super::{Book, Ledger, MAX_GUARANTEES};
use crate::{
    Change, ChannelId, Channels, Context, LedgerUpdate, Message, Receipt, Recovery, Signature,
    TopUpStep, channel::Round,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) book: Book,
    changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    top_up: Option<TopUpStep>,
    signature: Signature,
}

impl Pending {
    pub(super) fn renewal(book: Book, signature: Signature) -> Self {
        Self { book, changes: Vec::new(), top_up: None, signature }
    }

    pub(super) fn is_renewal(&self) -> bool {
        self.changes.is_empty() && self.top_up.is_none()
    }

    pub(super) fn message(&self, ledger: ChannelId) -> Message {
        let (turn, changes, signature) = (self.book.turn, self.changes.clone(), self.signature);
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
    /// A final signature never expires, and a challenged state may finalise before a newer one
    /// reaches the chain. After either, an update would be worth nothing.
    pub(super) fn is_frozen(&self) -> bool {
        self.life.disputed.is_some() || self.life.aborted.is_some() || self.finale.has(self.me)
    }

    pub(super) fn propose_update(&mut self, ctx: &mut Context, others: &mut dyn Channels) {
        if !self.leads() || self.pending.is_some() || self.is_frozen() || ctx.blind {
            return;
        }
        if !self.is_current(ctx) {
            return;
        }
        let wish = |target| others.payment(target)?.wish(self.id, self.funding(target));
        let mut changes: Vec<Change> = self.targets().filter_map(wish).collect();
        let top_up = self.top_up_wish();
        if changes.is_empty() && top_up.is_none() {
            return;
        }
        changes.sort_by_key(Change::target);
        if !self.dialect.is_native() {
            changes.truncate(1);
            if let Some(payment) = others.payment(changes[0].target()) {
                payment.relay_grounds(ctx, self.counterparty(), changes[0]);
            }
        }
        // Reservations are checked against the book when they are made, so this holds.
        let Ok(book) = self.book.apply(&changes, top_up, &self.reserved) else { return };
        let signature = ctx.signer.sign(self.state(&book).hash(self.id));
        self.tell_payments(ctx, others, &changes, false);
        let pending = Pending { book, changes, top_up, signature };
        ctx.send(self.counterparty(), pending.message(self.id));
        self.pending = Some(pending);
    }

    pub(super) fn receive_update(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        update: &LedgerUpdate,
    ) -> Receipt {
        if self.leads() {
            return Receipt::refused("only a ledger's leader proposes an update");
        }
        if update.turn <= self.book.turn {
            return Receipt::Taken;
        }
        if self.is_frozen() {
            return Receipt::refused("the ledger is closed or in dispute, and takes no update");
        }
        if !self.funded.has(self.me) || update.changes.len() > MAX_GUARANTEES {
            return Receipt::refused("the ledger is not funded, or the update is too large");
        }
        if !self.life.has_opened() || update.turn > self.book.turn + 1 || ctx.blind {
            return Receipt::Early(self.id);
        }
        let book = match self.book.apply(&update.changes, update.top_up, &self.reserved) {
            Ok(book) => book,
            Err(reason) => return Receipt::Refused(reason),
        };
        let accepts = |change: &&Change| {
            others.payment(change.target()).is_some_and(|payment| payment.accepts(self.id, change))
        };
        if let Some(change) = update.changes.iter().find(|change| !accepts(change)) {
            return Receipt::Early(change.target());
        }
        match update.top_up {
            // The successor's shares leave the deposit out, so a merge would strand it there.
            Some(_) if self.is_bound_to_successor() => return Receipt::Early(self.id),
            Some(step) if self.accepts_top_up(step) => {}
            Some(TopUpStep::Announce { .. }) => {
                return Receipt::refused("no such top-up was agreed");
            }
            Some(_) => return Receipt::Early(self.id),
            None => {}
        }
        let hash = self.state(&book).hash(self.id);
        if update.signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the update's signature is not the leader's on its result");
        }
        let signature = ctx.signer.sign(hash);
        let countersign = Message::Countersign { ledger: self.id, turn: book.turn, signature };
        ctx.send(self.counterparty(), countersign);
        self.turn_page(ctx, book, Round::cosigned(self.id, hash, [update.signature, signature]));
        self.tell_payments(ctx, others, &update.changes, true);
        Receipt::Taken
    }

    pub(super) fn receive_countersign(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        turn: u64,
        signature: Signature,
    ) -> Receipt {
        if turn <= self.book.turn || self.life.disputed.is_some() {
            return Receipt::Taken;
        }
        let Some(pending) = self.pending.as_ref().filter(|pending| pending.book.turn == turn)
        else {
            return Receipt::refused("no update was proposed for that turn");
        };
        // A hub goes on to give up one guarantee on the strength of the other's removal.
        if ctx.blind {
            return Receipt::Early(self.id);
        }
        let hash = self.state(&pending.book).hash(self.id);
        if signature.recover(hash) != Some(self.counterparty()) {
            return Receipt::refused("the countersignature is not the follower's");
        }
        let signatures = Round::cosigned(self.id, hash, [pending.signature, signature]);
        self.adopt(ctx, others, pending.book.clone(), signatures);
        Receipt::Taken
    }

    /// Moves to a newer state that both have signed, however it reached us.
    pub(crate) fn adopt(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        book: Book,
        signatures: Round,
    ) {
        let pending = self.pending.take_if(|pending| pending.book.turn <= book.turn);
        if let Some(pending) = pending.filter(|pending| pending.book == book) {
            self.tell_payments(ctx, others, &pending.changes, self.life.disputed.is_none());
        }
        self.turn_page(ctx, book, signatures);
    }

    pub(super) fn turn_page(&mut self, ctx: &Context, book: Book, signatures: Round) {
        self.reserved.retain(|target, _| !book.guarantees.contains_key(target));
        self.fees
            .retain(|id, _| book.guarantees.contains_key(id) || self.reserved.contains_key(id));
        // The final state follows the book, and is turn 2 for both opening turns.
        if book.turn > 1 || book.balances != self.book.balances {
            self.finale = Round::new(2);
        }
        if self.book.top_up.is_some() && book.top_up.is_none() {
            self.end_top_up(ctx, book.total() > self.book.total());
        }
        (self.book, self.signatures) = (book, signatures);
    }

    fn tell_payments(
        &self,
        ctx: &mut Context,
        others: &mut dyn Channels,
        changes: &[Change],
        cosigned: bool,
    ) {
        for change in changes {
            if let Some(payment) = others.payment_mut(change.target()) {
                payment.signed(self.id, change, cosigned);
                ctx.wake(change.target());
            }
        }
    }
}
