//! What networks, machines and providers do to honest nodes.

use nitro_engine::{Millis, api::ChannelStatus};
use nitro_protocols::{Amount, adjudicator::Call};

use super::{Climate, Simulation};
use crate::{CHALLENGE, Crash, NodeId, SECOND, Weather};

/// A node away from the chain for a whole challenge period may lose, so no absence comes close.
const LONGEST_ABSENCE: Millis = CHALLENGE / 4;

impl Simulation {
    pub(super) fn fault(&mut self) {
        let (node, other) = (self.any_node(), self.any_node());
        match self.below(100) {
            0..30 => {
                let (nth, crash) = (1 + self.below(6), self.pick(Crash::ALL).unwrap());
                let downtime = self.absence(node);
                self.world.crash_in_commit(node, nth, crash, downtime);
            }
            30..40 => {
                let downtime = self.absence(node);
                self.world.crash_for(node, downtime);
            }
            40..48 => self.world.partition(node, other),
            48..60 => self.world.mend(),
            60..66 => self.world.hang_up(node, other),
            66..69 => self.connect_again(),
            69..75 => self.change_weather(),
            75..81 => {
                let (duration, is_noticed) = (self.absence(node), self.chance(60));
                self.world.cut_provider(node, duration, is_noticed);
            }
            81..84 => self.donate(node),
            92 if self.world.uses_first_app => self.upgrade(),
            93 => self.run_out_of_gas(node),
            84..92 if self.climate == Climate::Deserted && self.world.honest().count() > 1 => {
                self.world.vanish(node);
            }
            _ => self.reorganise(),
        }
    }

    pub(super) fn change_weather(&mut self) {
        let rate = |simulation: &mut Self| simulation.pick([0.0, 0.0, 0.02, 0.1]).unwrap();
        self.world.weather = Weather {
            jitter: self.pick([0, 3, 20, 100]).unwrap(),
            batching: self.pick([0, 2, 30]).unwrap(),
            loss: rate(self) / 2.0,
            doubling: rate(self) * 2.0,
            delay: rate(self) * 3.0,
            longest_delay: self.pick([20, 300, 3 * SECOND]).unwrap(),
        };
    }

    fn absence(&mut self, node: NodeId) -> Millis {
        let now = self.world.now;
        if now < self.spared_until[node] || self.chance(50) {
            return self.below(50);
        }
        let absence = self.below(LONGEST_ABSENCE);
        self.spared_until[node] = now + absence + CHALLENGE / 2;
        absence
    }

    /// Every node restarts on the claim app, with its old channels as they are.
    fn upgrade(&mut self) {
        self.world.upgrade();
        for node in 0..self.world.nodes.len() {
            let downtime = self.below(50);
            self.world.crash_for(node, downtime);
        }
    }

    /// For a moment the node has no gas, and is offered a channel.
    fn run_out_of_gas(&mut self, node: NodeId) {
        self.world.chain.set_gas(self.world.address(node), Amount::ZERO);
        self.world.poll(node);
        self.open_channel();
        self.world.run_for(SECOND);
        self.world.chain.set_gas(self.world.address(node), u64::MAX.into());
        self.world.poll(node);
    }

    /// A second connection, while the first stays open.
    fn connect_again(&mut self) {
        let (node, parent) = self.pick(self.edges()).unwrap();
        if self.world.nodes[node].is_up() && self.world.nodes[parent].is_up() {
            self.world.connect(node, parent);
        }
    }

    fn donate(&mut self, node: NodeId) {
        let ledgers = self.world.nodes[node].ledgers.values();
        let funding = ledgers.filter(|ledger| {
            let is_topped_up = |call: &Call| matches!(call, Call::Deposit { channel, .. } if *channel == ledger.channel_id);
            let is_known = self.world.judge.book.channels.contains_key(&ledger.channel_id);
            is_known && (ledger.status == ChannelStatus::Proposed || self.world.wants(node).any(is_topped_up))
        });
        if let Some(ledger) = self.pick(funding.map(|ledger| ledger.channel_id).collect::<Vec<_>>())
        {
            self.world.donate(ledger);
        }
    }

    /// Waits a little for a transaction, and undoes it once some nodes have seen it.
    pub(super) fn reorganise(&mut self) {
        let (depth, are_pooled) = (self.world.confirmations - 1, self.chance(50));
        for _ in 0..20 {
            let newest = self.world.chain.transactions().next_back().map_or(0, |sent| sent.block);
            if newest + depth > self.world.chain.height() && newest > 0 {
                let node = self.any_node();
                self.world.poll(node);
                return self.world.reorganise(depth, are_pooled);
            }
            if self.world.honest().all(|node| self.world.wants(node).next().is_none()) {
                return;
            }
            self.world.run_for(SECOND / 10);
        }
    }
}
