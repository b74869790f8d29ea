//! Takes on a store that was restored from guardians. It has every state, so its channels stay open,
//! but it may lack the last payments, and whatever else no peer had to be told.

use nitro_protocols::{ChannelId, Ledger};
use nitro_store::{StoreError, Table};

use crate::{core::env::Env, guardian::restoring::MARKER};

/// More requests than a payer could have signed since its guardians' last commit.
const SKIPPED_REQUESTS: u64 = 1 << 28;

/// Says whether this is the first start since such a restore.
pub(super) fn take_marker(env: &mut Env) -> Result<bool, StoreError> {
    let is_marked = env.store().get(Table::Recovery, MARKER)?.is_some();
    if is_marked {
        env.storage.batch.delete(Table::Recovery, MARKER);
    }
    Ok(is_marked)
}

pub(super) fn note_lost_payments(env: &mut Env, channels: &[ChannelId]) {
    tracing::warn!("restored from guardians: peers will show any payments that the copy lacks");
    env.storage.log.start_afresh(env.ctx.now, &mut env.storage.batch);
    // One may have been revoked, or have reached its limit.
    env.tokens.revoke_inherited();
    // A run that no guardian has heard of can have made only payments.
    env.transport.native().into_iter().for_each(|delivery| delivery.excuse_lost_runs());
    for &id in channels {
        env.channels.as_ledger_mut(id).into_iter().for_each(Ledger::note_restore);
        let Some(record) = env.channels.get_mut(id).map(|it| &mut it.record) else { continue };
        let Some(payment) = record.channel.as_payment_mut() else { continue };
        payment.note_restore(&env.ctx);
        // The payee refuses a request whose number it has seen.
        if payment.is_payer() {
            record.requests.highest = record.requests.highest.saturating_add(SKIPPED_REQUESTS);
        }
    }
}
