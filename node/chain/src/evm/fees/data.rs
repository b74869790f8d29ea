//! What a rollup charges for publishing a transaction on Ethereum.

use ethers_core::{
    abi::{Token, encode},
    utils::id,
};
use nitro_protocols::{Address, Amount, Hash, keccak};

use super::{cost, divide};
use crate::{
    chains::DataFee,
    evm::{
        abi,
        eth::{Action, At},
        provider::{Fault, Provider},
    },
};

/// 0x420000000000000000000000000000000000000F.
const GAS_PRICE_ORACLE: Address = system_contract(0x42, 0x0f);
/// 0x000000000000000000000000000000000000006C.
const ARB_GAS_INFO: Address = system_contract(0x00, 0x6c);
/// More than a transaction's fields take, apart from its calldata.
const ENVELOPE_BYTES: usize = 128;
const SAMPLE_BYTES: usize = 1024;
/// The OP Stack's operator fee grows with the gas. Few of the node's transactions take more.
const OPERATOR_FEE_GAS: u64 = 1_000_000;

/// In wei, for data that does not compress. The node's own data does, and so costs less.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct DataPrice {
    per_transaction: Amount,
    per_byte: Amount,
}

impl DataPrice {
    pub(super) async fn read(provider: &Provider, kind: DataFee, at: At) -> Result<Self, Fault> {
        match kind {
            DataFee::None => Ok(Self::default()),
            DataFee::OpStack => {
                let gas = [Amount::from(OPERATOR_FEE_GAS).to_word()];
                let operator_fee = abi::words("getOperatorFee(uint256)", &gas);
                let ([empty], [sample], [operator]) = tokio::try_join!(
                    ask(provider, GAS_PRICE_ORACLE, get_l1_fee(ENVELOPE_BYTES), at),
                    ask(provider, GAS_PRICE_ORACLE, get_l1_fee(ENVELOPE_BYTES + SAMPLE_BYTES), at),
                    ask(provider, GAS_PRICE_ORACLE, operator_fee, at),
                )?;
                let per_byte = divide(sample.saturating_sub(empty), SAMPLE_BYTES as u64);
                Ok(Self { per_transaction: empty.saturating_add(operator), per_byte })
            }
            DataFee::Arbitrum => {
                let call = abi::words("getPricesInWei()", &[]);
                let [per_transaction, per_byte] = ask(provider, ARB_GAS_INFO, call, at).await?;
                Ok(Self { per_transaction, per_byte })
            }
        }
    }

    pub(super) fn of(self, transactions: u64, bytes: u64) -> Amount {
        cost(transactions, self.per_transaction).saturating_add(cost(bytes, self.per_byte))
    }
}

/// The first numbers that a call returns. A chain without the function charges no such fee.
async fn ask<const N: usize>(
    provider: &Provider,
    contract: Address,
    data: Vec<u8>,
    at: At,
) -> Result<[Amount; N], Fault> {
    let returned = match provider.call(Address::ZERO, &Action::call(contract, data), at).await {
        Err(Fault::Reverted(_)) => Default::default(),
        returned => returned?,
    };
    let word = |index: usize| returned.get(32 * index..).and_then(abi::first_word);
    Ok(std::array::from_fn(|index| Amount::from_word(word(index).unwrap_or(Hash::ZERO))))
}

/// The call that prices a transaction of this many bytes that do not compress.
fn get_l1_fee(bytes: usize) -> Vec<u8> {
    let noise = (0u64..).flat_map(|block| keccak(&block.to_be_bytes()).0).take(bytes).collect();
    [&id("getL1Fee(bytes)")[..], &encode(&[Token::Bytes(noise)])].concat()
}

const fn system_contract(first: u8, last: u8) -> Address {
    let mut bytes = [0; 20];
    (bytes[0], bytes[19]) = (first, last);
    Address(bytes)
}
