//! The channels' messages, as go-nitro takes them. What would make it panic is left unsaid.

use nitro_protocols::{Address, Change, Channel, ChannelId, LedgerUpdate, Message, Signed};
use nitro_store::StoreError;

use crate::{
    core::Core,
    go_nitro::wire::{Item, Objective, Proposal, Step},
};

impl Core {
    /// Empties the channels' outbox. A countersignature repeats the proposal that it answers.
    pub(in crate::core) fn translate(
        &mut self,
        answered: Option<&Proposal>,
    ) -> Result<(), StoreError> {
        for (to, message) in std::mem::take(&mut self.ctx.outbox) {
            let item = match message {
                Message::Propose { fixed, state: signed, .. } => {
                    Some(Item::State { objective: Objective::DirectFund, fixed, signed })
                }
                Message::Signatures { channel, state } => {
                    self.read(channel, |slot| state_item(slot.channel(), state))?.flatten()
                }
                Message::Update(update) => self.proposal_of(to, &update)?.map(Item::Proposal),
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
            if let Some((courier, item)) = self.courier().zip(item) {
                courier.send(to, item);
            }
        }
        Ok(())
    }

    /// Answers a turn 0 that we will never sign.
    pub(super) fn reject(&mut self, to: Address, objective: Objective, channel: ChannelId) {
        if let Some(courier) = self.courier().filter(|courier| !courier.is_backed_up(to)) {
            courier.send(to, Item::Rejection(objective, channel));
        }
    }

    fn proposal_of(
        &self,
        peer: Address,
        update: &LedgerUpdate,
    ) -> Result<Option<Proposal>, StoreError> {
        let [change] = update.changes[..] else { return Ok(None) };
        let (me, target) = (self.ctx.me(), change.target());
        let step = self.read(target, |slot| {
            let (fixed, amount) = (slot.channel().fixed(), slot.channel().as_payment()?.amount());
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
