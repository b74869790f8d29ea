//! The table of methods as data, and the OpenRPC document that is written from it.

use serde_json::{Value, json};

use super::{
    schema::{self, Field, Params, Schema, Schemas},
    *,
};

const KEY_FIELD: &str = "idempotencyKey";

params! {
    /// The parameters of a method that takes none.
    NoParams { ; }

    Unsubscribe { subscription: u64, ; }
}

/// One row of the table.
pub struct Method {
    pub name: &'static str,
    /// The scopes that may call it. `Admin` may call every method.
    pub scopes: &'static [Scope],
    summary: &'static str,
    writes: bool,
    params: &'static [Field],
    result: fn(&mut Schemas) -> Value,
}

type ParamsOrNone<T = NoParams> = T;

macro_rules! describe {
    (@writes reads) => { false };
    (@writes writes) => { true };
    ($($section:ident {$(
        $(#[doc = $doc:literal])* $name:literal $effect:ident for $($scope:ident)|+:
        fn $function:ident($($arg:ident: $params:ty)?) -> $result:ty $(=> $variant:ident)?;
    )*})*) => {
        &[$($(Method {
            name: $name,
            scopes: &[$(Scope::$scope),+],
            summary: concat!($($doc),*),
            writes: describe!(@writes $effect),
            params: <ParamsOrNone<$($params)?> as Params>::FIELDS,
            result: <$result as Schema>::schema,
        },)*)*]
    };
}

const CALLS: &[Method] = rpc_methods!(describe);

/// These two are outside the table because the client and the server give them a stream, not a call.
const SUBSCRIPTIONS: &[Method] = describe! {
    server {
        /// On a websocket, starts notifications of method `nitro_subscription`, whose params are
        /// `subscription` and, as `result`, an `Event`.
        "nitro_subscribe" reads for Read:
        fn subscribe(params: Subscribe) -> u64;

        /// Ends a subscription, and says whether this connection had it.
        "nitro_unsubscribe" reads for Read:
        fn unsubscribe(params: Unsubscribe) -> bool;
    }
};

impl Method {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        CALLS.iter().chain(SUBSCRIPTIONS)
    }

    fn entry(&self, schemas: &mut Schemas) -> Value {
        schemas.is_input = true;
        let mut params = schemas.descriptors(self.params);
        schemas.is_input = false;
        let key = params.iter_mut().find(|param| param["name"] == KEY_FIELD);
        let is_repeatable = !self.writes || key.is_some();
        if let Some(key) = key {
            *key = json!({ "$ref": format!("#/components/contentDescriptors/{KEY_FIELD}") });
        }
        json!({
            "name": self.name,
            "summary": self.summary.trim(),
            "paramStructure": "by-name",
            "params": params,
            "result": { "name": "result", "schema": (self.result)(schemas) },
            "x-scopes": self.scopes,
            "x-repeatable": is_repeatable,
        })
    }
}

/// The document that `rpc.discover` serves. `rpc/openrpc.json` is a copy, for the TypeScript client.
pub fn openrpc() -> Value {
    let mut schemas = Schemas::default();
    let methods: Vec<_> = Method::all().map(|method| method.entry(&mut schemas)).collect();
    Event::schema(&mut schemas);
    let key = json!({
        "name": KEY_FIELD,
        "description": "1 to 256 bytes. A retry with the same key returns the first answer and does nothing.",
        "schema": { "type": "string" },
    });
    json!({
        "openrpc": "1.3.2",
        "info": {
            "title": "Nitro node",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "JSON-RPC 2.0 over websocket and HTTP POST. Every call needs a token with \
                its scope, as `Authorization: Bearer TOKEN`, or on a websocket as the subprotocols \
                `nitro` and `bearer.HEX`. Later versions may add fields to results.",
            "license": { "name": env!("CARGO_PKG_LICENSE") },
        },
        "methods": methods,
        "components": { "contentDescriptors": { KEY_FIELD: key }, "schemas": schemas.named },
    })
}
