//! ERC-20 tokens: their names, and whether the adjudicator can hold them.

use ethers_core::{
    abi::{ParamType, decode},
    types::{Bytes, U64, U256},
};
use nitro_engine::chain::Domain;
use nitro_protocols::{Address, Amount, ChannelId, Hash, adjudicator::Call, keccak};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Error, abi,
    eth::{Action, At},
    provider::{Fault, Provider},
};

const LONGEST_SYMBOL: usize = 16;
const LONGEST_DOMAIN_TEXT: usize = 128;
/// One whole token of more decimals does not fit in 256 bits.
const MOST_DECIMALS: u8 = 77;
/// Storage slots searched for the mapping of balances.
const SLOTS_TRIED: u64 = 256;
/// Where OpenZeppelin's upgradeable ERC-20 keeps that mapping (ERC-7201).
const NAMESPACED_SLOT: &str = "52c63247e1f47db19d5ce0460030c497f067ca4cebf71ba98eeadabe20bace00";
/// Trial balances are multiples of this, so that a flag in the low bytes of a slot stays clear.
const TRIAL_SHIFT: u32 = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Token {
    pub address: Address,
    /// Up to 16 ASCII letters, digits, currency signs like `₮`, `.`, `-` and `_`, starting with a
    /// letter. The token chooses it, so two may share one.
    pub symbol: String,
    pub decimals: u8,
}

/// Reads a token's names, and refuses it if funds in it could be lost.
pub(super) async fn admit(
    provider: &Provider,
    adjudicator: Address,
    address: Address,
) -> Result<Token, Error> {
    let trial = Trial { provider, adjudicator, token: address };
    trial.admit().await.map_err(|fault| match fault {
        Fault::Reverted(reason) => Error::Token { address, reason },
        fault => provider.error(fault),
    })
}

/// The token's EIP-712 domain, if it implements EIP-3009.
pub(super) async fn domain(
    provider: &Provider,
    adjudicator: Address,
    asset: Address,
) -> Result<Option<Domain>, Error> {
    let trial = Trial { provider, adjudicator, token: asset };
    let text = async |signature| {
        let returned = trial.try_call(signature, &[]).await?.unwrap_or_default();
        let text = decode(&[ParamType::String], &returned)
            .ok()
            .and_then(|mut all| all.pop()?.into_string());
        Ok(text.filter(|text| text.len() <= LONGEST_DOMAIN_TEXT))
    };
    let read = async {
        let state = trial.try_call("authorizationState(address,bytes32)", &[Hash::ZERO; 2]).await?;
        if state.is_none_or(|returned| returned.len() != 32) {
            return Ok(None);
        }
        // A token without `version()` has the first, as OpenZeppelin's do.
        let version = text("version()").await?.unwrap_or("1".into());
        Ok(text("name()").await?.map(|name| Domain { asset, name, version }))
    };
    read.await.map_err(|fault| provider.error(fault))
}

/// Calls that try a token and change nothing. An unfit token gives [`Fault::Reverted`].
pub(super) struct Trial<'a> {
    pub provider: &'a Provider,
    pub adjudicator: Address,
    pub token: Address,
}

#[derive(Deserialize)]
struct SimulatedBlock {
    calls: Vec<Simulated>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Simulated {
    status: U64,
    return_data: Bytes,
}

impl Simulated {
    fn amount(&self) -> Amount {
        abi::first_word(&self.return_data).map(Amount::from_word).unwrap_or_default()
    }
}

fn unfit<T>(reason: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::Reverted(reason.into()))
}

/// An account that nobody has the key to.
fn stranger(name: &str) -> Address {
    Address::from_word(keccak(format!("nitro token trial: {name}").as_bytes()))
}

impl Trial<'_> {
    async fn admit(&self) -> Result<Token, Fault> {
        if self.provider.code(self.token, At::Latest).await?.is_empty() {
            return unfit("there is no contract at its address");
        }
        let balance = self.try_call("balanceOf(address)", &[self.adjudicator.to_word()]).await?;
        if balance.is_none_or(|returned| returned.len() < 32) {
            return unfit("it is not an ERC-20 token: `balanceOf` fails");
        }
        self.pays_out().await?;
        if !self.delivers_to_a_stranger().await? {
            let token = self.token;
            tracing::warn!(%token, "could not check that this token delivers all that is sent");
        }
        // Both are optional in the standard.
        let symbol = self.try_call("symbol()", &[]).await?.unwrap_or_default();
        let decimals = self.try_call("decimals()", &[]).await?.unwrap_or_default();
        let decimals = abi::first_word(&decimals).map(Amount::from_word).unwrap_or_default();
        match u8::try_from(U256::from(decimals)) {
            Ok(decimals @ ..=MOST_DECIMALS) => {
                Ok(Token { address: self.token, symbol: symbol_of(self.token, &symbol), decimals })
            }
            _ => unfit(format!("it claims {decimals} decimals")),
        }
    }

    /// None if it reverts.
    async fn try_call(&self, signature: &str, words: &[Hash]) -> Result<Option<Bytes>, Fault> {
        let action = self.action(signature, words);
        match self.provider.call(self.adjudicator, &action, At::Latest).await {
            Err(Fault::Reverted(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    /// A payout calls `transfer` for every allocation, also an empty one, and decodes a `bool`.
    async fn pays_out(&self) -> Result<(), Fault> {
        let nothing = [stranger("payee").to_word(), Hash::ZERO];
        let fault = match self.try_call("transfer(address,uint256)", &nothing).await? {
            Some(returned) if returned.len() < 32 => "returns no value",
            Some(returned) if abi::first_word(&returned) <= Some(Amount::from(1).to_word()) => {
                return Ok(());
            }
            Some(_) => "returns no boolean",
            None => "reverts for an amount of zero",
        };
        unfit(format!("the adjudicator could not pay it out, as its `transfer` {fault}"))
    }

    /// Lends a stranger a balance, in a simulation, to try a deposit with. A node that deposits
    /// nothing itself is paid from the peer's deposit, so it must know too.
    async fn delivers_to_a_stranger(&self) -> Result<bool, Fault> {
        let holder = stranger("holder");
        let slots = balance_slots(holder);
        let balance = |index: usize| Amount::from((index as u64 + 1) << TRIAL_SHIFT);
        let lend = |indices: std::ops::Range<usize>| {
            let words = indices.map(|i| (slots[i].to_string(), json!(balance(i).to_word())));
            json!({self.token.to_string(): {"stateDiff": Value::Object(words.collect())}})
        };
        let question = [(holder, self.balance_of(holder))];
        let Some([shown]) = self.simulate(lend(0..slots.len()), question).await? else {
            return Ok(false);
        };
        match (0..slots.len()).find(|index| balance(*index) == shown.amount()) {
            Some(i) => self.round_trip(holder, balance(i), lend(i..i + 1)).await,
            None => Ok(false),
        }
    }

    /// Tries the deposit that `holder` is about to make: a token can start to charge at any time.
    pub(super) async fn delivers(&self, holder: Address, amount: Amount) -> Result<(), Fault> {
        self.round_trip(holder, amount, json!({})).await.map(drop)
    }

    /// Deposits and pays out. False if that could not be tried.
    async fn round_trip(
        &self,
        holder: Address,
        amount: Amount,
        lent: Value,
    ) -> Result<bool, Fault> {
        let (adjudicator, payee) = (self.adjudicator, stranger("payee"));
        let channel = ChannelId(keccak(&payee.0).0);
        let deposit =
            Call::Deposit { asset: self.token, channel, expected_held: Amount::ZERO, amount };
        let transfer = [payee.to_word(), amount.to_word()];
        let calls = [
            (holder, approve(self.token, adjudicator, Amount::ZERO)),
            (holder, approve(self.token, adjudicator, amount)),
            (holder, self.balance_of(adjudicator)),
            (holder, Action::call(adjudicator, abi::encode(&deposit))),
            (holder, self.balance_of(adjudicator)),
            (adjudicator, self.action("transfer(address,uint256)", &transfer)),
            (holder, self.balance_of(payee)),
        ];
        let Some([_, _, before, deposit, after, payout, paid]) = self.simulate(lent, calls).await?
        else {
            return Ok(false);
        };
        if deposit.status.is_zero() {
            return Ok(false);
        }
        let held = after.amount().saturating_sub(before.amount());
        if held >= amount && payout.status.is_zero() {
            return unfit("the adjudicator could not pay it out, as its `transfer` reverts");
        }
        match if held < amount { held } else { paid.amount() } {
            arrived if arrived < amount => {
                unfit(format!("it delivers less than was sent: {arrived} of {amount}"))
            }
            _ => Ok(true),
        }
    }

    /// Runs calls one after another. None if the provider lacks `eth_simulateV1`.
    async fn simulate<const N: usize>(
        &self,
        overrides: Value,
        calls: [(Address, Action); N],
    ) -> Result<Option<[Simulated; N]>, Fault> {
        let calls: Vec<_> = calls.iter().map(|(from, action)| action.to_json(*from)).collect();
        let blocks = json!({"blockStateCalls": [{"stateOverrides": overrides, "calls": calls}]});
        let params = [blocks, At::Latest.into()];
        match self.provider.request::<Vec<SimulatedBlock>>("eth_simulateV1", &params).await {
            Ok(mut blocks) => Ok(blocks.pop().and_then(|block| block.calls.try_into().ok())),
            Err(Fault::Throttled) => Err(Fault::Throttled),
            // Some refuse an unknown method with an HTTP status, which looks like an outage.
            Err(_) => self.provider.chain_id().await.map(|_| None),
        }
    }

    fn action(&self, signature: &str, words: &[Hash]) -> Action {
        Action::call(self.token, abi::words(signature, words))
    }

    fn balance_of(&self, owner: Address) -> Action {
        self.action("balanceOf(address)", &[owner.to_word()])
    }
}

pub(super) fn approve(token: Address, spender: Address, amount: Amount) -> Action {
    let words = [spender.to_word(), amount.to_word()];
    Action::call(token, abi::words("approve(address,uint256)", &words))
}

/// Where Solidity or Vyper would keep `owner`'s balance, for each likely place of the mapping.
fn balance_slots(owner: Address) -> Vec<Hash> {
    let mappings = (0..SLOTS_TRIED).map(|slot| Amount::from(slot).to_word());
    let key = owner.to_word().0;
    (mappings.chain(NAMESPACED_SLOT.parse().ok()))
        .flat_map(|mapping| [[key, mapping.0], [mapping.0, key]])
        .map(|words| keccak(words.as_flattened()))
        .collect()
}

/// From what `symbol()` returned: a `string`, or in older tokens a `bytes32`.
fn symbol_of(token: Address, returned: &[u8]) -> String {
    let text = abi::text(returned).unwrap_or_else(|| String::from_utf8_lossy(returned).into());
    // A leading digit would read as part of the amount in `25usdc`.
    let symbol: String = (text.chars().skip_while(|c| !c.is_ascii_alphabetic()))
        .filter(|c| c.is_ascii_alphanumeric() || ".-_".contains(*c) || is_currency_sign(*c))
        .take(LONGEST_SYMBOL)
        .collect();
    if symbol.is_empty() { format!("token-{}", const_hex::encode(&token.0[..4])) } else { symbol }
}

/// Letters outside ASCII stay out of a symbol, since many look just like one in it.
fn is_currency_sign(c: char) -> bool {
    matches!(c, '¢'..='¥' | '₠'..='₿')
}

#[cfg(test)]
mod tests {
    use ethers_core::abi::{Token::String as Text, encode};

    use super::*;

    #[test]
    fn a_symbol_is_plain_text_whatever_the_token_says() {
        let symbol = |returned: &[u8]| symbol_of(Address([0xab; 20]), returned);
        let of_string = |text: &str| symbol(&encode(&[Text(text.into())]));
        assert_eq!(of_string("USDC.e"), "USDC.e");
        assert_eq!(of_string("USD₮0"), "USD₮0");
        assert_eq!(of_string("USD\u{421}"), "USD", "a Cyrillic letter must not pass for C");
        assert_eq!(of_string("1INCH"), "INCH");
        assert_eq!(of_string("a\u{1b}[2J\r\n\u{202e}<b>"), "a2Jb");
        assert_eq!(of_string(&"x".repeat(1000)).len(), LONGEST_SYMBOL);
        assert_eq!(symbol(&[&b"MKR"[..], &[0; 29]].concat()), "MKR");
        assert_eq!(symbol(&[]), "token-abababab");
    }
}
