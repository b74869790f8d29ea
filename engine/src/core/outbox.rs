//! Moves the channels' outgoing messages to the transport, and translates them if it is go-nitro's.
//! A message that would make go-nitro panic is dropped. It owns nothing, and only reads channels.

use nitro_protocols::{
    Address, Change, Channel, ChannelId, Context, LedgerUpdate, Message, Signed,
};
use nitro_store::StoreError;

use crate::{
    core::{channels::Channels, storage::Storage, transport::Transport},
    go_nitro::wire::{Item, Objective, Proposal, Step},
};

/// Hands the transport what the channels have left to send.
pub(crate) fn dispatch(
    ctx: &mut Context,
    storage: &Storage,
    transport: &mut Transport,
    channels: &Channels,
) -> Result<(), StoreError> {
    let Transport::Native(native) = transport else {
        return translate(ctx, storage, transport, channels, None);
    };
    ctx.outbox.drain(..).for_each(|(to, message)| native.send(to, message));
    Ok(())
}

/// Empties the channels' outbox. A countersignature repeats the proposal that it answers.
pub(crate) fn translate(
    ctx: &mut Context,
    storage: &Storage,
    transport: &mut Transport,
    channels: &Channels,
    answered: Option<&Proposal>,
) -> Result<(), StoreError> {
    for (to, message) in std::mem::take(&mut ctx.outbox) {
        let item = match message {
            Message::Propose { fixed, state: signed, .. } => {
                Some(Item::State { objective: Objective::DirectFund, fixed, signed })
            }
            Message::Signatures { channel, state } => channels
                .read(storage, channel, |loaded| state_item(loaded.channel(), state))?
                .flatten(),
            Message::Update(update) => {
                proposal_of(ctx, storage, channels, to, &update)?.map(Item::Proposal)
            }
            Message::Countersign { signature, .. } => {
                answered.map(|proposal| Item::Proposal(Proposal { signature, ..*proposal }))
            }
            Message::Voucher(voucher) | Message::Referenced { voucher, .. } => {
                Some(Item::Voucher(voucher))
            }
            Message::CloseRequest { channel } => Some(Item::CloseRequest(channel)),
            // Once we have signed, the peer's objective may be over, or may still be driven
            // by a third party. It survives a rejection in neither case.
            Message::Abort { .. } => None,
            Message::Recovery(_) | Message::Billing { .. } => None,
            // Fees, top-ups and withdrawals are refused in this dialect.
            Message::Succeed { .. }
            | Message::Priced { .. }
            | Message::Cleared { .. }
            | Message::TopUp { .. } => None,
        };
        if let Some((courier, item)) = transport.courier().zip(item) {
            courier.send(to, item);
        }
    }
    Ok(())
}

/// Answers a turn 0 that we will never sign.
pub(crate) fn reject(
    transport: &mut Transport,
    to: Address,
    objective: Objective,
    channel: ChannelId,
) {
    if let Some(courier) = transport.courier().filter(|courier| !courier.is_backed_up(to)) {
        courier.send(to, Item::Rejection(objective, channel));
    }
}

fn proposal_of(
    ctx: &Context,
    storage: &Storage,
    channels: &Channels,
    peer: Address,
    update: &LedgerUpdate,
) -> Result<Option<Proposal>, StoreError> {
    let [change] = update.changes[..] else { return Ok(None) };
    let (me, target) = (ctx.me(), change.target());
    let step = channels.read(storage, target, |loaded| {
        let (fixed, amount) = (loaded.channel().fixed(), loaded.channel().as_payment()?.amount());
        let is_left = fixed.index_of(me) < fixed.index_of(peer);
        let (left, right) = if is_left { (me, peer) } else { (peer, me) };
        let (left, right) = (left.to_word(), right.to_word());
        match change {
            Change::Add { .. } => {
                Some(Step::Add { target, amount, left, right, left_deposit: amount })
            }
            Change::Remove { paid, .. } => {
                Some(Step::Remove { target, left_amount: amount.checked_sub(paid)? })
            }
            Change::Unwind { .. } => None,
        }
    })?;
    let LedgerUpdate { ledger, turn, signature, .. } = *update;
    Ok(step.flatten().map(|step| Proposal { ledger, turn, signature, step }))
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
