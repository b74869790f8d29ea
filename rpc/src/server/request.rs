//! Reads JSON-RPC's envelope, with errors that name the cause.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};

use super::{fault::Fault, id::CallId, prelude::*};

pub(super) struct Call<'a> {
    /// None for a notification, which gets no answer.
    pub(super) id: Option<CallId<'a>>,
    pub(super) method: Cow<'a, str>,
    pub(super) params: &'a str,
}

/// A call, or else why the entry is invalid and the id under which to say so.
pub(super) type Entry<'a> = Result<Call<'a>, (CallId<'a>, Fault)>;

pub(super) enum Request<'a> {
    Single(Entry<'a>),
    Batch(Vec<Entry<'a>>),
}

/// Each field is read on its own afterwards, so that a fault in one still leaves the id.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// A string that is borrowed unless it holds an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Request<'a> {
    pub(super) fn read(bytes: &'a [u8], batch_limit: usize) -> Self {
        let refuse = |fault| Self::Single(Err((CallId::NULL, fault)));
        let json = match str::from_utf8(bytes) {
            Ok(text) => trim(text),
            Err(error) => return refuse(Fault::NotJson(error.to_string())),
        };
        if !json.starts_with('[') {
            return Self::Single(entry(json));
        }
        match serde_json::from_str::<Vec<&RawValue>>(json) {
            Ok(calls) if calls.is_empty() => refuse(Fault::Invalid("the batch is empty".into())),
            Ok(calls) if calls.len() > batch_limit => {
                refuse(Fault::TooMany { what: "calls in a batch", limit: batch_limit })
            }
            Ok(calls) => Self::Batch(calls.into_iter().map(|call| entry(call.get())).collect()),
            Err(error) => refuse(Fault::NotJson(error.to_string())),
        }
    }

    pub(super) fn calls(&self) -> usize {
        match self {
            Self::Single(_) => 1,
            Self::Batch(entries) => entries.len(),
        }
    }
}

fn entry(json: &str) -> Entry<'_> {
    let envelope = envelope(json).map_err(|fault| (CallId::NULL, fault))?;
    let invalid = |id: Option<_>, cause: &str| {
        Err((id.unwrap_or(CallId::NULL), Fault::Invalid(cause.to_owned())))
    };
    let id = match envelope.id.map(CallId::read) {
        Some(None) => return invalid(None, "`id` must be a string or a number"),
        id => id.flatten(),
    };
    if text(envelope.jsonrpc).as_deref() != Some("2.0") {
        return invalid(id, "`jsonrpc` must be \"2.0\"");
    }
    match text(envelope.method) {
        Some(method) => {
            Ok(Call { id, method, params: envelope.params.map_or("{}", RawValue::get) })
        }
        None => invalid(id, "`method` must be a string"),
    }
}

fn envelope(json: &str) -> Result<Envelope<'_>, Fault> {
    let cause = match json.starts_with('{').then(|| serde_json::from_str(json)) {
        Some(Ok(envelope)) => return Ok(envelope),
        Some(Err(error)) => clip(&error.to_string()).to_owned(),
        None => "a call is an object with `jsonrpc`, `id`, `method` and `params`".to_owned(),
    };
    Err(match serde_json::from_str::<&RawValue>(json) {
        Ok(_) => Fault::Invalid(cause),
        Err(error) => Fault::NotJson(error.to_string()),
    })
}

fn text(json: Option<&RawValue>) -> Option<Cow<'_, str>> {
    serde_json::from_str(json?.get()).ok().map(|Text(text)| text)
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        sample::Index,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    const CALL: &str = r#"{"jsonrpc":"2.0","id":"é","method":"nitro_pay","params":[{"total":1}]}"#;

    /// The calls that were read. Everything else must have an answer that is JSON.
    fn calls_in(bytes: &[u8]) -> usize {
        let entries = match Request::read(bytes, 4) {
            Request::Single(entry) => vec![entry],
            Request::Batch(entries) => entries,
        };
        for (id, fault) in entries.iter().filter_map(|entry| entry.as_ref().err()) {
            let answer: serde_json::Value =
                serde_json::from_str(id.clone().refuse(fault).get()).unwrap();
            assert!(answer["error"]["message"].is_string());
        }
        entries.iter().flatten().count()
    }

    #[test]
    fn no_part_of_a_request_is_a_call() {
        for (request, calls) in [(CALL.to_owned(), 1), (format!("[{CALL},{CALL}]"), 2)] {
            assert_eq!(calls_in(request.as_bytes()), calls);
            assert!((0..request.len()).all(|end| calls_in(&request.as_bytes()[..end]) == 0));
        }
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2048,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn arbitrary_bytes_are_refused(bytes: Vec<u8>) {
            prop_assert_eq!(calls_in(&bytes), 0);
        }

        #[test]
        fn an_altered_call_is_read_or_refused(at: Index, byte: u8) {
            let mut bytes = CALL.as_bytes().to_vec();
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(calls_in(&bytes) <= 1);
        }
    }
}
