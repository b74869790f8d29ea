//! Keys in the Web3 Secret Storage format, version 3, as geth, foundry and MetaMask use it.

use std::{
    fmt, fs,
    io::{self, IsTerminal},
    path::Path,
};

use aes::Aes128;
use ctr::{
    Ctr128BE,
    cipher::{KeyIvInit, StreamCipher},
};
use eth_keystore::{EthKeystore, KdfparamsType, KeystoreError};
use nitro_protocols::{Signer, keccak};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::{Error, api::Address, data_dir::trim};

/// As for a backup: 128 MiB, while the keystore is opened.
const SCRYPT_LOG_N: u8 = 17;
/// scrypt's `n * r * p`: four times geth's, and so 1 GiB of memory at most.
const MOST_SCRYPT_WORK: u64 = 1 << 23;
/// scrypt also fills and hashes `128 * r * p` bytes, whatever `n` is.
const MOST_SCRYPT_BLOCKS: u64 = 1 << 10;
const MOST_PBKDF2_ROUNDS: u32 = 10_000_000;

/// A keystore whose fields are all fit to be used. The library checks none of them.
pub(crate) struct Keystore {
    sealed: EthKeystore,
    /// What the file claims. Only [`Keystore::open`] proves it.
    pub(crate) address: Option<Address>,
}

/// The passphrase of a node's key, or how to get it.
#[derive(Clone, Default)]
pub(crate) struct Passphrase {
    pub(crate) given: Option<Zeroizing<String>>,
    /// A library never prompts.
    pub(crate) may_ask: bool,
}

impl Keystore {
    /// No error quotes the text, which may be a key after all.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let damaged = |what: &str| format!("the keystore is damaged: {what}");
        let file: Value = serde_json::from_str(trim(text))
            .map_err(|error| damaged(&format!("it is not JSON at line {}", error.line())))?;
        if file["version"] != 3 {
            return Err("it is not a keystore of version 3".into());
        }
        // ethers and MyEtherWallet write `Crypto`.
        let crypto = file.get("crypto").unwrap_or(&file["Crypto"]);
        let id = file["id"].as_str().unwrap_or_default();
        let read = |id: &str| {
            serde_json::from_value::<EthKeystore>(json!({"version": 3, "id": id, "crypto": crypto}))
        };
        // The id means nothing, and not every wallet writes a UUID.
        let sealed = read(id).or_else(|_| read(&"0".repeat(32)));
        let sealed =
            sealed.map_err(|_| damaged("a field of `crypto` is missing or out of range"))?;
        let crypto = &sealed.crypto;
        if crypto.cipher != "aes-128-ctr" {
            return Err("the keystore's cipher is not aes-128-ctr".into());
        }
        if (crypto.cipherparams.iv.len(), crypto.mac.len(), crypto.ciphertext.len()) != (16, 32, 32)
        {
            return Err(damaged("its iv, mac or ciphertext has the wrong length"));
        }
        check_kdf(&crypto.kdfparams)?;
        let address = file["address"].as_str().map(str::parse).transpose();
        Ok(Self { sealed, address: address.map_err(|_| damaged("its address is not one"))? })
    }

    /// Encrypts a key, and proves that the library opens the result. Its own `encrypt_key` fixes
    /// scrypt's cost at 1/32 of geth's.
    pub(crate) fn seal(key: &Signer, passphrase: &str) -> Result<Self, String> {
        if passphrase.is_empty() {
            return Err("the passphrase is empty".into());
        }
        let failed = |cause: &dyn fmt::Display| format!("cannot encrypt the key: {cause}");
        let (salt, iv): ([u8; 32], [u8; 16]) = rand::random();
        let id = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
        let params = scrypt::Params::new(SCRYPT_LOG_N, 8, 1).map_err(|cause| failed(&cause))?;
        let mut derived = Zeroizing::new([0; 32]);
        scrypt::scrypt(passphrase.as_bytes(), &salt, &params, &mut *derived)
            .map_err(|cause| failed(&cause))?;
        let (cipher_key, mac_key) = derived.split_at(16);
        let mut ciphertext = key.secret().to_vec();
        Ctr128BE::<Aes128>::new(cipher_key.into(), &iv.into()).apply_keystream(&mut ciphertext);
        let mac = keccak(&Zeroizing::new([mac_key, &ciphertext].concat()));
        let file = json!({"version": 3, "id": id, "crypto": {
            "cipher": "aes-128-ctr",
            "cipherparams": {"iv": const_hex::encode(iv)},
            "ciphertext": const_hex::encode(ciphertext),
            "kdf": "scrypt",
            "kdfparams": {
                "n": 1 << SCRYPT_LOG_N, "r": params.r(), "p": params.p(), "dklen": derived.len(),
                "salt": const_hex::encode(salt),
            },
            "mac": const_hex::encode(mac.0),
        }});
        let keystore = Self { address: Some(key.address()), ..Self::parse(&file.to_string())? };
        keystore.open(passphrase)?;
        Ok(keystore)
    }

    pub(crate) fn open(&self, passphrase: &str) -> Result<Signer, String> {
        let failed = |cause: &dyn fmt::Display| format!("cannot open the keystore: {cause}");
        // The library reads only files.
        let copy = tempfile::NamedTempFile::new().map_err(|cause| failed(&cause))?;
        fs::write(&copy, self.to_string()).map_err(|cause| failed(&cause))?;
        let secret = match eth_keystore::decrypt_key(&copy, passphrase) {
            Err(KeystoreError::MacMismatch) => {
                return Err("the passphrase is wrong, or else the keystore is damaged".into());
            }
            secret => Zeroizing::new(secret.map_err(|cause| failed(&cause))?),
        };
        let key = Zeroizing::new(const_hex::encode(&*secret)).parse::<Signer>().ok();
        // The mac does not cover the iv, so a damaged one gives another key without a fault.
        key.filter(|key| self.address.is_none_or(|address| address == key.address()))
            .ok_or_else(|| "the keystore is damaged: it does not hold its address's key".into())
    }
}

/// With the address as geth writes it.
impl fmt::Display for Keystore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut file = json!(self.sealed);
        if let Some(address) = self.address {
            file["address"] = const_hex::encode(address.0).into();
        }
        file.fmt(f)
    }
}

fn check_kdf(params: &KdfparamsType) -> Result<(), String> {
    let (KdfparamsType::Pbkdf2 { dklen, .. } | KdfparamsType::Scrypt { dklen, .. }) = params;
    let fault = match *params {
        _ if *dklen < 32 => "dklen must be at least 32".into(),
        KdfparamsType::Pbkdf2 { ref prf, .. } if prf != "hmac-sha256" => {
            "pbkdf2's prf must be hmac-sha256".into()
        }
        KdfparamsType::Pbkdf2 { c, .. } if !(1..=MOST_PBKDF2_ROUNDS).contains(&c) => {
            format!("pbkdf2's c is {c}, and must be from 1 to {MOST_PBKDF2_ROUNDS}")
        }
        KdfparamsType::Pbkdf2 { .. } => return Ok(()),
        KdfparamsType::Scrypt { n, r, p, .. } => {
            let blocks = u64::from(r) * u64::from(p);
            if n < 2 || !n.is_power_of_two() {
                format!("scrypt's n is {n}, and must be a power of two")
            } else if !(1..=MOST_SCRYPT_BLOCKS).contains(&blocks) {
                format!("scrypt's r × p is {blocks}, and must be from 1 to {MOST_SCRYPT_BLOCKS}")
            } else if blocks * u64::from(n) > MOST_SCRYPT_WORK {
                format!("scrypt's n × r × p must be at most {MOST_SCRYPT_WORK}")
            } else {
                return Ok(());
            }
        }
    };
    Err(format!("the keystore's KDF parameters are refused: {fault}"))
}

impl Passphrase {
    /// The passphrase of the keystore at `path`.
    pub(crate) fn of(&self, path: &Path) -> Result<Zeroizing<String>, Error> {
        let shown = path.display();
        match &self.given {
            Some(given) => Ok(given.clone()),
            None if self.can_ask() => ask(&format!("Passphrase of {shown}: ")),
            None => Err(Error::Config(format!(
                "{shown} is encrypted: give its passphrase as NITRO_KEY_PASSPHRASE or in a \
                 key-passphrase-file"
            ))),
        }
    }

    /// Has the user choose one, if none was given. An empty answer chooses none.
    pub(crate) fn choose(&mut self) -> Result<(), Error> {
        if self.given.is_some() || !self.can_ask() {
            return Ok(());
        }
        let chosen = ask("Passphrase to encrypt the key with (empty for none): ")?;
        if !chosen.is_empty() && chosen != ask("Once more: ")? {
            return Err(Error::Config("the two passphrases differ".into()));
        }
        self.given = Some(chosen).filter(|chosen| !chosen.is_empty());
        Ok(())
    }

    fn can_ask(&self) -> bool {
        self.may_ask && (io::stdin().is_terminal() || io::stderr().is_terminal())
    }
}

fn ask(prompt: &str) -> Result<Zeroizing<String>, Error> {
    let answer = rpassword::prompt_password(prompt).map(Zeroizing::new);
    answer.map_err(|cause| Error::Config(format!("no passphrase was entered: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pbkdf2 test vector of the Web3 Secret Storage definition.
    fn vector() -> Value {
        json!({"version": 3, "id": "3198bc9c-6672-5ab3-d995-4942343ae5b6", "crypto": {
            "cipher": "aes-128-ctr",
            "cipherparams": {"iv": "6087dab2f9fdbbfaddc31a909735c1e6"},
            "ciphertext": "5318b4d5bcd28de64ee5559e671353e16f075ecae9f99c7a79a38af5f869aa46",
            "kdf": "pbkdf2",
            "kdfparams": {
                "c": 262_144, "dklen": 32, "prf": "hmac-sha256",
                "salt": "ae3cd4e7013836a3df6bd7241b12db061dbe2c6785853cce422d148a624ce0bd",
            },
            "mac": "517ead924a9d0dc3124507e3393d175ce3ff7c1e96529c6c555ce9e51205e9b2",
        }})
    }

    #[test]
    fn the_standards_vector_opens_as_other_wallets_and_editors_save_it() {
        let text = format!("\u{feff}{:#}\n", vector()).replace('\n', "\r\n");
        let text = text.replace("crypto", "Crypto").replace("3198bc9c-", "");
        let key = Keystore::parse(&text).unwrap().open("testpassword").unwrap();
        let secret = "7a28b5ba57c53603b0b07b56bba752f7784bf506fa95edc395f5cf6c7514fe9d";
        assert_eq!(const_hex::encode(key.secret().as_slice()), secret);
    }

    #[test]
    fn a_wrong_passphrase_and_a_damaged_iv_give_no_key() {
        let key = Signer::from_bytes(&[7; 32]).unwrap();
        let mut keystore =
            Keystore::parse(&Keystore::seal(&key, "a b").unwrap().to_string()).unwrap();
        assert_eq!(json!(keystore.sealed)["crypto"]["kdfparams"]["n"], 131_072);
        assert_eq!(keystore.open("a b").unwrap().address(), key.address());
        assert!(keystore.open("a b ").err().unwrap().contains("passphrase is wrong"));
        keystore.sealed.crypto.cipherparams.iv[0] ^= 1;
        assert!(keystore.open("a b").err().unwrap().contains("does not hold its address's key"));
    }

    #[test]
    fn what_would_hang_or_panic_the_library_is_refused_unopened() {
        let scrypt =
            |n: u64, r: u32, p: u32| json!({"n": n, "r": r, "p": p, "dklen": 32, "salt": ""});
        let with = |field: &str, value: Value| {
            let mut file = vector();
            *file.pointer_mut(field).unwrap() = value;
            Keystore::parse(&file.to_string()).map(drop)
        };
        assert_eq!(with("/crypto/kdfparams", scrypt(1 << 18, 8, 1)), Ok(()));
        for (field, value, fault) in [
            ("/crypto/kdfparams", scrypt(1 << 30, 8, 1), "n × r × p"),
            ("/crypto/kdfparams", scrypt(1 << 40, 8, 1), "out of range"),
            ("/crypto/kdfparams", scrypt(2, u32::MAX, u32::MAX), "r × p"),
            ("/crypto/kdfparams", scrypt(1024, 0, 1), "r × p"),
            ("/crypto/kdfparams", scrypt(1000, 8, 1), "power of two"),
            ("/crypto/kdfparams/c", json!(u32::MAX), "pbkdf2's c"),
            ("/crypto/kdfparams/dklen", json!(16), "dklen"),
            ("/crypto/kdfparams/prf", json!("hmac-md5"), "prf"),
            ("/crypto/cipherparams/iv", json!("00"), "wrong length"),
            ("/crypto/cipher", json!("aes-128-cbc"), "cipher"),
            ("/version", json!(4), "version 3"),
        ] {
            let error = with(field, value).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }
}
