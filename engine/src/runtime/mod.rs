//! Runs the core on a thread of its own. It owns that thread, the queues (lanes) that lead into it,
//! and the subscribers. It changes the node's state only through `Core::step`.

mod access;
mod debits;
mod gathering;
mod guarding;
mod handle;
mod merging;
mod notifier;
mod sales;
mod tally;
mod wallet;
mod worker;

use crate::{
    chain::{ChainPort, Wallet},
    config::Config,
    core::Core,
    figures::Cover,
    lane::lane,
    link::LinkPort,
    prelude::*,
};

pub use access::Pass;
pub use guarding::Guarding;
pub use handle::Handle;
pub use notifier::Subscription;

const QUEUED_CALLS: u32 = 8192;
/// A transport weighs a frame by its size in KiB.
const QUEUED_LINK_WEIGHT: u32 = 8192;
const QUEUED_CHAIN_INPUTS: u32 = 64;

/// The ends of the engine's queues that the chain client and the transport hold.
#[derive(Debug)]
pub struct Ports {
    pub chain: ChainPort,
    pub link: LinkPort,
}

/// A running engine. Dropping it stops the engine without waiting.
#[derive(Debug)]
pub struct Engine {
    handle: Handle,
    cover: watch::Receiver<Vec<Cover>>,
    warnings: watch::Receiver<Vec<(Address, String)>>,
    stop: crossbeam_channel::Sender<()>,
    ended: watch::Receiver<Option<Result<(), StoreError>>>,
}

impl Engine {
    /// Reads the store, which blocks, and starts the engine's thread.
    pub fn start(
        config: Config,
        signer: Signer,
        store: Box<dyn Store>,
        wallet: Arc<dyn Wallet>,
    ) -> Result<(Self, Ports), StoreError> {
        let symbols = config.symbols.clone();
        let core = Core::open(config, signer, store, rand::random(), Timestamp::now().0)?;
        let (cursor, journal) = core.chain_progress()?;
        let (jobs, job_lane) = lane(QUEUED_CALLS);
        let (events, link_lane) = lane(QUEUED_LINK_WEIGHT);
        let (inputs, chain_lane) = lane(QUEUED_CHAIN_INPUTS);
        let (to_link, link_commands) = mpsc::unbounded_channel();
        let (to_chain, chain_commands) = mpsc::unbounded_channel();
        let (stop, stop_lane) = crossbeam_channel::bounded(1);
        let (end, ended) = watch::channel(None);

        let lanes = worker::Lanes {
            stop: stop_lane,
            chain: chain_lane,
            link: link_lane,
            jobs: job_lane,
            // A lane without senders would always read as ready.
            _senders: (inputs.clone(), events.clone(), jobs.clone()),
        };
        let (new_grants, grants) = watch::channel(Default::default());
        let (new_cover, cover) = watch::channel(Vec::new());
        let worker = worker::Worker::new(core, to_link, to_chain, new_grants, new_cover)?;
        let warnings = worker.warnings();
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(move || end.send_replace(Some(worker.run(lanes))))
            .map_err(|error| StoreError::Io(format!("no thread for the engine: {error}")))?;

        let ports = Ports {
            chain: ChainPort { inputs, commands: chain_commands, cursor, journal },
            link: LinkPort { events, commands: link_commands },
        };
        Ok((
            Self {
                handle: Handle {
                    jobs,
                    wallet,
                    symbols,
                    grants,
                    till: Arc::default(),
                    new_debit: Arc::default(),
                    pass: None,
                },
                cover,
                warnings,
                stop,
                ended,
            },
            ports,
        ))
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Trouble that lies ahead, in words and by asset. It may be a second or two old.
    pub fn warnings(&self) -> watch::Receiver<Vec<(Address, String)>> {
        self.warnings.clone()
    }

    /// How well each guardian covers the node. Amounts and lags may be a second or two old.
    pub fn cover(&self) -> watch::Receiver<Vec<Cover>> {
        self.cover.clone()
    }

    /// Stops intake, answers what is queued, commits, tells the subscribers and closes the store.
    pub async fn stop(&self) -> Result<(), StoreError> {
        // A full or closed queue means that the engine is stopping already.
        self.stop.try_send(()).ok();
        self.ended().await
    }

    /// Waits until the engine has ended: after [`Engine::stop`], or because its store failed.
    pub async fn ended(&self) -> Result<(), StoreError> {
        let mut ended = self.ended.clone();
        let result = ended.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        result.unwrap_or_else(|| Err(StoreError::Io("the engine's thread panicked".into())))
    }
}
