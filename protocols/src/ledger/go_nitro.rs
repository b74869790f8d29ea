//! How a ledger differs in go-nitro's dialect. It owns no state. The rest of `ledger` branches on
//! the dialect only through `Ledger::is_go_nitro`.

use super::{Ledger, Related};
use crate::{
    common::Context,
    ids::ChannelId,
    outcome::{Allocation, Outcome},
};

/// go-nitro's allocation type for a guarantee. `reclaim` refuses it, so the chain never gives such
/// a guarantee back.
const GUARANTEE: u8 = 1;

impl Outcome {
    /// A native ledger outcome as go-nitro lays it out: the balances, then the guarantees.
    pub(super) fn with_guarantees_last(self) -> Self {
        self.rearranged(GUARANTEE, true)
    }

    pub(super) fn with_guarantees_first(self) -> Self {
        self.rearranged(Allocation::GUARANTEE, false)
    }

    fn rearranged(mut self, kind: u8, guarantees_last: bool) -> Self {
        for asset in &mut self.0 {
            let guarantees = asset.allocations.iter_mut().filter(|a| a.kind != Allocation::SIMPLE);
            guarantees.for_each(|guarantee| guarantee.kind = kind);
            asset.allocations.sort_by_key(|entry| (entry.kind == kind) == guarantees_last);
        }
        self
    }
}

impl Ledger {
    /// The seam: each place where the dialect changes what a ledger does asks this.
    pub(super) fn is_go_nitro(&self) -> bool {
        !self.dialect.is_native()
    }

    /// Whether all that the ledger holds could be claimed on chain.
    pub fn is_enforceable(&self) -> bool {
        !self.is_go_nitro() || self.state.guarantees.is_empty()
    }

    /// go-nitro's leader always submits the final state, and panics if another was quicker.
    pub(super) fn submits_first(&self) -> bool {
        if self.is_go_nitro() { self.leads() } else { self.asked_to_close }
    }

    /// Releases the reservations of aborted channels once the ledger is closing. A go-nitro peer
    /// sends no aborts, so before that it might still propose the guarantee, and refusing it would
    /// block all later updates.
    pub(super) fn drop_abandoned(&mut self, ctx: &mut Context, others: &dyn Related) {
        if !self.is_go_nitro() || !self.life.close_wanted || self.pending.is_some() {
            return;
        }
        let is_abandoned = |target: &ChannelId| {
            others.payment(*target).is_some_and(|payment| payment.is_aborted())
        };
        for target in self.reserved.keys().copied().filter(is_abandoned).collect::<Vec<_>>() {
            self.release(target);
            ctx.wake(target);
        }
    }
}
