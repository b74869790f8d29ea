//! A buyer, nginx, a paywall, an upstream and a seller, each of which can be broken and mended.

use tokio::{
    io::{AsyncReadExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use super::{PER_BYTE, PER_REQUEST, Victim, tap::Tap};
use crate::{
    harness::*,
    paywall::{
        market::*,
        nginx::{Nginx, Port},
        web::Server,
    },
};

pub struct Shop {
    pub market: Market,
    pub tap: Tap,
    pub nginx: Nginx,
    paywall: Paywall,
    flags: Vec<String>,
    /// The head of each request that reaches the upstream. The test answers on the socket.
    requests: mpsc::UnboundedReceiver<(String, TcpStream)>,
    _ports: [Port; 2],
}

async fn upstream() -> (Server, mpsc::UnboundedReceiver<(String, TcpStream)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (hand_over, requests) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            let hand_over = hand_over.clone();
            tokio::spawn(async move {
                let (mut socket, mut head) = (BufReader::new(socket), String::new());
                while !head.ends_with("\r\n\r\n") {
                    head.push(socket.read_u8().await.ok()?.into());
                }
                hand_over.send((head, socket.into_inner())).ok()
            });
        }
    });
    (Server { url, seen: Default::default() }, requests)
}

async fn start_paywall(market: &Market, flags: &[String]) -> Paywall {
    market.paywall(&flags.iter().map(String::as_str).collect::<Vec<_>>()).await
}

impl Shop {
    pub async fn open() -> Self {
        let (mut market, [rpc, listen, front]) =
            (Market::open(&[]).await, [(); 3].map(|()| Port::reserve()));
        market.bob.stop().await;
        market.bob.env.insert("NITRO_RPC_ADDR", rpc.address());
        market.bob.start().await;
        let (tap, requests) = (Tap::before(rpc.address()).await, upstream().await);
        market.upstream = requests.0;
        let flags = format!(
            "--rpc-url {} --listen {} --realm {} \
            --price /flat/*={PER_REQUEST} --price /metered/*={PER_REQUEST}+{PER_BYTE}/byte",
            tap.url,
            listen.address(),
            front.address(),
        );
        let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        let paywall = start_paywall(&market, &flags).await;
        let nginx = Nginx::start(front, &paywall.url, "").await;
        Self { market, tap, nginx, paywall, flags, requests: requests.1, _ports: [rpc, listen] }
    }

    /// The upstream's end of the request for `path`. Earlier ones were given up.
    pub async fn request(&mut self, path: &str) -> TcpStream {
        loop {
            let (head, socket) = within(path, self.requests.recv()).await.unwrap();
            if head.starts_with(&format!("GET {path} ")) {
                return socket;
            }
        }
    }

    /// What the seller's node has charged so far.
    pub async fn charged(&self) -> i128 {
        let channels = channels(&self.market.bob).await;
        channels.iter().map(|channel| int(channel.prepaid) - int(channel.credit)).sum()
    }

    /// `fetch` and the upstream last for one request, which breaks them itself.
    pub async fn kill(&mut self, victim: Victim) {
        match victim {
            Victim::Fetch | Victim::Upstream => {}
            Victim::BuyersNode => self.market.alice.kill().await,
            Victim::Proxy => self.nginx.kill().await,
            Victim::Paywall => self.paywall.process.kill().await.unwrap(),
            Victim::SellersLink => self.tap.cut(),
            Victim::SellersNode => {
                self.market.bob.kill().await;
                self.tap.cut();
            }
        }
    }

    pub async fn mend(&mut self, victim: Victim) {
        match victim {
            Victim::Fetch | Victim::Upstream => {}
            Victim::BuyersNode => self.market.alice.start().await,
            Victim::Proxy => self.nginx.start_again().await,
            Victim::Paywall => self.paywall = start_paywall(&self.market, &self.flags).await,
            Victim::SellersLink | Victim::SellersNode => {
                if victim == Victim::SellersNode {
                    self.market.bob.start().await;
                }
                self.tap.mend().await;
                let url = format!("{}/flat/", self.nginx.url());
                until("sales", || self.market.browser.get(&url), |it| it.status == 402).await;
            }
        }
    }
}
