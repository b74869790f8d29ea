//! Waits to take over a PostgreSQL store from the node that has it. Meanwhile it answers health
//! probes on the RPC socket.

use http::StatusCode;
use nitro_store::{Held, Home, Identity};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{Error, probes};

const HEALTH: &str = r#"{"status":"standby","problems":[]}"#;

/// Dropping the future ends the wait.
pub(super) async fn wait(
    home: Home,
    identity: Identity,
    rpc: Option<&TcpListener>,
) -> Result<Held, Error> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let taken = super::blocking(move || {
        let taken = home.stand_by(identity, || !abandoned.is_cancelled())?;
        taken.ok_or_else(|| Error::Store("the wait was abandoned".into()))
    });
    let Some(rpc) = rpc else { return taken.await };
    let unavailable = |_: &str| (StatusCode::SERVICE_UNAVAILABLE, HEALTH.to_owned());
    tokio::select! {
        taken = taken => taken,
        never = probes::serve(rpc, unavailable) => match never {},
    }
}
