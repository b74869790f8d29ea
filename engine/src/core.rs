//! The engine without a thread, a socket or a clock: inputs in, one commit, effects out.
//!
//! [`Core`] holds each job's state and decides the order in which the jobs run. A job sees only its
//! own state and what it is lent: by arguments, or by a short-lived handle such as [`Calls`] whose
//! fields list it. No job sees `Core`, and imports between jobs point one way.

/// Builds a job's handle from the named fields of `$owner`. The handle's type says which of them
/// it may change.
macro_rules! lend {
    ($owner:ident => $handle:ident { $($field:ident),* }) => {
        $handle { $($field: &mut $owner.$field),* }
    };
}

mod access;
mod calls;
mod chain_sync;
mod channels;
mod inbox;
mod lifecycle;
mod outbox;
mod parking;
mod payments;
mod policy;
mod promises;
mod refusals;
mod reply;
mod resync;
mod retention;
mod routing;
mod storage;
mod transport;

use std::{mem, sync::Arc};

use bytes::Bytes;
use nitro_protocols::{Address, ChannelId, Context, Sales, Signer};
use nitro_store::{Batch, Store, StoreError, Table};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use self::{
    access::Tokens,
    calls::{Calls, Queries, Waiters},
    chain_sync::ChainSync,
    channels::{Channels, Task},
    inbox::Inbox,
    parking::Parking,
    payments::{HAS_CHARGED, PaymentRecords},
    policy::Policy,
    promises::Keys,
    refusals::Refusals,
    reply::Replies,
    resync::{Resync, Resyncer},
    retention::Pruning,
    routing::{RoutePlanner, Router, Routing},
    storage::{Log, Storage},
    transport::Transport,
};
pub use self::{calls::Backlog, reply::CallId};
use crate::{
    Config, Millis,
    api::{Error, Event, EventData, Reply, Request, Subscribe},
    chain::{ChainCommand, ChainEvent, Ledgers},
    config::millis,
    delivery::Arrival,
    figures::Standing,
    grant::Grants,
    link::{LinkCommand, LinkEvent},
};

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
    /// The signer, the time and the outbox, as the protocols take them.
    ctx: Context,
    rng: ChaCha20Rng,
    storage: Storage,
    transport: Transport,
    channels: Channels,
    chain: ChainSync,
    policy: Policy,
    tokens: Tokens,
    keys: Keys,
    records: PaymentRecords,
    parking: Parking,
    refusals: Refusals,
    resync: Resync,
    routing: Routing,
    waiters: Waiters,
    pruning: Pruning,
    replies: Replies,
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
        let has_charged = store.load(Table::Accounts, HAS_CHARGED)?.unwrap_or_default();
        let records = PaymentRecords::restore(&*store, quota)?;
        let mut core = Self {
            transport: Transport::restore(&config, signer.clone(), &*store, rng.random(), now)?,
            channels: Channels::restore(&*store, signer.address(), records.has_format_2_charges())?,
            ctx: Context {
                signer,
                now,
                awake_since: now,
                blind: true,
                times: None,
                timeout: millis(config.objective_timeout),
                close_idle_after: config.close_idle_after.map(millis),
                recovery: Default::default(),
                sales: Sales { has_charged, ..Sales::default() },
                outbox: Vec::new(),
                woken: Vec::new(),
            },
            chain: ChainSync::restore(&*store, millis(config.blind_after))?,
            keys: Keys::restore(&*store, quota)?,
            refusals: Refusals::restore(&*store)?,
            records,
            tokens: Tokens::restore(&*store)?,
            policy: Policy::restore(&*store, config.clone())?,
            parking: Parking::new(config.max_parked_per_peer),
            waiters: Waiters::default(),
            routing: Routing::default(),
            resync: Resync::default(),
            pruning: Pruning::new(config.retention.map(millis)),
            replies: Vec::new(),
            storage: Storage {
                log: Log::restore(&*store, config.retained_events)?,
                batch: Batch::default(),
                store,
            },
            config,
            rng,
        };
        core.channels.resume(&core.storage)?;
        core.resyncer().begin()?;
        Ok(core)
    }

    /// Applies the inputs in order, cranks what they touched, and commits it all as one batch.
    /// After an error, the core must not be used again.
    pub fn step(&mut self, now: Millis, inputs: Vec<Input>) -> Result<Effects, StoreError> {
        self.ctx.now = now;
        // What expires goes first, while the store and the directory agree.
        self.pruning.prune(&mut self.storage, &mut self.channels, now)?;
        self.keys.expire(&*self.storage.store, now, &mut self.storage.batch)?;
        self.records.expire(&mut self.storage, &self.channels, now)?;
        self.chain.update_blindness(&mut self.ctx, &mut self.channels);
        for input in inputs {
            match input {
                Input::Call(id, request) => self.call(id, request, None)?,
                Input::Link(event) => self.link_event(event)?,
                Input::Chain(event) => self.chain_event(event)?,
                Input::Journal(journal) => chain_sync::save_journal(&mut self.storage, &journal),
            }
        }
        self.run_until_idle()?;
        self.inbox().expire_parked()?;
        while let Some((call, channel)) = self.waiters.next_expired(now) {
            self.end_wait(call, channel)?;
        }
        self.planner().advance_routing()?;
        self.run_until_idle()?;
        let mut effects = self.commit()?;
        for (id, query) in self.waiters.take_queries() {
            self.queries().query(id, query)?;
        }
        effects.replies = mem::take(&mut self.replies);
        Ok(effects)
    }

    fn call(
        &mut self,
        id: CallId,
        request: Request,
        held_until: Option<Millis>,
    ) -> Result<(), StoreError> {
        let Some(close) = self.calls().take_call(id, request, held_until)? else { return Ok(()) };
        // No voucher later in this batch may count on a ledger that is now in dispute.
        self.run_until_idle()?;
        self.calls().finish(close)
    }

    fn end_wait(&mut self, call: CallId, channel: ChannelId) -> Result<(), StoreError> {
        let held = self.waiters.end_wait(&self.channels, &mut self.replies, call, channel);
        held.map_or(Ok(()), |(request, expires)| self.call(call, request, Some(expires)))
    }

    fn link_event(&mut self, event: LinkEvent) -> Result<(), StoreError> {
        if let LinkEvent::Connected { peer, .. } = event {
            self.resyncer().meet(peer);
        }
        let native = match &mut self.transport {
            Transport::Native(native) => native,
            Transport::GoNitro(courier) => {
                return courier
                    .handle(event)
                    .map_or(Ok(()), |news| self.inbox().take_go_nitro(news));
            }
        };
        let has_left = matches!(event, LinkEvent::Disconnected { .. });
        let arrivals = native.handle(self.ctx.now, event);
        if let Some(witness) = native.witness.take() {
            self.resyncer().note_lost_run(witness);
        }
        if has_left {
            self.resyncer().withdraw_surveys();
        }
        for arrival in arrivals {
            match arrival {
                Arrival::Message { ticket, message } => {
                    self.inbox().take_message(ticket, message)?
                }
                Arrival::Answer { from, message, verdict } => {
                    self.inbox().take_verdict(from, &message, verdict)?
                }
                Arrival::Query { from, query } => self.router().take_query(from, query),
                Arrival::Finding { from, finding } => self.router().take_finding(from, finding),
            }
        }
        Ok(())
    }

    fn chain_event(&mut self, event: ChainEvent) -> Result<(), StoreError> {
        if let Some(as_of) = self.chain.handle(
            &mut self.ctx,
            &self.storage,
            &self.transport,
            &mut self.channels,
            event,
        )? {
            // A ledger's dispute must reach its payment channels before any of them takes a
            // voucher, so the chain counts as read only once they have been cranked.
            self.run_until_idle()?;
            self.chain.mark_read(&mut self.ctx, &mut self.channels, as_of);
        }
        Ok(())
    }

    /// Cranks channels, and retries what waits on them, until none has anything more to do.
    fn run_until_idle(&mut self) -> Result<(), StoreError> {
        loop {
            outbox::dispatch(&mut self.ctx, &self.storage, &mut self.transport, &self.channels)?;
            for id in mem::take(&mut self.ctx.woken) {
                self.channels.wake(&self.storage, id)?;
            }
            match self.channels.next_task(self.ctx.now) {
                Some(Task::Retry(id)) => {
                    self.inbox().retry_parked(id)?;
                    for call in self.waiters.ready(&self.ctx, &self.channels, id) {
                        self.end_wait(call, id)?;
                    }
                }
                Some(Task::Crank(id)) => self.policy.crank(
                    &mut self.ctx,
                    &mut self.storage,
                    &self.transport,
                    &mut self.channels,
                    id,
                ),
                Some(Task::Wake(id)) => self.channels.schedule(id),
                None => return Ok(()),
            }
        }
    }

    /// Writes the step as one batch, and gives the effects that may now leave.
    fn commit(&mut self) -> Result<Effects, StoreError> {
        let now = self.ctx.now;
        self.channels.save_touched(
            &mut self.ctx,
            &mut self.storage,
            &mut self.transport,
            |loaded| {
                self.tokens.release_fee(loaded, now);
                self.tokens.book_usage(loaded, now);
            },
        );
        let Storage { store, batch, log } = &mut self.storage;
        let events = log.flush(batch);
        self.keys.flush(batch);
        self.refusals.flush(batch);
        self.records.flush(batch);
        self.tokens.flush(batch);
        self.chain.flush(batch);
        let link = self.transport.flush(now, &**store, batch)?;
        if batch.is_empty() {
            store.confirm()?;
        } else {
            store.commit(mem::take(batch))?;
        }
        log.mark_committed();
        Ok(Effects {
            chain: self.channels.take_chain_commands(),
            link,
            events,
            replies: Vec::new(),
        })
    }

    /// Commits and returns the last event of this run.
    pub fn shut_down(&mut self, now: Millis) -> Result<Arc<Event>, StoreError> {
        self.ctx.now = now;
        let event =
            self.storage.log.push(EventData::Shutdown { reason: "the node is stopping".into() });
        self.commit()?;
        Ok(event)
    }

    /// When to step next, even without an input.
    pub fn deadline(&self) -> Option<Millis> {
        let deadlines = [
            self.channels.deadline(self.ctx.now),
            self.chain.blind_at().filter(|_| !self.ctx.blind),
            self.parking.deadline(),
            self.waiters.deadline(),
            self.routing.deadline(),
            self.pruning.deadline(),
            self.transport.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn committed_seq(&self) -> u64 {
        self.storage.log.committed()
    }

    /// What a new subscriber is owed, or the next page of it.
    pub fn backlog(&self, params: &Subscribe) -> Result<Result<Backlog, Error>, StoreError> {
        calls::backlog(&self.storage, &self.channels, &self.records, params)
    }

    /// The cursor and the journal that were last committed.
    pub fn chain_progress(&self) -> Result<(Option<u64>, Bytes), StoreError> {
        self.chain.chain_progress(&self.storage)
    }

    /// Those of `ids` that are ours, open or closed, each with its asset.
    pub fn interest(&self, ids: &[ChannelId]) -> Result<Vec<(ChannelId, Address)>, StoreError> {
        self.channels.interest(&self.storage, ids)
    }

    /// Answers every call that is still waiting, as the node stops.
    pub fn dismiss_waiters(&mut self) -> Vec<(CallId, Result<Reply, Error>)> {
        self.waiters.dismiss_waiters().into_iter().chain(self.routing.dismiss_calls()).collect()
    }

    pub(crate) fn abandon_waits(&mut self, has_gone: impl Fn(CallId) -> bool) -> Vec<CallId> {
        self.waiters.abandon_waits(has_gone)
    }

    pub(crate) fn new_grants(&mut self) -> Option<Grants> {
        self.tokens.new_grants()
    }

    pub(crate) fn standing(&self) -> Standing {
        self.channels.standing(&self.config, &self.transport)
    }

    pub(crate) fn ledgers(&self) -> Ledgers {
        self.channels.ledgers(&self.config)
    }

    /// For the runtime's own readers: the chain client and the metrics.
    pub(crate) fn channels(&self) -> &Channels {
        &self.channels
    }

    fn calls(&mut self) -> Calls<'_> {
        lend! { self => Calls {
            config, ctx, storage, transport, channels, policy, tokens, keys, records, routing,
            waiters, rng, replies
        } }
    }

    fn inbox(&mut self) -> Inbox<'_> {
        lend! { self => Inbox {
            config, ctx, storage, transport, channels, policy, tokens, records, parking, refusals,
            resync, rng
        } }
    }

    fn queries(&mut self) -> Queries<'_> {
        lend! { self => Queries {
            config, ctx, storage, transport, channels, policy, tokens, records, waiters, replies
        } }
    }

    fn resyncer(&mut self) -> Resyncer<'_> {
        lend! { self => Resyncer {
            config, ctx, storage, transport, channels, policy, tokens, parking, refusals, resync
        } }
    }

    fn planner(&mut self) -> RoutePlanner<'_> {
        lend! { self => RoutePlanner {
            config, ctx, storage, transport, channels, policy, tokens, keys, routing, rng, replies
        } }
    }

    fn router(&mut self) -> Router<'_> {
        lend! { self => Router { config, ctx, transport, channels, policy, routing, rng, replies } }
    }
}
