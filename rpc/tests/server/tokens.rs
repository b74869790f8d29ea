use nitro_rpc::{
    Client, CreateToken, Error, ErrorKind, RevokeToken, Scope, Seconds, Subscribe, Timestamp,
};
use serde_json::json;

use crate::{
    fixture::{Node, in_time},
    raw::{Socket, call, get_info, post, post_as},
};

#[tokio::test]
async fn a_secret_is_given_once_even_under_an_idempotency_key() {
    let node = Node::start().await;
    let admin = node.client().await;
    let params = CreateToken::new(" shop ".into(), vec![Scope::Pay, Scope::Read, Scope::Pay]);
    let first = admin.create_token(params.clone().idempotency_key("k")).await.unwrap();
    let again = admin.create_token(params.idempotency_key("k")).await.unwrap();
    assert_eq!((&again.token, &again.secret), (&first.token, &None));
    assert_eq!(
        (&*first.token.name, &*first.token.scopes),
        ("shop", &[Scope::Read, Scope::Pay][..])
    );
    assert_eq!(admin.list_tokens().await.unwrap(), [again.token]);

    let secret = first.secret.as_ref().unwrap();
    assert!(!format!("{first:?}").contains(secret));
    let holder = Client::connect(&node.addr.to_string(), secret).await.unwrap();
    assert_eq!(holder.get_access().await.unwrap().token, Some(first.token));
    let access = admin.get_access().await.unwrap();
    assert_eq!((access.scopes.len(), access.token), (4, None));
}

#[tokio::test]
async fn a_token_that_makes_no_sense_is_refused() {
    let node = Node::start().await;
    node.token("Taken", &[Scope::Read]).await;
    let limit = json!({ "amount": 1 });
    for (change, cause) in [
        (json!({ "name": " " }), "1 to 64"),
        (json!({ "name": "a\nb" }), "one line"),
        (json!({ "name": "é".repeat(65) }), "1 to 64"),
        (json!({ "name": "taken " }), "already"),
        (json!({ "scopes": [] }), "at least one scope"),
        (json!({ "scopes": ["write"] }), "one of read, receive, pay, admin"),
        (json!({ "expiresIn": 0 }), "has passed"),
        (json!({ "expiresAt": "2020-01-01T00:00:00Z" }), "has passed"),
        (json!({ "expiresIn": 9, "expiresAt": "2999-01-01T00:00:00Z" }), "at most one"),
        (json!({ "scopes": ["pay", "admin"], "limits": [limit] }), "could make one without"),
        (json!({ "scopes": ["read"], "limits": [limit] }), "needs the scope pay"),
        (json!({ "limits": [limit, limit] }), "two limits"),
        (json!({ "limits": [{ "amount": -1 }] }), "limits[0].amount"),
        (json!({ "limits": [{ "amount": 1, "asset": "11".repeat(20) }] }), "not an asset"),
    ] {
        let mut params = json!({ "name": "new", "scopes": [" PAY"] });
        params.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let error = post(node.addr, &call(1, "nitro_createToken", params)).await.1["error"].take();
        assert_eq!(error["code"], -32602, "{change}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{change}: {error}");
    }
    assert_eq!(node.client().await.list_tokens().await.unwrap().len(), 1);
}

#[tokio::test]
async fn revoking_ends_open_websockets_and_their_subscriptions() {
    let node = Node::start().await;
    let (id, secret) = node.token("reader", &[Scope::Read]).await;
    let url = node.addr.to_string();
    let other = Client::connect(&url, &node.token("other", &[Scope::Read]).await.1).await.unwrap();
    let client = Client::connect(&url, &secret).await.unwrap();
    let mut events = client.subscribe(Subscribe::new()).await.unwrap();
    let mut idle = Socket::open_as(node.addr, &secret).await.unwrap();

    node.revoke(id.clone()).await;
    assert!(client.get_info().await.is_err());
    let error = in_time(events.next()).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), Some(ErrorKind::Unauthorized), "{error}");
    assert_eq!(idle.next().await, None);
    assert_eq!(Client::connect(&url, &secret).await.unwrap_err(), Error::Unauthorized);
    other.get_info().await.unwrap();
    let again = node.client().await.revoke_token(RevokeToken::new(id)).await;
    assert_eq!(again.unwrap_err().kind(), Some(ErrorKind::UnknownToken));
}

#[tokio::test]
async fn revoking_ends_a_call_that_waits_over_http() {
    let node = Node::start().await;
    let (id, secret) = node.token("deputy", &[Scope::Admin]).await;
    let slow = call(1, "nitro_connectPeer", json!({ "multiaddr": "slow" }));
    let ((status, _), ()) = tokio::join!(post_as(node.addr, &secret, &slow), async {
        node.host.has_dialled(1).await;
        node.revoke(id).await;
    });
    assert_eq!(status, 401);
}

#[tokio::test]
async fn a_call_queued_behind_its_tokens_revocation_does_nothing() {
    let node = Node::start().await;
    let (id, secret) = node.token("deputy", &[Scope::Admin]).await;
    let revoke = call(1, "nitro_revokeToken", json!({ "tokenId": id }));
    let create = call(2, "nitro_createToken", json!({ "name": "heir", "scopes": ["admin"] }));
    let mut socket = Socket::open_as(node.addr, &secret).await.unwrap();
    let answers = socket.ask(&format!("[{revoke},{create}]")).await;
    assert_eq!(answers[0]["result"]["name"], "deputy");
    assert_eq!(answers[1]["error"]["code"], -32001);
    assert_eq!(node.client().await.list_tokens().await.unwrap(), []);
}

#[tokio::test]
async fn expiry_ends_an_open_websocket() {
    let node = Node::start().await;
    let admin = node.client().await;
    // On a busy machine, a short-lived token may expire before it is used.
    for seconds in [1, 4, 16, 50] {
        let params = CreateToken::new(format!("{seconds} s"), vec![Scope::Read]);
        let made = admin.create_token(params.expires_in(Seconds(seconds))).await.unwrap();
        let secret = made.secret.unwrap();
        let Ok(client) = Client::connect(&node.addr.to_string(), &secret).await else { continue };
        let Ok(mut events) = client.subscribe(Subscribe::new()).await else { continue };

        let error = in_time(events.next()).await.unwrap().unwrap_err();
        assert!(error.to_string().contains("expired"), "{error}");
        assert!(Some(Timestamp::now()) >= made.token.expires_at);
        assert!(client.get_info().await.is_err());
        let (status, answer) = post_as(node.addr, &secret, &get_info()).await;
        assert_eq!((status, &answer["error"]["message"]), (401, &json!(error.to_string())));
        return assert!(admin.list_tokens().await.unwrap().contains(&made.token));
    }
    panic!("no token could be used before it expired");
}
