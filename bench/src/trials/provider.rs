//! What an idle chain client asks of its provider, and how long it takes to start under a limit.
//!
//! The real client reads anvil, which is given each chain's id. Its timers are all multiples of the
//! time between polls, so that is shortened and the count is scaled to a day.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

use jsonrpsee::{
    core::{ClientError, client::ClientT},
    http_client::HttpClient,
    types::ErrorObject,
};
use nitro_chain::{
    chains::{self, Chain},
    evm::{self, DEFAULT_POLL, Transport, Usage},
};
use nitro_engine::{
    chain::{ChainCommand, ChainEvent, ChainInput, ChainPort, LiveChannel},
    lane,
};
use nitro_protocols::keccak;
use tokio::sync::{mpsc, watch};

use crate::{
    args::Effort,
    nodes::Testbed,
    prelude::*,
    report::{grouped, time},
};

const HUB_LEDGERS: u64 = 2000;
const REQUESTS_PER_SECOND: usize = 15;

/// Counts requests on their way to anvil.
struct Meter {
    anvil: HttpClient,
    chain_id: u64,
    /// When the last second's requests were served, if their rate is limited.
    served: Option<Mutex<VecDeque<Instant>>>,
    /// The usage before each poll, and then the usage so far.
    usage: watch::Sender<Vec<Usage>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait::async_trait]
impl Transport for Meter {
    async fn request(&self, method: &str, params: &[Value]) -> Result<Value, ClientError> {
        if let Some(mut served) = self.served.as_ref().map(lock) {
            served.retain(|at| at.elapsed() < Duration::from_secs(1));
            if served.len() >= REQUESTS_PER_SECOND {
                return Err(ErrorObject::owned(-32005, "over capacity", None::<()>).into());
            }
            served.push_back(Instant::now());
        }
        let is_poll = method == "eth_getBlockByNumber" && params.first() == Some(&json!("latest"));
        self.usage.send_modify(|usage| {
            usage.extend(usage.last().copied().filter(|_| is_poll));
            usage.last_mut().into_iter().for_each(|usage| usage.add(method, 1));
        });
        if is_poll {
            // A public chain has a new block at every poll.
            self.anvil.request::<Value, &[Value]>("evm_mine", &[]).await?;
        }
        match method {
            "eth_chainId" => Ok(json!(format!("{:#x}", self.chain_id))),
            _ => self.anvil.request(method, params).await,
        }
    }
}

/// A client whose engine has idle ledgers. Dropping it stops both.
struct IdleClient {
    meter: Arc<Meter>,
    /// Whether the client has reported every ledger and has read the newest block.
    is_ready: watch::Receiver<bool>,
    _commands: mpsc::UnboundedSender<ChainCommand>,
}

impl IdleClient {
    async fn start(testbed: &Testbed, chain: Chain, ledgers: u64, poll: Duration) -> Result<Self> {
        let meter = Arc::new(Meter {
            anvil: HttpClient::builder().build(testbed.anvil.http_url())?,
            chain_id: chain.id,
            served: (poll == DEFAULT_POLL).then(Mutex::default),
            usage: watch::Sender::new(vec![Usage::default()]),
        });
        let Network { adjudicator, consensus_app, payment_app, .. } = testbed.network;
        let mut options =
            evm::Options::new(testbed.anvil.http_url(), adjudicator, consensus_app, payment_app);
        (options.transport, options.poll) = (Some(meter.clone() as _), poll);
        let client = evm::Client::connect(options, Anvil::key(0)).await?;

        let ((inputs, lane), (commands, queue)) = (lane(64), mpsc::unbounded_channel());
        let ids = (0..ledgers).map(|number| ChannelId(keccak(&number.to_be_bytes()).0));
        let live: Vec<_> =
            ids.map(|channel| LiveChannel { channel, ..Default::default() }).collect();
        for &LiveChannel { channel, .. } in &live {
            commands.send(ChainCommand::Read { channel, asset: Address::ZERO })?;
        }
        let (ready, is_ready) = watch::channel(false);
        std::thread::spawn(move || {
            let mut unread = live.len();
            while let Some(input) = lane.recv() {
                match input {
                    ChainInput::Event(ChainEvent::Update(update)) => {
                        unread = unread.saturating_sub(update.reports.len());
                        ready.send_replace(unread == 0 && update.as_of != 0);
                    }
                    ChainInput::Event(_) => {}
                    ChainInput::Live { reply } => drop(reply.send(live.clone())),
                    ChainInput::Kept { reply } => drop(reply.send(Vec::new())),
                    ChainInput::Interest { reply, .. } => drop(reply.send(Vec::new())),
                    ChainInput::Ledgers { reply } => drop(reply.send(Default::default())),
                    ChainInput::SaveJournal { reply, .. } => _ = reply.send(()),
                }
            }
        });
        let port = ChainPort { inputs, commands: queue, cursor: None, journal: Default::default() };
        tokio::spawn(client.run(port));
        Ok(Self { meter, is_ready, _commands: commands })
    }

    async fn until_ready(&mut self) -> Result<()> {
        let ready =
            tokio::time::timeout(10 * DEFAULT_POLL, self.is_ready.wait_for(|is_ready| *is_ready));
        ready.await.context("the chain client did not catch up")??;
        Ok(())
    }
}

/// One row of the table.
async fn day(testbed: &Testbed, chain: Chain, ledgers: u64, effort: Effort) -> Result<Vec<String>> {
    let (polls, millis) = if effort.is_brief { (2, 50) } else { (40, 500) };
    let mut client =
        IdleClient::start(testbed, chain, ledgers, Duration::from_millis(millis)).await?;
    client.until_ready().await?;
    let mut usage = client.meter.usage.subscribe();
    let first = usage.borrow().len() - 1;
    let usage = usage.wait_for(|usage| usage.len() > first + polls + 1).await?;
    let polls_per_day = 24.0 * 3600.0 / DEFAULT_POLL.as_secs_f64();
    let daily = |count: fn(&Usage) -> u64| {
        grouped(
            (count(&usage[first + polls]) - count(&usage[first])) as f64 * polls_per_day
                / polls as f64,
        )
    };
    Ok(vec![
        chain.name.into(),
        grouped(ledgers as f64),
        daily(|it| it.requests),
        daily(|it| it.credits),
    ])
}

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let (base, ledgers) = (chains::of(8453), effort.size(HUB_LEDGERS));
    let mut rows = try_join_all(chains::PUBLIC.map(|chain| day(testbed, chain, 1, effort))).await?;
    rows.push(day(testbed, base, ledgers, effort).await?);

    let started = Instant::now();
    IdleClient::start(testbed, base, ledgers, DEFAULT_POLL).await?.until_ready().await?;
    let headings = ["PROVIDER, IDLE ON", "LEDGERS", "REQUESTS A DAY", "CREDITS A DAY"];
    Ok(format!(
        "{}\n\nA request for logs counts as 255 credits and any other as 80, as at Infura.\n\
         At {REQUESTS_PER_SECOND} requests a second, the client read {} ledgers in {} from its start.",
        table([headings.map(String::from).into()].into_iter().chain(rows)),
        grouped(ledgers as f64),
        time(started.elapsed()),
    ))
}
