//! Opens the store that the settings name, in sled or PostgreSQL, and saves a new node's key with
//! it. It writes to the data directory and the database; the formats are in `nitro-store`.

mod backups;
mod standby;

use std::sync::Arc;

use nitro_protocols::{Network, Signer};
use nitro_rpc::server::Backups;
use nitro_store::{Home, Identity, Loss, Store, backup};
use tokio::net::TcpListener;

use crate::{Builder, Error, data_dir::Secret};

/// A store that this node alone may write.
pub(crate) struct Opened {
    pub(crate) store: Box<dyn Store>,
    pub(crate) backups: Arc<dyn Backups>,
    pub(crate) loss: Loss,
}

pub(crate) fn home(builder: &Builder) -> Result<Home, Error> {
    let database = builder.store.as_ref().map(|url| url.parse()).transpose();
    let database = database.map_err(|error| Error::Config(format!("{error}")))?;
    Ok(Home { dir: builder.data_dir.store(), database })
}

/// Refuses settings with which the node could not use its store. It writes nothing.
pub(crate) async fn check(builder: &Builder, key: &Secret<Signer>) -> Result<(), Error> {
    let home = home(builder)?;
    let database = home.database.clone();
    if builder.standby && database.is_none() {
        return Err(Error::Config("standby needs a store in PostgreSQL: give --store too".into()));
    }
    // A standby creates no store, and its database may be down just now.
    if let Some(error) = builder.data_dir.lost_store().filter(|_| !builder.standby)
        && blocking(move || Ok(home.is_vacant()?)).await?
    {
        return Err(error);
    }
    let Some(database) = database.filter(|_| key.is_new()) else { return Ok(()) };
    let shown = database.to_string();
    if builder.standby || blocking(move || Ok(database.has_store()?)).await? {
        return Err(Error::DataDir(format!(
            "{} holds no key for the store at {shown}: copy in that of the store's node, or give \
             it as NITRO_KEY",
            builder.data_dir.path().display()
        )));
    }
    Ok(())
}

/// Opens or creates the store. A standby waits here until it can take over, and meanwhile answers
/// every request on the `rpc` socket with 503.
pub(crate) async fn open(
    builder: &Builder,
    key: Secret<Signer>,
    network: Network,
    rpc: Option<&TcpListener>,
) -> Result<Opened, Error> {
    let (home, identity) = (home(builder)?, Identity { address: key.value.address(), network });
    let is_key_new = key.is_new();
    let (store, loss) = if builder.standby {
        protect_keys(builder, is_key_new).await;
        standby::wait(home, identity, rpc).await?
    } else {
        // Save a new key first: a store must never exist without its key.
        let held = blocking(move || key.save().and_then(|()| Ok(home.open(identity)?))).await?;
        protect_keys(builder, is_key_new).await;
        held
    };
    builder.data_dir.note_store()?;
    let (store, snapshots) = backup::observe(store, identity);
    Ok(Opened { store, backups: Arc::new(backups::SnapshotStreams(snapshots)), loss })
}

/// Encrypts the gas key of a node that has a passphrase, and warns of each key that stays in the
/// clear. If that fails the node runs all the same, since it may have channels to defend.
async fn protect_keys(builder: &Builder, is_key_new: bool) {
    let (dir, passphrase) = (builder.data_dir.clone(), builder.passphrase.clone());
    if passphrase.given.as_ref().is_none_or(|text| text.is_empty()) {
        return;
    }
    let clear = blocking(move || {
        // Skip this if the keystore was just created with this passphrase: opening it would not
        // show that the passphrase was typed correctly.
        if !is_key_new && dir.encrypt_gas_key_like_keystore(&passphrase)? {
            tracing::info!("encrypted gas.key: it now needs the passphrase");
        }
        dir.clear_key_files()
    });
    match clear.await {
        Ok(files) => files.iter().for_each(|file| {
            let file = file.display();
            tracing::warn!(%file, "a key is still in the clear: run `nitro key encrypt`");
        }),
        Err(error) => tracing::warn!(%error, "a key is still in the clear"),
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::Store(format!("the store did not open: {error}")))?
}
