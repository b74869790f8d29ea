//! Works out whether a seller is running out of receiving capacity. It reads the open ledgers.

use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, Phase};

use super::{Channels, accounts::add};

/// Capacity is low below this part of what the peers opened the ledgers with.
const LOW_PPM: u32 = 100_000;

#[derive(Default)]
struct Capacity {
    opened_with: Amount,
    left: Amount,
    /// A ledger has replaced one that was withdrawn from, and may have opened sold out.
    is_continued: bool,
}

impl Channels {
    /// By asset, what is left to receive where that is little or nothing. Takings in open payment
    /// channels count as received.
    pub(crate) fn shortages(&self) -> BTreeMap<Address, Amount> {
        let mut all = BTreeMap::<Address, Capacity>::new();
        let ledgers = self.neighbours().flat_map(|peer| self.ledgers_with(peer));
        for ledger in ledgers.filter(|ledger| ledger.life().phase == Phase::Open) {
            let received =
                self.funded_by(ledger).filter(|(_, it)| it.is_payee()).map(|(_, it)| it.takings());
            let left = ledger.receivable().saturating_sub(Amount::saturating_sum(received));
            let capacity = all.entry(ledger.asset()).or_default();
            add(&mut capacity.opened_with, ledger.their_share());
            add(&mut capacity.left, left);
            capacity.is_continued |= ledger.predecessor().is_some();
        }
        let is_low = |it: &Capacity| {
            it.left < it.opened_with.millionths(LOW_PPM)
                || (it.left.is_zero() && (it.is_continued || !it.opened_with.is_zero()))
        };
        all.into_iter().filter(|(_, it)| is_low(it)).map(|(asset, it)| (asset, it.left)).collect()
    }
}
