//! Makes a new store from records that come from a backup or a guardian.

use crate::{
    Batch, Home, Identity, Store, Table,
    claim::Claim,
    identity::{Header, State},
    postgres::{Purpose, Session},
    prelude::*,
    sled::Directory,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outdated {
    taken_at: u64,
}

/// Tells the engine that the channels may have moved on since `taken_at`, in Unix milliseconds.
pub fn mark_outdated(batch: &mut Batch, taken_at: u64) {
    batch.put(Table::Recovery, 0, &Outdated { taken_at });
}

/// Creates a store, and has `fill` write its records. The place must be empty, or hold only an
/// unfinished restore. No node can start there unless `fill` succeeds.
pub fn create<T>(
    home: &Home,
    identity: Identity,
    fill: impl FnOnce(&mut dyn Store) -> Result<T>,
) -> Result<T> {
    let restoring = Header::new(identity, State::Restoring);
    let claim = claim(home, &restoring)?;
    let mut store = claim.reset(&restoring)?;
    let filled = fill(&mut *store)?;
    claim.set_header(&Header::new(identity, State::Live))?;
    Ok(filled)
}

fn claim(home: &Home, restoring: &Header) -> Result<Box<dyn Claim>> {
    let check_vacant = |claim: &dyn Claim| match claim.header()? {
        Some(header) if header != *restoring => Err(StoreError::Refused(format!(
            "there is a store at {home} already, and a restore never replaces one"
        ))),
        _ => Ok(()),
    };
    let claim: Box<dyn Claim> = match &home.database {
        None => Box::new(Directory::lock(&home.dir)?),
        Some(database) => {
            home.points_to_database(Some(restoring.identity))?;
            let session = Session::connect(database)?;
            session.create(restoring)?;
            check_vacant(&session)?;
            session.take(Purpose::Maintenance)?;
            home.point_to_database(restoring.identity)?;
            Box::new(session)
        }
    };
    check_vacant(&*claim).map(|()| claim)
}
