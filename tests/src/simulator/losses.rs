//! One node loses the latest part of its store, in the middle of the work.

use std::time::Duration;

use nitro_engine::api::Request;
use nitro_protocols::ChannelId;

use super::{Climate, Simulation};
use crate::{SECOND, World, trace};

/// What one node loses: the latest part of its store, or sight of the chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Loss {
    /// It is restored from a backup, with messages in flight both then and when it died.
    Restored,
    /// A copy of its directory is put back, once its last messages have arrived.
    PutBack,
    /// It only pays, and is away for many challenge periods, while all the others cheat.
    Absent,
    /// It has guardians, and loses its disk or stays away.
    Guarded,
}

/// Runs one seed among honest and patient nodes, which must all close without a challenge.
pub fn run_with_loss(seed: u64, loss: Loss, is_traced: bool) -> World {
    let mut simulation = Simulation::new(seed, is_traced);
    simulation.climate = Climate::Patient;
    simulation.build();
    let node = simulation.any_node();
    // The restored node must not give up waiting for a payer that is only cut off.
    simulation.world.nodes[node].config.wait_for_absent = Duration::from_secs(24 * 3600);
    simulation.bustle(12);
    simulation.world.revive(node);
    let backup = simulation.world.back_up(node);
    if loss == Loss::PutBack {
        simulation.world.restart(node);
    }
    simulation.bustle(25);
    if loss == Loss::PutBack {
        simulation.world.heal();
        simulation.world.rest();
        simulation.world.put_back(&backup);
    } else {
        simulation.world.restore(&backup);
    }
    simulation.world.revive(node);
    if loss == Loss::PutBack {
        simulation.world.run_for(SECOND);
    }
    simulation.bustle(12);
    simulation.world.finish();
    // A caller may bring a payee a voucher that its payer has forgotten, and closes below.
    let is_carried = |id: &ChannelId| {
        let mut answers = simulation.keyed.iter().filter(|(by, ..)| *by == node);
        answers.any(|(_, call, _)| matches!(call, Request::CreateVoucher(p) if p.channel_id == *id))
    };
    let is_needless = |id: &ChannelId| !simulation.cancelled.contains(id) && !is_carried(id);
    let needless = simulation.world.challenges().find(is_needless);
    assert_eq!(needless.map(trace::short), None, "was challenged, though nobody gave up");
    simulation.world
}

impl Simulation {
    pub(super) fn bustle(&mut self, most: u64) {
        for _ in 0..self.below(most) {
            self.pause();
            self.act();
        }
        let moment = self.below(4 * (2 + self.world.weather.jitter));
        self.world.run_for(moment);
    }
}
