//! anvil, the cache and our test contracts.

use std::{
    env,
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nitro_chain::tools::{Anvil, Artifacts, Error, PAYMENT_APP, fixtures};
use nitro_protocols::{Address, Amount};
use serde_json::json;

const NATIVE: Address = Address::ZERO;
/// Set for a test that runs itself again in a process of its own.
const CHILD: &str = "NITRO_TEST_CHILD";

fn rerun(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("tools::{test}"), "--nocapture"]).env(CHILD, "1");
    command
}

fn listens(url: &str) -> bool {
    TcpStream::connect(url.trim_start_matches("http://")).is_ok()
}

#[tokio::test]
async fn anvil_ends_with_a_parent_that_is_killed() {
    if env::var_os(CHILD).is_some() {
        let anvil = Anvil::start(&[]).await.unwrap();
        println!("\n{}", anvil.http_url());
        std::io::stdin().lines().next();
        return;
    }
    let mut parent = rerun("anvil_ends_with_a_parent_that_is_killed");
    let mut parent = parent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.find(|line| line.starts_with("http://")).unwrap();
    assert!(listens(&url));
    parent.kill().unwrap();
    parent.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while listens(&url) {
        assert!(Instant::now() < deadline, "anvil is still running");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_missing_npm_is_named() {
    if env::var_os(CHILD).is_some() {
        println!("{}", Artifacts::fetch().await.unwrap_err());
        return;
    }
    let empty = tempfile::tempdir().unwrap();
    let mut child = rerun("a_missing_npm_is_named");
    let output = child.env("PATH", empty.path()).env("NITRO_CACHE_DIR", empty.path()).output();
    let output = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(output.contains("npm, which is not on the PATH"), "{output}");
}

#[tokio::test]
async fn a_failed_start_gives_anvils_own_words() {
    let error = Anvil::start(&["--no-such-flag"]).await.unwrap_err().to_string();
    assert!(error.contains("--no-such-flag"), "{error}");
}

#[tokio::test]
async fn anvil_obeys_its_levers_and_ends_on_drop() {
    let anvil = Anvil::start(&[]).await.unwrap();
    let accounts: Vec<Address> = anvil.request("eth_accounts", json!([])).await.unwrap();
    assert_eq!(accounts, (0..10).map(|i| Anvil::key(i).address()).collect::<Vec<_>>());
    let (from, to) = (Address([1; 20]), Address([2; 20]));
    let received = async || anvil.balance(NATIVE, to).await.unwrap();

    anvil.set_balance(from, u64::MAX.into()).await.unwrap();
    let snapshot = anvil.snapshot().await.unwrap();
    let fee = anvil.send(from, to, 5.into(), &[]).await.unwrap().fee;
    let left = anvil.balance(NATIVE, from).await.unwrap();
    assert_eq!(Amount::saturating_sum([left, fee, received().await]), u64::MAX.into());
    assert_eq!(anvil.fees_paid(from).await.unwrap(), fee);
    anvil.revert(snapshot).await.unwrap();
    assert_eq!(received().await, Amount::ZERO);

    let before = anvil.block_time().await.unwrap();
    anvil.advance_time(86_400).await.unwrap();
    assert!(anvil.block_time().await.unwrap() >= before + 86_400);

    anvil.set_automine(false).await.unwrap();
    let payment = json!([{"from": accounts[0], "to": to, "value": "0x7"}]);
    anvil.request::<String>("eth_sendTransaction", payment).await.unwrap();
    assert_eq!(received().await, Amount::ZERO);
    anvil.mine(2).await.unwrap();
    assert_eq!(received().await, 7.into());
    anvil.reorg(2).await.unwrap();
    assert_eq!(received().await, Amount::ZERO);

    let url = anvil.http_url();
    drop(anvil);
    assert!(!listens(&url));
}

#[tokio::test]
async fn our_contracts_deploy_and_do_what_they_say() {
    let anvil = Anvil::start(&[]).await.unwrap();
    let app = anvil.deploy(PAYMENT_APP.creation).await.unwrap();
    let code: String = anvil.request("eth_getCode", json!([app, "latest"])).await.unwrap();
    assert_eq!(code, const_hex::encode_prefixed(PAYMENT_APP.runtime));

    let (owner, to) = (Anvil::key(0).address(), Address([2; 20]));
    let forwarder = anvil.deploy(fixtures::FORWARDER).await.unwrap();
    let words = [to.to_word(), Amount::from(100).to_word()];
    let transfer = Anvil::calldata("transfer(address,uint256)", &words);
    for (code, delivered) in [(fixtures::TOKEN, 100), (fixtures::FEE_TOKEN, 99)] {
        let token = anvil.deploy(code).await.unwrap();
        anvil.mint(token, forwarder, 100.into()).await.unwrap();
        let nested = fixtures::forward(token, &transfer);
        anvil.send(owner, forwarder, Amount::ZERO, &nested).await.unwrap();
        assert_eq!(anvil.balance(token, to).await.unwrap(), delivered.into());
        let again = anvil.send(owner, forwarder, Amount::ZERO, &nested).await;
        assert!(
            matches!(&again, Err(Error::Reverted(why)) if why == "balance too low"),
            "{again:?}"
        );
    }
}
