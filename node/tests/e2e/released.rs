//! A backup that a release wrote restores in this version.

use crate::harness::*;

#[tokio::test]
async fn a_backup_of_format_2_restores() {
    let dir = tempfile::tempdir().unwrap();
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/format-2.backup");
    let mut restore = nitro();
    restore.args(["restore", file, "--data-dir"]).arg(dir.path().join("bob"));
    let said = Ran::of(restore.env("NITRO_BACKUP_PASSPHRASE", "a b")).await.ok();
    assert!(said.contains("0x6D09F12fD3Bd517a83f8f4f543835865801E12B2"), "{said}");
    assert!(dir.path().join("bob/node.key").is_file());
}
