//! What a liar does beside its core, which goes on following the protocol.

use nitro_engine::{
    api::{ChannelStatus, CloseChannel, ReceiveVoucher, Request},
    wire::Letter,
};
use nitro_protocols::{
    Address, Allocation, Amount, Change, ChannelId, Message, Purchase, TopUpId, TopUpMessage,
    TopUpStep, VariablePart, window_data,
};

use super::Simulation;
use crate::NodeId;

impl Simulation {
    /// Tells one lie. One that needs a channel in some state is passed over if there is none.
    pub(super) fn lie(&mut self) {
        for _ in 0..5 {
            let liar = self.any_liar();
            let told = match self.below(100) {
                0..6 => self.propose(liar),
                6..12 if self.world.uses_first_app => self.underpay(liar),
                12..18 if self.world.uses_first_app => self.sign_final(liar),
                6..22 => self.lie_about_cash_out(liar),
                22..24 => self.sign_final(liar),
                24..30 => self.lie_about_ledger(liar),
                30..38 => self.propose_update(liar),
                38..42 => self.meddle(liar),
                42..52 => self.abort(liar),
                52..56 => self.send_voucher(liar),
                56..60 => self.sign_ledger_final(liar),
                60..65 => self.replay(liar),
                65..68 => self.withhold(liar),
                68..98 => self.cheat(liar),
                _ => return self.world.vanish(liar),
            };
            if told.is_some() {
                return;
            }
        }
    }

    /// Stalls a channel halfway through opening or closing, and then tells a few lies about it.
    pub(super) fn plot(&mut self) {
        let stalls_opening = self.chance(40);
        if !stalls_opening {
            self.open_and_pay();
        }
        let liar = self.any_liar();
        self.withhold(liar);
        if stalls_opening {
            self.open_channel();
        }
        self.pass_messages();
        let mut proposals = self.world.mail().iter().map(|mail| &mail.message);
        let newest = proposals.rfind(|m| matches!(m, Message::Propose { ledger: Some(_), .. }));
        self.focus = newest.map(Message::channel);
        if let Some(channel) = self.focus.filter(|_| !stalls_opening && self.chance(70)) {
            let parties = self.world.channel(channel).fixed.participants.clone();
            let closer = self.pick([parties[0], parties[parties.len() - 1]]).unwrap();
            if let Some(closer) = self.world.judge.node_of(closer) {
                self.world.submit(closer, Request::ClosePaymentChannel(CloseChannel::new(channel)));
            }
            self.pass_messages();
        }
        for _ in 0..2 + self.below(5) {
            self.lie();
            self.pause();
        }
        self.focus = None;
        if self.chance(50) {
            self.world.release_held();
        }
    }

    pub(super) fn any_liar(&mut self) -> NodeId {
        self.pick(self.world.liars().collect::<Vec<_>>()).unwrap()
    }

    /// One of the liar's channels, and an honest participant of it.
    pub(super) fn victim(
        &mut self,
        liar: NodeId,
        is_ledger: Option<bool>,
    ) -> Option<(ChannelId, NodeId)> {
        let (world, me) = (&self.world, self.world.address(liar));
        let channels = world.judge.book.channels.values().filter(|channel| {
            is_ledger.is_none_or(|is_ledger| is_ledger == channel.is_ledger)
                && (channel.is_ledger || self.focus.is_none_or(|focus| focus == channel.id))
                && channel.fixed.participants.contains(&me)
                && channel.whole_at(liar).next().is_some()
        });
        let pairs = channels.flat_map(|channel| {
            let nodes =
                channel.fixed.participants.iter().filter_map(|party| world.judge.node_of(*party));
            nodes.filter(|node| !world.judge.nodes[*node].lies).map(|node| (channel.id, node))
        });
        self.pick(pairs.collect::<Vec<_>>())
    }

    pub(super) fn some_of(&mut self, channel: ChannelId) -> Amount {
        let total = self.world.channel(channel).turn(0).unwrap().total();
        let some = Amount::from(self.below(12)).min(total);
        self.pick([Amount::ZERO, some, some, total]).unwrap()
    }

    /// A proposal that is sound or has one flaw, and that the liar never follows up.
    fn propose(&mut self, liar: NodeId) -> Option<()> {
        let (ledger, peer) = self.victim(liar, Some(true))?;
        let (is_ledger, beyond) = (self.chance(40), self.any_node());
        let path =
            Some(self.path(liar, beyond)).filter(|path| !is_ledger && path.get(1) == Some(&peer));
        let theirs = is_ledger.then(|| self.pick([0, 10, 5000]).unwrap());
        let (mut fixed, mut state) =
            self.world.draft(&path.unwrap_or(vec![liar, peer]), 10, theirs);
        let outcome = &mut state.outcome.0[0];
        match self.below(12) {
            0 => fixed.challenge_duration = self.pick([0, u64::MAX >> 16])?,
            1 => fixed.app = Address::ZERO,
            2 => fixed.participants.push(fixed.participants[0]),
            3 => outcome.allocations.reverse(),
            4 => outcome.allocations[0].kind ^= Allocation::GUARANTEE,
            5 => outcome.allocations[0].amount = Amount::MAX,
            6 => outcome.asset = Address([9; 20]),
            7 => state.is_final = true,
            8 => state.app_data = window_data(self.pick([0, 1, u64::MAX])?),
            _ => {}
        }
        let proposal = self.world.proposal((fixed, state), (!is_ledger).then_some(ledger));
        self.send(liar, peer, proposal)
    }

    /// As the payer, a final state just below its last voucher.
    fn underpay(&mut self, liar: NodeId) -> Option<()> {
        let me = self.world.address(liar);
        let views = self.world.nodes[liar].payments.values();
        let paying = views.filter(|view| view.payer == me && view.status == ChannelStatus::Open);
        let lower =
            paying.filter_map(|view| Some((view.channel_id, view.paid.checked_sub(1.into())?)));
        let (channel, paid) = self.pick(lower.collect::<Vec<_>>())?;
        let next = self.world.judge.node_of(self.world.channel(channel).fixed.participants[1])?;
        self.send(liar, next, self.world.signatures(channel, self.world.final_state(channel, paid)))
    }

    /// A final state at any balance, or turn 1 at any time.
    fn sign_final(&mut self, liar: NodeId) -> Option<()> {
        let (channel, victim) = self.victim(liar, Some(false))?;
        let paid = self.some_of(channel);
        let state = match self.chance(80) {
            true => self.world.final_state(channel, paid),
            false => VariablePart { turn: 1, ..self.world.state(channel, 0) },
        };
        self.send(liar, victim, self.world.signatures(channel, state))
    }

    fn propose_update(&mut self, liar: NodeId) -> Option<()> {
        let (ledger, victim) = self.victim(liar, Some(true))?;
        let (target, _) = self.victim(liar, Some(false))?;
        let paid = self.some_of(target);
        let fee = if self.chance(40) { self.below(8).into() } else { Amount::ZERO };
        let changes = [
            Change::Add { target, fee },
            Change::Remove { target, paid },
            Change::Unwind { target, fee },
        ];
        let updates = changes.map(|change| self.world.update(liar, ledger, vec![change]));
        let update = self.pick(updates.into_iter().flatten())?;
        self.send(liar, victim, update)
    }

    /// Any word or step of a top-up, or of a fee, at any time.
    fn meddle(&mut self, liar: NodeId) -> Option<()> {
        let (ledger, victim) = self.victim(liar, Some(true))?;
        let (by_leader, amount) = (self.chance(50), Amount::from(1 + self.below(30)));
        let id = TopUpId { by_leader, serial: 1 + self.below(2) as u32 };
        let fee = Amount::from(self.below(6));
        let message = match self.below(4) {
            0 => {
                let decline = TopUpMessage::Decline { reason: "a lie".into() };
                let signer = &self.world.nodes[liar].signer;
                let purchase = Purchase::new(signer, ledger, id.serial, amount, fee);
                let words = [
                    TopUpMessage::Buy(purchase),
                    TopUpMessage::Price { fee },
                    TopUpMessage::Ask { amount },
                    TopUpMessage::Accept,
                    decline,
                    TopUpMessage::Funded,
                    TopUpMessage::Abandon,
                ];
                Message::TopUp { ledger, id, body: self.pick(words)? }
            }
            1 => Message::Cleared { channel: self.victim(liar, Some(false))?.0 },
            _ => {
                let steps = [
                    TopUpStep::Announce { by_leader, amount },
                    TopUpStep::Merge,
                    TopUpStep::Sell { fee },
                    TopUpStep::Drop,
                ];
                let updates =
                    steps.map(|step| self.world.update_with(liar, ledger, Vec::new(), Some(step)));
                self.pick(updates.into_iter().flatten())?
            }
        };
        self.send(liar, victim, message)
    }

    /// Also for channels in which the liar has no part.
    fn abort(&mut self, liar: NodeId) -> Option<()> {
        let any = self.pick(self.world.judge.book.channels.keys().copied().collect::<Vec<_>>())?;
        let outside = (any, self.any_node());
        let is_ledger = self.chance(20);
        let (channel, victim) =
            if self.chance(20) { outside } else { self.victim(liar, Some(is_ledger))? };
        let message = match self.below(5) {
            0 => Message::CloseRequest { channel },
            n => Message::Abort { channel, reason: "a lie".into(), released: n % 2 == 0 },
        };
        self.send(liar, victim, message)
    }

    fn send_voucher(&mut self, liar: NodeId) -> Option<()> {
        let (channel, victim) = self.victim(liar, Some(false))?;
        let total = self.below(30);
        let voucher = self.world.voucher(liar, channel, total);
        if self.chance(50) {
            return self.send(liar, victim, Message::Voucher(voucher));
        }
        let params = ReceiveVoucher::new(channel, voucher.total, voucher.signature);
        self.world.submit(victim, Request::receive_voucher(params));
        Some(())
    }

    /// The newest outcome with its guarantees still in it, an old one, or one with swapped balances.
    fn sign_ledger_final(&mut self, liar: NodeId) -> Option<()> {
        let (ledger, victim) = self.victim(liar, Some(true))?;
        let newest = self.world.channel(ledger).newest_at(liar)?.part.turn;
        let older = self.below(newest + 1);
        let from = if self.chance(60) { newest } else { older };
        let mut outcome = self.world.channel(ledger).turn(from)?.part.outcome.clone();
        if let ([.., one, other], true) = (&mut outcome.0[0].allocations[..], self.chance(30)) {
            std::mem::swap(&mut one.amount, &mut other.amount);
        }
        self.send(
            liar,
            victim,
            self.world.signatures(ledger, VariablePart::new(outcome, newest + 1, true)),
        )
    }

    /// An old message under a new number, to anyone, perhaps with one byte changed.
    fn replay(&mut self, liar: NodeId) -> Option<()> {
        let seen = self.world.mail().iter().filter(|mail| mail.from == liar || mail.to == liar);
        let mail = self.pick(seen.cloned().collect::<Vec<_>>())?;
        let victim = if mail.from == liar && self.chance(70) { mail.to } else { self.any_node() };
        let mut body = Letter::new(0, &mail.message).body.to_vec();
        if self.chance(50) {
            *self.pick(&mut body)? = self.pick([0, 1, 2, 7, 0x7f])?;
        }
        self.send(liar, victim, Letter { number: 0, body: body.into() }.message().ok()?)
    }

    /// Keeps back one kind of message, and with it signatures that the liars alone then hold.
    fn withhold(&mut self, liar: NodeId) -> Option<()> {
        let kind = self.below(6);
        self.world.hold(move |mail| {
            mail.from == liar
                && match &mail.message {
                    Message::Countersign { .. } | Message::Update(_) => kind == 0 || kind == 4,
                    Message::Signatures { state, .. } | Message::Priced { state, .. } => {
                        kind == 1 + state.state.turn.min(2)
                    }
                    Message::Close { .. } | Message::CashOut { .. } => kind == 3,
                    Message::CashOutAccepted { .. } | Message::Paused { .. } => kind == 5,
                    _ => false,
                }
        });
        Some(())
    }

    pub(super) fn send(&mut self, liar: NodeId, victim: NodeId, message: Message) -> Option<()> {
        (liar != victim).then(|| self.world.forge(liar, victim, message)).map(drop)
    }
}
