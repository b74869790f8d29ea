//! An engine with one channel to defend among idle ones. It runs in the client's own task, since a
//! paused clock would not wait for a thread.

use std::{collections::BTreeMap, future::poll_fn, sync::Arc, time::Duration};

use nitro_chain::evm::{Client, Options};
use nitro_engine::{
    chain::{ChainCommand, ChainEvent, ChainInput, ChainPort, ChainUpdate, LiveChannel},
    lane,
};
use nitro_protocols::{
    ChannelId, Network,
    adjudicator::{Call, OnChain},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::provider::Provider;
use crate::rig::{ETH, Ledger, Payment, channel, us};

const NEWEST_TURN: u64 = 2;
const BEST_VOUCHER: u64 = 30;

/// The peer's call that would cost the node money, and the node's answer to it.
pub(super) struct Threat {
    pub attack: Call,
    pub answer: Call,
}

impl Threat {
    pub(super) fn old_state(ledger: &Ledger) -> Self {
        let [attack, answer] = [1, NEWEST_TURN].map(|turn| ledger.challenge(ledger.support(turn)));
        Self { attack, answer }
    }

    pub(super) fn low_claim(channel: &Payment) -> Self {
        Self { attack: channel.begin(1), answer: channel.claim(BEST_VOUCHER) }
    }

    pub(super) fn is_answered(reading: &OnChain) -> bool {
        reading.status.turn == NEWEST_TURN || reading.window.total == BEST_VOUCHER.into()
    }
}

pub(super) struct Engine {
    threat: Threat,
    live: BTreeMap<ChannelId, LiveChannel>,
    pub cursor: Option<u64>,
    journal: Vec<u8>,
    /// It asks about a channel after every update, as when a stranger keeps proposing ledgers.
    pub is_pestered: bool,
    // Of the current run.
    started: Instant,
    unread: usize,
    sighted_at: Instant,
    /// Until every channel was reported and the engine had sight.
    pub ready_after: Option<Duration>,
    pub longest_blindness: Duration,
    pub health: Option<tokio::sync::watch::Receiver<nitro_chain::Health>>,
}

impl Engine {
    pub(super) fn new(threat: Threat, ledgers: u64) -> Self {
        let ids = (1..ledgers).map(channel).chain([threat.answer.channel()]);
        Self {
            live: ids
                .map(|channel| (channel, LiveChannel { channel, ..Default::default() }))
                .collect(),
            threat,
            cursor: None,
            journal: Vec::new(),
            is_pestered: false,
            started: Instant::now(),
            unread: 0,
            sighted_at: Instant::now(),
            ready_after: None,
            longest_blindness: Duration::ZERO,
            health: None,
        }
    }

    /// Starts a client from what is stored, again and again until it connects, and serves it.
    pub(super) async fn run(&mut self, provider: &Arc<Provider>) {
        (self.started, self.unread, self.ready_after) = (Instant::now(), self.live.len(), None);
        let Network { adjudicator, consensus_app, payment_app, .. } = provider.model().network();
        let mut options = Options::new("http://127.0.0.1", adjudicator, consensus_app, payment_app);
        options.transport = Some(provider.clone());
        let client = loop {
            match Client::connect(options.clone(), us()).await {
                Ok(client) => break client,
                Err(_) => sleep(Duration::from_secs(2)).await,
            }
        };
        self.health = Some(client.health());
        let ((inputs, lane), (commands, queue)) = (lane(64), mpsc::unbounded_channel());
        for &channel in self.live.keys() {
            commands.send(ChainCommand::Read { channel, asset: ETH }).unwrap();
        }
        let journal = self.journal.clone().into();
        let port = ChainPort { inputs, commands: queue, cursor: self.cursor, journal };
        let mut client = Box::pin(client.run(port));
        let served = poll_fn(|cx| {
            let poll = client.as_mut().poll(cx);
            for input in lane.take(64) {
                self.answer(input).into_iter().for_each(|command| commands.send(command).unwrap());
            }
            poll
        });
        served.await;
    }

    fn answer(&mut self, input: ChainInput) -> Option<ChainCommand> {
        match input {
            ChainInput::Event(ChainEvent::Update(update)) => return self.hear(update),
            ChainInput::Event(ChainEvent::Scanned { cursor }) => self.cursor = Some(cursor),
            ChainInput::Event(_) => {}
            ChainInput::Interest { mut channels, reply } => {
                channels.retain(|channel| self.live.contains_key(channel));
                reply.send(channels.into_iter().map(|channel| (channel, ETH)).collect()).ok();
            }
            ChainInput::Live { reply } => drop(reply.send(self.live.values().copied().collect())),
            ChainInput::Kept { reply } => drop(reply.send(self.live.keys().copied().collect())),
            ChainInput::Ledgers { reply } => drop(reply.send(Default::default())),
            ChainInput::SaveJournal { journal, reply, .. } => {
                self.journal = journal.into();
                reply.send(()).ok();
            }
        }
        None
    }

    fn hear(&mut self, update: ChainUpdate) -> Option<ChainCommand> {
        self.cursor = Some(update.cursor);
        self.unread = self.unread.saturating_sub(update.reports.len());
        if update.as_of != 0 {
            self.longest_blindness = self.longest_blindness.max(self.sighted_at.elapsed());
            self.sighted_at = Instant::now();
            self.ready_after =
                self.ready_after.or((self.unread == 0).then(|| self.started.elapsed()));
        }
        let (channel, mut command) = (self.threat.answer.channel(), None);
        for report in update.reports {
            let known = self.live.get_mut(&report.channel)?;
            let OnChain { status, window, .. } = report.latest;
            let has_changed = (known.status, known.window.unwrap_or_default()) != (status, window);
            (known.status, known.window) = (status, Some(window));
            let deadline = Some(status.finalizes_at.max(window.ends_at)).filter(|time| *time != 0);
            known.is_unconfirmed = report.is_latest_only || report.latest != report.confirmed;
            known.is_in_flight = known.is_unconfirmed || deadline.is_some();
            if report.channel == channel && has_changed {
                let call = self.threat.answer.clone().into();
                command = Some(match Threat::is_answered(&report.latest) {
                    false => ChainCommand::Want { channel, call, deadline, worth: None },
                    true => ChainCommand::Drop { channel },
                });
            }
        }
        command.or(self.is_pestered.then_some(ChainCommand::Read { channel, asset: ETH }))
    }
}
