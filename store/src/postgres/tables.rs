//! Creates the two tables, and reads and writes the store's header in `nitro_store`.

use super::{Database, Session, records::Records};
use crate::{Identity, Store, claim::Claim, identity::Header, prelude::*};

/// `nitro_store` has one row. Its count of records tells when some have gone.
const TABLES: &str = "
    CREATE TABLE nitro_store (
        one boolean PRIMARY KEY DEFAULT true CHECK (one),
        header bytea NOT NULL,
        records bigint NOT NULL DEFAULT 0,
        epoch bigint NOT NULL DEFAULT 0,
        holder integer,
        lease_until timestamptz NOT NULL DEFAULT now()
    );
    CREATE TABLE nitro_records (
        kind smallint,
        key bigint,
        value bytea NOT NULL,
        checksum integer NOT NULL,
        PRIMARY KEY (kind, key)
    )";

const COUNT_TABLES: &str =
    "SELECT num_nonnulls(to_regclass('nitro_store'), to_regclass('nitro_records'))";

const SET_HEADER: &str = "UPDATE nitro_store SET header = $2 WHERE epoch = $1 RETURNING 1";

const RESET: &str = "
    WITH owner AS (
        UPDATE nitro_store SET header = $2, records = 0 WHERE epoch = $1 RETURNING 1
    ), gone AS (
        DELETE FROM nitro_records WHERE EXISTS (SELECT FROM owner)
    )
    SELECT FROM owner";

impl Database {
    /// Whether the database holds a store. This call blocks.
    pub fn has_store(&self) -> Result<bool> {
        Ok(Session::connect(self)?.header()?.is_some())
    }
}

impl Session {
    /// Creates an empty store, unless there is one.
    pub(crate) fn create(self: &Arc<Self>, header: &Header) -> Result<()> {
        self.require_durable()?;
        if self.header()?.is_some() {
            return Ok(());
        }
        let hex: String = header.encode()?.iter().map(|byte| format!("{byte:02x}")).collect();
        // One message is one transaction.
        let create =
            format!("{TABLES}; INSERT INTO nitro_store (header) VALUES (decode('{hex}', 'hex'))");
        match self.run(self.client.batch_execute(&create)) {
            // Another node was quicker.
            Err(_) if matches!(self.header(), Ok(Some(_))) => Ok(()),
            created => created,
        }
    }

    /// Refuses unless a node of this identity may run on the store.
    pub(crate) fn admit(self: &Arc<Self>, identity: Identity) -> Result<()> {
        let header = self.header()?.ok_or_else(|| self.damaged("its tables are gone"))?;
        header.admit(identity, &self.database)
    }

    pub(super) fn damaged(&self, fault: impl std::fmt::Display) -> StoreError {
        StoreError::Damaged(format!("{}: {fault}", self.database))
    }

    fn label(&self, statement: &str, header: &Header) -> Result<()> {
        let (epoch, header) = (self.epoch()?, header.encode()?);
        self.owned(self.run(self.client.query_opt(statement, &[&epoch, &header]))?).map(drop)
    }
}

impl Claim for Arc<Session> {
    fn header(&self) -> Result<Option<Header>> {
        match self.field::<i32>(&self.run(self.client.query_one(COUNT_TABLES, &[]))?, 0)? {
            0 => return Ok(None),
            1 => return Err(self.damaged("one of nitro_store and nitro_records is missing")),
            _ => {}
        }
        let row = self.run(self.client.query_opt("SELECT header FROM nitro_store", &[]))?;
        let row = row.ok_or_else(|| self.damaged("nitro_store is empty"))?;
        Header::decode(self.field(&row, 0)?).map(Some)
    }

    fn set_header(&self, header: &Header) -> Result<()> {
        self.label(SET_HEADER, header)
    }

    fn records(&self, _: Identity) -> Result<Box<dyn Store>> {
        Ok(Box::new(Records::open(self.clone())?))
    }

    fn reset(&self, header: &Header) -> Result<Box<dyn Store>> {
        self.label(RESET, header)?;
        self.records(header.identity)
    }
}
