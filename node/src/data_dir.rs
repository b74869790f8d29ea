//! Reads and writes the files of a node's data directory: keys, admin token, configuration and RPC
//! URL. It knows where the store is, but never opens it.

mod gas_key;
mod kdf;
mod keys;
mod keystore;

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use nitro_protocols::{Signer, text::trim};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::Error;

pub(crate) use gas_key::KeyText;
pub(crate) use keystore::{Keystore, Passphrase, Prompt};

pub(crate) const KEY: &str = "node.key";
pub(crate) const KEYSTORE: &str = "keystore.json";
pub(crate) const GAS_KEY: &str = "gas.key";
pub(crate) const CONFIG: &str = "nitro.toml";
const TOKEN: &str = "admin.token";
const RPC_URL: &str = "rpc.url";
const STORE: &str = "store";
const HAS_STORE: &str = "store.created";

#[derive(Debug, Clone)]
pub(crate) struct DataDir(PathBuf);

/// A secret that was read from disk, or was generated and is not saved yet. A start that is refused
/// must leave nothing behind, so generating and saving are separate steps.
#[derive(Clone)]
pub(crate) struct Secret<T> {
    pub(crate) value: T,
    unsaved: Option<(PathBuf, Zeroizing<String>)>,
}

impl<T> Secret<T> {
    pub(crate) fn known(value: T) -> Self {
        Self { value, unsaved: None }
    }

    pub(crate) fn is_new(&self) -> bool {
        self.unsaved.is_some()
    }

    /// Never replaces a file: a key that appeared meanwhile may already hold money.
    pub(crate) fn save(&self) -> Result<(), Error> {
        let Some((path, text)) = &self.unsaved else { return Ok(()) };
        create(path, text)
    }
}

impl DataDir {
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.0.join(STORE)
    }

    /// Records that this node has a store. The marker is outside the store's directory, so that it
    /// survives the loss of that directory.
    pub(crate) fn note_store(&self) -> Result<(), Error> {
        let path = self.0.join(HAS_STORE);
        if path.exists() { Ok(()) } else { create(&path, "This node has a store.") }
    }

    /// The error for a missing store, if the marker shows that this node has had one.
    pub(crate) fn lost_store(&self) -> Option<Error> {
        let marker = self.0.join(HAS_STORE);
        marker.exists().then(|| {
            Error::DataDir(format!(
                "this node's store has gone from {}: put it back, or use `nitro restore`. To give \
                 up its channels and start with an empty store, delete {}",
                self.store().display(),
                marker.display()
            ))
        })
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.0.join(KEY)
    }

    pub(crate) fn keystore_file(&self) -> PathBuf {
        self.0.join(KEYSTORE)
    }

    pub(crate) fn gas_key_file(&self) -> PathBuf {
        self.0.join(GAS_KEY)
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.0.join(CONFIG)
    }

    pub(crate) fn token_file(&self) -> PathBuf {
        self.0.join(TOKEN)
    }

    /// Saves a new node's keys and configuration, and returns the configuration's path. It writes
    /// nothing if any of the files exists with other contents, and may be repeated if it was cut
    /// short.
    pub(crate) fn import(
        &self,
        key: &Signer,
        gas_key: Option<&Signer>,
        passphrase: &Passphrase,
        config: &str,
    ) -> Result<PathBuf, Error> {
        let taken = |path: PathBuf| {
            let shown = path.display();
            Error::DataDir(format!("{shown} exists already: import into a new data directory"))
        };
        if self.store().exists() {
            return Err(taken(self.store()));
        }
        let mut new = Vec::new();
        match self.saved_key(passphrase)? {
            None => new.push(self.unsaved_key(key.clone(), passphrase)?.unsaved),
            Some(saved) if saved.address() == key.address() => {}
            Some(_) => return Err(taken(self.saved_key_file().unwrap_or_default())),
        }
        match (self.gas_key(None, passphrase)?, gas_key) {
            (None, Some(key)) => {
                new.push(Some((self.gas_key_file(), KeyText::of(key, passphrase)?)))
            }
            (saved, key) if saved.as_ref().map(Signer::address) == key.map(Signer::address) => {}
            _ => return Err(taken(self.gas_key_file())),
        }
        match read(&self.config_file())? {
            None => new.push(Some((self.config_file(), Zeroizing::new(config.to_owned())))),
            Some(saved) if *saved == config => {}
            Some(_) => return Err(taken(self.config_file())),
        }
        new.iter().flatten().try_for_each(|(path, text)| create(path, text))?;
        Ok(self.config_file())
    }

    /// Writes the configuration file, and fails if one exists.
    pub(crate) fn create_config(&self, text: &str) -> Result<(), Error> {
        create(&self.config_file(), text)
    }

    /// The token in the token file, else a new one.
    pub(crate) fn token(&self) -> Result<Secret<Zeroizing<String>>, Error> {
        let token = found_or_new(self.token_file())?;
        if token.value.is_empty() || !token.value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::DataDir(format!(
                "{}: a token is one word of ASCII; delete the file to get a new one",
                self.token_file().display()
            )));
        }
        Ok(token)
    }

    /// Where the running node serves RPC.
    pub(crate) fn rpc_url(&self) -> Result<Option<String>, Error> {
        Ok(read(&self.0.join(RPC_URL))?.map(|url| url.to_string()))
    }

    /// The same, unless that node has been killed.
    pub(crate) fn live_rpc_url(&self) -> Result<Option<String>, Error> {
        read_if_held(&self.0.join(RPC_URL))
    }

    /// The URL counts as live for as long as the file stays open.
    pub(crate) fn record_rpc_url(&self, url: &str) -> Result<File, Error> {
        publish_and_hold(&self.0.join(RPC_URL), url)
    }

    pub(crate) fn forget_rpc_url(&self) {
        // A failure is harmless: a stale file only sends a command to a closed port.
        fs::remove_file(self.0.join(RPC_URL)).ok();
    }
}

/// Writes a file that only its owner can read, and that no reader sees half-written.
pub(crate) fn publish(path: &Path, text: &str) -> Result<(), Error> {
    let replace = || Ok(staged(path, text)?.persist(path).map(drop)?);
    replace().map_err(|cause| Error::file("write", path, cause))
}

/// Like [`publish`], and the file stays locked until it is closed or the process ends.
pub(crate) fn publish_and_hold(path: &Path, text: &str) -> Result<File, Error> {
    let replace = || {
        let file = staged(path, text)?;
        file.as_file().lock()?;
        Ok(file.persist(path)?)
    };
    replace().map_err(|cause| Error::file("write", path, cause))
}

/// The text of a file from [`publish_and_hold`], if its writer still holds it.
pub(crate) fn read_if_held(path: &Path) -> Result<Option<String>, Error> {
    let read = || {
        let file = File::open(path)?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Ok(Some(trim(&io::read_to_string(file)?).to_owned())),
            locked => locked.map(|()| None).map_err(io::Error::from),
        }
    };
    match read() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map_err(|cause| Error::file("read", path, cause)),
    }
}

/// Like [`publish`], but it replaces nothing, not even a dangling link, and syncs the new name.
pub(crate) fn create(path: &Path, text: &str) -> Result<(), Error> {
    let create = || {
        staged(path, text)?.persist_noclobber(path)?;
        File::open(parent(path))?.sync_all()
    };
    create().map_err(|cause| Error::file("create", path, cause))
}

/// Creates a directory and those above it, so that they outlast a power cut.
pub(crate) fn create_dir(dir: &Path) -> io::Result<()> {
    let is_missing = |dir: &&Path| !dir.as_os_str().is_empty() && !dir.exists();
    let missing: Vec<_> = dir.ancestors().take_while(is_missing).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    missing.into_iter().try_for_each(|dir| File::open(parent(dir))?.sync_all())
}

fn hex(key: &Signer) -> Zeroizing<String> {
    Zeroizing::new(const_hex::encode(key.secret().as_slice()))
}

fn found_or_new(path: PathBuf) -> Result<Secret<Zeroizing<String>>, Error> {
    if let Some(text) = read(&path)? {
        return Ok(Secret::known(text));
    }
    let bytes = Zeroizing::new(rand::random::<[u8; 32]>());
    let value = Zeroizing::new(const_hex::encode(bytes.as_slice()));
    Ok(Secret { unsaved: Some((path, value.clone())), value })
}

fn read(path: &Path) -> Result<Option<Zeroizing<String>>, Error> {
    match fs::read_to_string(path).map(Zeroizing::new) {
        Ok(text) => Ok(Some(Zeroizing::new(trim(&text).to_owned()))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::file("read", path, cause)),
    }
}

/// A synced file of mode 0600 beside `path`, to be renamed to it.
fn staged(path: &Path, line: &str) -> io::Result<NamedTempFile> {
    create_dir(parent(path))?;
    let mut file = NamedTempFile::new_in(parent(path))?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The directory that holds `path`, which is `.` for a bare name.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_new_key_is_written_only_when_saved_and_never_over_another() {
        let temp = tempfile::tempdir().unwrap();
        let dir = DataDir::new(temp.path().join("a/b"));
        let (first, second) = (dir.key(None).unwrap(), dir.key(None).unwrap());
        assert!(!temp.path().join("a").exists());

        first.save().unwrap();
        assert!(second.save().is_err());
        assert_eq!(dir.key(None).unwrap().value.address(), first.value.address());
        assert_eq!(fs::metadata(dir.key_file()).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_token_is_read_as_editors_save_it_but_never_empty() {
        let temp = tempfile::tempdir().unwrap();
        let dir = DataDir::new(temp.path());
        fs::write(dir.token_file(), "\u{feff}secret\r\n").unwrap();
        assert_eq!(dir.token().unwrap().value.as_str(), "secret");
        fs::write(dir.token_file(), "\n").unwrap();
        assert!(dir.token().is_err());
    }
}
