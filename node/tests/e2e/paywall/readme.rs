use std::{
    fs,
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    process::Stdio,
};

use crate::harness::*;

const README: &str = include_str!("../../../../README.md");
const FOR_SALE: &str = include_str!("../../../../docs/paywall.md");

/// The README's own port, unless something else on this machine has it.
fn free(port: u16) -> u16 {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    bind(port).or_else(|_| bind(0)).unwrap().local_addr().unwrap().port()
}

#[tokio::test]
async fn the_readme_goes_from_a_devnet_to_a_paid_download() {
    let (_, section) = README.split_once("## Sell and buy over HTTP").unwrap();
    let block = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let ports = [8000, 8402].map(free);
    let block = block.replace("8000", &ports[0].to_string()).replace("8402", &ports[1].to_string());
    let lines: Vec<_> = block.lines().collect();
    let [devnet, upstream, paywall, fetch] = lines[..] else { panic!("four commands: {lines:?}") };

    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("docs")).unwrap();
    fs::write(dir.path().join("docs/paywall.md"), FOR_SALE).unwrap();
    let bin = Path::new(env!("CARGO_BIN_EXE_nitro")).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let shell = |line: &str| {
        let mut command = isolated("sh");
        command.arg("-c").arg(format!("exec {line}")).env("PATH", &path).current_dir(dir.path());
        command
    };
    let mut running = Vec::new();
    let listens = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
    for (line, port) in [(devnet, None), (upstream, Some(ports[0])), (paywall, Some(ports[1]))] {
        let mut process = shell(line).stdout(Stdio::null()).spawn().unwrap();
        let is_ready = || port.map_or_else(|| dir.path().join("net/devnet.json").exists(), listens);
        let look = || std::future::ready((is_ready(), process.try_wait().unwrap()));
        let (_, exit) = until(line, look, |(is_ready, exit)| *is_ready || exit.is_some()).await;
        assert_eq!(exit, None, "{line}");
        running.push(process);
    }
    Ran::of(&mut shell(fetch)).await.ok();
    assert_eq!(fs::read_to_string(dir.path().join("copy.md")).unwrap(), FOR_SALE);
    let channels = Ran::of(&mut shell("nitro channel list --json --data-dir net/bob")).await.json();
    assert_eq!(channels[0]["paid"], (2 * FOR_SALE.len()).to_string());
}
