//! Scripts a [`World`] from a seed: a topology, a workload, faults and lies.

mod absence;
mod cash_outs;
mod cheats;
mod faults;
mod guarded;
mod lies;
mod losses;
mod requests;
mod runner;
mod topology;
mod workload;

use nitro_engine::{CallId, Millis, api::Request};
use nitro_protocols::ChannelId;
use rand::{Rng, seq::IteratorRandom};

pub use self::{
    absence::run_with_absence,
    losses::{Loss, run_with_loss},
    runner::{Failure, Tally, run_seed, run_seeds},
};
use crate::{NodeId, SECOND, Weather, World, trace, world::log};

/// What may go wrong in a run. Each has the faults of those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Climate {
    /// Networks, disks and providers fail, but nobody times out. So no dispute can hide a jam.
    Patient,
    /// Objectives time out, and callers force channels closed.
    Hasty,
    /// Participants vanish.
    Deserted,
    /// Participants lie.
    Hostile,
}

struct Simulation {
    world: World,
    climate: Climate,
    /// The topology is a tree. By node, its neighbour toward node 0.
    parents: Vec<NodeId>,
    /// The two ends of the line of hubs.
    ends: [NodeId; 2],
    /// By node: it may be kept from the chain again after this time.
    spared_until: Vec<Millis>,
    /// The calls made with an idempotency key.
    keyed: Vec<(NodeId, Request, CallId)>,
    /// Ledgers whose opening a caller has cancelled, which may take a challenge.
    cancelled: Vec<ChannelId>,
    /// The one payment channel that the liars are working on, if any.
    focus: Option<ChannelId>,
    /// The node that only pays, if there is one.
    wallet: Option<NodeId>,
    may_use_first_app: bool,
}

/// Runs one seed to its end, and panics if a rule is broken.
pub fn run(seed: u64, is_traced: bool) -> World {
    let mut simulation = Simulation::new(seed, is_traced);
    simulation.set_gas_price();
    simulation.build();
    if simulation.chance(50) {
        simulation.open_and_pay();
    }
    if simulation.climate == Climate::Hostile && simulation.chance(70) {
        simulation.plot();
    }
    for _ in 0..simulation.world.rng.random_range(10..40) {
        simulation.act();
        simulation.pause();
    }
    if simulation.chance(50) {
        simulation.wind_down();
    }
    if simulation.climate == Climate::Patient && simulation.chance(30) {
        simulation.lose_a_buyer();
    }
    simulation.world.finish();
    if simulation.climate == Climate::Patient && simulation.world.is_all_honest() {
        simulation.check_no_challenge();
    }
    simulation.world
}

impl Simulation {
    fn new(seed: u64, is_traced: bool) -> Self {
        use Climate::*;
        let mut world = World::new(seed);
        world.is_traced = is_traced;
        let climate = [Patient, Patient, Hasty, Hasty, Deserted, Hostile, Hostile, Hostile]
            [seed as usize % 8];
        log!(world, "seed {seed} is {climate:?}");
        let (parents, ends, spared_until, keyed, cancelled, focus, wallet) = Default::default();
        Self {
            world,
            climate,
            parents,
            ends,
            spared_until,
            keyed,
            cancelled,
            focus,
            wallet,
            may_use_first_app: true,
        }
    }

    fn check_no_challenge(&self) {
        let needless = self.world.challenges().find(|id| !self.cancelled.contains(id));
        assert_eq!(needless.map(trace::short), None, "was challenged, though nobody gave up");
    }

    fn act(&mut self) {
        match self.below(100) {
            0..60 => self.work(),
            60..62 if self.climate == Climate::Hostile => self.plot(),
            60..75 if self.climate == Climate::Hostile => self.lie(),
            60..70 => self.work(),
            _ => self.fault(),
        }
    }

    /// Closes everything with the faults still on, and strikes whenever the chain has just moved
    /// or a challenge is about to finalise.
    fn wind_down(&mut self) {
        for _ in 0..5 + self.below(15) {
            if self.chance(50) {
                self.close_something();
            }
            self.await_chain();
            match self.below(10) {
                0..3 => self.reorganise(),
                3..7 if self.climate == Climate::Hostile => {
                    let liar = self.any_liar();
                    (0..4).find_map(|_| self.cheat(liar));
                }
                _ => self.fault(),
            }
        }
    }

    fn await_chain(&mut self) {
        let (chain, newest) = (&self.world.chain, |world: &World| {
            world.chain.transactions().next_back().map(|sent| sent.block)
        });
        let ends =
            |id| [chain.status(id).finalizes_at, chain.window(id).ends_at].map(|at| at * SECOND);
        let deadlines = self.world.challenges().flat_map(ends);
        let next = deadlines.filter(|at| *at > self.world.now + SECOND).min();
        let (before, end) =
            (newest(&self.world), next.map_or(self.world.now + 3 * SECOND, |at| at - SECOND));
        while newest(&self.world) == before && self.world.now < end {
            self.world.run_for(SECOND / 2);
        }
    }

    /// Mostly so short that the next action lands in the middle of this one.
    fn pause(&mut self) {
        let hop = 2 + self.world.weather.jitter;
        let longest = match self.below(20) {
            0..6 => hop,
            6..12 => 8 * hop,
            12..17 => 40 * hop,
            17..19 => 4 * SECOND,
            _ => 25 * SECOND,
        };
        let pause = self.below(longest);
        self.world.run_for(pause);
    }

    /// Long enough for an objective to get as far as it can, if no message is lost.
    fn pass_messages(&mut self) {
        let Weather { jitter, batching, .. } = self.world.weather;
        self.world.run_for(10 * self.parents.len() as Millis * (1 + jitter + batching));
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.world.rng.random_range(0..bound)
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    fn any_node(&mut self) -> NodeId {
        self.below(self.world.nodes.len() as u64) as NodeId
    }

    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        items.into_iter().choose(&mut self.world.rng)
    }
}
