//! Reads the holdings and the status of hundreds of channels in one `eth_call`.
//!
//! The call names no contract, so the provider runs its data as creation code and returns what
//! that returns. This needs nothing deployed on the chain.

use std::collections::BTreeMap;

use ethers_core::utils::id;
use nitro_protocols::{Address, Amount, ChannelId, Hash, adjudicator::OnChain};
use tokio::time::Instant;

use super::span::Span;
use crate::evm::{
    abi,
    eth::{Action, At},
    provider::{Fault, Provider},
};

/// Creation code may return 24,576 bytes (EIP-170), and each channel takes 64.
pub(super) const LARGEST_BATCH: usize = 380;
const HOLDINGS: &str = "holdings(address,bytes32)";
const STATUS_OF: &str = "statusOf(bytes32)";

/// A channel and its asset.
pub(super) type Target = (ChannelId, Address);
pub(super) type Readings = BTreeMap<ChannelId, OnChain>;

#[derive(Clone)]
pub(super) struct States {
    adjudicator: Address,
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
    pub(super) fn new(adjudicator: Address) -> Self {
        Self { adjudicator, batch: Span::new(LARGEST_BATCH as u64) }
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
            let (batch, rest) = targets.split_at(self.batch_size().min(targets.len()));
            let batched = match self.batch_size() {
                1 => None,
                _ => Some(self.read_batch(provider, batch, at).await),
            };
            let is_refused = matches!(batched, Some(Err(_)));
            let (read, left) = match batched {
                Some(Err(fault)) if fault.is_outage() => return Err(fault),
                Some(Ok(read)) => (read, rest),
                // If a plain call works, the batch was too large or of a kind that is refused.
                Some(Err(_)) | None => {
                    (self.read_one(provider, batch[0], at).await?.map(|it| vec![it]), &targets[1..])
                }
            };
            let count = targets.len() - left.len();
            let read = match (read, undeployed) {
                (Some(read), _) => read,
                (None, Undeployed::Empty) => vec![OnChain::default(); count],
                (None, Undeployed::Fault) => {
                    return Err(Fault::Refused(format!("it has no adjudicator in block {block}")));
                }
            };
            match is_refused {
                false => self.batch.served(count as u64),
                true => self.batch.refused(batch.len() as u64),
            }
            readings.extend(batch.iter().map(|(channel, _)| *channel).zip(read));
            targets = left;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
        }
        Ok(())
    }

    /// None if the adjudicator has no code.
    async fn read_batch(
        &self,
        provider: &Provider,
        batch: &[Target],
        at: At,
    ) -> Result<Option<Vec<OnChain>>, Fault> {
        let data = program(self.adjudicator, batch);
        let action = Action { to: None, value: Amount::ZERO, data };
        let returned = provider.call(Address::ZERO, &action, at).await?;
        let [code_size, words @ ..] = returned.as_chunks::<32>().0 else {
            return Err(Fault::Refused("a batch of readings returned nothing".into()));
        };
        if words.len() != 2 * batch.len() {
            return Err(Fault::Refused("a batch of readings was cut short".into()));
        }
        let pairs = words.chunks(2).map(|pair| reading(Hash(pair[0]), Hash(pair[1])));
        Ok((*code_size != [0; 32]).then(|| pairs.collect()))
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
        );
        match read {
            Err(Fault::Reverted(_)) if provider.code(self.adjudicator, at).await?.is_empty() => {
                Ok(None)
            }
            read => read.map(|(holdings, status)| Some(reading(holdings, status))),
        }
    }
}

fn reading(holdings: Hash, status: Hash) -> OnChain {
    let (holdings, status) = (Amount::from_word(holdings), abi::status(status));
    OnChain { holdings, status, ..OnChain::default() }
}

/// Creation code that is followed by an asset and a channel for each target. It copies those to
/// memory at 0xa0 and overwrites each pair with the holdings and the status. It returns them after
/// the size of the adjudicator's code, and reverts if any call fails.
#[rustfmt::skip]
fn program(adjudicator: Address, targets: &[Target]) -> Vec<u8> {
    const ADD: u8 = 0x01; const GT: u8 = 0x11; const AND: u8 = 0x16; const CODECOPY: u8 = 0x39;
    const EXTCODESIZE: u8 = 0x3b; const MLOAD: u8 = 0x51; const MSTORE: u8 = 0x52;
    const JUMPI: u8 = 0x57; const GAS: u8 = 0x5a; const JUMPDEST: u8 = 0x5b; const PUSH1: u8 = 0x60;
    const PUSH2: u8 = 0x61; const PUSH4: u8 = 0x63; const PUSH20: u8 = 0x73; const DUP1: u8 = 0x80;
    const DUP2: u8 = 0x81; const DUP3: u8 = 0x82; const DUP6: u8 = 0x85; const DUP7: u8 = 0x86;
    const RETURN: u8 = 0xf3; const STATICCALL: u8 = 0xfa; const REVERT: u8 = 0xfd;

    let size = 64 * targets.len() as u16;
    let push2 = |number: u16| [PUSH2, (number >> 8) as u8, number as u8];
    let mut code = [
        // The second push is set below, once the length of the code is known.
        &push2(size)[..], &[PUSH1, 0, PUSH1, 0xa0, CODECOPY],
        &[PUSH20], &adjudicator.0, &[DUP1, EXTCODESIZE, PUSH1, 0x80, MSTORE],
        // From here on the stack holds the adjudicator, and the place of the next pair.
        &[PUSH1, 0xa0],
    ].concat();
    let next_pair = code.len() as u8;
    code.extend([
        &[JUMPDEST, PUSH4][..], &id(HOLDINGS), &[PUSH1, 0x00, MSTORE],
        &[DUP1, MLOAD, PUSH1, 0x20, MSTORE],
        &[DUP1, PUSH1, 0x20, ADD, MLOAD, PUSH1, 0x40, MSTORE],
        &[PUSH1, 0x20, DUP2, PUSH1, 0x44, PUSH1, 0x1c, DUP6, GAS, STATICCALL],
        &[PUSH4], &id(STATUS_OF), &[PUSH1, 0x20, MSTORE],
        &[PUSH1, 0x20, DUP3, PUSH1, 0x20, ADD, PUSH1, 0x24, PUSH1, 0x3c, DUP7, GAS, STATICCALL],
    ].concat());
    let both_worked = code.len() as u8 + 8;
    code.extend([
        &[AND, PUSH1, both_worked, JUMPI, PUSH1, 0, DUP1, REVERT][..],
        &[JUMPDEST, PUSH1, 0x40, ADD, DUP1], &push2(0xa0 + size), &[GT, PUSH1, next_pair, JUMPI],
        &push2(0x20 + size), &[PUSH1, 0x80, RETURN],
    ].concat());
    code[4] = code.len() as u8;
    for (channel, asset) in targets {
        code.extend([asset.to_word().0, channel.0].as_flattened());
    }
    code
}
