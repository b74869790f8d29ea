//! `nitro restore FILE`: makes a new store from a backup, and writes the key files that the directory
//! lacks.

use nitro_store::{Batch, Store, StoreError, Table, backup::Backup};
use serde::de::IgnoredAny;

use super::{Location, files, passphrase};
use crate::{
    cli::prelude::*,
    data_dir::{CONFIG, create_dir, publish},
};

/// This file names the backup being restored. It exists from before the store goes live until the
/// last file is written, so that an interrupted restore can be finished.
const UNFINISHED: &str = "restore.unfinished";

pub(super) const HELP: &str = "\
From guardians, the channels stay open and the old node is fenced off. Name all the node's \
guardians that still run, and have its key in the data directory or in NITRO_KEY.

A backup is stale by nature, so its channels can only be closed. Restore one only if the store is \
lost, and the old node is gone. Its passphrase is asked for, or given as NITRO_BACKUP_PASSPHRASE.

Examples:
  nitro restore --guardian /dns/guardian.example/tcp/3005/p2p/16Uiu2… --data-dir restored
  nitro restore node.backup --data-dir restored";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A file that `nitro backup` wrote
    pub(super) file: Option<PathBuf>,
    /// Without a majority of the guardians, take the newest copy as if it were a backup
    #[arg(long, conflicts_with = "file")]
    pub(super) force: bool,
}

pub(super) fn run(file: &Path, Location { dir, home }: &Location) -> Result<()> {
    let unusable = || format!("cannot restore {}", file.display());
    let ask = || passphrase::ask().map_err(|error| StoreError::Backup(format!("{error:#}")));
    let mut backup =
        Backup::open(File::open(file).with_context(unusable)?, ask).with_context(unusable)?;
    let (dir, address) = (dir.path(), backup.identity.address);
    let present = files::read(dir)?;
    files::check(dir, &present, address, "use a new --data-dir")?;
    create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let (marker, name) = (dir.join(UNFINISHED), format!("{address} {}", backup.taken_at));
    let put_keys = |files: &_| {
        let put = || -> Result<()> {
            files::put_keys(dir, &present, files)?;
            publish(&marker, &name)?;
            File::open(dir)?.sync_all().with_context(|| format!("cannot sync {}", dir.display()))
        };
        put().map_err(|error| StoreError::Backup(format!("{error:#}")))
    };
    let identity = backup.identity;
    let only_files_are_left = || {
        fs::read_to_string(&marker).is_ok_and(|text| trim(&text) == name)
            && home.open_stopped().is_ok_and(|(_, found)| found == identity)
    };
    match backup.restore(home, put_keys, drop_tokens) {
        Err(StoreError::Refused(_)) if only_files_are_left() => {}
        restored => restored?,
    }
    // Write the configuration last. It may name another store, which a second attempt would then
    // use.
    if files::put(dir, &present, &backup.files, CONFIG)? {
        note(format_args!(
            "{} is as it was on the old machine: check its addresses, and any store that it names",
            dir.join(CONFIG).display()
        ));
    }
    fs::remove_file(&marker).with_context(|| format!("cannot remove {}", marker.display()))?;
    if files::key_name(&backup.files).or(files::key_name(&present)).is_none() {
        note(format_args!(
            "warning: the backup holds no key. Put node.key or keystore.json in {}, or give the \
             key as NITRO_KEY",
            dir.display()
        ));
    }
    let taken_at = Timestamp(backup.taken_at);
    say(format_args!(
        "Restored {address} to {home}, as it was at {taken_at}.\n\
         Start it with `nitro run`. The restored channels can only be closed, and access \
         tokens must be created anew."
    ))
}

/// Deletes the access tokens, since one may have been revoked or have reached its limit after the
/// backup.
fn drop_tokens(store: &dyn Store, batch: &mut Batch) -> Result<(), StoreError> {
    store.for_each(Table::Token, |row, IgnoredAny| batch.delete(Table::Token, row))
}
