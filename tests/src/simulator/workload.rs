//! What callers ask of their nodes. Any of it may be refused.

use nitro_engine::api::{
    BuyCapacity, CancelObjective, ChannelStatus, CloseChannel, CreateVoucher, DepositToLedger,
    ObjectiveKind, ObjectiveStatus, Pay, PaymentChannel, ReceiveVoucher, Reply, Request, Seconds,
    SetStandingOrder, SetTerms, WithdrawFromLedger,
};
use nitro_protocols::{Address, Amount};

use super::{Climate, Simulation};
use crate::{CHALLENGE, NodeId, SECOND, TOKEN};

impl Simulation {
    pub(super) fn work(&mut self) {
        let live =
            self.payments(|view| !view.status.is_final() && view.status != ChannelStatus::Disputed);
        if self.chance(14) {
            return self.move_money();
        }
        if live.is_empty() {
            return self.open_channel();
        }
        match self.below(100) {
            0..14 => self.open_channel(),
            14..34 => self.pay(),
            34..47 => self.buy(),
            47..52 => self.revisit_request(),
            52..60 => self.make_voucher(),
            60..68 => self.bring_voucher(),
            68..84 => self.close_channel(),
            84..88 => self.close_ledger(),
            88..93 => self.cancel(),
            93..95 => {
                let (node, parent) = self.pick(self.edges()).unwrap();
                let asset = if self.chance(30) { TOKEN } else { Address::ZERO };
                self.open_ledger([node, parent], asset);
            }
            _ => self.repeat(),
        }
    }

    pub(super) fn open_ledger(&mut self, mut pair: [NodeId; 2], asset: Address) {
        if self.chance(50) {
            pair.reverse();
        }
        pair.sort_by_key(|node| self.wallet != Some(*node));
        let theirs = if self.chance(8) { 0 } else { 60 + self.below(100) };
        let ours = 60 + self.below(100);
        let params = self.world.ledger_with(pair[1], ours, theirs).asset(asset);
        let mut params = params.challenge_duration(self.duration()).idempotency_key(self.key());
        let fee =
            Amount::from(theirs).millionths(self.world.nodes[pair[1]].config.capacity_fee_ppm);
        params.capacity_fee = self.chance(97).then_some(fee);
        self.ask(pair[0], Request::CreateLedger { params, wallet: None });
    }

    /// A top-up, a purchase of capacity, a withdrawal, or a hub that changes its price.
    fn move_money(&mut self) {
        let node = self.any_node();
        let ledgers = self.world.nodes[node].ledgers.values();
        let open: Vec<_> =
            ledgers.filter(|view| view.status == ChannelStatus::Open).cloned().collect();
        let Some(ledger) = self.pick(open) else { return };
        let (id, amount) = (ledger.channel_id, Amount::from(1 + self.below(40)));
        let request = match self.below(15) {
            9..13 => {
                let mut params = BuyCapacity::new(id, amount).idempotency_key(self.key());
                params.max_fee = self.chance(70).then(|| self.below(4).into());
                Request::BuyCapacity(params)
            }
            13 => {
                let below = ledger.their_balance.saturating_add(self.below(10).into());
                Request::SetStandingOrder(SetStandingOrder::new(id, below, amount))
            }
            0..5 => {
                let params = DepositToLedger::new(id, amount).idempotency_key(self.key());
                Request::Deposit { params, wallet: None }
            }
            5..9 => {
                let mut params = WithdrawFromLedger::new(id).drain(self.chance(20));
                params.amount = self.chance(75).then_some(amount);
                Request::Withdraw(params.idempotency_key(self.key()))
            }
            _ => Request::SetTerms(SetTerms::new(ledger.counterparty).channel_fee(self.below(4))),
        };
        self.ask(node, request);
        if self.chance(25) {
            self.pause();
            self.cancel();
        }
    }

    pub(super) fn open_channel(&mut self) {
        let [mut payer, mut payee] = self.ends;
        if self.chance(25) {
            (payer, payee) = (self.any_node(), self.any_node());
        } else if self.chance(40) {
            (payer, payee) = (payee, payer);
        }
        let open =
            self.world.nodes[payer].ledgers.values().filter(|l| l.status == ChannelStatus::Open);
        let Some(asset) = self.pick(open.map(|ledger| ledger.asset).collect::<Vec<_>>()) else {
            return self.world.run_for(SECOND);
        };
        if payer != payee {
            let most = if self.chance(10) { 120 } else { 20 };
            let amount = 10 + self.below(most);
            let params = self.world.channel_along(&self.path(payer, payee), amount).asset(asset);
            let mut params = params.challenge_duration(self.duration()).idempotency_key(self.key());
            params.max_fee = self.chance(85).then(|| (2 + self.below(30)).into());
            if self.chance(25) {
                params.intermediaries = None;
            }
            self.ask(payer, Request::CreatePaymentChannel(params));
        }
    }

    /// Gives the faults and lies that follow something to lose.
    pub(super) fn open_and_pay(&mut self) {
        self.open_channel();
        self.pass_messages();
        self.pay();
        if self.chance(40) {
            self.buy();
        }
        self.pass_messages();
    }

    fn pay(&mut self) {
        let Some((payer, view)) = self.payable() else { return };
        let amount = Amount::from(1 + self.below(6));
        let params = match self.chance(25) {
            true => Pay::new(view.channel_id).total(view.paid.saturating_add(amount)),
            false => Pay::new(view.channel_id).amount(amount).idempotency_key(self.key()),
        };
        let waits = self.chance(20);
        self.ask(payer, Request::Pay(params.wait_for_payee(waits)));
        // The close that races the last voucher.
        if self.chance(15) {
            let closer = if self.chance(50) { view.payer } else { view.payee };
            let closer = self.world.judge.node_of(closer).unwrap_or(payer);
            self.ask(closer, Request::ClosePaymentChannel(CloseChannel::new(view.channel_id)));
        }
    }

    fn make_voucher(&mut self) {
        let Some((payer, view)) = self.payable() else { return };
        let params = CreateVoucher::new(view.channel_id, (1 + self.below(6)).into());
        self.ask(payer, Request::CreateVoucher(params.idempotency_key(self.key())));
    }

    /// Carries any voucher ever made to its payee: perhaps an old one, again, or too late.
    fn bring_voucher(&mut self) {
        let made = self.keyed.iter().filter_map(|(_, _, call)| match self.world.answer_to(*call) {
            Some(Ok(Reply::Voucher(voucher))) => Some(*voucher),
            _ => None,
        });
        let Some(voucher) = self.pick(made.collect::<Vec<_>>()) else { return self.make_voucher() };
        let payee = self.world.channel(voucher.channel_id).fixed.participants.last().copied();
        let mut params = ReceiveVoucher::from(voucher);
        params.idempotency_key = self.chance(30).then(|| self.key());
        self.ask(
            self.world.judge.node_of(payee.unwrap()).unwrap(),
            Request::receive_voucher(params),
        );
    }

    pub(super) fn close_something(&mut self) {
        match self.payments(|view| view.status == ChannelStatus::Open).is_empty() {
            true => self.close_ledger(),
            false => self.close_channel(),
        }
    }

    fn close_channel(&mut self) {
        let Some((node, view)) = self.pick(self.payments(|view| !view.status.is_final())) else {
            return;
        };
        let params = self.close_params(CloseChannel::new(view.channel_id));
        self.ask(node, Request::ClosePaymentChannel(params));
    }

    fn close_ledger(&mut self) {
        let node = self.any_node();
        let ledgers: Vec<_> = self.world.nodes[node].ledgers.keys().copied().collect();
        let Some(ledger) = self.pick(ledgers) else { return };
        let params = self.close_params(CloseChannel::new(ledger));
        self.ask(node, Request::CloseLedger(params));
    }

    fn close_params(&mut self, params: CloseChannel) -> CloseChannel {
        let params = params.drain(self.chance(25));
        params.force(self.climate > Climate::Patient && self.chance(25)).idempotency_key(self.key())
    }

    fn cancel(&mut self) {
        let nodes = self.world.nodes.iter().enumerate();
        let running =
            nodes.flat_map(|(id, node)| node.objectives.values().map(move |view| (id, view)));
        let running = running.filter(|(_, view)| view.status == ObjectiveStatus::Running);
        let running: Vec<_> = running.map(|(id, view)| (id, view.clone())).collect();
        let Some((node, view)) = self.pick(running) else { return self.open_channel() };
        if view.kind == ObjectiveKind::DirectFund {
            self.cancelled.push(view.channel_id);
        }
        self.ask(node, Request::Cancel(CancelObjective::new(view.objective_id)));
    }

    fn repeat(&mut self) {
        let index = self.below(self.keyed.len() as u64) as usize;
        let (node, request, _) = self.keyed[index].clone();
        self.ask(node, request);
    }

    pub(super) fn ask(&mut self, node: NodeId, request: Request) {
        let call = self.world.submit(node, request.clone());
        if crate::judge::idempotency_key(&request).is_some() {
            self.keyed.push((node, request, call));
        }
    }

    pub(super) fn key(&self) -> String {
        self.keyed.len().to_string()
    }

    fn duration(&mut self) -> Seconds {
        Seconds(CHALLENGE / SECOND + if self.chance(25) { self.below(60) } else { 0 })
    }

    /// A payer and its channel, which is nearly always open.
    pub(super) fn payable(&mut self) -> Option<(NodeId, PaymentChannel)> {
        let takes_any = self.chance(10);
        let mut views = self.payments(|view| takes_any || view.status == ChannelStatus::Open);
        views.retain(|(node, view)| view.payer == self.world.address(*node));
        self.pick(views)
    }

    fn payments(&self, keep: impl Fn(&PaymentChannel) -> bool) -> Vec<(NodeId, PaymentChannel)> {
        let nodes = self.world.nodes.iter().enumerate().filter(|(_, node)| !node.is_gone);
        let views = nodes.flat_map(|(id, node)| node.payments.values().map(move |view| (id, view)));
        views.filter(|(_, view)| keep(view)).map(|(id, view)| (id, view.clone())).collect()
    }
}
