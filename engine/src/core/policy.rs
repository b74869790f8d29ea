//! What a peer may ask of us, and which ledger funds a hop.

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Channels, FixedPart, Ledger, Message, Offer, Payment,
    Receipt, Signed, Unfit,
};

use super::Core;
use crate::{
    Millis,
    api::{Error, ErrorKind},
};

/// Proposing a ledger costs nothing, and neither does a new identity.
const MAX_OPENING_LEDGERS: usize = 1024;
/// Each ledger that is accepted costs a reading of the chain and a record for ever, even if it
/// is withdrawn at once. So beyond a burst, they are accepted at this pace.
const LEDGER_INTERVAL: Millis = 1000;
const LEDGER_BURST: u64 = 256;

/// Why a channel is not taken on.
pub(super) struct Refusal {
    pub(super) error: Error,
    /// A ledger that is about to change, and may then have room.
    pub(super) retry_on: Option<ChannelId>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, retry_on: None }
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Error::invalid(reason).into()
    }
}

fn at_most(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count < limit { Ok(()) } else { Err(format!("it has reached its limit of {limit} {what}")) }
}

impl Core {
    /// Checks a proposal whole, before anything is signed, and takes the channel on if it passes.
    pub(super) fn consider(
        &mut self,
        from: Address,
        proposal: &Message,
        can_wait: bool,
    ) -> Receipt {
        let checked = self.check_id(proposal).map_err(Refusal::from);
        let channel = checked.and_then(|()| self.check_load(from)).and_then(|()| match proposal {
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
        });
        match channel {
            Ok(channel) => {
                self.admit(channel);
                Receipt::Taken
            }
            Err(Refusal { retry_on: Some(ledger), .. }) if can_wait => Receipt::Early(ledger),
            Err(Refusal { error, .. }) => Receipt::Refused(error.message),
        }
    }

    pub(super) fn check_load(&self, peer: Address) -> Result<(), Refusal> {
        let limit = self.config.max_objectives_per_peer;
        at_most(self.live.opening_from(peer), limit, "channels opening for one peer")?;
        Ok(self.check_backlog(peer)?)
    }

    pub(super) fn check_backlog(&self, peer: Address) -> Result<(), Error> {
        if self.delivery.is_backed_up(peer) {
            let message = format!("{peer} has left too many messages unacknowledged");
            return Err(Error::new(ErrorKind::Busy, message).with("peer", peer));
        }
        Ok(())
    }

    fn accept_ledger(
        &mut self,
        from: Address,
        fixed: &FixedPart,
        state: &Signed,
        fee: Amount,
    ) -> Result<Channel, Refusal> {
        at_most(self.live.opening_ledgers(), MAX_OPENING_LEDGERS, "ledgers opening at once")?;
        self.check_only_ledger(from)?;
        let limit = self.config.max_ledgers_per_peer;
        at_most(self.live.ledgers_with(from).count(), limit, "ledgers with one peer")?;
        let ledger = Ledger::from_proposal(&self.ctx, &self.terms, from, fixed, state)?;
        let ledger = ledger.with_capacity_fee(fee)?;
        self.check_deposit(&ledger)?;
        self.pace_ledger(from)?;
        Ok(Channel::Ledger(Box::new(ledger)))
    }

    fn check_deposit(&self, ledger: &Ledger) -> Result<(), String> {
        let (peer, asset, share) = (ledger.counterparty(), ledger.asset(), ledger.my_share());
        if share.is_zero() {
            return Ok(());
        }
        let terms = self.asset_terms(peer, asset);
        let left = terms.max_deposit.saturating_sub(self.lent(peer, asset));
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

    fn accept_successor(
        &mut self,
        from: Address,
        fixed: &FixedPart,
        state: &Signed,
        named: ChannelId,
    ) -> Result<Channel, Refusal> {
        let old = self.live.ledgers_with(from).find(|ledger| ledger.id() == named);
        let old = old.ok_or_else(|| format!("there is no open ledger {named}"))?;
        // The peer may be a message ahead. When both want the ledger at once, its leader has it.
        let may_settle = !old.is_idle()
            || old.life().is_opening()
            || (!old.leads() && old.check_withdrawable().is_err());
        let retry_on = (may_settle && !old.life().is_ending()).then_some(named);
        let checked = old.check_successor(&self.ctx, &self.terms, fixed, state);
        let mut next = checked.map_err(|reason| Refusal { retry_on, ..reason.into() })?;
        self.pace_ledger(from)?;
        if let Some(old) = self.live.all(&self.delivery).ledger_mut(named) {
            old.accept_successor(&self.ctx, &mut next);
        }
        self.schedule(named);
        Ok(Channel::Ledger(Box::new(next)))
    }

    fn pace_ledger(&mut self, from: Address) -> Result<(), String> {
        let burst_start = self.ctx.now.saturating_sub(LEDGER_BURST * LEDGER_INTERVAL);
        let paced_to = &mut self.ledgers_paced_to[usize::from(self.live.is_neighbour(from))];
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
        let mut offer = Offer::from_proposal(&self.ctx, &self.terms, from, fixed, state)?;
        if offer.next().is_some() {
            let fee = self.channel_fee(from, offer.asset(), offer.amount());
            let rest = allowed
                .checked_sub(fee)
                .ok_or_else(|| format!("its fee is {fee}, and the proposal allows {allowed}"))?;
            offer = offer.with_fees(fee, rest);
        }
        let incoming = self.live.ledgers_with(from).filter(|ledger| ledger.id() == named);
        let left = self.best_ledger(incoming, from, from, offer.asset(), offer.cost())?;
        if offer.next().is_some() {
            self.check_locked(from, &offer)?;
        }
        self.fund(offer, Some(left), Amount::ZERO)
    }

    /// Reserves the channel's amount in `left`, and in the best ledger to the next participant,
    /// which must also have room for a fee that is known already.
    pub(super) fn fund(
        &mut self,
        offer: Offer,
        left: Option<ChannelId>,
        fee: Amount,
    ) -> Result<Channel, Refusal> {
        let right = offer.next().map(|next| {
            self.check_backlog(next)?;
            let cost = offer.amount().saturating_add(fee);
            self.best_ledger(self.live.ledgers_with(next), next, self.ctx.me(), offer.asset(), cost)
        });
        let ledgers = [left, right.transpose()?];
        let payment = offer.reserve(&mut self.ctx, &mut self.live.all(&self.delivery), ledgers);
        Ok(Channel::Payment(Box::new(payment)))
    }

    /// As a hub, we lock as much on the right as the peer does on the left.
    pub(super) fn check_locked(&self, peer: Address, offer: &Offer) -> Result<(), String> {
        let Some(&limit) = self.config.max_locked.get(&offer.asset()) else { return Ok(()) };
        let ledgers = self.live.ledgers_with(peer).filter(|l| l.asset() == offer.asset());
        let forwarded = ledgers
            .flat_map(|ledger| self.funded_by(ledger))
            .filter(|(channel, payment)| channel.proposer() == Some(peer) && !payment.is_payee());
        let left = limit.saturating_sub(Amount::saturating_sum(forwarded.map(|(_, p)| p.amount())));
        if offer.amount() > left {
            let amount = offer.amount();
            return Err(format!(
                "{amount} is more than the {left} that it still locks for this peer"
            ));
        }
        Ok(())
    }

    pub(super) fn funded_by<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (&'a Channel, &'a Payment)> {
        let channels = ledger.targets().filter_map(|id| Some(self.live.get(id)?.channel()));
        channels.filter_map(|channel| Some((channel, channel.as_payment()?)))
    }

    /// Of some ledgers with `peer`, the one in which `funder` has most to spare. One that is about
    /// to be updated anyway goes first, so that a burst of channels shares its signatures.
    pub(super) fn best_ledger<'a>(
        &self,
        ledgers: impl Iterator<Item = &'a Ledger>,
        peer: Address,
        funder: Address,
        asset: Address,
        amount: Amount,
    ) -> Result<ChannelId, Refusal> {
        let limit = self.config.max_guarantees;
        let rooms: Vec<(Result<Amount, Unfit>, &Ledger)> = ledgers
            .filter(|ledger| ledger.asset() == asset)
            .map(|ledger| (ledger.room(funder, amount, limit), ledger))
            .collect();
        let fit = rooms.iter().filter_map(|(room, l)| Some((l.is_adding(), room.ok()?, l.id())));
        if let Some((.., id)) = fit.max() {
            return Ok(id);
        }
        let unfit = || rooms.iter().filter_map(|(room, ledger)| Some((room.err()?, *ledger)));
        let retry_on = unfit().find(|(why, ledger)| self.may_soon_fit(ledger, *why, amount));
        let error = unfit_error(unfit().map(|(why, _)| why).max(), peer, asset, amount);
        Err(Refusal { error, retry_on: retry_on.map(|(_, ledger)| ledger.id()) })
    }

    /// A payer who has seen its own hop change may be a message ahead of this one.
    pub(super) fn may_soon_fit(&self, ledger: &Ledger, unfit: Unfit, amount: Amount) -> bool {
        let mut ending = self.funded_by(ledger).filter(|(_, payment)| payment.life().is_ending());
        match unfit {
            Unfit::Closing | Unfit::Stale => false,
            Unfit::Opening => true,
            Unfit::Full { .. } => ending.next().is_some(),
            Unfit::Short { available } => {
                let freed =
                    Amount::saturating_sum(ending.map(|(_, payment)| {
                        payment.amount().saturating_add(payment.crossing_fee())
                    }));
                available.saturating_add(freed) >= amount
            }
        }
    }
}

pub(super) fn unfit_error(
    unfit: Option<Unfit>,
    peer: Address,
    asset: Address,
    amount: Amount,
) -> Error {
    let no_ledger = |why: &str| {
        let what = if asset == Address::ZERO { String::new() } else { format!(" in {asset}") };
        Error::new(ErrorKind::NoLedger, format!("there is no open ledger with {peer}{what}{why}"))
    };
    let error = match unfit {
        None => no_ledger(""),
        Some(Unfit::Closing) => no_ledger(": it is closing or in dispute"),
        Some(Unfit::Stale) => no_ledger(
            ": it was restored from a backup or an old copy of the store, and can only be closed",
        ),
        Some(Unfit::Opening) => no_ledger(": it is not funded yet"),
        Some(Unfit::Short { available }) => {
            let message = format!(
                "the ledger with {peer} has insufficient capacity: {available} of the {amount} asked"
            );
            Error::new(ErrorKind::InsufficientFunds, message)
                .with("available", available)
                .with("amount", amount)
        }
        Some(Unfit::Full { limit }) => {
            let message = format!("the ledger with {peer} holds its limit of {limit} guarantees");
            Error::new(ErrorKind::Busy, message).with("limit", limit)
        }
    };
    error.with("peer", peer)
}
