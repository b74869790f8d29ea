//! Moving a stopped node's store between sled and PostgreSQL.
//!
//! The target is marked as arriving, filled and compared; the source is retired; the target goes
//! live. At most one of them is live at any moment, and a second run finishes a first.

use std::fmt::Display;

use crate::{
    Batch, Database, Home, Store,
    backup::Cursor,
    claim::Claim,
    identity::{Header, State},
    postgres::{Purpose, Session},
    prelude::*,
    sled::Directory,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moved {
    /// This many records were copied and compared.
    Copied(u64),
    /// An earlier run had copied them.
    Finished,
    Already,
}

/// A claim, and how to name its place.
type End<'a> = (&'a dyn Claim, &'a dyn Display);

pub fn to_postgres(dir: &Path, database: &Database) -> Result<Moved> {
    let no_store = || Home { dir: dir.into(), database: None }.no_store();
    let directory = dir.exists().then(|| Directory::lock(dir)).ok_or_else(no_store)??;
    let header = directory.header()?.ok_or_else(no_store)?;
    let session = Session::connect(database)?;
    if header.state == State::Live {
        session.create(&Header::new(header.identity, State::Arriving(rand::random())))?;
    }
    let target = session.header()?.ok_or_else(|| home(dir, database).no_store())?;
    target.identity.check_same_node(header.identity).map_err(|_| occupied(database))?;
    session.take(Purpose::Maintenance)?;
    move_store((&directory, &dir.display()), (&session, database))
}

pub fn to_sled(database: &Database, dir: &Path) -> Result<Moved> {
    let session = Session::connect(database)?;
    session.header()?.ok_or_else(|| home(dir, database).no_store())?;
    session.take(Purpose::Maintenance)?;
    move_store((&session, database), (&Directory::lock(dir)?, &dir.display()))
}

fn move_store((source, from): End, (target, to): End) -> Result<Moved> {
    let gone = || StoreError::Refused(format!("there is no store at {from}"));
    let header = source.header()?.ok_or_else(gone)?;
    let (identity, there) = (header.identity, target.header()?);
    if there.is_some_and(|there| there.identity.check_same_node(identity).is_err()) {
        return Err(occupied(to));
    }
    let labelled = |state| Header::new(identity, state);
    match (header.state, there.map(|there| there.state)) {
        (State::Retired(ours), Some(State::Arriving(theirs))) if ours == theirs => {
            return target.set_header(&labelled(State::Live)).map(|()| Moved::Finished);
        }
        (State::Retired(_) | State::Elsewhere, Some(State::Live)) => return Ok(Moved::Already),
        (_, Some(State::Live | State::Restoring)) if header.state == State::Live => {
            return Err(occupied(to));
        }
        _ => header.check_live(from)?,
    }

    let id = rand::random();
    let records = source.records(identity)?;
    copy(&*records, &mut *target.reset(&labelled(State::Arriving(id)))?)?;
    // Reopen the target, so that the comparison sees what a node will find there.
    let count = compare(&*records, &*target.records(identity)?)?;
    source.set_header(&labelled(State::Retired(id)))?;
    target.set_header(&labelled(State::Live))?;
    Ok(Moved::Copied(count))
}

fn copy(source: &dyn Store, target: &mut dyn Store) -> Result<()> {
    let mut cursor = Cursor::default();
    while let Some(page) = cursor.next_page(source)? {
        target.commit(Batch::of(page))?;
    }
    Ok(())
}

fn compare(source: &dyn Store, target: &dyn Store) -> Result<u64> {
    let (mut ours, mut theirs, mut count) = (Cursor::default(), Cursor::default(), 0);
    loop {
        let page = ours.next_page(source)?;
        if page != theirs.next_page(target)? {
            return Err(StoreError::Io("the copy differs from its source, which stays".into()));
        }
        let Some(page) = page else { return Ok(count) };
        count += page.len() as u64;
    }
}

fn home(dir: &Path, database: &Database) -> Home {
    Home { dir: dir.into(), database: Some(database.clone()) }
}

fn occupied(place: &dyn Display) -> StoreError {
    StoreError::Refused(format!("there is another store at {place}, which a move never replaces"))
}
