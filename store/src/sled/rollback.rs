//! Copies a store before a migration, so that the operator can go back to the version that wrote
//! it.

use super::directory::{Directory, at, if_found, sync};
use crate::prelude::*;

/// A copy of the store. It gets its final name in [`Copy::keep`], and is removed if dropped before.
pub(super) struct Copy {
    partial: PathBuf,
    whole: PathBuf,
}

impl Copy {
    /// Makes the copy. sled must be closed.
    pub(super) fn make(directory: &Directory, format: u32) -> Result<Self> {
        let whole = directory.path().join(format!("format-{format}"));
        let copy = Self { partial: whole.with_extension("partial"), whole };
        let make = || {
            if_found(fs::remove_dir_all(&copy.partial))?;
            let parts = directory.parts().into_iter().filter(|part| part.exists());
            copy_folder(directory.path(), parts.collect(), &copy.partial)
        };
        make().map_err(at(&copy.partial))?;
        Ok(copy)
    }

    /// Gives the copy its final name. It replaces any copy from an interrupted migration, since the
    /// older version may have run after that.
    pub(super) fn keep(self) -> Result<PathBuf> {
        let keep = || {
            if self.whole.exists() {
                let stale = self.whole.with_extension("stale");
                if_found(fs::remove_dir_all(&stale))?;
                fs::rename(&self.whole, &stale)?;
            }
            fs::rename(&self.partial, &self.whole)?;
            if_found(fs::remove_dir_all(self.whole.with_extension("stale")))?;
            self.whole.parent().map_or(Ok(()), sync)
        };
        keep().map_err(at(&self.whole))?;
        Ok(self.whole.clone())
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        // A failure is harmless: the next migration removes what is left.
        fs::remove_dir_all(&self.partial).ok();
    }
}

fn copy_folder(from: &Path, entries: Vec<PathBuf>, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::metadata(from)?.permissions())?;
    for entry in entries {
        let target = to.join(entry.file_name().unwrap_or_default());
        if entry.is_dir() {
            let entries = fs::read_dir(&entry)?.map(|entry| Ok(entry?.path()));
            copy_folder(&entry, entries.collect::<io::Result<_>>()?, &target)?;
        } else {
            fs::copy(&entry, &target)?;
            sync(&target)?;
        }
    }
    sync(to)
}
