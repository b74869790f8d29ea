//! The commands themselves. What a restored node then does is among the tests of recovery.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use super::{refused, server::Postgres};
use crate::{harness::*, load::Load};

async fn run(verb: &str, file: &Path, flags: &[&str]) -> Ran {
    Ran::of(nitro().arg(verb).arg(file).args(flags).env("NITRO_BACKUP_PASSPHRASE", "a b")).await
}

/// Has the node keep its key in its data directory.
fn with_key_file(node: &mut Node) {
    fs::create_dir_all(node.data_dir()).unwrap();
    fs::write(node.data_dir().join("node.key"), node.env.remove("NITRO_KEY").unwrap()).unwrap();
}

#[tokio::test]
async fn a_backup_under_load_is_all_that_a_new_machine_needs() {
    let (net, server) = (Net::start().await, Postgres::start());
    let mut line = net.line(1, ETH, &[]).await;
    with_key_file(&mut line.nodes[2]);
    let (file, dir) = (line.payee().path("backup"), line.payee().data_dir());
    let at_dir = ["--data-dir", dir.to_str().unwrap()];
    let channel = line.open_channel(100).await;
    line.payer().pay_through(channel, 7).await;

    line.payee().shell(&["token", "create", "till", "--scope", "pay"]).await.ok();

    let load = Load::new(&line).await;
    let running = load.run(line.payer(), 50).await;
    assert!(run("backup", &file, &at_dir).await.ok().contains("the store, node.key"));
    running.end().await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    run("backup", &file, &at_dir).await.fails_with("exists already");
    run("restore", &file, &at_dir).await.fails_with("another node is using the store");

    let [alice, hub, bob] = &mut line.nodes[..] else { unreachable!() };
    tokio::join!(alice.kill(), hub.kill(), bob.kill());
    run("restore", &file, &at_dir).await.fails_with("never replaces");
    for store in [vec![], vec!["--store".to_owned(), server.url()]] {
        fs::remove_dir_all(&dir).unwrap();
        let flags: Vec<_> = at_dir.into_iter().chain(store.iter().map(String::as_str)).collect();
        assert!(run("restore", &file, &flags).await.ok().contains(&bob.address.to_string()));
        bob.flags = store;
        bob.start().await;
        assert_eq!(bob.channel(channel).await.paid, 7.into());
        assert!(bob.list_tokens().await.unwrap().is_empty());
        bob.kill().await;
    }
}

#[tokio::test]
async fn a_backup_by_url_or_of_a_stopped_node_says_what_it_holds() {
    let net = Net::start().await;
    let mut node = net.node("alice", &[]).await;
    let (file, dir, new) = (node.path("backup"), node.data_dir(), node.path("new"));
    let [at_dir, at_new] = [&dir, &new].map(|dir| ["--data-dir", dir.to_str().unwrap()]);
    node.shell(&["backup", file.to_str().unwrap()]).await.fails_with("NITRO_BACKUP_PASSPHRASE");
    run("backup", &file, &at_new).await.fails_with("there is no store");
    assert!(!new.exists());

    // Another node's key is at hand, and must not pass for this one's.
    fs::create_dir(&new).unwrap();
    fs::write(new.join("node.key"), "11".repeat(32)).unwrap();
    let (url, token) = (node.rpc_url(), node.token());
    let by_url = |token| [&["--rpc-url", &url, "--token", token][..], &at_new].concat();
    run("backup", &file, &by_url("wrong")).await.fails_with("gives no backup");
    assert!(!file.exists());
    let taken = run("backup", &file, &by_url(&token)).await;
    assert!(taken.stderr.contains("holds no key"), "{taken:?}");
    run("restore", &file, &at_new).await.fails_with("is the key of");

    fs::remove_dir_all(&new).unwrap();
    let mut wrong = nitro();
    wrong.arg("restore").arg(&file).args(at_new).env("NITRO_BACKUP_PASSPHRASE", "ab");
    Ran::of(&mut wrong).await.fails_with("the passphrase is wrong");
    assert!(!new.exists());

    node.kill().await;
    with_key_file(&mut node);
    let again = run("backup", &file, &[at_dir[0], at_dir[1], "--force"]).await;
    assert!(again.ok().contains("node.key"));
    run("restore", &file, &at_new).await.ok();
    let key = |dir: &Path| fs::read_to_string(dir.join("node.key")).unwrap().trim().to_owned();
    assert_eq!(key(&new), key(&dir));

    fs::remove_file(dir.join("store/journal")).unwrap();
    run("backup", &node.path("other"), &at_dir).await.fails_with("the store is damaged");
    refused(&node, &[], "the store is damaged").await;
}

/// A stopped node with its key in its data directory, and a backup of it.
async fn backed_up(net: &Net) -> Node {
    let mut node = net.node("alice", &[]).await;
    node.kill().await;
    with_key_file(&mut node);
    let dir = node.data_dir();
    fs::write(dir.join("nitro.toml"), "# Mine\n").unwrap();
    run("backup", &node.path("backup"), &["--data-dir", dir.to_str().unwrap()]).await.ok();
    node
}

#[tokio::test]
async fn a_damaged_key_file_passes_for_no_key() {
    let node = backed_up(&Net::start().await).await;
    let (file, dir, new) = (node.path("backup"), node.data_dir(), node.path("new"));
    let good = fs::read(&file).unwrap();
    fs::remove_file(dir.join("node.key")).unwrap();
    fs::create_dir(&new).unwrap();
    let named = format!(r#"{{"version": 3, "address": "{}"}}"#, node.address);
    for (name, text, cause) in [
        ("node.key", Some(""), "repair the file"),
        ("gas.key", Some("0x12"), "repair the file"),
        ("keystore.json", Some(&named), "the keystore is damaged"),
        ("node.key", Some(&"11".repeat(32)), "is the key of"),
        ("node.key", None, "links to nothing"),
    ] {
        for (verb, dir, flags) in [("backup", &dir, &["--force"][..]), ("restore", &new, &[])] {
            let path = dir.join(name);
            text.map_or_else(|| symlink("unmounted", &path), |text| fs::write(&path, text))
                .unwrap();
            let flags = [&["--data-dir", dir.to_str().unwrap()], flags].concat();
            run(verb, &file, &flags).await.fails_with(cause);
            assert_eq!(fs::read_to_string(&path).ok().as_deref(), text);
            fs::remove_file(path).unwrap();
        }
    }
    assert!(fs::read(&file).unwrap() == good);
    assert_eq!(fs::read_dir(&new).unwrap().count(), 0);
}

#[tokio::test]
async fn a_restore_syncs_its_new_directories_and_a_second_run_writes_the_last_file() {
    let node = backed_up(&Net::start().await).await;
    let (file, above) = (node.path("backup"), node.path("above"));
    let (new, log) = (above.join("new"), node.path("calls"));
    let (config, at_new) = (new.join("nitro.toml"), ["--data-dir", new.to_str().unwrap()]);
    let mut command = isolated("strace");
    command.args(["-fqqy", "-e", "inject=/^(rename|link):error=EIO", "-o"]).arg(&log);
    command.arg("-P").arg(&config).arg("-P").arg(&above);
    command.args([env!("CARGO_BIN_EXE_nitro"), "restore"]).arg(&file).args(at_new);
    Ran::of(command.env("NITRO_BACKUP_PASSPHRASE", "a b")).await.fails_with("nitro.toml");
    let calls = fs::read_to_string(log).unwrap();
    assert!(calls.lines().any(|it| it.contains("fsync(") && it.contains("above>")), "{calls}");

    run("restore", &file, &at_new).await.ok();
    assert_eq!(fs::read_to_string(config).unwrap(), "# Mine\n");
    run("restore", &file, &at_new).await.fails_with("never replaces");
}
