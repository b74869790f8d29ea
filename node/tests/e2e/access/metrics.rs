use std::collections::{BTreeMap, BTreeSet};

use super::{get, token};
use crate::harness::*;

type Samples = BTreeMap<String, f64>;

async fn scrape(node: &Node, secret: &str) -> Samples {
    let response = get(node, "/metrics", secret).await;
    assert!(response.ends_with("# EOF\n"), "{response}");
    let lines = response.split_once("\r\n\r\n").unwrap().1.lines();
    let samples = lines.filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' '));
    samples.flatten().map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
}

/// The metrics that a text names, each with the labels that follow it.
fn named(text: &str) -> Vec<(&str, Vec<&str>)> {
    let is_name = |c: char| c.is_ascii_lowercase() || c == '_';
    let starts = text.match_indices("nitro_").map(|(at, _)| &text[at..]);
    let found = starts.map(|rest| {
        let (name, rest) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
        let labels = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        (name, labels.map_or(Vec::new(), |(labels, _)| labels.split(',').map(str::trim).collect()))
    });
    found.collect()
}

#[tokio::test]
async fn metrics_follow_payments_and_disputes_and_hold_all_that_the_alerts_name() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let secret = token(line.payer(), "prometheus --scope read").await;
    let before = scrape(line.payer(), &secret).await;

    let alerts = named(include_str!("../../../deploy/alerts.yml"));
    assert!(alerts.len() >= 10);
    // Only a node with a guardian has those, so the guardians' test looks for them.
    for (name, labels) in alerts.into_iter().filter(|it| !it.0.starts_with("nitro_guardian_")) {
        let is_it = |series: &String| {
            named(series)[0].0 == name && labels.iter().all(|label| series.contains(label))
        };
        assert!(before.keys().any(is_it), "no series is {name} {labels:?}");
    }
    let docs = named(include_str!("../../../../docs/reference/monitoring.md"));
    let documented: BTreeSet<_> = docs.into_iter().map(|(name, _)| name).collect();
    let served = before.keys().map(|series| named(series)[0].0);
    assert_eq!(served.collect::<BTreeSet<_>>(), documented);

    let channel = line.open_channel(100).await;
    for amount in [3, 4] {
        line.payer().pay_through(channel, amount).await;
    }
    let of = |name: &str, label: &str| format!("nitro_{name}{{{label},asset=\"{ETH}\"}}");
    let after = scrape(line.payer(), &secret).await;
    assert!(before.keys().eq(after.keys()), "a channel has added a series");
    for (series, value) in [
        ("nitro_payments_total".into(), 2.0),
        (of("paid_total", "direction=\"sent\""), 7.0),
        (of("funds", "state=\"spendable\""), DEPOSIT as f64 - 100.0),
        (of("funds", "state=\"locked\""), 100.0),
        (of("funds_at_risk", "reason=\"disputed\""), 0.0),
        ("nitro_channels{kind=\"payment\",status=\"Open\"}".into(), 1.0),
        ("nitro_objectives_total{kind=\"VirtualFund\",status=\"Completed\"}".into(), 1.0),
        ("nitro_peers_connected".into(), 1.0),
        ("nitro_ready".into(), 1.0),
    ] {
        assert_eq!(after.get(&series), Some(&value), "{series}");
    }
    let commits = "nitro_commit_duration_seconds_count";
    assert!(after[commits] >= before[commits] + 3.0 && after["nitro_gas_balance_wei"] > 0.0);
    assert_eq!(after["nitro_commit_duration_seconds_bucket{le=\"+Inf\"}"], after[commits]);

    // After a restart, what was paid before is not counted again.
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.stop().await;
    bob.start().await;
    alice.pay_through(channel, 5).await;
    assert_eq!(scrape(bob, &bob.token()).await[&of("paid_total", "direction=\"received\"")], 5.0);

    line.close_channel(0, channel).await;
    let [alice, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.stop().await;
    alice.close_ledger_channel(CloseChannel::new(line.ledgers[0]).force(true)).await.unwrap();
    let disputed = scrape(alice, &secret).await;
    assert_eq!(disputed[&of("funds_at_risk", "reason=\"disputed\"")], DEPOSIT as f64 - 12.0);
    assert_eq!(disputed["nitro_objectives_running{kind=\"DirectDefund\"}"], 1.0);
    let deadline =
        async || scrape(alice, &secret).await["nitro_dispute_deadline_timestamp_seconds"];
    until("a deadline", deadline, |at| *at > 0.0).await;
}

#[tokio::test]
async fn waits_are_counted_and_end_with_their_connection() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    line.nodes[1].stop().await;
    let (alice, close) = (line.payer(), CloseChannel::new(line.ledgers[0]).force(true));
    let wait = WaitObjective::new(alice.close_ledger_channel(close).await.unwrap().objective_id);
    let waiting =
        async || scrape(alice, &alice.token()).await[r#"nitro_queue_depth{queue="waiting"}"#];

    let client = alice.connect().await;
    let waits = (0..3).map(|_| client.wait_objective(wait.clone().timeout_ms(3_600_000_u64)));
    tokio::select! {
        ended = futures::future::join_all(waits) => panic!("{ended:?}"),
        _ = until("three waits", waiting, |count| *count == 3.0) => {}
    }
    drop(client);
    until("no waits", waiting, |count| *count == 0.0).await;
}
