//! Whole nodes on a chain that reorganises, behind providers that fail, and killed at bad moments.

mod challenges;
mod defences;
mod deposits;
mod finality;
mod hidden_calls;
mod providers;
#[path = "../../../chain/tests/client/proxy.rs"]
pub(crate) mod proxy;
mod several_providers;

use nitro_chain::{evm::abi, tools::Anvil};
use nitro_protocols::adjudicator::{Call, Status};
use serde_json::{Value, json};

use self::proxy::quantity;
use crate::harness::*;

/// The nodes' default, in seconds.
const CHALLENGE_DURATION: u64 = 24 * 3600;
const SAFE_BLOCKS: u64 = 40;
/// An idle node polls twice within this time.
const QUICK_POLLS: [&str; 1] = ["--blind-after=4s"];

async fn ask(net: &Net, method: &str, params: Value) -> Value {
    net.anvil.request(method, params).await.unwrap()
}

async fn height(net: &Net) -> u64 {
    quantity(&ask(net, "eth_blockNumber", json!([])).await)
}

/// How many of the node's transactions are in blocks.
async fn transactions(net: &Net, node: &Node) -> u64 {
    quantity(&ask(net, "eth_getTransactionCount", json!([node.address, "latest"])).await)
}

/// The calldata of the node's transactions in the mempool.
async fn mempool(net: &Net, node: &Node) -> Vec<Vec<u8>> {
    let pool = ask(net, "txpool_content", json!([])).await;
    let mut accounts = pool["pending"].as_object().unwrap().iter();
    let ours = accounts.find(|(from, _)| from.parse() == Ok(node.address));
    let pending = ours.into_iter().flat_map(|(_, by_nonce)| by_nonce.as_object().unwrap().values());
    pending.map(|sent| const_hex::decode(sent["input"].as_str().unwrap()).unwrap()).collect()
}

async fn until_mempool(net: &Net, node: &Node, count: usize) -> Vec<Vec<u8>> {
    until("the mempool", || mempool(net, node), |pending| pending.len() == count).await
}

async fn status(net: &Net, channel: ChannelId) -> Status {
    let words = [channel.to_word()];
    abi::status(net.anvil.read(net.network.adjudicator, "statusOf(bytes32)", &words).await.unwrap())
}

async fn submit(net: &Net, call: &Call) {
    let (from, to) = (Anvil::key(0).address(), net.network.adjudicator);
    net.anvil.send(from, to, abi::value(call), &abi::encode(call)).await.unwrap();
}

/// Waits until the node has read the newest block and sent what that made it send.
async fn caught_up(net: &Net, node: &Node) {
    let head = height(net).await;
    node.until_health(|_, body| body["chain"]["caughtUp"] == true && body["chain"]["head"] == head)
        .await;
}

/// Starts to open a ledger with [`DEPOSIT`] on each side.
async fn propose(node: &Node, peer: &Node, asset: Address) -> Started {
    node.connect_peer(ConnectPeer::new(peer.multiaddr())).await.unwrap();
    let params = CreateLedgerChannel::new(peer.address, DEPOSIT.into());
    node.create_ledger_channel(params.their_amount(DEPOSIT).asset(asset)).await.unwrap()
}

/// Mines until the node gives the ledger this status.
async fn mine_until(net: &Net, node: &Node, id: ChannelId, status: ChannelStatus) -> LedgerChannel {
    let step = async || {
        net.anvil.mine(1).await.unwrap();
        node.ledger(id).await
    };
    until(&format!("a ledger to be {status}"), step, |ledger| ledger.status == status).await
}

async fn until_challenged(node: &Node, id: ChannelId) {
    let has_deadline =
        |ledger: &LedgerChannel| ledger.dispute.iter().any(|it| it.deadline.is_some());
    until("a dispute's deadline", || node.ledger(id), has_deadline).await;
}

/// Lets the challenge on a ledger run out, and waits for the node's payout.
async fn outwait(net: &Net, node: &Node, id: ChannelId) {
    until_challenged(node, id).await;
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    node.until_ledger(id, ChannelStatus::Complete).await;
}

/// The challenges that `node` would make on its ledgers now. It makes them from a copy of its
/// data, with its peer down, and they never reach a block. Both are left stopped.
async fn rehearse_challenges(net: &Net, node: &mut Node, peer: &mut Node) -> Vec<Call> {
    peer.stop().await;
    node.stop().await;
    let (data, kept) = (node.data_dir(), node.path("kept"));
    let copied = std::process::Command::new("cp").arg("-Rp").args([&data, &kept]).status();
    assert!(copied.unwrap().success());

    net.anvil.set_automine(false).await.unwrap();
    node.start().await;
    let ledgers = node.list_ledger_channels(List::new()).await.unwrap().items;
    for ledger in &ledgers {
        node.close_ledger_channel(CloseChannel::new(ledger.channel_id).force(true)).await.unwrap();
    }
    let pending = until_mempool(net, node, ledgers.len()).await;
    node.kill().await;
    ask(net, "anvil_dropAllTransactions", json!([])).await;
    net.anvil.set_automine(true).await.unwrap();

    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(kept, data).unwrap();
    pending.iter().map(|calldata| abi::decode(calldata).unwrap()).collect()
}

/// A chain with Base's id, whose `safe` block is [`SAFE_BLOCKS`] behind its newest.
async fn base() -> Net {
    let blocks = SAFE_BLOCKS.to_string();
    Net::with_anvil_flags(&["--chain-id", "8453", "--slots-in-an-epoch", &blocks]).await
}

/// alice holds a challenge with a state of her ledger with bob that a later state has replaced.
struct Cheat {
    /// It is stopped.
    bob: Node,
    ledger: ChannelId,
    stale: Call,
}

impl Cheat {
    async fn prepare(net: &Net) -> Self {
        let mut line = net.line(0, ETH, &QUICK_POLLS).await;
        let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
        let stale = rehearse_challenges(net, alice, bob).await.remove(0);
        tokio::join!(alice.start(), bob.start());
        let id = line.open_channel(1000).await;
        line.payer().pay_through(id, 300).await;
        line.close_channel(0, id).await;
        let mut bob = line.nodes.remove(1);
        bob.stop().await;
        Self { bob, ledger: line.ledgers[0], stale }
    }

    async fn start_bob(&mut self, chain_url: String) {
        self.bob.env.insert("NITRO_CHAIN_URL", chain_url);
        self.bob.start().await;
    }

    /// Turn 1 opened the ledger, turn 2 added the guarantee and turn 3 removed it.
    async fn until_answered(&self, net: &Net) {
        until("the answer", || status(net, self.ledger), |status| status.turn == 3).await;
    }
}
