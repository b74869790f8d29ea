//! The fee limit of a call that opens a payment channel, and what its attempts along different
//! routes may have cost. The limit applies to their sum.

use nitro_protocols::{Address, Amount, ChannelId, Eviction};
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

    /// The evicted channel along these hubs whose fees go furthest toward the new one.
    pub(crate) fn eviction(
        &self,
        params: &CreatePaymentChannel,
        hubs: &[Address],
    ) -> Option<&Eviction> {
        let ledgers = self.ledgers_with(*hubs.first()?);
        let ledgers = ledgers.filter(|it| it.asset() == params.asset.unwrap_or_default());
        let on_path = |it: &&Eviction| it.path.split_last() == Some((&params.payee, hubs));
        let evictions = ledgers.flat_map(|ledger| ledger.evictions()).filter(on_path);
        evictions.max_by_key(|it| (it.left.min(params.amount), std::cmp::Reverse(it.left)))
    }

    /// The evicted channels to `payee` that their hubs have yet to replace.
    pub(crate) fn free_replacements(&self, payee: Address, asset: Address) -> Vec<Eviction> {
        let ledgers = self.neighbours().flat_map(|peer| self.ledgers_with(peer));
        let evictions = ledgers.filter(|it| it.asset() == asset).flat_map(|it| it.evictions());
        evictions.filter(|it| it.path.last() == Some(&payee)).cloned().collect()
    }

    pub(crate) fn is_free_replacement(
        &self,
        params: &CreatePaymentChannel,
        hubs: &[Address],
    ) -> bool {
        self.eviction(params, hubs).is_some_and(|eviction| params.amount <= eviction.left)
    }

    /// The channels that one call has tried, oldest first and ending with `last`, and the fees
    /// that they have cost or may yet cost. Earlier channels that cost nothing are left out, since
    /// a caller may retry without limit.
    pub(crate) fn attempts(
        &self,
        storage: &Storage,
        last: ChannelId,
    ) -> Result<(Vec<ChannelId>, Amount), StoreError> {
        let earlier = self.read(storage, last, |loaded| loaded.record.earlier_attempts.clone())?;
        let (mut all, mut fees) = (Vec::new(), Amount::ZERO);
        for id in earlier.into_iter().flatten().chain([last]) {
            let fee = self.read(storage, id, |it| self.fee_at_stake(it))?.unwrap_or_default();
            all.extend((id == last || !fee.is_zero()).then_some(id));
            fees = fees.saturating_add(fee);
        }
        Ok((all, fees))
    }

    /// Until a channel has opened or finished failing, a hub may still take the most that it was
    /// allowed.
    fn fee_at_stake(&self, loaded: &LoadedChannel) -> Amount {
        let Some(payment) = loaded.channel().as_payment() else { return Amount::ZERO };
        let is_at_rest = self.get(loaded.channel().id()).is_none() || loaded.plan.dormant;
        if is_at_rest || payment.life().has_opened() { payment.fee() } else { payment.most_fee() }
    }
}
