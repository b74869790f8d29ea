//! What a call may pay in fees, and what its attempts may have cost. The limit bounds them all
//! together.

use nitro_protocols::{Address, Amount, ChannelId};
use nitro_store::StoreError;

use crate::{
    api::CreatePaymentChannel,
    core::{Core, live::Slot},
};

impl Core {
    /// The most to pay for a channel through these hubs. Unless the caller says, that is 1% of
    /// the channel, or the fee that was accepted with a ledger to the first hub.
    pub(in crate::core) fn fee_limit(
        &self,
        params: &CreatePaymentChannel,
        hubs: &[Address],
    ) -> Amount {
        let limit = params.max_fee.unwrap_or_else(|| {
            let ledgers = hubs.first().into_iter().flat_map(|hub| self.live.ledgers_with(*hub));
            let ledgers = ledgers.filter(|it| it.asset() == params.asset.unwrap_or_default());
            let accepted = ledgers.map(|it| it.accepted_fee().for_channel_of(params.amount));
            accepted.chain(params.amount.checked_div(100.into())).max().unwrap_or_default()
        });
        let left = limit.saturating_sub(params.fees_spent.as_deref().copied().unwrap_or_default());
        left.min(params.fee_budget.as_deref().copied().unwrap_or(Amount::MAX))
    }

    /// A channel, after those that its call tried first.
    pub(in crate::core) fn attempts(&self, last: ChannelId) -> Result<Vec<ChannelId>, StoreError> {
        let mut all = Vec::new();
        // Retries under one key have no limit, so the attempts that cost nothing are forgotten.
        for id in self.read(last, |slot| slot.record.forerunners.clone())?.unwrap_or_default() {
            if !self.fees_at_stake(&[id])?.is_zero() {
                all.push(id);
            }
        }
        all.push(last);
        Ok(all)
    }

    /// A hub may still take the fee of a channel that has neither opened nor come to rest.
    pub(in crate::core) fn fees_at_stake(
        &self,
        channels: &[ChannelId],
    ) -> Result<Amount, StoreError> {
        let at_stake = |slot: &Slot| {
            let payment = slot.channel().as_payment()?;
            let is_at_rest = self.live.get(slot.channel().id()).is_none() || slot.plan.dormant;
            let is_known = is_at_rest || payment.life().has_opened();
            Some(if is_known { payment.fee() } else { payment.most_fee() })
        };
        let fees: Result<Vec<_>, _> = channels.iter().map(|id| self.read(*id, at_stake)).collect();
        Ok(Amount::saturating_sum(fees?.into_iter().flatten().flatten()))
    }
}
