//! The calls that a transaction made to the adjudicator from inside other contracts.

use ethers_core::types::Bytes;
use nitro_protocols::{Address, Hash};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use crate::evm::Context;

/// The EVM allows no deeper call.
const DEEPEST_CALL: usize = 1024;

/// A transaction, or a call in its trace.
#[derive(Deserialize)]
pub(super) struct Frame {
    pub to: Option<Address>,
    #[serde(default)]
    pub input: Bytes,
    #[serde(default, rename = "type", alias = "callType")]
    kind: Value,
    error: Option<IgnoredAny>,
    /// Left as text: the parser gives up at a depth of 128, and a cheat may nest deeper.
    calls: Option<Vec<Box<RawValue>>>,
}

impl Frame {
    /// A `DELEGATECALL` runs the contract's code on the caller's own storage, so it shows nothing.
    fn calls(&self, contract: Address) -> bool {
        self.to == Some(contract) && matches!(self.kind.as_str(), Some("CALL" | "call"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FlatFrame {
    action: Frame,
    error: Option<IgnoredAny>,
    trace_address: Vec<u64>,
}

/// The calldata of each call that took effect, in order. None without a trace.
pub(super) async fn trace(context: &Context, transaction: Hash) -> Option<Vec<Bytes>> {
    let Context { provider, network, .. } = context;
    let params = [json!(transaction), json!({"tracer": "callTracer"})];
    let frames = match provider.request("debug_traceTransaction", &params).await {
        Ok(root) => walk(root),
        Err(_) => flatten(provider.request("trace_transaction", &params[..1]).await.ok()?),
    };
    let calls = frames.into_iter().filter(|frame| frame.calls(network.adjudicator));
    Some(calls.map(|frame| frame.input).collect::<Vec<_>>()).filter(|calls| !calls.is_empty())
}

fn walk(root: Frame) -> Vec<Frame> {
    let (mut frames, mut stack) = (Vec::new(), vec![(0, root)]);
    while let Some((depth, mut frame)) = stack.pop() {
        if frame.error.is_none() && depth <= DEEPEST_CALL {
            let calls = frame.calls.take().unwrap_or_default().into_iter().rev();
            let calls = calls.filter_map(|call| serde_json::from_str(call.get()).ok());
            stack.extend(calls.map(|call| (depth + 1, call)));
            frames.push(frame);
        }
    }
    frames
}

fn flatten(trace: Vec<FlatFrame>) -> Vec<Frame> {
    let mut failed = None::<Vec<u64>>;
    let stood = trace.into_iter().filter(|frame| {
        if failed.as_ref().is_some_and(|path| frame.trace_address.starts_with(path)) {
            return false;
        }
        failed = frame.error.map(|_| frame.trace_address.clone());
        failed.is_none()
    });
    stood.map(|frame| frame.action).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(frames: Vec<Frame>) -> Vec<u8> {
        frames.iter().flat_map(|frame| frame.input.to_vec()).collect()
    }

    #[test]
    fn a_call_is_found_at_any_depth_but_not_under_one_that_failed() {
        let failed = r#"{"input": "0x01", "error": "reverted", "calls": [{"input": "0x02"}]}"#;
        let deep = r#"{"calls": ["#.repeat(500) + r#"{"input": "0x03"}"# + &"]}".repeat(500);
        let root = format!(r#"{{"calls": [{failed}, {deep}, {{"input": "0x04"}}]}}"#);
        assert_eq!(inputs(walk(serde_json::from_str(&root).unwrap())), [3, 4]);

        let flat = r#"[
            {"action": {"input": "0x01"}, "traceAddress": []},
            {"action": {"input": "0x02"}, "traceAddress": [0], "error": "Reverted"},
            {"action": {"input": "0x03"}, "traceAddress": [0, 0]},
            {"action": {"input": "0x04"}, "traceAddress": [1]}
        ]"#;
        assert_eq!(inputs(flatten(serde_json::from_str(flat).unwrap())), [1, 4]);
    }
}
