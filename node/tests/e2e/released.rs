//! A backup that a release wrote restores in this version.

use std::fs;

use nitro_engine::{CallId, Config, Core, Input, api::Request};
use nitro_protocols::Signer;
use nitro_store::Home;

use crate::harness::*;

#[tokio::test]
async fn a_backup_of_each_format_restores() {
    restores(2, "0x6D09F12fD3Bd517a83f8f4f543835865801E12B2").await;
    restores(3, "0x6fC6Ce658D7987d534c559F79D664a2769983405").await;
    restores(4, "0x0F4f7ABD733D71d18c24ed57252486fc3321Ee5A").await;
}

async fn restores(format: u32, address: &str) {
    let dir = tempfile::tempdir().unwrap();
    let file = format!("{}/../tests/fixtures/format-{format}.backup", env!("CARGO_MANIFEST_DIR"));
    let mut restore = nitro();
    restore.args(["restore", &file, "--data-dir"]).arg(dir.path().join("bob"));
    let said = Ran::of(restore.env("NITRO_BACKUP_PASSPHRASE", "a b")).await.ok();
    assert!(said.contains(address), "{said}");
    let key: Signer = fs::read_to_string(dir.path().join("bob/node.key")).unwrap().parse().unwrap();

    let home = Home { dir: dir.path().join("bob/store"), database: None };
    let (store, identity) = home.open_stopped().unwrap();
    let now = Timestamp::now().0;
    let mut core = Core::open(Config::new(identity.network), key, store, [0; 32], now).unwrap();
    let list = Input::Call(CallId(0), Request::ListLedgers(List::new()));
    let reply = core.step(now, vec![list]).unwrap().replies.remove(0).1.unwrap();
    let ledgers: Page<LedgerChannel> = reply.try_into().ok().unwrap();
    assert!(ledgers.items.iter().any(|ledger| ledger.status == ChannelStatus::Open));
}
