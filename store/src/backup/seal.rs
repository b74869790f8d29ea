//! A backup's encryption: scrypt, and ChaCha20-Poly1305 in the STREAM construction.
//!
//! Failed authentication does not say what is wrong. The header's checksum, the key check and the
//! chunk lengths distinguish damage, a wrong passphrase and truncation.

use std::io::{Read, Write};

use chacha20poly1305::{
    ChaCha20Poly1305, KeyInit,
    aead::{
        Payload,
        stream::{NewStream, StreamBE32, StreamPrimitive},
    },
};

use super::{fault, unread};
use crate::prelude::*;

const MAGIC: &[u8; 8] = b"NITROBAK";
const VERSION: u8 = 1;
/// scrypt's N as a power of two: 128 MiB, with r = 8 and p = 1.
const COST: u8 = 17;
const MAX_COST: u8 = 20;

/// The header is the magic, the version and the cost, and then these.
const SALT: std::ops::Range<usize> = 10..42;
const NONCE: std::ops::Range<usize> = 42..49;
const KEY_CHECK: std::ops::Range<usize> = 49..65;
const CHECKSUM: std::ops::Range<usize> = 65..69;
type Header = [u8; CHECKSUM.end];

const CHUNK_BYTES: usize = 64 << 10;
const TAG_BYTES: usize = 16;

/// What seals and opens the chunks of one file.
pub(super) struct Key {
    stream: StreamBE32<ChaCha20Poly1305>,
    header: Header,
}

impl Key {
    /// Completes `header` with the check of the key, and its checksum.
    fn derive(passphrase: &str, mut header: Header) -> Option<Self> {
        let params = scrypt::Params::new(header[MAGIC.len() + 1], 8, 1).ok()?;
        let mut secret = Zeroizing::new([0; 48]);
        scrypt::scrypt(passphrase.as_bytes(), &header[SALT], &params, &mut *secret).ok()?;
        let (key, check) = secret.split_at(32);
        header[KEY_CHECK].copy_from_slice(check);
        let checksum = checksum(&header);
        header[CHECKSUM].copy_from_slice(&checksum);
        let cipher = ChaCha20Poly1305::new_from_slice(key).ok()?;
        Some(Self { stream: StreamBE32::from_aead(cipher, header[NONCE].into()), header })
    }

    /// Reads a file's header. The passphrase is asked for only if that is sound.
    pub(super) fn read(
        file: &mut impl Read,
        passphrase: impl FnOnce() -> Result<Zeroizing<String>>,
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        file.take(size_of::<Header>() as u64).read_to_end(&mut bytes).map_err(unread)?;
        if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(&bytes) {
            return Err(StoreError::Backup("it is not a nitro backup".into()));
        }
        let header: Header = bytes.try_into().map_err(|_| fault("is cut short"))?;
        let [version, cost] = [header[MAGIC.len()], header[MAGIC.len() + 1]];
        let damaged = || fault("is damaged: its header fails its checksum");
        if header[CHECKSUM] != checksum(&header) {
            return Err(damaged());
        }
        if version > VERSION || cost > MAX_COST {
            return Err(fault("is of a newer kind than this version reads: upgrade nitro"));
        }
        let key = Self::derive(&passphrase()?, header).ok_or_else(damaged)?;
        let wrong = || StoreError::Backup("the passphrase is wrong".into());
        (key.header == header).then_some(key).ok_or_else(wrong)
    }

    /// Where the first chunk starts.
    pub(super) const fn offset() -> u64 {
        size_of::<Header>() as u64
    }
}

fn checksum(header: &Header) -> [u8; 4] {
    crc32fast::hash(&header[..CHECKSUM.start]).to_le_bytes()
}

/// Writes chunks, each after its length and that length's complement. Only the last is not full.
pub(super) struct Sealer<W> {
    key: Key,
    out: W,
    position: u32,
    chunk: Zeroizing<Vec<u8>>,
}

impl<W: Write> Sealer<W> {
    pub(super) fn start(passphrase: &str, mut out: W) -> io::Result<Self> {
        let mut header: Header = rand::random();
        header[..SALT.start].copy_from_slice(&[&MAGIC[..], &[VERSION, COST]].concat());
        let key = Key::derive(passphrase, header).ok_or(io::ErrorKind::InvalidInput)?;
        out.write_all(&key.header)?;
        Ok(Self { key, out, position: 0, chunk: Vec::with_capacity(CHUNK_BYTES).into() })
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(filling) = bytes.split_off(..CHUNK_BYTES - self.chunk.len()) {
            self.chunk.extend(filling);
            self.write_chunk()?;
        }
        self.chunk.extend(bytes);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.write_chunk()?;
        self.out.flush()
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let payload = Payload { msg: &self.chunk, aad: &self.key.header };
        let sealed =
            self.key.stream.encrypt(self.position, payload.msg.len() < CHUNK_BYTES, payload);
        let sealed = sealed.map_err(|_| io::ErrorKind::InvalidInput)?;
        self.position = self.position.checked_add(1).ok_or(io::ErrorKind::FileTooLarge)?;
        self.chunk.clear();
        let length = sealed.len() as u32;
        self.out.write_all([length, !length].map(u32::to_le_bytes).as_flattened())?;
        self.out.write_all(&sealed)
    }
}

/// Reads what a [`Sealer`] wrote after the header. Its errors are [`StoreError`]s.
pub(super) struct Opener<'a, R> {
    key: &'a Key,
    file: R,
    /// None after the last chunk.
    position: Option<u32>,
    chunk: io::Cursor<Zeroizing<Vec<u8>>>,
}

impl<'a, R: Read> Opener<'a, R> {
    pub(super) fn new(key: &'a Key, file: R) -> Self {
        Self { key, file, position: Some(0), chunk: io::Cursor::default() }
    }

    fn read_chunk(&mut self, position: u32) -> Result<()> {
        let damaged = || fault(format_args!("is damaged: part {position} fails its check"));
        let mut prefix = [[0; 4]; 2];
        self.file.read_exact(prefix.as_flattened_mut()).map_err(unread)?;
        let [length, complement] = prefix.map(u32::from_le_bytes);
        if length != !complement || length as usize > CHUNK_BYTES + TAG_BYTES {
            return Err(damaged());
        }
        let mut sealed = vec![0; length as usize];
        self.file.read_exact(&mut sealed).map_err(unread)?;
        let is_last = sealed.len() < CHUNK_BYTES + TAG_BYTES;
        let payload = Payload { msg: &sealed, aad: &self.key.header };
        let chunk = self.key.stream.decrypt(position, is_last, payload).map_err(|_| damaged())?;
        if is_last && self.file.read(&mut [0]).map_err(unread)? > 0 {
            return Err(fault("is damaged: something follows its end"));
        }
        self.position = position.checked_add(1).filter(|_| !is_last);
        self.chunk = io::Cursor::new(chunk.into());
        Ok(())
    }
}

impl<R: Read> Read for Opener<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(position) = self.position
        {
            self.read_chunk(position).map_err(io::Error::other)?;
        }
        self.chunk.read(buffer)
    }
}
