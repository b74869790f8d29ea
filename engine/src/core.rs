//! The engine without a thread, a socket or a clock: inputs in, one commit, effects out.
//!
//! [`Core`] holds each job's state and decides the order in which the jobs run. A job sees its own
//! state and the shared [`Env`]. Only the two dispatchers, [`Calls`] and [`Inbox`], are lent other
//! jobs. No job sees `Core`, and imports between jobs point one way.

mod access;
mod admission;
mod books;
mod calls;
mod chain_sync;
mod channels;
mod dedup;
mod env;
mod guardians;
mod inbox;
mod input;
mod lifecycle;
mod parking;
mod payments;
mod policy;
mod refusals;
mod reply;
mod resync;
mod retention;
mod room;
mod routing;
mod sales;
mod storage;
#[cfg(test)]
mod testing;
mod transport;

use std::{mem, sync::Arc};

use bytes::Bytes;
use nitro_protocols::{Address, ChannelId, Millis, Signer};
use nitro_store::{Store, StoreError};

pub use self::{calls::Backlog, input::Input, reply::CallId};
use self::{
    calls::{Calls, Queries, Waiters},
    chain_sync::ChainSync,
    channels::{Channels, Task},
    dedup::Keys,
    env::Env,
    guardians::Guardians,
    inbox::Inbox,
    input::Early,
    parking::Parking,
    payments::Payments,
    refusals::Refusals,
    resync::{Resync, Start},
    retention::Pruning,
    room::Room,
    routing::Routing,
    storage::Storage,
    transport::Transport,
};
use crate::{
    api::{Error, ErrorKind, Event, EventData, Reply, Request, Subscribe},
    chain::{ChainCommand, ChainEvent, Ledgers},
    config::{Config, millis},
    delivery::Arrival,
    figures::{Cover, Standing},
    grant::Grants,
    link::{LinkCommand, LinkEvent},
};

/// What a step releases. Everything that caused it is already on disk.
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
    env: Env,
    chain: ChainSync,
    keys: Keys,
    payments: Payments,
    parking: Parking,
    refusals: Refusals,
    resync: Resync,
    room: Room,
    routing: Routing,
    waiters: Waiters,
    pruning: Pruning,
    guardians: Option<Guardians>,
    /// None once the node has heard from its guardians, or has waited long enough for them.
    early: Option<Early>,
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
        let mut env = Env::restore(config, signer, store, entropy, now)?;
        let (mut payments, mut resync) = (Payments::restore(&mut env)?, Resync::default());
        env.channels.resume(&env.storage)?;
        env.books.open(&env.channels, &env.storage)?;
        if resync.begin(&mut env)? == Start::Restored {
            payments.sales.abandon_repayments();
            payments.sales.forget_deliveries();
        }
        let guardians = Guardians::restore(&mut env)?;
        Ok(Self {
            chain: ChainSync::restore(env.store(), millis(env.config.blind_after))?,
            keys: Keys::restore(env.store(), env.config.retained_idempotency_keys)?,
            refusals: Refusals::restore(env.store())?,
            parking: Parking::new(env.config.max_parked_per_peer),
            pruning: Pruning::new(env.config.retention.map(millis)),
            early: guardians.is_some().then(Early::default),
            guardians,
            room: Room::default(),
            routing: Routing::default(),
            waiters: Waiters::default(),
            payments,
            resync,
            env,
        })
    }

    /// Applies the inputs in order, cranks what they touched, and commits it all as one batch.
    /// After an error, the core must not be used again.
    pub fn step(&mut self, now: Millis, inputs: Vec<Input>) -> Result<Effects, StoreError> {
        self.env.ctx.now = now;
        // Expiry runs first: it reads the store, which does not show this step's writes.
        self.pruning.prune(&mut self.env)?;
        self.keys.expire(&*self.env.storage.store, now, &mut self.env.storage.batch)?;
        self.payments.expire(&mut self.env)?;
        self.chain.update_blindness(&mut self.env);
        if self.guardians.as_ref().is_some_and(|guardians| guardians.is_held_up(now)) {
            // The delay is ours, so no wait for a peer may run out.
            self.env.ctx.awake_since = now;
        }
        inputs.into_iter().try_for_each(|input| self.take(input))?;
        let is_starting = self.guardians.as_mut().is_some_and(|it| it.is_starting(now));
        if let Some(early) = self.early.take_if(|early| !is_starting || early.is_full()) {
            early.into_inputs().into_iter().try_for_each(|input| self.take(input))?;
        }
        self.run_until_idle()?;
        self.inbox().retry(None)?;
        while let Some((call, channel)) = self.waiters.next_expired(now) {
            self.end_wait(call, channel)?;
        }
        self.room.advance(&mut self.env);
        self.routing.advance(&mut self.env, &mut self.keys)?;
        self.run_until_idle()?;
        let mut effects = self.commit()?;
        for (id, query) in self.waiters.take_queries() {
            let Self { env, payments, waiters, .. } = self;
            Queries { env, payments, waiters }.query(id, query)?;
        }
        effects.replies = mem::take(&mut self.env.replies);
        Ok(effects)
    }

    fn take(&mut self, input: Input) -> Result<(), StoreError> {
        if let (Input::Link(event), Some(guardians)) = (&input, &mut self.guardians)
            && guardians.take(&self.env.channels, self.env.ctx.now, event)?
        {
            return Ok(());
        }
        match (input, &mut self.early) {
            (input @ (Input::Call(..) | Input::Link(_)), Some(early)) => early.push(input),
            (Input::Call(id, request), None) => self.call(id, request, None)?,
            (Input::Link(event), None) => self.link_event(event)?,
            (Input::Chain(event), _) => self.chain_event(event)?,
            (Input::Journal(journal), _) => chain_sync::save_journal(&mut self.env, &journal),
            (Input::Spent(movement), _) => self.env.books.note(movement),
        }
        Ok(())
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
        let held = self.waiters.end_wait(&self.env.channels, &mut self.env.replies, call, channel);
        held.map_or(Ok(()), |(request, expires)| self.call(call, request, Some(expires)))
    }

    fn link_event(&mut self, event: LinkEvent) -> Result<(), StoreError> {
        if let LinkEvent::Connected { peer, .. } = event {
            self.env.channels.note_connection(&self.env.transport, peer, self.env.ctx.now);
            self.resync.peer_connected(&mut self.env, peer);
        }
        let native = match &mut self.env.transport {
            Transport::Native(native) => native,
            Transport::GoNitro(delivery) => {
                let received = delivery.handle(event);
                return received.map_or(Ok(()), |received| self.inbox().take_go_nitro(received));
            }
        };
        let has_left = matches!(event, LinkEvent::Disconnected { .. });
        let arrivals = native.handle(self.env.ctx.now, event);
        if let Some(peer) = native.lost_run_witness.take() {
            self.resync.note_lost_run(&mut self.env, peer);
        }
        if has_left {
            self.resync.withdraw_surveys(&mut self.env);
        }
        for arrival in arrivals {
            match arrival {
                Arrival::Message { ticket, message } => {
                    self.inbox().take_message(ticket, message)?
                }
                Arrival::Answer { from, message, verdict } => {
                    self.inbox().take_verdict(from, &message, verdict)?
                }
                Arrival::Query { from, query } => {
                    self.routing.take_query(&mut self.env, from, query)
                }
                Arrival::Finding { from, finding } => {
                    self.routing.take_finding(&mut self.env, from, finding)
                }
            }
        }
        Ok(())
    }

    fn chain_event(&mut self, event: ChainEvent) -> Result<(), StoreError> {
        if let Some(as_of) = self.chain.handle(&mut self.env, event)? {
            // A ledger's dispute must reach its payment channels before any of them takes a
            // voucher, so the chain counts as read only once they have been cranked.
            self.run_until_idle()?;
            self.chain.mark_read(&mut self.env, Some(as_of));
        }
        Ok(())
    }

    /// Cranks channels, and retries what waits on them, until none has anything more to do.
    fn run_until_idle(&mut self) -> Result<(), StoreError> {
        loop {
            self.env.dispatch(None)?;
            for id in mem::take(&mut self.env.ctx.woken) {
                self.env.channels.wake(&self.env.storage, id)?;
            }
            match self.env.channels.next_task(self.env.ctx.now) {
                Some(Task::Retry(id)) => {
                    self.inbox().retry(Some(id))?;
                    for call in self.waiters.ready(&self.env.ctx, &self.env.channels, id) {
                        self.end_wait(call, id)?;
                    }
                }
                Some(Task::Crank(id)) => self.env.crank(id),
                Some(Task::Wake(id)) => self.env.channels.schedule(id),
                Some(Task::Free(id, amount)) => lifecycle::free_idle(&mut self.env, id, amount)?,
                None => return Ok(()),
            }
        }
    }

    /// Writes the step as one batch, and gives the effects that may now leave.
    fn commit(&mut self) -> Result<Effects, StoreError> {
        let Env { ctx, storage, transport, channels, books, tokens, .. } = &mut self.env;
        let now = ctx.now;
        books.flush(channels, storage, now)?;
        channels.save_touched(ctx, storage, transport, |loaded| {
            tokens.release_fee(loaded, now);
            tokens.book_usage(loaded, now);
            self.guardians.iter_mut().for_each(|guardians| guardians.note(loaded, now));
        });
        let Storage { store, batch, log } = storage;
        let events = log.flush(batch);
        self.keys.flush(batch);
        self.refusals.flush(batch);
        self.payments.flush(batch);
        tokens.flush(batch);
        self.chain.flush(batch);
        self.guardians.iter_mut().for_each(|guardians| guardians.release(transport, batch));
        let mut link = transport.flush(now, &**store, batch)?;
        if batch.is_empty() {
            store.confirm()?;
        } else {
            self.guardians.iter_mut().for_each(|guardians| guardians.number(batch, now));
            store.commit(mem::take(batch))?;
        }
        log.mark_committed();
        let mut chain = channels.take_chain_commands();
        if let Some(guardians) = &mut self.guardians {
            guardians.flush(&mut self.env, &mut chain, &mut link)?;
        }
        Ok(Effects { chain, link, events, replies: Vec::new() })
    }

    /// Commits and returns the last event of this run.
    pub fn shut_down(&mut self, now: Millis) -> Result<Arc<Event>, StoreError> {
        self.env.ctx.now = now;
        let event = self
            .env
            .storage
            .log
            .push(EventData::Shutdown { reason: "the node is stopping".into() });
        self.commit()?;
        Ok(event)
    }

    /// When to step next, even without an input.
    pub fn deadline(&self) -> Option<Millis> {
        let deadlines = [
            self.env.channels.deadline(self.env.ctx.now),
            self.chain.blind_at().filter(|_| !self.env.ctx.blind),
            self.parking.waiting.deadline(),
            self.waiters.deadline(),
            self.room.deadline(),
            self.routing.deadline(),
            self.pruning.deadline(),
            self.payments.sales.deadline(),
            self.env.transport.deadline(),
            self.guardians.as_ref().and_then(Guardians::deadline),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Whether calls and peers are kept waiting, until the guardians say that this is no old copy.
    pub fn is_starting(&self) -> bool {
        self.early.is_some()
    }

    pub fn committed_seq(&self) -> u64 {
        self.env.storage.log.committed()
    }

    /// The past events that a new subscriber asks for, or the next page of them.
    pub fn backlog(&self, params: &Subscribe) -> Result<Result<Backlog, Error>, StoreError> {
        calls::backlog(&self.env.storage, &self.env.channels, &self.payments, params)
    }

    /// The cursor and the journal that were last committed.
    pub fn chain_progress(&self) -> Result<(Option<u64>, Bytes), StoreError> {
        self.chain.progress(&self.env)
    }

    /// Those of `ids` that are ours, open or closed, each with its asset.
    pub fn interest(&self, ids: &[ChannelId]) -> Result<Vec<(ChannelId, Address)>, StoreError> {
        self.env.channels.interest(&self.env.storage, ids)
    }

    /// Answers every call that is still waiting, as the node stops.
    pub fn dismiss_waiters(&mut self) -> Vec<(CallId, Result<Reply, Error>)> {
        let early = self.early.take().map(Early::into_inputs).into_iter().flatten();
        let early = early.filter_map(|input| match input {
            Input::Call(id, _) => {
                Some((id, Err(Error::new(ErrorKind::ShuttingDown, "the node is stopping"))))
            }
            _ => None,
        });
        let waiting = self.waiters.dismiss_waiters().into_iter();
        waiting.chain(self.routing.dismiss_calls()).chain(early).collect()
    }

    pub(crate) fn abandon_waits(&mut self, has_gone: impl Fn(CallId) -> bool) -> Vec<CallId> {
        self.waiters.abandon_waits(has_gone)
    }

    pub(crate) fn new_grants(&mut self) -> Option<Grants> {
        self.env.tokens.new_grants()
    }

    pub(crate) fn standing(&self) -> Standing {
        let standing = self.env.channels.standing(&self.env.config, &self.env.transport);
        let low_on_capacity = self.warnings().into_iter().map(|(asset, _)| asset).collect();
        let refused = self.env.policy.refused().clone();
        Standing { guardians: self.cover(), low_on_capacity, refused, ..standing }
    }

    /// What an operator should know before payments start to fail, by asset. Only a node that has
    /// sold a request is warned, since any other may be meant to receive nothing.
    pub fn warnings(&self) -> Vec<(Address, String)> {
        let shortages = self.payments.sales.has_sold().then(|| self.env.channels.shortages());
        let warn = |(asset, left)| {
            let left = self.env.ctx.symbols.show(left, asset);
            let text = format!(
                "this node can receive only {left} more, and buyers are refused after that: buy \
                 capacity with `nitro ledger buy`"
            );
            (asset, text)
        };
        shortages.into_iter().flatten().map(warn).collect()
    }

    /// How well each guardian covers the node, as of the last step.
    pub fn cover(&self) -> Vec<Cover> {
        let cover = |guardians: &Guardians| guardians.cover(&self.env.channels, self.env.ctx.now);
        self.guardians.as_ref().map(cover).unwrap_or_default()
    }

    pub(crate) fn new_cover(&mut self) -> Option<Vec<Cover>> {
        self.guardians.as_mut()?.new_cover(&self.env.channels, self.env.ctx.now)
    }

    pub(crate) fn ledgers(&self) -> Ledgers {
        self.env.channels.ledgers(&self.env.config, &self.env.ctx.prices)
    }

    fn calls(&mut self) -> Calls<'_> {
        let Self { env, keys, payments, routing, waiters, .. } = self;
        Calls { env, keys, payments, routing, waiters }
    }

    fn inbox(&mut self) -> Inbox<'_> {
        let Self { env, payments, parking, refusals, resync, room, .. } = self;
        Inbox { env, payments, parking, refusals, resync, room }
    }

    /// For the runtime's own readers: the chain client and the metrics.
    pub(crate) fn channels(&self) -> &Channels {
        &self.env.channels
    }
}
