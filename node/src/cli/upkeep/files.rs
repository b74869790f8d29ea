//! The files of a data directory that a backup carries beside the store.

use std::{fs, io, path::Path};

use anyhow::{Context, ensure};
use nitro_protocols::Signer;
use nitro_store::backup::Files;
use zeroize::Zeroizing;

use crate::{
    Error,
    api::Address,
    data_dir::{publish, trim},
};

/// A directory has one or the other.
const KEYS: [&str; 2] = ["node.key", "keystore.json"];
const GAS_KEY: &str = "gas.key";
pub(super) const CONFIG: &str = "nitro.toml";

/// The files of the node of `address`. Unless the node is known to be `at_home` in `dir`, only its
/// key shows that they are.
pub(super) fn gather(dir: &Path, address: Address, at_home: bool) -> anyhow::Result<Files> {
    let mut files = read(dir)?;
    let is_ours = |text: &str| owner(text).map_or(at_home, |owner| owner == address);
    files.retain(|name, text| !KEYS.contains(&name.as_str()) || is_ours(text));
    Ok(if at_home || key_name(&files).is_some() { files } else { Files::new() })
}

pub(super) fn key_name(files: &Files) -> Option<&'static str> {
    KEYS.into_iter().find(|name| files.contains_key(*name))
}

pub(super) fn read(dir: &Path) -> anyhow::Result<Files> {
    let mut files = Files::new();
    for name in KEYS.into_iter().chain([GAS_KEY, CONFIG]) {
        let path = dir.join(name);
        match fs::read_to_string(&path).map(Zeroizing::new) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            text => {
                let text = text.with_context(|| format!("cannot read {}", path.display()))?;
                files.insert(name.into(), text);
            }
        }
    }
    Ok(files)
}

/// Refuses a directory that holds another node's key.
pub(super) fn check(dir: &Path, present: &Files, address: Address) -> anyhow::Result<()> {
    for name in KEYS {
        let Some(owner) = present.get(name).and_then(|text| owner(text)) else { continue };
        let path = dir.join(name);
        ensure!(
            owner == address,
            "{} is the key of {owner}, but the backup is of {address}: use a new --data-dir",
            path.display()
        );
    }
    Ok(())
}

/// Writes the keys that the directory lacks.
pub(super) fn put_keys(dir: &Path, present: &Files, files: &Files) -> Result<(), Error> {
    let key = key_name(files).filter(|_| key_name(present).is_none());
    key.into_iter().chain([GAS_KEY]).try_for_each(|name| put(dir, present, files, name).map(drop))
}

/// Whether the file was in the backup and not in the directory.
pub(super) fn put(dir: &Path, present: &Files, files: &Files, name: &str) -> Result<bool, Error> {
    let Some(text) = files.get(name).filter(|_| !present.contains_key(name)) else {
        return Ok(false);
    };
    publish(&dir.join(name), text.strip_suffix('\n').unwrap_or(text))?;
    let synced = fs::File::open(dir).and_then(|dir| dir.sync_all());
    synced.map(|()| true).map_err(|cause| Error::file("sync", dir, cause))
}

/// Whose key a file holds. A keystore need not say.
fn owner(text: &str) -> Option<Address> {
    let named = || {
        let keystore: serde_json::Value = serde_json::from_str(trim(text)).ok()?;
        keystore["address"].as_str()?.parse().ok()
    };
    trim(text).parse::<Signer>().ok().map(|key| key.address()).or_else(named)
}
