//! Fees, terms, top-ups and withdrawals on the real contracts. Wallets are checked to the wei.

mod fees;
mod selling;
mod terms;
mod top_ups;
mod withdrawals;

use serde_json::{Value, json};

use crate::harness::*;

/// What each payment channel holds.
const FUNDS: u64 = 1000;
const PAID: u64 = 300;

/// A chain, and the native asset or a token on it.
async fn chain(in_token: bool) -> (Net, Address) {
    let net = Net::start().await;
    let asset = if in_token { net.token().await } else { ETH };
    (net, asset)
}

/// How many of the node's transactions are in blocks, or with `pending`, in the mempool too.
async fn transactions(net: &Net, node: &Node, block: &str) -> i128 {
    int(net.anvil.request("eth_getTransactionCount", json!([node.address, block])).await.unwrap())
}

/// With mining off, waits until a transaction of the node's is in the mempool.
async fn until_sent(net: &Net, node: &Node) {
    let mined = transactions(net, node, "latest").await;
    until("a transaction", || transactions(net, node, "pending"), |sent| *sent > mined).await;
}

async fn resume_mining(net: &Net) {
    net.anvil.set_automine(true).await.unwrap();
    net.anvil.mine(1).await.unwrap();
}

async fn balances(node: &Node, ledger: ChannelId) -> [u64; 2] {
    let ledger = node.ledger(ledger).await;
    [ledger.my_balance, ledger.their_balance].map(|amount| int(amount) as u64)
}

/// Forces a ledger shut. The node may have gone to the chain with it already.
async fn force(node: &Node, id: ChannelId) {
    if let Err(error) = node.close_ledger_channel(CloseChannel::new(id).force(true)).await {
        assert_eq!(node.ledger(id).await.status, ChannelStatus::Complete, "{error}");
    }
}

/// Lets each deadline that the node shows pass, until all its ledgers have ended.
async fn outwait(net: &Net, node: &Node) {
    let step = || net.pass_deadlines(node);
    until("the payout", step, |all| all.iter().all(|ledger| ledger.status.is_final())).await;
}
