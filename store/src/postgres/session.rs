//! One connection to the database, behind a blocking interface.

use std::{error::Error as _, sync::OnceLock};

use tokio::{
    runtime::{Handle, Runtime},
    time::timeout,
};
use tokio_postgres::{Client, Error, error::SqlState};

use super::{Database, lease::Lease};
use crate::prelude::*;

/// How long the database may leave a login, a look at the lease or a heartbeat unanswered.
pub(super) const SILENCE: Duration = Duration::from_secs(30);

/// The session's settings, which override the server's defaults even after a reload. `remote_apply`
/// is kept, since it is stronger than `on`.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SET jit = off;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

/// A connection. It has a thread of its own, so that nothing else in the node can delay a
/// heartbeat.
pub(crate) struct Session {
    pub(super) database: Database,
    pub(super) client: Arc<Client>,
    /// Set once the store is taken.
    pub(super) lease: OnceLock<Arc<Lease>>,
    pub(super) tasks: Handle,
    runtime: Option<Runtime>,
}

impl Session {
    pub(crate) fn connect(database: &Database) -> Result<Arc<Self>> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("postgres")
            .enable_all()
            .build()
            .map_err(|error| StoreError::Io(format!("no thread for PostgreSQL: {error}")))?;
        let client = Arc::new(runtime.block_on(connect(database))?);
        let (database, tasks) = (database.clone(), runtime.handle().clone());
        let lease = OnceLock::new();
        Ok(Arc::new(Self { database, client, lease, tasks, runtime: Some(runtime) }))
    }

    pub(crate) fn database(&self) -> &Database {
        &self.database
    }

    /// Waits for a statement. Once the store is taken, a failed statement loses the store, and
    /// losing the store fails the statement.
    pub(super) fn run<T>(&self, statement: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.tasks.block_on(async {
            match self.lease.get() {
                Some(lease) => lease.guard(statement).await,
                None => answer(&self.database, SILENCE, statement).await,
            }
        })
    }
}

/// Closes the connection, which frees the store.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) async fn connect(database: &Database) -> Result<Client> {
    let tls = database.tls.connector().map_err(StoreError::Refused)?;
    let login = async { Ok(database.config.connect(tls).await) };
    let (client, connection) = answer(database, SILENCE, login).await?.map_err(|error| {
        let cause = format!("{database}: {}", describe(&error));
        if is_transient(&error) { StoreError::Io(cause) } else { StoreError::Refused(cause) }
    })?;
    // If the connection fails, so do the statements, which report it.
    tokio::spawn(connection);
    answer(database, SILENCE, client.batch_execute(SETTINGS)).await.map(|()| client)
}

/// Whether a login may succeed later with the same settings, as when the server is starting.
fn is_transient(error: &Error) -> bool {
    /// A refused login, an unknown database, and a missing privilege or a bad option.
    const LASTING_CLASSES: [&str; 3] = ["28", "3D", "42"];
    match (error.code(), error.source().and_then(|cause| cause.downcast_ref::<io::Error>())) {
        (Some(state), _) => !LASTING_CLASSES.iter().any(|class| state.code().starts_with(class)),
        // A failed TLS handshake is reported as `InvalidData`, and will not mend itself.
        (None, Some(cause)) => cause.kind() != io::ErrorKind::InvalidData,
        (None, None) => error.is_closed(),
    }
}

pub(super) async fn answer<T>(
    database: &Database,
    patience: Duration,
    statement: impl Future<Output = Result<T, Error>>,
) -> Result<T> {
    match timeout(patience, statement).await {
        Ok(result) => result.map_err(|error| failure(database, &error)),
        Err(_) => Err(StoreError::Io(format!("{database} does not answer"))),
    }
}

pub(super) fn failure(database: &Database, error: &Error) -> StoreError {
    const DAMAGE: [SqlState; 5] = [
        SqlState::DATA_CORRUPTED,
        SqlState::INDEX_CORRUPTED,
        SqlState::UNDEFINED_TABLE,
        SqlState::UNDEFINED_COLUMN,
        SqlState::UNDEFINED_FILE,
    ];
    let cause = format!("{database}: {}", describe(error));
    if error.code().is_some_and(|code| DAMAGE.contains(code)) {
        StoreError::Damaged(cause)
    } else {
        StoreError::Io(cause)
    }
}

/// The server's message without its detail, which may quote records.
pub(super) fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
