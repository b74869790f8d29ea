//! Takes the place of the PostgreSQL back end in a build without the feature `postgres`. No URL
//! parses, so no `Database` or `Session` can exist, and their callers need no `cfg`.

use std::{convert::Infallible, fmt, str::FromStr, sync::Arc};

use crate::{Identity, Store, StoreError, claim::Claim, identity::Header};

#[derive(Debug, Clone)]
pub struct Database(Infallible);

impl FromStr for Database {
    type Err = StoreError;

    fn from_str(_: &str) -> Result<Self, StoreError> {
        let advice =
            "this program was built without PostgreSQL: build it with the feature `postgres`";
        Err(StoreError::Refused(advice.into()))
    }
}

/// A store in a directory is never lost to another node.
#[derive(Debug, Clone)]
pub struct Loss;

impl Loss {
    pub(crate) fn never() -> Self {
        Self
    }

    pub fn now(&self) -> Option<StoreError> {
        None
    }

    pub async fn cause(&self) -> StoreError {
        std::future::pending().await
    }
}

pub(crate) enum Purpose {
    Run,
    Maintenance,
}

pub(crate) struct Session(Infallible);

/// Declares methods of a type that has no values. The empty `match` proves that none of them can run.
macro_rules! uncallable {
    ($($vis:vis fn $name:ident($($param:ty),*) -> $result:ty;)*) => {$(
        $vis fn $name(&self $(, _: $param)*) -> $result {
            match self.0 {}
        }
    )*};
}

impl Database {
    uncallable! { pub fn has_store() -> Result<bool, StoreError>; }
}

impl fmt::Display for Database {
    uncallable! { fn fmt(&mut fmt::Formatter<'_>) -> fmt::Result; }
}

impl Session {
    pub(crate) fn connect(database: &Database) -> Result<Arc<Self>, StoreError> {
        match database.0 {}
    }

    uncallable! {
        pub(crate) fn database() -> &Database;
        pub(crate) fn create(&Header) -> Result<(), StoreError>;
        pub(crate) fn admit(Identity) -> Result<(), StoreError>;
        pub(crate) fn require_durable() -> Result<(), StoreError>;
        pub(crate) fn take(Purpose) -> Result<(), StoreError>;
        pub(crate) fn wait_and_take(Identity, impl Fn() -> bool) -> Result<bool, StoreError>;
        pub(crate) fn loss() -> Loss;
    }
}

impl Claim for Arc<Session> {
    uncallable! {
        fn header() -> Result<Option<Header>, StoreError>;
        fn set_header(&Header) -> Result<(), StoreError>;
        fn records(Identity) -> Result<Box<dyn Store>, StoreError>;
        fn reset(&Header) -> Result<Box<dyn Store>, StoreError>;
    }
}
