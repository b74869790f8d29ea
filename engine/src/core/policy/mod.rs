//! Owns the node's limits and fees, and says by them whether a channel is acceptable and which
//! ledger should fund a hop. It writes the operator's overrides to the store. Its only change to a
//! channel is to give up a ledger that would pass the total deposit limit.

mod fee_policy;
mod funding;
#[cfg(test)]
mod tests;
mod turned_away;

use nitro_protocols::{Address, Amount, Ledger, Millis, SaleTerms, Terms};
use nitro_store::{Store, StoreError};

use self::fee_policy::{Overrides, lent};
pub(crate) use self::funding::{
    Need, Refusal, may_be_freed, may_soon_fit, most_for_one_payer, unfit_error,
};
use crate::{
    config::Config,
    core::{channels::Channels, transport::Transport},
};

/// Each ledger that is accepted costs a reading of the chain and a record for ever, even if it
/// is withdrawn at once. So beyond a burst, they are accepted at this pace.
const LEDGER_INTERVAL: Millis = 1000;
const LEDGER_BURST: u64 = 256;
/// The part of a peer's limit that it must buy at once, if the fee does not cover our gas.
const LEAST_SUBSIDISED_PPM: u32 = 100_000;

pub(crate) struct Policy {
    config: Config,
    terms: Terms,
    overrides: Overrides,
    /// The rate limiters for strangers' and for neighbours' ledgers. Each ledger moves one forward
    /// by an interval, and it may not pass the present.
    ledgers_paced_to: [Millis; 2],
    turned_away: turned_away::TurnedAway,
}

impl Policy {
    pub(crate) fn restore(store: &dyn Store, config: Config) -> Result<Self, StoreError> {
        let challenge_seconds =
            config.min_challenge_duration.as_secs()..=config.max_challenge_duration.as_secs();
        let (network, tokens) = (config.network, config.tokens.clone());
        let terms =
            Terms { network, challenge_seconds, tokens, allows_first_app: config.allows_first_app };
        Ok(Self {
            config,
            terms,
            overrides: Overrides::restore(store)?,
            ledgers_paced_to: [0; 2],
            turned_away: Default::default(),
        })
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.terms
    }

    pub(crate) fn check_load(
        &self,
        transport: &Transport,
        channels: &Channels,
        peer: Address,
    ) -> Result<(), Refusal> {
        let limit = self.config.max_objectives_per_peer;
        at_most(channels.opening_from(peer), limit, "channels opening for one peer")?;
        Ok(transport.check_backlog(peer)?)
    }

    /// Counts a ledger that a peer has proposed against the rate at which they are accepted.
    pub(crate) fn pace_ledger(&mut self, is_neighbour: bool, now: Millis) -> Result<(), String> {
        let paced_to = &mut self.ledgers_paced_to[usize::from(is_neighbour)];
        *paced_to = (*paced_to).clamp(now.saturating_sub(LEDGER_BURST * LEDGER_INTERVAL), now);
        if *paced_to + LEDGER_INTERVAL > now {
            return Err("too many ledgers are being proposed; try again shortly".into());
        }
        *paced_to += LEDGER_INTERVAL;
        Ok(())
    }

    pub(crate) fn check_deposit(&self, channels: &Channels, ledger: &Ledger) -> Result<(), String> {
        let (peer, asset, share) = (ledger.counterparty(), ledger.asset(), ledger.my_share());
        if share.is_zero() {
            return Ok(());
        }
        let (price, offered) =
            (self.sale_terms(channels, peer, asset, share)?.price, ledger.capacity_fee());
        if offered < price {
            let [share, price, offered] =
                self.config.symbols.show_all([share, price, offered], asset);
            return Err(format!(
                "a deposit of {share} is asked of it, and its capacity fee for that is {price}, not {offered}"
            ));
        }
        Ok(())
    }

    /// The terms for a deposit that `peer` asks for, if our limits leave room for it.
    pub(crate) fn sale_terms(
        &self,
        channels: &Channels,
        peer: Address,
        asset: Address,
        amount: Amount,
    ) -> Result<SaleTerms, String> {
        let terms = self.asset_terms(channels, peer, asset);
        let left = terms.max_deposit.saturating_sub(lent(channels, peer, asset));
        let show = |amount| self.config.symbols.show(amount, asset);
        let obstacle = match terms.available {
            available if amount <= available => {
                let least_subsidised = terms.max_deposit.millionths(LEAST_SUBSIDISED_PPM);
                return Ok(SaleTerms { price: terms.capacity_fee(amount), least_subsidised });
            }
            available if available == left => {
                format!("its max-deposit leaves {} for this peer", show(left))
            }
            available => format!("its max-total-deposit leaves {}", show(available)),
        };
        Err(format!("a deposit of {} is asked of it, and {obstacle}", show(amount)))
    }
}

pub(crate) fn at_most(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count < limit { Ok(()) } else { Err(format!("it has reached its limit of {limit} {what}")) }
}
