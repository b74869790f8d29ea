//! Opens a node's store in sled or PostgreSQL, as its settings say, and keeps a node from ever
//! having a store in both.

use std::thread::sleep;

use crate::{
    Database, Identity, Loss, SledStore, Store,
    claim::Claim,
    identity::{FORMAT, Header, State},
    postgres::{Purpose, Session},
    prelude::*,
    sled::Directory,
};

const RECONNECT: Duration = Duration::from_millis(500);

/// A store that this node alone may write, and the signal that it has lost that right.
pub type Held = (Box<dyn Store>, Loss);

/// A node's store directory, and the database that holds the records in its place.
///
/// With a database the directory holds only a header, which says that the records are elsewhere.
/// Every method blocks.
#[derive(Debug, Clone)]
pub struct Home {
    pub dir: PathBuf,
    pub database: Option<Database>,
}

impl Home {
    /// Opens the store, or creates it if the node has never had one.
    pub fn open(&self, identity: Identity) -> Result<Held> {
        let Some(database) = &self.database else {
            return Ok((Box::new(SledStore::open(&self.dir, identity)?), Loss::never()));
        };
        let has_had_one = self.points_to_database(Some(identity))?;
        let session = Session::connect(database)?;
        if !has_had_one {
            session.create(&Header::new(identity, State::Live))?;
        }
        self.adopt_database(&session, identity)?;
        session.take(Purpose::Run)?;
        run_on(&session, identity)
    }

    /// Whether [`Home::open`] would create a store.
    pub fn is_vacant(&self) -> Result<bool> {
        let is_in_database = || self.database.as_ref().map_or(Ok(false), Database::has_store);
        Ok(Directory::is_vacant(&self.dir) && !is_in_database()?)
    }

    /// Waits for the node that has the database to die, and takes over. It also waits while the
    /// database is down. It gives up, with none, once it is no longer wanted.
    pub fn stand_by(
        &self,
        identity: Identity,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Held>> {
        let no_database = || StoreError::Refused("standby needs a store in PostgreSQL".into());
        let database = self.database.as_ref().ok_or_else(no_database)?;
        self.points_to_database(Some(identity))?;
        let (mut has_logged_in, mut told) = (false, None);
        loop {
            let error = match Session::connect(database) {
                Ok(session) => match self.take_over(&session, identity, &is_wanted) {
                    Err(error @ StoreError::Io(_)) => {
                        has_logged_in = true;
                        error
                    }
                    outcome => return outcome,
                },
                // After one successful login, a refusal is not a mistake in the settings, so keep
                // trying.
                Err(error) if has_logged_in || matches!(error, StoreError::Io(_)) => error,
                Err(error) => return Err(error),
            };
            if told.replace(error.clone()).as_ref() != Some(&error) {
                tracing::warn!(%error, "cannot take over as things are");
            }
            if !is_wanted() {
                return Ok(None);
            }
            sleep(RECONNECT);
        }
    }

    /// Waits on one connection until the store can be taken, or is no longer wanted.
    fn take_over(
        &self,
        session: &Arc<Session>,
        identity: Identity,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Held>> {
        self.adopt_database(session, identity)?;
        session.wait_and_take(identity, is_wanted)?.then(|| run_on(session, identity)).transpose()
    }

    /// Checks that the database has this node's store and will keep it, and notes that in the
    /// directory.
    fn adopt_database(&self, session: &Arc<Session>, identity: Identity) -> Result<()> {
        let header = session.header()?.ok_or_else(|| self.no_store())?;
        header.admit(identity, session.database())?;
        session.require_durable()?;
        self.point_to_database(identity)
    }

    /// Whether the directory's header says that the records are in PostgreSQL. It fails if the
    /// directory holds a live store itself.
    pub(crate) fn points_to_database(&self, identity: Option<Identity>) -> Result<bool> {
        if !self.dir.exists() {
            return Ok(false);
        }
        let header = Directory::lock(&self.dir)?.header()?;
        header.map_or(Ok(false), |header| {
            check_points_to_database(&self.dir, &header, identity).map(|()| true)
        })
    }

    pub(crate) fn point_to_database(&self, identity: Identity) -> Result<()> {
        let directory = Directory::lock(&self.dir)?;
        match directory.header()? {
            Some(header) => check_points_to_database(&self.dir, &header, Some(identity)),
            None => directory.set_header(&Header::new(identity, State::Elsewhere)),
        }
    }

    /// The live store of a stopped node, which is neither created nor migrated.
    pub fn open_stopped(&self) -> Result<(Box<dyn Store>, Identity)> {
        let claim: Box<dyn Claim> = match &self.database {
            Some(database) => {
                self.points_to_database(None)?;
                let session = Session::connect(database)?;
                session.header()?.ok_or_else(|| self.no_store())?;
                session.take(Purpose::Maintenance)?;
                Box::new(session)
            }
            None if self.dir.exists() => Box::new(Directory::lock(&self.dir)?),
            None => return Err(self.no_store()),
        };
        let header = claim.header()?.ok_or_else(|| self.no_store())?;
        header.check_live(self)?;
        Ok((claim.records(header.identity)?, header.identity))
    }

    pub(crate) fn no_store(&self) -> StoreError {
        let advice = "check --store; only a new node that is no standby creates one";
        StoreError::Refused(match &self.database {
            Some(database) => format!("there is no store at {database}: {advice}"),
            None => format!("there is no store at {self}"),
        })
    }
}

/// Where the records are, without any password.
impl std::fmt::Display for Home {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.database {
            Some(database) => database.fmt(f),
            None => self.dir.display().fmt(f),
        }
    }
}

fn run_on(session: &Arc<Session>, identity: Identity) -> Result<Held> {
    // Check the header again: the previous holder may have moved the store.
    session.admit(identity)?;
    // Raise the format, so that a standby of an older version, which would misread our records,
    // cannot take over.
    let header = session.header()?;
    if let Some(older) = header.filter(|header| header.format < FORMAT) {
        session.set_header(&Header::new(older.identity, State::Live))?;
    }
    let mut records = session.records(identity)?;
    if let Some(batch) = header.and_then(|header| header.identity.upgrade(identity)) {
        records.commit(batch)?;
        session.set_header(&Header::new(identity, State::Live))?;
    }
    Ok((records, session.loss()))
}

fn check_points_to_database(dir: &Path, header: &Header, given: Option<Identity>) -> Result<()> {
    given.map_or(Ok(()), |given| header.identity.check_same_node(given))?;
    match header.state {
        State::Elsewhere | State::Retired(_) | State::Arriving(_) => Ok(()),
        State::Restoring => header.check_live(&dir.display()),
        State::Live => Err(StoreError::Refused(format!(
            "this node's store is in {}, not in PostgreSQL: drop --store, or take it there with \
             `nitro store move`",
            dir.display()
        ))),
    }
}
