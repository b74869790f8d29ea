//! The engine without a thread, a socket or a clock: inputs in, one commit, effects out.

mod accounts;
mod billing;
mod calls;
mod chain;
mod crank;
mod directory;
mod figures;
mod go_nitro;
mod live;
mod log;
mod messages;
mod parking;
mod policy;
mod post;
mod promises;
mod recovery;
mod references;
mod retention;
mod ring;
mod roster;
mod routing;
mod tariff;
mod tokens;
mod usage;
mod views;
mod waiters;

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use bytes::Bytes;
use nitro_protocols::{ChannelId, Context, Sales, Signer, Terms};
use nitro_store::{Batch, Store, StoreError, Table};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

pub use self::log::Backlog;
use self::{
    accounts::Earnings,
    chain::Sight,
    crank::Agenda,
    directory::Directory,
    live::Live,
    log::Log,
    parking::Parking,
    post::Post,
    promises::{Charges, Keys, References},
    recovery::Recovering,
    retention::Pruning,
    ring::Ring,
    routing::Routing,
    tariff::Overrides,
    tokens::Tokens,
    waiters::Waiters,
};
use crate::{
    Config, Millis,
    api::{Error, Event, EventData, Reply, Request},
    chain::{ChainCommand, ChainEvent},
    link::{LinkCommand, LinkEvent},
};

/// Enough to outlast any copy of a refused proposal that is still on its way.
const RETAINED_REFUSALS: u64 = 16_384;

/// Chosen by the caller, and given back with the call's one reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

#[derive(Debug)]
pub enum Input {
    Call(CallId, Request),
    Link(LinkEvent),
    Chain(ChainEvent),
    /// The chain client's record of its transactions.
    Journal(Bytes),
}

/// What a step releases. All that caused it is on disk.
#[derive(Debug, Default)]
pub struct Effects {
    pub chain: Vec<ChainCommand>,
    pub link: Vec<LinkCommand>,
    pub events: Vec<Arc<Event>>,
    pub replies: Vec<(CallId, Result<Reply, Error>)>,
}

/// A node's state and its only writer.
///
/// The core owns the store, and [`Core::step`] is the only way to learn of an effect. It returns
/// them after its commit, and none if the commit fails. So nothing can leave before it is durable.
pub struct Core {
    config: Config,
    terms: Terms,
    store: Box<dyn Store>,
    rng: ChaCha20Rng,
    ctx: Context,
    sight: Sight,
    directory: Directory,
    live: Live,
    agenda: Agenda,
    delivery: Post,
    parking: Parking,
    waiters: Waiters,
    routing: Routing,
    recovering: Recovering,
    pruning: Pruning,
    overrides: Overrides,
    earnings: Earnings,
    log: Log,
    answers: Keys,
    charges: Charges,
    references: References,
    tokens: Tokens,
    /// Why each proposal was refused, so that a repeat is refused too. Strangers have a ring of
    /// their own, or they could flush out the neighbours'.
    refusals: [Ring<String>; 2],
    /// The time that strangers' and neighbours' ledgers have used up, at one interval each.
    ledgers_paced_to: [Millis; 2],

    // The step under way.
    batch: Batch,
    effects: Effects,
    touched: BTreeSet<ChannelId>,
    queries: Vec<(CallId, Request)>,
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

impl Core {
    /// Reads the store. The first step resumes whatever was under way.
    pub fn open(
        config: Config,
        signer: Signer,
        store: Box<dyn Store>,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let quota = config.retained_idempotency_keys;
        let has_charged = store.load(Table::Accounts, billing::HAS_CHARGED)?.unwrap_or_default();
        let mut core = Self {
            terms: Terms {
                network: config.network,
                challenge_seconds: config.min_challenge_duration.as_secs()
                    ..=config.max_challenge_duration.as_secs(),
                tokens: config.tokens.clone(),
            },
            delivery: Post::restore(&config, signer.clone(), &*store, rng.random(), now)?,
            ctx: Context {
                signer,
                now,
                awake_since: now,
                blind: true,
                times: None,
                timeout: millis(config.objective_timeout),
                close_idle_after: config.close_idle_after.map(millis),
                doubts: Default::default(),
                sales: Sales { has_charged, ..Sales::default() },
                outbox: Vec::new(),
                woken: Vec::new(),
            },
            sight: Sight::restore(&*store)?,
            directory: Directory::restore(&*store)?,
            log: Log::restore(&*store, config.retained_events)?,
            answers: Keys::restore(&*store, quota)?,
            refusals: [
                Ring::restore(&*store, Table::StrangerRefusal, RETAINED_REFUSALS)?,
                Ring::restore(&*store, Table::Refusal, RETAINED_REFUSALS)?,
            ],
            charges: Charges::restore(&*store, quota)?,
            references: References::restore(&*store, quota)?,
            tokens: Tokens::restore(&*store)?,
            parking: Parking::new(config.max_parked_per_peer),
            overrides: Overrides::restore(&*store)?,
            earnings: Earnings::restore(&*store)?,
            ledgers_paced_to: [0; 2],
            live: Live::default(),
            agenda: Agenda::default(),
            waiters: Waiters::default(),
            routing: Routing::default(),
            recovering: Recovering::default(),
            pruning: Pruning::default(),
            batch: Batch::default(),
            effects: Effects::default(),
            touched: BTreeSet::new(),
            queries: Vec::new(),
            config,
            store,
            rng,
        };
        core.resume()?;
        core.begin_recovery()?;
        Ok(core)
    }

    /// Applies the inputs in order, cranks what they touched, and commits it all as one batch.
    /// After an error, the core must not be used again.
    pub fn step(&mut self, now: Millis, inputs: Vec<Input>) -> Result<Effects, StoreError> {
        self.ctx.now = now;
        self.prune()?;
        self.expire_promises()?;
        self.check_sight();
        for input in inputs {
            match input {
                Input::Call(id, request) => self.call(id, request, None)?,
                Input::Link(event) => self.link_event(event)?,
                Input::Chain(event) => self.chain_event(event)?,
                Input::Journal(journal) => self.save_journal(&journal),
            }
        }
        self.settle()?;
        self.expire_parked()?;
        self.expire_waiters()?;
        self.advance_routing()?;
        self.settle()?;
        self.commit()?;
        for (id, query) in mem::take(&mut self.queries) {
            self.query(id, query)?;
        }
        Ok(mem::take(&mut self.effects))
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        self.save_touched();
        self.effects.events = self.log.flush(&mut self.batch);
        self.answers.flush(&mut self.batch);
        self.refusals.iter_mut().for_each(|ring| ring.flush(&mut self.batch));
        self.charges.flush(&mut self.batch);
        self.references.flush(&mut self.batch);
        self.tokens.flush(&mut self.batch);
        self.sight.flush(&mut self.batch);
        self.effects.link = self.delivery.flush(self.ctx.now, &*self.store, &mut self.batch)?;
        if self.batch.is_empty() {
            self.store.confirm()?;
        } else {
            self.store.commit(mem::take(&mut self.batch))?;
        }
        self.log.mark_committed();
        Ok(())
    }

    /// Commits and returns the last event of this run.
    pub fn shut_down(&mut self, now: Millis) -> Result<Arc<Event>, StoreError> {
        self.ctx.now = now;
        let event = self.log.push(EventData::Shutdown { reason: "the node is stopping".into() });
        self.commit()?;
        Ok(event)
    }

    /// When to step next, even without an input.
    pub fn deadline(&self) -> Option<Millis> {
        let deadlines = [
            self.agenda.deadline(self.ctx.now),
            self.blind_at().filter(|_| !self.ctx.blind),
            self.parking.deadline(),
            self.waiters.deadline(),
            self.routing.deadline(),
            self.pruning_deadline(),
            self.delivery.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn committed_seq(&self) -> u64 {
        self.log.committed()
    }
}
