//! What a call is answered with, or why it has no answer yet. It holds no state.

use nitro_protocols::ChannelId;
use nitro_store::StoreError;

use crate::api::{Error, ErrorKind, ObjectiveId, Reply, Started};

/// Chosen by the caller, and given back with the call's one reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// The replies that this step releases once it has committed.
pub(crate) type Replies = Vec<(CallId, Result<Reply, Error>)>;

/// The longest idempotency key, request id, reference or name of a hold.
pub(crate) const MAX_KEY_BYTES: usize = 256;

/// What is known when a call turns out to need a route.
#[derive(Default)]
pub(crate) struct RouteNeeded {
    /// Why no ledger with the payee would do.
    pub(crate) direct: Option<Error>,
    /// The channel that was being tried under the same key before a restart.
    pub(crate) attempt: Option<Started>,
    /// The last channel that was tried under the same key, even if it has failed.
    pub(crate) earlier: Option<ChannelId>,
}

/// Why a call has no reply yet.
pub(crate) enum Fault {
    Refused(Error),
    /// It would be refused now, but the channel is about to open, or its peer to reconnect.
    Early(ChannelId, Error),
    /// It needs hubs, which its caller has left to us.
    Unrouted(Box<RouteNeeded>),
    Store(StoreError),
}

impl Fault {
    pub(crate) fn unrouted(direct: Option<Error>) -> Self {
        Self::Unrouted(Box::new(RouteNeeded { direct, ..RouteNeeded::default() }))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Refuses a caller's name for something, such as "a reference", if it is empty or too long.
pub(crate) fn check_length(what: &str, text: &str) -> Result<(), Error> {
    match text.len() {
        1..=MAX_KEY_BYTES => Ok(()),
        n => Err(Error::invalid(format!("{what} has 1 to {MAX_KEY_BYTES} bytes, not {n}"))),
    }
}

pub(crate) fn busy(message: impl Into<String>, limit: impl serde::Serialize) -> Error {
    Error::new(ErrorKind::Busy, message).with("limit", limit)
}

pub(crate) fn unknown_channel(id: ChannelId) -> Error {
    Error::new(ErrorKind::UnknownChannel, format!("there is no channel {id}")).with("channelId", id)
}

pub(crate) fn wrong_kind(id: ChannelId, is_ledger: bool) -> Error {
    let (is, is_not) = if is_ledger { ("ledger", "payment") } else { ("payment", "ledger") };
    let message = format!("{id} is a {is} channel, not a {is_not} channel");
    Error::new(ErrorKind::UnknownChannel, message).with("channelId", id)
}

pub(crate) fn unknown_objective(id: ObjectiveId) -> Error {
    let error = Error::new(ErrorKind::UnknownObjective, format!("there is no objective {id}"));
    error.with("objectiveId", id)
}
