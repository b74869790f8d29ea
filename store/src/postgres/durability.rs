//! Refuses a server on which a power cut could undo a commit. A node that has forgotten a state
//! which it signed may sign a conflicting one, and lose that ledger's funds.

use super::{Database, Session};
use crate::prelude::*;

/// What to change on the server, or null if nothing. `synchronous_commit` is not here, as each
/// session sets its own.
pub(super) const REMEDY: &str = "CASE
    WHEN current_setting('fsync') <> 'on' THEN 'turn fsync on'
    WHEN current_setting('full_page_writes') <> 'on' THEN 'turn full_page_writes on'
    WHEN EXISTS (
        SELECT FROM pg_class WHERE relpersistence <> 'p'
            AND oid IN (to_regclass('nitro_store'), to_regclass('nitro_records'))
    ) THEN 'its tables are UNLOGGED, so use ALTER TABLE to SET LOGGED'
END";

impl Database {
    /// Judges the server's answer to [`REMEDY`].
    pub(super) fn require_durable(&self, remedy: Option<&str>) -> Result<()> {
        let Some(remedy) = remedy.filter(|_| self.checks_durability) else { return Ok(()) };
        Err(StoreError::Refused(format!(
            "{self} could lose commits in a power cut, and funds with them: {remedy}"
        )))
    }
}

impl Session {
    pub(crate) fn require_durable(&self) -> Result<()> {
        let row = self.run(self.client.query_one(&format!("SELECT {REMEDY}"), &[]))?;
        self.database.require_durable(self.field(&row, 0)?)
    }
}
