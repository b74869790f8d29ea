//! Every error code, raised on real nodes: through the shell, or over RPC if no command makes the call.

use std::{cell::RefCell, collections::BTreeSet};

use serde_json::{Value, json};

use super::{
    exact::shop::Shop,
    market::Paywall,
    messages::{DOLLAR, in_dollars, run},
    web::Server,
};
use crate::{
    access::get,
    chain::proxy::{self, Relay},
    harness::{ErrorKind::*, *},
    raw::{call, post},
};

const STRANGER: Address = Address([0x77; 20]);
const UNKNOWN: ChannelId = ChannelId([0x77; 32]);

/// The codes that have come with a readable message.
#[derive(Default)]
struct Raised(RefCell<BTreeSet<i32>>);

impl Raised {
    fn note(&self, kind: ErrorKind, error: &Value, shown: &str) {
        println!("{kind:?}: {}", shown.trim());
        assert_eq!(error["code"], kind.code(), "{error}");
        assert_readable(shown);
        self.0.borrow_mut().insert(kind.code());
    }

    async fn shell(&self, kind: ErrorKind, node: &Node, line: &str) {
        self.ran(kind, run(node, &format!("{line} --json")).await);
    }

    fn ran(&self, kind: ErrorKind, ran: Ran) {
        let Ran { stdout, stderr, .. } = ran.fails_with("error");
        let answer: Value = serde_json::from_str(stdout.lines().last().expect(&stderr)).unwrap();
        self.note(kind, &answer["error"], &stderr);
    }

    async fn rpc(&self, kind: ErrorKind, node: &Node, method: &str, params: Value) {
        let error = post(node, &call(&format!("nitro_{method}"), params)).await["error"].take();
        self.note(kind, &error, error["message"].as_str().unwrap_or_default());
    }
}

async fn wrong_commands(raised: &Raised, [alice, _, bob]: &[Node; 3], id: ChannelId) {
    let payee = bob.address;
    let signature = nitro_protocols::Voucher::sign(id, (7 * DOLLAR).into(), &alice.key).signature;
    let voucher = json!({"channelId": id, "total": 7 * DOLLAR, "signature": signature});
    for key in ["used", "auto:s:16385"] {
        run(alice, &format!("pay {id} 0.25usdc --wait-for-payee --idempotency-key {key}"))
            .await
            .ok();
    }
    let upstream = Server::upstream().await;
    let flags = ["--price", "/*=1gwei", "--realm", "elsewhere.example"];
    let elsewhere = Paywall::start(bob, &upstream, &flags).await;
    let fetch = format!("fetch {} --max-price 1gwei -o {}", elsewhere.url, bob.path("a").display());
    for (kind, node, line) in [
        (InvalidParams, alice, format!("pay {id} 0usdc")),
        (UnknownChannel, alice, format!("channel show {UNKNOWN}")),
        (UnknownObjective, alice, format!("objective show VirtualFund-{UNKNOWN}")),
        (UnknownPeer, alice, format!("ledger open {STRANGER} 1usdc")),
        (WrongRole, bob, format!("pay {id} 1usdc")),
        (WrongStatus, alice, format!("objective cancel VirtualFund-{id}")),
        (InsufficientFunds, alice, format!("pay {id} 6usdc")),
        (InsufficientFunds, alice, "ledger withdraw 60usdc".into()),
        (InsufficientFunds, alice, format!("wallet send {STRANGER} 1000000000000000000usdc")),
        (NoLedger, alice, format!("channel open {payee} 1usdc --via {STRANGER}")),
        (LedgerInUse, alice, "ledger close".into()),
        (InvalidVoucher, bob, format!("voucher receive {voucher}")),
        (IdempotencyConflict, alice, format!("pay {id} 1usdc --idempotency-key used")),
        (KeyForgotten, alice, format!("pay {id} 1usdc --idempotency-key auto:s:1")),
        (PriceTooHigh, alice, format!("channel open {payee} 1usdc --max-fee 1.5usdc")),
        (UnacceptableTerms, alice, fetch),
        (NoRoute, alice, format!("channel open {STRANGER} 1usdc")),
        (UnknownTransfer, alice, "wallet wait none".into()),
        (Unauthorized, alice, "info --token wrong".into()),
    ] {
        raised.shell(kind, node, &line).await;
    }
}

async fn limited_tokens(raised: &Raised, alice: &Node, id: ChannelId) {
    for (kind, rules) in [
        (Forbidden, "--scope read".into()),
        (SpendingLimit, "--scope pay --limit 0.5usdc/day".into()),
        (SpendingLimit, "--scope pay --limit 9usdc --max-payment 0.5usdc".into()),
        (NotAllowed, format!("--scope pay --limit 9usdc --payee {STRANGER}")),
        (ApprovalNeeded, "--scope pay --limit 9usdc --ask-above 0.5usdc".to_owned()),
    ] {
        let name = rules.len();
        let token = run(alice, &format!("token create agent-{name} {rules}")).await.ok();
        raised.shell(kind, alice, &format!("pay {id} 1usdc --token {}", token.trim())).await;
    }
    // The shell looks these ids up in a list first.
    raised.rpc(UnknownToken, alice, "revokeToken", json!({"tokenId": "0000000000000000"})).await;
    let decision = json!({"approvalId": "0000000000000000", "approve": true});
    raised.rpc(UnknownApproval, alice, "decideApproval", decision).await;
}

async fn wrong_charges(raised: &Raised, [alice, _, bob]: &[Node; 3], id: ChannelId) {
    let usdc = bob.channel(id).await.asset;
    let charge = |name: &str, amount: u64| Charge::new(id, name.into(), amount.into()).asset(usdc);
    raised.rpc(InsufficientCredit, bob, "charge", json!(charge("a", 3 * DOLLAR))).await;
    let signed = async |at| {
        let request = SignRequest::new(id, DOLLAR.into(), "GET /".into(), at);
        let it = alice.sign_request(request).await.unwrap();
        charge(&it.request_id, DOLLAR).voucher(it.voucher).proof(it.proof)
    };
    let (fresh, stale) = (signed(Timestamp::now()).await, signed(Timestamp(1000)).await);
    bob.charge(fresh.clone()).await.unwrap();
    raised.rpc(AlreadyCharged, bob, "charge", json!(fresh)).await;
    raised.rpc(ProofExpired, bob, "charge", json!(stale)).await;
    raised.rpc(UnknownCharge, bob, "refund", json!(Refund::new(id, "b".into()))).await;
    raised.rpc(UnknownSale, bob, "getSale", json!({"saleId": 7})).await;
}

async fn wrong_authorizations(raised: &Raised) {
    let shop = Shop::open(1, &["--coin-price", "3000usdc"]).await;
    for (kind, value) in [(NotWorthGas, 10_000), (InvalidAuthorization, 900 * DOLLAR)] {
        let mut payload = shop.signed(json!({"value": value.to_string()})).await["payload"].take();
        let mut signed = payload["authorization"].take();
        let valid_before: u64 = signed["validBefore"].as_str().unwrap().parse().unwrap();
        let authorization = json!({
            "asset": shop.usdc, "from": shop.buyer, "value": value, "nonce": signed["nonce"].take(),
            "validAfter": 0, "validBefore": valid_before, "signature": payload["signature"],
        });
        let params = json!({"authorization": authorization, "hold": "request"});
        raised.rpc(kind, &shop.seller, "reserveAuthorization", params).await;
    }
}

async fn outages(raised: &Raised, net: &Net, [alice, hub, bob]: &mut [Node; 3], id: ChannelId) {
    let voucher = run(alice, &format!("voucher create {id} 0.25usdc")).await.ok();
    let relay = Relay::start(&net.anvil).await;
    bob.stop().await;
    bob.env.insert("NITRO_CHAIN_URL", relay.url("ws"));
    bob.flags = ["--blind-after=4s", "--retention=1s"].map(String::from).into();
    bob.start().await;
    let from_the_start = async || bob.subscribe(Subscribe::new().after(0_u64)).await.is_err();
    until("old events to go", from_the_start, |is_refused| *is_refused).await;
    raised.shell(EventsExpired, bob, "watch --after 0").await;

    relay.set(proxy::Line::Cut);
    bob.until_health(|status, _| status == 503).await;
    raised.shell(WalletUnavailable, bob, &format!("wallet send {STRANGER} 1usdc")).await;
    raised.shell(ChainBehind, bob, &format!("voucher receive {}", voucher.trim())).await;

    net.anvil.set_automine(false).await.unwrap();
    let send = format!("wallet send {STRANGER} 1usdc --no-wait");
    run(alice, &send).await.ok();
    raised.shell(Busy, alice, &send).await;

    tokio::join!(bob.stop(), hub.stop());
    raised.shell(PeerUnreachable, alice, &format!("peer connect {}", bob.multiaddr())).await;
    let (pay, top_up) = (format!("pay {id} 0.25usdc --wait-for-payee"), "ledger deposit 1usdc");
    let stopping = async {
        let (token, waiting) = (alice.token(), r#"nitro_queue_depth{queue="waiting"} 2"#);
        until("two waits", || get(alice, "/metrics", &token), |text| text.contains(waiting)).await;
        alice.signal(rustix::process::Signal::TERM);
    };
    tokio::join!(
        raised.shell(NotConfirmed, alice, &pay),
        raised.shell(ShuttingDown, alice, top_up),
        stopping
    );
}

#[tokio::test]
async fn no_error_has_a_bare_amount_or_debug_text() {
    let (raised, (net, mut nodes)) = (Raised::default(), in_dollars().await);
    let open = format!("channel open {} 5usdc --max-fee 2usdc --json", nodes[2].address);
    let id = run(&nodes[0], &open).await.json()["channelId"].as_str().unwrap().parse().unwrap();
    wrong_commands(&raised, &nodes, id).await;
    limited_tokens(&raised, &nodes[0], id).await;
    wrong_charges(&raised, &nodes, id).await;
    tokio::join!(wrong_authorizations(&raised), outages(&raised, &net, &mut nodes, id));

    // `nitro watch` resumes after this one by itself. The test of a stalled subscriber reads it.
    let codes = (-33_000..2000).filter(|code| *code != SubscriberLagged.code());
    let missing = codes.filter(|code| !raised.0.borrow().contains(code));
    assert_eq!(missing.filter_map(ErrorKind::from_code).collect::<Vec<_>>(), []);
}
