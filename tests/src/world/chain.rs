//! Blocks, reorganisations and each node's provider.

use nitro_chain::sim::Revert;
use nitro_engine::{
    Input, Millis,
    chain::{ChainCommand, ChainEvent},
};
use nitro_protocols::{Address, Amount, ChannelId, adjudicator::Call};
use rand::{Rng, seq::SliceRandom};

use super::{BLOCK, Happening, SECOND, World};
use crate::{NodeId, trace};

impl World {
    pub fn mine(&mut self, blocks: u64) {
        (0..blocks).for_each(|_| self.chain.mine(self.now / SECOND));
    }

    /// Sends a transaction with a node's key, behind the back of its core.
    pub fn transact(&mut self, node: NodeId, call: &Call) -> Result<(), Revert> {
        self.judge.nodes[node].lies = true;
        self.judge.called(node, call);
        let result = self.chain.execute(self.address(node), call);
        log!(self, "n{node} cheats with {}: {result:?}", trace::call(call));
        result
    }

    /// A stranger deposits one unit, which makes any deposit on its way revert.
    pub fn donate(&mut self, channel: ChannelId) {
        log!(self, "a stranger deposits into {}", trace::short(channel));
        let (stranger, amount) = (Address([0x57; 20]), Amount::from(1));
        let asset = self.judge.book.channels[&channel].asset();
        let expected_held = self.chain.holdings(asset, channel);
        self.chain.fund(asset, stranger, amount);
        let deposit = Call::Deposit { asset, channel, expected_held, amount };
        self.chain.execute(stranger, &deposit).unwrap();
        let gifts = self.gifts.entry(asset).or_default();
        *gifts = gifts.saturating_add(amount);
    }

    /// Replaces the newest blocks with empty ones. If `are_pooled`, their transactions are tried
    /// again in the next block, in any order.
    pub fn reorganise(&mut self, depth: u64, are_pooled: bool) {
        assert!(depth < self.confirmations, "no node is safe from a reorganisation so deep");
        let mut dropped = self.chain.reorg(depth);
        if !dropped.is_empty() {
            self.busy_until = self.chain.height();
        }
        for (_, call) in &dropped {
            log!(self, "a reorganisation drops {}", trace::call(call));
        }
        if are_pooled {
            dropped.shuffle(&mut self.rng);
            self.pool.append(&mut dropped);
        }
    }

    /// The node's provider stops answering, and its client may or may not notice.
    pub fn cut_provider(&mut self, node: NodeId, duration: Millis, is_noticed: bool) {
        log!(self, "n{node} loses its provider for {duration} ms");
        self.nodes[node].outage_ends = self.now + duration;
        if is_noticed {
            self.input(node, Input::Chain(ChainEvent::Lost));
        }
        self.schedule(self.now + duration, Happening::Poll(node));
    }

    /// The calls that a node wants on chain, landed or not.
    pub fn wants(&self, node: NodeId) -> impl Iterator<Item = &Call> {
        self.nodes[node].process.iter().flat_map(|p| p.client.wants().map(|(_, call)| call))
    }

    /// The channels on which a challenge has landed or a window has begun, once for each such call.
    pub fn challenges(&self) -> impl Iterator<Item = ChannelId> {
        let all = self.chain.transactions();
        let starts_clock = |call: &Call| {
            matches!(call, Call::Challenge { .. } | Call::Claim { begin: Some(_), .. })
        };
        all.filter(move |sent| starts_clock(&sent.call)).map(|sent| sent.channel)
    }

    /// Lets the node's client send what is wanted and read the chain, now.
    pub fn poll(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let (clock, height) = (node.clock(self.now), self.chain.height());
        let Some(process) = node.process.as_mut().filter(|_| node.outage_ends <= self.now) else {
            return;
        };
        let mut events = Vec::new();
        if node.transacts {
            events = process.client.send(&mut self.chain);
        }
        let interest = |channels: &[ChannelId]| process.core.interest(channels).unwrap();
        let mut read = process.client.read(&self.chain, clock, interest);
        if let ChainEvent::Update(update) = &mut read {
            for report in update.reports.iter_mut().filter(|_| !node.sees_calls) {
                (report.evidence, report.challenged) = (Vec::new(), false);
            }
            process.cursor = update.cursor;
        }
        (process.polled_at, process.wants_poll) = (self.now, false);
        for sent in self.chain.transactions().rev().take_while(|sent| sent.block > height) {
            log!(self, "n{id} lands {}", trace::call(&sent.call));
        }
        for event in events.into_iter().chain([read]) {
            // A real client has used up the nonces of what a reorganisation put back in the pool.
            if let ChainEvent::Recalled { channel: recalled } = event {
                let me = self.address(id);
                self.pool.retain(|(sender, call)| {
                    *sender != me
                        || !matches!(call, Call::Deposit { channel, .. } if *channel == recalled)
                });
            }
            if self.is_traced {
                trace::chain_event(&event).iter().for_each(|line| log!(self, "n{id} sees {line}"));
            }
            self.input(id, Input::Chain(event));
        }
    }

    pub(super) fn command_chain(&mut self, id: NodeId, commands: Vec<ChainCommand>) {
        commands.iter().for_each(|command| log!(self, "n{id} {}", trace::command(command)));
        self.judge.commanded(id, &commands);
        let process = self.nodes[id].process.as_mut().unwrap();
        process.wants_poll |= !commands.is_empty();
        commands.into_iter().for_each(|command| process.client.command(command));
    }

    fn note_transactions(&mut self) {
        let newest = self.chain.transactions().next_back().map_or(0, |sent| sent.block);
        self.busy_until = self.busy_until.max(newest);
    }

    /// Mines a block. To keep runs short, a node with nothing new to read polls only often
    /// enough not to go blind.
    pub(super) fn next_block(&mut self) {
        self.mine(self.is_mining.into());
        for (sender, call) in std::mem::take(&mut self.pool) {
            let result = self.chain.execute(sender, &call);
            log!(self, "the pool gives {}: {result:?}", trace::call(&call));
        }
        self.note_transactions();
        self.poll_guardians();
        self.note_transactions();
        for id in 0..self.nodes.len() {
            let idle_poll = self.nodes[id].config.blind_after.as_millis() as Millis / 3;
            let Some(process) = &self.nodes[id].process else { continue };
            let is_stale = process.polled_at + idle_poll <= self.now;
            if is_stale || process.wants_poll || process.cursor < self.busy_until {
                let at = self.now + self.rng.random_range(0..BLOCK);
                self.schedule(at, Happening::Poll(id));
            }
        }
        self.schedule(self.now + BLOCK, Happening::Block);
    }
}
