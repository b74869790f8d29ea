//! Runs a guardian on a thread of its own. It owns that thread, and gives the chain client and the
//! transport the same ports as a node's engine does.

use super::{Ports, QUEUED_CHAIN_INPUTS, QUEUED_LINK_WEIGHT};
use crate::{
    chain::{ChainCommand, ChainInput, ChainPort, Ledgers},
    guardian::{Census, Guardian, Input},
    lane::{LaneReceiver, lane},
    link::{LinkCommand, LinkEvent, LinkPort},
    prelude::*,
};

/// In KiB. Checking this many signatures keeps the chain's news waiting for well under a second.
const LINK_WEIGHT_PER_BATCH: u32 = 512;

/// A running guardian. Dropping it stops the guardian without waiting.
#[derive(Debug)]
pub struct Guarding {
    stop: crossbeam_channel::Sender<()>,
    ended: watch::Receiver<Option<Result<(), StoreError>>>,
    census: watch::Receiver<Census>,
}

impl Guarding {
    /// Takes the first step, which blocks, and starts the thread.
    pub fn start(guardian: Guardian) -> Result<(Self, Ports), StoreError> {
        let journal = guardian.journal()?;
        let ((events, link), (inputs, chain)) =
            (lane(QUEUED_LINK_WEIGHT), lane(QUEUED_CHAIN_INPUTS));
        let (to_link, link_commands) = mpsc::unbounded_channel();
        let (to_chain, chain_commands) = mpsc::unbounded_channel();
        let (stop, stopped) = crossbeam_channel::bounded(1);
        let ((end, ended), (counted, census)) =
            (watch::channel(None), watch::channel(Census::default()));
        let mut worker = Worker { guardian, chain, link, to_chain, to_link, counted };
        worker.step()?;
        // A lane without senders would always read as ready.
        let senders = (inputs.clone(), events.clone());
        let run = move || {
            let result = worker.run(&stopped);
            drop(senders);
            end.send_replace(Some(result));
        };
        (std::thread::Builder::new().name("guardian".into()).spawn(run))
            .map_err(|error| StoreError::Io(format!("no thread for the guardian: {error}")))?;
        let ports = Ports {
            chain: ChainPort { inputs, commands: chain_commands, cursor: None, journal },
            link: LinkPort { events, commands: link_commands },
        };
        Ok((Self { stop, ended, census }, ports))
    }

    pub fn census(&self) -> watch::Receiver<Census> {
        self.census.clone()
    }

    /// Returns once the store is closed.
    pub async fn stop(&self) -> Result<(), StoreError> {
        // A full or closed queue means that the guardian is stopping already.
        self.stop.try_send(()).ok();
        let mut ended = self.ended.clone();
        let result = ended.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        result.unwrap_or_else(|| Err(StoreError::Io("the guardian's thread panicked".into())))
    }
}

struct Worker {
    guardian: Guardian,
    chain: LaneReceiver<ChainInput>,
    link: LaneReceiver<LinkEvent>,
    to_chain: mpsc::UnboundedSender<ChainCommand>,
    to_link: mpsc::UnboundedSender<LinkCommand>,
    counted: watch::Sender<Census>,
}

impl Worker {
    fn run(mut self, stopped: &crossbeam_channel::Receiver<()>) -> Result<(), StoreError> {
        while stopped.try_recv() == Err(crossbeam_channel::TryRecvError::Empty) {
            if let Err(error) = self.step() {
                // Dropping sled after a failed write hangs.
                std::mem::forget(self.guardian);
                return Err(error);
            }
            let mut select = crossbeam_channel::Select::new();
            select.recv(stopped);
            self.chain.watch(&mut select);
            self.link.watch(&mut select);
            select.ready();
        }
        Ok(())
    }

    /// A failed send here means only that the other end has stopped.
    fn step(&mut self) -> Result<(), StoreError> {
        let (mut inputs, mut questions) = (Vec::new(), Vec::new());
        for input in self.chain.take(u32::MAX) {
            if let ChainInput::SaveJournal { journal, .. } = &input {
                inputs.push(Input::Journal(journal.clone()));
            }
            match input {
                ChainInput::Event(event) => inputs.push(Input::Chain(event)),
                question => questions.push(question),
            }
        }
        inputs.extend(self.link.take(LINK_WEIGHT_PER_BATCH).into_iter().map(Input::Link));
        let effects = self.guardian.step(Timestamp::now().0, inputs)?;
        self.counted.send_replace(self.guardian.census());
        effects.chain.into_iter().for_each(|command| _ = self.to_chain.send(command));
        effects.link.into_iter().for_each(|command| _ = self.to_link.send(command));
        for question in questions {
            match question {
                ChainInput::Interest { channels, reply } => {
                    _ = reply.send(self.guardian.interest(&channels));
                }
                ChainInput::Live { reply } => _ = reply.send(self.guardian.live_channels()),
                ChainInput::Kept { reply } => _ = reply.send(self.guardian.channels()),
                // A guardian leaves no ledger, so the client keeps only its least reserve.
                ChainInput::Ledgers { reply } => _ = reply.send(Ledgers::default()),
                ChainInput::SaveJournal { reply, .. } => _ = reply.send(()),
                ChainInput::Event(_) => {}
            }
        }
        Ok(())
    }
}
