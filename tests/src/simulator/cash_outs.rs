//! A buyer who never returns, and what a liar says about cash-outs, room and withdrawals.

use nitro_engine::api::{ChannelStatus, CloseChannel, Request, WithdrawFromLedger};
use nitro_protocols::{
    Amount, ChannelId, FixedPart, LastVoucher, Message, Outcome, Owed, RoomRequest, VariablePart,
    Voucher,
};
use rand::Rng;

use super::Simulation;
use crate::NodeId;

impl Simulation {
    /// One end of the line is gone for good. Its sellers must get their takings with no dispute.
    pub(super) fn lose_a_buyer(&mut self) {
        self.world.heal();
        self.open_and_pay();
        self.world.rest_with_operators();
        let buyer = self.pick(self.ends).unwrap();
        let address = self.world.address(buyer);
        let views = self.world.nodes[buyer].payments.values().filter(|view| {
            view.payer == address
                && view.status == ChannelStatus::Open
                && !view.intermediaries.is_empty()
        });
        let sold: Vec<_> = (views.filter(|view| self.world.channel(view.channel_id).has_window()))
            .map(|view| (self.world.judge.node_of(view.payee).unwrap(), view.channel_id))
            .collect();
        if sold.is_empty() {
            return;
        }
        self.world.vanish(buyer);
        for &(seller, id) in &sold {
            let ledger = self.world.nodes[seller].payments[&id].ledger_ids[0];
            if self.chance(50) {
                self.world.submit(seller, Request::Withdraw(WithdrawFromLedger::new(ledger)));
                self.pause();
            }
            self.world.submit(seller, Request::ClosePaymentChannel(CloseChannel::new(id)));
        }
        self.world.run_until("the sellers to cash out", |world| {
            sold.iter().all(|(seller, id)| world.nodes[*seller].payments[id].status.is_final())
        });
        self.check_no_challenge();
        // These nodes would wait for days, so their operators close the buyer's ledgers.
        for node in self.world.honest().collect::<Vec<_>>() {
            let ledgers =
                self.world.nodes[node].ledgers.values().filter(|it| it.counterparty == address);
            for id in ledgers.map(|ledger| ledger.channel_id).collect::<Vec<_>>() {
                _ = self.world.force(node, id);
            }
        }
    }

    /// A voucher that the liar was shown, or one that a colluding payer makes up.
    pub(super) fn any_voucher(&mut self, liar: NodeId, channel: ChannelId) -> Option<Voucher> {
        let payer = self.world.judge.node_of(self.world.channel(channel).fixed.participants[0])?;
        if self.world.judge.nodes[payer].lies {
            let total = self.some_of(channel).saturating_add(u64::from(self.chance(5)).into());
            return Some(Voucher::sign(channel, total, &self.world.nodes[payer].signer));
        }
        let shown =
            self.world.liars().flat_map(|liar| self.world.channel(channel).vouchers_at(liar));
        let forged = self.world.voucher(liar, channel, 9);
        self.pick(shown.collect::<Vec<_>>()).or(Some(forged))
    }

    /// A statement that the liar was shown, or one in the payee's name if it can, or else in its own.
    fn any_statement(&mut self, liar: NodeId, channel: ChannelId) -> Option<Owed> {
        let payee = *self.world.channel(channel).fixed.participants.last()?;
        let payee =
            self.world.judge.node_of(payee).filter(|payee| self.world.judge.nodes[*payee].lies);
        let amount = self.some_of(channel);
        let made = self.world.statement(payee.unwrap_or(liar), channel, amount);
        let shown: Vec<_> = self.world.channel(channel).statements_at(liar).collect();
        self.pick(shown.into_iter().chain([made]).map(Some).chain([None]))?
    }

    /// Any step of a cash-out, at any amount and any time.
    pub(super) fn lie_about_cash_out(&mut self, liar: NodeId) -> Option<()> {
        let (channel, victim) = self.victim(liar, Some(false))?;
        let (owed, voucher) = (self.any_statement(liar, channel), self.any_voucher(liar, channel));
        let parties = &self.world.channel(channel).fixed;
        let is_right = parties.index_of(self.world.address(liar))
            > parties.index_of(self.world.address(victim));
        let message = match (is_right != self.chance(10), self.below(3)) {
            (true, _) => self.world.cash_out(channel, owed, voucher),
            (false, 0) => Message::CashOutAccepted { channel, owed },
            (false, 1) => Message::Close { channel, last: None },
            (false, _) => {
                let voucher = Voucher { prepaid: self.some_of(channel), ..voucher? };
                let last = LastVoucher { voucher, returned: self.some_of(channel), owed };
                Message::Close { channel, last: Some(last.into()) }
            }
        };
        self.send(liar, victim, message)
    }

    /// Asks for room or a pause that it does not need, or proposes a successor with other guarantees.
    pub(super) fn lie_about_ledger(&mut self, liar: NodeId) -> Option<()> {
        let (ledger, victim) = self.victim(liar, Some(true))?;
        let successors = self.world.judge.book.successors(ledger).map(|next| next.id);
        let successor = self.pick(successors.chain([ChannelId::ZERO]).collect::<Vec<_>>())?;
        let message = match self.below(5) {
            0 => Message::Pause { ledger, successor },
            1 => Message::Paused { ledger, successor },
            2 => {
                let (channel, limit) = (ChannelId(self.world.rng.random()), self.below(4) as usize);
                let (payer, amount) = (self.world.address(liar), self.below(200).into());
                Message::MakeRoom {
                    ledger,
                    request: RoomRequest { channel, payer, source: payer, amount, limit },
                }
            }
            _ => self.false_successor(liar, victim, ledger)?,
        };
        self.send(liar, victim, message)
    }

    fn false_successor(
        &mut self,
        liar: NodeId,
        victim: NodeId,
        ledger: ChannelId,
    ) -> Option<Message> {
        let (flaw, nonce) =
            (self.below(4), FixedPart::dated_nonce(self.world.now, self.world.rng.random()));
        let (old, parties) =
            (self.world.channel(ledger), [liar, victim].map(|it| self.world.address(it)));
        let newest = old.newest_at(liar).filter(|state| !state.part.is_final)?;
        let mut balances = parties.map(|it| (it, newest.balance(old.fixed.index_of(it).unwrap())));
        balances[0].1 = balances[0].1.checked_sub(1.into())?;
        let mut guarantees = newest.guarantees().to_vec();
        match (flaw, guarantees.first_mut()) {
            (0, Some(first)) => first.amount = Amount::from(1),
            (1, Some(first)) => {
                first.metadata = [&first.metadata[32..], &first.metadata[..32]].concat().into()
            }
            (2, Some(_)) => drop(guarantees.remove(0)),
            _ => {}
        }
        let fixed = FixedPart { participants: parties.into(), nonce, ..old.fixed.clone() };
        let state = VariablePart::new(Outcome::ledger(old.asset(), guarantees, balances), 0, false);
        Some(Message::Succeed { state: self.world.signed_by_liars(&fixed, state), fixed, ledger })
    }
}
