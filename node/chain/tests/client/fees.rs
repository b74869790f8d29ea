//! A defence gets into a block in time, at a bounded price.

mod refusals;
mod rollups;
mod stakes;

use ethers_core::{types::Transaction, utils::rlp};
use nitro_chain::evm::Options;
use nitro_engine::chain::{Order, Purse, TransferStatus};
use nitro_protocols::Address;
use serde_json::{Value, json};

use crate::{
    proxy::{Filter, quantity},
    rig::*,
};

const CAP: u64 = 100 * GWEI;

fn fees(transaction: &Value) -> (u64, u64) {
    (quantity(&transaction["maxFeePerGas"]), quantity(&transaction["maxPriorityFeePerGas"]))
}

/// The transaction that a request hands to the provider, if it is such a request.
pub(crate) fn offered(method: &str, params: &[Value]) -> Option<Transaction> {
    let raw = params.first()?.as_str().filter(|_| method == "eth_sendRawTransaction")?;
    Some(rlp::decode(&const_hex::decode(raw).unwrap()).unwrap())
}

/// Refuses each tip below `floor`, in words that no known client uses.
pub(crate) fn set_tip_floor(filter: &Filter, floor: u64) {
    filter.refuse(move |method, params| {
        let tip = offered(method, params)?.max_priority_fee_per_gas?;
        (tip < floor.into()).then_some("policy 7")
    });
}

/// Mines a block with this base fee, and gives the next block the same.
pub(crate) async fn mine_at(chain: &Chain, gwei: u64) {
    let fee = json!([format!("{:#x}", gwei * GWEI)]);
    chain.ask("anvil_setNextBlockBaseFeePerGas", fee.clone()).await;
    chain.mine(1).await.unwrap();
    chain.ask("anvil_setNextBlockBaseFeePerGas", fee).await;
}

/// Sends the native asset out of the wallet, and gives how that ends.
async fn transfer(node: &Node, amount: Option<u64>) -> TransferStatus {
    let (to, amount) = (Address([0xee; 20]), amount.map(Into::into));
    let order = Order { id: "a".into(), from: Purse::Own, to, asset: ETH, amount };
    node.wallet.send(order, &[]).await.unwrap();
    let status = async || node.wallet.transfer("a").await.unwrap().unwrap().status;
    until(status, |status| status.is_final()).await
}

async fn capped_node(chain: &Chain, url: String) -> Node {
    chain.set_automine(false).await.unwrap();
    let options = Options { max_fee_per_gas: Some(CAP.into()), ..chain.options(url) };
    Node::start(options, Seen::default()).await
}

/// Mines a block too small for any transaction but an empty one.
async fn pass_over(chain: &Chain, node: &Node, seconds: u64) {
    chain.ask("evm_setBlockGasLimit", json!(["0x7530"])).await;
    chain.advance_time(seconds).await.unwrap();
    chain.ask("evm_setBlockGasLimit", json!(["0x1c9c380"])).await;
    node.settle(chain).await;
}

/// A provider that estimates as if blocks had their usual size.
async fn roomy(chain: &Chain) -> Filter {
    let filter = Filter::start(chain).await;
    filter.answer(|method, _| (method == "eth_estimateGas").then(|| Ok("0x30000".into())));
    filter
}

#[tokio::test]
async fn fees_rise_as_the_deadline_nears_and_stop_at_the_cap() {
    let chain = Chain::start().await;
    let filter = roomy(&chain).await;
    let (node, ledger) = (capped_node(&chain, filter.url()).await, chain.ledger(1));
    let (call, deadline) = (ledger.checkpoint(2), chain.block_time().await.unwrap() + 4000);
    node.want(ledger.id(), &call, Some(deadline));
    let mut offers = vec![fees(&chain.until_mempool(&[Some(&call)]).await[0])];
    for seconds in [70, 1000, 2400, 20, 20, 20, 20, 20, 20, 20] {
        pass_over(&chain, &node, seconds).await;
        offers.push(fees(&chain.until_mempool(&[Some(&call)]).await[0]));
    }
    let growth: Vec<_> = offers.windows(2).map(|pair| pair[1].1 * 100 / pair[0].1).collect();
    assert_eq!(growth[..3], [113, 150, 200], "{offers:?}");
    assert!(offers.iter().all(|(max, _)| *max <= CAP), "{offers:?}");
    assert_eq!(offers.last().unwrap().0, CAP, "{offers:?}");
    node.until_health(|health| health.problems.concat().contains("maximum fee per gas")).await;

    chain.mine(1).await.unwrap();
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    node.until_health(|health| health.problems.is_empty()).await;
    assert_eq!(chain.paid_for().await, 1);
}

#[tokio::test]
async fn a_stuck_or_unwanted_transaction_never_blocks_a_defence() {
    let chain = Chain::start().await;
    let node = capped_node(&chain, chain.ws_url()).await;
    let deposits = [1, 2].map(|name| deposit(ETH, channel(name), 0, 5));
    node.want(channel(1), &deposits[0], None);
    node.want(channel(2), &deposits[1], None);
    chain.until_mempool(&[Some(&deposits[0]), Some(&deposits[1])]).await;

    // Above what a call without a deadline may pay, and below the cap.
    let dear_block = async || {
        chain.ask("anvil_setNextBlockBaseFeePerGas", json!([format!("{:#x}", 95 * GWEI)])).await;
        chain.advance_time(61).await.unwrap();
        node.settle(&chain).await;
    };
    dear_block().await;
    dear_block().await;
    assert_eq!(chain.paid_for().await, 0);

    let ledgers = [1, 2].map(|nonce| chain.ledger(nonce));
    let deadline = Some(chain.block_time().await.unwrap() + DURATION);
    node.drop_want(channel(2));
    for ledger in &ledgers {
        node.want(ledger.id(), &ledger.checkpoint(2), deadline);
    }
    node.settle(&chain).await;
    dear_block().await;
    dear_block().await;
    for ledger in &ledgers {
        node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    }
    assert_eq!(chain.holdings(ETH, channel(1)).await, 5.into());
    assert_eq!(chain.holdings(ETH, channel(2)).await, 0.into());
}

#[tokio::test]
async fn a_stuck_transaction_that_the_journal_lacks_is_outbid() {
    let chain = Chain::start().await;
    let (node, ledger) = (capped_node(&chain, chain.ws_url()).await, chain.ledger(1));
    let (from, fee) = (us().address(), format!("{:#x}", 40 * GWEI));
    let stuck = json!({"from": from, "to": from, "maxFeePerGas": fee, "maxPriorityFeePerGas": fee});
    chain.ask("eth_sendTransaction", json!([stuck])).await;
    let call = ledger.checkpoint(2);
    node.want(ledger.id(), &call, Some(u64::MAX));
    chain.until_mempool(&[Some(&call)]).await;
}

#[tokio::test]
async fn a_deposit_does_not_spend_the_gas_of_a_defence() {
    let chain = Chain::start().await;
    let balance = GWEI * GWEI;
    chain.set_balance(us().address(), balance.into()).await.unwrap();
    let (node, ledger) = (capped_node(&chain, chain.ws_url()).await, chain.ledger(1));
    let amount = balance - 3_000_000 * GWEI;
    let nearly_all = deposit(ETH, channel(1), 0, amount);
    node.want(channel(1), &nearly_all, None);
    chain.until_mempool(&[Some(&nearly_all)]).await;
    // What it left for a dispute is gone, and the rest pays for only one of the two.
    chain.set_balance(us().address(), (amount + 250_000 * GWEI).into()).await.unwrap();

    let defence = ledger.checkpoint(2);
    node.want(ledger.id(), &defence, Some(u64::MAX));
    chain.until_mempool(&[Some(&defence)]).await;
}

#[tokio::test]
async fn a_call_that_the_provider_chokes_on_does_not_hold_up_a_defence() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    let choking = const_hex::encode(channel(1).0);
    filter.refuse(move |method, params| {
        let is_it = method == "eth_estimateGas" && params[0].to_string().contains(&choking);
        is_it.then_some("too many requests")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    let ledger = chain.ledger(1);
    node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
}
