//! The account that pays for gas.

use ethers_core::types::{
    Eip1559TransactionRequest, TransactionRequest, transaction::eip2718::TypedTransaction,
};
use ethers_signers::LocalWallet;
use futures::future::join_all;
use nitro_protocols::{Address, Signer, keccak};

use super::{
    eth::{Action, Header},
    fees::Fees,
    provider::{Fault, Provider},
};

#[derive(Clone)]
pub(super) struct Account {
    signer: Signer,
    chain_id: u64,
}

impl Account {
    pub(super) fn new(signer: Signer, chain_id: u64) -> Self {
        Self { signer, chain_id }
    }

    pub(super) fn address(&self) -> Address {
        self.signer.address()
    }

    /// Whether it has delegated to a contract under EIP-7702. Mempools then hold only one of its
    /// transactions at a time.
    pub(super) async fn is_delegated(&self, provider: &Provider, head: &Header) -> bool {
        let code = provider.code(self.address(), head.at()).await;
        code.is_ok_and(|code| code.starts_with(&[0xef, 0x01, 0x00]))
    }

    /// The raw transaction. The same arguments give the same bytes.
    pub(super) fn sign(
        &self,
        action: &Action,
        nonce: u64,
        gas: u64,
        fees: Fees,
        head: &Header,
    ) -> Result<Vec<u8>, Fault> {
        let mut transaction: TypedTransaction = if head.base_fee_per_gas.is_some() {
            let request = Eip1559TransactionRequest::new().max_fee_per_gas(fees.max);
            request.max_priority_fee_per_gas(fees.tip).into()
        } else {
            TransactionRequest::new().gas_price(fees.max).into()
        };
        transaction.set_chain_id(self.chain_id).set_nonce(nonce).set_gas(gas);
        transaction.set_value(action.value).set_data(action.data.clone().into());
        if let Some(to) = action.to {
            transaction.set_to(ethers_core::types::Address::from(to.0));
        }
        let signature = LocalWallet::from_bytes(&*self.signer.secret())
            .and_then(|wallet| wallet.sign_transaction_sync(&transaction))
            .map_err(|_| Fault::Refused("the key cannot sign a transaction".into()))?;
        Ok(transaction.rlp_signed(&signature).to_vec())
    }
}

/// No provider is known to have taken a transaction, and one has refused it.
pub(super) struct Declined {
    pub refusal: Fault,
    /// Another provider gave no verdict, so its mempool may hold the transaction.
    pub may_be_pooled: bool,
}

/// Hands a signed transaction to every working provider, since one may accept it and then lose it.
pub(super) async fn hand_over(provider: &Provider, raw: &[u8]) -> Result<Option<Declined>, Fault> {
    let providers = provider.each();
    let answers = join_all(providers.iter().map(|it| it.broadcast(raw))).await;
    if answers.iter().any(Result::is_ok) {
        return Ok(None);
    }
    let (mut refusal, mut outage) = (None, None);
    for (provider, fault) in providers.iter().zip(answers.into_iter().filter_map(Result::err)) {
        if fault.is_outage() {
            outage = outage.or(Some(fault));
        } else if is_taken(provider, raw, &fault).await {
            return Ok(None);
        } else {
            refusal = refusal.or(Some(fault));
        }
    }
    match refusal {
        Some(refusal) => Ok(Some(Declined { refusal, may_be_pooled: outage.is_some() })),
        None => Err(outage.unwrap_or(Fault::Throttled)),
    }
}

async fn is_taken(provider: &Provider, raw: &[u8], refusal: &Fault) -> bool {
    // In the words of geth, reth, Erigon, Nethermind, Besu and anvil, it has the transaction, or
    // the nonce is used and the next block shows by what. Any other provider is asked.
    let words = refusal.to_string().to_lowercase().replace([' ', '_'], "");
    let phrases =
        ["alreadyknown", "alreadyimported", "knowntransaction", "noncetoolow", "oldnonce"];
    phrases.iter().any(|phrase| words.contains(phrase)) || provider.knows(keccak(raw)).await
}
