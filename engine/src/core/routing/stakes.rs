//! What a call's attempts may have cost. `maxFee` bounds them all together.

use nitro_protocols::{Amount, ChannelId};
use nitro_store::StoreError;

use crate::core::{Core, live::Slot};

impl Core {
    /// A channel, after those that its call tried first.
    pub(in crate::core) fn attempts(&self, last: ChannelId) -> Result<Vec<ChannelId>, StoreError> {
        let mut all = self.read(last, |slot| slot.record.forerunners.clone())?.unwrap_or_default();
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
