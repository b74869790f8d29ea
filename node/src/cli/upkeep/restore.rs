//! `nitro restore`.

use std::{fs::File, path::PathBuf};

use anyhow::Context;
use nitro_store::{Batch, Store, StoreError, Table, backup::Backup};
use serde::de::IgnoredAny;

use super::{Node, files, passphrase};
use crate::{
    api::Timestamp,
    cli::output::{note, say},
};

pub(super) const HELP: &str = "\
The passphrase is asked for, or given as NITRO_BACKUP_PASSPHRASE. A backup is stale by nature, so \
its channels can only be closed. Restore only if the store is lost, and the old node is gone.

Example:
  nitro restore node.backup --data-dir restored";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A file that `nitro backup` wrote
    file: PathBuf,
}

pub(super) fn run(Args { file }: &Args, Node { dir, home }: &Node) -> anyhow::Result<()> {
    let unusable = || format!("cannot restore {}", file.display());
    let ask = || passphrase::ask().map_err(|error| StoreError::Backup(format!("{error:#}")));
    let mut backup =
        Backup::open(File::open(file).with_context(unusable)?, ask).with_context(unusable)?;
    let (dir, address) = (dir.path(), backup.identity.address);
    let present = files::read(dir)?;
    files::check(dir, &present, address)?;
    let put_keys = |files: &_| {
        let put = files::put_keys(dir, &present, files);
        put.map_err(|error| StoreError::Backup(error.to_string()))
    };
    backup.restore(home, put_keys, drop_tokens)?;
    // Last, as it may name another store than the one that a second try is meant for.
    if files::put(dir, &present, &backup.files, files::CONFIG)? {
        note(format_args!(
            "{} is as it was on the old machine: check its addresses, and any store that it names",
            dir.join(files::CONFIG).display()
        ));
    }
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

/// A token may have been revoked since the backup, or have reached its limit.
fn drop_tokens(store: &dyn Store, batch: &mut Batch) -> Result<(), StoreError> {
    store.for_each(Table::Token, |row, IgnoredAny| batch.delete(Table::Token, row))
}
