//! The files of a data directory that a backup carries beside the store.

use nitro_store::backup::Files;

use crate::{
    Error,
    cli::prelude::*,
    data_dir::{CONFIG, GAS_KEY, KEY, KEYSTORE, KeyText, Keystore, create},
};

/// The two files in which the node's key may be.
const KEYS: [&str; 2] = [KEY, KEYSTORE];

/// Collects the files in `dir` to back up with the store of `address`. If the node was named by
/// URL, `is_local` is false, and the files are taken only if the key there is that node's.
pub(super) fn gather(dir: &Path, address: Address, is_local: bool) -> Result<Files> {
    let mut files = read(dir)?;
    if is_local {
        // A key with one wrong digit is still valid, so compare its address with the store's.
        check(dir, &files, address, "put the node's key there, or move this one away")?;
    } else {
        let is_ours = |name: &str, text: &str| owner(name, text) == Ok(Some(address));
        files.retain(|name, text| !KEYS.contains(&name.as_str()) || is_ours(name, text));
    }
    Ok(if is_local || key_name(&files).is_some() { files } else { Files::new() })
}

pub(super) fn key_name(files: &Files) -> Option<&'static str> {
    KEYS.into_iter().find(|name| files.contains_key(*name))
}

/// Reads the files that `dir` has. It refuses a damaged key, so that a backup never keeps one in
/// place of a good one.
pub(super) fn read(dir: &Path) -> Result<Files> {
    let mut files = Files::new();
    for name in KEYS.into_iter().chain([GAS_KEY, CONFIG]) {
        let path = dir.join(name);
        match fs::read_to_string(&path).map(Zeroizing::new) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                ensure!(!path.is_symlink(), "{}: it links to nothing", path.display());
            }
            text => {
                let text = text.with_context(|| format!("cannot read {}", path.display()))?;
                if name != CONFIG {
                    owner(name, &text).map_err(|fault| {
                        anyhow!("{}: {fault}; repair the file or move it away", path.display())
                    })?;
                }
                files.insert(name.into(), text);
            }
        }
    }
    Ok(files)
}

/// Refuses a directory that holds another node's key.
pub(super) fn check(dir: &Path, present: &Files, address: Address, advice: &str) -> Result<()> {
    for name in KEYS {
        let Some(Ok(Some(owner))) = present.get(name).map(|text| owner(name, text)) else {
            continue;
        };
        let path = dir.join(name);
        ensure!(
            owner == address,
            "{} is the key of {owner}, but the backup is of {address}: {advice}",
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

/// Writes a file from the backup unless the directory has it, and returns whether it wrote.
pub(super) fn put(dir: &Path, present: &Files, files: &Files, name: &str) -> Result<bool, Error> {
    let Some(text) = files.get(name).filter(|_| !present.contains_key(name)) else {
        return Ok(false);
    };
    create(&dir.join(name), text.strip_suffix('\n').unwrap_or(text)).map(|()| true)
}

/// Whose key a file holds, or why it holds none. A keystore need not say whose.
fn owner(name: &str, text: &str) -> Result<Option<Address>, String> {
    if name == GAS_KEY {
        return KeyText::parse(text).map(|key| key.address());
    }
    if name == KEYSTORE {
        return Keystore::parse(text).map(|keystore| keystore.address);
    }
    trim(text).parse::<Signer>().map(|key| Some(key.address())).map_err(|fault| fault.to_string())
}
