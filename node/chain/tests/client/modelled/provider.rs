//! The `eth_` methods over a [`Model`], with the faults of real providers.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use ethers_core::utils::{id, rlp::Rlp};
use jsonrpsee::{core::ClientError, http_client::transport, types::ErrorObject};
use nitro_chain::{
    evm::{Transport, Usage, abi},
    tools::BATCH_READER,
};
use nitro_protocols::{
    Address, Amount, ChannelId, Network,
    adjudicator::{Call, Status, Window},
    keccak,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::chain::{Mined, Model, Transaction};
use crate::{proxy::quantity, rig::GWEI};

const SAFE_AFTER: Duration = Duration::from_secs(400);
const CLAIMED: &str = "Claimed(bytes32,uint256,uint256)";
const CHALLENGE_REGISTERED: &str = "ChallengeRegistered(bytes32,uint48,(((address,(uint8,bytes),\
    (bytes32,uint256,uint8,bytes)[])[],bytes,uint48,bool),(uint8,bytes32,bytes32)[])[],(((address,\
    (uint8,bytes),(bytes32,uint256,uint8,bytes)[])[],bytes,uint48,bool),(uint8,bytes32,bytes32)[]))";

pub(super) struct Contracts {
    pub network: Network,
    pub code: Vec<(Address, Value)>,
}

#[derive(Debug, Default)]
pub(super) struct Faults {
    pub per_second: Option<usize>,
    /// The shares of requests that are refused for no reason, and that are never answered.
    pub refusals: f64,
    pub hangs: f64,
    /// The most in one request. Zero means that such requests are not served at all.
    pub log_blocks: Option<u64>,
    pub batch_channels: Option<usize>,
    /// How far behind the backends are that serve logs, and state.
    pub log_lag: Duration,
    pub state_lag: Duration,
    /// How many blocks' state is kept.
    pub kept_blocks: Option<u64>,
    pub lacks_tags: bool,
    pub outages: Vec<Range<Instant>>,
}

pub(super) struct Provider {
    code: Vec<(Address, Value)>,
    model: Mutex<Model>,
    faults: Faults,
    gate: Mutex<Gate>,
}

struct Gate {
    rng: ChaCha8Rng,
    served: VecDeque<Instant>,
    usage: Usage,
}

fn refusal(words: &str) -> ClientError {
    ClientError::Call(ErrorObject::owned(-32000, words, None::<()>))
}

fn http(status_code: u16) -> ClientError {
    ClientError::Transport(transport::Error::Rejected { status_code }.into())
}

fn hex(number: u64) -> Value {
    format!("{number:#x}").into()
}

fn bytes(value: &Value) -> Vec<u8> {
    const_hex::decode(value.as_str().unwrap()).unwrap()
}

fn packed(Status { turn, finalizes_at, fingerprint }: Status) -> Vec<u8> {
    [&turn.to_be_bytes()[2..], &finalizes_at.to_be_bytes()[2..], &fingerprint.0].concat()
}

fn words(window: Window) -> Vec<u8> {
    [Amount::from(window.ends_at).to_word().0, window.total.to_word().0].concat()
}

#[async_trait]
impl Transport for Provider {
    async fn request(&self, method: &str, params: &[Value]) -> Result<Value, ClientError> {
        sleep(Duration::from_millis(40)).await;
        if !self.admit(method)? {
            std::future::pending::<()>().await;
        }
        self.answer(method, params).map_err(refusal)
    }
}

impl Provider {
    pub(super) fn new(contracts: &Contracts, model: Model, faults: Faults, seed: u64) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        let gate = Gate { rng, served: VecDeque::new(), usage: Usage::default() };
        Self { code: contracts.code.clone(), model: model.into(), faults, gate: gate.into() }
    }

    pub(super) fn model(&self) -> MutexGuard<'_, Model> {
        let mut model = self.model.lock().unwrap();
        model.advance();
        model
    }

    pub(super) fn usage(&self) -> Usage {
        self.gate.lock().unwrap().usage
    }

    /// False if the request hangs.
    fn admit(&self, method: &str) -> Result<bool, ClientError> {
        let (Gate { rng, served, usage }, now) = (&mut *self.gate.lock().unwrap(), Instant::now());
        usage.add(method, 1);
        if self.faults.outages.iter().any(|outage| outage.contains(&now)) {
            return Err(ClientError::Transport("connection refused".into()));
        }
        served.retain(|at| now - *at < Duration::from_secs(1));
        let is_limited = self.faults.per_second.is_some_and(|most| served.len() >= most);
        if is_limited || rng.random_bool(self.faults.refusals) {
            return Err(match rng.random_range(0..4) {
                0 => http(if is_limited { 429 } else { 502 }),
                1 => http(403),
                2 => refusal("Kapazitaet ueberschritten"),
                _ => refusal("internal error"),
            });
        }
        served.push_back(now);
        Ok(!rng.random_bool(self.faults.hangs))
    }

    fn block(&self, model: &Model, tag: &Value) -> Result<u64, &'static str> {
        match tag.as_str() {
            Some("safe" | "finalized") if self.faults.lacks_tags => Err("invalid block tag"),
            Some("safe" | "finalized") => Ok(model.head() - model.blocks_in(SAFE_AFTER)),
            Some("latest" | "pending") | None => Ok(model.head()),
            Some(_) => Some(quantity(tag)).filter(|it| *it <= model.head()).ok_or("no such block"),
        }
    }

    fn state_block(&self, model: &Model, tag: Option<&Value>) -> Result<u64, &'static str> {
        let newest = model.head() - model.blocks_in(self.faults.state_lag);
        let Some(tag) = tag.filter(|tag| *tag != "latest" && *tag != "pending") else {
            return Ok(newest);
        };
        match self.block(model, tag)? {
            block if block > newest => Err("header not found"),
            block if self.faults.kept_blocks.is_some_and(|kept| block + kept < newest) => {
                Err("missing trie node")
            }
            block => Ok(block),
        }
    }

    fn answer(&self, method: &str, params: &[Value]) -> Result<Value, &'static str> {
        let model = &mut *self.model();
        let state_block = self.state_block(model, params.get(1));
        let find = || model.mined.iter().find(|it| json!(it.transaction.hash) == params[0]);
        Ok(match method {
            "eth_chainId" => hex(model.network().chain_id),
            "eth_blockNumber" => hex(model.head()),
            "eth_syncing" => false.into(),
            "eth_gasPrice" => hex(model.base_fee(model.head()) + GWEI),
            "eth_maxPriorityFeePerGas" => hex(GWEI),
            "eth_getBalance" => state_block.map(|_| hex(GWEI * GWEI))?,
            "eth_getTransactionCount" => hex(model.nonce(state_block?)),
            "eth_getCode" => {
                let code = self.code.iter().find(|(address, _)| json!(address) == params[0]);
                code.map_or("0x".into(), |(_, code)| code.clone())
            }
            "eth_getBlockByNumber" => {
                let block = self.block(model, &params[0])?;
                json!({
                    "number": hex(block), "timestamp": hex(model.time(block)),
                    "hash": model.hash(block), "parentHash": model.hash(block - 1),
                    "gasLimit": hex(30_000_000), "baseFeePerGas": hex(model.base_fee(block)),
                })
            }
            "eth_call" => const_hex::encode_prefixed(self.call(model, &params[0], state_block?)?).into(),
            "eth_estimateGas" => match state_block.map(|_| model.call_of(&bytes(&params[0]["data"])))? {
                Some(call) => model.rehearse(&call).map(|()| hex(120_000)).or(Err("execution reverted"))?,
                None => hex(21_000),
            },
            "eth_getLogs" => self.logs(model, &params[0])?,
            "eth_getTransactionByHash" => find().map_or(Value::Null, |_| json!({})),
            "eth_getTransactionReceipt" => find().map_or(Value::Null, |mined| {
                let has_worked = mined.effect.is_some() || mined.transaction.call.is_none();
                json!({"status": hex(has_worked.into()), "blockNumber": hex(mined.block), "gasUsed": hex(21_000)})
            }),
            "eth_sendRawTransaction" => {
                let raw = bytes(&params[0]);
                let (fields, hash) = (Rlp::new(&raw[1..]), keccak(&raw));
                let [nonce, tip, max] = [1, 2, 3].map(|index| fields.val_at::<u64>(index).unwrap());
                let call = model.call_of(&fields.val_at::<Vec<u8>>(7).unwrap());
                model.submit(nonce, Transaction { hash, nonce: Some(nonce), max, tip, call })?;
                json!(hash)
            }
            _ => return Err("not on this plan"),
        })
    }

    /// No channel holds anything, and any other view returns zero too.
    fn call(&self, model: &Model, call: &Value, block: u64) -> Result<Vec<u8>, &'static str> {
        let data = bytes(&call["data"]);
        let read = |word: &[u8]| model.reading(ChannelId(word.try_into().unwrap()), block);
        let Some(arguments) = data.strip_prefix(BATCH_READER) else {
            return Ok(match data.split_at(4) {
                (name, word) if name == id("statusOf(bytes32)") => packed(read(word).status),
                (name, word) if name == id("windowOf(bytes32)") => words(read(word).window),
                _ => vec![0; 32],
            });
        };
        let pairs = arguments[4 * 32..].chunks(64);
        if self.faults.batch_channels.is_some_and(|most| pairs.len() > most) {
            return Err("out of gas");
        }
        let mut returned = [[1; 32], [0; 32], [0; 32]].concat();
        for (index, reading) in pairs.map(|pair| read(&pair[32..])).enumerate() {
            returned.extend([vec![0; 32], packed(reading.status)].concat());
            if reading.window.has_begun() {
                returned[32 + index / 8] |= 0x80 >> (index % 8);
                returned.extend(words(reading.window));
            }
        }
        Ok(returned)
    }

    fn logs(&self, model: &Model, filter: &Value) -> Result<Value, &'static str> {
        let (from, to) = (quantity(&filter["fromBlock"]), quantity(&filter["toBlock"]));
        if self.faults.log_blocks.is_some_and(|most| to - from >= most) {
            return Err("upgrade your plan");
        }
        let range = from..=to.min(model.head() - model.blocks_in(self.faults.log_lag));
        let (mut logs, channels) = (Vec::new(), &filter["topics"][1]);
        for Mined { block, transaction, effect } in
            model.mined.iter().filter(|it| range.contains(&it.block))
        {
            if model.trouble.floods && transaction.nonce.is_none() && channels.is_null() {
                return Err("too many results");
            }
            let (Some((channel, _)), Some(call)) = (effect, &transaction.call) else { continue };
            let channel = json!(channel);
            if channels.is_null()
                || *channels == channel
                || channels.as_array().is_some_and(|it| it.contains(&channel))
            {
                let is_claim = matches!(call, Call::Claim { .. });
                let event = if is_claim { CLAIMED } else { CHALLENGE_REGISTERED };
                // A challenge's event has the states in the same places as its call.
                logs.push(json!({
                    "topics": [keccak(event.as_bytes()), channel],
                    "data": const_hex::encode_prefixed(&abi::encode(call)[4..]),
                    "blockNumber": hex(*block), "blockHash": model.hash(*block),
                    "transactionHash": transaction.hash, "logIndex": hex(logs.len() as u64),
                }));
            }
        }
        Ok(logs.into())
    }
}
