//! Holds a response's body until it is whole: in memory while it is small, and then in a temporary
//! file that has no name.

use std::io::{self, BufReader, Read, Seek, Write};

use bytes::Bytes;
use futures::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::web::Body;

const IN_MEMORY: usize = 256 << 10;
const MOST_MIB: u64 = 256;
const CHUNK: u64 = 64 << 10;

/// One permit for each MiB that all temporary files together may yet take.
static DISK_MIB: Semaphore = Semaphore::const_new(4096);

pub(super) struct Spool {
    room: Vec<SemaphorePermit<'static>>,
    file: SpooledTempFile,
    pub(super) length: u64,
}

impl Spool {
    pub(super) fn new() -> Self {
        Self { room: Vec::new(), file: SpooledTempFile::new(IN_MEMORY), length: 0 }
    }

    pub(super) fn push(&mut self, data: &[u8]) -> io::Result<()> {
        self.length += data.len() as u64;
        if self.length > MOST_MIB << 20 {
            return Err(io::Error::other(format!("the response is larger than {MOST_MIB} MiB")));
        }
        while (self.room.len() as u64) < self.length >> 20 {
            let full = |_| io::Error::other("too many large responses are under way");
            self.room.push(DISK_MIB.try_acquire().map_err(full)?);
        }
        self.file.write_all(data)
    }

    pub(super) async fn json<T: DeserializeOwned + Send + 'static>(mut self) -> Option<T> {
        self.file.rewind().ok()?;
        let read = move || serde_json::from_reader(BufReader::new(self.file)).ok();
        tokio::task::spawn_blocking(read).await.ok()?
    }

    pub(super) fn into_body(mut self) -> io::Result<Body> {
        self.file.rewind()?;
        let frames = std::iter::from_fn(move || {
            // Named as a whole, so that the closure keeps its room too.
            let (spool, mut chunk) = (&mut self, Vec::new());
            let read = (&mut spool.file).take(CHUNK).read_to_end(&mut chunk);
            read.map(|count| (count > 0).then(|| Frame::data(Bytes::from(chunk)))).transpose()
        });
        Ok(StreamBody::new(stream::iter(frames)).boxed_unsync())
    }
}
