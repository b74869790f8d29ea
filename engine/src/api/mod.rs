//! The node's API: the table of methods, and the types that they take and give. The same types are
//! the JSON of the RPC API. This module holds no state and imports nothing else from the engine,
//! so an RPC client can build it alone. Start with `methods.rs`.

#[macro_use]
mod macros;

mod books;
mod credit;
mod error;
mod event;
mod hub;
mod methods;
mod node;
mod openrpc;
mod params;
mod purchases;
mod request;
mod sales;
mod schema;
mod settling;
mod signed;
mod time;
mod tokens;
mod views;
mod wallet;

/// The types that programs see. `nitro-rpc` and `nitro-node` re-export them all.
pub mod types {
    pub use nitro_protocols::{Address, Amount, ChannelId, Hash, Signature};

    pub use super::{
        books::*,
        credit::*,
        error::{Error as CallError, ErrorKind},
        event::{Event, EventData},
        hub::*,
        node::*,
        params::*,
        purchases::*,
        sales::*,
        signed::SignedAmount,
        time::{Seconds, Timestamp},
        tokens::*,
        views::*,
        wallet::*,
    };
}

pub use self::{
    error::Error,
    methods::{Reply, rpc_methods},
    openrpc::{Method, NoParams, Unsubscribe, openrpc},
    request::{Position, Request},
    settling::{
        Collection, Debit, Delivery, Repayment, Selling, Settlement, SignTransfer, Unsettled,
    },
    types::*,
};
pub(crate) use self::{
    event::Topic,
    request::{DEFAULT_PAGE, MAX_PAGE},
};
