//! The keystore and `nitro key`.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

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
