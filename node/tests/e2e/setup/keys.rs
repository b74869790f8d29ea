//! The keystore and `nitro key`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::*;

const PASSPHRASE: &str = " correct horse ";
const KEY: &str = "7a28b5ba57c53603b0b07b56bba752f7784bf506fa95edc395f5cf6c7514fe9d";
const ADDRESS: &str = "008aeeda4d805471df9b2a5b0f38a0c3bcba786b";

async fn key(dir: &Path, passphrase: Option<&str>, args: &[&str]) -> Ran {
    let mut command = nitro();
    command.arg("key").args(args).arg("--data-dir").arg(dir);
    Ran::of(command.envs(passphrase.map(|text| ("NITRO_KEY_PASSPHRASE", text)))).await
}

#[tokio::test]
async fn a_plain_key_is_encrypted_and_the_node_starts_only_with_its_passphrase() {
    let net = Net::start().await;
    let mut node = net.prepare("node", &[]).await;
    node.env.remove("NITRO_KEY");
    node.start().await;
    let (address, dir) = (node.get_info().await.unwrap().address, node.data_dir());
    node.stop().await;
    let plain = fs::read_to_string(dir.join("node.key")).unwrap();

    key(&dir, None, &["encrypt"]).await.fails_with("there is no passphrase");
    key(&dir, Some(""), &["encrypt"]).await.fails_with("the passphrase is empty");
    key(&dir, Some(PASSPHRASE), &["encrypt"]).await.ok();
    key(&dir, Some(PASSPHRASE), &["encrypt"]).await.fails_with("encrypted already");
    // As if it had been killed before the plain key was removed.
    fs::write(dir.join("node.key"), &plain).unwrap();
    key(&dir, Some("other"), &["encrypt"]).await.fails_with("passphrase is wrong");
    fs::write(dir.join("node.key"), KEY).unwrap();
    key(&dir, Some(PASSPHRASE), &["encrypt"]).await.fails_with("move one of them away");
    fs::write(dir.join("node.key"), &plain).unwrap();
    key(&dir, Some(PASSPHRASE), &["encrypt"]).await.ok();
    assert_eq!(files(&dir), ["admin.token", "keystore.json", "store", "store.created"]);
    assert_eq!(key(&dir, None, &["address"]).await.ok().parse(), Ok(address));

    Ran::of(&mut node.command()).await.fails_with("NITRO_KEY_PASSPHRASE");
    let wrong = Ran::of(node.command().env("NITRO_KEY_PASSPHRASE", PASSPHRASE.trim())).await;
    assert!(!wrong.fails_with("passphrase is wrong").stderr.contains("horse"));
    fs::write(node.path("secret"), format!("\u{feff}{PASSPHRASE}\r\n")).unwrap();
    node.flags = vec!["--key-passphrase-file".into(), node.path("secret").display().to_string()];
    node.start().await;
    assert_eq!(node.get_info().await.unwrap().address, address);
    node.stop().await;

    let whole = fs::read_to_string(dir.join("keystore.json")).unwrap();
    fs::write(dir.join("keystore.json"), &whole[..100]).unwrap();
    Ran::of(&mut node.command()).await.fails_with("keystore.json: the keystore is damaged");
    assert_eq!(files(&dir), ["admin.token", "keystore.json", "store", "store.created"]);
}

#[tokio::test]
async fn with_a_passphrase_a_new_node_writes_only_a_keystore() {
    let net = Net::start().await;
    let mut node = net.prepare("node", &[]).await;
    node.env.remove("NITRO_KEY");
    node.env.insert("NITRO_KEY_PASSPHRASE", PASSPHRASE.into());
    node.start().await;
    let file = node.data_dir().join("keystore.json");
    assert!(!node.data_dir().join("node.key").exists() && !node.log().contains("horse"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let secret = eth_keystore::decrypt_key(&file, PASSPHRASE).unwrap();
    let key: nitro_protocols::Signer = const_hex::encode(secret).parse().unwrap();
    assert_eq!(key.address(), node.get_info().await.unwrap().address);
}

#[tokio::test]
async fn a_key_is_imported_from_a_file_or_standard_input_and_never_over_another() {
    let temp = tempfile::tempdir().unwrap();
    let [a, b, c, hex] = ["a", "b", "c", "hex"].map(|name| temp.path().join(name));
    let address = async |dir| key(dir, None, &["address"]).await.ok().to_lowercase();
    key(&a, None, &["address"]).await.fails_with("there is no key");
    let refused = key(&a, None, &["import", KEY]).await.fails_with("never taken as an argument");
    assert!(!refused.stderr.contains(KEY));
    key(&a, None, &["import"]).await.fails_with("neither a keystore nor a key");

    fs::write(&hex, format!("\u{feff}0x{}\r\n", KEY.to_uppercase())).unwrap();
    let mut piped = nitro();
    piped.args(["key", "import", "--data-dir"]).arg(&a).stdin(fs::File::open(&hex).unwrap());
    Ran::of(&mut piped).await.ok();
    key(&b, Some(PASSPHRASE), &["import", hex.to_str().unwrap()]).await.ok();
    key(&a, Some(PASSPHRASE), &["import", hex.to_str().unwrap()])
        .await
        .fails_with("exists already");

    // As foundry writes it, without the address.
    let mut file: Value =
        serde_json::from_slice(&fs::read(b.join("keystore.json")).unwrap()).unwrap();
    assert_eq!(file.as_object_mut().unwrap().remove("address").unwrap(), ADDRESS);
    fs::write(&hex, file.to_string()).unwrap();
    key(&c, Some("other"), &["import", hex.to_str().unwrap()])
        .await
        .fails_with("passphrase is wrong");
    assert!(!c.exists());
    key(&c, Some(PASSPHRASE), &["import", hex.to_str().unwrap()]).await.ok();
    for (dir, name) in [(&a, "node.key"), (&b, "keystore.json"), (&c, "keystore.json")] {
        assert_eq!((address(dir).await, files(dir)), (format!("0x{ADDRESS}\n"), vec![name.into()]));
    }
}

/// Each file was made for this test with pycryptodome, and holds the key 0x000707…07.
#[tokio::test]
async fn the_keystores_of_other_wallets_open_with_their_passphrases() {
    let address = "2771EDF80C74dc98001F434d475B313DEAa623EA";
    for (what, passphrase, [n, r, p], iv_bytes, ciphertext, mac) in [
        (
            "eth-account's older scrypt parameters",
            "open",
            [262_144, 1, 8],
            16,
            "19935f65e59817fbc04538c05e7a7c0e36cf5c71a3ee0cfc1abe4a67ce40e55b",
            "20cb2c71e946fd13e21a02e4492f48f31d0601d32b37d541f50b6b0add15db51",
        ),
        (
            "an iv without its leading zero",
            "open",
            [2, 8, 1],
            15,
            "59e2edd75ddc59a0451ee3a97d8a4032de7677cabede0762f62a77343f3416d3",
            "4d11ff26d2c7af6f1fbb2ea4d1ec50a3ecafefd11ca1d227d4976575a5c8b7ad",
        ),
        (
            "a key without its leading zero",
            "open",
            [2, 8, 1],
            16,
            "b86d38b46e7b18e69d1586e8a3163dacd346204aa1251cb2f4987c899adb60",
            "5d52ead5a95bb09ecf1c420b399921505a1769715159ec7db0ed8b7e22e2395f",
        ),
        (
            "a passphrase in NFKC, as ethers takes it",
            "cafe\u{301} \u{fb01}n",
            [2, 8, 1],
            16,
            "4780c205ad494ab9122ed4bbbd0c85f9533625a9e44a836e971ca6324a283041",
            "eb6e2c786a2f42dd541476c39469d1d327ce69cba2365c28e50591fa4d3eb504",
        ),
        (
            "the same passphrase as typed, as geth takes it",
            "cafe\u{301} \u{fb01}n",
            [2, 8, 1],
            16,
            "fac42db82b5ae34e07a5e98afcbf57b717f7be41f616d61b5d4d2c7abcee48be",
            "4e875cf5899a4979298811567974961ed57702a19f7e4464395137051467647e",
        ),
        (
            "an empty passphrase",
            "",
            [2, 8, 1],
            16,
            "27a2f0eb09d4931cbf14cb2d04f5ae1a8c9553107421ed2c3dd73479d4f9def9",
            "7ddcb1f5dd73af61ae7c3afb4176e2f40890e5f9c113a2efa482db0957ce45da",
        ),
    ] {
        let temp = tempfile::tempdir().unwrap();
        let (file, dir) = (temp.path().join("wallet.json"), temp.path().join("node"));
        let keystore = json!({"version": 3, "address": address, "crypto": {
            "cipher": "aes-128-ctr",
            "cipherparams": {"iv": "01".repeat(iv_bytes)},
            "ciphertext": ciphertext,
            "kdf": "scrypt",
            "kdfparams": {"n": n, "r": r, "p": p, "dklen": 32, "salt": const_hex::encode("salt")},
            "mac": mac,
        }});
        fs::write(&file, keystore.to_string()).unwrap();
        let ran = key(&dir, Some(passphrase), &["import", file.to_str().unwrap()]).await;
        assert!(ran.stdout.contains(address), "{what}: {ran:?}");
        // What was saved opens too.
        let (saved, again) = (dir.join("keystore.json"), temp.path().join("again"));
        if n == 2 {
            key(&again, Some(passphrase), &["import", saved.to_str().unwrap()]).await.ok();
        }
    }
}

fn holds_in_clear(dir: &Path, secret: &str) -> bool {
    let text = |name: &String| fs::read_to_string(dir.join(name)).unwrap_or_default();
    files(dir).iter().any(|name| text(name).contains(secret))
}

#[tokio::test]
async fn a_start_encrypts_only_the_gas_key_and_only_with_a_proven_passphrase() {
    let net = Net::start().await;
    let (mut node, gas) = (net.prepare("node", &[]).await, net.prepare("gas", &[]).await);
    let (dir, own) = (node.data_dir(), node.env.remove("NITRO_KEY").unwrap());
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("node.key"), &own).unwrap();
    let gas_text = format!("{}\r\n", gas.env["NITRO_KEY"]);
    fs::write(dir.join("gas.key"), &gas_text).unwrap();
    node.env.insert("NITRO_KEY_PASSPHRASE", "a typo".into());
    node.start().await;
    node.stop().await;
    assert!(holds_in_clear(&dir, &gas_text) && holds_in_clear(&dir, &own));
    assert!(node.log().contains("nitro key encrypt") && !dir.join("keystore.json").exists());

    // Nor does a keystore that the same start has made prove anything.
    let mut new = net.prepare("new", &[]).await;
    new.env.remove("NITRO_KEY");
    new.env.insert("NITRO_KEY_PASSPHRASE", "a typo".into());
    fs::create_dir(new.data_dir()).unwrap();
    fs::write(new.data_dir().join("gas.key"), &gas_text).unwrap();
    new.start().await;
    new.stop().await;
    assert!(holds_in_clear(&new.data_dir(), &gas_text));

    fs::remove_file(dir.join("gas.key")).unwrap();
    key(&dir, Some(PASSPHRASE), &["encrypt"]).await.ok();
    fs::write(dir.join("gas.key"), &gas_text).unwrap();
    node.env.insert("NITRO_KEY_PASSPHRASE", PASSPHRASE.into());
    node.start().await;
    node.stop().await;
    assert!(!holds_in_clear(&dir, &gas.env["NITRO_KEY"]) && !holds_in_clear(&dir, &own));

    // A backup carries both, and the gas key still pays.
    let file = node.path("backup");
    for verb in ["backup", "restore"] {
        let mut command = nitro();
        command.arg(verb).arg(&file).arg("--data-dir").arg(&dir);
        Ran::of(command.env("NITRO_BACKUP_PASSPHRASE", "a b")).await.ok();
        if verb == "backup" {
            fs::remove_dir_all(&dir).unwrap();
        }
    }
    let (peer, ()) = tokio::join!(net.node("peer", &[]), node.start());
    node.open_ledger(&peer, ETH, 500, 0).await;
    assert_eq!([net.gain(&gas, ETH).await, net.gain(&node, ETH).await], [-500, 0]);
}

#[tokio::test]
async fn a_gas_key_is_encrypted_only_with_the_passphrase_of_the_nodes_key() {
    let temp = tempfile::tempdir().unwrap();
    let (dir, gas) = (temp.path(), "11".repeat(32));
    fs::write(dir.join("node.key"), KEY).unwrap();
    key(dir, Some(PASSPHRASE), &["encrypt"]).await.ok();
    fs::write(dir.join("gas.key"), &gas).unwrap();
    key(dir, Some("other"), &["encrypt"]).await.fails_with("passphrase is wrong");
    assert!(holds_in_clear(dir, &gas));

    key(dir, Some(PASSPHRASE), &["encrypt"]).await.ok();
    assert_eq!(files(dir), ["gas.key", "keystore.json"]);
    let secret = eth_keystore::decrypt_key(dir.join("gas.key"), PASSPHRASE).unwrap();
    assert_eq!(const_hex::encode(secret), gas);
}
