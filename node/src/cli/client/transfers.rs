//! Waits for a transfer from the wallet.

use std::time::Instant;

use super::{
    objectives::{Limit, Progress},
    session::Session,
};
use crate::{api::TransferStatus::*, cli::prelude::*};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Waits for the transfer, showing its progress. Any end but `Confirmed` is an error.
pub(super) async fn confirmed(session: &Session, id: &str, limit: &Limit) -> Result<Transfer> {
    let goes_on = format!("the node goes on, and `nitro wallet wait {id}` follows it");
    let Some(ended) = Signals::catch()?.until_signal(follow(session, id, limit)).await else {
        bail!("stopped waiting; {goes_on}");
    };
    let transfer = ended.with_context(|| format!("cannot follow the transfer {id}"))?;
    let reason = transfer.reason.as_deref().unwrap_or("no reason is known");
    match transfer.status {
        Confirmed => Ok(transfer),
        Failed => bail!("the transfer failed, and the amount has not left: {reason}"),
        Unknown => {
            bail!("the transfer may have landed, so look at {} on chain: {reason}", transfer.from)
        }
        _ => bail!("timed out; {goes_on}"),
    }
}

async fn follow(session: &Session, id: &str, limit: &Limit) -> Result<Transfer> {
    let (began, mut progress) = (Instant::now(), Progress::new());
    loop {
        let transfer = session.client.get_transfer(GetTransfer::new(id.into())).await?;
        let awaited = match transfer.status {
            _ if limit.has_passed(began) => return Ok(transfer),
            Queued => "its turn",
            Pending => "a block",
            Mined => "confirmations",
            _ => return Ok(transfer),
        };
        let reason = transfer.reason.map(|reason| format!("; {reason}")).unwrap_or_default();
        progress.show(format!("waiting for {awaited}{reason}"));
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
