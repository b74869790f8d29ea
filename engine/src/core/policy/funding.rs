//! Chooses the ledgers that fund a payment channel, or says why none can.

use nitro_protocols::{Address, Amount, ChannelId, Ledger, Offer, Symbols, Unfit};

use super::Policy;
use crate::{
    api::{Error, ErrorKind},
    core::{channels::Channels, reply::busy},
};

/// Why a channel is not taken on.
pub(crate) struct Refusal {
    pub(crate) error: Box<Error>,
    /// A ledger that is about to change, and may then have room.
    pub(crate) retry_on: Option<ChannelId>,
    /// A ledger that would have room if other payment channels were cashed out.
    pub(crate) crowded: Option<ChannelId>,
}

/// What a payment channel needs of one ledger.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) payer: Address,
    /// The party whose funds the guarantee locks.
    pub(crate) funder: Address,
    pub(crate) asset: Address,
    pub(crate) amount: Amount,
}

impl Need {
    pub(crate) fn of(offer: &Offer, funder: Address, amount: Amount) -> Self {
        Self { payer: offer.participants()[0], funder, asset: offer.asset(), amount }
    }

    /// What the funder has to spare, if the ledger can take the guarantee now.
    fn room_in(self, channels: &Channels, ledger: &Ledger, limit: usize) -> Result<Amount, Unfit> {
        let spare = ledger.room(self.funder, self.amount, limit)?;
        let limit = most_for_one_payer(limit);
        let held = || channels.funded_by(ledger).filter(|(_, it)| it.payer() == self.payer).count();
        let is_over =
            self.payer != self.funder && ledger.targets().count() >= limit && held() >= limit;
        if is_over { Err(Unfit::Full { limit }) } else { Ok(spare) }
    }
}

/// The places that one payer may hold in a ledger that is not its own.
pub(crate) fn most_for_one_payer(limit: usize) -> usize {
    limit - limit / 8
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error: Box::new(error), retry_on: None, crowded: None }
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Error::invalid(reason).into()
    }
}

pub(crate) fn unfit_error(
    symbols: &Symbols,
    unfit: Option<Unfit>,
    peer: Address,
    asset: Address,
    amount: Amount,
) -> Error {
    let no_ledger = |why: &str| {
        let what = if asset == Address::ZERO {
            String::new()
        } else {
            format!(" in {}", symbols.name(asset))
        };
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
            let [free, asked] = symbols.show_all([available, amount], asset);
            let message = format!(
                "the ledger with {peer} has insufficient capacity: {free} of the {asked} asked"
            );
            Error::new(ErrorKind::InsufficientFunds, message)
                .with("available", available)
                .with("amount", amount)
        }
        Some(Unfit::Full { limit }) => {
            busy(format!("the ledger with {peer} holds its limit of {limit} guarantees"), limit)
        }
        Some(Unfit::Withdrawing) => {
            let message =
                format!("a withdrawal from the ledger with {peer} is under way: try again shortly");
            Error::new(ErrorKind::Busy, message)
        }
    };
    error.with("peer", peer).with("asset", asset)
}

impl Policy {
    /// As a hub, we lock as much in the outgoing ledger as the peer does in the incoming one, so
    /// `max_locked` limits the channels that one peer may open through us.
    pub(crate) fn check_locked(
        &self,
        channels: &Channels,
        peer: Address,
        offer: &Offer,
    ) -> Result<(), String> {
        let Some(&limit) = self.config.max_locked.get(&offer.asset()) else { return Ok(()) };
        let ledgers = channels.ledgers_with(peer).filter(|l| l.asset() == offer.asset());
        let forwarded = ledgers
            .flat_map(|ledger| channels.funded_by(ledger))
            .filter(|(channel, payment)| channel.proposer() == Some(peer) && !payment.is_payee());
        let left = limit.saturating_sub(Amount::saturating_sum(forwarded.map(|(_, p)| p.amount())));
        if offer.amount() > left {
            let [amount, left] =
                self.config.symbols.show_all([offer.amount(), left], offer.asset());
            return Err(format!(
                "{amount} is more than the {left} that it still locks for this peer"
            ));
        }
        Ok(())
    }

    /// The ledger with `peer` in which the funder has most to spare, or `only` that one. A ledger
    /// that is about to be updated goes first, so that a burst of channels shares its signatures.
    pub(crate) fn best_ledger(
        &self,
        channels: &Channels,
        peer: Address,
        only: Option<ChannelId>,
        need: Need,
    ) -> Result<ChannelId, Refusal> {
        let (limit, Need { asset, amount, .. }) = (self.config.max_guarantees, need);
        let rooms: Vec<(Result<Amount, Unfit>, &Ledger)> = channels
            .ledgers_with(peer)
            .filter(|ledger| ledger.asset() == asset && only.is_none_or(|id| id == ledger.id()))
            .map(|ledger| (need.room_in(channels, ledger, limit), ledger))
            .collect();
        let fit = rooms.iter().filter_map(|(room, l)| Some((l.is_adding(), room.ok()?, l.id())));
        if let Some((.., id)) = fit.max() {
            return Ok(id);
        }
        let unfit = || rooms.iter().filter_map(|(room, ledger)| Some((room.err()?, *ledger)));
        let retry_on = unfit().find(|(why, ledger)| may_soon_fit(channels, ledger, *why, amount));
        let crowded = unfit().find(|(why, ledger)| may_be_freed(channels, ledger, *why, need));
        let error = unfit_error(
            &self.config.symbols,
            unfit().map(|(why, _)| why).max(),
            peer,
            asset,
            amount,
        );
        Err(Refusal {
            error: Box::new(error),
            retry_on: retry_on.map(|(_, ledger)| ledger.id()),
            crowded: crowded.map(|(_, ledger)| ledger.id()),
        })
    }
}

/// Whether the ledger is about to open or to free enough. The payer may have seen that happen
/// on its own hop before we do on ours.
pub(crate) fn may_soon_fit(
    channels: &Channels,
    ledger: &Ledger,
    unfit: Unfit,
    amount: Amount,
) -> bool {
    let mut ending = channels.funded_by(ledger).filter(|(_, payment)| payment.life().is_ending());
    match unfit {
        Unfit::Closing | Unfit::Stale => false,
        Unfit::Opening | Unfit::Withdrawing => true,
        Unfit::Full { .. } => ending.next().is_some(),
        Unfit::Short { available } => {
            let freed =
                Amount::saturating_sum(ending.map(|(_, payment)| {
                    payment.amount().saturating_add(payment.largest_hop_fee())
                }));
            available.saturating_add(freed) >= amount
        }
    }
}

/// Whether cashing out the funder's other channels could free enough. A payer is not asked to
/// close its own.
pub(crate) fn may_be_freed(channels: &Channels, ledger: &Ledger, unfit: Unfit, need: Need) -> bool {
    let is_incoming = need.funder == ledger.counterparty();
    if !matches!(unfit, Unfit::Full { .. } | Unfit::Short { .. })
        || (need.payer == need.funder && !is_incoming)
    {
        return false;
    }
    let evictable = channels.funded_by(ledger).filter(|(channel, payment)| {
        payment.is_evictable() && (channel.proposer() == Some(ledger.counterparty())) == is_incoming
    });
    let locked = Amount::saturating_sum(evictable.map(|(_, payment)| payment.amount()));
    !locked.is_zero() && ledger.spare(need.funder).saturating_add(locked) >= need.amount
}
