//! A peer that says whatever the test tells it to, over the real transport.

use nitro_engine::{Arrival, Config, Delivery, Verdict, lane, link::LinkPort};
use nitro_p2p::{Options, Transport};
use nitro_protocols::{Hash, Message, Signer, keccak};
use nitro_store::{Batch, MemoryStore, Store};
use tokio::sync::{mpsc, watch};

use crate::harness::*;

/// Everything that the node has told a puppet.
#[derive(Debug, Default)]
struct Heard {
    messages: Vec<Message>,
    /// On the puppet's own messages.
    verdicts: Vec<(Message, Verdict)>,
}

/// It has one peer, and takes each of that peer's messages without acting on it.
pub struct Puppet {
    pub key: Signer,
    pub address: Address,
    /// The node.
    pub peer: Address,
    outgoing: mpsc::UnboundedSender<Message>,
    heard: watch::Receiver<Heard>,
    _transport: Transport,
}

impl Puppet {
    pub async fn meet(net: &Net, name: &str, node: &Node) -> Self {
        let key = Signer::from_bytes(&keccak(name.as_bytes()).0).unwrap();
        let (events, event_lane) = lane(1024);
        let (link, commands) = mpsc::unbounded_channel();
        let (forward, mut incoming) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            while event_lane.recv().is_some_and(|event| forward.send(event).is_ok()) {}
        });

        let (outgoing, mut orders) = mpsc::unbounded_channel();
        let (tell, heard) = watch::channel(Heard::default());
        let (peer, mut store) = (node.address, MemoryStore::default());
        let now = || Timestamp::now().0;
        let config = Config::new(net.network);
        let mut delivery = Delivery::restore(&config, key.clone(), &store, [0; 32], now()).unwrap();
        delivery.want(peer, &[]);
        tokio::spawn(async move {
            loop {
                let pause = delivery.deadline().map_or(1000, |at| at.saturating_sub(now()));
                tokio::select! {
                    order = orders.recv() => match order {
                        Some(message) => delivery.send(peer, message),
                        None => return,
                    },
                    Some(event) = incoming.recv() => {
                        for arrival in delivery.handle(now(), event) {
                            tell.send_modify(|heard| heard.note(arrival, &mut delivery));
                        }
                    }
                    () = tokio::time::sleep(std::time::Duration::from_millis(pause)) => {}
                }
                let mut batch = Batch::default();
                for command in delivery.flush(now(), &store, &mut batch).unwrap() {
                    link.send(command).ok();
                }
                store.commit(batch).unwrap();
            }
        });

        let listen = vec!["/ip4/127.0.0.1/tcp/0".into()];
        let options = Options { listen, announce: Vec::new(), network: net.network };
        let transport = Transport::start(options, &key, LinkPort { events, commands }).await;
        let transport = transport.unwrap();
        transport.connect(node.multiaddr()).await.unwrap();
        Self { address: key.address(), key, peer, outgoing, heard, _transport: transport }
    }

    pub fn send(&self, message: Message) {
        self.outgoing.send(message).unwrap();
    }

    /// Sends a message, and waits for the node's verdict on it.
    pub async fn ask(&self, message: Message) -> Verdict {
        self.send(message.clone());
        let verdict = |heard: &Heard| {
            heard.verdicts.iter().find(|(sent, _)| *sent == message).map(|(_, it)| it.clone())
        };
        self.until("verdict", verdict).await
    }

    /// Sends a message, and holds that the node refuses it for this cause.
    pub async fn is_refused(&self, message: Message, cause: &str) {
        let verdict = self.ask(message).await;
        assert!(
            matches!(&verdict, Verdict::Refused(why) if why.contains(cause)),
            "{cause}: {verdict:?}"
        );
    }

    /// Returns once the node has handled all that was sent, and all its answers are here.
    pub async fn sync(&self) {
        // The first verdict may overtake the messages that were committed with it.
        for _ in 0..2 {
            self.ask(Message::CloseRequest { channel: ChannelId(rand::random()) }).await;
        }
    }

    /// Waits for a message from the node that `pick` takes.
    pub async fn hear<T>(&self, what: &str, pick: impl Fn(&Message) -> Option<T>) -> T {
        self.until(what, |heard| heard.messages.iter().find_map(&pick)).await
    }

    /// Waits for the node's signature on a state hash, in any message.
    pub async fn signature_on(&self, hash: Hash) -> Signature {
        self.until("signature", |heard| heard.signature(self.peer, hash)).await
    }

    /// Holds that nothing sent so far has made the node show us its signature on a state hash.
    pub async fn got_no_signature_on(&self, hash: Hash) {
        self.sync().await;
        assert_eq!(self.heard.borrow().signature(self.peer, hash), None, "the node signed");
    }

    async fn until<T>(&self, what: &str, find: impl Fn(&Heard) -> Option<T>) -> T {
        let mut heard = self.heard.clone();
        let found = tokio::time::timeout(PATIENCE, heard.wait_for(|heard| find(heard).is_some()));
        let found = found.await.ok().and_then(|heard| find(&heard.unwrap()));
        found.unwrap_or_else(|| panic!("no {what} in {:?}", *self.heard.borrow()))
    }
}

impl Heard {
    fn signature(&self, by: Address, hash: Hash) -> Option<Signature> {
        let mut signatures = self.messages.iter().flat_map(|message| match message {
            Message::Propose { state, .. } | Message::Signatures { state, .. } => {
                state.signatures.iter().map(|(_, signature)| *signature).collect()
            }
            Message::Update(update) => vec![update.signature],
            Message::Countersign { signature, .. } => vec![*signature],
            _ => Vec::new(),
        });
        signatures.find(|signature| signature.recover(hash) == Some(by))
    }

    fn note(&mut self, arrival: Arrival, delivery: &mut Delivery) {
        match arrival {
            Arrival::Message { ticket, message } => {
                delivery.acknowledge(ticket, Verdict::Taken);
                self.messages.push(message);
            }
            Arrival::Query { .. } | Arrival::Finding { .. } => {}
            Arrival::Answer { message, verdict, .. } => self.verdicts.push((message, verdict)),
        }
    }
}
