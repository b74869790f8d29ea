//! Transports on loopback, with the test in the place of each engine.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::time::Duration;

use bytes::Bytes;
use nitro_engine::{
    lane,
    link::{ConnectionId, LinkCommand, LinkEvent, LinkPort},
    wire::MAX_FRAME_BYTES,
};
use nitro_p2p::{Error, Options, Transport, address_of, peer_id_of};
use nitro_protocols::{Address, Network, Signer};
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::mpsc, time::timeout};

const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};
const ANY_PORT: &str = "/ip4/127.0.0.1/tcp/0";

struct Node {
    address: Address,
    transport: Transport,
    events: mpsc::UnboundedReceiver<LinkEvent>,
    commands: mpsc::UnboundedSender<LinkCommand>,
}

fn signer(key: u8) -> Signer {
    Signer::from_bytes(&[key; 32]).unwrap()
}

fn listening(at: &str) -> Options {
    Options { listen: vec![at.into()], announce: Vec::new(), network: NETWORK }
}

impl Node {
    async fn start(key: u8, options: Options) -> Result<Self, Error> {
        let (sender, lane) = lane(8192);
        let (commands, receiver) = mpsc::unbounded_channel();
        let (forward, events) = mpsc::unbounded_channel();
        let answers = commands.downgrade();
        std::thread::spawn(move || {
            while let Some(event) = lane.recv() {
                if let (LinkEvent::Remember { peer, .. }, Some(answers)) =
                    (&event, answers.upgrade())
                {
                    answers.send(LinkCommand::Remembered { peer: *peer }).ok();
                }
                forward.send(event).ok();
            }
        });
        let port = LinkPort { events: sender, commands: receiver };
        let transport = Transport::start(options, &signer(key), port).await?;
        let mut node = Self { address: signer(key).address(), transport, events, commands };
        let multiaddrs = node.transport.multiaddrs();
        if !multiaddrs.is_empty() {
            assert_eq!(node.next().await, LinkEvent::Listening { multiaddrs });
        }
        Ok(node)
    }

    async fn new(key: u8) -> Self {
        Self::start(key, listening(ANY_PORT)).await.unwrap()
    }

    fn multiaddr(&self) -> String {
        self.transport.multiaddrs()[0].clone()
    }

    async fn next(&mut self) -> LinkEvent {
        timeout(Duration::from_secs(60), self.events.recv()).await.unwrap().unwrap()
    }

    async fn connected(&mut self, expected: Address) -> ConnectionId {
        match self.next().await {
            LinkEvent::Connected { peer, connection } if peer == expected => connection,
            other => panic!("{other:?}"),
        }
    }

    fn dial(&self, other: &Self) {
        let multiaddrs = other.transport.multiaddrs();
        self.commands.send(LinkCommand::Dial { peer: other.address, multiaddrs }).unwrap();
    }

    fn send(&self, connection: ConnectionId, frame: Bytes) {
        self.commands.send(LinkCommand::Send { connection, frame }).unwrap();
    }
}

#[tokio::test]
async fn frames_of_every_size_cross_in_order_both_ways() {
    let silent = Options { listen: Vec::new(), ..listening(ANY_PORT) };
    let (mut a, mut b) = (Node::start(1, silent).await.unwrap(), Node::new(2).await);
    assert_eq!(a.transport.multiaddrs(), Vec::<String>::new());
    assert_eq!(address_of(&b.multiaddr()), Ok(b.address));
    assert_eq!(b.transport.peer_id(), peer_id_of(&signer(2)));
    a.dial(&b);
    let (at_a, at_b) = (a.connected(b.address).await, b.connected(a.address).await);

    let sizes = (1..2000).chain([MAX_FRAME_BYTES; 4]);
    let frames: Vec<Bytes> = sizes.map(|size| vec![size as u8; size].into()).collect();
    for frame in &frames {
        a.send(at_a, frame.clone());
        b.send(at_b, frame.clone());
    }
    for frame in frames {
        assert_eq!(a.next().await, LinkEvent::Frame { connection: at_a, frame: frame.clone() });
        assert_eq!(b.next().await, LinkEvent::Frame { connection: at_b, frame });
    }

    b.commands.send(LinkCommand::Close { connection: at_b }).unwrap();
    assert_eq!(a.next().await, LinkEvent::Disconnected { connection: at_a });
}

#[tokio::test]
async fn connect_returns_once_the_engine_has_the_peer_and_shares_a_connection() {
    let (mut a, b) = (Node::new(1).await, Node::new(2).await);
    let multiaddr = b.multiaddr().replace("/ip4/127.0.0.1", "/dns4/localhost");
    let typed = format!(" {multiaddr}\n");
    let calls = futures::future::join_all((0..20).map(|_| a.transport.connect(&typed))).await;
    assert_eq!(calls, vec![Ok(b.address); 20]);
    a.connected(b.address).await;
    for _ in 0..20 {
        let multiaddr = multiaddr.clone();
        assert_eq!(a.next().await, LinkEvent::Remember { peer: b.address, multiaddr });
    }
}

#[tokio::test]
async fn another_network_is_named_and_never_reaches_the_engine() {
    let mut a = Node::new(1).await;
    for (network, named) in [
        (Network { chain_id: 5, ..NETWORK }, "the chain of"),
        (Network { adjudicator: Address([9; 20]), ..NETWORK }, "the adjudicator of"),
        (Network { consensus_app: Address([9; 20]), ..NETWORK }, "the consensus app of"),
    ] {
        let mut b = Node::start(2, Options { network, ..listening(ANY_PORT) }).await.unwrap();
        let error = a.transport.connect(&b.multiaddr()).await.unwrap_err();
        assert!(matches!(&error, Error::Mismatch(text) if text.starts_with(named)), "{error}");
        assert!(a.events.try_recv().is_err() && b.events.try_recv().is_err());
    }
}

#[tokio::test]
async fn a_peer_on_another_payment_app_connects() {
    let network = Network { payment_app: Address([9; 20]), takes_claims: false, ..NETWORK };
    let mut a = Node::new(1).await;
    let b = Node::start(2, Options { network, ..listening(ANY_PORT) }).await.unwrap();
    a.transport.connect(&b.multiaddr()).await.unwrap();
    assert!(matches!(a.next().await, LinkEvent::Connected { peer, .. } if peer == b.address));
}

#[tokio::test]
async fn a_failed_connect_names_its_cause() {
    let (a, b) = (Node::new(1).await, Node::new(2).await);
    let fault =
        async |multiaddr: &str| a.transport.connect(multiaddr).await.unwrap_err().to_string();
    let impostor = b.multiaddr().replace(&b.transport.peer_id(), &peer_id_of(&signer(3)));
    let said = fault(&impostor).await;
    assert!(said.ends_with(&format!("another peer id: {}", b.transport.peer_id())), "{said}");
    assert!(fault(&a.multiaddr()).await.ends_with("is this node itself"));

    // Bound and not listening, so that nothing else can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (port, id) = (closed.local_addr().unwrap().port(), b.transport.peer_id());
    let said = fault(&format!("/ip4/127.0.0.1/tcp/{port}/p2p/{id}")).await;
    assert!(said.starts_with("cannot reach /ip4/") && said.contains("refused"), "{said}");

    a.transport.stop().await;
    assert_eq!(a.transport.connect(&b.multiaddr()).await, Err(Error::Stopped));
}

#[tokio::test]
async fn a_port_is_not_shared_and_is_free_again_after_a_stop() {
    let (mut a, b) = (Node::new(1).await, Node::new(2).await);
    let place = b.multiaddr().split("/p2p").next().unwrap().to_owned();
    let error = Node::start(3, listening(&place)).await.err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot listen on {place}")) && error.contains("in use"));

    a.dial(&b);
    let connection = a.connected(b.address).await;
    b.transport.stop().await;
    let b = Node::start(2, listening(&place)).await.unwrap();
    assert_eq!(a.next().await, LinkEvent::Disconnected { connection });
    assert_eq!(a.transport.connect(&b.multiaddr()).await, Ok(b.address));
    assert_ne!(a.connected(b.address).await, connection);
}

#[tokio::test]
async fn announced_multiaddrs_replace_the_bound_ones() {
    let announcing = |text: &str| Options { announce: vec![text.into()], ..listening(ANY_PORT) };
    let a = Node::start(1, announcing("/dns/hub.example/tcp/3005")).await.unwrap();
    let id = a.transport.peer_id();
    assert_eq!(a.transport.multiaddrs(), [format!("/dns/hub.example/tcp/3005/p2p/{id}")]);
    for wrong in [ANY_PORT, &a.multiaddr()] {
        assert!(matches!(Node::start(2, announcing(wrong)).await, Err(Error::Multiaddr(_))));
    }
}

#[tokio::test]
async fn sockets_that_stall_or_babble_delay_no_peer() {
    let (a, mut b) = (Node::new(1).await, Node::new(2).await);
    let port: u16 = b.multiaddr().split('/').nth(4).unwrap().parse().unwrap();
    let _stalled = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let mut babbling = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    babbling.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    a.dial(&b);
    b.connected(a.address).await;
}

#[tokio::test]
async fn the_transport_ends_with_its_engine() {
    let (mut a, b) = (Node::new(1).await, Node::new(2).await);
    a.dial(&b);
    let connection = a.connected(b.address).await;
    drop(b.commands);
    assert_eq!(a.next().await, LinkEvent::Disconnected { connection });
}
