//! Renews the lease on a store that this node has taken, and reports when the store is lost.

use std::time::Instant;

use tokio::{sync::watch, time::sleep};
use tokio_postgres::{Client, Error};

use super::{
    Database, Purpose, Session,
    durability::REMEDY,
    session::{SILENCE, answer, connect, failure},
};
use crate::prelude::*;

/// The SQL that renews the lease. Its interval must equal [`LEASE`].
pub(super) const RENEWED: &str = "lease_until = clock_timestamp() + interval '3 seconds'";
const LEASE: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long to spend on finding out why the store was lost.
const INQUIRY: Duration = Duration::from_secs(2);

/// Tells when a node has lost its store, even if it has nothing to commit.
#[derive(Debug, Clone)]
pub struct Loss(watch::Receiver<Option<StoreError>>);

impl Loss {
    pub(crate) fn never() -> Self {
        Self(watch::channel(None).1)
    }

    /// The cause, if the store is lost already.
    pub fn now(&self) -> Option<StoreError> {
        self.0.borrow().clone()
    }

    /// Waits for the cause, and for ever if the store is closed without being lost.
    pub async fn cause(&self) -> StoreError {
        self.0.clone().wait_for(Option::is_some).await.ok();
        match self.now() {
            Some(cause) => cause,
            None => std::future::pending().await,
        }
    }
}

pub(super) struct Lease {
    database: Database,
    client: Arc<Client>,
    epoch: i64,
    purpose: Purpose,
    /// When the latest renewal that succeeded was asked for.
    renewed: Mutex<Instant>,
    lost: watch::Sender<Option<StoreError>>,
}

impl Lease {
    /// What `statement` gives, unless the store is lost first.
    pub(super) async fn guard<T>(
        &self,
        statement: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        let loss = Loss(self.lost.subscribe());
        tokio::select! {
            biased;
            cause = loss.cause() => Err(cause),
            result = statement => match result {
                Ok(value) => Ok(value),
                Err(error) => Err(self.explain(failure(&self.database, &error)).await),
            },
        }
    }

    async fn renew(&self) -> Result<()> {
        let epoch = self.epoch;
        let renew =
            format!("UPDATE nitro_store SET {RENEWED} WHERE epoch = {epoch} RETURNING {REMEDY}");
        let asked = Instant::now();
        match answer(&self.database, SILENCE, self.client.query_typed(&renew, &[])).await {
            Ok(rows) => {
                let row = rows.first().ok_or_else(|| self.lose(self.fenced()))?;
                // A reload can change the server's settings under a running node.
                let remedy =
                    row.try_get::<_, &str>(0).ok().filter(|_| self.purpose == Purpose::Run);
                self.database.require_durable(remedy).map_err(|cause| self.lose(cause))?;
                *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = asked;
                Ok(())
            }
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Marks the store as lost. A takeover ends our connection like any other fault, so a new
    /// connection reads the epoch to find out which it was.
    async fn explain(&self, error: StoreError) -> StoreError {
        let epoch = async {
            let client = connect(&self.database).await.ok()?;
            client.query_one("SELECT epoch FROM nitro_store", &[]).await.ok()?.try_get(0).ok()
        };
        let epoch: Option<i64> = tokio::time::timeout(INQUIRY, epoch).await.ok().flatten();
        self.lose(if epoch > Some(self.epoch) { self.fenced() } else { error })
    }

    fn fenced(&self) -> StoreError {
        StoreError::Fenced(self.database.to_string())
    }

    /// Records that the store is lost. Returns the first cause recorded, with which every later
    /// call fails.
    fn lose(&self, mut cause: StoreError) -> StoreError {
        self.lost.send_modify(|first| cause = first.get_or_insert(cause.clone()).clone());
        cause
    }
}

impl Session {
    /// Starts the heartbeat of a store that was taken by a statement sent at `asked`.
    pub(super) fn hold(&self, epoch: i64, asked: Instant, purpose: Purpose) {
        let (database, client) = (self.database.clone(), self.client.clone());
        let (renewed, lost) = (Mutex::new(asked), watch::Sender::new(None));
        let lease = Arc::new(Lease { database, client, epoch, purpose, renewed, lost });
        let beating = self.lease.get_or_init(|| lease).clone();
        self.tasks.spawn(async move {
            // A node that has failed lets its lease run out, even if its process lingers.
            while beating.lost.borrow().is_none() && beating.renew().await.is_ok() {
                sleep(HEARTBEAT).await;
            }
        });
    }

    fn held(&self) -> Result<&Arc<Lease>> {
        self.lease.get().ok_or_else(|| StoreError::InUse(self.database.to_string()))
    }

    pub(super) fn epoch(&self) -> Result<i64> {
        Ok(self.held()?.epoch)
    }

    /// Unwraps the row of a statement that checks the epoch. No row means that another node has
    /// taken over.
    pub(super) fn owned<T>(&self, row: Option<T>) -> Result<T> {
        let lease = self.held()?;
        row.ok_or_else(|| lease.lose(lease.fenced()))
    }

    /// Fails if the store is lost. It asks the database only if the lease may have expired.
    pub(super) fn confirm(&self) -> Result<()> {
        let lease = self.held()?;
        self.loss().now().map_or(Ok(()), Err)?;
        let renewed = *lease.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        if renewed.elapsed() < LEASE { Ok(()) } else { self.tasks.block_on(lease.renew()) }
    }

    pub(crate) fn loss(&self) -> Loss {
        self.lease.get().map_or_else(Loss::never, |lease| Loss(lease.lost.subscribe()))
    }
}
