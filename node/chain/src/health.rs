use nitro_protocols::Amount;
use serde::Serialize;

/// How a chain client stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// The provider answers, and the engine has been told of its newest block.
    pub caught_up: bool,
    /// The newest block that the provider has named.
    pub head: u64,
    /// Blocks up to `head` whose logs are still unread.
    pub lag_blocks: u64,
    /// Since the last complete reading of the chain.
    pub lag_seconds: u64,
    pub gas_balance: Amount,
    /// The account could not pay for a dispute at today's fees.
    pub short_of_gas: bool,
    /// What an operator should look at, in words.
    pub problems: Vec<String>,
}
