//! The checks that the real and the simulated wallet make on a transfer order.

use nitro_engine::chain::{Holding, Order, Transfer, WalletError};
use nitro_protocols::{Address, Amount, Network};

const LONGEST_ID_BYTES: usize = 256;

pub(crate) fn check_asset(asset: Address, tokens: &[Address]) -> Result<(), WalletError> {
    if asset != Address::ZERO && !tokens.contains(&asset) {
        return Err(WalletError::Invalid(format!("the token {asset} is not allowed")));
    }
    Ok(())
}

/// Refuses an order that is malformed, or whose money nobody could get back.
pub(crate) fn check(
    order: &Order,
    from: Address,
    network: &Network,
    tokens: &[Address],
) -> Result<(), WalletError> {
    let Order { id, to, .. } = order;
    check_asset(order.asset, tokens)?;
    let lost = |what: &str| format!("{to} is {what}: whatever is sent there is lost");
    Err(WalletError::Invalid(match *to {
        _ if id.is_empty() || id.len() > LONGEST_ID_BYTES || id.contains(char::is_control) => {
            format!("a transfer's id is 1 to {LONGEST_ID_BYTES} bytes, without control characters")
        }
        _ if order.amount == Some(Amount::ZERO) => "the amount must be more than zero".into(),
        Address::ZERO => lost("the zero address"),
        to if to == network.adjudicator => lost("the adjudicator"),
        to if to == network.consensus_app || to == network.payment_app => lost("a channel's app"),
        to if tokens.contains(&to) => lost("a token's own contract"),
        to if to == from => format!("{to} is the account that would send it"),
        _ => return Ok(()),
    }))
}

/// The answer to an order whose id is known.
pub(crate) fn repeated(order: &Order, known: Transfer) -> Result<Transfer, WalletError> {
    if known.order == *order { Ok(known) } else { Err(WalletError::IdReused(order.id.clone())) }
}

/// The amount asked for, or else all that is spare, if `holding` covers that and `fee`.
pub(crate) fn cover(
    asset: Address,
    holding: Holding,
    asked: Option<Amount>,
    fee: Amount,
) -> Result<Amount, WalletError> {
    let spare = holding.spare().checked_sub(fee);
    let amount = asked.unwrap_or(spare.unwrap_or_default().max(1.into()));
    match spare {
        Some(spare) if amount <= spare => Ok(amount),
        _ => Err(WalletError::Insufficient { asset, holding: holding.into(), amount, fee }),
    }
}
