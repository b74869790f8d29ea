//! What differs between chains. `docs/reference/chains.md` lists the sources of these facts.

use std::time::Duration;

use nitro_protocols::Address;

const GWEI: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chain {
    pub id: u64,
    pub name: &'static str,
    /// The symbol of the native asset.
    pub coin: &'static str,
    /// A rough price of the coin in US cents. It errs low, which makes a node claim more readily.
    pub coin_cents: Option<u64>,
    /// The usual time between blocks.
    pub block_time: Duration,
    /// Whether it makes blocks even without transactions, so that an old head means an outage.
    pub is_never_idle: bool,
    pub finality: Finality,
    /// The blocks to wait in place of a tag that the provider does not serve.
    pub fallback_depth: u64,
    pub fees: FeeModel,
    /// The USDC that Circle issues on this chain. A bridged one does not count.
    pub usdc: Option<Address>,
}

/// When a block is trusted not to be reorganised away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finality {
    /// Once the provider's `finalized` tag has reached it.
    Finalized,
    /// Once the provider's `safe` tag has reached it.
    Safe,
    /// Once it is this many blocks deep, itself included. 0 and 1 both mean "in a block".
    Depth(u64),
}

/// Prices are in wei per gas. Whether a chain has a base fee is read from its blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FeeModel {
    pub data_fee: DataFee,
    /// The chain's mempools refuse a lower tip.
    pub least_tip: u64,
    /// What any transaction may offer by default, however little it is worth. This is the node's
    /// policy, set well above the chain's everyday prices.
    pub ordinary_cap: u64,
}

/// How a rollup charges for publishing a transaction on Ethereum.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DataFee {
    None,
    /// Taken from the balance besides the gas, at the `GasPriceOracle`'s price.
    OpStack,
    /// Charged as extra gas, which `eth_estimateGas` includes.
    Arbitrum,
}

const ETHEREUM: Chain = Chain {
    id: 1,
    name: "Ethereum",
    coin: "ETH",
    coin_cents: Some(100_000),
    block_time: Duration::from_secs(12),
    is_never_idle: true,
    finality: Finality::Safe,
    fallback_depth: 64,
    fees: FeeModel { data_fee: DataFee::None, least_tip: 0, ordinary_cap: 500 * GWEI },
    usdc: Some(address("0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48")),
};

const OPTIMISM: Chain = Chain {
    id: 10,
    name: "OP Mainnet",
    block_time: Duration::from_secs(2),
    fallback_depth: 600,
    fees: FeeModel { data_fee: DataFee::OpStack, least_tip: 0, ordinary_cap: 100 * GWEI },
    usdc: Some(address("0x0b2C639c533813f4Aa9D7837CAf62653d097Ff85")),
    ..ETHEREUM
};

const ARBITRUM: Chain = Chain {
    id: 42_161,
    name: "Arbitrum One",
    block_time: Duration::from_millis(250),
    fallback_depth: 4800,
    fees: FeeModel { data_fee: DataFee::Arbitrum, least_tip: 0, ordinary_cap: 100 * GWEI },
    usdc: Some(address("0xaf88d065e77c8cC2239327C5EDb3A432268e5831")),
    ..ETHEREUM
};

const POLYGON: Chain = Chain {
    id: 137,
    name: "Polygon",
    coin: "POL",
    coin_cents: Some(5),
    block_time: Duration::from_secs(2),
    is_never_idle: true,
    finality: Finality::Finalized,
    fallback_depth: 512,
    fees: FeeModel { data_fee: DataFee::None, least_tip: 30 * GWEI, ordinary_cap: 10_000 * GWEI },
    usdc: Some(address("0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359")),
};

const GNOSIS: Chain = Chain {
    id: 100,
    name: "Gnosis",
    coin: "xDAI",
    coin_cents: Some(100),
    block_time: Duration::from_secs(5),
    fallback_depth: 32,
    usdc: None,
    ..ETHEREUM
};

/// Anvil, Hardhat or `geth --dev`, which mine a block for each transaction.
const DEVELOPMENT: Chain = Chain {
    id: 31_337,
    name: "a development chain",
    coin_cents: None,
    block_time: Duration::from_secs(1),
    is_never_idle: false,
    finality: Finality::Depth(0),
    fallback_depth: 0,
    usdc: None,
    ..ETHEREUM
};

/// Many unlisted chains run the OP Stack. One that does not has no oracle, and so no data fee.
const UNKNOWN: Chain = Chain {
    id: 0,
    name: "an unlisted chain",
    coin_cents: None,
    block_time: Duration::from_secs(2),
    is_never_idle: false,
    finality: Finality::Finalized,
    fees: FeeModel { data_fee: DataFee::OpStack, ..ETHEREUM.fees },
    usdc: None,
    ..ETHEREUM
};

/// The public chains, each followed by its test networks.
pub const PUBLIC: [Chain; 13] = [
    ETHEREUM,
    ETHEREUM.like(
        11_155_111,
        "Sepolia",
        Some(address("0x1c7D4B196Cb0C7B01d743Fbc6116a902379C7238")),
    ),
    ETHEREUM.like(560_048, "Hoodi", None),
    OPTIMISM.like(8453, "Base", Some(address("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"))),
    OPTIMISM.like(
        84_532,
        "Base Sepolia",
        Some(address("0x036CbD53842c5426634e7929541eC2318f3dCF7e")),
    ),
    OPTIMISM,
    OPTIMISM.like(
        11_155_420,
        "OP Sepolia",
        Some(address("0x5fd84259d66Cd46123540766Be93DFE6D43130D7")),
    ),
    ARBITRUM,
    // Arbitrum makes a block only for a transaction, and its test network can lack those.
    Chain {
        id: 421_614,
        name: "Arbitrum Sepolia",
        is_never_idle: false,
        usdc: Some(address("0x75faf114eafb1BDbe2F0316DF893fd58CE46AA4d")),
        ..ARBITRUM
    },
    POLYGON,
    POLYGON.like(
        80_002,
        "Polygon Amoy",
        Some(address("0x41E94Eb019C0762f9Bfcf9Fb1E58725BfB0e7582")),
    ),
    GNOSIS,
    GNOSIS.like(10_200, "Chiado", None),
];

/// The facts of a chain, or careful defaults for one that is not listed.
pub fn of(id: u64) -> Chain {
    match id {
        1337 | 31_337 => Chain { id, ..DEVELOPMENT },
        _ => PUBLIC.into_iter().find(|chain| chain.id == id).unwrap_or(Chain { id, ..UNKNOWN }),
    }
}

impl Chain {
    const fn like(self, id: u64, name: &'static str, usdc: Option<Address>) -> Self {
        Self { id, name, usdc, ..self }
    }
}

#[expect(clippy::panic, reason = "it reads only constants")]
pub(crate) const fn address(hex: &str) -> Address {
    match const_hex::const_decode_to_array(hex.as_bytes()) {
        Ok(bytes) => Address(bytes),
        Err(_) => panic!("not an address"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An address is shown with its checksum, so the page's copy also catches a mistyped digit.
    #[test]
    fn the_manual_lists_each_chain_as_the_table_has_it() {
        let page = include_str!("../../../docs/reference/chains.md");
        for Chain { id, name, coin, block_time, finality, usdc, .. } in PUBLIC {
            let tag = format!("{finality:?}").to_lowercase();
            let seconds = block_time.as_secs_f64();
            let usdc = usdc.map_or("none".into(), |usdc| format!("`{usdc}`"));
            let row = format!("| {name} | {id} | {coin} | {seconds} s | `{tag}` | {usdc} |");
            assert!(page.contains(&row), "{row}");
            assert_eq!(of(id).name, name);
        }
    }

    #[test]
    fn only_a_development_chain_trusts_a_new_block() {
        assert_eq!([1337, 31_337].map(|id| of(id).finality), [Finality::Depth(0); 2]);
        let unlisted = of(999_999);
        assert_eq!((unlisted.id, unlisted.finality), (999_999, Finality::Finalized));
    }
}
