//! EIP-3009's `TransferWithAuthorization`: a token transfer that its payer signs and anyone can send.

use crate::{
    amount::Amount,
    crypto::Signer,
    ids::{Address, Hash, Signature, keccak},
};

const DOMAIN: &[u8] =
    b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)";
const TRANSFER: &[u8] = b"TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)";

/// A transfer that is valid from now on.
#[derive(Debug)]
pub struct TokenTransfer<'a> {
    pub chain_id: u64,
    pub token: Address,
    /// The name and the version in the token's EIP-712 domain.
    pub name: &'a str,
    pub version: &'a str,
    pub to: Address,
    pub value: Amount,
    /// In Unix seconds.
    pub valid_before: u64,
    pub nonce: Hash,
}

fn hash(words: &[Hash]) -> Hash {
    keccak(&words.iter().flat_map(|word| word.0).collect::<Vec<_>>())
}

impl TokenTransfer<'_> {
    pub fn sign(&self, payer: &Signer) -> Signature {
        let [chain, after, before] =
            [self.chain_id, 0, self.valid_before].map(|number| Amount::from(number).to_word());
        let [name, version] = [self.name, self.version].map(|text| keccak(text.as_bytes()));
        let [token, from, to] = [self.token, payer.address(), self.to].map(|it| it.to_word());
        payer.sign_typed(
            hash(&[keccak(DOMAIN), name, version, chain, token]),
            hash(&[keccak(TRANSFER), from, to, self.value.to_word(), after, before, self.nonce]),
        )
    }
}
