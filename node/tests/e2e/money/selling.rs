//! The commands of docs/guides/sell.md, as they are written there.

use std::{fs, net::TcpStream, path::Path, process::Stdio};

use futures::StreamExt;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use super::*;
use crate::{
    manual::pages::Page,
    paywall::{
        nginx::{Nginx, Port},
        web::Server,
    },
};

const DOLLAR: u64 = 1_000_000;
const WALLET: Address = Address([0x77; 20]);
const TERMS: &str = "--max-deposit 1000usdc --capacity-fee-ppm 2000 \
    --channel-fee 0.001usdc --channel-fee-ppm 500 --serve-mailbox";

/// Runs `$LINE` on a terminal, where commands ask before they act.
const ON_A_TERMINAL: &str = "python3 -c 'import os, pty, sys; \
    sys.exit(os.waitstatus_to_exitcode(pty.spawn([\"bash\", \"-uc\", os.environ[\"LINE\"]])))'";

/// An empty home, and the page's variables.
struct Reader {
    home: TempDir,
    variables: [(&'static str, String); 5],
}

impl Reader {
    fn shell(&self, line: &str) -> Command {
        let bin = Path::new(env!("CARGO_BIN_EXE_nitro")).parent().unwrap();
        let mut command = isolated("bash");
        command.args(["-uc", &format!("exec {line}")]).current_dir(&self.home);
        command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.home.path()).envs(self.variables.clone());
        command
    }

    /// Runs a line in another terminal.
    async fn starts(&self, line: &str, is_ready: impl Fn() -> bool) -> Child {
        let mut process = self.shell(line).stdout(Stdio::null()).spawn().unwrap();
        let look = || std::future::ready((is_ready(), process.try_wait().unwrap()));
        let (_, exit) = until(line, look, |(is_up, exit)| *is_up || exit.is_some()).await;
        assert_eq!(exit, None, "{line}");
        process
    }

    /// Runs a line, says yes if it asks, and chooses no passphrase.
    async fn types(&self, line: &str) -> String {
        let mut command = self.shell(ON_A_TERMINAL);
        command.env("LINE", line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut keyboard = process.stdin.take().unwrap();
        keyboard.write_all(b"y\n\n").await.unwrap();
        let ran = Ran::from(within(line, process.wait_with_output()).await.unwrap());
        println!("$ {line}\n{}{}", ran.stdout, ran.stderr);
        ran.ok()
    }
}

/// The page's one block of this kind, with each of `ours` in place of what the page has.
fn block(kind: &str, ours: &[(&str, &str)]) -> String {
    let page = include_str!("../../../../docs/guides/sell.md");
    let (block, _) = page.split_once(&format!("```{kind}\n")).unwrap().1.split_once("```").unwrap();
    ours.iter().fold(block.into(), |text: String, (theirs, ours)| text.replace(theirs, ours))
}

#[tokio::test]
async fn the_guide_takes_a_streaming_api_from_nothing_to_dollars_in_a_wallet() {
    let page = Page::all().into_iter().find(|page| page.name == "docs/guides/sell.md").unwrap();
    let lines = page.blocks.concat();
    let [init, run, join, paywall, curl, sales, withdraw, send] = &lines[..] else {
        panic!("{lines:#?}")
    };

    let net = Net::start().await;
    let (usdc, terms): (_, Vec<_>) = (net.token().await, TERMS.split_whitespace().collect());
    let (hub, buyer) = tokio::join!(net.node("hub", &terms), net.node("buyer", &[]));
    buyer.open_ledger(&hub, usdc, 50 * DOLLAR, 0).await;
    let variables = [
        ("CHAIN_URL", net.anvil.ws_url()),
        ("HUB", hub.multiaddr().into()),
        ("USDC", usdc.to_string()),
        ("API_KEY", "hunter2".into()),
        ("WALLET", WALLET.to_string()),
    ];
    let reader = Reader { home: tempfile::tempdir().unwrap(), variables };
    let file = |name: &str| reader.home.path().join(name).display().to_string();

    let shown = reader.types(init).await;
    let seller: Address = shown.split_once("Fund ").unwrap().1[..42].parse().unwrap();
    net.anvil.set_balance(seller, 10_u64.pow(17).into()).await.unwrap();
    net.anvil.mint(usdc, seller, DOLLAR.into()).await.unwrap();
    let _node = reader.starts(run, || Path::new(&file(".nitro/rpc.url")).exists()).await;
    assert!(reader.types(join).await.contains("0.2 USDC"));

    let ((api, mut feeds), inner, outer) = (Server::live().await, Port::reserve(), Port::reserve());
    let (inner_address, outer_address) = (inner.address(), outer.address());
    let site = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(file("fullchain.pem"), site.cert.pem()).unwrap();
    fs::write(file("privkey.pem"), site.signing_key.serialize_pem()).unwrap();
    let (folder, listen) = (file(""), format!("listen {outer_address}"));
    let ours = [
        ("/etc/letsencrypt/live/api.example.com/", &*folder),
        ("api.example.com", "127.0.0.1"),
        ("listen 443", &listen),
        ("127.0.0.1:8402", &inner_address),
        ("http://127.0.0.1:8000", &api.url),
    ];
    fs::write(file("paywall.toml"), block("toml", &ours)).unwrap();
    let _paywall = reader.starts(paywall, || TcpStream::connect(&inner_address).is_ok()).await;
    let _nginx = Nginx::with(outer, &block("nginx", &ours)).await;
    let curl = format!(
        "{} --cacert fullchain.pem --noproxy '*'",
        curl.replace("api.example.com", &outer_address)
    );
    assert!(reader.types(&curl).await.contains("402 Payment Required"));

    let mut buying = nitro();
    buying.args([
        "fetch",
        &format!("https://{outer_address}/v1/chat/completions"),
        "--cacert",
        &file("fullchain.pem"),
    ]);
    buying.args([
        "-d",
        r#"{"stream":true}"#,
        "--max-price",
        "0.5usdc",
        "--budget",
        "1usdc",
        "--data-dir",
    ]);
    let mut buying = buying.arg(buyer.data_dir()).stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(buying.stdout.take().unwrap()).lines();
    let feed = within("the request", feeds.next()).await.unwrap();
    assert_eq!(api.last().0.headers["authorization"], "Bearer hunter2");
    feed.unbounded_send(Ok("data: {}\n\n".into())).unwrap();
    assert_eq!(within("the first event", events.next_line()).await.unwrap().unwrap(), "data: {}");
    let usage = r#"data: {"choices":[],"usage":{"prompt_tokens":1200,"completion_tokens":800}}"#;
    feed.unbounded_send(Ok(format!("{usage}\n\n").into())).unwrap();
    drop(feed);
    assert!(buying.wait().await.unwrap().success());

    assert!(reader.types(sales).await.contains("Total: 0.0156 USDC"));
    reader.types(withdraw).await;
    reader.types(send).await;
    assert_eq!(net.anvil.balance(usdc, WALLET).await.unwrap(), (DOLLAR - 200_000 + 15_600).into());
}
