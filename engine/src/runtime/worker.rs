//! The engine's thread. It owns the core and the callers that await a reply. Each turn takes what has
//! queued up, steps the core, and releases the effects.

use std::time::Instant;

use super::{gathering::Gathering, handle::Job, notifier::Notifier, tally::Tally};
use crate::{
    chain::{ChainCommand, ChainInput},
    core::{CallId, Core, Effects, Input},
    figures::{Cover, Figures},
    grant::Grants,
    lane::{LaneReceiver, LaneSender},
    link::{LinkCommand, LinkEvent},
    prelude::*,
};

/// What one batch takes from each lane, so that none waits long behind another.
const CALLS_PER_BATCH: u32 = 2048;
const LINK_WEIGHT_PER_BATCH: u32 = 1024;
/// Deadlines are on the wall clock, which may jump while the thread sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How often to look for waiting callers that have gone, and for trouble ahead.
const SWEEP_GAP: Duration = Duration::from_secs(1);

pub(super) struct Lanes {
    pub(super) stop: crossbeam_channel::Receiver<()>,
    pub(super) chain: LaneReceiver<ChainInput>,
    pub(super) link: LaneReceiver<LinkEvent>,
    pub(super) jobs: LaneReceiver<Job>,
    pub(super) _senders: (LaneSender<ChainInput>, LaneSender<LinkEvent>, LaneSender<Job>),
}

impl Lanes {
    fn wait(&self, timeout: Duration) {
        let mut select = crossbeam_channel::Select::new();
        select.recv(&self.stop);
        self.chain.watch(&mut select);
        self.link.watch(&mut select);
        self.jobs.watch(&mut select);
        select.ready_timeout(timeout).ok();
    }

    fn is_told_to_stop(&self) -> bool {
        self.stop.try_recv() != Err(crossbeam_channel::TryRecvError::Empty)
    }
}

pub(super) struct Worker {
    core: Core,
    notifier: Notifier,
    callers: HashMap<CallId, oneshot::Sender<Result<Reply, Error>>>,
    next_call: u64,
    to_link: mpsc::UnboundedSender<LinkCommand>,
    to_chain: mpsc::UnboundedSender<ChainCommand>,
    grants: watch::Sender<Grants>,
    cover: watch::Sender<Vec<Cover>>,
    tally: Tally,
    /// By asset, as last worked out.
    warnings: watch::Sender<Vec<(Address, String)>>,
    /// The callers that are waiting for the metrics.
    observers: Vec<oneshot::Sender<Result<Figures, Error>>>,
}

impl Worker {
    /// Takes the first step, so that the stored channels' commands are queued before the chain
    /// client and the transport start.
    pub(super) fn new(
        core: Core,
        to_link: mpsc::UnboundedSender<LinkCommand>,
        to_chain: mpsc::UnboundedSender<ChainCommand>,
        grants: watch::Sender<Grants>,
        cover: watch::Sender<Vec<Cover>>,
    ) -> Result<Self, StoreError> {
        let (notifier, callers, observers) = Default::default();
        let tally = Tally::new(&core);
        let mut worker = Self {
            core,
            notifier,
            callers,
            next_call: 0,
            to_link,
            to_chain,
            grants,
            cover,
            tally,
            warnings: watch::Sender::default(),
            observers,
        };
        match worker.step(Vec::new(), Vec::new(), Vec::new()) {
            Ok(()) => Ok(worker),
            Err(error) => Err(worker.fail(error)),
        }
    }

    pub(super) fn run(mut self, lanes: Lanes) -> Result<(), StoreError> {
        match self.serve(&lanes).and_then(|()| self.core.shut_down(Timestamp::now().0)) {
            Ok(shutdown) => {
                self.notifier.close(&shutdown);
                Ok(())
            }
            Err(error) => Err(self.fail(error)),
        }
    }

    fn serve(&mut self, lanes: &Lanes) -> Result<(), StoreError> {
        let (mut swept_at, mut gathering) = (Instant::now(), Gathering::default());
        while !lanes.is_told_to_stop() {
            if swept_at.elapsed() >= SWEEP_GAP {
                self.sweep();
                self.warn();
                swept_at = Instant::now();
            }
            let chain = lanes.chain.take(u32::MAX);
            let link = lanes.link.take(LINK_WEIGHT_PER_BATCH);
            self.step(chain, link, lanes.jobs.take(CALLS_PER_BATCH))?;
            self.report(lanes);
            gathering.wait(|| lanes.jobs.len(), std::thread::sleep);
            let due = self.core.deadline().map(|at| at.saturating_sub(Timestamp::now().0));
            let due = [due.map(Duration::from_millis), self.notifier.due_in()];
            lanes.wait(due.into_iter().flatten().fold(LONGEST_SLEEP, Duration::min));
        }
        // Peers and the chain client resend what is not acknowledged, so their lanes can be dropped.
        // Callers do not, so their queued calls are answered.
        lanes.jobs.close();
        self.step(Vec::new(), Vec::new(), lanes.jobs.take(u32::MAX))?;
        let replies = self.core.dismiss_waiters();
        self.release(Effects { replies, ..Effects::default() });
        Ok(())
    }

    fn step(
        &mut self,
        chain: Vec<ChainInput>,
        link: Vec<LinkEvent>,
        jobs: Vec<Job>,
    ) -> Result<(), StoreError> {
        let mut inputs = Vec::with_capacity(chain.len() + link.len() + jobs.len());
        let (mut interests, mut saves, mut attaches) = (Vec::new(), Vec::new(), Vec::new());
        let (mut counts, mut lives, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for input in chain {
            match input {
                ChainInput::Event(event) => inputs.push(Input::Chain(event)),
                ChainInput::Interest { channels, reply } => interests.push((channels, reply)),
                ChainInput::Ledgers { reply } => counts.push(reply),
                ChainInput::Live { reply } => lives.push(reply),
                ChainInput::Kept { reply } => kept.push(reply),
                ChainInput::SaveJournal { journal, spent, reply } => {
                    inputs.extend(spent.into_iter().map(Input::Spent));
                    inputs.push(Input::Journal(journal));
                    saves.push(reply);
                }
            }
        }
        inputs.extend(link.into_iter().map(Input::Link));
        for job in jobs {
            match job {
                Job::Call { request, reply } => {
                    self.next_call += 1;
                    self.callers.insert(CallId(self.next_call), reply);
                    inputs.push(Input::Call(CallId(self.next_call), request));
                }
                Job::Attach { params, reply } => attaches.push((params, reply)),
                Job::Measure { reply } => self.observers.push(reply),
            }
        }

        let began = Instant::now();
        let effects = self.core.step(Timestamp::now().0, inputs)?;
        self.tally.count(&effects, began.elapsed());
        // Before the replies, so that a token works, or has stopped working, once a caller is told.
        if let Some(grants) = self.core.new_grants() {
            self.grants.send_replace(grants);
        }
        if let Some(cover) = self.core.new_cover() {
            self.cover.send_replace(cover);
        }
        self.release(effects);

        // A failed send, here or in `release`, means only that the asker has stopped waiting.
        for reply in saves {
            reply.send(()).ok();
        }
        for (channels, reply) in interests {
            reply.send(self.core.interest(&channels)?).ok();
        }
        for reply in counts {
            reply.send(self.core.ledgers()).ok();
        }
        for reply in lives {
            reply.send(self.core.channels().live_channels()).ok();
        }
        for reply in kept {
            reply.send(self.core.channels().kept_channels()).ok();
        }
        for (params, reply) in attaches {
            let backlog = self.core.backlog(&params)?;
            reply.send(backlog.and_then(|past| self.notifier.attach(params.topic(), past))).ok();
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> watch::Receiver<Vec<(Address, String)>> {
        self.warnings.subscribe()
    }

    fn warn(&mut self) {
        let new = self.core.warnings();
        let old = self.warnings.send_replace(new.clone());
        for (_, warning) in new.iter().filter(|(asset, _)| old.iter().all(|it| it.0 != *asset)) {
            tracing::warn!("{warning}");
        }
    }

    fn sweep(&mut self) {
        let has_gone = |call| self.callers.get(&call).is_some_and(oneshot::Sender::is_closed);
        for call in self.core.abandon_waits(has_gone) {
            self.callers.remove(&call);
        }
    }

    fn report(&mut self, lanes: &Lanes) {
        if self.observers.is_empty() {
            return;
        }
        let queues = [
            ("calls", lanes.jobs.len()),
            ("peers", lanes.link.len()),
            ("chain", lanes.chain.len()),
            ("waiting", self.callers.len()),
        ];
        let (counts, standing) = (self.tally.counts.clone(), self.core.standing());
        let figures = Figures { counts, standing, queues };
        for observer in self.observers.drain(..) {
            observer.send(Ok(figures.clone())).ok();
        }
    }

    fn release(&mut self, effects: Effects) {
        for command in effects.chain {
            self.to_chain.send(command).ok();
        }
        for command in effects.link {
            self.to_link.send(command).ok();
        }
        self.notifier.publish(effects.events);
        for (call, answer) in effects.replies {
            if let Some(caller) = self.callers.remove(&call) {
                caller.send(answer).ok();
            }
        }
    }

    /// Ends the engine after a failed store, releasing nothing of the batch that failed.
    fn fail(self, error: StoreError) -> StoreError {
        tracing::error!(%error, "stopping");
        let shutdown = EventData::Shutdown { reason: error.to_string() };
        self.notifier.close(&Arc::new(Event::new(self.core.committed_seq(), shutdown)));
        // Dropping sled after a failed write hangs.
        std::mem::forget(self.core);
        error
    }
}
