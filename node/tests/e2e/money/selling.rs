//! The commands of docs/guides/sell.md, as they are written there.

use std::{fs, path::Path, process::Stdio};

use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

use super::*;
use crate::manual::pages::{Page, nitro_calls};

const MILLI: u64 = 1_000_000_000_000_000;
const WALLET: Address = Address([0x77; 20]);
const TERMS: &str = "--max-deposit 1eth --max-total-deposit 50eth --capacity-fee-ppm 2000 \
    --channel-fee 1000gwei --channel-fee-ppm 500 --serve-mailbox";

/// Runs `$LINE` on a terminal, where commands ask before they act.
const ON_A_TERMINAL: &str = "python3 -c 'import os, pty, sys; \
    sys.exit(os.waitstatus_to_exitcode(pty.spawn([\"bash\", \"-uc\", os.environ[\"LINE\"]])))'";

/// An empty home, and the page's variables.
struct Reader {
    home: TempDir,
    variables: [(&'static str, String); 3],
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

#[tokio::test]
async fn six_commands_take_a_new_seller_to_money_in_an_outside_wallet() {
    let page = Page::all().into_iter().find(|page| page.name == "docs/guides/sell.md").unwrap();
    let mut lines = page.blocks.concat();
    // This test's buyer pays directly. `manual` runs the paywall's command.
    lines.retain(|line| !line.starts_with("nitro paywall "));
    assert!(lines.iter().all(|line| nitro_calls(line).len() == 1), "{lines:#?}");
    let [init, run, join, balance, withdraw, send] = &lines[..] else { panic!("{lines:#?}") };

    let net = Net::start().await;
    let terms: Vec<_> = TERMS.split_whitespace().collect();
    let (hub, buyer) = tokio::join!(net.node("hub", &terms), net.node("buyer", &[]));
    buyer.open_ledger(&hub, ETH, 1000 * MILLI, 0).await;
    let variables = [
        ("CHAIN_URL", net.anvil.ws_url()),
        ("HUB", hub.multiaddr().into()),
        ("WALLET", WALLET.to_string()),
    ];
    let reader = Reader { home: tempfile::tempdir().unwrap(), variables };

    let shown = reader.types(init).await;
    let seller: Address = shown.split_once("Fund ").unwrap().1[..42].parse().unwrap();
    net.anvil.set_balance(seller, (100 * MILLI).into()).await.unwrap();

    let log = reader.home.path().join("log");
    let mut command = reader.shell(run);
    command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
    let mut node = command.spawn().unwrap();
    let url = reader.home.path().join(".nitro/rpc.url");
    let look = || std::future::ready((url.exists(), node.try_wait().unwrap()));
    let (_, exit) = until(run, look, |(is_up, exit)| *is_up || exit.is_some()).await;
    assert_eq!(exit, None, "{}", fs::read_to_string(log).unwrap());

    assert!(reader.types(join).await.contains("0.002 ETH"));

    let sell = async |size: u64, price: u64| {
        let params = CreatePaymentChannel::new(seller, (size * MILLI).into());
        let id = buyer.finish(buyer.create_payment_channel(params).await).await;
        buyer.pay_through(id, price * MILLI).await;
    };
    sell(500, 300).await;
    assert!(reader.types(balance).await.contains("0.3 ETH"));
    reader.types(withdraw).await;
    reader.types(send).await;

    let held = async |owner| int(net.anvil.balance(ETH, owner).await.unwrap());
    let (sent, kept) = (held(WALLET).await, held(seller).await);
    let gas = int(net.anvil.fees_paid(seller).await.unwrap());
    assert_eq!(sent + kept + gas, ((100 - 2 + 300) * MILLI).into());
    assert!(sent > (300 * MILLI).into() && kept > 0, "{sent} sent, {kept} kept");
    sell(100, 1).await;
}
