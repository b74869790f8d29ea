//! Reading and committing records, each in one statement that checks the epoch.

use tokio_postgres::{Statement, types::FromSql};

use super::{Session, lease::RENEWED};
use crate::{Batch, Row, Store, Table, prelude::*, writes::key_of};

/// Reads a range of records. It returns no row under another epoch, and one row of nulls if the
/// range is empty.
const SCAN: &str = "
    SELECT key, value, checksum FROM nitro_store LEFT JOIN (
        SELECT * FROM nitro_records WHERE kind = $2 AND key BETWEEN $3 AND $4 ORDER BY key LIMIT $5
    ) found ON true
    WHERE epoch = $1 ORDER BY key";

const COUNT: &str =
    "SELECT records, (SELECT count(*) FROM nitro_records) FROM nitro_store WHERE epoch = $1";

/// The statement that applies a batch. Its row lock makes it wait for a takeover in progress and
/// then see the new epoch. `xmax = 0` tells inserted rows from updated ones, for the count of
/// records.
fn commit_statement() -> String {
    format!(
        "WITH owner AS (
            SELECT FROM nitro_store WHERE epoch = $1 FOR UPDATE
        ), put AS (
            INSERT INTO nitro_records
            SELECT * FROM unnest($2::smallint[], $3::bigint[], $4::bytea[], $5::integer[])
            WHERE EXISTS (SELECT FROM owner)
            ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value, checksum = excluded.checksum
            RETURNING xmax = 0 AS is_new
        ), gone AS (
            DELETE FROM nitro_records
            WHERE (kind, key) IN (SELECT * FROM unnest($6::smallint[], $7::bigint[]))
                AND EXISTS (SELECT FROM owner)
            RETURNING 1
        )
        UPDATE nitro_store SET {RENEWED}, records = records
            + (SELECT count(*) FROM put WHERE is_new) - (SELECT count(*) FROM gone)
        WHERE epoch = $1 AND EXISTS (SELECT FROM owner) RETURNING 1"
    )
}

/// Forces index scans. A prepared statement keeps its plan, and a plan made while the table was
/// small would read the whole table for ever.
const BY_INDEX: &str = "
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off";

/// The columns of the rows to put.
type Puts<'a> = (Vec<i16>, Vec<i64>, Vec<&'a [u8]>, Vec<i32>);

pub(super) struct Records {
    session: Arc<Session>,
    epoch: i64,
    scan: Statement,
    commit: Statement,
}

impl Records {
    pub(super) fn open(session: Arc<Session>) -> Result<Self> {
        let (client, epoch) = (&session.client, session.epoch()?);
        let counts = session.owned(session.run(client.query_opt(COUNT, &[&epoch]))?)?;
        let (stored, found): (i64, i64) = (session.field(&counts, 0)?, session.field(&counts, 1)?);
        if stored != found {
            return Err(session.damaged(format_args!("it has {found} records of {stored}")));
        }
        session.run(client.batch_execute(BY_INDEX))?;
        let scan = session.run(client.prepare(SCAN))?;
        let commit = session.run(client.prepare(&commit_statement()))?;
        Ok(Self { session, epoch, scan, commit })
    }

    fn read(&self, table: Table, keys: [u64; 2], limit: usize) -> Result<Vec<Row>> {
        let (session, [first, last]) = (&self.session, keys.map(signed));
        let (kind, limit) = (table as i16, i64::try_from(limit).unwrap_or(i64::MAX));
        let params = [&self.epoch as _, &kind as _, &first as _, &last as _, &limit as _];
        let rows = session.run(session.client.query(&self.scan, &params))?;
        if session.field::<Option<i64>>(session.owned(rows.first())?, 0)?.is_none() {
            return Ok(Vec::new());
        }
        let checked = |row| {
            let (key, value): (_, Vec<u8>) =
                (unsigned(session.field(row, 0)?), session.field(row, 1)?);
            if checksum(table, key, &value) != session.field::<i32>(row, 2)? {
                return Err(session.damaged(format_args!("{table:?} {key} fails its checksum")));
            }
            Ok((key, value))
        };
        rows.iter().map(checked).collect()
    }
}

impl Store for Records {
    fn get(&self, table: Table, key: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.read(table, [key, key], 1)?.pop().map(|(_, value)| value))
    }

    fn scan(&self, table: Table, first: u64, limit: usize) -> Result<Vec<Row>> {
        self.read(table, [first, u64::MAX], limit)
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        // A statement may touch a row only once, so the last write to each stands for all.
        let writes = batch.into_writes()?.into_iter();
        let writes: BTreeMap<_, _> =
            writes.map(|(table, key, value)| ((table, key), value)).collect();
        if writes.is_empty() {
            return self.confirm();
        }
        let mut puts: Puts = Default::default();
        let mut deletes: (Vec<i16>, Vec<i64>) = Default::default();
        for (&(table, key), value) in &writes {
            let (kind, number) = (table as i16, signed(key));
            match value.as_deref() {
                Some(value) => puts.extend([(kind, number, value, checksum(table, key, value))]),
                None => deletes.extend([(kind, number)]),
            }
        }
        let ((kinds, keys, values, checksums), session) = (&puts, &self.session);
        let row = session.run(session.client.query_opt(
            &self.commit,
            &[&self.epoch, kinds, keys, values, checksums, &deletes.0, &deletes.1],
        ))?;
        session.owned(row).map(drop)
    }

    fn confirm(&mut self) -> Result<()> {
        self.session.confirm()
    }
}

impl Session {
    pub(super) fn field<'a, T: FromSql<'a>>(
        &self,
        row: &'a tokio_postgres::Row,
        index: usize,
    ) -> Result<T> {
        row.try_get(index).map_err(|error| self.damaged(super::session::describe(&error)))
    }
}

/// A `bigint` in the same order as the key.
fn signed(key: u64) -> i64 {
    key.cast_signed() ^ i64::MIN
}

fn unsigned(key: i64) -> u64 {
    (key ^ i64::MIN).cast_unsigned()
}

fn checksum(table: Table, key: u64, value: &[u8]) -> i32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&key_of(table, key));
    hasher.update(value);
    hasher.finalize().cast_signed()
}
