//! What an honest node may offer, accept and sign when a channel closes by cash-out.

use nitro_protocols::{Amount, CashOut, Change, ChannelId, LastVoucher, Message, Owed, gas};

use super::{
    Channel, Judge, rule,
    signing::{Signing, require},
};
use crate::NodeId;

/// What a node has said about closing one channel.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Close {
    /// As the payer, its total when it closed.
    pub(super) last_total: Option<Amount>,
    accepted: Option<Amount>,
    pub(super) offered: Option<Amount>,
    /// It has offered a removal at zero, though it may be owed something.
    pub(crate) has_written_off: bool,
}

impl Judge {
    pub(super) fn queued_for_close(&mut self, node: NodeId, message: &Message) {
        let (id, dossier) = (message.channel(), &self.nodes[node]);
        let Some(channel) =
            self.book.channels.get(&id).filter(|it| it.has_window() && !dossier.lies)
        else {
            return;
        };
        let (state, index) =
            (channel.turn(0).unwrap(), channel.fixed.index_of(dossier.address).unwrap());
        let signing = Signing { judge: self, node, channel, state, index };
        let mut close = signing.close();
        match message {
            Message::Close { last: Some(last), .. } if index == 0 => {
                let LastVoucher { voucher, returned, .. } = **last;
                self.issued(node, &voucher);
                let least = self.least_owed(node, id);
                rule!(
                    voucher.total >= least,
                    node,
                    id,
                    "rule 6: closes at {}, and has paid {least}",
                    voucher.total
                );
                close.last_total = Some(voucher.total.saturating_add(returned));
            }
            Message::CashOut { cash_out, .. } => signing.check_offer(cash_out, &mut close),
            &Message::CashOutAccepted { owed: Some(owed), .. }
                if close.accepted != Some(owed.amount) =>
            {
                signing.check_acceptance(owed, close);
                close.accepted = Some(owed.amount);
            }
            _ => return,
        }
        self.nodes[node].closes.insert(id, close);
    }
}

impl Signing<'_> {
    fn close(&self) -> Close {
        self.judge.nodes[self.node].closes.get(&self.channel.id).copied().unwrap_or_default()
    }

    fn is_stale(&self) -> bool {
        self.judge.nodes[self.node].stale.contains(&self.channel.id)
    }

    fn is_dust(&self, amount: Amount, gas: u64) -> bool {
        self.judge.nodes[self.node].may_be_dust(self.channel.asset(), amount, gas)
    }

    fn has_paid_right(&self, paid: Amount) -> bool {
        self.is_removed_toward(1, paid)
    }

    /// Whether both parties on that side have signed the removal at `paid`.
    fn is_removed_toward(&self, side: isize, paid: Amount) -> bool {
        let removes = |change: &Change| match *change {
            Change::Remove { target, paid: at } => (target, at) == (self.channel.id, paid),
            Change::Unwind { target, .. } => target == self.channel.id && paid.is_zero(),
            Change::Add { .. } => false,
        };
        // A restored node is shown only the newest state of a ledger.
        let is_known = |state: &&super::State| {
            state.is_whole_at(self.node) || self.is_stale() && state.is_signed_by(1)
        };
        let mut states = self.ledgers_to(side).flat_map(|ledger| &ledger.states).filter(is_known);
        states.any(|state| state.changes.iter().any(removes))
    }

    fn check_offer(&self, cash_out: &CashOut, close: &mut Close) {
        let (id, amount) = (self.channel.id, cash_out.amount());
        let owed = if self.is_payee() {
            self.judge.least_owed(self.node, id)
        } else {
            self.channel.size()
        };
        if cash_out.owed.is_none() && (self.is_payee() || !self.has_paid_right(amount)) {
            let owed = close.offered.unwrap_or(owed);
            require!(self, self.is_dust(owed, gas::BEGIN_AND_CLAIM), "rule 21: writes off {owed}");
            return close.has_written_off = true;
        }
        let is_same = close.offered.is_none_or(|offered| offered == amount) || self.is_stale();
        require!(self, is_same, "rule 6: offers {amount} after {:?}", close.offered);
        if self.is_payee() {
            self.judge.stated(self.node, id, amount);
            require!(self, amount >= owed, "rule 6: cashes out for {amount}, and is owed {owed}");
        } else {
            require!(
                self,
                self.has_paid_right(amount),
                "rule 19: offers {amount} before paying it on the right"
            );
        }
        close.offered = Some(close.offered.map_or(amount, |earlier| earlier.min(amount)));
    }

    /// Whether the node's balance in `ledger` may be less than the gas to leave it on chain.
    fn may_abandon(&self, ledger: &Channel) -> bool {
        let index = ledger.fixed.index_of(self.judge.nodes[self.node].address).unwrap();
        ledger.newest_at(self.node).is_some_and(|state| {
            self.is_dust(state.balance(index), gas::leaving(state.guarantees().len()))
        })
    }

    fn has_proof_of(&self, amount: Amount) -> bool {
        let (channel, node) = (self.channel, self.node);
        channel.statements_at(node).any(|owed| owed.amount == amount)
            && channel.vouchers_at(node).any(|it| (amount..=channel.size()).contains(&it.total))
            && channel.whole_at(node).any(|state| state.part.turn == 1)
    }

    fn check_acceptance(&self, Owed { amount, .. }: Owed, close: Close) {
        let dossier = &self.judge.nodes[self.node];
        let is_first = close.accepted.is_none() || self.is_stale();
        require!(self, is_first, "rule 18: accepts {amount} after {:?}", close.accepted);
        if amount.is_zero() {
            return;
        }
        require!(
            self,
            self.has_proof_of(amount),
            "rule 18: accepts {amount} without the proof to claim it"
        );
        if self.index == 0 {
            return;
        }
        require!(
            self,
            !dossier.is_blind(self.judge.now),
            "rule 18: accepts a cash-out while blind"
        );
        if self.is_removed_toward(-1, amount) {
            return;
        }
        let sight = dossier.sight(self.channel.id);
        let can_claim = !sight.latest.window.has_begun() || amount <= sight.confirmed.window.total;
        require!(self, can_claim, "rule 18: accepts {amount} in a window that does not cover it");
        // A ledger that is concluded into its successor looks like one that is challenged.
        let book = &self.judge.book;
        let is_safe = |ledger: &Channel| {
            !dossier.sees_challenge(ledger.id)
                || book.successors(ledger.id).next().is_some()
                || self.may_abandon(ledger)
        };
        let mut left = self.ledgers_to(-1).filter(|it| book.holds(self.node, it, self.channel.id));
        let stands = left.any(is_safe) && !close.has_written_off;
        require!(self, stands, "rule 18: accepts {amount} without its left guarantee");
    }

    /// Here the channel is the payment channel, and the state is that of `ledger`.
    pub(super) fn check_cashed_removal(&self, paid: Amount, ledger: &Channel) {
        let (id, close) = (self.channel.id, self.close());
        let on_chain = self.judge.nodes[self.node].finalized_at(self.channel);
        let is_left = self.index > 0 && ledger.fixed.participants.contains(&self.neighbour(-1));
        if !is_left {
            let is_due = paid.is_zero() || Some(paid) <= on_chain || close.accepted == Some(paid);
            return require!(self, is_due, "rule 20: pays {paid} by no cash-out or window");
        }
        let owed = match self.is_payee() {
            true => self.judge.least_owed(self.node, id),
            false => close.accepted.unwrap_or_default(),
        };
        let lacking = owed.saturating_sub(paid);
        if on_chain == Some(paid) {
            let is_fair = lacking.is_zero() || self.is_dust(lacking, gas::BEGIN_AND_CLAIM);
            require!(self, is_fair, "rule 20: let the window end at {paid}, and is owed {owed}");
        } else if !(paid.is_zero() && close.has_written_off) {
            require!(self, lacking.is_zero(), "rule 8: a removal at {paid}, owed {owed}");
            let has_signed_turn_1 = self.channel.signed_by(self.index).any(|it| it.part.turn == 1);
            let is_safe = self.is_payee()
                || self.has_paid_right(paid)
                || paid.is_zero() && !(has_signed_turn_1 && self.is_guaranteed_to(1));
            require!(
                self,
                is_safe,
                "rule 8: a removal at {paid} on the left before that on the right"
            );
        }
    }
}

impl Judge {
    /// Whether a window or a write-off may have ended the channel at different amounts on its hops.
    pub(crate) fn may_be_uneven(&self, id: ChannelId) -> bool {
        self.book.channels.get(&id).is_some_and(Channel::has_window)
            && self.nodes.iter().any(|dossier| dossier.may_have_waived_dust(id))
    }
}
