//! Translates between go-nitro's items and the messages that channels take. It checks nothing for a
//! channel, and drops a message that would make go-nitro panic.

use nitro_protocols::{Change, Channel, LedgerUpdate, Message};

use super::wire::{Item, Objective, Proposal, Step};
use crate::prelude::*;

/// The item that carries `message` from `me` to `to`, if there is one. A countersignature repeats
/// the proposal that it has `answered`.
pub(crate) fn to_item(
    (me, to): (Address, Address),
    message: Message,
    answered: Option<&Proposal>,
    look_up: impl Fn(ChannelId) -> Result<Option<Channel>, StoreError>,
) -> Result<Option<Item>, StoreError> {
    Ok(match message {
        Message::Propose { fixed, state: signed, .. } => {
            Some(Item::State { objective: Objective::DirectFund, fixed, signed })
        }
        Message::Signatures { channel, state } => {
            look_up(channel)?.and_then(|it| state_item(&it, state))
        }
        Message::Update(LedgerUpdate { ledger, turn, signature, changes, .. }) => {
            let [change] = changes[..] else { return Ok(None) };
            let step = look_up(change.target())?.and_then(|it| step_of(change, &it, me, to));
            step.map(|step| Item::Proposal(Proposal { ledger, turn, signature, step }))
        }
        Message::Countersign { signature, .. } => {
            answered.map(|proposal| Item::Proposal(Proposal { signature, ..*proposal }))
        }
        Message::Voucher(voucher) | Message::Referenced { voucher, .. } => {
            Some(Item::Voucher(voucher))
        }
        Message::CloseRequest { channel } => Some(Item::CloseRequest(channel)),
        // Once we have signed, the peer's objective may be over, or a third party may still drive
        // it. In either case a rejection would make go-nitro panic.
        Message::Abort { .. } => None,
        // The dialect has no recovery, billing, fees, cash-outs, top-ups or withdrawals.
        Message::Recovery(_)
        | Message::Billing { .. }
        | Message::Close { .. }
        | Message::CashOut { .. }
        | Message::CashOutAccepted { .. }
        | Message::MakeRoom { .. }
        | Message::Pause { .. }
        | Message::Paused { .. }
        | Message::Succeed { .. }
        | Message::Priced { .. }
        | Message::Cleared { .. }
        | Message::TopUp { .. } => None,
    })
}

fn step_of(change: Change, funded: &Channel, me: Address, peer: Address) -> Option<Step> {
    let (fixed, amount) = (funded.fixed(), funded.as_payment()?.amount());
    let sides = if fixed.index_of(me) < fixed.index_of(peer) { [me, peer] } else { [peer, me] };
    let [left, right] = sides.map(Address::to_word);
    Some(match change {
        Change::Add { target, .. } => {
            Step::Add { target, amount, left, right, left_deposit: amount }
        }
        Change::Remove { target, paid } => {
            Step::Remove { target, left_amount: amount.checked_sub(paid)? }
        }
        Change::Unwind { .. } => return None,
    })
}

fn state_item(channel: &Channel, signed: Signed) -> Option<Item> {
    let objective = match (channel, signed.state.is_final) {
        (Channel::Ledger(_), false) => Objective::DirectFund,
        // go-nitro closes only an open ledger. One that failed gets its deposit by a challenge.
        (Channel::Ledger(ledger), true) if !ledger.life().has_opened() => return None,
        (Channel::Ledger(_), true) => Objective::DirectDefund,
        (Channel::Payment(_), false) => Objective::VirtualFund,
        (Channel::Payment(_), true) => Objective::VirtualDefund,
    };
    Some(Item::State { objective, fixed: channel.fixed().clone(), signed })
}

/// The message that `item` stands for, or why it is refused. `leads` says whether the item's channel
/// is a ledger that this node leads.
pub(crate) fn to_message(
    from: Address,
    item: &Item,
    leads: bool,
    look_up: impl Fn(ChannelId) -> Result<Option<Channel>, StoreError>,
) -> Result<Result<Message, &'static str>, StoreError> {
    let channel = item.channel();
    Ok(Ok(match *item {
        Item::State { ref signed, .. } => Message::Signatures { channel, state: signed.clone() },
        Item::CloseRequest(_) => Message::CloseRequest { channel },
        Item::Voucher(voucher) => Message::Voucher(voucher),
        Item::Proposal(Proposal { ledger, turn, signature, .. }) if leads => {
            Message::Countersign { ledger, turn, signature }
        }
        // The signature covers the next state, which the ledger builds by itself. So only the
        // target of a new guarantee is read.
        Item::Proposal(Proposal { ledger, turn, signature, step }) => {
            let changes = vec![match step {
                Step::Add { target, .. } => Change::Add { target, fee: Amount::ZERO },
                Step::Remove { target, left_amount } => {
                    let amount = look_up(target)?.and_then(|it| Some(it.as_payment()?.amount()));
                    match amount.and_then(|amount| amount.checked_sub(left_amount)) {
                        Some(paid) => Change::Remove { target, paid },
                        None => return Ok(Err("the removal fits no payment channel")),
                    }
                }
            }];
            Message::Update(LedgerUpdate { ledger, turn, changes, top_up: None, signature })
        }
        Item::Rejection(Objective::DirectFund | Objective::VirtualFund, _) => {
            let reason = format!("{from} refused it; in go-nitro's dialect only its log says why");
            Message::Abort { channel, reason, released: true }
        }
        Item::Rejection(..) => return Ok(Err("a close cannot be rejected")),
    }))
}
