//! The client's loop: read, tell the engine, send, wait.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jsonrpsee::core::client::Subscription;
use nitro_engine::{
    Stopped,
    chain::{ChainCommand, ChainEvent, ChainPort},
};
use nitro_protocols::{Address, Amount};
use serde::de::IgnoredAny;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Context,
    eth::Header,
    port::{Commands, Engine, Interrupt},
    provider::Fault,
    reader::{Reader, View},
    sender::Sender,
    wallet::reserve::{cost, least_gas},
};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);
/// Without a complete reading for this long, health says that the client is behind.
const BEHIND_AFTER_SECONDS: u64 = 30;

/// How often the client asks.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    /// Between polls while a transaction is in flight.
    busy: Duration,
    idle: Duration,
    /// Between idle polls while the provider announces each block.
    announced: Duration,
    /// The least time between polls, however fast blocks and commands come.
    least: Duration,
    /// Between tries of what failed, and between readings of the gas balance.
    pub retry: Duration,
}

impl Pace {
    fn of(context: &Context) -> Self {
        let millis = if context.is_development() {
            [50, 250, 1000, 0, 1000]
        } else {
            [1000, 4000, 12_000, 1000, 15_000]
        };
        let [busy, idle, announced, least, retry] = millis.map(Duration::from_millis);
        Self { busy, idle, announced, least, retry }
    }
}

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
        heads: Heads::Untried,
        gas_read_at: None,
        read_at,
    };
    // Runs beside the loop, so that a request that hangs delays neither health nor the end.
    let watchdog = async {
        while !commands.is_closed() {
            let lag = last_read.borrow().elapsed().as_secs();
            context.health.send_if_modified(|health| {
                health.caught_up &= lag < BEHIND_AFTER_SECONDS;
                std::mem::replace(&mut health.lag_seconds, lag) != lag
            });
            sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        _ = driver.run() => {}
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
    read_at: watch::Sender<Instant>,
}

impl Driver<'_> {
    async fn run(mut self) -> Result<(), Stopped> {
        let mut failures = 0u32;
        loop {
            let started = Instant::now();
            let view = match self.read(failures > 0).await {
                Ok(view) => view,
                Err(Interrupt::Stopped(stopped)) => return Err(stopped),
                Err(Interrupt::Provider(fault)) => {
                    failures = failures.saturating_add(1);
                    self.back_off(failures, &fault).await?;
                    continue;
                }
            };
            if std::mem::take(&mut failures) > 1 {
                tracing::info!(head = view.head.number, "reading the chain again");
            }
            self.read_at.send_replace(started);
            let fault = match self.send(&view).await {
                Ok(()) => None,
                Err(Interrupt::Stopped(stopped)) => return Err(stopped),
                Err(Interrupt::Provider(fault)) => Some(fault),
            };
            self.report(&view, fault).await;
            self.wait(started).await?;
        }
    }

    async fn read(&mut self, after_failure: bool) -> Result<View, Interrupt> {
        let Context { provider, network, .. } = self.context;
        // Another chain may answer at the same URL by now.
        if after_failure || matches!(self.heads, Heads::Untried) {
            let (found, ours) = (provider.chain_id().await?, network.chain_id);
            if found != ours {
                Err(Fault::Refused(format!("the provider is on chain {found}, not {ours}")))?;
            }
            if !matches!(self.heads, Heads::Live(_)) {
                self.heads = provider.new_heads().await.map_or(Heads::Unavailable, Heads::Live);
            }
        }
        self.take_commands();
        self.reader.read(&self.engine, &|channel| self.sender.has_want(channel)).await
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
        match command {
            ChainCommand::Read { channel, asset } => self.reader.want_report(channel, asset),
            ChainCommand::Want { channel, call, deadline } => {
                self.sender.want(channel, *call, deadline);
            }
            ChainCommand::Drop { channel } => self.sender.drop_want(channel),
            ChainCommand::Recall { channel } => self.sender.recall(channel),
        }
    }

    /// One failure is tried again at once: a reorganisation or a cut connection is no outage.
    async fn back_off(&mut self, failures: u32, fault: &Fault) -> Result<(), Stopped> {
        if failures == 1 {
            tracing::debug!(%fault, "reading the chain again at once");
            return Ok(());
        }
        let problem = format!("cannot read the chain from {}: {fault}", self.context.provider);
        if failures == 2 {
            tracing::warn!("{problem}");
            self.engine.tell(ChainEvent::Lost).await?;
        }
        self.context.health.send_modify(|health| {
            health.caught_up = false;
            health.problems = vec![problem];
        });
        sleep((self.pace.busy * (1 << failures.min(8)) / 4).min(LONGEST_BACK_OFF)).await;
        Ok(())
    }

    async fn report(&mut self, view: &View, fault: Option<Fault>) {
        let gas = self.read_gas(&view.head).await;
        let mut health = self.context.health.borrow().clone();
        if let Some((balance, needed)) = gas {
            (health.gas_balance, health.short_of_gas) = (balance, balance < needed);
        }
        let account = self.context.account.address();
        let short = health.short_of_gas.then(|| {
            format!("short of gas: {account} could not pay for a dispute of every ledger at today's fees")
        });
        let unsent = fault.map(|fault| format!("cannot send transactions: {fault}"));
        let problems = short.into_iter().chain(unsent);
        let problems = problems.chain(self.reader.problems()).chain(self.sender.problems());
        let problems: Vec<_> = problems.collect();
        for problem in problems.iter().filter(|problem| !health.problems.contains(problem)) {
            tracing::warn!("{problem}");
        }
        let lag_seconds = self.read_at.borrow().elapsed().as_secs();
        let (caught_up, head, lag_blocks) = (true, view.head.number, 0);
        let now = crate::Health { caught_up, head, lag_blocks, lag_seconds, problems, ..health };
        self.context.health.send_if_modified(|old| std::mem::replace(old, now) != *old);
    }

    /// The gas balance and what a dispute of every ledger would cost, when it is time to ask again.
    async fn read_gas(&mut self, head: &Header) -> Option<(Amount, Amount)> {
        if self.gas_read_at.is_some_and(|at| at.elapsed() < self.pace.retry) {
            return None;
        }
        let Context { provider, account, max_fee_per_gas, .. } = self.context;
        let balance = provider.balance(Address::ZERO, account.address(), head.at());
        let (balance, price) = tokio::try_join!(balance, provider.gas_price()).ok()?;
        self.gas_read_at = Some(Instant::now());
        let gas = least_gas(&self.engine.ledgers().await.ok()?.guarantees);
        Some((balance, cost(gas, price.min(*max_fee_per_gas))))
    }

    async fn wait(&mut self, started: Instant) -> Result<(), Stopped> {
        let Pace { busy, idle, announced, least, .. } = self.pace;
        if started.elapsed() < least {
            sleep_until(started + least).await;
        }
        if self.reader.is_asked() {
            return Ok(());
        }
        let pause = match self.heads {
            _ if self.sender.is_busy() || self.own.as_ref().is_some_and(Sender::is_busy) => busy,
            Heads::Live(_) => announced,
            _ => idle,
        };
        tokio::select! {
            command = self.commands.next() => self.command(command?),
            () = self.heads.next() => {}
            () = self.context.book.accepted.notified() => {}
            () = sleep(pause - least) => {}
        }
        Ok(())
    }
}
