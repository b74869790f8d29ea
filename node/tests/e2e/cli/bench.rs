//! The benchmark, for its balance checks and not its times.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::harness::*;

async fn bench(dir: &Path, args: &[&str], go_nitro: &str) -> Ran {
    let mut command = nitro();
    command.args(["bench", "--brief", "--dir", "."]).args(args).current_dir(dir);
    command.env("GO_NITRO", go_nitro).output().await.unwrap().into()
}

#[tokio::test]
async fn every_part_of_the_benchmark_adds_up_and_leaves_only_its_chart() {
    let dir = tempfile::tempdir().unwrap();
    let output = bench(dir.path(), &["all", "--chart", "chart.svg"], "").await.ok();
    for part in [
        "WORK",
        "LIMIT",
        "RUST CLIENT",
        "PAID REQUESTS",
        "GUARDIAN",
        "CHANNELS",
        "HISTORY",
        "PAYMENTS WITH",
        "FIRST",
        "OVERLOAD",
        "PROVIDER",
        "NITRO FETCH",
    ] {
        assert!(output.lines().any(|line| line.starts_with(part)), "{part}: {output}");
    }
    assert!(output.ends_with("Every balance adds up to the wei.\n"), "{output}");
    let chart = fs::read_to_string(dir.path().join("chart.svg")).unwrap();
    assert_eq!(chart.matches(">nitro-rs<").count(), 5, "{chart}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_seller_serves_a_crowd_that_vanishes_and_withdraws_while_others_pay() {
    let dir = tempfile::tempdir().unwrap();
    let output = bench(dir.path(), &["crowd"], "").await.ok();
    let row = |name| output.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let buyers =
        ["Pay and vanish", "Pay during the withdrawal"].map(|it| row(it).split_whitespace().next());
    assert_eq!(buyers, [Some("80"), Some("5")], "{output}");
    assert!(output.ends_with("Every balance adds up to the wei.\n"), "{output}");
}

#[tokio::test]
async fn the_long_parts_add_up_at_a_small_size() {
    let dir = tempfile::tempdir().unwrap();
    let output = bench(dir.path(), &["memory", "hub"], "").await.ok();
    assert!(output.contains("RESIDENT") && output.contains("the hub keeps"), "{output}");
    assert!(output.ends_with("Every balance adds up to the wei.\n"), "{output}");
}

/// A stand-in for go-nitro notes the interfaces that it sees. Where the system allows no
/// namespace, it must not run at all.
#[tokio::test]
async fn go_nitro_sees_no_interface_but_loopback() {
    let dir = tempfile::tempdir().unwrap();
    bench(dir.path(), &[], "missing").await.fails_with("GO_NITRO names no file: missing");

    let (stand_in, seen) = (dir.path().join("stand-in"), dir.path().join("seen"));
    let script = format!("#!/bin/sh\n/bin/cat /proc/self/net/dev >>'{}'\n", seen.display());
    fs::write(&stand_in, script).unwrap();
    fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    let ran = bench(dir.path(), &[], "stand-in").await;
    match fs::read_to_string(seen) {
        Ok(seen) => {
            let names = seen.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
            assert_eq!(names.collect::<Vec<_>>(), ["lo"; 3]);
            ran.fails_with("go-nitro failed 3 times");
        }
        Err(_) => {
            assert!(["unshare", "namespace"].iter().any(|why| ran.stderr.contains(why)), "{ran:?}")
        }
    }
}
