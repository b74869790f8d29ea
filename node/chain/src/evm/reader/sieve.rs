//! Picks one channel's calls out of a trace as its bytes arrive, and keeps nothing else.
//!
//! A cheat can make a trace gigabytes long and a thousand calls deep. serde_json would hold each
//! string whole and recurse for each call, so this reads the JSON itself. It takes both formats:
//! `callTracer` nests a frame's calls in it, and `trace_transaction` lists frames with their paths.

use nitro_protocols::{Address, ChannelId, adjudicator::Call};

use crate::evm::abi;

/// The EVM allows 1,024 nested calls, and each is an object in an array.
const DEEPEST: usize = 2 * 1024 + 16;
/// The memory for 8 MiB of calldata would cost 130 million gas.
const LONGEST_INPUT_CHARS: usize = 16 << 20;
const LONGEST_WORD_CHARS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Field {
    To,
    Kind,
    Input,
    Error,
    Path,
    #[default]
    Other,
}

/// An object or an array that is open.
#[derive(Default)]
struct Scope {
    is_object: bool,
    /// The field whose value is being read. None while an object expects a key.
    field: Option<Field>,
    /// How many calls had been found when it opened.
    start: usize,
    call: Option<Call>,
    is_to_adjudicator: bool,
    /// A `DELEGATECALL` runs the contract's code on the caller's own storage, so it shows nothing.
    is_plain_call: bool,
    has_failed: bool,
    /// The text of its `traceAddress`, with a comma after each number.
    path: Option<Vec<u8>>,
}

pub(super) struct Sieve {
    adjudicator: Address,
    channel: ChannelId,
    scopes: Vec<Scope>,
    /// As much of the string that is being read as could matter.
    string: Option<Vec<u8>>,
    is_escaped: bool,
    /// The path of the last listed frame that failed. The frames below it were undone.
    failed_path: Option<Vec<u8>>,
    calls: Vec<Call>,
    is_malformed: bool,
}

impl Sieve {
    pub(super) fn new(adjudicator: Address, channel: ChannelId) -> Self {
        Self {
            adjudicator,
            channel,
            scopes: Vec::new(),
            string: None,
            is_escaped: false,
            failed_path: None,
            calls: Vec::new(),
            is_malformed: false,
        }
    }

    /// None unless the whole trace has arrived, and shows a call.
    pub(super) fn calls(self) -> Option<Vec<Call>> {
        let is_whole = self.scopes.is_empty() && !self.is_malformed;
        Some(self.calls).filter(|calls| is_whole && !calls.is_empty())
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first().filter(|_| !self.is_malformed) {
            if self.string.is_some() {
                bytes = self.read_string(bytes);
                continue;
            }
            bytes = rest;
            match (byte, &mut self.scopes[..]) {
                (b'"', _) => self.string = Some(Vec::new()),
                (b'{' | b'[', _) => self.open(byte == b'{'),
                (b',', [.., scope]) if scope.is_object => scope.field = None,
                (b'0'..=b'9' | b',' | b']', [.., frame, array])
                    if frame.field == Some(Field::Path) && !array.is_object =>
                {
                    let path = frame.path.get_or_insert_default();
                    if byte != b']' || !path.is_empty() {
                        path.push(if byte == b']' { b',' } else { byte });
                    }
                    self.is_malformed = path.len() > DEEPEST * LONGEST_WORD_CHARS;
                    if byte == b']' {
                        self.close();
                    }
                }
                (b'}' | b']', _) => self.close(),
                _ => {}
            }
        }
    }

    /// Gives what follows the part of `bytes` that it has read.
    fn read_string<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        if std::mem::take(&mut self.is_escaped) {
            return &bytes[1..];
        }
        let end = bytes.iter().position(|byte| matches!(byte, b'"' | b'\\'));
        let is_input = self.scopes.last().is_some_and(|scope| scope.field == Some(Field::Input));
        let most = if is_input { LONGEST_INPUT_CHARS } else { LONGEST_WORD_CHARS };
        let mut string = self.string.take().unwrap_or_default();
        string.extend_from_slice(&bytes[..end.unwrap_or(bytes.len()).min(most - string.len())]);
        match end.map(|end| bytes[end]) {
            Some(b'"') => self.take_string(&string),
            stop => (self.string, self.is_escaped) = (Some(string), stop.is_some()),
        }
        end.map_or(&[], |end| &bytes[end + 1..])
    }

    fn take_string(&mut self, text: &[u8]) {
        let Some(scope) = self.scopes.last_mut().filter(|scope| scope.is_object) else { return };
        match scope.field {
            None => {
                scope.field = Some(match text {
                    b"to" => Field::To,
                    b"type" | b"callType" => Field::Kind,
                    b"input" => Field::Input,
                    b"error" => Field::Error,
                    b"traceAddress" => Field::Path,
                    _ => Field::Other,
                });
            }
            Some(Field::To) => {
                scope.is_to_adjudicator =
                    const_hex::decode_to_array(text) == Ok(self.adjudicator.0);
            }
            Some(Field::Kind) => scope.is_plain_call = text.eq_ignore_ascii_case(b"call"),
            Some(Field::Input) => {
                let call = const_hex::decode(text).ok().and_then(|input| abi::decode(&input));
                scope.call = call.filter(|call| call.channel() == self.channel);
            }
            Some(Field::Error) => scope.has_failed = true,
            Some(Field::Path | Field::Other) => {}
        }
    }

    fn open(&mut self, is_object: bool) {
        self.is_malformed = self.scopes.len() == DEEPEST;
        self.scopes.push(Scope { is_object, start: self.calls.len(), ..Scope::default() });
    }

    fn close(&mut self) {
        let Some(scope) = self.scopes.pop() else { return self.is_malformed = true };
        let paths = scope.path.as_ref().zip(self.failed_path.as_ref());
        let is_undone = paths.is_some_and(|(path, failed)| path.starts_with(failed));
        if scope.has_failed || is_undone {
            self.calls.truncate(scope.start);
        } else if let Some(call) =
            scope.call.filter(|_| scope.is_to_adjudicator && scope.is_plain_call)
        {
            // A call comes before those that it makes.
            self.calls.insert(scope.start, call);
        }
        if scope.has_failed && !is_undone && scope.path.is_some() {
            self.failed_path = scope.path;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADJUDICATOR: Address = Address([0xad; 20]);
    const CHANNEL: ChannelId = ChannelId([7; 32]);

    fn deposit(channel: ChannelId, amount: u64) -> Call {
        Call::Deposit {
            asset: Address::ZERO,
            channel,
            expected_held: 0.into(),
            amount: amount.into(),
        }
    }

    fn fields(kind: &str, to: Address, call: &Call) -> String {
        let input = const_hex::encode_prefixed(abi::encode(call));
        format!(r#""input": "{input}", "note": "a \"}}\\", "to": "{to}", {kind}"#)
    }

    fn assert_finds(trace: &str, amounts: &[u64]) {
        for chunk in [1, 7, usize::MAX] {
            let mut sieve = Sieve::new(ADJUDICATOR, CHANNEL);
            trace.as_bytes().chunks(chunk).for_each(|bytes| sieve.feed(bytes));
            let calls: Vec<_> = amounts.iter().map(|amount| deposit(CHANNEL, *amount)).collect();
            assert_eq!(sieve.calls().unwrap_or_default(), calls);
        }
    }

    #[test]
    fn a_nested_call_is_found_at_any_depth_but_not_under_one_that_failed() {
        let call = |amount| fields(r#""type": "CALL""#, ADJUDICATOR, &deposit(CHANNEL, amount));
        let frames = [
            format!(r#"{{"calls": [{{{}}}], {}, "error": "reverted"}}"#, call(1), call(2)),
            r#"{"calls": ["#.repeat(1000) + &format!("{{{}}}", call(3)) + &"]}".repeat(1000),
            format!(r#"{{"error": null, "calls": [{{{}}}], {}}}"#, call(5), call(4)),
            format!(
                "{{{}}}",
                fields(r#""type": "DELEGATECALL""#, ADJUDICATOR, &deposit(CHANNEL, 6))
            ),
            format!("{{{}}}", fields(r#""type": "CALL""#, Address::ZERO, &deposit(CHANNEL, 7))),
            format!(
                "{{{}}}",
                fields(r#""type": "CALL""#, ADJUDICATOR, &deposit(ChannelId::ZERO, 8))
            ),
        ];
        let trace = format!(r#"{{"id": 1, "result": {{"calls": [{}]}}}}"#, frames.join(", "));
        assert_finds(&trace, &[3, 4, 5]);
        assert_finds(&trace[..trace.len() - 3], &[]);
    }

    #[test]
    fn a_listed_call_is_found_unless_one_above_it_failed() {
        let frame = |amount, path: &str, error: &str| {
            let action = fields(r#""callType": "call""#, ADJUDICATOR, &deposit(CHANNEL, amount));
            format!(r#"{{"action": {{{action}}}, {error} "traceAddress": {path}, "type": "call"}}"#)
        };
        let failed = r#""error": "Reverted","#;
        let frames = [
            frame(1, "[]", ""),
            frame(2, "[1]", failed),
            frame(3, "[1, 0]", failed),
            frame(4, "[1, 1]", ""),
            frame(5, "[10]", ""),
        ];
        assert_finds(&format!("[{}]", frames.join(",")), &[1, 5]);
    }
}
