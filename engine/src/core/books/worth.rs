//! What the node has in its channels, worked out from the ledgers' signed states and not from the
//! journal. It gives the opening balance, and is what the journal is checked against.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, Channel, Ledger, Phase};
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
    for (target, is_funded_by_us, fee) in ledger.unsettled() {
        let toward_payee = |loaded: &LoadedChannel| {
            let payment = loaded.channel().as_payment()?;
            // A channel can fail and get its guarantee afterwards. That fee goes back unbooked.
            let is_unwound = payment.life().phase == Phase::Failed && payment.fee().is_zero();
            Some(SignedAmount::between(
                if is_unwound { fee } else { Amount::ZERO },
                payment.payout(),
            ))
        };
        let moved =
            channels.read_kept(storage, target, toward_payee)?.flatten().unwrap_or_default();
        held += if is_funded_by_us { -moved } else { moved };
    }
    Ok(held)
}
