//! The calls that a transaction made to the adjudicator from inside other contracts.

use ethers_core::types::U64;
use nitro_protocols::{Address, ChannelId, Hash, adjudicator::Call};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::sieve::Sieve;
use crate::evm::{eth::At, provider::Provider};

fn tracer() -> Value {
    json!({"tracer": "callTracer"})
}

/// The calls on `channel` that took effect, in order, from the first provider that shows any.
pub(super) async fn trace(
    providers: Vec<Provider>,
    adjudicator: Address,
    channel: ChannelId,
    transaction: Hash,
) -> Option<Vec<Call>> {
    let params = [json!(transaction), tracer()];
    for provider in &providers {
        for (method, count) in [("debug_traceTransaction", 2), ("trace_transaction", 1)] {
            let mut sieve = Sieve::new(adjudicator, channel);
            if provider.stream(method, &params[..count], &mut |bytes| sieve.feed(bytes)).await
                && let Some(calls) = sieve.calls()
            {
                return Some(calls);
            }
        }
    }
    None
}

/// Whether any provider traces a recent transaction, or a call if there is no such transaction.
pub(in crate::evm) async fn has_traces(provider: &Provider) -> bool {
    const BLOCKS_SEARCHED: usize = 8;
    #[derive(Deserialize)]
    struct Block {
        number: U64,
        transactions: Vec<Hash>,
    }
    let mut at = At::Latest;
    for _ in 0..BLOCKS_SEARCHED {
        let params = [at.into(), false.into()];
        let Ok(block) = provider.request::<Block>("eth_getBlockByNumber", &params).await else {
            break;
        };
        if let Some(transaction) = block.transactions.first() {
            let params = [json!(transaction), tracer()];
            return answers(provider, "debug_traceTransaction", &params).await
                || answers(provider, "trace_transaction", &params[..1]).await;
        }
        at = At::Block(block.number.as_u64().saturating_sub(1));
    }
    let call = [json!({"to": Address::ZERO}), At::Latest.into(), tracer()];
    answers(provider, "debug_traceCall", &call).await
        || answers(provider, "trace_block", &[at.into()]).await
}

async fn answers(provider: &Provider, method: &str, params: &[Value]) -> bool {
    matches!(provider.request::<Option<IgnoredAny>>(method, params).await, Ok(Some(_)))
}
