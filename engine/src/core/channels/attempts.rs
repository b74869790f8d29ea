//! The fee limit of a call that opens a payment channel, and what its attempts along different
//! routes may have cost. The limit applies to their sum.

use nitro_protocols::{Address, Amount, ChannelId};
use nitro_store::StoreError;

use super::{Channels, record::LoadedChannel};
use crate::{api::CreatePaymentChannel, core::storage::Storage};

impl Channels {
    /// The most to pay for a channel through these hubs. Unless the caller says, that is 1% of
    /// the channel, or the fee that was accepted with a ledger to the first hub.
    pub(crate) fn fee_limit(&self, params: &CreatePaymentChannel, hubs: &[Address]) -> Amount {
        let limit = params.max_fee.unwrap_or_else(|| {
            let ledgers = hubs.first().into_iter().flat_map(|hub| self.ledgers_with(*hub));
            let ledgers = ledgers.filter(|it| it.asset() == params.asset.unwrap_or_default());
            let accepted = ledgers.map(|it| it.accepted_fee().for_channel_of(params.amount));
            accepted.chain(params.amount.checked_div(100.into())).max().unwrap_or_default()
        });
        let left = limit.saturating_sub(params.fees_spent.as_deref().copied().unwrap_or_default());
        left.min(params.fee_budget.as_deref().copied().unwrap_or(Amount::MAX))
    }

    /// The channels that one call has tried, oldest first, ending with `last`.
    pub(crate) fn attempts(
        &self,
        storage: &Storage,
        last: ChannelId,
    ) -> Result<Vec<ChannelId>, StoreError> {
        let mut all = Vec::new();
        // Retries under one key have no limit, so the attempts that cost nothing are forgotten.
        for id in self
            .read(storage, last, |loaded| loaded.record.forerunners.clone())?
            .unwrap_or_default()
        {
            if !self.fees_at_stake(storage, &[id])?.is_zero() {
                all.push(id);
            }
        }
        all.push(last);
        Ok(all)
    }

    /// The fees that these channels have cost or may yet cost. Until a channel has opened or
    /// finished failing, a hub may still take the most that it was allowed.
    pub(crate) fn fees_at_stake(
        &self,
        storage: &Storage,
        channels: &[ChannelId],
    ) -> Result<Amount, StoreError> {
        let at_stake = |loaded: &LoadedChannel| {
            let payment = loaded.channel().as_payment()?;
            let is_at_rest = self.get(loaded.channel().id()).is_none() || loaded.plan.dormant;
            let is_known = is_at_rest || payment.life().has_opened();
            Some(if is_known { payment.fee() } else { payment.most_fee() })
        };
        let fees: Result<Vec<_>, _> =
            channels.iter().map(|id| self.read(storage, *id, at_stake)).collect();
        Ok(Amount::saturating_sum(fees?.into_iter().flatten().flatten()))
    }
}
