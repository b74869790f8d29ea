//! The shipped alerts and Grafana dashboard, on a real Prometheus that scrapes a node.

use std::{fs, process::Stdio};

use serde_json::Value;

use super::token;
use crate::{harness::*, paywall::nginx::Port};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml");
const DASHBOARD: &str = include_str!("../../../deploy/grafana.json");

async fn promtool(args: &[&str]) -> Ran {
    Ran::of(isolated("promtool").args(args)).await
}

/// Whether the query gives a series with a number.
async fn has_data(server: &str, query: &str) -> Result<bool, String> {
    let ran = promtool(&["query", "instant", "--format=json", server, query]).await;
    let series: Vec<Value> = serde_json::from_str(&ran.stdout).map_err(|_| ran.stderr)?;
    Ok(series.iter().any(|it| it["value"][1] != "NaN"))
}

#[tokio::test]
async fn prometheus_takes_the_alerts_and_answers_every_query_of_the_grafana_dashboard() {
    promtool(&["check", "rules", "--lint-fatal", ALERTS]).await.ok();

    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    let guardian = Guardian::of(&net, "guardian", &[line.payee().address]).await;
    line.nodes[1].guard_by(&guardian).await;
    let (node, port) = (line.payee(), Port::reserve());
    let instance = node.rpc_url().replace("ws://", "");
    fs::write(node.path("prometheus.token"), token(node, "prometheus --scope read").await).unwrap();
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}
scrape_configs:
  - job_name: nitro
    authorization: {{credentials_file: prometheus.token}}
    static_configs: [{{targets: [\"{instance}\"]}}]
rule_files: [\"{ALERTS}\"]
"
    );
    fs::write(node.path("prometheus.yml"), config).unwrap();
    let _prometheus = (isolated("prometheus").current_dir(node.path("")))
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"])
        .args(["--web.listen-address", &port.address()])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let server = format!("http://{}", port.address());
    let until_data = async |query: &str| {
        until(query, || has_data(&server, query), |has| *has == Ok(true)).await.ok();
    };
    until_data("nitro_ready").await;
    let channel = line.open_channel(100).await;
    line.payer().pay_through(channel, 7).await;

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets: Vec<_> = panels.filter_map(|it| it["targets"].as_array()).flatten().collect();
    assert!(targets.len() >= 20);
    for target in targets {
        let query = (target["expr"].as_str().unwrap().replace("$instance", &instance))
            .replace("$asset", &ETH.to_string())
            .replace("$decimals", "18")
            .replace("$__rate_interval", "5m");
        until_data(&query).await;
    }

    line.nodes[1].kill().await;
    until_data(r#"ALERTS{alertname="NitroDown"}"#).await;
    let failures = "prometheus_rule_evaluation_failures_total";
    let own = Ran::of(isolated("curl").arg("-s").arg(format!("{server}/metrics"))).await.ok();
    let counts: Vec<_> = own.lines().filter(|line| line.starts_with(failures)).collect();
    assert!(matches!(counts[..], [count] if count.ends_with(" 0")), "{counts:?}");
}
