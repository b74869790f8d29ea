//! A wallet, whose node runs only while it is needed.

use std::{fs, path::PathBuf, process::Stdio};

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::{
    market::{Paywall, channels, sold},
    web::Server,
};
use crate::harness::*;

const README: &str = include_str!("../../../../README.md");
const DOLLAR: u64 = 1_000_000;
const COIN: u64 = 1_000_000_000_000_000_000;

/// A hub, and a seller who takes USDC over channels and by x402.
struct Street {
    net: Net,
    usdc: Address,
    hub: Node,
    seller: Node,
    upstream: Server,
    paywall: Paywall,
}

/// Dropping it stops its node.
struct Wallet {
    home: TempDir,
    address: Address,
    env: Vec<(&'static str, String)>,
}

impl Street {
    async fn open() -> Self {
        let net = Net::start().await;
        let usdc = net.token().await;
        let lends = format!("{usdc}:100usdc");
        let hub = net.node("hub", &["--max-deposit", &lends]).await;
        let (seller, upstream) = tokio::join!(net.node("seller", &[]), Server::upstream());
        seller.open_ledger(&hub, usdc, 0, 100 * DOLLAR).await;
        let paywall = Paywall::start(&seller, &upstream, &["--price", "/*=0.01usdc"]).await;
        Self { net, usdc, hub, seller, upstream, paywall }
    }

    /// Runs the README's `wallet create`, and sends 8 USDC and some gas when it asks for money.
    async fn wallet(&self, env: &[(&'static str, &str)]) -> Wallet {
        let given = [
            ("CHAIN_URL", self.net.anvil.ws_url()),
            ("HUB", self.hub.multiaddr().into()),
            ("URL", self.paywall.at("/")),
            ("NITRO_ALLOW_TOKEN", self.usdc.to_string()),
            ("NITRO_CONFIRMATIONS", "0".into()),
        ];
        let env =
            given.into_iter().chain(env.iter().map(|(name, it)| (*name, (*it).into()))).collect();
        let mut wallet = Wallet { home: tempfile::tempdir().unwrap(), address: ETH, env };
        let (line, shown) = (readme_line("nitro wallet create"), wallet.home.path().join("shown"));
        let mut create = wallet.shell(&format!("{line} --yes"));
        let create =
            create.stdout(fs::File::create(&shown).unwrap()).stderr(Stdio::piped()).spawn();
        let read = async || fs::read_to_string(&shown).unwrap();
        let asked = until("the address", read, |text| text.contains("on chain 31337.")).await;
        wallet.address = wallet.run("key address").await.ok().parse().unwrap();
        assert!(asked.contains("Send 5 USDC and 0.0") && asked.contains('█'), "{asked}");
        assert!(asked.contains(&format!("ETH to {}", wallet.address)), "{asked}");
        self.net.anvil.mint(self.usdc, wallet.address, (8 * DOLLAR).into()).await.unwrap();
        self.net.anvil.set_balance(wallet.address, COIN.into()).await.unwrap();
        Ran::from(within("the wallet", create.unwrap().wait_with_output()).await.unwrap()).ok();
        assert!(read().await.contains("The wallet can pay 5 USDC"));
        wallet
    }

    async fn dollars(&self, owner: Address) -> i128 {
        int(self.net.anvil.balance(self.usdc, owner).await.unwrap())
    }
}

fn readme_line(start: &str) -> &'static str {
    README.lines().find(|line| line.starts_with(start)).unwrap().split(" #").next().unwrap()
}

impl Wallet {
    fn dir(&self) -> PathBuf {
        self.home.path().join(".nitro")
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = isolated("sh");
        let line = line.replacen("nitro", concat!("exec ", env!("CARGO_BIN_EXE_nitro")), 1);
        command.args(["-c", &line]).env("HOME", self.home.path()).envs(self.env.clone());
        command
    }

    async fn run(&self, words: &str) -> Ran {
        Ran::of(&mut self.shell(&format!("nitro {words}"))).await
    }

    async fn fetch(&self) -> Ran {
        Ran::of(&mut self.shell(readme_line("nitro fetch \"$URL\""))).await
    }

    fn pid(&self) -> i32 {
        fs::read_to_string(self.dir().join("node.pid")).unwrap().trim().parse().unwrap()
    }

    fn is_running(&self) -> bool {
        self.dir().join("rpc.url").exists()
    }
}

impl Drop for Wallet {
    fn drop(&mut self) {
        self.shell("nitro stop").as_std_mut().status().unwrap();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.dir().join("node.log")).unwrap_or_default());
        }
    }
}

#[tokio::test]
async fn the_readme_s_wallet_pays_with_no_node_running_and_leaves_with_everything() {
    let street = Street::open().await;
    let wallet = street.wallet(&[]).await;
    let again = Ran::of(&mut wallet.shell(readme_line("nitro wallet create"))).await;
    assert!(again.stderr.contains("joined a hub already"), "{again:?}");

    wallet.run("stop").await.ok();
    assert!(!wallet.is_running());
    for fetched in join_all((0..8).map(|_| wallet.fetch())).await {
        assert_eq!(fetched.ok(), "hello");
    }
    let killed = wallet.pid();
    kill_process(Pid::from_raw(killed).unwrap(), Signal::KILL).unwrap();
    assert_eq!(wallet.fetch().await.ok(), "hello");
    assert_ne!(wallet.pid(), killed);
    assert_eq!(
        (sold(&street.seller).await, channels(&street.seller).await.len()),
        (vec![10_000; 9], 1)
    );

    wallet.run("stop").await.ok();
    wallet.run("ledger deposit 1usdc").await.ok();
    wallet.run("stop").await.ok();
    wallet.run("doctor").await.ok();
    let owner = Address([7; 20]);
    let shown = wallet.run(&format!("wallet leave {owner}")).await.ok();
    assert!(shown.starts_with("Sent 7.91 USDC"), "{shown}");
    assert_eq!([street.dollars(owner).await, street.dollars(wallet.address).await], [7_910_000, 0]);
    let anvil = &street.net.anvil;
    let [sent, left] =
        [owner, wallet.address].map(async |it| int(anvil.balance(ETH, it).await.unwrap()));
    let (sent, left, gas) =
        (sent.await, left.await, int(anvil.fees_paid(wallet.address).await.unwrap()));
    assert!(sent + left + gas == i128::from(COIN) && left < gas, "{sent}, {left}, {gas}");
    wallet.run(&format!("wallet leave {owner}")).await.ok();
}

#[tokio::test]
async fn an_idle_node_stops_but_not_in_a_dispute_and_a_start_names_what_it_lacks() {
    let street = Street::open().await;
    let env = [("NITRO_STOP_WHEN_IDLE", "1s"), ("NITRO_KEY_PASSPHRASE", "open sesame")];
    let mut wallet = street.wallet(&env).await;
    let has_stopped = |wallet: &Wallet| std::future::ready(!wallet.is_running());
    until("the idle stop", || has_stopped(&wallet), |it| *it).await;
    wallet.env.pop();
    wallet.fetch().await.fails_with("passphrase");
    wallet.env.push(("NITRO_KEY_PASSPHRASE", "open barley".into()));
    wallet.fetch().await.fails_with("did not start");
    wallet.env.push(("NITRO_KEY_PASSPHRASE", "open sesame".into()));
    assert_eq!(wallet.fetch().await.ok(), "hello");

    // No command runs from here on, so only a node that has stayed up can finish the dispute.
    wallet.run("ledger close --force --no-wait").await.ok();
    let (net, hub) = (&street.net, &street.hub);
    let paid_out = async || {
        net.pass_deadlines(hub).await;
        street.dollars(wallet.address).await
    };
    until("the payout", paid_out, |held| *held > i128::from(7 * DOLLAR)).await;
    until("the idle stop", || has_stopped(&wallet), |it| *it).await;
}

#[tokio::test]
async fn a_seller_that_no_channel_reaches_is_paid_from_the_wallet_within_the_budget() {
    let street = Street::open().await;
    let (wallet, stranger) = tokio::join!(street.wallet(&[]), street.net.node("stranger", &[]));
    let paywall = Paywall::start(&stranger, &street.upstream, &["--price", "/*=2usdc"]).await;
    let fetch = async |path: &str, more: &str| {
        wallet.run(&format!("fetch {} --max-price 2usdc {more}", paywall.at(path))).await
    };
    let token = async |words: &str| {
        format!(
            "--token {}",
            wallet.run(&format!("token create --scope pay {words}")).await.ok().trim()
        )
    };
    let (unlimited, agent) = (token("free").await, token("agent --limit 3usdc/day").await);
    assert_eq!(fetch("/", &unlimited).await.code, Some(1));
    let paid = fetch("/", &agent).await;
    assert_eq!((paid.stderr.trim().to_owned(), paid.ok()), ("Paid 2 USDC".into(), "hello".into()));
    fetch("/", &agent).await.fails_with("leaves 1 USDC");
    fetch("/", "").await.fails_with("the wallet has 1 USDC on chain for an x402 payment of 2 USDC");

    let bought = wallet.run("spending --json").await.json();
    let sale = &stranger.list_sales(ListSales::new()).await.unwrap().items[0];
    let row = ["kind", "amount", "token", "requestId"].map(|name| &bought[0][name]);
    assert_eq!(json!(row), json!(["Exact", "2000000", "agent", sale.request_id]));
    assert_eq!(street.net.gain(&stranger, street.usdc).await, 2_000_000);
}

#[tokio::test]
async fn a_transfer_that_the_seller_never_takes_is_signed_once_and_its_budget_comes_back() {
    let street = Street::open().await;
    let wallet = street.wallet(&[]).await;
    let offer = json!({"x402Version": 2, "accepts": [{
        "scheme": "exact", "network": "eip155:31337", "asset": street.usdc, "amount": "2000000",
        "payTo": street.seller.address, "maxTimeoutSeconds": 1,
    }]});
    let offer = nitro_rpc::scheme::x402::encode(&offer);
    let shop = Server::start(move |head| {
        let status = if head.headers.contains_key("payment-signature") { 503 } else { 402 };
        let response = http::Response::builder().status(status).header("payment-required", &offer);
        response.body(super::web::text("")).unwrap()
    });
    let (shop, secret) = tokio::join!(shop, wallet.run("token create a --scope pay --limit 3usdc"));
    let fetch = format!("fetch {} --max-price 2usdc --token {}", shop.url, secret.ok().trim());
    wallet.run(&fetch).await.fails_with("was not made again");
    let seen = shop.seen.lock().unwrap().clone();
    let payments: Vec<_> =
        seen.iter().filter_map(|it| it.0.headers.get("payment-signature")).collect();
    assert_eq!(payments, [payments[0]; 4]);
    wallet.run(&fetch).await.fails_with("leaves 1 USDC");

    wallet.run("stop").await.ok();
    street.net.anvil.advance_time(60).await.unwrap();
    let spent =
        async || wallet.run("token list --json").await.json()[0]["limits"][0]["spent"].clone();
    until("the budget", spent, |spent| spent == "0").await;
    assert_eq!(wallet.run("spending --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_service_takes_its_directory_back_from_a_node_that_a_client_started() {
    let mut street = Street::open().await;
    let seller = &mut street.seller;
    seller.stop().await;
    let mut create = nitro();
    create.args(["wallet", "create", "--hub", street.hub.multiaddr(), "--deposit", "1", "--yes"]);
    let create = create.arg("--data-dir").arg(seller.data_dir()).envs(&seller.env);
    Ran::of(create).await.fails_with("may sell or route");

    fs::write(seller.data_dir().join("nitro.toml"), "max-guarantees = 64").unwrap();
    let mut start = nitro();
    Ran::of(start.arg("start").arg("--data-dir").arg(seller.data_dir()).envs(&seller.env))
        .await
        .ok();
    seller.start().await;
    let wallet = street.wallet(&[]).await;
    assert_eq!(wallet.fetch().await.ok(), "hello");
    assert_eq!(channels(&street.seller).await.len(), 1);
}

#[tokio::test]
async fn a_redirect_after_an_x402_payment_gets_no_second_one() {
    let street = Street::open().await;
    let wallet = street.wallet(&[]).await;
    let offer = nitro_rpc::scheme::x402::encode(&json!({"x402Version": 2, "accepts": [{
        "scheme": "exact", "network": "eip155:31337", "asset": street.usdc, "amount": "10000",
        "payTo": street.seller.address, "maxTimeoutSeconds": 600,
    }]}));
    let shop = Server::start(move |head| {
        let status = if head.headers.contains_key("payment-signature") { 303 } else { 402 };
        let response = http::Response::builder().status(status).header("payment-required", &offer);
        response.header("location", "/again").body(super::web::text("")).unwrap()
    });
    let shop = shop.await;
    let fetch = format!("fetch -L {} --max-price 1usdc", shop.url);
    wallet.run(&fetch).await.fails_with("asks for more");
    assert_eq!(wallet.run("spending --json").await.json().as_array().unwrap().len(), 1);
}
