//! A call's id, which JSON-RPC allows to be any number.
//!
//! jsonrpsee's responses can hold only a whole number from 0 to 2^64 - 1. A call with another
//! number runs under a null id, and the number is put into its response as the caller wrote it.

use super::{fault::Fault, prelude::*};

#[derive(Clone)]
pub(super) enum CallId<'a> {
    Plain(Id<'a>),
    Other(OtherNumber),
}

/// A number that is negative, too large, or written with a fraction or an exponent.
#[derive(Clone)]
pub(super) struct OtherNumber(Box<RawValue>);

impl<'a> CallId<'a> {
    pub(super) const NULL: Self = Self::Plain(Id::Null);

    /// None unless it is a string, a number or null.
    pub(super) fn read(json: &'a RawValue) -> Option<Self> {
        let is_number = json.get().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        let plain = serde_json::from_str(json.get()).ok().map(Self::Plain);
        plain.or_else(|| is_number.then(|| Self::Other(OtherNumber(json.to_owned()))))
    }

    /// The id to run the call under, and the number that its response must get instead.
    pub(super) fn split(self) -> (Id<'a>, Option<OtherNumber>) {
        match self {
            Self::Plain(id) => (id, None),
            Self::Other(number) => (Id::Null, Some(number)),
        }
    }

    /// The response that reports `fault`.
    pub(super) fn refuse(self, fault: &Fault) -> Box<RawValue> {
        match self {
            Self::Plain(id) => fault.answer(id),
            Self::Other(number) => number.put_into(fault.answer(Id::Null)),
        }
    }
}

impl OtherNumber {
    pub(super) fn put_into(&self, response: Box<RawValue>) -> Box<RawValue> {
        let fields = serde_json::from_str::<BTreeMap<&str, &RawValue>>(response.get());
        let changed = fields.and_then(|mut fields| {
            fields.insert("id", &self.0);
            to_raw_value(&fields)
        });
        changed.unwrap_or(response)
    }

    /// A queue in front of `queue` for a subscription, which sends its own response and then events.
    pub(super) fn relay_to(
        self,
        queue: mpsc::Sender<Box<RawValue>>,
    ) -> mpsc::Sender<Box<RawValue>> {
        let (sender, mut messages) = mpsc::channel(1);
        tokio::spawn(async move {
            let relay = async {
                queue.send(self.put_into(messages.recv().await?)).await.ok()?;
                while let Some(event) = messages.recv().await {
                    queue.send(event).await.ok()?;
                }
                Some(())
            };
            tokio::select! {
                _ = relay => {}
                () = queue.closed() => {}
            }
        });
        sender
    }
}
