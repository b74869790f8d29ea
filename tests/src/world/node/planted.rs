//! Faults to plant around an honest core, to show that the judge would catch a core that had them.
//!
//! The core is the shipped one. A fault changes what it is told, what it stores or what it lets
//! out, and the judge goes on holding the node to every rule. The tests that plant them are in
//! `tests/scripted/planted_faults.rs`.

use nitro_engine::{Effects, Input};
use nitro_protocols::Message;

use crate::world::World;

type Tamper<T> = Option<Box<dyn Fn(&World, &mut T)>>;

/// One node's faults, at most one at each seam.
#[derive(Default)]
pub struct Planted {
    pub(super) loses_commits: bool,
    pub(super) input: Tamper<Input>,
    pub(in crate::world) queued: Tamper<Vec<Message>>,
    pub(super) effects: Tamper<Effects>,
}

impl Planted {
    /// The disk reports each commit as done, and stores nothing.
    pub fn lose_commits(&mut self) {
        self.loses_commits = true;
    }

    /// Changes each input after the judge has seen it, so that the core acts on something false.
    pub fn input(&mut self, tamper: impl Fn(&World, &mut Input) + 'static) {
        self.input = Some(Box::new(tamper));
    }

    /// Changes the messages that the judge finds in the outbox after each commit. Peers still get
    /// the real ones, so this suits a fault that must be caught at the moment of signing.
    pub fn queued(&mut self, tamper: impl Fn(&World, &mut Vec<Message>) + 'static) {
        self.queued = Some(Box::new(tamper));
    }

    /// Changes each step's frames, transactions, replies and events before anyone sees them.
    pub fn effects(&mut self, tamper: impl Fn(&World, &mut Effects) + 'static) {
        self.effects = Some(Box::new(tamper));
    }
}
