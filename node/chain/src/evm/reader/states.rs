//! Reads the holdings, the status and the claim window of hundreds of channels in one `eth_call`.
//!
//! The call names no contract, so the provider runs its data, `contracts/BatchReader.sol`, as
//! creation code and returns what that returns. This needs nothing deployed on the chain.

use std::collections::BTreeMap;

use ethers_core::abi::{Token, encode};
use nitro_engine::chain::LiveChannel;
use nitro_protocols::{
    Address, Amount, ChannelId, Hash, Network,
    adjudicator::{OnChain, Window},
};
use tokio::time::Instant;

use super::span::Span;
use crate::{
    evm::{
        abi,
        eth::{Action, At},
        provider::{Fault, Provider},
    },
    tools::BATCH_READER,
};

/// Creation code may return 24,576 bytes (EIP-170), and a channel takes 64 until its window begins.
pub(super) const LARGEST_BATCH: usize = 380;
const HOLDINGS: &str = "holdings(address,bytes32)";
const STATUS_OF: &str = "statusOf(bytes32)";
const WINDOW_OF: &str = "windowOf(bytes32)";

/// A channel and its asset.
pub(super) type Target = (ChannelId, Address);
pub(super) type Readings = BTreeMap<ChannelId, OnChain>;

/// What the engine was last told of a channel at the newest block.
pub(super) fn as_told(channel: &LiveChannel) -> OnChain {
    let LiveChannel { holdings, status, window, .. } = *channel;
    OnChain { holdings, status, window: window.unwrap_or_default(), payout_seen: false }
}

/// Whether a challenge or a claim window is running at this block time.
pub(super) fn is_running(reading: &OnChain, time: u64) -> bool {
    reading.status.finalizes_at.max(reading.window.ends_at) > time
}

#[derive(Clone)]
pub(super) struct States {
    adjudicator: Address,
    claim_app: Option<Address>,
    batch: Span,
}

/// What an adjudicator that has no code at a block means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Undeployed {
    /// The provider is wrong. Believing it would make every deposit vanish.
    Fault,
    /// Just after a deployment, the confirmed block is older than the adjudicator.
    Empty,
}

impl States {
    pub(super) fn new(network: &Network) -> Self {
        Self {
            adjudicator: network.adjudicator,
            claim_app: network.claim_app(),
            batch: Span::new(LARGEST_BATCH as u64),
        }
    }

    pub(super) fn batch_size(&self) -> usize {
        self.batch.size() as usize
    }

    /// Adds the readings of `targets` to `readings`, where those made before a fault stay. With a
    /// `deadline`, it stops early once that has passed.
    pub(super) async fn read(
        &mut self,
        provider: &Provider,
        mut targets: &[Target],
        (block, undeployed): (u64, Undeployed),
        deadline: Option<Instant>,
        readings: &mut Readings,
    ) -> Result<(), Fault> {
        let at = At::Block(block);
        while !targets.is_empty() {
            let batch = &targets[..self.batch_size().min(targets.len())];
            let batched = match self.batch_size() {
                1 => None,
                _ => Some(self.read_batch(provider, batch, at).await),
            };
            let is_refused = matches!(batched, Some(Err(_)));
            let read = match batched {
                Some(Err(fault)) if fault.is_outage() => return Err(fault),
                Some(Ok(read)) => read,
                // If a plain call works, the batch was too large or of a kind that is refused.
                Some(Err(_)) | None => {
                    self.read_one(provider, batch[0], at).await?.map(|it| vec![it])
                }
            };
            let read = match (read, undeployed) {
                (Some(read), _) => read,
                (None, Undeployed::Empty) => vec![OnChain::default(); batch.len()],
                (None, Undeployed::Fault) => {
                    return Err(Fault::Refused(format!("it has no adjudicator in block {block}")));
                }
            };
            match is_refused {
                false => self.batch.served(read.len() as u64),
                true => self.batch.refused(batch.len() as u64),
            }
            targets = &targets[read.len()..];
            readings.extend(batch.iter().map(|(channel, _)| *channel).zip(read));
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
        }
        Ok(())
    }

    /// The readings of as many channels as fit in the answer, which is one at least. None if the
    /// adjudicator has no code.
    async fn read_batch(
        &self,
        provider: &Provider,
        batch: &[Target],
        at: At,
    ) -> Result<Option<Vec<OnChain>>, Fault> {
        let word = |word: Hash| Token::FixedBytes(word.0.into());
        let targets =
            batch.iter().flat_map(|(channel, asset)| [asset.to_word(), channel.to_word()]);
        let arguments = encode(&[
            word(self.adjudicator.to_word()),
            word(self.claim_app.unwrap_or_default().to_word()),
            Token::Array(targets.map(word).collect()),
        ]);
        let data = [BATCH_READER, &arguments].concat();
        let action = Action { to: None, value: Amount::ZERO, data };
        let returned = provider.call(Address::ZERO, &action, at).await?;
        if abi::first_word(&returned) == Some(Hash::ZERO) {
            return Ok(None);
        }
        let readings = unpack(&returned, batch.len());
        readings.map(Some).ok_or_else(|| Fault::Refused("a batch of readings was cut short".into()))
    }

    async fn read_one(
        &self,
        provider: &Provider,
        (channel, asset): Target,
        at: At,
    ) -> Result<Option<OnChain>, Fault> {
        let words = [asset.to_word(), channel.to_word()];
        let read = tokio::try_join!(
            provider.view(self.adjudicator, HOLDINGS, &words, at),
            provider.view(self.adjudicator, STATUS_OF, &words[1..], at),
            self.read_window(provider, channel, at),
        );
        match read {
            Err(Fault::Reverted(_)) if provider.code(self.adjudicator, at).await?.is_empty() => {
                Ok(None)
            }
            read => read.map(|(holdings, status, window)| Some(reading(holdings, status, window))),
        }
    }

    async fn read_window(
        &self,
        provider: &Provider,
        channel: ChannelId,
        at: At,
    ) -> Result<Window, Fault> {
        let Some(app) = self.claim_app else { return Ok(Window::default()) };
        let action = Action::call(app, abi::words(WINDOW_OF, &[channel.to_word()]));
        match provider.call(Address::ZERO, &action, at).await?.as_chunks::<32>().0 {
            [ends_at, total] => Ok(abi::window(Hash(*ends_at), Hash(*total))),
            // Just after a deployment, the confirmed block is older than the app.
            [] if provider.code(app, at).await?.is_empty() => Ok(Window::default()),
            _ => Err(Fault::Refused("the reading of a claim window was cut short".into())),
        }
    }
}

fn reading(holdings: Hash, status: Hash, window: Window) -> OnChain {
    let (holdings, status) = (Amount::from_word(holdings), abi::status(status));
    OnChain { holdings, status, window, payout_seen: false }
}

/// Reads what `BatchReader` returned for a batch of `most` channels.
fn unpack(returned: &[u8], most: usize) -> Option<Vec<OnChain>> {
    let (header, words) = returned.as_chunks::<32>().0.split_first_chunk::<3>()?;
    let has_window = |index: usize| header[1..].as_flattened()[index / 8] << (index % 8) >= 0x80;
    let mut pairs = words.as_chunks::<2>().0.iter().map(|pair| pair.map(Hash));
    let mut readings = Vec::new();
    while let Some([holdings, status]) = pairs.next().filter(|_| readings.len() < most) {
        let [ends_at, total] =
            if has_window(readings.len()) { pairs.next()? } else { [Hash::ZERO; 2] };
        readings.push(reading(holdings, status, abi::window(ends_at, total)));
    }
    (!readings.is_empty()).then_some(readings)
}
