//! `nitro backup`: writes an encrypted snapshot of the store, with the key files.

use bytes::Buf;
use futures::{StreamExt, stream::BoxStream};
use nitro_store::{
    StoreError,
    backup::{Source, observe},
};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::{Location, files, passphrase};
use crate::{
    cli::{client::Target, prelude::*},
    data_dir::parent,
};

pub(super) const HELP: &str = "\
The passphrase is asked for, or given as NITRO_BACKUP_PASSPHRASE. The key is included if it is in \
the data directory; it never travels over RPC.

Example:
  nitro backup node.backup";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The file to write
    file: PathBuf,
    /// Replace the file if it exists, once the new one is whole
    #[arg(long)]
    force: bool,
}

pub(super) fn run(
    Args { file, force }: &Args,
    location: &Location,
    flags: &ArgMatches,
    runtime: &Handle,
) -> Result<()> {
    let (shown, folder) = (file.display(), parent(file));
    ensure!(!file.is_dir(), "{shown} is a directory: name a file");
    ensure!(*force || !file.exists(), "{shown} exists already: name another file, or give --force");
    let unwritten = || format!("cannot write {shown}");
    let passphrase = passphrase::choose()?;

    let is_local = !is_named_by_url(flags);
    let source = Source::open(snapshot(location, is_local, flags, runtime)?)?;
    let address = source.address();
    let files = files::gather(location.dir.path(), address, is_local)?;
    let mut draft =
        NamedTempFile::with_prefix_in(".nitro-backup-", folder).with_context(unwritten)?;
    source.seal(&files, &passphrase, draft.as_file_mut())?;
    let keep = || {
        draft.as_file().sync_all()?;
        if *force { draft.persist(file) } else { draft.persist_noclobber(file) }?;
        File::open(folder)?.sync_all()
    };
    keep().with_context(unwritten)?;

    let contents: Vec<_> =
        ["the store"].into_iter().chain(files.keys().map(|name| &**name)).collect();
    if files::key_name(&files).is_none() {
        note(format_args!(
            "warning: the backup holds no key, as {} does not have it. Keep the key safe yourself: \
             the backup is of no use without it",
            location.dir.path().display()
        ));
    }
    say(format_args!("Backed up {address} to {shown}: {}", contents.join(", ")))
}

fn is_named_by_url(flags: &ArgMatches) -> bool {
    let has = |name| flags.contains_id(name);
    has("rpc-url") || (variable("NITRO_RPC_URL").is_some() && !has("data-dir") && !has("config"))
}

/// A snapshot from the running node. If none answers and the node is local, it is read from the
/// store.
fn snapshot(
    location: &Location,
    is_local: bool,
    flags: &ArgMatches,
    runtime: &Handle,
) -> Result<Box<dyn Read>> {
    let asked = Target::find(flags).and_then(|target| runtime.block_on(target.backup()));
    let refusal = match asked {
        Ok(pieces) => {
            return Ok(Box::new(Download {
                runtime: runtime.clone(),
                pieces,
                piece: Bytes::new(),
            }));
        }
        Err(refusal) if is_local => refusal,
        Err(refusal) => return Err(refusal),
    };
    let (store, identity) = match location.home.open_stopped() {
        Err(busy @ (StoreError::Locked(_) | StoreError::InUse(_))) => {
            return Err(refusal.context(busy));
        }
        opened => opened?,
    };
    let (store, snapshots) = observe(store, identity);
    Ok(Box::new(Stopped { snapshot: snapshots.begin()?, _store: store }))
}

struct Stopped {
    snapshot: nitro_store::backup::Snapshot,
    _store: Box<dyn nitro_store::Store>,
}

impl Read for Stopped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.snapshot.read(buffer)
    }
}

struct Download {
    runtime: Handle,
    pieces: BoxStream<'static, Result<Bytes>>,
    piece: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty()
            && let Some(piece) = self.runtime.block_on(self.pieces.next())
        {
            let failed = |error| io::Error::other(StoreError::Backup(format!("{error:#}")));
            self.piece = piece.map_err(failed)?;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
