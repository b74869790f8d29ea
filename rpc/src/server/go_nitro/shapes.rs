//! Channels and objectives as go-nitro shows them. Its clients refuse any further field.

use nitro_engine::go_nitro::wire::{Bare, Lower, Objective};

use crate::server::prelude::*;

/// These three hold bare numbers, which a [`Value`] would round.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Payment {
    pub(super) amount: Bare,
    pub(super) channel: ChannelId,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Voucher {
    pub(super) channel_id: ChannelId,
    pub(super) amount: Bare,
    pub(super) signature: Signature,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Received {
    pub(super) total: Bare,
    pub(super) delta: Bare,
}

pub(super) fn objective_id(kind: ObjectiveKind, channel: ChannelId) -> String {
    let prefix = match kind {
        ObjectiveKind::DirectFund => Objective::DirectFund,
        ObjectiveKind::DirectDefund => Objective::DirectDefund,
        ObjectiveKind::VirtualFund => Objective::VirtualFund,
        _ => Objective::VirtualDefund,
    };
    format!("{prefix}{channel}")
}

pub(super) fn ledger(me: Address, ledger: &LedgerChannel) -> Value {
    let balance = json!({
        "AssetAddress": Lower(ledger.asset),
        "Me": Lower(me),
        "Them": Lower(ledger.counterparty),
        "MyBalance": hex(ledger.my_balance),
        "TheirBalance": hex(ledger.their_balance),
    });
    json!({ "ID": ledger.channel_id, "Status": status(ledger.status), "Balance": balance })
}

pub(super) fn payment(channel: &PaymentChannel) -> Value {
    let (payer, payee) = ((channel.payer, channel.remaining), (channel.payee, channel.paid));
    between(channel.channel_id, channel.status, channel.asset, payer, payee)
}

/// A ledger in a payment channel's shape, with this node as the payer.
pub(super) fn ledger_as_payment(me: Address, ledger: &LedgerChannel) -> Value {
    let (ours, theirs) = ((me, ledger.my_balance), (ledger.counterparty, ledger.their_balance));
    between(ledger.channel_id, ledger.status, ledger.asset, ours, theirs)
}

fn between(
    id: ChannelId,
    of: ChannelStatus,
    asset: Address,
    (payer, remaining): (Address, Amount),
    (payee, paid): (Address, Amount),
) -> Value {
    let balance = json!({
        "AssetAddress": Lower(asset),
        "Payee": Lower(payee),
        "Payer": Lower(payer),
        "PaidSoFar": hex(paid),
        "RemainingFunds": hex(remaining),
    });
    json!({ "ID": id, "Status": status(of), "Balance": balance })
}

fn status(status: ChannelStatus) -> &'static str {
    match status {
        ChannelStatus::Proposed => "Proposed",
        ChannelStatus::Open => "Open",
        status if status.is_final() => "Complete",
        _ => "Closing",
    }
}

/// Without leading zeros, which Go refuses.
fn hex(amount: Amount) -> String {
    let word = amount.to_word().to_string();
    format!("0x{:0>1}", word[2..].trim_start_matches('0'))
}
