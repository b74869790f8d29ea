//! Adapts a builder to the chosen dialect before a start. It changes only the builder.

use crate::{Builder, Error, api::Address};

/// Refuses the settings that go-nitro's dialect cannot honour, and sets the payment app to the zero
/// address. go-nitro's payment channels name no app, so the engine and the store recognise the
/// dialect by that address.
pub(crate) fn prepare(builder: &mut Builder) -> Result<(), Error> {
    if builder.dialect.is_native() {
        if builder.chain.payment_app == Some(Address::ZERO) {
            return Err(Error::Config("payment-app cannot be the zero address".into()));
        }
        return Ok(());
    }
    if builder.mediator.is_some() || builder.engine.serve_mailbox {
        let cause = "go-nitro's dialect has no mailboxes: drop mediator and serve-mailbox";
        return Err(Error::Config(cause.into()));
    }
    if !builder.guarding.guardians.is_empty() {
        return Err(Error::Config("go-nitro's dialect has no guardians: drop guardian".into()));
    }
    let has_flat_fee = builder.channel_fee.iter().any(|fee| !fee.is_zero());
    if has_flat_fee || builder.engine.channel_fee_ppm > 0 || builder.engine.capacity_fee_ppm > 0 {
        let cause = "go-nitro's dialect has no fees: drop channel-fee, channel-fee-ppm and capacity-fee-ppm";
        return Err(Error::Config(cause.into()));
    }
    builder.chain.payment_app = Some(Address::ZERO);
    tracing::warn!(
        "in go-nitro's dialect payment channels cannot be enforced on chain: what they hold is \
         lost if a participant never signs their close"
    );
    Ok(())
}
