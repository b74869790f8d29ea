//! The L1 data fee is in every budget.

use nitro_chain::evm::abi;
use nitro_protocols::{Amount, adjudicator::Call};

use super::*;

const ETHER: u64 = GWEI * GWEI;
/// In wei. A plain transfer's data then costs far more than its gas.
const PER_BYTE: u64 = 10_000 * GWEI;

/// A chain with this id, whose oracle at `address` runs `code`, and a node on it.
async fn rollup(id: &str, address: &str, code: String) -> (Chain, Filter, Node) {
    let chain = Chain::with(&["--chain-id", id]).await;
    chain.ask("anvil_setCode", json!([address, code])).await;
    chain.set_balance(us().address(), ETHER.into()).await.unwrap();
    chain.mine(1).await.unwrap();
    let filter = Filter::start(&chain).await;
    let options = Options { confirmations: Some(0), ..chain.options(filter.url()) };
    let node = Node::start(options, Seen::default()).await;
    (chain, filter, node)
}

/// Holds that the reserve for one ledger covers the data of its challenge.
async fn assert_reserve_covers_data(chain: &Chain, node: &Node) {
    let ledger = chain.ledger(1);
    let bytes = abi::encode(&ledger.challenge(ledger.support(2))).len() as u64;
    let data_fee = Amount::from(bytes * PER_BYTE);
    assert!(node.wallet.funds(ETH, &[0]).await.unwrap().gas.reserve > data_fee);
    let depositable = node.wallet.depositable(ETH).await.unwrap();
    assert!(depositable < Amount::from(ETHER).saturating_sub(data_fee));
}

#[tokio::test]
async fn on_an_op_chain_the_reserve_and_a_transfer_of_everything_leave_the_data_fee() {
    // It returns the size of its calldata times the price.
    let oracle = format!("0x3667{PER_BYTE:016x}025f5260205ff3");
    let (chain, filter, node) =
        rollup("8453", "0x420000000000000000000000000000000000000F", oracle).await;
    assert_reserve_covers_data(&chain, &node).await;

    // As op-geth's mempool does.
    filter.refuse(|method, params| {
        let sent = offered(method, params)?;
        let data_fee = sent.rlp().len() as u64 * PER_BYTE;
        let most = sent.value + sent.gas * sent.max_fee_per_gas? + data_fee;
        (most > ETHER.into()).then_some("insufficient funds for l1fee + gas * price + value")
    });
    assert_eq!(transfer(&node, None).await, TransferStatus::Confirmed);
}

#[tokio::test]
async fn on_arbitrum_the_reserve_has_the_data_fee_and_a_payout_is_not_blamed_for_its_gas() {
    // `getPricesInWei` starts with the prices of a transaction and of a byte.
    let oracle = format!("0x67{:016x}5f5267{PER_BYTE:016x}60205260c05ff3", 140 * PER_BYTE);
    let (chain, filter, node) =
        rollup("42161", "0x000000000000000000000000000000000000006C", oracle).await;
    assert_reserve_covers_data(&chain, &node).await;

    filter.answer(|method, _| (method == "eth_estimateGas").then(|| Ok("0x200000".into())));
    let ledger = chain.ledger(1);
    let candidate = ledger.signed(Ledger::outcome(vec![], 6, 4), 2, true);
    let payout = Call::ConcludeAndTransferAll { fixed: ledger.0.clone(), candidate };
    node.want(ledger.id(), &payout, None);
    let outcome = async || (chain.paid_for().await, node.seen().failures);
    assert_eq!(until(outcome, |it| *it != (0, vec![])).await, (1, vec![]));
}
