//! Emptying a wallet that holds tokens.

use crate::harness::*;

const OUTSIDE: Address = Address([0xee; 20]);

#[tokio::test]
async fn sending_all_keeps_the_gas_for_the_tokens_and_says_so() {
    let net = Net::start().await;
    let token = net.token().await;
    let (node, to) = (net.node("alice", &[]).await, OUTSIDE.to_string());
    let send_all = async |more: &[&str]| {
        node.shell(&[&["wallet", "send", &to, "all"], more].concat()).await.ok()
    };

    let said = send_all(&[]).await;
    assert!(said.contains(" as gas for the tokens still in the wallet"), "{said}");
    send_all(&["--asset", "usdc"]).await;
    assert_eq!(net.anvil.balance(token, node.address).await.unwrap(), Amount::ZERO);
    let said = send_all(&[]).await;
    assert!(!said.contains("Kept"), "{said}");
}
