//! Floods the payer with calls, and meanwhile has a neighbour challenge it with an old state.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    args::Effort,
    load::{PATIENCE, until},
    nodes::{Node, Nodes, Testbed},
    prelude::*,
    process,
    report::{self, grouped, mebibytes},
    work::{self, DEPOSIT, PaymentPath, check},
};

/// A node takes 1,024 calls at once from each, so this is ten times the speed table's load even
/// before the calls that wait in the sockets.
const CONNECTIONS: usize = 10;
const CALLS_PER_WRITE: u64 = 64;
/// What the cheating node pays after the state with which it will challenge.
const STAKE: u64 = 1000;
/// Longer than the default challenge.
const TWO_DAYS: u64 = 2 * 24 * 3600;

#[derive(Default)]
struct Flood {
    is_over: Cell<bool>,
    sent: Cell<u64>,
    paid: Cell<u64>,
    refused: Cell<u64>,
}

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let nodes = Nodes::start(testbed, 1, None).await?;
    let (cheat, ledger) = prepare_cheat(testbed, &nodes.payer).await?;
    let (channel, flood) = (nodes.open().await?, Flood::default());
    let start = Instant::now();
    let callers = try_join_all((0..CONNECTIONS).map(|_| flood.call(&nodes.payer, channel)));
    let challenge = async {
        tokio::time::sleep(effort.time).await;
        let answer = challenge(testbed, &cheat, &nodes.payer).await?;
        tokio::time::sleep(effort.time).await;
        flood.is_over.set(true);
        let waiting = flood.sent.get() - flood.paid.get() - flood.refused.get();
        anyhow::Ok((answer, waiting))
    };
    let both = tokio::time::timeout(2 * PATIENCE, async { tokio::try_join!(callers, challenge) });
    let (_, (answer, waiting)) = both.await.context("waiting for the flood's answers")??;
    let (elapsed, memory, paid) = (start.elapsed(), work::memory(&nodes), flood.paid.get());

    check("the payee's channel", nodes.received(channel).await?, paid.into())?;
    nodes.paid.set(nodes.paid.get() + paid);
    nodes.close(channel).await?;
    win_dispute(testbed, &nodes.payer, ledger).await?;
    nodes.earned.set(STAKE);
    nodes.close_and_audit(testbed).await?;
    let figures = fields([
        ("Payments taken a second", grouped(paid as f64 / elapsed.as_secs_f64())),
        ("Calls unanswered as the flood ended", grouped(waiting as f64)),
        ("Calls refused", grouped(flood.refused.get() as f64)),
        ("Peak memory of a node", mebibytes(memory)),
        ("A stale challenge was answered on chain in", report::time(answer)),
    ]);
    Ok(format!("OVERLOAD: {CONNECTIONS} connections that write without waiting\n{figures}"))
}

impl Flood {
    /// Writes calls as fast as the socket takes them, and reads every answer.
    async fn call(&self, node: &Node, channel: ChannelId) -> Result<()> {
        let (mut sender, mut receiver) = node.socket().await?;
        let pay = json!({ "channelId": channel, "amount": 1, "waitForPayee": true });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "nitro_pay", "params": pay });
        let (call, unanswered, is_written) = (call.to_string(), Cell::new(0), Cell::new(false));
        let write = async {
            while !is_written.get() {
                // Update both before sending, so that the reader knows which answer is the last.
                is_written.set(self.is_over.get());
                unanswered.set(unanswered.get() + CALLS_PER_WRITE);
                self.sent.set(self.sent.get() + CALLS_PER_WRITE);
                for _ in 0..CALLS_PER_WRITE {
                    sender.send_text(&call).await?;
                }
                sender.flush().await?;
                tokio::task::yield_now().await;
            }
            anyhow::Ok(())
        };
        let read = async {
            let mut answer = Vec::new();
            while !is_written.get() || unanswered.get() > 0 {
                answer.clear();
                receiver.receive_data(&mut answer).await?;
                self.count(str::from_utf8(&answer)?)?;
                unanswered.set(unanswered.get() - 1);
            }
            Ok(())
        };
        tokio::try_join!(write, read).map(drop)
    }

    fn count(&self, answer: &str) -> Result<()> {
        let is_paid = answer.contains(r#""result""#);
        let is_busy = || answer.contains(&format!(r#""code":{}"#, ErrorKind::Busy.code()));
        ensure!(is_paid || is_busy(), "a call failed: {answer}");
        let count = if is_paid { &self.paid } else { &self.refused };
        count.set(count.get() + 1);
        Ok(())
    }
}

/// A transaction as the mempool shows it.
#[derive(Deserialize)]
struct Transaction {
    hash: String,
    to: Address,
    input: String,
}

/// A ledger on which a neighbour has paid `victim`, and that neighbour's challenge from before.
async fn prepare_cheat(testbed: &Testbed, victim: &Node) -> Result<(Transaction, ChannelId)> {
    let mut cheat = Node::start(testbed, None).await?;
    cheat.connect(victim).await?;
    let ledger = cheat.open_ledger(victim).await?;
    cheat.kill();
    let read = |path| Ok((fs::read(&path)?, path));
    let old = process::files(&cheat.store())?.into_iter().map(read);
    let old = old.collect::<Result<Vec<_>>>()?;

    // Capture the challenge now, before the payment. Afterwards the node would catch up with its
    // peer first, even from an old store, and never send it.
    testbed.anvil.set_automine(false).await?;
    cheat.restart().await?;
    cheat.close_ledger_channel(CloseChannel::new(ledger).force(true)).await?;
    let pending = async || {
        let mut pool: BTreeMap<String, BTreeMap<Address, BTreeMap<String, Transaction>>> =
            testbed.anvil.request("txpool_content", json!([])).await?;
        let by_nonce =
            pool.remove("pending").and_then(|mut by_sender| by_sender.remove(&cheat.address));
        Ok(by_nonce.and_then(|by_nonce| by_nonce.into_values().next()))
    };
    let challenge = until("a challenge to keep", pending).await?;
    cheat.kill();
    testbed.anvil.request::<IgnoredAny>("anvil_dropTransaction", json!([challenge.hash])).await?;
    testbed.anvil.set_automine(true).await?;

    process::files(&cheat.store())?.iter().try_for_each(fs::remove_file)?;
    old.iter().try_for_each(|(bytes, path)| fs::write(path, bytes))?;
    cheat.restart().await?;
    cheat.connect(victim).await?;
    let channel = cheat.open_channel(&[], victim).await?;
    cheat.pay(Pay::new(channel).amount(STAKE).wait_for_payee(true)).await?;
    let closing = cheat.close_payment_channel(CloseChannel::new(channel)).await?;
    cheat.finish(closing).await?;
    victim.finish(closing).await?;
    cheat.kill();
    Ok((challenge, ledger))
}

/// The time from sending the challenge until the victim's next transaction is mined.
async fn challenge(testbed: &Testbed, stale: &Transaction, victim: &Node) -> Result<Duration> {
    let account = json!([victim.address, "latest"]);
    let mined = || testbed.anvil.request::<Amount>("eth_getTransactionCount", account.clone());
    let (before, start) = (mined().await?, Instant::now());
    let (anyone, data) = (Anvil::key(9).address(), const_hex::decode(&stale.input)?);
    testbed.anvil.send(anyone, stale.to, Amount::ZERO, &data).await?;
    let answered = async || Ok((mined().await? > before).then(|| start.elapsed()));
    until("the answer to a challenge", answered).await
}

/// Lets the challenges run out, and checks that the newest state was paid.
async fn win_dispute(testbed: &Testbed, victim: &Node, ledger: ChannelId) -> Result<()> {
    let mut passed = None;
    let ended = until("a dispute's end", async || {
        let ledger = victim.get_ledger_channel(GetChannel::new(ledger)).await?;
        let deadline = ledger.dispute.as_ref().and_then(|dispute| dispute.deadline);
        if deadline.is_some() && std::mem::replace(&mut passed, deadline) != deadline {
            testbed.anvil.advance_time(TWO_DAYS).await?;
        }
        Ok(ledger.status.is_final().then_some(ledger))
    });
    check("the disputed ledger", ended.await?.my_balance, (DEPOSIT + STAKE).into())
}
