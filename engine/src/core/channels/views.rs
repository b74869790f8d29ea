//! What a channel and its objectives look like. Queries and notifications both come from here.

use nitro_protocols::{
    Amount, Channel, ChannelId, Deposit, Ledger, Millis, PaymentChannel, Phase, Waiting,
};

use super::{directory::Row, record::LoadedChannel};
use crate::{
    api::{
        self, ChannelStatus, Dispute, EventData, LedgerChannel, Objective, ObjectiveId,
        ObjectiveKind, ObjectiveStatus, RefusedFee, StandingOrder, Timestamp,
    },
    core::storage::Log,
};

/// The parts of the views whose change is worth an event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Published {
    fund: ObjectiveStatus,
    defund: Option<ObjectiveStatus>,
    top_ups: Vec<(u32, ObjectiveStatus)>,
    status: ChannelStatus,
    /// A ledger's successor, or a payment channel's ledgers.
    links: [Option<ChannelId>; 2],
    amounts: [Amount; 4],
    is_sure: bool,
    standing_order: Option<StandingOrder>,
    dispute: Option<(Option<u64>, Option<Waiting>)>,
}

impl LoadedChannel {
    pub(crate) fn status(&self) -> ChannelStatus {
        match self.phase() {
            Phase::Proposed => ChannelStatus::Proposed,
            Phase::Open => ChannelStatus::Open,
            Phase::Closing => ChannelStatus::Closing,
            Phase::Disputed => ChannelStatus::Disputed,
            Phase::Complete => ChannelStatus::Complete,
            Phase::Failed => ChannelStatus::Failed,
        }
    }

    pub(crate) fn view(&self) -> EventData {
        match self.channel() {
            Channel::Ledger(ledger) => EventData::LedgerChannel(self.ledger_view(ledger)),
            Channel::Payment(payment) => EventData::PaymentChannel(self.payment_view(payment)),
        }
    }

    pub(crate) fn ledger_view(&self, ledger: &Ledger) -> LedgerChannel {
        let balances = ledger.balances();
        LedgerChannel {
            channel_id: ledger.id(),
            status: self.status(),
            counterparty: ledger.counterparty(),
            asset: ledger.asset(),
            my_balance: balances.mine,
            their_balance: balances.theirs,
            locked: balances.locked,
            capacity_fee: ledger.capacity_fee(),
            standing_order: self.standing_order(),
            predecessor: ledger.predecessor(),
            successor: ledger.successor(),
            withdrawn: ledger.withdrawn(),
            challenge_duration: Some(self.channel().period()),
            enforceable: ledger.life().has_opened()
                && ledger.is_enforceable()
                && !ledger.is_underfunded()
                && self.is_sure(),
            dispute: self.dispute(),
            created_at: Timestamp(ledger.life().created_at),
            updated_at: Timestamp(self.record.updated_at),
        }
    }

    pub(crate) fn payment_view(&self, payment: &PaymentChannel) -> api::PaymentChannel {
        let paid = payment.paid();
        api::PaymentChannel {
            channel_id: self.channel().id(),
            status: self.status(),
            payer: payment.payer(),
            payee: payment.payee(),
            intermediaries: payment.intermediaries().to_vec(),
            asset: self.channel().asset(),
            paid,
            remaining: payment.amount().saturating_sub(paid),
            prepaid: payment.prepaid(),
            credit: payment.credit(),
            returned: if self.phase().has_ended() { payment.returned() } else { Amount::ZERO },
            evicted: self.phase().has_ended() && payment.left_at_eviction().is_some(),
            fee: payment.fee(),
            ledger_ids: payment.reported_ledgers(),
            challenge_duration: Some(self.channel().period()),
            enforceable: payment.life().has_opened() && payment.is_enforceable() && self.is_sure(),
            dispute: self.dispute(),
            created_at: Timestamp(payment.life().created_at),
            updated_at: Timestamp(self.record.updated_at),
        }
    }

    fn standing_order(&self) -> Option<StandingOrder> {
        let order = self.channel().as_ledger()?.standing_order();
        let order = order.filter(|_| !self.channel().life().is_ending())?;
        let (below, amount, max_fee) = (order.below, order.amount, order.max_fee);
        Some(StandingOrder { below, amount, max_fee, problem: order.problem.clone() })
    }

    /// False while the channel comes from an old copy of the store, and a peer may hold a newer
    /// state.
    fn is_sure(&self) -> bool {
        self.phase().has_ended() || !self.channel().life().is_unsure()
    }

    fn dispute(&self) -> Option<Dispute> {
        let deadline = self.channel().challenge_deadline();
        (self.phase() == Phase::Disputed).then(|| Dispute {
            deadline: deadline.map(|seconds| Timestamp(seconds.saturating_mul(1000))),
            next_step: format!("waiting for {}", self.waiting_for()),
        })
    }

    fn waiting_for(&self) -> String {
        let waiting = self.plan.waiting.as_ref().unwrap_or(&Waiting::Chain);
        match &self.call_failure {
            Some(failure) => format!("{waiting} ({failure})"),
            None if *waiting == Waiting::Confirmations && self.confirmation_lag >= 60 => {
                format!("{waiting}, which take about {} min", self.confirmation_lag.div_ceil(60))
            }
            None => waiting.to_string(),
        }
    }

    fn fund_status(&self) -> ObjectiveStatus {
        let life = self.channel().life();
        match (life.has_opened(), life.is_opening()) {
            (true, _) => ObjectiveStatus::Completed,
            (_, true) => ObjectiveStatus::Running,
            _ => ObjectiveStatus::Failed,
        }
    }

    /// Closing has no way to fail: if the others do not help, it goes to the chain.
    fn defund_status(&self) -> Option<ObjectiveStatus> {
        let life = self.channel().life();
        let has_begun = life.close_wanted || (life.has_opened() && life.phase != Phase::Open);
        has_begun.then_some(match life.phase.has_ended() {
            true => ObjectiveStatus::Completed,
            false => ObjectiveStatus::Running,
        })
    }

    pub(crate) fn objective_id(&self, defund: bool) -> ObjectiveId {
        let kind = match (self.channel(), defund) {
            (Channel::Ledger(_), false) => ObjectiveKind::DirectFund,
            (Channel::Ledger(_), true) => ObjectiveKind::DirectDefund,
            (Channel::Payment(_), false) => ObjectiveKind::VirtualFund,
            (Channel::Payment(_), true) => ObjectiveKind::VirtualDefund,
        };
        ObjectiveId { channel: self.channel().id(), kind, serial: 0 }
    }

    pub(crate) fn top_up_id(&self, serial: u32) -> ObjectiveId {
        ObjectiveId { channel: self.channel().id(), kind: ObjectiveKind::TopUp, serial }
    }

    fn deposits(&self) -> &[Deposit] {
        self.channel().as_ledger().map_or(&[], Ledger::deposits)
    }

    fn deposit(&self, id: ObjectiveId) -> Option<&Deposit> {
        self.deposits().iter().find(|deposit| id == self.top_up_id(deposit.serial))
    }

    pub(crate) fn top_ups(&self) -> Vec<(u32, ObjectiveStatus)> {
        self.deposits().iter().map(|deposit| (deposit.serial, top_up_status(deposit))).collect()
    }

    pub(crate) fn objective_status(&self, id: ObjectiveId) -> Option<ObjectiveStatus> {
        match id {
            id if id == self.objective_id(false) => Some(self.fund_status()),
            id if id == self.objective_id(true) => self.defund_status(),
            id => self.deposit(id).map(top_up_status),
        }
    }

    pub(crate) fn objective(&self, id: ObjectiveId) -> Option<Objective> {
        let (life, status) = (self.channel().life(), self.objective_status(id)?);
        let aborted = life.aborted.as_ref();
        let (created_at, ended_at, cause) = if let Some(deposit) = self.deposit(id) {
            let cause = deposit.failure.as_ref();
            (deposit.created_at, deposit.merged_at.or(cause.map(|cause| cause.since)), cause)
        } else if id == self.objective_id(false) {
            let cause = aborted.filter(|_| status == ObjectiveStatus::Failed);
            (life.created_at, life.opened_at.or(cause.map(|cause| cause.since)), cause)
        } else {
            let updated_at = self.record.updated_at;
            let cause = life.disputed.as_ref().filter(|cause| !cause.reason.is_empty());
            let ended_at = life.phase.has_ended().then_some(updated_at);
            (self.record.closing_at.unwrap_or(updated_at), ended_at, cause.or(aborted))
        };
        let payment = self.channel().as_payment().filter(|_| status == ObjectiveStatus::Failed);
        let refused = payment.and_then(PaymentChannel::refused_fee);
        Some(Objective {
            objective_id: id,
            channel_id: id.channel,
            kind: id.kind,
            status,
            waiting_for: (status == ObjectiveStatus::Running).then(|| self.waiting_for()),
            reason: cause.map(|cause| cause.reason.clone()),
            refused_fee: refused.map(|[fee, max_fee]| RefusedFee { fee, max_fee }),
            created_at: Timestamp(created_at),
            updated_at: Timestamp(ended_at.unwrap_or(created_at)),
        })
    }

    pub(crate) fn row(&self) -> Row {
        Row {
            id: self.channel().id(),
            is_ledger: self.channel().as_ledger().is_some(),
            status: self.status(),
            fund: self.fund_status(),
            defund: self.defund_status(),
            dormant: self.plan.dormant,
            kept: Default::default(),
        }
    }

    pub(crate) fn to_publish(&self) -> Published {
        let amounts = match self.channel() {
            Channel::Ledger(ledger) => {
                let balances = ledger.balances();
                [balances.mine, balances.theirs, balances.locked, Amount::ZERO]
            }
            Channel::Payment(payment) => {
                [payment.paid(), payment.fee(), payment.prepaid(), payment.credit()]
            }
        };
        let dispute = (self.phase() == Phase::Disputed)
            .then(|| (self.channel().challenge_deadline(), self.plan.waiting.clone()));
        let (fund, defund) = (self.fund_status(), self.defund_status());
        let links = match self.channel() {
            Channel::Ledger(ledger) => [ledger.successor(), None],
            Channel::Payment(payment) => [payment.ledgers().next(), payment.ledgers().nth(1)],
        };
        Published {
            fund,
            defund,
            top_ups: self.top_ups(),
            status: self.status(),
            links,
            amounts,
            is_sure: self.is_sure(),
            standing_order: self.standing_order(),
            dispute,
        }
    }

    /// Logs what has changed since the last time. Every event about a channel comes from here,
    /// so there is exactly one that ends it, and none after that.
    pub(crate) fn publish(&mut self, now: Millis, log: &mut Log) {
        let new = self.to_publish();
        let old = match self.published.take() {
            Some(old) if old == new || old.status.is_final() => return self.published = Some(old),
            old => old,
        };
        let (fund, defund) = (old.as_ref().map(|o| o.fund), old.as_ref().and_then(|o| o.defund));
        self.record.updated_at = now;
        if new.defund.is_some() {
            self.record.closing_at.get_or_insert(now);
        }
        let ends = [(false, fund != Some(new.fund)), (true, defund != new.defund)];
        let ends = ends.into_iter().filter(|(_, changed)| *changed);
        let top_ups = new.top_ups.iter();
        let top_ups = top_ups.filter(|it| old.as_ref().is_none_or(|old| !old.top_ups.contains(it)));
        let changed = (top_ups.map(|(serial, _)| self.top_up_id(*serial)))
            .chain(ends.map(|(is_defund, _)| self.objective_id(is_defund)));
        for objective in changed.filter_map(|id| self.objective(id)) {
            log_objective(&objective);
            log.push(EventData::Objective(objective));
        }
        if new.status == ChannelStatus::Disputed {
            let reason = self.channel().life().disputed.as_ref().map(|cause| &cause.reason);
            let (channel, waiting_for) = (self.channel().id(), self.waiting_for());
            tracing::warn!(%channel, reason, waiting_for, "in dispute");
        }
        let is_news = old.as_ref().is_none_or(|old| old.standing_order != new.standing_order);
        if let Some(StandingOrder { problem: Some(problem), .. }) = &new.standing_order
            && is_news
        {
            let ledger = self.channel().id();
            tracing::warn!(%ledger, problem, "the standing order cannot buy capacity");
        }
        let (fund, defund, top_ups) = (new.fund, new.defund, new.top_ups.clone());
        if old.is_none_or(|old| Published { fund, defund, top_ups, ..old } != new) {
            log.push(self.view());
        }
        self.published = Some(new);
    }
}

fn top_up_status(deposit: &Deposit) -> ObjectiveStatus {
    match (deposit.merged_at, &deposit.failure) {
        (Some(_), _) => ObjectiveStatus::Completed,
        (_, Some(_)) => ObjectiveStatus::Failed,
        _ => ObjectiveStatus::Running,
    }
}

fn log_objective(objective: &Objective) {
    let Objective { objective_id: id, status, reason, .. } = objective;
    match (status, objective.kind) {
        (ObjectiveStatus::Failed, _) => tracing::warn!(%id, reason, "objective failed"),
        (_, ObjectiveKind::DirectFund | ObjectiveKind::DirectDefund | ObjectiveKind::TopUp) => {
            tracing::info!(%id, %status, "objective");
        }
        _ => tracing::debug!(%id, %status, "objective"),
    }
}
