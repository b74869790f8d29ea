//! One node's life: starting, stepping and dying.

mod planted;

use std::{collections::BTreeMap, hash::Hasher, sync::Arc};

use nitro_chain::sim::Client;
use nitro_engine::{
    Config, Core, Effects, Input, Millis,
    api::{Event, EventData, LedgerChannel, Objective, ObjectiveId, PaymentChannel, Subscribe},
    link::LinkEvent,
};
use nitro_protocols::{ChannelId, Signer};
use nitro_store::{Batch, MemoryStore, Store, Table};
use rand::Rng;
use serde::{Deserialize, de::IgnoredAny};

use self::planted::Planted;
use super::{Crash, Happening, World, disk::Disk, net, wipes::Past};
use crate::{NodeId, trace};

/// Steps at one instant, without an input, after which a deadline counts as a busy loop.
const MAX_SPINS: u32 = 100;

pub struct Node {
    pub signer: Signer,
    /// For its next start.
    pub config: Config,
    /// How far its clock is ahead of the chain's.
    pub skew: i64,
    /// It will never start again.
    pub is_gone: bool,
    /// Its transactions reach the chain. A liar turns this off, or its core would undo the lie.
    pub transacts: bool,
    /// Its provider shows the logs and calls behind a reading, and not only the result.
    pub sees_calls: bool,
    /// All that a subscriber has read who resumes after every restart, and the latest of each.
    pub events: Vec<Arc<Event>>,
    pub payments: BTreeMap<ChannelId, PaymentChannel>,
    pub ledgers: BTreeMap<ChannelId, LedgerChannel>,
    pub objectives: BTreeMap<ObjectiveId, Objective>,
    /// How many commits each restore from its guardians has lost.
    pub restores: Vec<usize>,
    /// The faults that the judge is meant to catch.
    pub planted: Planted,
    pub(super) disk: Disk,
    /// Empty unless it has guardians.
    pub(super) past: Past,
    pub(super) process: Option<Process>,
    /// Its provider does not answer before this time.
    pub(super) outage_ends: Millis,
    /// The judge has read its outbox up to this number.
    pub(super) unread_letter: u64,
}

/// What a crash destroys.
pub(super) struct Process {
    pub core: Core,
    pub client: Client,
    pub polled_at: Millis,
    pub cursor: u64,
    /// It has something new to ask of the chain.
    pub wants_poll: bool,
    inputs: Vec<Input>,
    wake: Option<Millis>,
    spins: u32,
}

impl Node {
    pub(super) fn new(signer: Signer, config: Config) -> Self {
        Self {
            signer,
            config,
            skew: 0,
            is_gone: false,
            transacts: true,
            sees_calls: true,
            events: Vec::new(),
            payments: BTreeMap::new(),
            ledgers: BTreeMap::new(),
            objectives: BTreeMap::new(),
            restores: Vec::new(),
            planted: Planted::default(),
            disk: Disk::default(),
            past: Past::default(),
            process: None,
            outage_ends: 0,
            unread_letter: 0,
        }
    }

    pub fn is_up(&self) -> bool {
        self.process.is_some()
    }

    pub fn core(&self) -> &Core {
        &self.process.as_ref().expect("the node is down").core
    }

    pub fn store(&self) -> MemoryStore {
        self.disk.records.clone()
    }

    /// The commits that it has tried so far.
    pub fn commits(&self) -> u64 {
        self.disk.cue().commits
    }

    /// Whether it holds a message, its own or another's, that has not been acknowledged.
    pub fn has_mail(&self) -> bool {
        /// The kinds of record in go-nitro's dialect.
        #[derive(Deserialize)]
        enum Row {
            Queued(IgnoredAny),
            Held(IgnoredAny),
            Peer(IgnoredAny),
        }
        let (store, mut has_lines): (&dyn Store, _) = (&self.disk.records, false);
        store
            .for_each(Table::GoNitro, |_, row| has_lines |= matches!(row, Row::Queued(_)))
            .unwrap();
        has_lines || !self.disk.is_empty(Table::Outbox) || !self.disk.is_empty(Table::Mailbox)
    }

    pub(super) fn clock(&self, now: Millis) -> Millis {
        now.saturating_add_signed(self.skew)
    }

    pub(super) fn wake(&self) -> Option<Millis> {
        self.process.as_ref()?.wake
    }

    /// Whether it is waiting for its guardians, before it takes calls.
    pub fn is_starting(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.core.is_starting())
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.inputs.is_empty())
    }
}

impl World {
    /// Starts a node on whatever its store holds, unless it is up or gone.
    pub fn start(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        if node.is_up() || node.is_gone {
            return;
        }
        log!(self, "n{id} starts");
        let (config, signer) = (node.config.clone(), node.signer.clone());
        self.judge.started(id, &config);
        // A store on disk notes this when it is first opened on the new app.
        if config.network.takes_claims && !self.signing_network.takes_claims {
            let mut batch = Batch::default();
            batch.put(Table::FirstApp, 0, &self.signing_network.payment_app);
            node.store().commit(batch).unwrap();
        }
        let (disk, clock) = (Box::new(node.disk.clone()), node.clock(self.now));
        let opened = Core::open(config, signer, disk, self.rng.random(), clock);
        self.digest.write_u64(node.disk.cue().digest.finish());
        let struck = node.disk.cue().struck.take();
        if let Some((_, downtime)) = struck {
            return self.schedule(self.now + downtime, Happening::Restart(id));
        }
        let core = opened.unwrap_or_else(|error| panic!("n{id} cannot start: {error}"));
        let (cursor, _) = core.chain_progress().unwrap();
        node.process = Some(Process {
            core,
            client: Client::new(node.signer.address(), self.confirmations, cursor),
            polled_at: 0,
            cursor: cursor.unwrap_or_default(),
            wants_poll: true,
            inputs: Vec::new(),
            wake: None,
            spins: 0,
        });
        let listens = node.config.mediator.is_none();
        self.resume_subscription(id);
        self.note_commit(id);
        self.step(id);
        let multiaddrs = listens.then(|| net::multiaddr(id)).into_iter().collect();
        self.input(id, Input::Link(LinkEvent::Listening { multiaddrs }));
        self.retry_calls(id);
    }

    /// Kills a node between two steps. It stays down until it is started.
    pub fn crash(&mut self, id: NodeId) {
        if self.nodes[id].process.take().is_some() {
            log!(self, "n{id} dies");
            self.disconnect(id);
        }
    }

    pub fn crash_for(&mut self, id: NodeId, downtime: Millis) {
        self.crash(id);
        self.schedule(self.now + downtime, Happening::Restart(id));
    }

    /// Kills a node in its `nth` commit from now, counting from 1.
    pub fn crash_in_commit(&mut self, id: NodeId, nth: u64, crash: Crash, downtime: Millis) {
        let mut cue = self.nodes[id].disk.cue();
        cue.planned = Some((cue.commits + nth, crash, downtime));
    }

    /// Calls off a crash in a commit that has not come yet.
    pub fn spare(&mut self, id: NodeId) {
        self.nodes[id].disk.cue().planned = None;
    }

    /// Kills and starts a node, and lets it catch up and reconnect.
    pub fn restart(&mut self, id: NodeId) {
        self.crash(id);
        self.start(id);
        self.poll(id);
        self.settle();
    }

    pub fn vanish(&mut self, id: NodeId) {
        log!(self, "n{id} is gone for good");
        self.crash(id);
        self.nodes[id].is_gone = true;
    }

    /// Ends every fault of this node, unless it is gone.
    pub(crate) fn revive(&mut self, id: NodeId) {
        self.spare(id);
        self.nodes[id].outage_ends = 0;
        self.start(id);
    }

    /// Queues an input. Those that come close together share a step, and so a commit.
    pub(super) fn input(&mut self, id: NodeId, input: Input) {
        let Some(process) = &mut self.nodes[id].process else { return };
        let at = self.now + self.rng.random_range(0..=self.weather.batching);
        process.wake = Some(process.wake.map_or(at, |wake| wake.min(at)));
        process.inputs.push(input);
    }

    pub(crate) fn step(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let (clock, commits) = (node.clock(self.now), node.commits());
        let Some(process) = &mut node.process else { return };
        let mut inputs = std::mem::take(&mut process.inputs);
        // The order of the engine's lanes.
        inputs.sort_by_key(|input| {
            (matches!(input, Input::Call(..)), matches!(input, Input::Link(_)))
        });
        self.judge.now = clock;
        for input in &inputs {
            if let Input::Chain(event) = input {
                self.judge.told(id, event);
            }
        }
        if let Some(tamper) = &self.nodes[id].planted.input {
            inputs.iter_mut().for_each(|input| tamper(self, input));
        }
        let node = &mut self.nodes[id];
        node.disk.cue().loses_commits = node.planted.loses_commits;
        let process = node.process.as_mut().unwrap();
        let was_prompted = !inputs.is_empty();
        let stepped = process.core.step(clock, inputs);
        process.wake = process.core.deadline().map(|at| at.saturating_add_signed(-node.skew));
        let is_spinning = !was_prompted && process.wake.is_some_and(|wake| wake <= self.now);
        process.spins = if is_spinning { process.spins + 1 } else { 0 };
        assert!(process.spins < MAX_SPINS, "n{id} keeps a deadline in the past");

        let struck = node.disk.cue().struck.take();
        let has_committed = node.commits() > commits;
        if has_committed {
            self.read_outbox(id);
        }
        match stepped {
            Ok(effects) => self.release(id, effects, struck.is_some()),
            Err(error) => assert!(struck.is_some(), "n{id} stopped by itself: {error}"),
        }
        if has_committed {
            self.note_commit(id);
        }
        if let Some((crash, downtime)) = struck {
            log!(self, "n{id} fails {crash:?}");
            self.crash_for(id, downtime);
        }
    }

    fn release(&mut self, id: NodeId, mut effects: Effects, is_dying: bool) {
        if let Some(tamper) = &self.nodes[id].planted.effects {
            tamper(self, &mut effects);
        }
        self.digest.write(format!("{:?}{:?}", effects.chain, effects.replies).as_bytes());
        self.command_chain(id, effects.chain);
        self.command_link(id, effects.link);
        if is_dying {
            return self.poll(id);
        }
        for (call, answer) in effects.replies {
            self.answer(id, call, answer);
        }
        for event in effects.events {
            self.notify(id, event, true);
        }
    }

    /// Reads what was committed and never published.
    fn resume_subscription(&mut self, id: NodeId) {
        loop {
            let (node, after) = (&self.nodes[id], self.nodes[id].events.last().map(|e| e.seq));
            let read = |after: u64| node.core().backlog(&Subscribe::new().after(after)).unwrap();
            let (after, mut backlog) = (after.unwrap_or(0), read(after.unwrap_or(0)));
            // A restore drops the old events.
            if let Err(error) = &backlog
                && node.events.is_empty()
                && self.judge.nodes[id].is_restored
            {
                let oldest = error.data["oldest"].as_u64().unwrap();
                if oldest > node.core().committed_seq() {
                    return;
                }
                backlog = read(oldest - 1);
            }
            let backlog =
                backlog.unwrap_or_else(|e| panic!("n{id} lost events after {after}: {e}"));
            backlog.events.into_iter().for_each(|event| self.notify(id, event, false));
            if backlog.is_current {
                return;
            }
        }
    }

    fn notify(&mut self, id: NodeId, event: Arc<Event>, is_live: bool) {
        log!(self, "n{id} reports {}", trace::event(&event));
        self.judge.reported(id, &event, is_live);
        let node = &mut self.nodes[id];
        match event.data.clone() {
            EventData::PaymentChannel(view) => drop(node.payments.insert(view.channel_id, view)),
            EventData::LedgerChannel(view) => drop(node.ledgers.insert(view.channel_id, view)),
            EventData::Objective(view) => drop(node.objectives.insert(view.objective_id, view)),
            _ => {}
        }
        node.events.push(event);
    }
}
