//! Blocks, a mempool and reorganisations around the model of the adjudicator. Blocks follow from
//! the clock, and only those with a transaction are stored.

use std::{collections::BTreeMap, time::Duration};

use nitro_chain::{
    chains,
    evm::abi,
    sim::{self, Revert},
};
use nitro_engine::api::Timestamp;
use nitro_protocols::{
    Address, ChannelId, Hash, Network,
    adjudicator::{Call, OnChain},
};
use tokio::time::Instant;

use super::engine::Threat;
use crate::rig::GWEI;

const FIRST_BLOCK: u64 = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct Trouble {
    /// Transactions that the mempool accepts and loses.
    pub dropped: u32,
    pub least_tip_gwei: u64,
    /// When the base fee jumps for good, and to how many gwei.
    pub spike: Option<(Instant, u64)>,
    pub reorganises_challenge: bool,
    /// The answer is then lost from the mempool too.
    pub reorganises_answer: bool,
    /// The challenge's block has more logs than a provider returns.
    pub floods: bool,
    /// How old new blocks' times are, in seconds.
    pub time_lag: u64,
}

#[derive(Clone)]
pub(super) struct Transaction {
    pub hash: Hash,
    /// None for the peer's.
    pub nonce: Option<u64>,
    pub max: u64,
    pub tip: u64,
    /// None if it only uses up its nonce.
    pub call: Option<Call>,
}

pub(super) struct Mined {
    pub block: u64,
    pub transaction: Transaction,
    /// The channel and how it then stood, if the call succeeded.
    pub effect: Option<(ChannelId, OnChain)>,
}

pub(super) struct Model {
    pub trouble: Trouble,
    genesis: (Instant, u64),
    pub block_time: Duration,
    head: u64,
    adjudicator: sim::Chain,
    pub mined: Vec<Mined>,
    pub pool: BTreeMap<u64, Transaction>,
    challenge: Option<(u64, Transaction)>,
    /// The one call that the node has reason to send.
    answer: Option<Call>,
    /// The block at which the last transaction's block will be replaced.
    reorganises_at: Option<u64>,
    /// The first block that each reorganisation replaced.
    forks: Vec<u64>,
}

impl Model {
    pub(super) fn new(network: Network, trouble: Trouble) -> Self {
        let time = Timestamp::now().0 / 1000 - trouble.time_lag;
        Self {
            trouble,
            genesis: (Instant::now(), time),
            block_time: chains::of(network.chain_id).block_time,
            head: FIRST_BLOCK,
            adjudicator: sim::Chain::on(network, time),
            mined: Vec::new(),
            pool: BTreeMap::new(),
            challenge: None,
            answer: None,
            reorganises_at: None,
            forks: Vec::new(),
        }
    }

    pub(super) fn network(&self) -> Network {
        self.adjudicator.network()
    }

    pub(super) fn head(&self) -> u64 {
        self.head
    }

    pub(super) fn blocks_in(&self, time: Duration) -> u64 {
        (time.as_millis() / self.block_time.as_millis()) as u64
    }

    fn block_at(&self, time: Instant) -> u64 {
        FIRST_BLOCK + self.blocks_in(time - self.genesis.0)
    }

    pub(super) fn time(&self, block: u64) -> u64 {
        let millis = (block as i64 - FIRST_BLOCK as i64) * self.block_time.as_millis() as i64;
        self.genesis.1.saturating_add_signed(millis / 1000)
    }

    pub(super) fn hash(&self, block: u64) -> Hash {
        let forks = self.forks.iter().filter(|first| **first <= block).count();
        let mut hash = [forks as u8; 32];
        hash[..8].copy_from_slice(&block.to_be_bytes());
        Hash(hash)
    }

    pub(super) fn base_fee(&self, block: u64) -> u64 {
        let spike = self.trouble.spike.filter(|(at, _)| block >= self.block_at(*at));
        GWEI * spike.map_or(1, |(_, gwei)| gwei)
    }

    pub(super) fn challenge_at(&mut self, time: Instant, threat: &Threat) {
        let call = threat.attack.clone();
        self.answer = Some(threat.answer.clone());
        let transaction =
            Transaction { hash: Hash([1; 32]), nonce: None, max: 0, tip: 0, call: Some(call) };
        self.challenge = Some((self.block_at(time) + 1, transaction));
    }

    pub(super) fn reading(&self, channel: ChannelId, block: u64) -> OnChain {
        let effects = self.mined.iter().filter(|it| it.block <= block).filter_map(|it| it.effect);
        effects.rev().find(|(id, _)| *id == channel).map(|(_, after)| after).unwrap_or_default()
    }

    /// None for an empty transaction.
    pub(super) fn call_of(&self, calldata: &[u8]) -> Option<Call> {
        let call = self.answer.clone().filter(|_| !calldata.is_empty())?;
        assert_eq!(calldata, abi::encode(&call));
        Some(call)
    }

    pub(super) fn nonce(&self, block: u64) -> u64 {
        self.mined.iter().filter(|it| it.block <= block && it.transaction.nonce.is_some()).count()
            as u64
    }

    /// The contract itself refuses an answer after the deadline.
    pub(super) fn is_answered(&self) -> bool {
        let mut effects = self.mined.iter().filter_map(|it| it.effect);
        self.reorganises_at.is_none() && effects.any(|(_, after)| Threat::is_answered(&after))
    }

    pub(super) fn rehearse(&self, call: &Call) -> Result<(), Revert> {
        let mut copy = self.adjudicator.clone();
        copy.mine(self.time(self.head));
        copy.execute(Address::ZERO, call)
    }

    pub(super) fn submit(&mut self, nonce: u64, new: Transaction) -> Result<(), &'static str> {
        let outbids =
            |old: &Transaction| new.max * 10 >= old.max * 11 && new.tip * 10 >= old.tip * 11;
        match self.pool.get(&nonce) {
            _ if nonce < self.nonce(self.head) => return Err("nonce too low"),
            Some(old) if old.hash == new.hash => return Err("already known"),
            Some(old) if !outbids(old) => return Err("replacement transaction underpriced"),
            _ if new.tip < self.trouble.least_tip_gwei * GWEI => return Err("not admitted"),
            _ if self.trouble.dropped > 0 => self.trouble.dropped -= 1,
            _ => drop(self.pool.insert(nonce, new)),
        }
        Ok(())
    }

    /// Makes the blocks whose time has come.
    pub(super) fn advance(&mut self) {
        let newest = self.block_at(Instant::now());
        while self.head < newest {
            let events = [self.challenge.as_ref().map(|(block, _)| *block), self.reorganises_at];
            let next_event = events.into_iter().flatten().fold(newest, u64::min);
            self.head =
                if self.pool.is_empty() { next_event.max(self.head + 1) } else { self.head + 1 };
            if self.reorganises_at.take_if(|block| *block <= self.head).is_some() {
                self.reorganise();
            }
            if let Some((_, challenge)) = self.challenge.take_if(|(block, _)| *block <= self.head) {
                let reorganises = std::mem::take(&mut self.trouble.reorganises_challenge);
                self.include(challenge, reorganises);
            }
            let nonce = self.nonce(self.head);
            if self.pool.get(&nonce).is_some_and(|next| next.max >= self.base_fee(self.head)) {
                let next = self.pool.remove(&nonce).unwrap();
                let reorganises = std::mem::take(&mut self.trouble.reorganises_answer);
                self.include(next, reorganises);
            }
        }
    }

    fn include(&mut self, transaction: Transaction, reorganises: bool) {
        let effect = self.execute(self.head, &transaction);
        self.mined.push(Mined { block: self.head, transaction, effect });
        if reorganises {
            self.reorganises_at = Some(self.head + self.blocks_in(Duration::from_secs(24)));
        }
    }

    fn execute(&mut self, block: u64, transaction: &Transaction) -> Option<(ChannelId, OnChain)> {
        self.adjudicator.mine(self.time(block));
        self.adjudicator.execute(Address::ZERO, transaction.call.as_ref()?).ok()?;
        let channel = self.adjudicator.transactions().next_back()?.channel;
        let (status, window) = (self.adjudicator.status(channel), self.adjudicator.window(channel));
        Some((channel, OnChain { status, window, ..OnChain::default() }))
    }

    /// Replaces the last 24 seconds of blocks. The peer sends its challenge again at once.
    fn reorganise(&mut self) {
        let first = self.head - self.blocks_in(Duration::from_secs(24));
        self.forks.push(first);
        self.adjudicator = sim::Chain::on(self.network(), self.genesis.1);
        for mined in std::mem::take(&mut self.mined) {
            if mined.block < first {
                self.execute(mined.block, &mined.transaction);
                self.mined.push(mined);
            } else if mined.transaction.nonce.is_none() {
                self.challenge = Some((self.head, mined.transaction));
            }
        }
    }
}
