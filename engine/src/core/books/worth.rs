//! What the node has in its channels, worked out from the ledgers' signed states and not from the
//! journal. It gives the opening balance, and is what the journal is checked against.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Channel, Ledger};
use nitro_store::StoreError;

use crate::{
    api::SignedAmount,
    core::{
        channels::{Channels, LoadedChannel},
        storage::Storage,
    },
};

pub(super) fn worth(
    channels: &Channels,
    storage: &Storage,
) -> Result<BTreeMap<Address, SignedAmount>, StoreError> {
    let mut held = BTreeMap::<Address, SignedAmount>::new();
    for channel in channels.ids().filter_map(|id| channels.get(id)).map(LoadedChannel::channel) {
        *held.entry(channel.asset()).or_default() += match channel {
            Channel::Ledger(ledger) => in_ledger(channels, storage, ledger)?,
            // A hub has its fee in its ledgers already, but earns it only when the channel ends.
            Channel::Payment(it) if !it.is_payer() && !it.life().phase.has_ended() => {
                -SignedAmount::from(it.fee())
            }
            Channel::Payment(_) => continue,
        };
    }
    Ok(held)
}

fn in_ledger(
    channels: &Channels,
    storage: &Storage,
    ledger: &Ledger,
) -> Result<SignedAmount, StoreError> {
    // During a withdrawal, two ledgers show the same money.
    let predecessor = ledger.predecessor().and_then(|id| channels.as_ledger(id));
    if predecessor.is_some_and(|it| !it.has_paid_us()) {
        return Ok(SignedAmount::default());
    }
    let mut held = SignedAmount::from(ledger.book_value());
    for (target, is_funded_by_us) in ledger.unsettled() {
        let payout = |it: &LoadedChannel| it.channel().as_payment().map(|it| it.payout());
        let paid = channels.read_kept(storage, target, payout)?.flatten().unwrap_or_default();
        held += if is_funded_by_us { -SignedAmount::from(paid) } else { paid.into() };
    }
    Ok(held)
}
