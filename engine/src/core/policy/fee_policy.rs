//! The fees and deposits that this node offers each peer: its configuration, unless the operator
//! has overridden that for the peer.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, ChannelFee, ChannelId, Context, Ledger};
use nitro_store::{Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::{
    api::{AssetTerms, Error, SetTerms, Terms},
    core::{channels::Channels, storage::Storage},
    go_nitro::Feature,
};

const MILLION: u32 = 1_000_000;
/// Anyone can make addresses, so a limit for each peer alone bounds nothing. Without a total,
/// strangers together may draw this many times that limit.
const DEFAULT_TOTAL_FACTOR: u64 = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Override {
    peer: Address,
    asset: Address,
    max_deposit: Option<Amount>,
    channel_fee: Option<Amount>,
    channel_fee_ppm: Option<u32>,
    capacity_fee_ppm: Option<u32>,
}

/// By peer and asset, each with the number of its record.
pub(super) struct Overrides {
    all: BTreeMap<(Address, Address), (u64, Override)>,
    next_number: u64,
}

impl Overrides {
    pub(super) fn restore(store: &dyn Store) -> Result<Self, StoreError> {
        let (mut all, mut next_number) = (BTreeMap::new(), 0);
        store.for_each(Table::Terms, |number, terms: Override| {
            all.insert((terms.peer, terms.asset), (number, terms));
            next_number = number + 1;
        })?;
        Ok(Self { all, next_number })
    }

    fn get(&self, peer: Address, asset: Address) -> Override {
        self.all.get(&(peer, asset)).map(|(_, terms)| *terms).unwrap_or_default()
    }
}

impl Policy {
    /// What we charge for a payment channel of `amount` that comes from `peer`.
    pub(crate) fn channel_fee(&self, peer: Address, asset: Address, amount: Amount) -> Amount {
        let (flat, ppm) = self.channel_fees(peer, asset);
        ChannelFee { flat, ppm }.for_channel_of(amount)
    }

    fn channel_fees(&self, peer: Address, asset: Address) -> (Amount, u32) {
        let own = self.overrides.get(peer, asset);
        let flat = own.channel_fee.or(self.config.channel_fee.get(&asset).copied());
        (flat.unwrap_or_default(), own.channel_fee_ppm.unwrap_or(self.config.channel_fee_ppm))
    }

    /// The total that the deposits for `peer` count against. The default one is for strangers: a
    /// peer that the operator has given a limit of its own is bounded by that.
    fn max_total_deposit(&self, peer: Address, asset: Address) -> Option<Amount> {
        self.config.max_total_deposit.get(&asset).copied().or_else(|| {
            let each = self.config.max_deposit.get(&asset).copied().unwrap_or_default();
            let total = each.checked_mul(DEFAULT_TOTAL_FACTOR.into()).unwrap_or(Amount::MAX);
            self.overrides.get(peer, asset).max_deposit.is_none().then_some(total)
        })
    }

    fn left_in_all(&self, channels: &Channels, peer: Address, asset: Address) -> Amount {
        self.max_total_deposit(peer, asset).map_or(Amount::MAX, |limit| {
            let counts = |peer: &Address| self.max_total_deposit(*peer, asset).is_some();
            let peers = channels.neighbours().filter(counts);
            let ledgers = peers.flat_map(|peer| channels.ledgers_with(peer));
            let ledgers = ledgers.filter(|ledger| ledger.asset() == asset && ledger.has_lent());
            let lent = Amount::saturating_sum(ledgers.map(|ledger| lent_in(channels, ledger)));
            limit.saturating_sub(lent)
        })
    }

    /// Gives up a ledger that we are about to fund, if other peers have used up the total deposit
    /// limit since it was accepted.
    pub(crate) fn enforce_total_deposit(
        &self,
        ctx: &Context,
        channels: &mut Channels,
        id: ChannelId,
    ) {
        let ledger = channels.as_ledger(id);
        let Some(ledger) = ledger.filter(|ledger| ledger.is_about_to_lend()) else { return };
        let (share, asset) = (ledger.lent(), ledger.asset());
        let left = self.left_in_all(channels, ledger.counterparty(), asset);
        if let Some(loaded) = channels.get_mut(id).filter(|_| share > left) {
            let (me, [share, left]) = (ctx.me(), ctx.symbols.show_all([share, left], asset));
            let reason = format!(
                "a deposit of {share} is asked of {me}, and its max-total-deposit leaves {left}"
            );
            loaded.record.channel.give_up(ctx, &reason);
        }
    }

    pub(super) fn asset_terms(
        &self,
        channels: &Channels,
        peer: Address,
        asset: Address,
    ) -> AssetTerms {
        let (own, config) = (self.overrides.get(peer, asset), &self.config);
        let max_deposit = own.max_deposit.or(config.max_deposit.get(&asset).copied());
        let max_deposit = max_deposit.unwrap_or_default();
        let max_total_deposit = self.max_total_deposit(peer, asset);
        let left_in_all = self.left_in_all(channels, peer, asset);
        let (channel_fee, channel_fee_ppm) = self.channel_fees(peer, asset);
        AssetTerms {
            asset,
            max_deposit,
            max_total_deposit,
            available: max_deposit.saturating_sub(lent(channels, peer, asset)).min(left_in_all),
            capacity_fee_ppm: own.capacity_fee_ppm.unwrap_or(config.capacity_fee_ppm),
            channel_fee,
            channel_fee_ppm,
        }
    }

    pub(crate) fn terms_for(&self, channels: &Channels, peer: Option<Address>) -> Terms {
        let config = &self.config;
        let peers = self.overrides.all.keys().map(|(peer, _)| *peer);
        let mut overridden: Vec<_> = if peer.is_none() { peers.collect() } else { Vec::new() };
        overridden.dedup();
        let peer = peer.unwrap_or_default();
        let assets = config.assets().map(|asset| self.asset_terms(channels, peer, asset));
        Terms {
            assets: assets.collect(),
            challenge_duration: config.challenge_duration.as_secs(),
            min_challenge_duration: config.min_challenge_duration.as_secs(),
            max_challenge_duration: config.max_challenge_duration.as_secs(),
            free_idle_after: config.free_idle_after.map(|period| period.as_secs()),
            serves_mailbox: config.serve_mailbox,
            overridden,
        }
    }

    pub(crate) fn set_terms(
        &mut self,
        ctx: &Context,
        storage: &mut Storage,
        channels: &Channels,
        params: &SetTerms,
    ) -> Result<Terms, Error> {
        let SetTerms { peer, max_deposit, channel_fee, channel_fee_ppm, capacity_fee_ppm, .. } =
            *params;
        let asset = params.asset.unwrap_or_default();
        if peer == Address::ZERO || peer == ctx.me() {
            return Err(Error::invalid(format!("{peer} cannot be a peer")));
        }
        if !self.config.assets().any(|allowed| allowed == asset) {
            return Err(Error::invalid(format!("the asset {asset} is not an allowed token")));
        }
        let most_parts = channel_fee_ppm.max(capacity_fee_ppm).unwrap_or_default();
        if most_parts > MILLION {
            return Err(Error::invalid(format!("a fee is at most {MILLION} parts per million")));
        }
        let charges = most_parts > 0 || channel_fee.is_some_and(|fee| !fee.is_zero());
        if charges {
            Feature::Fees.require(&self.config)?;
        }
        let kept = match params.merge {
            Some(true) => self.overrides.get(peer, asset),
            _ => Override::default(),
        };
        let terms = Override {
            peer,
            asset,
            max_deposit: max_deposit.or(kept.max_deposit),
            channel_fee: channel_fee.or(kept.channel_fee),
            channel_fee_ppm: channel_fee_ppm.or(kept.channel_fee_ppm),
            capacity_fee_ppm: capacity_fee_ppm.or(kept.capacity_fee_ppm),
        };
        let Overrides { all, next_number } = &mut self.overrides;
        if let Some((number, _)) = all.remove(&(peer, asset)) {
            storage.batch.delete(Table::Terms, number);
        }
        if terms != (Override { peer, asset, ..Override::default() }) {
            storage.batch.put(Table::Terms, *next_number, &terms);
            all.insert((peer, asset), (*next_number, terms));
            *next_number += 1;
        }
        Ok(self.terms_for(channels, Some(peer)))
    }
}

pub(super) fn lent(channels: &Channels, peer: Address, asset: Address) -> Amount {
    let ledgers = channels.ledgers_with(peer).filter(|ledger| ledger.asset() == asset);
    Amount::saturating_sum(ledgers.map(|ledger| lent_in(channels, ledger)))
}

/// Our deposit in a ledger. A successor inherits the deposit once its predecessor has ended, but
/// records that only at its next crank.
fn lent_in(channels: &Channels, ledger: &Ledger) -> Amount {
    let inherited = ledger.lent_in_transit().filter(|(old, _)| channels.has_ended(*old));
    inherited.map_or(ledger.lent(), |(_, lent)| lent)
}
