use futures::future::join_all;
use nitro_rpc::{Address, Amount, Client, ConnectPeer, Error, ErrorKind, SendFromWallet};

use crate::fixture::{ADDRESS, Node, TOKEN, in_time};

#[tokio::test]
async fn a_url_and_token_work_as_people_write_them() {
    let node = Node::start().await;
    let addr = node.addr;
    for url in [format!("{addr}"), format!(" HTTP://{addr}/\n"), format!("ws://{addr}/?x=1")] {
        let client = Client::connect(&url, &format!("\u{feff}{TOKEN}\r\n")).await.unwrap();
        assert_eq!(client.get_info().await.unwrap().address, ADDRESS);
    }
}

#[tokio::test]
async fn a_failure_to_connect_names_its_cause_and_no_secret() {
    let node = Node::start().await;
    let addr = node.addr;
    assert_eq!(Client::connect(&addr.to_string(), "wrong").await.unwrap_err(), Error::Unauthorized);
    for (url, cause) in [
        (format!("ws://me:{TOKEN}@{addr}/rpc?token={TOKEN}"), "404"),
        (format!("wss://{addr}"), "cannot connect to wss://"),
        (format!("ftp://{addr}/?token={TOKEN}"), "scheme"),
    ] {
        let error = Client::connect(&url, TOKEN).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(TOKEN), "{error}");
    }
}

#[tokio::test]
async fn thousands_of_calls_in_flight_each_get_their_own_answer() {
    let node = Node::start().await;
    let client = node.client().await;
    let calls = (0..5000).map(|n| client.connect_peer(ConnectPeer::new(n.to_string())));
    for (n, answer) in in_time(join_all(calls)).await.into_iter().enumerate() {
        let Err(Error::Call(error)) = answer else { panic!("{answer:?}") };
        assert_eq!(error.kind, ErrorKind::PeerUnreachable);
        assert_eq!(error.data["multiaddr"], n.to_string());
    }
}

#[tokio::test]
async fn a_wallet_that_does_not_answer_leaves_the_ledgers_figures() {
    let node = Node::start().await;
    let client = node.client().await;
    let balance = client.get_balance().await.unwrap();
    assert_eq!((balance.assets[0].on_chain, balance.assets[0].spendable), (None, Amount::ZERO));
    assert!(balance.problem.is_some());

    let send = SendFromWallet::new(Address([9; 20]));
    for (params, kind) in [
        (send.clone(), ErrorKind::InvalidParams),
        (send.clone().all(true).amount(1), ErrorKind::InvalidParams),
        (send.all(true), ErrorKind::WalletUnavailable),
    ] {
        assert_eq!(client.send_from_wallet(params).await.unwrap_err().kind(), Some(kind));
    }
}
