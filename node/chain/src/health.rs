use nitro_protocols::Amount;
use serde::Serialize;

/// How a chain client stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// The live channels have been read lately, at a block that is the chain's newest.
    pub caught_up: bool,
    /// The newest block that the provider has named.
    pub head: u64,
    /// The newest block whose deposits and payouts counted when that was last asked.
    pub confirmed: u64,
    /// How much older that block was than `head`, which is about how long a deposit waits.
    pub confirmation_seconds: u64,
    /// Confirmed blocks whose logs the last search could not read.
    pub lag_blocks: u64,
    /// Since the last complete reading of the chain.
    pub lag_seconds: u64,
    pub gas_balance: Amount,
    /// The account could not pay for a dispute at today's fees.
    pub short_of_gas: bool,
    /// The account could not defend one more payment channel, so the node may refuse it.
    pub low_on_gas: bool,
    /// A provider keeps limiting requests, so the node reads the chain more slowly.
    pub rationed: bool,
    /// What an operator should look at, in words.
    pub problems: Vec<String>,
}
