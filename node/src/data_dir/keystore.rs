//! Keys in the Web3 Secret Storage format, version 3, as geth, foundry and MetaMask use it.

use std::{fmt, io, path::Path};

use aes::Aes128;
use ctr::{
    Ctr128BE,
    cipher::{KeyIvInit, StreamCipher},
};
use nitro_protocols::{Signer, keccak, text::trim};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;
use zeroize::Zeroizing;

use super::kdf::{Hex, Kdf};
use crate::{Error, api::Address};

const CIPHER: &str = "aes-128-ctr";
const IV_BYTES: usize = 16;
const KEY_BYTES: usize = 32;

/// A keystore whose fields have been validated.
pub(crate) struct Keystore {
    id: Uuid,
    crypto: Crypto,
    /// The address that the file names. It is unverified until [`Keystore::open`] succeeds.
    pub(crate) address: Option<Address>,
}

#[derive(Serialize, Deserialize)]
struct Crypto {
    cipher: String,
    cipherparams: CipherParams,
    ciphertext: Hex,
    #[serde(flatten)]
    kdf: Kdf,
    mac: Hex,
}

#[derive(Serialize, Deserialize)]
struct CipherParams {
    iv: Hex,
}

/// The passphrase of a node's key, or how to get it.
#[derive(Clone, Default)]
pub(crate) struct Passphrase {
    pub(crate) given: Option<Zeroizing<String>>,
    /// Only the `nitro` command sets this, and only if it has a terminal.
    pub(crate) prompt: Option<Prompt>,
}

/// Shows a question, and reads the answer without echoing it.
pub(crate) type Prompt = fn(&str) -> io::Result<String>;

impl Keystore {
    /// Parses a keystore. No error quotes the text, which may be a private key given by mistake.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let damaged = |what: &str| format!("the keystore is damaged: {what}");
        let file: Value = serde_json::from_str(trim(text))
            .map_err(|error| damaged(&format!("it is not JSON at line {}", error.line())))?;
        if file["version"] != 3 {
            return Err("it is not a keystore of version 3".into());
        }
        // ethers and MyEtherWallet write `Crypto`.
        let crypto = file.get("crypto").unwrap_or(&file["Crypto"]);
        let mut crypto = Crypto::deserialize(crypto)
            .map_err(|_| damaged("a field of `crypto` is missing or out of range"))?;
        if crypto.cipher != CIPHER {
            return Err(format!("the keystore's cipher is not {CIPHER}"));
        }
        // Some wallets wrote the iv or the key as a number, without its leading zero bytes.
        let is_about = |hex: &Hex, bytes: usize| (bytes - 4..=bytes).contains(&hex.0.len());
        let iv = &mut crypto.cipherparams.iv;
        if !is_about(iv, IV_BYTES)
            || !is_about(&crypto.ciphertext, KEY_BYTES)
            || crypto.mac.0.len() != 32
        {
            return Err(damaged("its iv, mac or ciphertext has the wrong length"));
        }
        iv.0 = [&[0; IV_BYTES][iv.0.len()..], &iv.0[..]].concat();
        crypto.kdf.check()?;
        // The id means nothing, and not every wallet writes a UUID.
        let id = file["id"].as_str().and_then(|id| id.parse().ok()).unwrap_or_default();
        let address = file["address"].as_str().map(str::parse).transpose();
        Ok(Self { id, crypto, address: address.map_err(|_| damaged("its address is not one"))? })
    }

    /// Encrypts a key, and proves that the result opens as it will be written.
    pub(crate) fn seal(key: &Signer, passphrase: &str) -> Result<Self, String> {
        if passphrase.is_empty() {
            return Err("the passphrase is empty".into());
        }
        let (kdf, iv) = (Kdf::fresh(), Hex(rand::random::<[u8; IV_BYTES]>().into()));
        let derived = kdf.derive(passphrase)?;
        let mut ciphertext = Hex(key.secret().to_vec());
        apply_cipher(&derived, &iv, &mut ciphertext.0);
        let (mac, cipherparams) = (Hex(mac(&derived, &ciphertext).into()), CipherParams { iv });
        let keystore = Self {
            id: uuid::Builder::from_random_bytes(rand::random()).into_uuid(),
            crypto: Crypto { cipher: CIPHER.into(), cipherparams, ciphertext, kdf, mac },
            address: Some(key.address()),
        };
        Self::parse(&keystore.to_string())?.open(passphrase)?;
        Ok(keystore)
    }

    pub(crate) fn open(&self, passphrase: &str) -> Result<Signer, String> {
        let Crypto { cipherparams, ciphertext, kdf, mac: stored, .. } = &self.crypto;
        let is_right = |derived: &[u8; 32]| stored.0 == mac(derived, ciphertext);
        let mut derived = kdf.derive(passphrase)?;
        // geth and eth-account take the passphrase as typed, and ethers in Unicode's form NFKC.
        let normalised = Zeroizing::new(passphrase.nfkc().collect::<String>());
        if !is_right(&derived) && *normalised != passphrase {
            derived = kdf.derive(&normalised)?;
        }
        if !is_right(&derived) {
            return Err("the passphrase is wrong, or else the keystore is damaged".into());
        }
        let mut secret = Zeroizing::new([0; KEY_BYTES]);
        let digits = &mut secret[KEY_BYTES - ciphertext.0.len()..];
        digits.copy_from_slice(&ciphertext.0);
        apply_cipher(&derived, &cipherparams.iv, digits);
        // The mac does not cover the iv, so a damaged one gives another key without a fault.
        let key = Signer::from_bytes(&secret).ok();
        key.filter(|key| self.address.is_none_or(|address| address == key.address()))
            .ok_or_else(|| "the keystore is damaged: it does not hold its address's key".into())
    }
}

fn apply_cipher(derived: &[u8; 32], iv: &Hex, bytes: &mut [u8]) {
    Ctr128BE::<Aes128>::new(derived[..16].into(), iv.0[..].into()).apply_keystream(bytes);
}

fn mac(derived: &[u8; 32], ciphertext: &Hex) -> [u8; 32] {
    keccak(&Zeroizing::new([&derived[16..], &ciphertext.0[..]].concat())).0
}

/// The keystore as JSON, with the address in geth's form: lower case, without `0x`.
impl fmt::Display for Keystore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut file = json!({"version": 3, "id": self.id.to_string(), "crypto": self.crypto});
        if let Some(address) = self.address {
            file["address"] = const_hex::encode(address.0).into();
        }
        file.fmt(f)
    }
}

impl Passphrase {
    /// The passphrase of the keystore at `path`.
    pub(crate) fn of(&self, path: &Path) -> Result<Zeroizing<String>, Error> {
        let shown = path.display();
        match (&self.given, self.prompt) {
            (Some(given), _) => Ok(given.clone()),
            (None, Some(prompt)) => ask(prompt, &format!("Passphrase of {shown}: ")),
            (None, None) => Err(Error::Config(format!(
                "{shown} is encrypted: give its passphrase as NITRO_KEY_PASSPHRASE or in a \
                 key-passphrase-file"
            ))),
        }
    }

    /// Asks the user to choose a passphrase, unless one was given. An empty answer means no
    /// passphrase.
    pub(crate) fn choose(&mut self) -> Result<(), Error> {
        let (None, Some(prompt)) = (&self.given, self.prompt) else { return Ok(()) };
        let chosen = ask(prompt, "Passphrase to encrypt the key with (empty for none): ")?;
        if !chosen.is_empty() && chosen != ask(prompt, "Once more: ")? {
            return Err(Error::Config("the two passphrases differ".into()));
        }
        self.given = Some(chosen).filter(|chosen| !chosen.is_empty());
        Ok(())
    }
}

fn ask(prompt: Prompt, question: &str) -> Result<Zeroizing<String>, Error> {
    let answer = prompt(question).map(Zeroizing::new);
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
        assert_eq!(json!(keystore.crypto)["kdfparams"]["n"], 131_072);
        assert_eq!(keystore.open("a b").unwrap().address(), key.address());
        assert!(keystore.open("a b ").err().unwrap().contains("passphrase is wrong"));
        keystore.crypto.cipherparams.iv.0[0] ^= 1;
        assert!(keystore.open("a b").err().unwrap().contains("does not hold its address's key"));
    }

    #[test]
    fn what_would_hang_or_panic_is_refused_unopened() {
        let scrypt =
            |n: u64, r: u32, p: u32| json!({"n": n, "r": r, "p": p, "dklen": 32, "salt": ""});
        let with = |field: &str, value: Value| {
            let mut file = vector();
            if value.get("n").is_some() {
                file["crypto"]["kdf"] = "scrypt".into();
            }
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
