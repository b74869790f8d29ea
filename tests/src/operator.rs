//! What operators do about a close that their node will not finish by itself.

use nitro_engine::api::{
    ChannelStatus, CloseChannel, GetObjective, Objective, ObjectiveStatus, Request,
};
use nitro_protocols::{Address, ChannelId};

use crate::{CHALLENGE, NodeId, World, audit::is_steady};

/// Each round is half a challenge period.
const MAX_ROUNDS: usize = 40;
/// Until then, every node has to manage alone.
const UNAIDED_ROUNDS: usize = 4;

impl World {
    /// Runs until no honest node is in the middle of anything. An operator helps only where a
    /// participant is gone or lies, or where gas has a price. It uses force only when its node says
    /// that it is waiting for that.
    #[track_caller]
    pub(crate) fn rest_with_operators(&mut self) {
        if self.is_all_honest() && self.chain.gas(self.address(0)).per_million.is_zero() {
            return self.rest();
        }
        for round in 0..MAX_ROUNDS {
            if self.runs_to(CHALLENGE / 2, Self::is_resting) {
                return;
            }
            if round + 1 >= UNAIDED_ROUNDS {
                self.honest().collect::<Vec<_>>().into_iter().for_each(|node| self.intervene(node));
            }
        }
        self.rest();
    }

    /// A restored node never drops a top-up that it may have sent, so only a timeout ends the wait for
    /// that. In a patient run that takes days, by which all clocks are put forward.
    pub(crate) fn wait_out_untraced_deposits(&mut self) {
        let timeout = self.nodes[0].config.objective_timeout.as_millis() as u64;
        let is_announced_by = |world: &Self, node: NodeId| {
            let ledgers = world.judge.book.channels.values().filter(|it| it.is_ledger);
            let mut top_ups = ledgers.filter_map(|it| it.newest_at(node)?.top_up());
            top_ups.any(|top_up| top_up.destination == world.address(node).to_word())
        };
        let Some(restored) = self.judge.nodes.iter().position(|it| it.is_restored) else { return };
        if timeout > CHALLENGE
            && !self.runs_to(CHALLENGE, Self::is_resting)
            && is_announced_by(self, restored)
        {
            for node in 0..self.nodes.len() {
                // A buyer waits for three timeouts if some deposit is in a block.
                self.nodes[node].skew += 3 * timeout as i64;
                self.step(node);
            }
        }
    }

    fn intervene(&mut self, node: NodeId) {
        let channels = self.judge.nodes[node].channels.iter();
        let stuck = channels.filter(|(_, last)| !is_steady(last.status));
        let stuck: Vec<_> = stuck.map(|(id, last)| (*id, last.status)).collect();
        // A channel can fail and get its guarantee afterwards. If that is not worth the gas, only
        // its ledger is left to close.
        let has_price = !self.chain.gas(self.address(node)).per_million.is_zero();
        let may_stay = |id: &ChannelId| {
            let ledger = &self.nodes[node].ledgers[id];
            let peer = self.judge.node_of(ledger.counterparty);
            let is_gone = peer.is_some_and(|peer| self.nodes[peer].is_gone);
            has_price || is_gone || ledger.asset != Address::ZERO
        };
        let locked: Vec<_> = self.locked_in_vain(node).filter(may_stay).collect();
        if stuck.is_empty() && !self.is_all_honest() {
            locked.into_iter().for_each(|ledger| _ = self.force(node, ledger));
        }
        for (id, status) in stuck {
            if self.needs_force(node, id) {
                _ = self.force(node, id);
            } else if status != ChannelStatus::Proposed {
                // Only a close that has been asked for has an objective that says what it awaits.
                self.submit(node, self.closing(node, CloseChannel::new(id)));
            }
        }
    }

    fn needs_force(&mut self, node: NodeId, id: ChannelId) -> bool {
        let objectives = self.nodes[node].objectives.values();
        let running =
            objectives.filter(|it| it.channel_id == id && it.status == ObjectiveStatus::Running);
        let running: Vec<_> = running.map(|it| it.objective_id).collect();
        // A funded successor with guarantees waits for its peer's turn 1 for good.
        let successor = self.nodes[node].ledgers.get(&id).filter(|it| it.predecessor.is_some());
        let peer = successor.and_then(|it| self.judge.node_of(it.counterparty));
        let is_deserted = peer.is_some_and(|peer| !self.is_honest(peer));
        // A wallet's caller may have repeated an open while the hub was already cheating.
        let is_opening = self.nodes[node].ledgers.get(&id).is_some_and(|it| {
            let peer = self.judge.node_of(it.counterparty);
            it.status == ChannelStatus::Proposed && peer.is_some_and(|peer| !self.is_honest(peer))
        });
        if is_opening && self.nodes[node].config.is_wallet {
            return true;
        }
        running.into_iter().any(|objective| {
            let request = Request::GetObjective(GetObjective::new(objective));
            let objective: Box<Objective> = self.call(node, request).unwrap();
            let waiting = objective.waiting_for.unwrap_or_default();
            waiting.contains("too little is at stake") || is_deserted && waiting.contains("turn 1")
        })
    }
}
