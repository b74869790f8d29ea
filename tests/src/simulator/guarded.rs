//! One node relies on guardians that crash, lag and lie. It loses its disk in the middle of the work,
//! or stays away for many challenge periods while everyone else cheats.

use std::time::Duration;

use nitro_protocols::ChannelId;
use nitro_store::{MemoryStore, Store, Table};

use super::{Climate, Simulation};
use crate::{CHALLENGE, NodeId, SECOND, TIMEOUT, World};

/// The last of three, in the runs that have a liar.
const LIAR: usize = 2;
/// The record of a node that has found its store to be an old copy.
const LOSS: (Table, u64) = (Table::Recovery, 1);

struct Guarded {
    simulation: Simulation,
    node: NodeId,
    guardians: usize,
    /// What the liar may go back to.
    old_store: Option<MemoryStore>,
}

/// Runs one seed. In two of three, the node's channels must stay open and close without a challenge.
pub(super) fn run_with_guardians(seed: u64, is_traced: bool) -> World {
    let is_robbed = seed.is_multiple_of(3);
    let mut run = Guarded::new(seed, is_traced, is_robbed);
    for _ in 0..1 + run.simulation.below(3) {
        run.bustle(14);
        if run.simulation.chance(if is_robbed { 30 } else { 100 }) {
            run.simulation.world.revive(run.node);
            run.wipe();
        }
    }
    run.bustle(10);
    if is_robbed {
        run.rob();
    }
    run.simulation.world.finish();
    if !is_robbed {
        run.simulation.check_no_challenge();
    }
    let (node, world) = (run.node, run.simulation.world);
    let loss = world.nodes[node].store().get(LOSS.0, LOSS.1).unwrap();
    assert!(loss.is_none(), "n{node} takes its store for an old copy");
    world
}

impl Guarded {
    fn new(seed: u64, is_traced: bool, is_robbed: bool) -> Self {
        let mut simulation = Simulation::new(seed, is_traced);
        // No guardian can redeem a voucher under the first app.
        (simulation.climate, simulation.may_use_first_app) = (Climate::Patient, !is_robbed);
        simulation.build();
        let (node, guardians) = (simulation.any_node(), simulation.pick([1, 1, 2, 3, 3]).unwrap());
        let world = &mut simulation.world;
        // The restored node must not give up waiting for a payer that is only cut off.
        if !is_robbed {
            world.nodes[node].config.wait_for_absent = Duration::from_secs(24 * 3600);
        }
        (0..guardians).for_each(|_| _ = world.add_guardian(&[node]));
        world.crash(node);
        world.start(node);
        world.run_until("the guardians' copies", |world| {
            world.nodes[node].core().cover().iter().all(|cover| cover.has_store)
        });
        let mut run = Self { simulation, node, guardians, old_store: None };
        if guardians > LIAR && run.simulation.chance(60) {
            let liar = run.simulation.world.guardian(LIAR);
            (liar.lies, run.old_store) = (true, Some(liar.store.copy()));
        }
        run
    }

    fn bustle(&mut self, most: u64) {
        for _ in 0..self.simulation.below(most) {
            self.simulation.pause();
            match self.simulation.below(10) {
                0 => self.trouble_a_guardian(),
                1 => self.simulation.open_and_pay(),
                _ => self.simulation.act(),
            }
        }
        self.simulation.bustle(1);
    }

    fn trouble_a_guardian(&mut self) {
        let id = self.simulation.below(self.guardians as u64) as usize;
        let longest = self.simulation.pick([100, 3 * SECOND, CHALLENGE / 4]).unwrap();
        let (duration, crashes) = (self.simulation.below(longest), self.simulation.chance(50));
        let world = &mut self.simulation.world;
        if crashes {
            world.crash_guardian(id, duration);
            if let Some(old) = self.old_store.as_mut().filter(|_| id == LIAR) {
                std::mem::swap(old, &mut world.guardian(id).store);
            }
        } else {
            world.guardian(id).lags_until = world.now() + duration;
        }
    }

    /// As an operator would, it names every guardian, and leaves out one that fails. Among honest
    /// guardians, a majority is enough.
    fn wipe(&mut self) {
        let mut named: Vec<_> = (0..self.guardians).collect();
        if self.guardians == 3 && self.old_store.is_none() && self.simulation.chance(50) {
            named.remove(self.simulation.below(3) as usize);
        }
        let (world, has_liar) = (&mut self.simulation.world, self.old_store.is_some());
        let old = match world.wipe(self.node, &named) {
            Err(_) if has_liar => world.wipe(self.node, &named[..LIAR]),
            wiped => wiped,
        };
        let old = old.unwrap_or_else(|error| panic!("n{} is not restored: {error}", self.node));
        if self.simulation.chance(30) {
            self.simulation.world.wake_old_copy(self.node, &old);
        }
        self.simulation.world.start(self.node);
    }

    /// The node goes once it reports that it is covered, perhaps in the middle of whatever its
    /// neighbours have left undone. It comes back with or without its disk.
    fn rob(&mut self) {
        let (node, is_sudden) = (self.node, self.simulation.chance(50));
        let world = &mut self.simulation.world;
        let others: Vec<_> = (0..world.nodes.len()).filter(|other| *other != node).collect();
        world.heal();
        if !is_sudden {
            world.rest();
        }
        // A payer that turns before it has shown the payments that a restore lost keeps them.
        world.run_until("the payers to show what the copy lacked", |world| {
            let mut views = world.nodes[node].payments.iter();
            views.all(|(id, view)| {
                view.payee != world.address(node) || view.paid >= world.judge.least_owed(node, *id)
            })
        });
        others.iter().for_each(|other| world.vanish(*other));
        world.run_for(SECOND);
        world.run_until("the guardian's cover", |world| world.is_covered(node, 0));
        world.run_for(SECOND);
        world.vanish(node);
        for &liar in &others {
            world.nodes[liar].is_gone = false;
            world.corrupt(liar);
            world.nodes[liar].transacts = false;
        }
        for _ in 0..3 {
            self.trouble_a_guardian();
            self.cheat();
            let absence = CHALLENGE / 2 + self.simulation.below(3 * CHALLENGE / 2);
            self.simulation.world.run_for(absence);
        }
        self.simulation.world.run_for(2 * CHALLENGE);
        let returning = &mut self.simulation.world.nodes[node];
        returning.is_gone = false;
        returning.config.objective_timeout = Duration::from_millis(TIMEOUT);
        if self.simulation.chance(70) {
            self.wipe();
        }
    }

    /// The node's neighbours show any state of its ledgers, and begin any of its windows.
    fn cheat(&mut self) {
        let node = &self.simulation.world.nodes[self.node];
        let ids: Vec<ChannelId> =
            node.ledgers.keys().chain(node.payments.keys()).copied().collect();
        for id in ids {
            let world = &self.simulation.world;
            // Nobody has signed a successor that is still waiting for its pause.
            let Some(channel) = world.judge.book.channels.get(&id) else { continue };
            let is_in = |node: &NodeId| channel.fixed.index_of(world.address(*node)).is_some();
            let (liar, is_ledger) = (world.liars().find(is_in).unwrap(), channel.is_ledger);
            let states = channel.states.iter().filter(|state| !state.part.is_final);
            let turns: Vec<_> = states.map(|state| state.part.turn).collect();
            match self.simulation.pick(turns).filter(|_| self.simulation.chance(70)) {
                Some(turn) if is_ledger => _ = self.simulation.world.challenge(liar, id, turn),
                Some(_) => _ = self.simulation.world.claim(liar, id, None),
                None => {}
            }
        }
    }
}
