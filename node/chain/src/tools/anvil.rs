//! A development chain, and the levers that tests and `devnet` pull on it.

use std::{net::SocketAddr, time::Duration};

use ethers_core::{
    abi::{ParamType, decode},
    types::{Bytes, U64, U256},
    utils::id,
};
use jsonrpsee::{
    core::{ClientError, client::ClientT},
    http_client::HttpClient,
};
use nitro_protocols::{Address, Amount, Hash, Signer};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Error, process::Process};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// The JSON-RPC error code of a revert.
const REVERTED: i32 = 3;

/// The keys that every anvil funds. They are public: never send them anything of value.
const KEYS: [&str; 10] = [
    "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80",
    "59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d",
    "5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a",
    "7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6",
    "47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a",
    "8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba",
    "92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e",
    "4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356",
    "dbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97",
    "2a871d0798f97d79848a013d4936a73bf4cc922c825d33c1cf7073dff6d409c6",
];

/// A running anvil. It ends when this is dropped, or when this process ends in any way.
#[derive(Debug)]
pub struct Anvil {
    address: SocketAddr,
    client: HttpClient,
    _process: Process,
}

/// A transaction that succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub gas_used: u64,
    /// What the gas cost the sender.
    pub fee: Amount,
    pub contract: Option<Address>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawReceipt {
    status: U64,
    from: Address,
    gas_used: U64,
    effective_gas_price: U256,
    contract_address: Option<Address>,
}

impl RawReceipt {
    fn fee(&self) -> Amount {
        self.effective_gas_price.saturating_mul(self.gas_used.as_u64().into()).into()
    }
}

impl Anvil {
    pub const CHAIN_ID: u64 = 31337;

    /// Starts anvil with these further flags, fetching it on first use. It mines each
    /// transaction at once.
    pub async fn start(flags: &[&str]) -> Result<Self, Error> {
        let (process, address) = Process::start(flags).await?;
        let client = HttpClient::builder()
            .request_timeout(REQUEST_TIMEOUT)
            .build(format!("http://{address}"))
            .map_err(|error| Error::Start(error.to_string()))?;
        let anvil = Self { address, client, _process: process };
        anvil.order("anvil_setLoggingEnabled", json!([false])).await?;
        anvil.order("anvil_autoImpersonateAccount", json!([true])).await?;
        Ok(anvil)
    }

    pub fn http_url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn ws_url(&self) -> String {
        format!("ws://{}", self.address)
    }

    /// One of ten funded keys. [`Anvil::deploy`] and [`Anvil::mint`] spend from key 9.
    #[expect(clippy::expect_used, reason = "the keys are constants")]
    pub fn key(index: usize) -> Signer {
        KEYS[index].parse().expect("a valid key")
    }

    /// Any JSON-RPC method. `params` is an array.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> Result<T, Error> {
        let params = match params {
            Value::Array(params) => params,
            single => vec![single],
        };
        self.client.request(method, params).await.map_err(|error| match error {
            ClientError::Call(error) if error.code() == REVERTED => {
                let data = error.data().and_then(|data| serde_json::from_str(data.get()).ok());
                Error::Reverted(revert_reason(&data.unwrap_or_default()))
            }
            error => Error::Request { method: method.into(), reason: error.to_string() },
        })
    }

    async fn order(&self, method: &str, params: Value) -> Result<(), Error> {
        self.request::<Value>(method, params).await.map(drop)
    }

    pub async fn set_balance(&self, owner: Address, wei: Amount) -> Result<(), Error> {
        self.order("anvil_setBalance", json!([owner, U256::from(wei)])).await
    }

    pub async fn mine(&self, blocks: u64) -> Result<(), Error> {
        self.order("anvil_mine", json!([U64::from(blocks)])).await
    }

    /// Moves the chain's clock forward, and mines a block that shows it.
    pub async fn advance_time(&self, seconds: u64) -> Result<(), Error> {
        self.order("evm_increaseTime", json!([seconds])).await?;
        self.mine(1).await
    }

    /// While this is off, transactions wait in the mempool for [`Anvil::mine`].
    pub async fn set_automine(&self, on: bool) -> Result<(), Error> {
        self.order("evm_setAutomine", json!([on])).await
    }

    pub async fn snapshot(&self) -> Result<u64, Error> {
        Ok(self.request::<U64>("evm_snapshot", json!([])).await?.as_u64())
    }

    /// Takes the chain back to a snapshot, which can be used once.
    pub async fn revert(&self, snapshot: u64) -> Result<(), Error> {
        let method = "evm_revert";
        if self.request(method, json!([U64::from(snapshot)])).await? {
            return Ok(());
        }
        Err(Error::Request { method: method.into(), reason: "no such snapshot".into() })
    }

    /// Replaces the newest `depth` blocks with empty ones.
    pub async fn reorg(&self, depth: u64) -> Result<(), Error> {
        self.order("anvil_reorg", json!([depth, []])).await
    }

    /// The newest block's time, in seconds.
    pub async fn block_time(&self) -> Result<u64, Error> {
        #[derive(Deserialize)]
        struct Block {
            timestamp: U64,
        }
        let block: Block = self.request("eth_getBlockByNumber", json!(["latest", false])).await?;
        Ok(block.timestamp.as_u64())
    }

    pub async fn deploy(&self, creation_code: &[u8]) -> Result<Address, Error> {
        let from = Self::key(9).address();
        let receipt = self.transact(json!({"from": from, "data": hex(creation_code)})).await?;
        receipt.contract.ok_or_else(|| Error::Reverted("no contract was created".into()))
    }

    /// Sends a transaction from any account, without its key, and waits until it is mined.
    /// One that would revert is not sent.
    pub async fn send(
        &self,
        from: Address,
        to: Address,
        value: Amount,
        data: &[u8],
    ) -> Result<Receipt, Error> {
        let value = U256::from(value);
        self.transact(json!({"from": from, "to": to, "value": value, "data": hex(data)})).await
    }

    async fn transact(&self, mut transaction: Value) -> Result<Receipt, Error> {
        transaction["gas"] = self.request("eth_estimateGas", json!([transaction])).await?;
        let receipt: RawReceipt =
            self.request("eth_sendTransactionSync", json!([transaction])).await?;
        if receipt.status.is_zero() {
            return Err(Error::Reverted("in its block".into()));
        }
        let (gas_used, fee) = (receipt.gas_used.as_u64(), receipt.fee());
        Ok(Receipt { gas_used, fee, contract: receipt.contract_address })
    }

    /// What all the mined transactions of `owner` have cost it in gas.
    pub async fn fees_paid(&self, owner: Address) -> Result<Amount, Error> {
        let head: U64 = self.request("eth_blockNumber", json!([])).await?;
        let sent: U64 = self.request("eth_getTransactionCount", json!([owner, head])).await?;
        let mut fees = Vec::new();
        for block in (1..=head.as_u64()).rev() {
            if fees.len() >= sent.as_usize() {
                break;
            }
            let receipts: Vec<RawReceipt> =
                self.request("eth_getBlockReceipts", json!([U64::from(block)])).await?;
            fees.extend(receipts.iter().filter(|r| r.from == owner).map(RawReceipt::fee));
        }
        Ok(Amount::saturating_sum(fees))
    }

    /// What a call returns at the newest block.
    pub async fn call(&self, to: Address, data: &[u8]) -> Result<Vec<u8>, Error> {
        let params = json!([{"to": to, "data": hex(data)}, "latest"]);
        Ok(self.request::<Bytes>("eth_call", params).await?.to_vec())
    }

    /// Calls a function whose arguments and result are single words.
    pub async fn read(&self, to: Address, signature: &str, words: &[Hash]) -> Result<Hash, Error> {
        let params = json!([{"to": to, "data": hex(&Self::calldata(signature, words))}, "latest"]);
        self.request("eth_call", params).await
    }

    /// The call of a function whose arguments are single words.
    pub fn calldata(signature: &str, words: &[Hash]) -> Vec<u8> {
        id(signature).into_iter().chain(words.iter().flat_map(|word| word.0)).collect()
    }

    /// Mints one of the tokens of [`fixtures`](super::fixtures).
    pub async fn mint(&self, token: Address, to: Address, amount: Amount) -> Result<(), Error> {
        let data = Self::calldata("mint(address,uint256)", &[to.to_word(), amount.to_word()]);
        self.send(Self::key(9).address(), token, Amount::ZERO, &data).await.map(drop)
    }

    /// What `owner` holds of a token, or of the native asset if `asset` is zero.
    pub async fn balance(&self, asset: Address, owner: Address) -> Result<Amount, Error> {
        if asset == Address::ZERO {
            return self.request("eth_getBalance", json!([owner, "latest"])).await;
        }
        self.read(asset, "balanceOf(address)", &[owner.to_word()]).await.map(Amount::from_word)
    }
}

fn hex(bytes: &[u8]) -> String {
    const_hex::encode_prefixed(bytes)
}

/// The text of an `Error(string)`, the code of a `Panic(uint256)`, or nothing.
fn revert_reason(data: &Bytes) -> String {
    match data.split_first_chunk() {
        Some((selector, rest)) if *selector == id("Error(string)") => {
            let text = decode(&[ParamType::String], rest).ok().and_then(|mut tokens| tokens.pop());
            text.and_then(|text| text.into_string()).unwrap_or_default()
        }
        Some((selector, [.., code])) if *selector == id("Panic(uint256)") => {
            format!("panic {code:#04x}")
        }
        _ => String::new(),
    }
}
