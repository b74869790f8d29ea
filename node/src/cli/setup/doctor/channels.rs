//! The doctor's checks of the ledgers, and of what they can send and receive.

use super::{Inputs, Report, Status};
use crate::cli::prelude::*;

pub(super) fn examine(inputs: &Inputs<'_>, report: &mut Report) {
    const CHECK: &str = "ledgers";
    let Some(running) = &inputs.running else {
        return report.skip(&[CHECK, "send", "receive"], "it needs the running node");
    };
    let with = |status| running.ledgers.iter().filter(move |ledger| ledger.status == status);
    for ledger in with(ChannelStatus::Disputed) {
        let step = ledger.dispute.as_ref().map_or("", |dispute| &dispute.next_step);
        let message = format!("{} is in dispute: {step}", short(ledger.channel_id));
        report.warn(CHECK, message, "keep the node running, with gas, until it ends");
    }
    for ledger in with(ChannelStatus::Open) {
        if let Some(problem) = ledger.standing_order.as_ref().and_then(|it| it.problem.as_ref()) {
            let id = short(ledger.channel_id);
            let order = inputs.command(&format!("ledger buy {id} AMOUNT --when-below AMOUNT"));
            let message = format!("the standing order in {id} cannot buy capacity: {problem}");
            report.warn(CHECK, message, format!("{order} shows the hub's price, and replaces it"));
        }
    }
    let is_reached = |ledger: &&LedgerChannel| {
        let mut peers = running.peers.iter();
        peers.any(|it| it.address == ledger.counterparty && (it.connected || it.mediator.is_some()))
    };
    let open = with(ChannelStatus::Open).count();
    let usable: Vec<_> = with(ChannelStatus::Open).filter(is_reached).collect();
    if running.ledgers.is_empty() && inputs.is_hub() {
        report.warn(CHECK, "no customer has joined yet", inputs.invite());
        return report.skip(&["send", "receive"], "it needs a ledger");
    }
    if usable.is_empty() {
        let (message, next) = if open > 0 {
            let connect = inputs.command("peer connect MULTIADDR");
            ("no open ledger's counterparty is connected", format!("wait for it, or {connect}"))
        } else if with(ChannelStatus::Proposed).next().is_some() {
            let list = inputs.command("objective list");
            ("a ledger is opening", format!("{list} shows what it waits for"))
        } else {
            ("no ledger is open", inputs.join())
        };
        report.block(CHECK, message, next);
        return report.skip(&["send", "receive"], "it needs a ledger");
    }
    report.ok(CHECK, format_args!("{open} open, {} with a peer within reach", usable.len()));

    let units: Units = running.info.tokens.iter().cloned().collect();
    let (send, receive) = (most(&usable, |it| it.my_balance), most(&usable, |it| it.their_balance));
    // One empty direction is only a warning: a buyer only sends, and a seller only receives.
    let status =
        if send.is_empty() && receive.is_empty() { Status::Blocked } else { Status::Warning };
    let is_locked = usable.iter().any(|ledger| !ledger.locked.is_zero());
    let locked = if is_locked { ", though channels that are open may still pay" } else { "" };
    let status = if is_locked { Status::Warning } else { status };
    for (check, amounts, next) in [
        ("send", send, inputs.command("ledger deposit AMOUNT")),
        ("receive", receive, inputs.join()),
    ] {
        let shown: Vec<_> = amounts.iter().map(|(asset, most)| units.show(*most, *asset)).collect();
        if shown.is_empty() {
            report.fault(check, status, format!("no ledger can {check} anything{locked}"), next);
        } else {
            report.ok(check, format_args!("up to {} in a new channel", shown.join(" or ")));
        }
    }
}

/// For each asset, the largest balance on one side of any ledger. That is the largest possible
/// channel, since one ledger funds the whole of a channel.
fn most(
    ledgers: &[&LedgerChannel],
    side: fn(&LedgerChannel) -> Amount,
) -> BTreeMap<Address, Amount> {
    let mut most = BTreeMap::<Address, Amount>::new();
    for ledger in ledgers.iter().filter(|ledger| !side(ledger).is_zero()) {
        let known = most.entry(ledger.asset).or_default();
        *known = side(ledger).max(*known);
    }
    most
}
