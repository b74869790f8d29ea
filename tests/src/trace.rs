//! Short, readable forms of what a trace shows.

use nitro_engine::{
    api::{Error, Event, EventData, Reply, Request},
    chain::{ChainCommand, ChainEvent},
};
use nitro_protocols::{
    Amount, Billing, Change, ChannelId, Message, Recovery, Signed, VariablePart,
    adjudicator::{Call, OnChain},
};

use crate::NodeId;

/// The virtual time at which every world starts. A trace shows times from then.
pub(crate) const START: nitro_engine::Millis = 1_800_000_000_000;

pub(crate) fn name(node: NodeId) -> String {
    format!("n{node}")
}

pub(crate) fn short(channel: ChannelId) -> String {
    format!("#{:02x}{:02x}", channel.0[0], channel.0[1])
}

fn state(state: &VariablePart) -> String {
    let amounts: Vec<Amount> = state.outcome.allocations().iter().map(|a| a.amount).collect();
    format!("{} {} {amounts:?}", if state.is_final { "final" } else { "turn" }, state.turn)
}

fn signed(signed: &Signed) -> String {
    let signers: Vec<u8> = signed.signatures.iter().map(|(index, _)| *index).collect();
    format!("{} signed by {signers:?}", state(&signed.state))
}

fn with_fee(fee: Amount) -> String {
    if fee.is_zero() { String::new() } else { format!(", fee {fee}") }
}

fn change(change: &Change) -> String {
    match *change {
        Change::Add { target, fee } => format!("add {}{}", short(target), with_fee(fee)),
        Change::Remove { target, paid } => format!("remove {} at {paid}", short(target)),
        Change::Unwind { target, fee } => format!("unwind {}{}", short(target), with_fee(fee)),
    }
}

pub(crate) fn message(message: &Message) -> String {
    let what = match message {
        Message::Propose { state, ledger: None, fee, .. } => {
            format!("propose {}{}", signed(state), with_fee(*fee))
        }
        Message::Succeed { state, ledger, .. } => {
            format!("propose {} after {}", signed(state), short(*ledger))
        }
        Message::Priced { state, fee, .. } => signed(state) + &with_fee(*fee),
        Message::Cleared { .. } => "cleared".into(),
        Message::TopUp { id, body, .. } => format!("{id:?} {body:?}"),
        Message::Propose { state, ledger: Some(ledger), .. } => {
            format!("propose {} on {}", signed(state), short(*ledger))
        }
        Message::Signatures { state, .. } => signed(state),
        Message::Update(update) => {
            let step = update.top_up.map(|step| format!("{step:?}"));
            let changes: Vec<_> = update.changes.iter().map(change).chain(step).collect();
            format!("update {}: {}", update.turn, changes.join(", "))
        }
        Message::Countersign { turn, .. } => format!("countersign {turn}"),
        Message::Voucher(voucher) => format!("voucher {}", voucher.total),
        Message::Referenced { voucher, reference, .. } => {
            format!("voucher {} for {reference:?}", voucher.total)
        }
        Message::Recovery(Recovery::Check { standings, scope }) => {
            format!("check of {} channels, {scope:?}", standings.len())
        }
        Message::Recovery(Recovery::Ask { round, .. }) => format!("ask, round {round:?}"),
        Message::Recovery(Recovery::Show { round, snapshot }) => {
            let states: Vec<_> = snapshot.states.iter().map(signed).collect();
            let (voucher, hop) = (snapshot.voucher.map(|voucher| voucher.total), snapshot.source());
            let holds = hop.map(|(_, holds)| holds);
            format!("show, round {round:?}: {}, {voucher:?}, {holds:?}", states.join(", "))
        }
        Message::Recovery(Recovery::Renew { turn, .. }) => format!("renew at {turn}"),
        Message::Billing { body: Billing::AskOwed { voucher }, .. } => {
            format!("ask what is owed of {}, with {} prepaid", voucher.total, voucher.prepaid)
        }
        Message::Billing { body: Billing::Owed(owed), .. } => format!("owed {}", owed.amount),
        Message::Billing { body, .. } => format!("{body:?}"),
        Message::CloseRequest { .. } => "close request".into(),
        Message::Close { last: None, .. } => "close".into(),
        Message::Close { last: Some(last), .. } => {
            format!("close with voucher {}", last.voucher.total)
        }
        Message::CashOut { cash_out, .. } => {
            let voucher = cash_out.voucher.map(|voucher| voucher.total);
            format!("cash out {} with voucher {voucher:?}", cash_out.amount())
        }
        Message::CashOutAccepted { owed, .. } => format!("accepted {:?}", owed.map(|it| it.amount)),
        Message::MakeRoom { request, .. } => format!("make room for {}", short(request.channel)),
        Message::Pause { .. } => "pause".into(),
        Message::Paused { .. } => "paused".into(),
        Message::Abort { reason, released, .. } => format!("abort, released {released}: {reason}"),
    };
    format!("{} {what}", short(message.channel()))
}

pub(crate) fn call(call: &Call) -> String {
    let (channel, what) = match call {
        Call::Deposit { channel, expected_held, amount, .. } => {
            (*channel, format!("{amount} onto {expected_held}"))
        }
        Call::Challenge { fixed, support, .. } | Call::Checkpoint { fixed, support } => {
            (fixed.id(), state(&support.candidate.state))
        }
        Call::Conclude { fixed, candidate } | Call::ConcludeAndTransferAll { fixed, candidate } => {
            (fixed.id(), state(&candidate.state))
        }
        Call::TransferAll { channel, .. } => (*channel, String::new()),
        Call::Transfer { channel, indices, .. } => (*channel, format!("{indices:?}")),
        Call::Reclaim { channel, index, .. } => (*channel, index.to_string()),
        Call::Claim { fixed, begin, voucher, .. } => {
            let begins = if begin.is_some() { "begins, " } else { "" };
            (fixed.id(), format!("{begins}{}", voucher.map(|v| v.total).unwrap_or_default()))
        }
    };
    format!("{} {} {what}", short(channel), call.name())
}

pub(crate) fn command(command: &ChainCommand) -> String {
    match command {
        ChainCommand::Read { channel, .. } => format!("reads {}", short(*channel)),
        ChainCommand::Want { call: wanted, .. } => format!("wants {}", call(wanted)),
        ChainCommand::Recall { channel } => format!("recalls {}", short(*channel)),
        ChainCommand::Drop { channel } => format!("wants nothing for {}", short(*channel)),
    }
}

fn on_chain(OnChain { holdings, status, window, payout_seen }: &OnChain) -> String {
    if window.has_begun() {
        let ends_at = window.ends_at.saturating_sub(START / 1000);
        return format!("window at {} until {ends_at}, turn {}", window.total, status.turn);
    }
    let paid_out = if *payout_seen { ", paid out" } else { "" };
    match status.finalizes_at {
        0 => format!("holds {holdings}, turn {}{paid_out}", status.turn),
        at => {
            let at = at.saturating_sub(START / 1000);
            format!("holds {holdings}, turn {} until {at}{paid_out}", status.turn)
        }
    }
}

pub(crate) fn chain_event(event: &ChainEvent) -> Vec<String> {
    let ChainEvent::Update(update) = event else { return vec![format!("{event:?}")] };
    let lines = update.reports.iter().map(|report| {
        let (latest, confirmed) = (on_chain(&report.latest), on_chain(&report.confirmed));
        format!("{} {latest} (confirmed: {confirmed})", short(report.channel))
    });
    lines.collect()
}

pub(crate) fn event(event: &Event) -> String {
    let what = match &event.data {
        EventData::PaymentChannel(view) => {
            let step = view.dispute.as_ref().map_or("", |dispute| &dispute.next_step);
            format!("payment {} paid {}, {} left {step}", view.status, view.paid, view.remaining)
        }
        EventData::LedgerChannel(view) => {
            let step = view.dispute.as_ref().map_or("", |dispute| &dispute.next_step);
            let (mine, theirs) = (view.my_balance, view.their_balance);
            format!("ledger {} {mine}/{theirs} locked {} {step}", view.status, view.locked)
        }
        EventData::Objective(view) => {
            let notes: Vec<_> = view.waiting_for.iter().chain(&view.reason).cloned().collect();
            format!("{} {} {}", view.kind, view.status, notes.join("; "))
        }
        other => format!("{other:?}"),
    };
    format!("{} {what}", event.channel_id().map(short).unwrap_or_default())
}

pub(crate) fn request(request: &Request) -> String {
    match request {
        Request::CreateLedger { params, .. } => {
            format!("open a ledger {}/{:?}", params.amount, params.their_amount)
        }
        Request::CreatePaymentChannel(params) => format!("open a channel of {}", params.amount),
        Request::CloseLedger(params) | Request::ClosePaymentChannel(params) => {
            let verb = if params.force == Some(true) { "force" } else { "close" };
            format!("{verb} {}", short(params.channel_id))
        }
        Request::Deposit { params, .. } => {
            format!("top up {} by {}", short(params.channel_id), params.amount)
        }
        Request::BuyCapacity(params) => {
            format!(
                "buy {} in {} for {:?}",
                params.amount,
                short(params.channel_id),
                params.max_fee
            )
        }
        Request::Withdraw(params) => format!(
            "withdraw from {} {:?}, drain {:?}",
            short(params.channel_id),
            params.amount,
            params.drain
        ),
        Request::Pay(params) => {
            format!(
                "pay {} {:?}, total {:?}",
                short(params.channel_id),
                params.amount,
                params.total
            )
        }
        Request::CreateVoucher(params) => {
            format!("make a voucher {} {}", short(params.channel_id), params.amount)
        }
        Request::ReceiveVoucher { params, .. } => {
            format!("take a voucher {} {}", short(params.channel_id), params.total)
        }
        other => format!("{other:?}"),
    }
}

pub(crate) fn answer(answer: &Result<Reply, Error>) -> String {
    match answer {
        Ok(Reply::Started(started)) => format!("started {}", short(started.channel_id)),
        Ok(Reply::Voucher(voucher)) => format!("voucher {}", voucher.total),
        Ok(reply) => format!("{reply:?}"),
        Err(error) => format!("{:?}: {error}", error.kind),
    }
}
