//! A wallet pays and tops up, and then stays away while everyone else takes what they can.

use nitro_engine::api::{ChannelStatus, DepositToLedger, Request};
use nitro_protocols::{ChannelId, Voucher};

use super::{Climate, Simulation};
use crate::{CHALLENGE, NodeId, World};

/// One end of the line.
const WALLET: NodeId = 0;

/// Runs one seed. The wallet must get back all but what it has signed away.
pub fn run_with_absence(seed: u64, is_traced: bool) -> World {
    let mut simulation = Simulation::new(seed, is_traced);
    simulation.climate = if seed.is_multiple_of(2) { Climate::Patient } else { Climate::Hasty };
    simulation.wallet = Some(WALLET);
    simulation.build();
    for _ in 0..1 + simulation.below(4) {
        simulation.open_and_pay();
        simulation.bustle(8);
        simulation.top_up_wallet();
        simulation.bustle(8);
    }
    simulation.world.heal();
    simulation.world.vanish(WALLET);
    simulation.rob_wallet();
    simulation.world.audit_absence(WALLET);
    simulation.world
}

impl Simulation {
    fn top_up_wallet(&mut self) {
        let ledgers = self.world.nodes[WALLET].ledgers.values();
        let open: Vec<_> =
            ledgers.filter(|it| it.status == ChannelStatus::Open).map(|it| it.channel_id).collect();
        if let Some(ledger) = self.pick(open) {
            let params = DepositToLedger::new(ledger, (1 + self.below(40)).into());
            self.ask(WALLET, Request::Deposit { params, wallet: None });
            let pause = self.below(CHALLENGE / 10);
            self.world.run_for(pause);
        }
    }

    /// The wallet's ledgers or payment channels, as far as anyone has been told of them.
    fn wallets_channels(&self, is_ledger: bool) -> Vec<ChannelId> {
        let channels = self.world.judge.book.channels.values();
        let own = channels.filter(|it| it.fixed.index_of(self.world.address(WALLET)).is_some());
        own.filter(|it| it.is_ledger == is_ledger).map(|it| it.id).collect()
    }

    /// All the others collude. They challenge with an old state, claim the highest vouchers that they
    /// have been shown, and go on cheating at random for five periods.
    fn rob_wallet(&mut self) {
        for node in 1..self.world.nodes.len() {
            self.world.corrupt(node);
            self.world.nodes[node].transacts = false;
        }
        for ledger in self.wallets_channels(true) {
            let states = self.world.channel(ledger).states.iter().filter(|it| !it.part.is_final);
            let mut turns: Vec<_> = states.map(|state| state.part.turn).collect();
            turns.sort_unstable();
            let oldest = if self.chance(50) { 0 } else { self.below(turns.len() as u64) as usize };
            turns[oldest..].iter().any(|turn| self.world.challenge(1, ledger, *turn).is_ok());
        }
        for channel in self.wallets_channels(false) {
            let shown =
                self.world.liars().flat_map(|liar| self.world.channel(channel).vouchers_at(liar));
            let best: Option<Voucher> = shown.max_by_key(|voucher| voucher.total);
            if best.is_some() && self.world.channel(channel).has_window() {
                _ = self.world.claim(1, channel, best);
            }
        }
        for _ in 0..10 {
            self.world.run_for(CHALLENGE / 2);
            for _ in 0..self.below(4) {
                let liar = self.any_liar();
                self.cheat(liar);
            }
        }
    }
}
