//! What both kinds of channel are made of. Nothing here knows either kind.

mod context;
mod defence;
mod lifecycle;
mod plan;
mod prices;
mod receipt;
mod signatures;
mod staleness;
mod terms;
#[cfg(test)]
mod tests;
mod watch;

pub use context::{Context, RecoveryProgress, Sales};
pub(crate) use defence::{CHALLENGED, challenge, shown_states};
pub(crate) use lifecycle::Insistence;
pub use lifecycle::{Cause, Lifecycle, Phase};
pub(crate) use plan::Silence;
pub use plan::{Plan, Question, Waiting};
pub use prices::Prices;
pub use receipt::Receipt;
pub(crate) use signatures::SignatureSet;
pub(crate) use staleness::{Stale, StaleEvent};
pub use terms::Terms;
pub(crate) use watch::{Reading, Watch, after_withdrawals};
