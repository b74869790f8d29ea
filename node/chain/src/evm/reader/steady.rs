//! Confirms a reading without the confirmed block's state, which a pruned provider lacks: geth
//! keeps 128 blocks, and a rollup's `safe` block is often older.
//!
//! A reading that was made at a block that has since been confirmed, and that has not changed, is
//! a confirmed reading.

use std::collections::BTreeMap;

use nitro_protocols::{ChannelId, adjudicator::OnChain};

use super::{
    Live,
    states::{Readings, as_told},
};
use crate::evm::{
    eth::Header,
    provider::{Fault, Provider},
};

/// Whether nothing that counts has changed. No deposit into a disputed channel is counted, and
/// anyone could make one at every block.
pub(super) fn is_alike(before: &OnChain, after: &OnChain) -> bool {
    let is_disputed = before.status.finalizes_at != 0 || before.window.has_begun();
    let is_dust = is_disputed && after.holdings > before.holdings;
    (before.status, before.window) == (after.status, after.window)
        && (before.holdings == after.holdings || is_dust)
}

/// Each channel's newest reading, and the first block at which it was made.
#[derive(Default)]
pub(super) struct Steady(BTreeMap<ChannelId, (OnChain, Header)>);

impl Steady {
    /// Takes the `latest` readings of the channels that wait to be confirmed, and forgets all others.
    pub(super) fn note(
        &mut self,
        waiting: impl Iterator<Item = ChannelId>,
        latest: &Readings,
        head: &Header,
    ) {
        let since = |channel| {
            let reading = *latest.get(&channel)?;
            let same = self.0.get(&channel).filter(|(before, _)| is_alike(before, &reading));
            Some((channel, (reading, same.map_or(*head, |(_, since)| *since))))
        };
        self.0 = waiting.filter_map(since).collect();
    }

    /// The readings that are known to be confirmed.
    pub(super) async fn confirmed(
        &mut self,
        provider: &Provider,
        live: &Live,
        confirmed: &Header,
    ) -> Result<Readings, Fault> {
        let (mut readings, mut hashes) = (Readings::new(), BTreeMap::new());
        for (channel, (reading, since)) in self.0.clone() {
            let known = live.get(&channel).filter(|known| !known.is_unconfirmed);
            if known.is_some_and(|it| as_told(it) == reading) {
                readings.insert(channel, reading);
            } else if since.number <= confirmed.number {
                let hash = match hashes.get(&since.number) {
                    Some(hash) => *hash,
                    None => provider.header(since.at()).await?.hash,
                };
                hashes.insert(since.number, hash);
                if hash == since.hash {
                    readings.insert(channel, reading);
                } else {
                    self.0.remove(&channel);
                }
            }
        }
        Ok(readings)
    }
}
