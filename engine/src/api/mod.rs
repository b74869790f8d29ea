//! What callers send and get back. These types are also the JSON of the RPC API.

mod credit;
mod error;
mod event;
mod hub;
mod params;
mod request;
mod time;
mod tokens;
mod views;
mod wallet;

pub use credit::*;
pub use error::{Error, ErrorKind};
pub(crate) use event::Topic;
pub use event::{Event, EventData};
pub use hub::*;
pub use nitro_protocols::{Address, Amount, ChannelId, Signature};
pub use params::*;
pub(crate) use request::{DEFAULT_PAGE, MAX_PAGE};
#[doc(hidden)]
pub use request::{Reply, Request};
pub use time::{Seconds, Timestamp};
pub use tokens::*;
pub use views::*;
pub use wallet::*;
