//! `deploy` on chains and accounts that are not its own.

use nitro_chain::evm::{self, Client, Existing};
use nitro_protocols::{Address, Network};

use super::*;
use crate::fees::{mine_at, set_tip_floor};

const DEPLOYER: &str = "0x4e59b44847b379578588920cA78FbF26c0B4956C";

/// A chain without the contracts.
async fn empty_chain(has_deployer: bool) -> Chain {
    let flags: &[_] = if has_deployer { &[] } else { &["--disable-default-create2-deployer"] };
    let chain = Chain::with(flags).await;
    assert_eq!(chain.ask("eth_getCode", json!([DEPLOYER, "latest"])).await != "0x", has_deployer);
    let Network { adjudicator, consensus_app, payment_app, .. } = chain.network;
    for address in [adjudicator, consensus_app, payment_app] {
        chain.ask("anvil_setCode", json!([address, "0x"])).await;
        chain.ask("anvil_setNonce", json!([address, "0x0"])).await;
    }
    chain.mine(1).await.unwrap();
    chain
}

async fn deploy(url: &str) -> Network {
    let network = evm::deploy(url, &us(), Existing::default(), None).await.unwrap();
    let Network { adjudicator, consensus_app, payment_app, .. } = network;
    let options = Options::new(url, adjudicator, consensus_app, payment_app);
    Client::connect(options, us()).await.unwrap();
    network
}

#[tokio::test]
async fn the_contracts_get_the_same_addresses_from_any_key_and_are_paid_for_once() {
    let (first, second) = (Chain::start().await, empty_chain(true).await);
    assert_eq!(deploy(&second.http_url()).await, first.network);
    assert_eq!(deploy(&first.http_url()).await, first.network);
    assert_eq!((first.paid_for().await, second.paid_for().await), (0, 3));
}

#[tokio::test]
async fn deploy_pays_the_chains_fees_and_climbs_past_a_tip_floor() {
    for (base, floor) in [(1, 26 * GWEI), (600, 0)] {
        let chain = empty_chain(false).await;
        mine_at(&chain, base).await;
        let filter = Filter::start(&chain).await;
        set_tip_floor(&filter, floor);
        deploy(&filter.url()).await;
        assert_eq!(chain.paid_for().await, 3);
    }
}

#[tokio::test]
async fn deploy_shares_its_key_with_another_sender() {
    for has_deployer in [true, false] {
        let chain = empty_chain(has_deployer).await;
        chain.set_automine(false).await.unwrap();
        let (from, to) = (us().address(), Address([0xee; 20]));
        let pay = async |nonce: &str, gwei: u64| {
            let fee = format!("{:#x}", gwei * GWEI);
            let payment = json!({"from": from, "to": to, "value": "0x1", "nonce": nonce,
                "maxFeePerGas": fee, "maxPriorityFeePerGas": fee});
            chain.ask("eth_sendTransaction", json!([payment])).await;
        };
        // One payment is pending already, and another takes the nonce of the first contract.
        // anvil loses a transaction that offers more than the one before it.
        pay("0x0", 60).await;
        let other_sender = async {
            until(async || chain.mempool().await.len(), |pending| *pending == 2).await;
            pay("0x1", 50).await;
            chain.mine(1).await.unwrap();
            chain.set_automine(true).await.unwrap();
        };
        let url = chain.http_url();
        tokio::join!(deploy(&url), other_sender);
        assert_eq!((chain.balance(ETH, to).await.unwrap(), chain.paid_for().await), (2.into(), 5));
    }
}
