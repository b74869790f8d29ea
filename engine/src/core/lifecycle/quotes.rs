//! Asking what a payment channel would cost.

use nitro_protocols::Amount;

use super::offer_along;
use crate::{
    api::{CreatePaymentChannel, Quote, QuoteChannel},
    core::{
        env::Env,
        policy::{Need, Refusal},
        reply::Fault,
    },
    go_nitro::Feature,
};

impl QuoteChannel {
    /// The call whose price is being asked, with no limit on its fee.
    pub(crate) fn opening(&self) -> CreatePaymentChannel {
        CreatePaymentChannel {
            intermediaries: self.intermediaries.clone(),
            asset: self.asset,
            challenge_duration: self.challenge_duration,
            ..CreatePaymentChannel::new(self.payee, self.amount).max_fee(Amount::MAX)
        }
    }
}

/// Answers at once only if no hub has to be asked.
pub(crate) fn quote(env: &mut Env, params: &QuoteChannel) -> Result<Quote, Fault> {
    let hubs = params.intermediaries.as_deref().unwrap_or_default();
    let offer = offer_along(env, &params.opening(), hubs)?;
    let (next, me) = (hubs.first().copied().unwrap_or(params.payee), env.ctx.me());
    let first_hop =
        env.policy.best_ledger(&env.channels, next, None, Need::of(&offer, me, offer.amount()));
    let has_fees = Feature::Fees.is_available(&env.config);
    let direct = match first_hop {
        Ok(_) if hubs.is_empty() || !has_fees => {
            let fees = vec![Amount::ZERO; hubs.len()];
            let payee_away = hubs.is_empty() && !env.transport.is_connected(next);
            return Ok(Quote {
                fee: Amount::ZERO,
                intermediaries: hubs.to_vec(),
                fees,
                payee_away,
            });
        }
        Ok(_) => None,
        Err(Refusal { error, .. }) if params.intermediaries.is_some() || !has_fees => {
            return Err((*error).into());
        }
        Err(Refusal { error, .. }) => Some(*error),
    };
    Err(Fault::unrouted(direct))
}
