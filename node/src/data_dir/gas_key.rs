//! `gas.key`, which holds its key in hex or as a keystore with the node's passphrase.
//!
//! Both forms have the same file name, so that encrypting the key is one atomic rename.

use std::fs::File;

use nitro_protocols::{Signer, text::trim};
use zeroize::Zeroizing;

use super::{DataDir, Keystore, Passphrase, hex, keys::at, publish, read};
use crate::{Error, api::Address};

/// A key as a file holds it.
pub(crate) enum KeyText {
    Clear(Signer),
    Encrypted(Box<Keystore>),
}

impl KeyText {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if trim(text).starts_with('{') {
            return Keystore::parse(text).map(|keystore| Self::Encrypted(keystore.into()));
        }
        let neither = |fault| format!("it is neither a keystore nor a key in hex: {fault}");
        trim(text).parse().map(Self::Clear).map_err(neither)
    }

    /// What to write for `key`: a keystore if there is a passphrase.
    pub(super) fn of(key: &Signer, passphrase: &Passphrase) -> Result<Zeroizing<String>, Error> {
        let Some(passphrase) = &passphrase.given else { return Ok(hex(key)) };
        Ok(Zeroizing::new(Keystore::seal(key, passphrase).map_err(Error::Config)?.to_string()))
    }

    /// The key's address, unless it is in a keystore that does not name it.
    pub(crate) fn address(&self) -> Option<Address> {
        match self {
            Self::Clear(key) => Some(key.address()),
            Self::Encrypted(keystore) => keystore.address,
        }
    }
}

impl DataDir {
    /// The gas key given, else the one in its file, if there is one.
    pub(crate) fn gas_key(
        &self,
        given: Option<&str>,
        passphrase: &Passphrase,
    ) -> Result<Option<Signer>, Error> {
        if let Some(text) = given {
            let invalid = |e| Error::Config(format!("the gas key is invalid: {e}"));
            return text.parse().map(Some).map_err(invalid);
        }
        let path = self.gas_key_file();
        match self.saved_gas_key()? {
            None => Ok(None),
            Some(KeyText::Clear(key)) => Ok(Some(key)),
            Some(KeyText::Encrypted(keystore)) => {
                keystore.open(&passphrase.of(&path)?).map(Some).map_err(|fault| at(&path, fault))
            }
        }
    }

    pub(crate) fn saved_gas_key(&self) -> Result<Option<KeyText>, Error> {
        let path = self.gas_key_file();
        match read(&path)? {
            // A dangling link may lead to a volume that is not mounted yet. Taking it for "no gas
            // key" would make the node's own key pay.
            None if path.is_symlink() => Err(at(&path, "it links to nothing")),
            text => text.map(|text| KeyText::parse(&text).map_err(|it| at(&path, it))).transpose(),
        }
    }

    pub(super) fn encrypt_gas_key(
        &self,
        key: &Signer,
        passphrase: &Passphrase,
    ) -> Result<(), Error> {
        let path = self.gas_key_file();
        publish(&path, &KeyText::of(key, passphrase)?)?;
        let sync = File::open(&self.0).and_then(|dir| dir.sync_all());
        sync.map_err(|cause| Error::file("write", &path, cause))
    }
}
