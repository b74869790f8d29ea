//! Who is there, and who shares a ledger with whom.

use std::time::Duration;

use nitro_protocols::Address;

use super::{Climate, Simulation};
use crate::{NodeId, SECOND, TOKEN};

const HOUR: u64 = 3600 * SECOND;
const WEI_PER_COIN: u64 = 1_000_000_000_000_000_000;

impl Simulation {
    /// A line of up to four hubs between two ends, perhaps with one more node on a hub.
    pub(super) fn build(&mut self) {
        let hubs = self.pick([0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4]).unwrap();
        self.ends = [0, hubs + 1];
        self.parents = (0..hubs + 2).map(|node: NodeId| node.saturating_sub(1)).collect();
        if (1..3).contains(&hubs) && self.chance(25) {
            let hub = 1 + self.below(hubs as u64) as NodeId;
            self.parents.push(hub);
        }
        self.world.confirmations = 1 + self.below(3);
        let has_fees = self.chance(50);
        if self.chance(15) && self.may_use_first_app {
            self.world.use_first_app();
        }
        for _ in 0..self.parents.len() {
            let node = self.world.add();
            self.configure(node);
            if has_fees {
                self.set_fees(node);
            }
        }
        self.wire(hubs);
        self.spared_until = vec![0; self.parents.len()];
        (0..self.parents.len()).for_each(|node| self.world.start(node));
        self.world.run_for(2 * SECOND);
        self.open_ledgers();
        self.change_weather();
        if self.climate == Climate::Hostile {
            self.choose_liars();
        }
    }

    fn configure(&mut self, node: NodeId) {
        // A payee or later hub waits for an id that is dated a minute ahead, and refuses one that
        // is further off, so that is rare.
        let most = match self.below(10) {
            0 => HOUR,
            1 | 2 => 60 * SECOND,
            _ => SECOND,
        };
        let skew = if self.chance(30) { self.below(2 * most) as i64 - most as i64 } else { 0 };
        let timeout = match self.climate {
            Climate::Patient => 24 * HOUR,
            _ => (15 + self.below(30)) * SECOND,
        };
        let closes_idle = self.chance(10).then(|| Duration::from_secs(10 + self.below(30)));
        let cashes_out = self.chance(40).then(|| Duration::from_secs(5 + self.below(200)));
        let waits = Duration::from_secs(20 + self.below(200));
        let (is_cramped, prices_token) = (self.chance(25), self.chance(70));
        self.world.nodes[node].skew = skew;
        let config = &mut self.world.nodes[node].config;
        config.objective_timeout = Duration::from_millis(timeout);
        (config.close_idle_after, config.cash_out_idle_after) = (closes_idle, cashes_out);
        config.is_wallet = self.wallet == Some(node);
        config.wait_for_absent = waits;
        config.coin_prices.extend(prices_token.then_some((TOKEN, WEI_PER_COIN.into())));
        if is_cramped {
            config.max_guarantees = 2;
            config.max_objectives_per_peer = 2;
            config.max_locked.insert(Address::ZERO, 50.into());
        }
    }

    /// Channels hold 10 to 30 wei. A window then costs nothing, 2, 6 or 23 of them.
    pub(super) fn set_gas_price(&mut self) {
        let per_million = self.pick([0u64, 0, 0, 10, 50, 200]).unwrap();
        self.world.chain.set_gas_price(per_million.into());
    }

    fn set_fees(&mut self, node: NodeId) {
        let (flat, parts) = (self.below(3), [(); 2].map(|()| self.pick([0, 30_000]).unwrap()));
        let config = &mut self.world.nodes[node].config;
        config.channel_fee = [Address::ZERO, TOKEN].map(|asset| (asset, flat.into())).into();
        [config.channel_fee_ppm, config.capacity_fee_ppm] = parts;
    }

    fn wire(&mut self, hubs: usize) {
        let is_mediated = hubs > 0 && self.chance(35);
        for node in 0..self.parents.len() {
            let is_leaf = node == 0 || node > hubs;
            if is_mediated && is_leaf && self.chance(70) {
                self.world.put_behind(node, if node == 0 { 1 } else { self.parents[node] });
            }
        }
        for (node, parent) in self.edges() {
            let listens = |node: NodeId| self.world.nodes[node].config.mediator.is_none();
            if listens(node) && listens(parent) {
                self.world.introduce(node, parent);
                if self.chance(30) {
                    self.world.introduce(parent, node);
                }
            }
        }
    }

    fn open_ledgers(&mut self) {
        let has_token = self.chance(25);
        // Otherwise the faults begin while the ledgers are being funded.
        let waits = self.chance(75);
        for (node, parent) in self.edges() {
            self.open_ledger([node, parent], Address::ZERO);
            if has_token {
                self.open_ledger([node, parent], TOKEN);
            } else if self.chance(15) {
                self.open_ledger([node, parent], Address::ZERO);
            }
        }
        if waits {
            self.world.rest();
        }
    }

    /// One participant, or two that collude, most often on both sides of a hub.
    fn choose_liars(&mut self) {
        let liar = self.any_node();
        self.world.corrupt(liar);
        let nodes = self.parents.len();
        if nodes > 2 && self.chance(60) {
            let across = self
                .pick((0..nodes).filter(|n| self.path(liar, *n).len() == 3).collect::<Vec<_>>());
            let other = self.any_node();
            self.world.corrupt(across.unwrap_or(other));
        }
    }

    pub(super) fn edges(&self) -> Vec<(NodeId, NodeId)> {
        self.parents.iter().copied().enumerate().skip(1).collect()
    }

    pub(super) fn path(&self, from: NodeId, to: NodeId) -> Vec<NodeId> {
        match from.cmp(&to) {
            std::cmp::Ordering::Equal => vec![from],
            std::cmp::Ordering::Less => [self.path(from, self.parents[to]), vec![to]].concat(),
            std::cmp::Ordering::Greater => [vec![from], self.path(self.parents[from], to)].concat(),
        }
    }
}
