//! The node's key on disk: in the clear in `node.key`, or encrypted in `keystore.json`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use nitro_protocols::Signer;
use zeroize::Zeroizing;

use super::{DataDir, KeyText, Keystore, Passphrase, Secret, found_or_new, hex, read};
use crate::{Error, api::Address};

pub(super) fn at(path: &Path, fault: impl std::fmt::Display) -> Error {
    Error::DataDir(format!("{}: {fault}", path.display()))
}

fn plain_key(path: &Path) -> Result<Option<Signer>, Error> {
    read(path)?.map(|text| text.parse().map_err(|fault| at(path, fault))).transpose()
}

fn refuse_link(path: &Path) -> Result<(), Error> {
    if path.is_symlink() {
        return Err(at(path, "it is a link, so the key would stay in the clear where it leads"));
    }
    Ok(())
}

impl DataDir {
    /// [`DataDir::unlock`], for a node without a passphrase.
    pub(crate) fn key(&self, given: Option<&str>) -> Result<Secret<Signer>, Error> {
        self.unlock(given, &Passphrase::default())
    }

    /// The key given, else the one on disk, else a new one.
    pub(crate) fn unlock(
        &self,
        given: Option<&str>,
        passphrase: &Passphrase,
    ) -> Result<Secret<Signer>, Error> {
        if let Some(text) = given {
            let key = text.parse().map_err(|e| Error::Config(format!("the key is invalid: {e}")));
            return key.map(Secret::known);
        }
        if let Some(key) = self.saved_key(passphrase)? {
            return Ok(Secret::known(key));
        }
        if self.store().exists() {
            return Err(Error::DataDir(format!(
                "{} holds a store but no key: put back {} or {}, or give the key as NITRO_KEY",
                self.0.display(),
                self.key_file().display(),
                self.keystore_file().display()
            )));
        }
        let path = self.key_file();
        let key = found_or_new(path.clone())?.value.parse().map_err(|fault| at(&path, fault))?;
        self.unsaved_key(key, passphrase)
    }

    /// The file that holds the node's key, if one does.
    pub(crate) fn saved_key_file(&self) -> Option<PathBuf> {
        // A dangling link counts as a key: it may lead to a volume that is not mounted yet.
        [self.keystore_file(), self.key_file()].into_iter().find(|it| it.symlink_metadata().is_ok())
    }

    /// The address of the key on disk. A keystore that names it needs no passphrase.
    pub(crate) fn address(&self, passphrase: &Passphrase) -> Result<Option<Address>, Error> {
        match self.keystore()?.and_then(|keystore| keystore.address) {
            Some(address) => Ok(Some(address)),
            None => Ok(self.saved_key(passphrase)?.map(|key| key.address())),
        }
    }

    /// A key that is yet to be saved: as a keystore if a passphrase is given.
    pub(crate) fn unsaved_key(
        &self,
        key: Signer,
        passphrase: &Passphrase,
    ) -> Result<Secret<Signer>, Error> {
        let Some(passphrase) = &passphrase.given else {
            return Ok(Secret { unsaved: Some((self.key_file(), hex(&key))), value: key });
        };
        let keystore = Keystore::seal(&key, passphrase).map_err(Error::Config)?;
        Ok(self.unsaved_keystore(key, keystore))
    }

    /// The keystore of `key`, yet to be saved.
    pub(crate) fn unsaved_keystore(&self, key: Signer, mut keystore: Keystore) -> Secret<Signer> {
        keystore.address = Some(key.address());
        let text = Zeroizing::new(keystore.to_string());
        Secret { value: key, unsaved: Some((self.keystore_file(), text)) }
    }

    /// The files that hold a key in the clear.
    pub(crate) fn clear_key_files(&self) -> Result<Vec<PathBuf>, Error> {
        let own = plain_key(&self.key_file())?.map(|_| self.key_file());
        let is_gas_clear = matches!(self.saved_gas_key()?, Some(KeyText::Clear(_)));
        Ok(own.into_iter().chain(is_gas_clear.then(|| self.gas_key_file())).collect())
    }

    /// Encrypts the keys that are in the clear, and gives the files that held them. It may be
    /// repeated if it was cut short.
    pub(crate) fn encrypt_keys(&self, passphrase: &str) -> Result<Vec<PathBuf>, Error> {
        let clear = self.clear_key_files()?;
        if clear.is_empty() {
            return Ok(clear);
        }
        clear.iter().try_for_each(|path| refuse_link(path))?;
        let passphrase = Passphrase { given: Some(passphrase.to_owned().into()), prompt: None };
        // One passphrase must open both keys.
        let gas_key = self.gas_key(None, &passphrase)?;
        let (path, own) = (self.key_file(), self.saved_key(&passphrase)?);
        if let Some(key) = own.filter(|_| clear.contains(&path)) {
            if self.keystore()?.is_none() {
                self.unsaved_key(key, &passphrase)?.save()?;
                // Decrypt the saved keystore and compare the keys before deleting the clear copy.
                self.saved_key(&passphrase)?;
            }
            let remove = fs::remove_file(&path).and_then(|()| File::open(&self.0)?.sync_all());
            remove.map_err(|cause| Error::file("remove", &path, cause))?;
        }
        if let Some(key) = gas_key.filter(|_| clear.contains(&self.gas_key_file())) {
            self.encrypt_gas_key(&key, &passphrase)?;
        }
        Ok(clear)
    }

    /// Encrypts a gas key that is in the clear, and says whether it has. The passphrase must open
    /// `keystore.json` first, since a mistyped one would lose the key.
    pub(crate) fn encrypt_gas_key_like_keystore(
        &self,
        passphrase: &Passphrase,
    ) -> Result<bool, Error> {
        let Some(KeyText::Clear(key)) = self.saved_gas_key()? else { return Ok(false) };
        if self.keystore()?.is_none() {
            return Ok(false);
        }
        refuse_link(&self.gas_key_file())?;
        self.saved_key(passphrase)?;
        self.encrypt_gas_key(&key, passphrase).map(|()| true)
    }

    fn keystore(&self) -> Result<Option<Keystore>, Error> {
        let path = self.keystore_file();
        read(&path)?.map(|text| Keystore::parse(&text).map_err(|it| at(&path, it))).transpose()
    }

    pub(super) fn saved_key(&self, passphrase: &Passphrase) -> Result<Option<Signer>, Error> {
        let (path, plain) = (self.keystore_file(), plain_key(&self.key_file())?);
        let Some(keystore) = self.keystore()? else {
            return match self.saved_key_file() {
                Some(link) if plain.is_none() => Err(at(&link, "it links to nothing")),
                _ => Ok(plain),
            };
        };
        let key = keystore.open(&passphrase.of(&path)?).map_err(|fault| at(&path, fault))?;
        match plain.map(|plain| plain.address()) {
            Some(other) if other != key.address() => Err(Error::DataDir(format!(
                "{} holds the key of {}, and {} that of {other}: move one of them away",
                path.display(),
                key.address(),
                self.key_file().display()
            ))),
            _ => Ok(Some(key)),
        }
    }
}
