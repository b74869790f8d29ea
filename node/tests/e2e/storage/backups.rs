//! The commands themselves. What a restored node then does is among the tests of recovery.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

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
