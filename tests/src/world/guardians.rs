//! Guardians: real ones that can crash and lag, and ones that lie. Each takes a step when frames or blocks come.

use std::collections::BTreeMap;

use bytes::Bytes;
use nitro_chain::sim::Client;
use nitro_engine::{
    Config, Input, Millis,
    chain::ChainCommand,
    guardian::{
        self, Effects, Limits,
        wire::{Answer, CopyAnswer, CopyRequest, Refusal, Request},
    },
    link::{ConnectionId, LinkCommand, LinkEvent},
};
use nitro_protocols::{Address, adjudicator::Call, brief::Brief};
use nitro_store::MemoryStore;
use rand::{Rng, seq::IndexedRandom};

use super::{Happening, SECOND, WALLET, World};
use crate::{NodeId, trace};

/// Connections to guardians are numbered from here, apart from those between nodes.
const FIRST_CONNECTION: u64 = 1 << 32;

pub struct Guardian {
    /// For its next start.
    pub limits: Limits,
    /// It defends nothing, garbles some answers, and shows the chain any state it was ever given.
    pub lies: bool,
    /// It is down until this time, and then starts on what its store holds.
    pub down_until: Millis,
    /// Until this time, what its nodes send waits unread.
    pub lags_until: Millis,
    pub store: MemoryStore,
    /// A fault to plant: it changes each step's effects.
    pub planted: Option<fn(&mut Effects)>,
    /// Every brief that it has been sent, in order.
    pub given: Vec<Brief>,
    pub address: Address,
    wards: Vec<Address>,
    process: Option<(guardian::Guardian, Client)>,
    polled_at: Millis,
    /// A step is on the agenda.
    is_woken: bool,
    unread: Vec<LinkEvent>,
    connections: BTreeMap<ConnectionId, NodeId>,
}

#[derive(Default)]
pub(super) struct Guardians {
    all: Vec<Guardian>,
    connections: u64,
}

impl World {
    /// Adds a guardian of these nodes, which use it from their next start.
    pub fn add_guardian(&mut self, wards: &[NodeId]) -> usize {
        let address = Address(self.rng.random());
        self.chain.fund(Address::ZERO, address, WALLET.into());
        for &ward in wards {
            self.nodes[ward].config.guardians.push((address, "/memory/guardian".into()));
        }
        self.guardians.all.push(Guardian {
            limits: Limits::default(),
            lies: false,
            down_until: 0,
            lags_until: 0,
            store: MemoryStore::default(),
            planted: None,
            given: Vec::new(),
            address,
            wards: wards.iter().map(|ward| self.address(*ward)).collect(),
            process: None,
            polled_at: 0,
            is_woken: false,
            unread: Vec::new(),
            connections: BTreeMap::new(),
        });
        self.guardians.all.len() - 1
    }

    pub fn guardian(&mut self, id: usize) -> &mut Guardian {
        &mut self.guardians.all[id]
    }

    /// Kills a guardian, with all that it has not read.
    pub fn crash_guardian(&mut self, id: usize, downtime: Millis) {
        log!(self, "g{id} dies");
        let guardian = &mut self.guardians.all[id];
        (guardian.process, guardian.down_until) = (None, self.now + downtime);
        guardian.unread.clear();
        for (connection, node) in std::mem::take(&mut guardian.connections) {
            self.input(node, Input::Link(LinkEvent::Disconnected { connection }));
        }
    }

    /// Ends every guardian's crash or lag.
    pub(crate) fn revive_guardians(&mut self) {
        self.guardians.all.iter_mut().for_each(|it| (it.down_until, it.lags_until) = (0, 0));
    }

    /// Whether the node reports that this guardian is ready, and holds its store and its channels.
    pub fn is_covered(&self, node: NodeId, guardian: usize) -> bool {
        let address = self.guardians.all[guardian].address;
        let mut covers = self.nodes[node].core().cover().into_iter();
        let cover = covers.find(|it| it.address == address);
        cover.is_some_and(|it| it.problem.is_none() && it.has_store && it.uncovered_channels == 0)
    }

    pub(super) fn disconnect_guardians(&mut self, node: NodeId) {
        for Guardian { connections, unread, .. } in &mut self.guardians.all {
            let ended = connections.iter().filter(|(_, at)| **at == node);
            unread.extend(ended.map(|(&connection, _)| LinkEvent::Disconnected { connection }));
            connections.retain(|_, at| *at != node);
        }
    }

    /// Carries out a node's command if it concerns a guardian, and says whether it did.
    pub(super) fn command_guardian(&mut self, node: NodeId, command: &LinkCommand) -> bool {
        let (me, Guardians { all, connections }) = (self.address(node), &mut self.guardians);
        let connection = match *command {
            LinkCommand::Dial { peer, .. } => {
                let Some(dialled) = all.iter_mut().find(|it| it.address == peer) else {
                    return false;
                };
                if dialled.process.is_some() && !dialled.connections.values().any(|at| *at == node)
                {
                    *connections += 1;
                    let connection = ConnectionId(FIRST_CONNECTION + *connections);
                    dialled.connections.insert(connection, node);
                    dialled.unread.push(LinkEvent::Connected { peer: me, connection });
                    self.input(node, Input::Link(LinkEvent::Connected { peer, connection }));
                }
                return true;
            }
            LinkCommand::Send { connection, .. } | LinkCommand::Close { connection } => connection,
            LinkCommand::Remembered { .. } => return false,
        };
        if let Some(guardian) = all.iter_mut().find(|it| it.connections.contains_key(&connection)) {
            if let LinkCommand::Send { frame, .. } = command {
                let briefs = match CopyRequest::decode(frame) {
                    Some(_) => Vec::new(),
                    None => Request::decode(frame).expect("a request that does not decode").briefs,
                };
                let is_own = |it: &Brief| it.voucher.is_some_and(|it| it.signer() == Some(me));
                assert!(!briefs.iter().any(is_own), "rule 27: n{node} gives its own voucher away");
                guardian.given.extend(briefs);
                guardian.unread.push(LinkEvent::Frame { connection, frame: frame.clone() });
            } else {
                guardian.connections.remove(&connection);
                guardian.unread.push(LinkEvent::Disconnected { connection });
            }
        }
        self.wake_guardians();
        connection.0 >= FIRST_CONNECTION
    }

    fn wake_guardians(&mut self) {
        for id in 0..self.guardians.all.len() {
            let it = &mut self.guardians.all[id];
            if !it.is_woken && !it.unread.is_empty() && it.lags_until <= self.now {
                it.is_woken = true;
                let at = self.now + 1 + self.rng.random_range(0..=self.weather.jitter);
                self.schedule(at, Happening::Guardian(id));
            }
        }
    }

    /// To keep runs short, a guardian with nothing new to read polls only now and then.
    pub(super) fn poll_guardians(&mut self) {
        let is_busy = self.busy_until + self.confirmations + 1 >= self.chain.height();
        for id in 0..self.guardians.all.len() {
            let it = &self.guardians.all[id];
            let is_idle =
                it.process.as_ref().is_some_and(|(_, client)| client.wants().count() == 0);
            if is_busy || !is_idle || it.polled_at + 5 * SECOND <= self.now {
                self.step_guardian(id, true);
            }
        }
        self.wake_guardians();
    }

    /// Starts a guardian if it is down, and gives it one frame from `peer` on a connection apart.
    pub(super) fn ask_guardian(
        &mut self,
        id: usize,
        (peer, connection): (Address, ConnectionId),
        frame: Bytes,
    ) -> Option<Bytes> {
        self.guardians.all[id].down_until = 0;
        self.step_guardian(id, false);
        let events = [
            LinkEvent::Connected { peer, connection },
            LinkEvent::Frame { connection, frame },
            LinkEvent::Disconnected { connection },
        ];
        let (core, _) = self.guardians.all[id].process.as_mut()?;
        let effects = core.step(self.now, events.map(guardian::Input::Link).into()).unwrap();
        let mut answer = None;
        for command in self.command_as_guardian(id, effects) {
            match command {
                LinkCommand::Send { frame, .. } => answer = Some(frame),
                command => self.answer_ward(id, command),
            }
        }
        answer
    }

    pub(super) fn new_guardian_connection(&mut self) -> ConnectionId {
        self.guardians.connections += 1;
        ConnectionId(FIRST_CONNECTION + self.guardians.connections)
    }

    pub(super) fn guardian_of(&self, address: Address) -> Option<usize> {
        self.guardians.all.iter().position(|it| it.address == address)
    }

    pub(super) fn step_guardian(&mut self, id: usize, polls: bool) {
        let (network, height) = (self.network(), self.chain.height());
        let it = &mut self.guardians.all[id];
        it.is_woken &= polls;
        if it.down_until > self.now {
            return;
        }
        let (core, client) = it.process.get_or_insert_with(|| {
            let (config, store) = (Config::new(network), Box::new(it.store.clone()));
            let core = guardian::Guardian::open(&config, &it.wards, it.limits, store).unwrap();
            (core, Client::new(it.address, self.confirmations, None))
        });
        let mut inputs = Vec::new();
        if polls {
            it.polled_at = self.now;
            let events = client.poll(&mut self.chain, self.now, |ids| core.interest(ids));
            inputs.extend(events.into_iter().map(guardian::Input::Chain));
        } else if it.lags_until <= self.now {
            inputs.extend(it.unread.drain(..).map(guardian::Input::Link));
        }
        let effects = core.step(self.now, inputs).unwrap();
        if let Some(brief) = it.given.choose(&mut self.rng).filter(|_| it.lies && polls)
            && self.rng.random_bool(0.2)
        {
            self.chain.execute(it.address, &brief.call()).ok();
        }
        for sent in self.chain.transactions().rev().take_while(|sent| sent.block > height) {
            log!(self, "g{id} lands {}", trace::call(&sent.call));
        }
        let link = self.command_as_guardian(id, effects);
        link.into_iter().for_each(|command| self.answer_ward(id, command));
    }

    /// Gives a step's calls to the guardian's chain client, and returns its frames.
    fn command_as_guardian(&mut self, id: usize, mut effects: Effects) -> Vec<LinkCommand> {
        let it = &mut self.guardians.all[id];
        let (_, client) = it.process.as_mut().unwrap();
        it.planted.inspect(|tamper| tamper(&mut effects));
        for command in effects.chain.into_iter().filter(|_| !it.lies) {
            if let ChainCommand::Want { call, .. } = &command {
                let is_answer = matches!(
                    **call,
                    Call::Checkpoint { .. }
                        | Call::Conclude { .. }
                        | Call::Claim { begin: None, .. }
                );
                assert!(is_answer, "rule 29: g{id} wants {}", trace::call(call));
            }
            client.command(command);
        }
        effects.link
    }

    fn answer_ward(&mut self, id: usize, command: LinkCommand) {
        let Guardian { connections, lies, given, .. } = &mut self.guardians.all[id];
        let (node, event) = match command {
            LinkCommand::Send { connection, mut frame } => {
                let is_garbled = *lies && self.rng.random_bool(0.3);
                if let Some(answer) = CopyAnswer::decode(&frame).filter(|_| is_garbled) {
                    frame = garble(answer, &mut self.rng).encode();
                } else if let Some(mut answer) = Answer::decode(&frame).filter(|_| is_garbled) {
                    let some = given.choose(&mut self.rng).map(|it| (it.fixed.id(), it.mark()));
                    match self.rng.random_range(0..4) {
                        0 => answer.readiness = None,
                        1 => answer.held.extend(some),
                        _ => answer.refused.extend(some.map(|(id, _)| (id, Refusal::Full))),
                    }
                    frame = answer.encode();
                    frame.truncate(frame.len() - usize::from(self.rng.random_bool(0.2)));
                }
                (connections.get(&connection).copied(), LinkEvent::Frame { connection, frame })
            }
            LinkCommand::Close { connection } => {
                (connections.remove(&connection), LinkEvent::Disconnected { connection })
            }
            other => panic!("g{id} commands {other:?}"),
        };
        if let Some(node) = node {
            self.input(node, Input::Link(event));
        }
    }
}

/// A false answer about a copy, which passes one sealed item off as another.
fn garble(answer: CopyAnswer, rng: &mut impl Rng) -> CopyAnswer {
    match (answer, rng.random_range(0..3)) {
        (CopyAnswer::Held { proof, head }, 0) => CopyAnswer::Held { proof: head, head: proof },
        (CopyAnswer::Held { proof, .. }, 1) => CopyAnswer::Held { proof, head: None },
        (_, 0) => CopyAnswer::Refused(Refusal::NotClaimed),
        _ => CopyAnswer::Stored { room: 0 },
    }
}
