//! Every method and path against every scope.

use std::collections::BTreeMap;

use nitro_rpc::{
    Scope::{self, Admin, Pay, Read, Receive},
    server::Extras,
};
use serde_json::{Value, json};

use crate::{
    backup::Pieces,
    discover::document,
    fixture::{Node, TOKEN},
    raw::{Socket, bearer, call, http, post_as},
};

const SCOPES: [Scope; 4] = [Read, Receive, Pay, Admin];

/// Who may call each released method, besides `admin`. Tokens that users hold depend on it.
const RELEASED: &[(&str, &[Scope])] = &[
    ("rpc.discover", &[Read, Receive, Pay]),
    ("nitro_authorize", &[Pay]),
    ("nitro_cancelObjective", &[Receive, Pay]),
    ("nitro_charge", &[Receive]),
    ("nitro_closeLedgerChannel", &[]),
    ("nitro_closePaymentChannel", &[Receive, Pay]),
    ("nitro_connectPeer", &[]),
    ("nitro_createLedgerChannel", &[]),
    ("nitro_createPaymentChannel", &[Pay]),
    ("nitro_createToken", &[]),
    ("nitro_createVoucher", &[Pay]),
    ("nitro_depositToLedger", &[]),
    ("nitro_getAccess", &[Read, Receive, Pay]),
    ("nitro_getBalance", &[Read]),
    ("nitro_getEarnings", &[Read]),
    ("nitro_getInfo", &[Read, Receive, Pay]),
    ("nitro_getLedgerChannel", &[Read]),
    ("nitro_getObjective", &[Read, Receive, Pay]),
    ("nitro_getPaymentChannel", &[Read, Receive, Pay]),
    ("nitro_getTerms", &[Read]),
    ("nitro_getTransfer", &[Read]),
    ("nitro_listLedgerChannels", &[Read, Receive]),
    ("nitro_listObjectives", &[Read]),
    ("nitro_listPaymentChannels", &[Read, Receive, Pay]),
    ("nitro_listPayments", &[Read, Receive]),
    ("nitro_listPeers", &[Read]),
    ("nitro_listTokens", &[]),
    ("nitro_pay", &[Pay]),
    ("nitro_quoteChannel", &[Read, Pay]),
    ("nitro_receiveVoucher", &[Receive]),
    ("nitro_refund", &[Receive, Pay]),
    ("nitro_requestTerms", &[Read]),
    ("nitro_revokeToken", &[]),
    ("nitro_sendFromWallet", &[]),
    ("nitro_setTerms", &[]),
    ("nitro_finishCharge", &[Receive]),
    ("nitro_signRequest", &[Pay]),
    ("nitro_subscribe", &[Read]),
    ("nitro_unsubscribe", &[Read]),
    ("nitro_waitObjective", &[Read, Receive, Pay]),
    ("nitro_withdrawFromLedger", &[]),
];

/// The scopes of every method: those above, and the document's for a method that is newer.
async fn methods(node: &Node) -> BTreeMap<String, Vec<Scope>> {
    let document = document(node).await;
    let listed = document["methods"].as_array().unwrap().iter().map(|method| {
        let scopes = serde_json::from_value(method["x-scopes"].clone()).unwrap();
        (method["name"].as_str().unwrap().into(), scopes)
    });
    listed
        .chain(RELEASED.iter().map(|(name, scopes)| (name.to_string(), scopes.to_vec())))
        .collect()
}

#[tokio::test]
async fn every_method_answers_exactly_its_scopes() {
    let node = Node::start().await;
    let methods = methods(&node).await;
    for set in 1..1 << SCOPES.len() {
        let held: Vec<_> = (0..4).filter(|n| set >> n & 1 == 1).map(|n| SCOPES[n]).collect();
        let (_, secret) = node.token(&format!("set {set}"), &held).await;
        let mut socket = Socket::open_as(node.addr, &secret).await.unwrap();
        for (method, wanted) in &methods {
            let may = held.iter().any(|scope| *scope == Admin || wanted.contains(scope));
            // Only a call that has reached its method is told of an unknown parameter.
            let (text, code) =
                (call(1, method, json!({"odd": 1})), if may { -32602 } else { 1050 });
            let answer = socket.ask(&text).await;
            assert_eq!(answer["error"]["code"], code, "{held:?} {method}: {answer}");

            let code = if may && method.ends_with("subscribe") { -32600 } else { code };
            let (_, batch) = post_as(node.addr, &secret, &format!("[{text}]")).await;
            assert_eq!(batch[0]["error"]["code"], code, "{held:?} {method}: {batch}");
        }
    }
}

#[tokio::test]
async fn metrics_need_read_and_a_backup_needs_admin() {
    let node = Node::with(Extras { backups: Pieces::of(&[Ok("a")]), ..Extras::default() }).await;
    let mut cases = vec![(String::new(), 401, 401), (TOKEN.into(), 200, 200)];
    for (scope, metrics, backup) in
        [(Read, 200, 403), (Receive, 403, 403), (Pay, 403, 403), (Admin, 200, 200)]
    {
        cases.push((node.token(&scope.to_string(), &[scope]).await.1, metrics, backup));
    }
    for (token, metrics, backup) in cases {
        let header = format!("Authorization: Bearer {token}");
        assert_eq!(http(node.addr, "GET /metrics", &[&header], "").await.0, metrics);
        assert_eq!(http(node.addr, "GET /backup", &[&header], "").await.0, backup);
    }
}

#[tokio::test]
async fn go_nitros_api_is_no_way_round_a_scope() {
    let node = Node::with(Extras { go_nitro: true, ..Extras::default() }).await;
    let ask = async |token: &str| {
        let request = call(1, "get_auth_token", json!({}));
        let (status, answer) = http(node.addr, "POST /api/v1", &[&bearer(token)], &request).await;
        assert_eq!(answer["result"].is_string(), status == 200, "{answer}");
        let socket = Socket::handshake(node.addr, "/api/v1/subscribe", token, None).await;
        assert_eq!(socket.as_ref().err().copied().unwrap_or(200), status);
        (status, socket.ok())
    };
    let mut anyones = ask("").await.1.unwrap();

    for scope in [Read, Receive, Pay] {
        let (id, secret) = node.token(&scope.to_string(), &[scope]).await;
        assert_eq!(ask(&secret).await.0, 403);
        node.revoke(id).await;
        assert_eq!(ask(&secret).await.0, 401);
    }
    assert_eq!(anyones.next().await, None::<Value>);
    assert_eq!((ask("").await.0, ask("wrong").await.0, ask(TOKEN).await.0), (401, 401, 200));
    let (id, secret) = node.token("admin", &[Admin]).await;
    let mut admins = ask(&secret).await.1.unwrap();
    node.revoke(id).await;
    assert_eq!(admins.next().await, None::<Value>);
}
