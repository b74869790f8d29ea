//! Checks a token's use of a payment channel against its spending limit, and debits it.

use nitro_protocols::{Amount, Context, Millis};

use super::{Caller, Tokens};
use crate::{
    api::{ChannelId, Error},
    core::channels::{Channels, LoadedChannel, Usage, Use},
};

impl Tokens {
    /// Brings the tokens' allowances into line with the channel.
    pub(crate) fn book_usage(&mut self, loaded: &mut LoadedChannel, now: Millis) {
        let asset = loaded.channel().asset();
        let Some(payment) = loaded.record.channel.as_payment() else { return };
        let mut returned = payment.returned();
        for (token, usage) in &mut loaded.record.usage {
            let (spent, locked) = if payment.life().phase.has_ended() {
                let back = returned.min(usage.added);
                returned = returned.saturating_sub(back);
                // Requests that never reached the payee were counted too, so cap them at what the
                // payee kept.
                let earned = payment.most_credit().saturating_sub(payment.returned());
                let (added, requested) =
                    (usage.added.saturating_sub(back), usage.requested.min(earned));
                (Usage { added, requested, ..*usage }.cost().min(payment.payout()), Amount::ZERO)
            } else {
                usage.while_open(payment)
            };
            if (spent, locked) != (usage.spent, usage.locked)
                && let Some(allowance) = self.change_allowance(Some(*token), asset, now)
            {
                // Only the change counts, since `usage.spent` may be from earlier periods.
                allowance.spent = allowance.spent.saturating_add(spent).saturating_sub(usage.spent);
                allowance.locked =
                    allowance.locked.saturating_sub(usage.locked).saturating_add(locked);
            }
            (usage.spent, usage.locked) = (spent, locked);
        }
    }

    /// Refuses what the caller's limit does not cover. It comes before anything is changed.
    pub(crate) fn check_use(
        &self,
        ctx: &Context,
        channels: &Channels,
        caller: Caller,
        id: ChannelId,
        change: Use,
    ) -> Result<(), Error> {
        let (Some(token), Some(loaded)) = (self.limited(caller), channels.get(id)) else {
            return Ok(());
        };
        let Some(payment) = loaded.channel().as_payment() else { return Ok(()) };
        let usage = loaded.record.usage.get(&token).copied().unwrap_or_default();
        let (spent, locked) = usage.after(change).while_open(payment);
        let more = spent.saturating_add(locked);
        let more = more.saturating_sub(usage.spent.saturating_add(usage.locked));
        self.check(Some(token), loaded.channel().asset(), more, ctx.now)
    }
}
