//! Money leaves the wallet once, and never at the cost of a channel.

use nitro_chain::{
    evm::Options,
    sim::SharedChain,
    tools::{Anvil, fixtures},
};
use nitro_engine::chain::{
    Order, Purse, Transfer,
    TransferStatus::{self, *},
    WalletError,
};
use nitro_protocols::{Address, Amount, Signer};
use serde_json::{Value, json};

use crate::{
    proxy::{Filter, quantity},
    rig::*,
};

const OUTSIDE: Address = Address([0xee; 20]);
const ETHER: u64 = GWEI * GWEI;

fn order(id: &str, asset: Address, amount: Option<u64>) -> Order {
    Order { id: id.into(), from: Purse::Own, to: OUTSIDE, asset, amount: amount.map(Amount::from) }
}

async fn until_status(node: &Node, id: &str, status: TransferStatus) -> Transfer {
    let read = async || node.wallet.transfer(id).await.unwrap().unwrap();
    until(read, |transfer| transfer.status == status).await
}

async fn received(chain: &Chain, asset: Address) -> Amount {
    chain.balance(asset, OUTSIDE).await.unwrap()
}

async fn restart(chain: &Chain, stored: Seen) -> Node {
    Node::start(chain.options(chain.ws_url()), stored).await
}

#[tokio::test]
async fn a_transfer_lands_once_across_kills_and_higher_fees() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let rent = order("rent", ETH, Some(500));

    // Killed before its caller is answered.
    let node = restart(&chain, Seen { stalls_on_journal: true, ..Seen::default() }).await;
    tokio::select! {
        answer = node.wallet.send(rent.clone(), &[]) => panic!("not on disk, yet {answer:?}"),
        _ = node.until(|seen| !seen.journal.is_empty()) => {}
    }
    assert_eq!(node.wallet.transfer("rent").await, Ok(None));
    let queued = node.stop().await;
    assert!(chain.mempool().await.is_empty());

    let node = restart(&chain, queued.clone()).await;
    node.wallet.send(rent.clone(), &[]).await.unwrap();
    let first = chain.until_mempool(&[None]).await.remove(0);
    let busy = node.wallet.send(order("next", ETH, Some(500)), &[]).await;
    assert_eq!(busy, Err(WalletError::Busy("rent".into())));

    // A block too small for it passes, and the offer is raised.
    let stored = node.stop().await;
    chain.ask("evm_setBlockGasLimit", json!(["0x5000"])).await;
    chain.advance_time(70).await.unwrap();
    chain.ask("evm_setBlockGasLimit", json!(["0x1c9c380"])).await;
    let node = restart(&chain, stored).await;
    let is_raised = |pool: &Vec<Value>| pool.len() == 1 && pool[0]["hash"] != first["hash"];
    let raised = until(async || chain.mempool().await, is_raised).await.remove(0);
    assert_eq!(raised["nonce"], first["nonce"]);

    // It lands while the node is down.
    let stored = node.stop().await;
    chain.mine(1).await.unwrap();
    chain.set_automine(true).await.unwrap();
    let node = restart(&chain, stored).await;
    let landed = until_status(&node, "rent", Confirmed).await;
    assert_eq!(json!(landed.hash), raised["hash"]);
    let node = restart(&chain, node.stop().await).await;
    assert_eq!(node.wallet.send(rent, &[]).await, Ok(landed));
    let other = node.wallet.send(order("rent", ETH, Some(501)), &[]).await;
    assert_eq!(other, Err(WalletError::IdReused("rent".into())));
    assert_eq!(node.wallet.gas_spent().await, Ok(Amount::ZERO));
    node.stop().await;

    // A copy of the store from before it was signed does not send it again.
    let node = restart(&chain, queued).await;
    until_status(&node, "rent", Unknown).await;
    node.settle(&chain).await;
    assert_eq!((received(&chain, ETH).await, chain.paid_for().await), (500.into(), 1));

    node.wallet.send(order("next", ETH, Some(500)), &[]).await.unwrap();
    until_status(&node, "next", Confirmed).await;
    assert_eq!(received(&chain, ETH).await, 1000.into());
}

#[tokio::test]
async fn a_defence_takes_a_transfers_place_and_the_transfer_follows_once_that_is_confirmed() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, ledger) = (chain.node(2).await, chain.ledger(1));
    node.wallet.send(order("a", ETH, Some(7)), &[0]).await.unwrap();
    chain.until_mempool(&[None]).await;

    let call = ledger.checkpoint(2);
    node.want(ledger.id(), &call, Some(chain.block_time().await.unwrap() + DURATION));
    assert_eq!(quantity(&chain.until_mempool(&[Some(&call)]).await[0]["nonce"]), 0);
    chain.mine(1).await.unwrap();
    node.settle(&chain).await;
    assert!(chain.mempool().await.is_empty(), "a reorganisation could still land the first");

    let options = Options { confirmations: Some(2), ..chain.options(chain.ws_url()) };
    let displaced = node.stop().await;
    let node = Node::start(options.clone(), displaced.clone()).await;
    chain.mine(1).await.unwrap();
    assert_eq!(quantity(&chain.until_mempool(&[None]).await[0]["nonce"]), 1);
    chain.mine(1).await.unwrap();
    until_status(&node, "a", Mined).await;
    chain.mine(1).await.unwrap();
    until_status(&node, "a", Confirmed).await;
    node.stop().await;

    // An old copy of the store knows only that the defence took its nonce.
    until_status(&Node::start(options, displaced).await, "a", Unknown).await;
    assert!(chain.mempool().await.is_empty());
    assert_eq!((received(&chain, ETH).await, chain.paid_for().await), (7.into(), 2));
}

#[tokio::test]
async fn a_spike_of_fees_takes_none_of_the_reserve_and_the_defence_goes_first() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), ETHER.into()).await.unwrap();
    chain.set_automine(false).await.unwrap();
    let (node, ledger) = (chain.node(0).await, chain.ledger(1));
    node.wallet.send(order("a", ETH, None), &[64]).await.unwrap();
    chain.until_mempool(&[None]).await;
    let dear_block = async || {
        chain.ask("anvil_setNextBlockBaseFeePerGas", json!([format!("{:#x}", 50 * GWEI)])).await;
        chain.advance_time(61).await.unwrap();
        node.settle(&chain).await;
    };
    dear_block().await;
    dear_block().await;
    assert_eq!(chain.paid_for().await, 0);

    let call = ledger.checkpoint(2);
    node.want(ledger.id(), &call, Some(chain.block_time().await.unwrap() + DURATION));
    chain.until_mempool(&[Some(&call)]).await;
    dear_block().await;
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    until_status(&node, "a", Failed).await;
    assert_eq!(received(&chain, ETH).await, Amount::ZERO);
}

#[tokio::test]
async fn a_defence_that_cannot_afford_to_outbid_a_transfer_follows_an_empty_transaction() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), (5_000_000 * GWEI).into()).await.unwrap();
    chain.set_automine(false).await.unwrap();
    let filter = Filter::start(&chain).await;
    let tip = format!("{:#x}", 100 * GWEI);
    filter.answer(move |method, _| (method == "eth_maxPriorityFeePerGas").then(|| Ok(json!(tip))));
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.wallet.send(order("a", ETH, Some(7)), &[]).await.unwrap();
    chain.until_mempool(&[None]).await;

    let (node, ledger) = (restart(&chain, node.stop().await).await, chain.ledger(1));
    node.want(ledger.id(), &ledger.checkpoint(2), Some(u64::MAX));
    node.settle(&chain).await;
    assert_eq!(chain.mempool().await.len(), 2);
    chain.mine(1).await.unwrap();
    node.until_report(ledger.id(), |report| report.confirmed.status.turn == 2).await;
    assert_eq!(received(&chain, ETH).await, Amount::ZERO);
}

/// A store with a deposit in the mempool, and a transfer that is not yet signed.
async fn queued_behind_a_deposit(chain: &Chain) -> Seen {
    chain.set_automine(false).await.unwrap();
    let (node, call) = (chain.node(0).await, deposit(ETH, channel(1), 0, 5));
    node.want(channel(1), &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    let node = restart(chain, Seen { stalls_on_journal: true, ..node.stop().await }).await;
    let queued = tokio::select! {
        answer = node.wallet.send(order("a", ETH, Some(7)), &[]) => panic!("{answer:?}"),
        seen = node.until(|seen| String::from_utf8_lossy(&seen.journal).contains("Queued")) => seen,
    };
    Seen { journal: queued.journal, ..node.stop().await }
}

#[tokio::test]
async fn an_old_store_does_not_repeat_a_transfer_that_took_the_nonce_of_a_dropped_call() {
    for is_mined in [true, false] {
        let chain = Chain::start().await;
        let mut backup = queued_behind_a_deposit(&chain).await;
        let node = restart(&chain, Seen { wants: [].into(), ..backup.clone() }).await;
        chain.until_mempool(&[None]).await;
        node.stop().await;
        if is_mined {
            chain.mine(1).await.unwrap();
            backup.wants.clear();
        }

        let node = restart(&chain, backup).await;
        node.settle(&chain).await;
        assert_eq!(node.wallet.transfer("a").await.unwrap().unwrap().status, Unknown);
        chain.mine(1).await.unwrap();
        // In the mempool, it may be outbid by the deposit.
        let received = received(&chain, ETH).await;
        assert!(received == 7.into() || (!is_mined && received.is_zero()), "{received}");
    }
}

#[tokio::test]
async fn a_queued_transfer_outlives_a_restart_if_the_journal_explains_every_nonce() {
    for is_mined in [true, false] {
        let chain = Chain::start().await;
        let stored = queued_behind_a_deposit(&chain).await;
        if is_mined {
            chain.mine(1).await.unwrap();
        }
        let node = restart(&chain, stored).await;
        until_status(&node, "a", Pending).await;
        node.settle(&chain).await;
        chain.mine(1).await.unwrap();
        until_status(&node, "a", Confirmed).await;
    }
}

#[tokio::test]
async fn a_transfer_without_a_receipt_is_not_sent_again() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.answer(|method, _| (method == "eth_getTransactionReceipt").then_some(Ok(Value::Null)));
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.wallet.send(order("a", ETH, Some(7)), &[]).await.unwrap();
    assert!(until_status(&node, "a", Unknown).await.hash.is_some());
    assert_eq!((received(&chain, ETH).await, chain.paid_for().await), (7.into(), 1));
}

#[tokio::test]
async fn a_transfer_whose_receipt_comes_late_reaches_the_books() {
    use nitro_engine::api::EntryKind;

    let chain = Chain::start().await;
    let (filter, asked) = (Filter::start(&chain).await, std::cell::Cell::new(0));
    filter.answer(move |method, _| {
        let is_early = method == "eth_getTransactionReceipt" && asked.replace(asked.get() + 1) < 4;
        is_early.then_some(Ok(Value::Null))
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.wallet.send(order("a", ETH, Some(7)), &[]).await.unwrap();
    until_status(&node, "a", Confirmed).await;
    let kinds = |seen: &Seen| Vec::from_iter(seen.spent.iter().map(|it| it.kind));
    node.until(|seen| kinds(seen) == [EntryKind::Transfer, EntryKind::Gas]).await;
}

#[tokio::test]
async fn a_refused_transfer_has_failed_only_once_its_nonce_is_used_up() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.refuse(|method, params| {
        let is_it =
            method == "eth_sendRawTransaction" && params[0].to_string().contains("eeeeeeee");
        is_it.then_some("the recipient is blocked")
    });
    let node = Node::start(chain.options(filter.url()), Seen::default()).await;
    node.wallet.send(order("a", ETH, Some(7)), &[]).await.unwrap();
    assert!(until_status(&node, "a", Failed).await.reason.unwrap().contains("blocked"));
    assert_eq!((received(&chain, ETH).await, chain.paid_for().await), (Amount::ZERO, 1));
}

#[tokio::test]
async fn all_that_can_be_spared_leaves_the_reserve_and_the_wanted_deposits() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), ETHER.into()).await.unwrap();
    let node = chain.node(0).await;
    // It waits for the peer's deposit.
    node.want(channel(1), &deposit(ETH, channel(1), 3, ETHER / 2), None);
    node.settle(&chain).await;

    let refusal = node.wallet.send(order("a", ETH, Some(ETHER / 2)), &[64]).await.unwrap_err();
    let WalletError::Insufficient { holding, .. } = &refusal else { panic!("{refusal}") };
    assert_eq!(**holding, node.wallet.funds(ETH, &[64]).await.unwrap().own);
    let price = quantity(&chain.ask("eth_gasPrice", json!([])).await);
    assert!(holding.reserve > (26_300_000 * price).into() && holding.deposits > (ETHER / 2).into());

    let sent = node.wallet.send(order("a", ETH, None), &[64]).await.unwrap().amount;
    until_status(&node, "a", Confirmed).await;
    assert_eq!(received(&chain, ETH).await, sent);
    let left = chain.balance(ETH, us().address()).await.unwrap();
    let dust = left.checked_sub(holding.reserve.saturating_add(holding.deposits)).unwrap();
    assert!(dust < (100_000 * price).into(), "{dust}");

    chain.make(&deposit(ETH, channel(1), 0, 3)).await;
    node.until_held(channel(1), ETHER / 2 + 3).await;
    node.settle(&chain).await;
    // Told otherwise, it keeps nothing.
    node.wallet.send(order("b", ETH, None), &[]).await.unwrap();
    until_status(&node, "b", Confirmed).await;
    assert!(chain.balance(ETH, us().address()).await.unwrap() < (100_000 * price).into());
}

#[tokio::test]
async fn all_of_the_native_asset_leaves_the_gas_for_the_tokens() {
    for own_key in [None, Some(Signer::from_bytes(&[9; 32]).unwrap())] {
        let chain = Chain::start().await;
        let token = chain.deploy(fixtures::TOKEN).await.unwrap();
        let holder = own_key.clone().unwrap_or_else(us).address();
        chain.mint(token, holder, 900.into()).await.unwrap();
        let options = Options { own_key, tokens: vec![token], ..chain.options(chain.ws_url()) };
        let node = Node::start(options, Seen::default()).await;
        let all_gas = |id| Order { from: Purse::Gas, ..order(id, ETH, None) };

        node.wallet.send(all_gas("a"), &[]).await.unwrap();
        until_status(&node, "a", Confirmed).await;
        assert!(chain.balance(ETH, us().address()).await.unwrap() < (ETHER / 100).into());
        node.wallet.send(order("b", token, None), &[]).await.unwrap();
        until_status(&node, "b", Confirmed).await;
        assert_eq!(received(&chain, token).await, 900.into());

        // With the tokens gone, nothing is kept.
        node.wallet.send(all_gas("c"), &[]).await.unwrap();
        until_status(&node, "c", Confirmed).await;
        let price = quantity(&chain.ask("eth_gasPrice", json!([])).await);
        assert!(chain.balance(ETH, us().address()).await.unwrap() < (100_000 * price).into());
    }
}

#[tokio::test]
async fn a_transfers_id_lasts_a_day_however_many_follow_it() {
    let chain = Chain::start().await;
    let node = chain.node(0).await;
    node.wallet.send(order("first", ETH, Some(7)), &[]).await.unwrap();
    until_status(&node, "first", Confirmed).await;
    let mut stored = node.stop().await;
    let mut journal: Value = serde_json::from_slice(&stored.journal).unwrap();
    let records = journal["transfers"].as_array_mut().unwrap();
    for number in 1..1999 {
        records.push(records[0].clone());
        records[number]["transfer"]["order"]["id"] = number.to_string().into();
    }
    stored.journal = journal.to_string().into();

    let node = restart(&chain, stored).await;
    node.wallet.send(order("last", ETH, Some(7)), &[]).await.unwrap();
    until_status(&node, "last", Confirmed).await;
    let repeated = node.wallet.send(order("first", ETH, Some(7)), &[]).await;
    assert_eq!(repeated.unwrap().status, Confirmed);
    let refusal = node.wallet.send(order("more", ETH, Some(7)), &[]).await.unwrap_err();
    assert!(refusal.to_string().contains("2000 transfers in a day"), "{refusal}");

    chain.advance_time(86_401).await.unwrap();
    node.wallet.send(order("more", ETH, Some(7)), &[]).await.unwrap();
    assert_eq!(node.wallet.transfer("first").await, Ok(None));
}

#[tokio::test]
async fn payouts_can_be_sent_from_an_own_account_that_has_no_gas() {
    let chain = Chain::start().await;
    let own = Signer::from_bytes(&[9; 32]).unwrap();
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    chain.mint(token, own.address(), 900.into()).await.unwrap();
    chain.mint(token, us().address(), 50.into()).await.unwrap();
    let options = chain.options(chain.ws_url());
    let options = Options { own_key: Some(own.clone()), tokens: vec![token], ..options };
    let node = Node::start(options, Seen::default()).await;
    let funds = node.wallet.funds(token, &[1]).await.unwrap();
    assert_eq!((funds.own.account, funds.own.balance), (own.address(), 900.into()));
    assert_eq!((funds.gas.account, funds.gas.balance), (us().address(), 50.into()));

    node.wallet.send(order("a", token, None), &[1]).await.unwrap();
    until_status(&node, "a", Confirmed).await;
    node.wallet.send(Order { from: Purse::Gas, ..order("b", token, Some(5)) }, &[1]).await.unwrap();
    until_status(&node, "b", Confirmed).await;
    assert_eq!(received(&chain, token).await, 905.into());

    // The reserve is the gas account's to keep.
    chain.set_balance(own.address(), ETHER.into()).await.unwrap();
    node.wallet.send(order("c", ETH, None), &[256]).await.unwrap();
    until_status(&node, "c", Confirmed).await;
    assert!(received(&chain, ETH).await > (ETHER / 1000 * 999).into());
    assert_eq!(node.wallet.gas_spent().await, Ok(Amount::ZERO));
}

#[tokio::test]
async fn an_order_that_would_lose_its_money_is_refused_and_costs_nothing() {
    let chain = Chain::start().await;
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    let refuser = chain.deploy(fixtures::REFUSER).await.unwrap();
    let options = Options { tokens: vec![token], ..chain.options(chain.ws_url()) };
    let node = Node::start(options, Seen::default()).await;
    let to = |to, asset| Order { to, ..order("a", asset, Some(1)) };
    for (order, cause) in [
        (to(Address::ZERO, ETH), "the zero address"),
        (to(chain.network.adjudicator, ETH), "the adjudicator"),
        (to(token, token), "a token's own contract"),
        (to(us().address(), ETH), "the account that would send it"),
        (to(refuser, ETH), "would revert"),
        (to(OUTSIDE, refuser), "is not allowed"),
        (order("a", token, None), "cannot spare"),
        (order("a", ETH, Some(0)), "more than zero"),
        (order("", ETH, Some(1)), "id is 1 to 256 bytes"),
    ] {
        let refusal = node.wallet.send(order, &[]).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!((node.wallet.transfer("a").await, chain.paid_for().await), (Ok(None), 0));
}

#[tokio::test]
async fn the_gas_of_channels_is_counted_once_also_from_a_journal_of_format_1() {
    let chain = Chain::start().await;
    chain.set_automine(false).await.unwrap();
    let (node, call) = (chain.node(0).await, deposit(ETH, channel(1), 0, 5));
    node.want(channel(1), &call, None);
    chain.until_mempool(&[Some(&call)]).await;
    let mut stored = node.stop().await;
    let attempts =
        &serde_json::from_slice::<Value>(&stored.journal).unwrap()["slots"]["0"]["attempts"];
    stored.journal = json!({"slots": {"0": {"attempts": attempts}}}).to_string().into();
    chain.mine(1).await.unwrap();
    chain.set_automine(true).await.unwrap();

    for name in 2..5 {
        let node = restart(&chain, stored).await;
        node.want(channel(name), &deposit(ETH, channel(name), 0, 5), None);
        node.until_held(channel(name), 5).await;
        node.settle(&chain).await;
        let paid = chain.fees_paid(us().address()).await.unwrap();
        assert_eq!(node.wallet.gas_spent().await, Ok(paid));
        stored = node.stop().await;
    }
}

#[tokio::test]
async fn a_deposit_leaves_the_gas_to_get_it_back() {
    let chain = Chain::start().await;
    chain.set_balance(us().address(), ETHER.into()).await.unwrap();
    let node = chain.node(0).await;
    let price = quantity(&chain.ask("eth_gasPrice", json!([])).await);
    node.want(channel(1), &deposit(ETH, channel(1), 0, ETHER - 300_000 * price), None);
    let seen = node.until(|seen| !seen.failures.is_empty()).await;
    assert!(seen.failures[0].1.contains("the gas to get it back"), "{:?}", seen.failures);
    assert_eq!(chain.paid_for().await, 0);

    let most = node.wallet.depositable(ETH).await.unwrap().to_u64().unwrap();
    node.want(channel(1), &deposit(ETH, channel(1), 0, most), None);
    node.until_held(channel(1), most).await;
}

#[tokio::test]
async fn no_deposit_for_a_peer_spends_the_gas_that_the_other_ledgers_need() {
    let chain = Chain::start().await;
    let token = chain.deploy(fixtures::TOKEN).await.unwrap();
    chain.mint(token, us().address(), 100.into()).await.unwrap();
    let options = Options { tokens: vec![token], ..chain.options(chain.ws_url()) };
    let node = Node::start(options, Seen::default()).await;
    let price = quantity(&chain.ask("eth_gasPrice", json!([])).await);
    chain.set_balance(us().address(), (3_000_000 * price).into()).await.unwrap();
    node.defend(&[0; 40], &[channel(1), channel(2)]);
    node.want(channel(1), &deposit(ETH, channel(1), 0, 5), None);
    node.want(channel(2), &deposit(token, channel(2), 0, 5), None);
    let seen = node.until(|seen| seen.failures.len() == 2).await;
    assert!(seen.failures.iter().all(|(_, why)| why.contains("the gas to defend every ledger")));
    node.want(channel(3), &deposit(ETH, channel(3), 0, 5), None);
    node.want(channel(4), &deposit(token, channel(4), 0, 5), None);
    node.until_held(channel(3), 5).await;
    node.until_held(channel(4), 5).await;
    node.until_health(|health| health.short_of_gas).await;

    node.defend(&[0], &[channel(1), channel(2)]);
    node.until_held(channel(1), 5).await;
    node.until_held(channel(2), 5).await;
    node.until_health(|health| !health.short_of_gas).await;
}

#[tokio::test]
async fn the_model_sends_once_for_an_id_from_either_account() {
    let (chain, own, gas) = (SharedChain::new(), Anvil::key(2).address(), us().address());
    chain.fund(ETH, own, 100.into());
    chain.fund(ETH, gas, 10.into());
    for _ in 0..2 {
        let wallet = chain.client(gas).paid_at(own).wallet();
        assert_eq!(wallet.send(order("a", ETH, Some(60)), &[]).await.unwrap().status, Confirmed);
        wallet.send(Order { from: Purse::Gas, ..order("b", ETH, None) }, &[]).await.unwrap();
        let refusal = wallet.send(order("c", ETH, Some(41)), &[]).await;
        assert!(matches!(refusal, Err(WalletError::Insufficient { .. })));
        assert_eq!(wallet.funds(ETH, &[]).await.unwrap().own.balance, 40.into());
        assert_eq!(chain.balance(ETH, OUTSIDE), 70.into());
    }
}
