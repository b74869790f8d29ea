//! Taking the store: at once if it is free, or from a node that has died or is paused.

use std::{thread::sleep, time::Instant};

use tokio_postgres::SimpleQueryMessage;

use super::{Session, lease::RENEWED};
use crate::{Identity, prelude::*};

const POLL: Duration = Duration::from_millis(100);
/// How many renewals show that the holder is alive. One is not enough: a node that was just killed
/// may have a renewal in flight.
const RENEWALS_THAT_PROVE_LIFE: usize = 2;
/// How long to try before refusing. It is longer than a lease.
const PATIENCE: Duration = Duration::from_secs(6);

/// The first key of the advisory lock, which spells `nitr`. The second is the id of the table.
const LOCK_CLASS: i32 = 0x6e69_7472;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To run a node. It displaces a holder whose lease has expired.
    Run,
    /// To back up, restore or move the store. It displaces no holder.
    Maintenance,
}

impl Session {
    /// Refuses if a living node has the store.
    pub(crate) fn take(&self, purpose: Purpose) -> Result<()> {
        let (began, mut leases) = (Instant::now(), Vec::<String>::new());
        while !self.try_to_take(purpose)? {
            let lease = self.client.query_one("SELECT lease_until::text FROM nitro_store", &[]);
            leases.push(self.field(&self.run(lease)?, 0)?);
            leases.dedup();
            if leases.len() > RENEWALS_THAT_PROVE_LIFE || began.elapsed() > PATIENCE {
                return Err(StoreError::InUse(self.database.to_string()));
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Waits until the node that has the store is gone, and takes it. False if it is no longer
    /// wanted by then.
    pub(crate) fn wait_and_take(
        self: &Arc<Self>,
        identity: Identity,
        is_wanted: impl Fn() -> bool,
    ) -> Result<bool> {
        let mut has_told = false;
        while is_wanted() {
            // A newer version may have migrated the store meanwhile.
            self.admit(identity)?;
            if self.try_to_take(Purpose::Run)? {
                tracing::info!(store = %self.database, "taking over");
                return Ok(true);
            }
            if !std::mem::replace(&mut has_told, true) {
                tracing::info!(store = %self.database, "standing by");
            }
            sleep(POLL);
        }
        Ok(false)
    }

    fn try_to_take(&self, purpose: Purpose) -> Result<bool> {
        // One message, so that no pause can come between the lock and the lease.
        let take = format!(
            "WITH attempt AS MATERIALIZED (
                SELECT pg_try_advisory_lock({LOCK_CLASS}, 'nitro_store'::regclass::oid::int) AS won
            )
            UPDATE nitro_store SET epoch = epoch + 1, holder = pg_backend_pid(), {RENEWED}
            FROM attempt WHERE won RETURNING epoch"
        );
        let asked = Instant::now();
        let messages = self.run(self.client.simple_query(&take))?;
        let epoch = messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()??.parse().ok(),
            _ => None,
        });
        match epoch {
            Some(epoch) => self.hold(epoch, asked, purpose),
            None if purpose == Purpose::Run => self.evict()?,
            None => {}
        }
        Ok(epoch.is_some())
    }

    /// Ends the connection of a holder whose lease has expired, and with it any commit that it has
    /// half sent. A holder that is waiting for the database is spared, since the delay is not its
    /// own.
    fn evict(&self) -> Result<()> {
        let evict = format!(
            "SELECT pg_terminate_backend(holder) FROM nitro_store
            WHERE CASE WHEN lease_until < clock_timestamp() THEN EXISTS (
                SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
                WHERE pid = holder AND granted AND locktype = 'advisory' AND database = datid
                    AND datname = current_database()
                    AND classid = {LOCK_CLASS} AND objid = 'nitro_store'::regclass
                    AND (wait_event_type = 'Client' OR coalesce(state, 'disabled') = 'disabled')
            ) END"
        );
        self.run(self.client.batch_execute(&evict))
    }
}
