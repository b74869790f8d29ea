//! Owns the node's limits and fees, and decides by them which channels it takes on and which ledger
//! funds a hop. It adds channels and reserves funds in ledgers, and only reads the transport.

mod fee_policy;
mod funding;

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Context, FixedPart, Ledger, Message, Offer, Receipt,
    Signed, Terms,
};
use nitro_store::{Store, StoreError};

use self::fee_policy::{Overrides, lent};
pub(crate) use self::funding::{Refusal, may_soon_fit, unfit_error};
use crate::{
    Config, Millis,
    core::{channels::Channels, storage::Storage, transport::Transport},
};

/// A limit for all peers together, since proposals and new identities cost nothing.
const MAX_OPENING_LEDGERS: usize = 1024;
/// Each ledger that is accepted costs a reading of the chain and a record for ever, even if it
/// is withdrawn at once. So beyond a burst, they are accepted at this pace.
const LEDGER_INTERVAL: Millis = 1000;
const LEDGER_BURST: u64 = 256;

pub(crate) struct Policy {
    config: Config,
    terms: Terms,
    overrides: Overrides,
    /// The time that strangers' and neighbours' ledgers have used up, at one interval each.
    ledgers_paced_to: [Millis; 2],
}

impl Policy {
    pub(crate) fn restore(store: &dyn Store, config: Config) -> Result<Self, StoreError> {
        let challenge_seconds =
            config.min_challenge_duration.as_secs()..=config.max_challenge_duration.as_secs();
        let terms =
            Terms { network: config.network, challenge_seconds, tokens: config.tokens.clone() };
        Ok(Self { config, terms, overrides: Overrides::restore(store)?, ledgers_paced_to: [0; 2] })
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

    fn check_deposit(&self, channels: &Channels, ledger: &Ledger) -> Result<(), String> {
        let (peer, asset, share) = (ledger.counterparty(), ledger.asset(), ledger.my_share());
        if share.is_zero() {
            return Ok(());
        }
        let terms = self.asset_terms(channels, peer, asset);
        let left = terms.max_deposit.saturating_sub(lent(channels, peer, asset));
        let (price, offered) = (terms.capacity_fee(share), ledger.capacity_fee());
        let obstacle = match terms.available {
            available if share > available && available == left => {
                format!("its max-deposit leaves {left} for this peer")
            }
            available if share > available => format!("its max-total-deposit leaves {available}"),
            _ if offered < price => format!("its capacity fee for that is {price}, not {offered}"),
            _ => return Ok(()),
        };
        Err(format!("a deposit of {share} is asked of it, and {obstacle}"))
    }
}

fn at_most(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count < limit { Ok(()) } else { Err(format!("it has reached its limit of {limit} {what}")) }
}

/// What a peer's proposal of a channel can reach.
pub(crate) struct Admission<'a> {
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) policy: &'a mut Policy,
}

impl Admission<'_> {
    /// Checks a proposal whole, before anything is signed, and takes the channel on if it passes.
    pub(crate) fn consider(
        &mut self,
        from: Address,
        proposal: &Message,
        can_wait: bool,
    ) -> Receipt {
        let channel =
            self.policy.check_load(self.transport, self.channels, from).and_then(
                |()| match proposal {
                    Message::Propose { fixed, state, ledger: Some(ledger), fee } => {
                        self.accept_payment(from, fixed, state, *ledger, *fee)
                    }
                    Message::Propose { fixed, state, fee, .. } => {
                        self.accept_ledger(from, fixed, state, *fee)
                    }
                    Message::Succeed { fixed, state, ledger } => {
                        self.accept_successor(from, fixed, state, *ledger)
                    }
                    _ => Err(String::from("it is not a proposal").into()),
                },
            );
        match channel {
            Ok(channel) => {
                self.policy.admit(self.ctx, self.storage, self.transport, self.channels, channel);
                Receipt::Taken
            }
            Err(Refusal { retry_on: Some(ledger), .. }) if can_wait => Receipt::Early(ledger),
            Err(Refusal { error, .. }) => Receipt::Refused(error.message),
        }
    }

    fn accept_ledger(
        &mut self,
        from: Address,
        fixed: &FixedPart,
        state: &Signed,
        fee: Amount,
    ) -> Result<Channel, Refusal> {
        at_most(self.channels.opening_ledgers(), MAX_OPENING_LEDGERS, "ledgers opening at once")?;
        self.policy.check_only_ledger(self.channels, from)?;
        let limit = self.policy.config.max_ledgers_per_peer;
        at_most(self.channels.ledgers_with(from).count(), limit, "ledgers with one peer")?;
        let ledger = Ledger::from_proposal(self.ctx, &self.policy.terms, from, fixed, state)?;
        let ledger = ledger.with_capacity_fee(fee)?;
        self.policy.check_deposit(self.channels, &ledger)?;
        self.pace_ledger(from)?;
        Ok(Channel::Ledger(Box::new(ledger)))
    }

    fn accept_successor(
        &mut self,
        from: Address,
        fixed: &FixedPart,
        state: &Signed,
        named: ChannelId,
    ) -> Result<Channel, Refusal> {
        let old = self.channels.ledgers_with(from).find(|ledger| ledger.id() == named);
        let old = old.ok_or_else(|| format!("there is no open ledger {named}"))?;
        // A message that makes the proposal valid may still be on its way. If both sides withdraw
        // at once, the ledger's leader wins, so only the follower waits.
        let may_soon_agree = !old.is_idle()
            || old.life().is_opening()
            || (!old.leads() && old.check_withdrawable().is_err());
        let retry_on = (may_soon_agree && !old.life().is_ending()).then_some(named);
        let checked = old.check_successor(self.ctx, &self.policy.terms, fixed, state);
        let mut next = checked.map_err(|reason| Refusal { retry_on, ..reason.into() })?;
        self.pace_ledger(from)?;
        if let Some(old) = self.channels.as_ledger_mut(named) {
            old.accept_successor(self.ctx, &mut next);
        }
        self.channels.schedule(named);
        Ok(Channel::Ledger(Box::new(next)))
    }

    fn pace_ledger(&mut self, from: Address) -> Result<(), String> {
        let burst_start = self.ctx.now.saturating_sub(LEDGER_BURST * LEDGER_INTERVAL);
        let paced_to =
            &mut self.policy.ledgers_paced_to[usize::from(self.channels.is_neighbour(from))];
        *paced_to = (*paced_to).clamp(burst_start, self.ctx.now);
        if *paced_to + LEDGER_INTERVAL > self.ctx.now {
            return Err("too many ledgers are being proposed; try again shortly".into());
        }
        *paced_to += LEDGER_INTERVAL;
        Ok(())
    }

    fn accept_payment(
        &mut self,
        from: Address,
        fixed: &FixedPart,
        state: &Signed,
        named: ChannelId,
        allowed: Amount,
    ) -> Result<Channel, Refusal> {
        let mut offer = Offer::from_proposal(self.ctx, &self.policy.terms, from, fixed, state)?;
        if offer.next().is_some() {
            let fee = self.policy.channel_fee(from, offer.asset(), offer.amount());
            let rest = allowed
                .checked_sub(fee)
                .ok_or_else(|| format!("its fee is {fee}, and the proposal allows {allowed}"))?;
            offer = offer.with_fees(fee, rest);
        }
        let (asset, cost) = (offer.asset(), offer.cost());
        let left = self.policy.best_ledger(self.channels, from, Some(named), from, asset, cost)?;
        if offer.next().is_some() {
            self.policy.check_locked(self.channels, from, &offer)?;
        }
        self.policy.fund(self.ctx, self.transport, self.channels, offer, Some(left), Amount::ZERO)
    }
}
