//! `nitro doctor` measures the providers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::{chain::proxy::Filter, harness::*};

/// The status and the message of each finding of `check`.
fn found(report: &Value, check: &str) -> String {
    let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["check"] == check);
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    findings.map(|it| format!("{}: {}\n", text(&it["status"]), text(&it["message"]))).collect()
}

#[tokio::test]
async fn the_doctor_measures_limits_log_range_traces_lag_and_usage() {
    let net = Net::with_anvil_flags(&["--chain-id", "8453", "--slots-in-an-epoch", "20"]).await;
    net.anvil.request::<Value>("anvil_mine", json!(["0x80", "0x2"])).await.unwrap();
    let node = net.prepare("alice", &[]).await;
    let (filter, burst) = (Filter::start(&net.anvil).await, AtomicU64::new(0));
    let head = int(net.anvil.request("eth_blockNumber", json!([])).await.unwrap());
    let number = |value: &Value| int(value.as_str().unwrap().parse().unwrap());
    filter.answer(move |method, params| match method {
        "eth_getLogs" if number(&params[0]["toBlock"]) - number(&params[0]["fromBlock"]) >= 60 => {
            // The provider is asked for its head after each refusal, and that is no burst.
            burst.store(0, SeqCst);
            Some(Err("policy 7"))
        }
        "eth_blockNumber" if burst.fetch_add(1, SeqCst) >= 15 => Some(Err("policy 8")),
        "eth_blockNumber" => Some(Ok(format!("{:#x}", head - 35).into())),
        _ if method.contains("trace") => Some(Err("policy 9")),
        _ => None,
    });
    let doctor = async |urls: &[&str]| {
        let mut command = nitro();
        command.args(["doctor", "--json", "--data-dir"]).arg(node.data_dir()).envs(&node.env);
        command.args(urls.iter().flat_map(|url| ["--chain-url", url]));
        serde_json::from_str::<Value>(&Ran::of(&mut command).await.stdout).unwrap()
    };

    let (poor, good) = (filter.url(), net.anvil.http_url());
    let report = doctor(&[&good]).await;
    for (check, expected) in [
        ("limits", "answered 40 of 40"),
        ("logs", "served the logs of"),
        ("traces", "gives them"),
        ("lag", "up to 0 blocks behind the newest seen; its `safe` block is 40s older"),
        ("usage", "requests a day"),
    ] {
        let found = found(&report, check);
        assert!(found.starts_with("ok") && found.contains(expected), "{found}");
    }

    let report = doctor(&[&poor]).await;
    for (check, status, expected) in [
        ("limits", "ok", "the node paces itself"),
        ("logs", "warning", "of 50 blocks in one request and no more"),
        ("traces", "warning", "can freeze the funds"),
        ("lag", "warning", "up to 35 blocks behind"),
    ] {
        let found = found(&report, check);
        assert!(found.starts_with(status) && found.contains(expected), "{found}");
    }

    // A second provider brings the traces.
    let report = doctor(&[&good, &poor]).await;
    assert_eq!(found(&report, "traces"), format!("ok: {good} gives them\n"));
}
