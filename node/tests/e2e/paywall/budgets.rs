//! What a token may buy, and the record of what was bought, through the shell.

use nitro_rpc::scheme::Challenge;
use serde_json::{Value, json};

use super::market::*;
use crate::harness::*;

async fn shell(node: &Node, words: &str) -> Ran {
    node.shell(&words.split(' ').collect::<Vec<_>>()).await
}

async fn token(market: &Market, words: &str) -> String {
    shell(&market.alice, &format!("token create --scope pay {words}")).await.ok().trim().into()
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[tokio::test]
async fn spending_equals_the_sellers_sales_and_a_token_sees_only_its_own() {
    let market = Market::open(&["--channel-fee", "3"]).await;
    let alice = &market.alice;
    let prices = ["--price", "/chunked/*=10+1/byte", "--price", "/*=700"];
    let paywall = market.paywall(&prices).await;
    let agent = token(&market, "agent --limit 1eth/week").await;
    let flags = format!("--max-price 90000 --token {agent}");
    market.fetch(&paywall.at("/a;=1?key=secret"), "--max-price 90000 -d x").await.ok();
    market.fetch(&paywall.at("/status/500"), &flags).await.fails_with("500");
    market.fetch(&paywall.at("/chunked/5000"), &flags).await.ok();

    let all = shell(alice, "spending --json").await.json();
    assert_eq!(column(&all, "url"), json!([paywall.at("/a;=1"), paywall.at("/chunked/5000")]));
    assert_eq!(column(&all, "token"), json!([null, "agent"]));
    assert_eq!(column(&all, "amount"), json!(["700", "5010"]));
    assert_eq!(column(&all, "fee"), json!(["3", "0"]));
    let sales = serde_json::to_value(sales(&market.bob).await).unwrap();
    for name in ["requestId", "amount", "method"] {
        assert_eq!(column(&all, name), column(&sales, name));
    }
    for only in [&format!("--token {agent}"), "--spender AGENT"] {
        assert_eq!(shell(alice, &format!("spending --json {only}")).await.json(), json!([all[1]]));
    }
    let by_token = shell(alice, "spending --by token --json").await.json();
    assert_eq!(column(&by_token, "token"), json!(["(admin)", "agent"]));
    let by_seller = shell(alice, "spending --by seller --format csv").await.ok();
    assert!(by_seller.contains(&format!("{},{ETH},2,5710,", market.bob.address)), "{by_seller}");
    assert!(shell(alice, "spending --format csv").await.ok().contains("/a;'=1,"));
    let table = shell(alice, "spending").await.ok();
    assert!(table.contains("Total: 5710 wei for 2 purchases, and 3 wei in fees"), "{table}");
}

#[tokio::test]
async fn a_refused_purchase_opens_no_channel_and_an_approval_outlasts_a_kill() {
    let mut market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=700"]).await;
    let (url, hub) = (paywall.at("/a"), market.hub.address);
    for (rule, why) in [
        ("cap --max-payment 699".into(), "may pay 699 wei at a time, and this can take 700 wei"),
        ("host --host api.example.com".into(), "only for requests to api.example.com"),
        (format!("payee --payee {hub}"), "not among the payees"),
    ] {
        let secret = token(&market, &format!("{rule} --limit 1eth/day")).await;
        market.fetch(&url, &format!("--max-price 700 --token {secret}")).await.fails_with(why);
    }
    let secret = token(&market, "agent --limit 1eth/day --ask-above 699 --host 127.0.0.1").await;
    let flags = format!("--max-price 700 --token {secret}");
    market.fetch(&url, &flags).await.fails_with("`nitro approval approve ");
    assert_eq!(channels(&market.alice).await, []);

    let asked = shell(&market.alice, "approval list --json").await.json();
    assert_eq!([&asked[0]["token"], &asked[0]["url"], &asked[0]["amount"]], ["agent", &url, "700"]);
    let approve = format!("approval approve {}", asked[0]["approvalId"].as_str().unwrap());
    shell(&market.alice, &format!("{approve} --token {secret}")).await.fails_with("admin");
    assert!(shell(&market.alice, &approve).await.ok().contains("700 wei"));
    market.alice.kill().await;
    market.alice.start().await;
    market.fetch(&url, &flags).await.ok();
    market.fetch(&url, &flags).await.fails_with("needs approval");
    assert_eq!(market.close().await, 700);
}

#[tokio::test]
async fn an_eviction_costs_no_second_approval_and_a_token_cannot_erase_a_purchase() {
    let market = Market::open(&[]).await;
    let Market { alice, bob, .. } = &market;
    let paywall = market.paywall(&["--price", "/*=700"]).await;
    let (url, rules) = (paywall.at("/a"), "agent --limit 1eth --max-payment 700 --ask-above 0");
    let agent = Client::connect(&alice.rpc_url(), &token(&market, rules).await).await.unwrap();
    let ask = market.ask("GET", &url).await;
    assert_eq!(
        agent.authorize(ask.clone()).await.unwrap_err().kind(),
        Some(ErrorKind::ApprovalNeeded)
    );
    let id = alice.list_tokens().await.unwrap()[0].approvals[0].approval_id.clone();
    alice.decide_approval(DecideApproval::new(id, true)).await.unwrap();
    let send = async |paid: &Authorized| {
        let headers = [("authorization", &*paid.authorization)];
        market.browser.send("GET", &url, &headers, "").await.unwrap()
    };

    let first = agent.authorize(ask).await.unwrap();
    bob.finish(bob.close_payment_channel(CloseChannel::new(first.channel_id)).await).await;
    let retry =
        Authorize::new(send(&first).await.challenge(), "GET".into(), url.clone(), 700.into());
    let second = agent.authorize(retry.replaces(first.authorization)).await.unwrap();
    send(&second).await;
    assert_eq!(market.close().await, 700);
    agent.refund(Refund::new(second.channel_id, second.request_id.clone())).await.unwrap();
    let all = shell(alice, "spending --json").await.json();
    assert_eq!(
        [column(&all, "amount"), column(&all, "requestId")],
        [json!(["700"]), json!([second.request_id])]
    );
}

#[tokio::test]
async fn a_seller_who_says_that_a_payment_fell_short_gets_no_more_than_the_cap() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=700"]).await;
    let secret = token(&market, "agent --limit 1eth --max-payment 700").await;
    let agent = Client::connect(&market.alice.rpc_url(), &secret).await.unwrap();
    let mut ask = market.ask("GET", &paywall.at("/a")).await;
    market.alice.open_channel(&[&market.hub, &market.bob], ETH, 7000).await;
    let first = agent.authorize(ask.clone()).await.unwrap();
    let challenge = Challenge::find(&ask.challenge).unwrap();
    let (mut terms, now) = (challenge.terms().unwrap(), Timestamp::now());
    let details = &mut terms.method_details;
    (details.channel_id, details.spent, details.total) =
        (Some(first.channel_id), Some(700.into()), Some(700.into()));
    let mut lie = Challenge::new(&challenge.realm, &terms, now, Timestamp(now.0 + 60_000));
    lie.id = challenge.id;
    ask.challenge = lie.header();
    let refusal = agent.authorize(ask.replaces(first.authorization)).await.unwrap_err();
    assert_eq!(refusal.kind(), Some(ErrorKind::SpendingLimit), "{refusal}");
    assert_eq!(
        channels(&market.alice).await.iter().map(|it| int(it.paid)).collect::<Vec<_>>(),
        [700]
    );
}
