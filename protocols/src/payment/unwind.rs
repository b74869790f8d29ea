//! Giving up a channel that has not opened everywhere, without touching the chain.
//!
//! The reason travels both ways. Reservations are released, and guarantees are removed at zero
//! wherever the right-hand party can be sure that it is owed nothing. If the payee has opened
//! after all, it is closed like any other.
//!
//! This module sends and takes aborts, and releases reservations in our ledgers.

use super::{Fundings, PaymentChannel, Side, hop::AbortSent};
use crate::{
    common::Context,
    ledger::{Funding, Related},
    message::Message,
};

impl PaymentChannel {
    /// Whether we agree, for good, to remove our left-hand guarantee with nothing paid and to
    /// refund its fee.
    pub(super) fn waives(&self) -> bool {
        self.life.aborted.is_some()
            && !self.is_go_nitro()
            && !self.closing.is_bound()
            && self.may_waive()
            && match self.hop(Side::Right) {
                // A payee that never opens counts no voucher.
                None => !self.life.has_opened(),
                // Without our turn 1 no state pays the payee. With it, we could still be made to
                // pay on the right, until that guarantee is gone.
                Some(right) => {
                    (!self.funded.signatures.has(self.me) || right.is_unwound())
                        && self.may_refund(right)
                }
            }
    }

    /// Whether the payee has signed a removal at zero, or told its leader to propose one.
    pub(super) fn has_waived(&self) -> bool {
        let has_told = self
            .hop(Side::Left)
            .is_some_and(|hop| !hop.leads && hop.abort_sent == AbortSent::Released);
        self.is_payee() && (self.unwinding || has_told)
    }

    pub(super) fn receive_abort(
        &mut self,
        ctx: &Context,
        side: Side,
        reason: &str,
        released: bool,
    ) {
        self.note_abort(ctx);
        self.life.abort(ctx, reason);
        if let Some(hop) = &mut self.hops[side as usize] {
            hop.peer_released |= released;
        }
    }

    pub(crate) fn refused(&mut self, ctx: &Context, reason: &str) {
        if !self.proposed.signatures.is_complete() {
            self.receive_abort(ctx, Side::Right, reason, true);
            if let Some(hop) = &mut self.hops[Side::Right as usize] {
                hop.abort_sent = AbortSent::Released;
            }
        }
    }

    /// After an abort, releases the reservations that it can and tells the neighbours. Returns how
    /// the guarantees stand afterwards.
    pub(super) fn unwind(
        &mut self,
        ctx: &mut Context,
        others: &mut dyn Related,
        mut fundings: Fundings,
    ) -> Fundings {
        if self.is_go_nitro() {
            return self.finish_aborted(ctx, others, fundings);
        }
        let Some(reason) = self.life.aborted.as_ref().map(|cause| cause.reason.clone()) else {
            return fundings;
        };
        let waives = self.waives();
        for side in Side::BOTH {
            let has_heard = side == Side::Left || self.proposed.was_sent(side);
            let Some(hop) = &mut self.hops[side as usize] else { continue };
            // A follower keeps its reservation until the leader says that it will not propose the
            // guarantee.
            if !hop.was_added()
                && (hop.leads || hop.peer_released || !has_heard)
                && let Some(ledger) = others.ledger_mut(hop.ledger)
            {
                ledger.release(self.id);
                fundings.0[side as usize] = Funding::Gone;
                ctx.wake(hop.ledger);
            }
            let released = if hop.leads { !hop.was_added() } else { side == Side::Left && waives };
            let abort = if released { AbortSent::Released } else { AbortSent::Unreleased };
            if has_heard && hop.abort_sent < abort {
                hop.abort_sent = abort;
                let (channel, reason) = (self.id, reason.clone());
                ctx.send(hop.peer, Message::Abort { channel, reason, released });
            }
        }
        fundings
    }
}
