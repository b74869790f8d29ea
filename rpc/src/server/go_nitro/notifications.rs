//! The three notifications, pushed on a websocket that takes no calls.

use futures::FutureExt;
use hyper::upgrade::Upgraded;
use nitro_engine::Subscription;

use super::{Api, shapes};
use crate::server::{Limits, prelude::*, websocket};

impl Api {
    /// Made before the handshake is answered, so that the client misses nothing that it starts.
    pub(in crate::server) async fn subscribe(&self) -> Result<Subscription, CallError> {
        self.engine.subscribe(Subscribe::new()).await
    }

    fn notifications(&self, event: &EventData) -> Vec<(&'static str, Value)> {
        const PAYMENT: &str = "payment_channel_updated";
        match event {
            EventData::PaymentChannel(channel) => vec![(PAYMENT, shapes::payment(channel))],
            EventData::LedgerChannel(ledger) => {
                let mut all = vec![("ledger_channel_updated", shapes::ledger(self.me, ledger))];
                if self.mistaken.lock().is_ok_and(|ids| ids.contains(&ledger.channel_id)) {
                    all.push((PAYMENT, shapes::ledger_as_payment(self.me, ledger)));
                }
                all
            }
            // go-nitro also says this of an objective that was rejected.
            EventData::Objective(objective) if objective.status != ObjectiveStatus::Running => {
                let id = shapes::objective_id(objective.kind, objective.channel_id);
                vec![("objective_completed", id.into())]
            }
            _ => Vec::new(),
        }
    }
}

/// Ends when the client leaves, falls behind or loses its access, or when the node stops.
pub(in crate::server) async fn push(
    socket: Upgraded,
    api: &Api,
    mut events: Subscription,
    caller: Option<Handle>,
    limits: Limits,
) {
    let (queue, writer, messages) = websocket::open(socket, limits);
    let forward = async move {
        while let Some(Ok(event)) = events.next().await {
            for (method, payload) in api.notifications(&event.data) {
                let params = json!({ "authtoken": "", "payload": payload });
                let call = json!({ "jsonrpc": "2.0", "id": event.seq, "method": method, "params": params });
                let Ok(call) = to_raw_value(&call) else { continue };
                if queue.send(call).await.is_err() {
                    return;
                }
            }
        }
        drop(queue);
        writer.await.ok();
    };
    tokio::select! {
        biased;
        () = api.shut_out(caller) => {}
        () = forward => {}
        () = messages.count().map(drop) => {}
    }
}
