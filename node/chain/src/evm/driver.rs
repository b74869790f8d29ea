//! The client's loop: read, tell the engine, send, wait.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jsonrpsee::core::client::Subscription;
use nitro_engine::{
    Stopped,
    chain::{ChainCommand, ChainEvent, ChainPort},
};
use nitro_protocols::{Address, Amount, gas::Gas};
use serde::de::IgnoredAny;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

pub(super) use super::pace::Pace;
use super::{
    Context,
    eth::Header,
    pace::Allowance,
    port::{Commands, Engine, Interrupt},
    provider::Fault,
    reader::{Reader, View},
    sender::Sender,
    wallet::reserve::least_gas,
};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);
/// Without a reading for this long, or for two polls, health says that the client is behind.
const BEHIND_AFTER: Duration = Duration::from_secs(30);
/// Polls that may come sooner than an idle one would. One more is earned in each few idle polls.
const BURST_POLLS: u32 = 300;
const IDLE_POLLS_PER_EARLY_ONE: u32 = 4;
/// For this long after a transaction, the client asks whether it is confirmed.
const CONFIRMING: Duration = Duration::from_secs(3600);

pub(super) async fn run(context: &Context, port: ChainPort) {
    let ChainPort { inputs, commands, cursor, journal } = port;
    let pace = Pace::of(context);
    let mut engine = Engine::new(inputs, &journal);
    let commands = Commands::new(commands);
    let (read_at, last_read) = watch::channel(Instant::now());
    let driver = Driver {
        context,
        pace,
        commands: &commands,
        reader: Reader::new(context, cursor, &mut engine, pace),
        sender: Sender::new(context, &context.account, &mut engine, pace),
        own: context.own.as_ref().map(|own| Sender::new(context, own, &mut engine, pace)),
        engine: context.book.open(engine),
        // A provider charges for each block that it announces.
        heads: if context.is_development() { Heads::Untried } else { Heads::Unavailable },
        gas_read_at: None,
        polls: Allowance::new(BURST_POLLS, IDLE_POLLS_PER_EARLY_ONE * pace.idle),
        commanded_at: Instant::now(),
        sent_at: None,
        unsent: None,
        read_at,
    };
    // Runs beside the loop, so that a request that hangs delays neither health nor the end.
    let watchdog = async {
        loop {
            let lag = last_read.borrow().elapsed();
            context.health.send_if_modified(|health| {
                let before = (health.caught_up, health.lag_seconds);
                health.caught_up &= lag < BEHIND_AFTER.max(2 * pace.idle);
                health.lag_seconds = lag.as_secs();
                before != (health.caught_up, health.lag_seconds)
            });
            sleep((pace.idle / 6).max(Duration::from_millis(200))).await;
        }
    };
    tokio::select! {
        biased;
        () = commands.closed() => {}
        _ = Box::pin(driver.run()) => {}
        () = watchdog => {}
    }
}

/// The provider's announcements of new blocks.
enum Heads {
    Untried,
    Unavailable,
    Live(Subscription<IgnoredAny>),
}

impl Heads {
    async fn next(&mut self) {
        let Self::Live(heads) = self else { return std::future::pending().await };
        let mut next = heads.next().await;
        while let (Some(_), Some(queued)) = (&next, heads.next().now_or_never()) {
            next = queued;
        }
        if next.is_none() {
            *self = Self::Untried;
        }
    }
}

struct Driver<'a> {
    context: &'a Context,
    pace: Pace,
    engine: Arc<Engine>,
    commands: &'a Commands,
    reader: Reader<'a>,
    sender: Sender<'a>,
    /// Of the node's own account, if another pays gas. It sends only transfers.
    own: Option<Sender<'a>>,
    heads: Heads,
    gas_read_at: Option<Instant>,
    polls: Allowance,
    commanded_at: Instant,
    /// When a transaction was last in flight.
    sent_at: Option<Instant>,
    /// Why the senders' last turn failed.
    unsent: Option<Fault>,
    read_at: watch::Sender<Instant>,
}

impl Driver<'_> {
    async fn run(mut self) -> Result<(), Stopped> {
        let mut failures = 0u32;
        loop {
            let started = Instant::now();
            match self.read().await {
                Ok(view) => {
                    if std::mem::take(&mut failures) > 1 {
                        tracing::info!(head = view.head.number, "reading the chain again");
                    }
                    self.read_at.send_replace(self.reader.sighted_at);
                    self.try_send(&view).await?;
                    self.report(&view).await?;
                    if !self.reader.audit().await {
                        self.wait(started).await?;
                    }
                }
                Err(Interrupt::Stopped(stopped)) => return Err(stopped),
                Err(Interrupt::Provider(fault)) => {
                    failures = failures.saturating_add(1);
                    self.back_off(failures, &fault).await?;
                }
            }
        }
    }

    /// A challenge is answered between the two steps, since the second may be slow or fail.
    async fn read(&mut self) -> Result<View, Interrupt> {
        if matches!(self.heads, Heads::Untried) {
            let heads = self.context.provider.new_heads().await;
            self.heads = heads.map_or(Heads::Unavailable, Heads::Live);
        }
        self.take_commands();
        let look = self.reader.look(&self.engine, &|channel| self.sender.has_want(channel)).await;
        if let Some(view) = self.reader.last_view().filter(|_| self.reader.take_alarm()) {
            self.try_send(&view).await?;
        }
        let needs_confirmed = self.has_sent_lately();
        self.reader.read(look?, needs_confirmed, &self.engine).await
    }

    fn has_sent_lately(&self) -> bool {
        self.sent_at.is_some_and(|at| at.elapsed() < CONFIRMING)
    }

    fn is_sending(&self) -> bool {
        self.sender.is_busy() || self.own.as_ref().is_some_and(Sender::is_busy)
    }

    async fn try_send(&mut self, view: &View) -> Result<(), Stopped> {
        self.unsent = match self.send(view).await {
            Ok(()) => None,
            Err(Interrupt::Stopped(stopped)) => return Err(stopped),
            Err(Interrupt::Provider(fault)) => Some(fault),
        };
        if self.is_sending() {
            self.sent_at = Some(Instant::now());
        }
        Ok(())
    }

    async fn send(&mut self, view: &View) -> Result<(), Interrupt> {
        // What the engine wanted before this update may be wrong now: a deposit into a channel
        // that has since been challenged, or paid out.
        if view.has_news {
            self.engine.ours(Vec::new()).await?;
        }
        self.take_commands();
        self.sender.send(view, &self.engine).await?;
        // Funds can reach a channel without a log, which only a failing deposit shows.
        for (channel, asset) in self.sender.take_stale_deposits() {
            self.reader.want_report(channel, asset);
        }
        if let Some(own) = &mut self.own {
            own.send(view, &self.engine).await?;
        }
        Ok(())
    }

    fn take_commands(&mut self) {
        while let Some(command) = self.commands.queued() {
            self.command(command);
        }
        self.sender.publish_deposits();
    }

    fn command(&mut self, command: ChainCommand) {
        self.commanded_at = Instant::now();
        match command {
            ChainCommand::Read { channel, asset } => self.reader.want_report(channel, asset),
            ChainCommand::Want { channel, call, deadline, worth } => {
                self.sender.want(channel, *call, deadline, worth);
            }
            ChainCommand::Drop { channel } => self.sender.drop_want(channel),
            ChainCommand::Recall { channel } => self.sender.recall(channel),
        }
    }

    /// One failure is tried again at once: a reorganisation or a cut connection is no outage.
    async fn back_off(&mut self, failures: u32, fault: &Fault) -> Result<(), Stopped> {
        self.context.provider.doubt();
        if self.context.is_development() && matches!(self.heads, Heads::Unavailable) {
            self.heads = Heads::Untried;
        }
        if failures == 1 {
            tracing::debug!(%fault, "reading the chain again at once");
            return Ok(());
        }
        let problem = format!("cannot read the chain from {}: {fault}", self.context.provider);
        if failures == 2 {
            tracing::warn!("{problem}");
            self.reader.lose_sight();
            self.engine.tell(ChainEvent::Lost).await?;
        }
        self.context.health.send_modify(|health| {
            health.caught_up = false;
            health.problems = vec![problem];
        });
        // The engine is blind now, so it wants no deposit. All else that it wants is safe to send.
        if let Some(view) = self.reader.last_view() {
            self.try_send(&view).await?;
        }
        if !self.reader.audit().await {
            let pause = self.pace.least.max(self.pace.busy / 4) * (1 << failures.min(10)) / 4;
            sleep(pause.min(LONGEST_BACK_OFF.max(self.pace.idle / 3))).await;
        }
        Ok(())
    }

    async fn report(&mut self, view: &View) -> Result<(), Stopped> {
        let gas = self.read_gas(&view.head).await;
        let mut health = self.context.health.borrow().clone();
        if let Some((gas, needed)) = gas {
            (health.gas_balance, health.short_of_gas) = (gas.balance, gas.balance < needed);
            self.reader.note_gas(gas, &view.head, &self.engine).await?;
            // The engine can price its ledgers only once it has been told the price of gas.
            health.low_on_gas = gas.balance < self.engine.ledgers().await?.gas_to_accept;
        }
        let account = self.context.account.address();
        let short = health.short_of_gas.then(|| {
            format!("short of gas: {account} could not pay for a dispute of every ledger at today's fees")
        });
        let low = health.low_on_gas.then(|| {
            format!("low on gas: {account} could not defend one more payment channel, so the node may refuse new ones")
        });
        let unsent = self.unsent.as_ref().map(|fault| format!("cannot send transactions: {fault}"));
        let problems =
            short.into_iter().chain(low).chain(unsent).chain(self.context.provider.problems());
        let problems = problems.chain(self.reader.problems()).chain(self.sender.problems());
        let problems: Vec<_> = problems.collect();
        for problem in problems.iter().filter(|problem| !health.problems.contains(problem)) {
            tracing::warn!("{problem}");
        }
        let lag_seconds = self.read_at.borrow().elapsed().as_secs();
        if self.reader.is_confirmed_fresh() {
            health.confirmed = view.confirmed.number;
            health.confirmation_seconds =
                view.head.timestamp.saturating_sub(view.confirmed.timestamp);
        }
        let (caught_up, head) = (self.reader.has_sight(), view.head.number);
        let lag_blocks = self.reader.lag_blocks();
        health.rationed = self.context.provider.is_rationed();
        let now = crate::Health { caught_up, head, lag_blocks, lag_seconds, problems, ..health };
        self.context.health.send_if_modified(|old| std::mem::replace(old, now) != *old);
        Ok(())
    }

    /// The price of gas, the balance, and what a dispute of every ledger would cost. None until it
    /// is time to ask again.
    async fn read_gas(&mut self, head: &Header) -> Option<(Gas, Amount)> {
        let crate::Health { short_of_gas, low_on_gas, .. } = *self.context.health.borrow();
        let is_changing = self.has_sent_lately() || short_of_gas || low_on_gas;
        let interval = if is_changing { self.pace.gas / 5 } else { self.pace.gas };
        if self.gas_read_at.is_some_and(|at| at.elapsed() < interval.max(self.pace.retry)) {
            return None;
        }
        let Context { provider, account, .. } = self.context;
        let balance = provider.balance(Address::ZERO, account.address(), head.at());
        let (balance, market) = tokio::try_join!(balance, self.context.market(head)).ok()?;
        self.gas_read_at = Some(Instant::now());
        let gas = least_gas(&self.engine.ledgers().await.ok()?.guarantees);
        Some((Gas { per_million: market.budget(1_000_000), balance }, market.budget(gas)))
    }

    /// Peers can cause commands and changes at will, so early polls are rationed.
    async fn wait(&mut self, started: Instant) -> Result<(), Stopped> {
        self.pause(started).await?;
        if started.elapsed() < self.pace.idle {
            self.polls.take();
        }
        Ok(())
    }

    async fn pause(&mut self, started: Instant) -> Result<(), Stopped> {
        /// Between idle polls of a development chain that announces each block.
        const ANNOUNCED: Duration = Duration::from_secs(1);
        let Pace { busy, idle, least, .. } = self.pace;
        let is_free = self.context.is_development();
        let least = match () {
            () if is_free || self.polls.has_room() => least,
            () if self.is_sending() => idle / 2,
            () => idle,
        };
        if started.elapsed() < least {
            sleep_until(started + least).await;
        }
        if self.reader.has_more() {
            return Ok(());
        }
        let brisk = self.pace.after(self.commanded_at.max(self.reader.changed_at).elapsed());
        let pause = match self.heads {
            _ if self.is_sending() && is_free => busy,
            Heads::Live(_) => ANNOUNCED,
            // A transaction's fee may have to rise in time.
            _ if self.is_sending() => brisk.min(idle / 2),
            _ if self.reader.has_work_in_flight() && !is_free => brisk,
            _ => idle,
        };
        tokio::select! {
            command = self.commands.next() => self.command(command?),
            () = self.heads.next() => {}
            () = self.context.book.accepted.notified() => self.commanded_at = Instant::now(),
            () = sleep_until((started + pause).max(Instant::now() + busy / 2)) => {}
        }
        Ok(())
    }
}
