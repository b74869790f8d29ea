//! What an honest node may tell its subscribers and callers.

use nitro_engine::api::{
    BuyCapacity, ChannelStatus, Error, ErrorKind, Event, EventData, LedgerChannel, Objective,
    ObjectiveStatus, PaymentChannel, Reply, Request, SetStandingOrder,
};
use nitro_protocols::{Amount, ChannelId, Voucher};

use super::{Channel, Judge, Reported, State, rule};
use crate::NodeId;

impl Judge {
    /// A subscriber of `node` has read `event`: as it happened, or from the backlog after a restart.
    pub(crate) fn reported(&mut self, node: NodeId, event: &Event, is_live: bool) {
        let Some(id) = event.channel_id() else { return };
        let dossier = &mut self.nodes[node];
        rule!(event.seq > dossier.seq, node, id, "seq {} follows {}", event.seq, dossier.seq);
        dossier.seq = event.seq;
        let has_ended = dossier.channels.get(&id).is_some_and(|last| last.status.is_final());
        rule!(!has_ended || dossier.lies, node, id, "rule 7: an event after the last: {event:?}");
        match &event.data {
            EventData::PaymentChannel(view) => {
                if !dossier.lies {
                    self.check_payment(node, view, is_live);
                }
                let dossier = &self.nodes[node];
                let may_fall =
                    dossier.may_have_waived_dust(id) && !dossier.most_dust(view.asset).is_zero();
                if !dossier.lies && dossier.address == view.payee && !may_fall {
                    self.reported_plain(node, id, view.paid.saturating_sub(view.prepaid));
                }
                self.note(node, id, view.status, view.paid);
            }
            EventData::LedgerChannel(view) => {
                if !dossier.lies {
                    self.check_ledger(node, view);
                }
                self.note(node, id, view.status, Amount::ZERO);
            }
            EventData::Objective(view) => self.check_objective(node, view),
            _ => {}
        }
    }

    fn note(&mut self, node: NodeId, id: ChannelId, status: ChannelStatus, paid: Amount) {
        let dossier = &mut self.nodes[node];
        let (acknowledged, was_open, was_closing, was_disputed) = Default::default();
        let first = Reported { status, paid, acknowledged, was_open, was_closing, was_disputed };
        let last = dossier.channels.entry(id).or_insert(first);
        let is_backward = match status {
            ChannelStatus::Proposed => last.status != status,
            ChannelStatus::Open => last.status == ChannelStatus::Closing,
            ChannelStatus::Failed => last.was_open,
            _ => false,
        };
        rule!(!is_backward || dossier.lies, node, id, "{status} follows {}", last.status);
        last.status = status;
        last.paid = paid;
        last.was_open |= status == ChannelStatus::Open;
        last.was_closing |= status == ChannelStatus::Closing;
        last.was_disputed |= status == ChannelStatus::Disputed;
        if status == ChannelStatus::Open {
            last.acknowledged = last.acknowledged.max(paid);
        }
    }

    fn check_payment(&self, node: NodeId, view: &PaymentChannel, is_live: bool) {
        let (id, paid, dossier) = (view.channel_id, view.paid, &self.nodes[node]);
        let Some(channel) = self.book.channels.get(&id) else {
            return rule!(paid.is_zero(), node, id, "paid {paid} on a channel that nobody signed");
        };
        if let Some(opening) = channel.whole_at(node).next() {
            let adds_up = paid.checked_add(view.remaining) == Some(opening.total());
            rule!(adds_up, node, id, "paid {paid} and remaining {} do not add up", view.remaining);
        }
        let before = dossier.channels.get(&id).map_or(Amount::ZERO, |last| last.paid);
        let is_void = channel.is_evicted || self.was_never_redeemed(node, view);
        let is_restated = channel.has_window() && dossier.stale.contains(&id);
        let may_fall = view.status != ChannelStatus::Open
            && (dossier.address == view.payer && is_void
                || dossier.may_have_waived_dust(id)
                || is_restated);
        rule!(paid >= before || may_fall, node, id, "paid falls from {before} to {paid}");
        if view.status == ChannelStatus::Open && dossier.address == view.payee && paid > before {
            self.check_counted(node, channel, paid, is_live);
        }
        let is_shown = view.dispute.is_some() == (view.status == ChannelStatus::Disputed);
        rule!(is_shown, node, id, "is {} and shows {:?}", view.status, view.dispute);
        if view.status.is_final() {
            self.check_settled(node, channel, view);
        }
    }

    /// A payer's vouchers come to nothing in a dispute, if the channel never opened at the payee,
    /// or if a liar on the way waives what it is owed.
    fn was_never_redeemed(&self, node: NodeId, view: &PaymentChannel) -> bool {
        let was = |node: NodeId| self.nodes[node].channels.get(&view.channel_id);
        let mut others = view.intermediaries.iter().chain([&view.payee]);
        view.status == ChannelStatus::Disputed
            || was(node).is_some_and(|own| own.was_disputed)
            || self.node_of(view.payee).and_then(was).is_none_or(|payees| !payees.was_open)
            || others.any(|other| self.node_of(*other).is_none_or(|other| self.nodes[other].lies))
    }

    fn check_counted(&self, node: NodeId, channel: &Channel, total: Amount, is_live: bool) {
        let (dossier, id) = (&self.nodes[node], channel.id);
        let is_signed = channel.vouchers_at(node).any(|voucher| voucher.total == total);
        rule!(is_signed, node, id, "rule 4: counted {total} without the payer's voucher");
        let funded = channel.whole_at(node).find(|state| state.part.turn == 1).map(State::total);
        rule!(Some(total) <= funded, node, id, "rule 4: counted {total} of {funded:?} funded");
        // What a restored payee is shown, it had counted before or will never report as a delta.
        if is_live && !dossier.stale.contains(&id) {
            rule!(
                !dossier.sees_challenge(id),
                node,
                id,
                "rule 4: counted a voucher in a challenge"
            );
            rule!(!dossier.is_blind(self.now), node, id, "rule 9: counted a voucher while blind");
        }
    }

    fn check_settled(&self, node: NodeId, channel: &Channel, view: &PaymentChannel) {
        let (dossier, id) = (&self.nodes[node], channel.id);
        let paid = view.paid.saturating_sub(view.returned);
        for ledger in view.ledger_ids.iter().filter_map(|id| self.book.channels.get(id)) {
            let stands = ledger.newest_at(node).is_some_and(|state| state.funds(id));
            let is_on_chain = dossier.sight(ledger.id).was_finalized;
            // By rule 11 a follower signs a guarantee even after failing, perhaps in one commit.
            let came_after =
                view.status == ChannelStatus::Failed && dossier.just_added.contains(&id);
            rule!(
                !stands || is_on_chain || came_after,
                node,
                id,
                "is {} while a guarantee stands",
                view.status
            );
        }
        let on_chain = dossier.finalized_at(channel);
        let removed_at = dossier.removed_at.get(&id).copied();
        let is_settled = match (removed_at, on_chain) {
            (None, None) => paid.is_zero(),
            _ => [removed_at, on_chain].contains(&Some(paid)),
        };
        let status = view.status;
        rule!(
            is_settled,
            node,
            id,
            "rule 7: {status} at {paid}, settled at {:?}",
            removed_at.or(on_chain)
        );
    }

    fn check_ledger(&self, node: NodeId, view: &LedgerChannel) {
        let (id, dossier) = (view.channel_id, &self.nodes[node]);
        let is_shown = view.dispute.is_some() == (view.status == ChannelStatus::Disputed);
        rule!(is_shown, node, id, "is {} and shows {:?}", view.status, view.dispute);
        if view.status != ChannelStatus::Open {
            return;
        }
        let ledger = &self.book.channels[&id];
        let index = ledger.fixed.index_of(dossier.address).unwrap();
        let newest = ledger.whole_at(node).filter(|state| state.part.turn > 0).any(|state| {
            let locked = Amount::saturating_sum(state.guarantees().iter().map(|g| g.amount));
            (state.balance(index), state.balance(1 - index), locked)
                == (view.my_balance, view.their_balance, view.locked)
        });
        rule!(newest, node, id, "shows a balance that the two never signed: {view:?}");
    }

    fn check_objective(&mut self, node: NodeId, view: &Objective) {
        let (dossier, id) = (&mut self.nodes[node], view.channel_id);
        let before = dossier.objectives.insert(view.objective_id, view.status);
        if dossier.lies {
            return;
        }
        // A close that was refused or cancelled may be asked for again.
        let was_done = before == Some(ObjectiveStatus::Completed);
        rule!(!was_done, node, id, "rule 12: {} goes on after its end", view.kind);
        let is_explained = match view.status {
            ObjectiveStatus::Running => view.waiting_for.is_some(),
            ObjectiveStatus::Failed => view.reason.is_some(),
            _ => true,
        };
        rule!(is_explained, node, id, "rule 12: {} is {} and says no more", view.kind, view.status);
    }

    /// A caller is about to bring `request` to `node`.
    pub(crate) fn asked(&mut self, node: NodeId, request: &Request) {
        if let Request::By(_, request) = request {
            return self.asked(node, request);
        }
        if let Some(key) = idempotency_key(request) {
            if self.nodes[node].answers.contains_key(key) {
                return;
            }
            self.nodes[node].answers.insert(key.clone(), None);
        }
        self.asked_about_credit(node, request);
        self.nodes[node].fuel.asked(request);
        let dossier = &mut self.nodes[node];
        let (id, amount, total) = match request {
            Request::Pay(params) => (params.channel_id, params.amount, params.total),
            Request::CreatePaymentChannel(params) => {
                let (flat, ppm) = dossier.accepted_fee;
                let accepted = flat.saturating_add(params.amount.millionths(ppm));
                let hundredth = params.amount.checked_div(100.into()).unwrap();
                let limit = params.max_fee.unwrap_or(hundredth.max(accepted));
                return dossier.fee_limits.push((params.payee, params.amount, limit));
            }
            Request::CreateLedger { params, .. } => {
                let (flat, ppm) = &mut dossier.accepted_fee;
                let Some(fee) = &params.accept_channel_fee else { return };
                return (*flat, *ppm) = (fee.flat.max(*flat), fee.ppm.max(*ppm));
            }
            &Request::BuyCapacity(BuyCapacity { amount, max_fee, .. })
            | &Request::SetStandingOrder(SetStandingOrder { amount, max_fee, .. }) => {
                return dossier
                    .purchases
                    .push((amount, max_fee.unwrap_or(amount.millionths(10_000))));
            }
            Request::SetTerms(params) => {
                return dossier.granted =
                    dossier.granted.max(params.max_deposit.unwrap_or_default());
            }
            Request::CreateVoucher(params) => (params.channel_id, Some(params.amount), None),
            Request::SignRequest(params) => (params.channel_id, Some(params.amount), None),
            Request::Charge { params, .. } => {
                if let Some(signed) = &params.voucher {
                    let voucher = Voucher::new(params.channel_id, signed.total, signed.signature);
                    self.book.read_voucher(node, &voucher);
                }
                return;
            }
            Request::ReceiveVoucher { params, .. } => {
                let (channel, total, signature) =
                    (params.channel_id, params.total, params.signature);
                self.book.read_voucher(node, &Voucher::new(channel, total, signature));
                return;
            }
            _ => return,
        };
        let most = dossier.authorised.entry(id).or_default();
        *most = most.saturating_add(amount.unwrap_or_default()).max(total.unwrap_or_default());
    }

    /// `node` has answered a call. Replies are judged before the events of their commit.
    pub(crate) fn answered(&mut self, node: NodeId, request: &Request, reply: &Reply) {
        if let (Reply::Voucher(voucher), Request::CreateVoucher(_)) = (reply, request) {
            let (channel, total, signature) =
                (voucher.channel_id, voucher.total, voucher.signature);
            let voucher = Voucher::new(channel, total, signature);
            rule!(self.book.read_voucher(node, &voucher), node, channel, "made a bad voucher");
            self.issued(node, &voucher);
        }
        if self.nodes[node].lies || self.is_repeat(node, request, reply) {
            return;
        }
        self.answered_about_credit(node, request, reply);
        let (id, total) = match (request, reply) {
            (Request::Charge { params, .. }, Reply::Credit(it)) => (params.channel_id, it.total),
            (Request::Pay(params), Reply::Paid(paid)) => (params.channel_id, paid.paid),
            (Request::CreateVoucher(_), Reply::Voucher(made)) => (made.channel_id, made.total),
            (Request::ReceiveVoucher { params, .. }, Reply::Received(received)) => {
                let (id, delta) = (params.channel_id, received.delta);
                // Among prepayments, a delta is no span of the total. `reported_plain` checks those.
                if delta.is_zero() || !self.prepaid(id).is_zero() {
                    return;
                }
                // A retry's first answer may have been lost in a crash, long before.
                let (is_live, dossier) = (params.idempotency_key.is_none(), &mut self.nodes[node]);
                let span = received.total.saturating_sub(delta)..received.total;
                let is_counted = is_live && span.start < dossier.acknowledged(id);
                let spans = dossier.deltas.entry(id).or_default();
                let overlaps = spans.iter().any(|old| old.start < span.end && span.start < old.end);
                rule!(!is_counted && !overlaps, node, id, "rule 4: reported twice: {received:?}");
                spans.push(span);
                self.check_counted(node, &self.book.channels[&id], received.total, is_live);
                (id, received.total)
            }
            _ => return,
        };
        self.acknowledge(node, id, total);
    }

    /// A call that was refused has not used up its key, so a repeat may yet pay.
    pub(crate) fn refused(&mut self, node: NodeId, request: &Request, error: &Error) {
        let key = idempotency_key(request).filter(|_| error.kind != ErrorKind::NotConfirmed);
        if let Some(key) = key.filter(|key| self.nodes[node].answers.get(*key) == Some(&None)) {
            self.nodes[node].answers.remove(key);
        }
    }

    /// `node` has confirmed a payment of `total` in all, so it must never settle for less.
    fn acknowledge(&mut self, node: NodeId, id: ChannelId, total: Amount) {
        if let Some(reported) = self.nodes[node].channels.get_mut(&id) {
            reported.acknowledged = reported.acknowledged.max(total);
        }
    }

    fn is_repeat(&mut self, node: NodeId, request: &Request, reply: &Reply) -> bool {
        let Some(key) = idempotency_key(request) else { return false };
        let first = self.nodes[node].answers.insert(key.clone(), Some(reply.clone())).flatten();
        let is_same = first.as_ref().is_none_or(|first| first == reply);
        assert!(is_same, "n{node} answered one key with {first:?}, then with {reply:?}");
        first.is_some()
    }
}

pub(crate) fn idempotency_key(request: &Request) -> Option<&String> {
    match request {
        Request::CreateLedger { params, .. } => params.idempotency_key.as_ref(),
        Request::CreatePaymentChannel(params) => params.idempotency_key.as_ref(),
        Request::CloseLedger(params) | Request::ClosePaymentChannel(params) => {
            params.idempotency_key.as_ref()
        }
        Request::Deposit { params, .. } => params.idempotency_key.as_ref(),
        Request::BuyCapacity(params) => params.idempotency_key.as_ref(),
        Request::Withdraw(params) => params.idempotency_key.as_ref(),
        Request::Cancel(params) => params.idempotency_key.as_ref(),
        Request::Pay(params) => params.idempotency_key.as_ref(),
        Request::CreateVoucher(params) => params.idempotency_key.as_ref(),
        Request::SignRequest(params) => params.idempotency_key.as_ref(),
        Request::ReceiveVoucher { params, .. } => params.idempotency_key.as_ref(),
        _ => None,
    }
}
