//! Pinned npm packages, unpacked into the user's cache.
//!
//! `npm` does the download, so the user's own registry, proxy and credentials apply.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha512};

use super::Error;

#[derive(Debug, Clone, Copy)]
pub(super) struct Package {
    /// `name@version`.
    pub spec: &'static str,
    /// Of the tarball, in base64.
    pub sha512: &'static str,
    /// The one folder of the tarball that is kept.
    pub folder: &'static str,
}

impl Package {
    /// The package's folder in the cache, fetched if it is not there yet.
    pub(super) async fn fetch(self) -> Result<PathBuf, Error> {
        let cache = cache_dir()?;
        tokio::task::spawn_blocking(move || self.install(&cache, |dir| self.pack(dir)))
            .await
            .map_err(|error| self.failed(error))?
    }

    fn install(
        self,
        cache: &Path,
        download: impl FnOnce(&Path) -> Result<Vec<u8>, Error>,
    ) -> Result<PathBuf, Error> {
        let name = self.spec.trim_start_matches('@').replace(['/', '@'], "-");
        let home = cache.join(&name);
        if home.is_dir() {
            return Ok(home);
        }
        fs::create_dir_all(cache).map_err(Error::at(cache))?;
        let lock_path = cache.join(format!("{name}.lock"));
        let lock = File::create(&lock_path).map_err(Error::at(&lock_path))?;
        lock.lock().map_err(Error::at(&lock_path))?;
        if home.is_dir() {
            return Ok(home);
        }

        // The folder appears by one rename, so a kill leaves only `partial` for the next try.
        let partial = cache.join(format!("{name}.partial"));
        fs::remove_dir_all(&partial).ok();
        fs::create_dir(&partial).map_err(Error::at(&partial))?;
        let result = download(&partial).and_then(|tarball| {
            self.verify(&tarball)?;
            self.unpack(&tarball, &partial).map_err(Error::at(&partial))?;
            fs::rename(partial.join(self.folder), &home).map_err(Error::at(&home))
        });
        fs::remove_dir_all(&partial).ok();
        result.map(|()| home)
    }

    fn pack(self, dir: &Path) -> Result<Vec<u8>, Error> {
        tracing::info!(package = self.spec, "fetching with npm");
        let output = Command::new("npm")
            .args(["pack", "--loglevel=error", "--ignore-scripts", "--pack-destination=."])
            .arg(self.spec)
            .current_dir(dir)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::NoNpm { package: self.spec.into() },
                _ => self.failed(error),
            })?;
        if !output.status.success() {
            return Err(self.failed(String::from_utf8_lossy(&output.stderr).trim()));
        }
        let mut files = fs::read_dir(dir).map_err(Error::at(dir))?.flatten().map(|f| f.path());
        let tarball = files
            .find(|path| path.extension().is_some_and(|extension| extension == "tgz"))
            .ok_or_else(|| self.failed("it wrote no tarball"))?;
        fs::read(&tarball).map_err(Error::at(tarball))
    }

    fn verify(self, tarball: &[u8]) -> Result<(), Error> {
        let found = BASE64_STANDARD.encode(Sha512::digest(tarball));
        if found == self.sha512 {
            return Ok(());
        }
        Err(Error::Integrity { package: self.spec.into(), found })
    }

    fn unpack(self, tarball: &[u8], dir: &Path) -> io::Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(tarball)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if path.starts_with(self.folder) && entry.unpack_in(dir)? {
                // Or a power cut could leave an empty file in a folder that looks complete.
                File::open(dir.join(path))?.sync_all()?;
            }
        }
        Ok(())
    }

    fn failed(self, reason: impl ToString) -> Error {
        Error::Npm { package: self.spec.into(), reason: reason.to_string() }
    }
}

fn cache_dir() -> Result<PathBuf, Error> {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = if cfg!(target_os = "macos") { "Library/Caches/nitro" } else { ".cache/nitro" };
    let dir = var("NITRO_CACHE_DIR")
        .or_else(|| Some(var("XDG_CACHE_HOME")?.join("nitro")))
        .or_else(|| Some(env::home_dir()?.join(in_home)))
        .ok_or(Error::NoCacheDir)?;
    std::path::absolute(&dir).map_err(Error::at(dir))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn package() -> (Package, Vec<u8>) {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for path in ["package/bin/tool", "package/readme"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(4);
            header.set_mode(0o755);
            builder.append_data(&mut header, path, &b"text"[..]).unwrap();
        }
        let tarball = builder.into_inner().unwrap().finish().unwrap();
        let sha512 = BASE64_STANDARD.encode(Sha512::digest(&tarball)).leak();
        (Package { spec: "@scope/tool@1.0.0", sha512, folder: "package/bin" }, tarball)
    }

    #[test]
    fn racing_callers_download_once_despite_what_a_killed_one_left() {
        let (package, tarball) = package();
        let cache = tempfile::tempdir().unwrap();
        fs::create_dir_all(cache.path().join("scope-tool-1.0.0.partial/package/bin/half")).unwrap();
        let downloads = AtomicUsize::new(0);
        let download = |_: &Path| {
            downloads.fetch_add(1, Ordering::Relaxed);
            Ok(tarball.clone())
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let home = package.install(cache.path(), download).unwrap();
                    assert_eq!(fs::read(home.join("tool")).unwrap(), b"text");
                    assert_eq!(fs::read_dir(home).unwrap().count(), 1);
                });
            }
        });
        assert_eq!(downloads.into_inner(), 1);
    }

    #[test]
    fn another_tarball_is_refused_and_not_cached() {
        let (package, tarball) = package();
        let cache = tempfile::tempdir().unwrap();
        let refused = package.install(cache.path(), |_| Ok([&tarball[..], &[0]].concat()));
        assert!(matches!(refused, Err(Error::Integrity { .. })), "{refused:?}");
        assert!(!cache.path().join("scope-tool-1.0.0").exists());
        assert!(package.install(cache.path(), |_| Ok(tarball)).is_ok());
    }
}
