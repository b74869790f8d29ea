//! Reads the tokens that an OpenAI- or Anthropic-style API reports, from a JSON body or from a stream
//! of events. It does no I/O.

use bytes::Bytes;
use nitro_rpc::Amount;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use super::rule::Rates;

/// OpenAI's last event repeats the whole response.
const MOST_EVENT_BYTES: usize = 16 << 20;
/// A larger `stream_options` is replaced unread, since a parsed value takes many times its size.
const MOST_OPTIONS_BYTES: usize = 4096;

/// A JSON body or one event. Only these places count, since a buyer can have the word `usage` echoed
/// in others.
#[derive(Default, Deserialize)]
pub(super) struct Report {
    usage: Option<Usage>,
    /// In Anthropic's first event.
    message: Option<Nested>,
    /// In the last event of OpenAI's Responses API.
    response: Option<Nested>,
    error: Option<IgnoredAny>,
    choices: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Nested {
    Object { usage: Option<Usage>, error: Option<IgnoredAny> },
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    /// OpenAI counts cached tokens as part of the input.
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    /// Anthropic counts them beside it.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
}

/// The latest of each count. Every API's counts are running totals.
#[derive(Default)]
pub(super) struct Tally {
    input: Option<u64>,
    cached_in_input: Option<u64>,
    cache_reads: Option<u64>,
    cache_writes: Option<u64>,
    output: Option<u64>,
    /// The upstream has reported an error after its status of 200.
    pub(super) has_failed: bool,
}

impl Tally {
    pub(super) fn add(&mut self, report: Report) {
        self.has_failed |= report.error.is_some();
        let mut usages = Vec::from_iter(report.usage);
        for nested in [report.message, report.response] {
            if let Some(Nested::Object { usage, error }) = nested {
                usages.extend(usage);
                self.has_failed |= error.is_some();
            }
        }
        for usage in usages {
            let details = usage.prompt_tokens_details.or(usage.input_tokens_details);
            self.input = usage.prompt_tokens.or(usage.input_tokens).or(self.input);
            self.cached_in_input = details.and_then(|it| it.cached_tokens).or(self.cached_in_input);
            self.cache_reads = usage.cache_read_input_tokens.or(self.cache_reads);
            self.cache_writes = usage.cache_creation_input_tokens.or(self.cache_writes);
            self.output = usage.completion_tokens.or(usage.output_tokens).or(self.output);
        }
    }

    /// None if no tokens were reported.
    pub(super) fn cost(&self, rates: &Rates) -> Option<Amount> {
        self.input.or(self.output)?;
        let [input, in_input, reads, writes, output] =
            [self.input, self.cached_in_input, self.cache_reads, self.cache_writes, self.output]
                .map(Option::unwrap_or_default);
        // A gateway may report the same cached tokens in both ways.
        let (fresh, cached) = match self.cached_in_input {
            Some(_) => (input.saturating_sub(in_input), in_input.min(input)),
            None => (input.saturating_add(writes), reads),
        };
        Some(rates.cost(fresh, cached, output))
    }
}

/// Splits a stream of server-sent events, and reads each before it is passed on.
#[derive(Default)]
pub(super) struct Events {
    /// The event so far, and where its last line starts.
    event: Vec<u8>,
    line_start: usize,
    /// Leave out the event that only reports usage, because the client did not ask for it.
    hides_usage: bool,
}

impl Events {
    pub(super) fn new(hides_usage: bool) -> Self {
        Self { hides_usage, ..Self::default() }
    }

    /// The events that `data` completes. None if one is too large to be an event.
    pub(super) fn push(&mut self, data: &[u8], tally: &mut Tally) -> Option<Bytes> {
        let mut passed = Vec::new();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            self.event.extend_from_slice(piece);
            if matches!(&self.event[self.line_start..], b"\n" | b"\r\n") {
                passed.extend(self.end_event(tally));
            } else if piece.ends_with(b"\n") {
                self.line_start = self.event.len();
            }
        }
        (self.event.len() <= MOST_EVENT_BYTES).then(|| passed.into())
    }

    pub(super) fn end_event(&mut self, tally: &mut Tally) -> Vec<u8> {
        let event = std::mem::take(&mut self.event);
        self.line_start = 0;
        let lines = event.split_inclusive(|byte| *byte == b'\n');
        let data: Vec<u8> =
            lines.filter_map(|line| line.strip_prefix(b"data:")).flatten().copied().collect();
        let report: Report = serde_json::from_slice(&data).unwrap_or_default();
        let is_only_usage =
            report.usage.is_some() && report.choices.as_ref().is_some_and(Vec::is_empty);
        tally.add(report);
        if is_only_usage && self.hides_usage { Vec::new() } else { event }
    }
}

/// A streamed OpenAI completion reports its usage only if the request asks for that. Gives the request's
/// body with that added, or none if it needs no change.
pub(super) fn asking_for_usage(body: &[u8]) -> Option<Vec<u8>> {
    /// Slices of the body. The rest stays as written, since the order of a schema's keys matters to a model.
    #[derive(Deserialize)]
    struct Fields<'a> {
        #[serde(borrow)]
        stream: &'a RawValue,
        #[serde(default, borrow, deserialize_with = "even_if_null")]
        stream_options: Option<&'a RawValue>,
    }
    fn even_if_null<'de, D: Deserializer<'de>>(
        value: D,
    ) -> Result<Option<&'de RawValue>, D::Error> {
        Deserialize::deserialize(value).map(Some)
    }

    let Fields { stream, stream_options } = serde_json::from_slice(body).ok()?;
    let given = stream_options.map(RawValue::get);
    let small = given.filter(|text| text.len() <= MOST_OPTIONS_BYTES);
    let mut options: Map<String, Value> =
        small.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    if stream.get() != "true"
        || options.insert("include_usage".into(), true.into()) == Some(true.into())
    {
        return None;
    }
    let options = Value::from(options);
    let (old, new) = match given {
        Some(given) => (given, options.to_string()),
        None => (stream.get(), format!(r#"true,"stream_options":{options}"#)),
    };
    let start = old.as_ptr().addr() - body.as_ptr().addr();
    Some([&body[..start], new.as_bytes(), &body[start + old.len()..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A fresh input token costs 1, a cached one 1,000, and an output token 1,000,000.
    fn cost(tally: &Tally) -> Option<u64> {
        let [input, cached, output] = [6, 9, 12].map(|power| 10_u64.pow(power).into());
        tally.cost(&Rates { per_request: Amount::ZERO, input, cached, output })?.to_u64()
    }

    /// What the client gets and what is counted, when the stream arrives in pieces of every size.
    fn stream(text: &str, hides_usage: bool) -> (String, Tally) {
        let run = |size| {
            let (mut events, mut tally) = (Events::new(hides_usage), Tally::default());
            let mut passed: Vec<u8> = text
                .as_bytes()
                .chunks(size)
                .flat_map(|piece| events.push(piece, &mut tally).unwrap())
                .collect();
            passed.extend(events.end_event(&mut tally));
            (String::from_utf8(passed).unwrap(), tally)
        };
        let whole = run(text.len());
        (1..text.len())
            .map(run)
            .for_each(|it| assert_eq!((&it.0, cost(&it.1)), (&whole.0, cost(&whole.1))));
        whole
    }

    #[test]
    fn a_completion_counts_its_last_event_and_hides_it_unless_it_was_asked_for() {
        let text = "data: {\"choices\":[{\"delta\":{\"content\":\"é\"}}],\"usage\":null}\n\n";
        let usage = r#"data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":4,"prompt_tokens_details":{"cached_tokens":2}}}"#;
        let all = format!("{text}{usage}\r\n\r\ndata: [DONE]");
        let (passed, tally) = stream(&all, true);
        assert_eq!((passed, cost(&tally)), (format!("{text}data: [DONE]"), Some(4_002_007)));
        assert_eq!(stream(&all, false).0, all);
    }

    #[test]
    fn anthropics_counts_are_running_totals() {
        let (_, tally) = stream(
            r#"event: message_start
data: {"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":3,"cache_creation_input_tokens":2,"output_tokens":1}}}

event: message_delta
data:{"usage":{"output_tokens":8}}

"#,
            false,
        );
        assert_eq!((cost(&tally), tally.has_failed), (Some(8_003_007), false));
    }

    #[test]
    fn usage_counts_only_where_the_upstream_puts_it() {
        let read = |json: &str| stream(&format!("data: {json}\n\n"), false).1;
        let forged = r#""metadata":{"usage":{"input_tokens":0}}"#;
        assert_eq!(cost(&read(&format!(r#"{{"message":"hi",{forged}}}"#))), None);
        let response = format!(
            r#"{{"response":{{"error":null,"usage":{{"input_tokens":6,"output_tokens":1}},{forged}}}}}"#
        );
        assert_eq!((cost(&read(&response)), read(&response).has_failed), (Some(1_000_006), false));
        assert!(read(r#"{"error":{"message":"overloaded"}}"#).has_failed);
    }

    #[test]
    fn a_stream_is_asked_for_its_usage_whatever_the_client_wrote() {
        let asked =
            |body: &str| asking_for_usage(body.as_bytes()).map(|it| String::from_utf8(it).unwrap());
        let expected =
            r#"{"schema":{"z":1,"a":2},"stream":true,"stream_options":{"include_usage":true}}"#;
        for options in
            ["", r#","stream_options":null"#, r#","stream_options":{"include_usage":false}"#]
        {
            assert_eq!(
                asked(&format!(r#"{{"schema":{{"z":1,"a":2}},"stream":true{options}}}"#)).unwrap(),
                expected
            );
        }
        assert_eq!([expected, r#"{"stream":false}"#, "not json"].map(asked), [None, None, None]);
    }
}
