//! A seller with no ledger, and an x402 buyer who has only a key and some tokens.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nitro_protocols::keccak;
use nitro_rpc::scheme::x402;
use serde_json::{Value, json};

use crate::{
    harness::*,
    paywall::{
        market::Paywall,
        web::{Answer, Browser, Server},
    },
};

pub const PRICE: i128 = 10_000;
pub const PRICES: [&str; 2] = ["--price", "/*=0.01usdc"];

pub struct Shop {
    pub net: Net,
    pub usdc: Address,
    pub seller: Node,
    pub buyer: Address,
    pub browser: Browser,
    nonces: AtomicU64,
    funds: i128,
}

impl Shop {
    /// The buyer can afford `purchases`.
    pub async fn open(purchases: u64, flags: &[&str]) -> Self {
        let net = Net::start().await;
        let usdc = net.token().await;
        let (seller, buyer) =
            (net.node("seller", flags).await, nitro_chain::tools::Anvil::key(3).address());
        net.anvil.mint(usdc, buyer, (purchases * PRICE as u64).into()).await.unwrap();
        let funds = i128::from(purchases) * PRICE;
        Self { net, usdc, seller, buyer, browser: Browser::new(), nonces: 0.into(), funds }
    }

    pub async fn paywall(&self, upstream: &Server, flags: &[&str]) -> Paywall {
        Paywall::start(&self.seller, upstream, &[&PRICES[..], flags].concat()).await
    }

    /// The buyer's next payment of `PRICE` to the seller.
    pub async fn payment(&self) -> Value {
        self.signed(json!({})).await
    }

    /// The same, with these fields of the authorization replaced.
    pub async fn signed(&self, changes: Value) -> Value {
        let mut message = json!({
            "from": self.buyer,
            "to": self.seller.address,
            "value": PRICE.to_string(),
            "validAfter": "0",
            "validBefore": (Timestamp::now().0 / 1000 + 600).to_string(),
            "nonce": Amount::from(self.nonces.fetch_add(1, Relaxed)).to_word(),
        });
        changes.as_object().unwrap().iter().for_each(|(name, value)| message[name] = value.clone());
        let fields = |list: &str| -> Value {
            let pairs = list.split(',').map(|field| field.split_once(' ').unwrap());
            pairs.map(|(kind, name)| json!({"type": kind, "name": name})).collect()
        };
        let typed = json!({
            "types": {
                "EIP712Domain": fields("string name,string version,uint256 chainId,address verifyingContract"),
                "TransferWithAuthorization":
                    fields("address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce"),
            },
            "primaryType": "TransferWithAuthorization",
            "domain": {"name": "Test Dollar", "version": "2", "chainId": 31337, "verifyingContract": self.usdc},
            "message": message,
        });
        let signature: String = self
            .net
            .anvil
            .request("eth_signTypedData_v4", json!([self.buyer, typed]))
            .await
            .unwrap();
        json!({"x402Version": 2, "payload": {"authorization": message, "signature": signature}})
    }

    pub async fn buy(&self, url: &str, payment: &Value) -> Answer {
        let header = x402::encode(payment);
        self.browser.send("GET", url, &[("payment-signature", &header)], "").await.unwrap()
    }

    /// Takes a payment to the chain from another account, as a facilitator would.
    pub async fn submit(&self, payment: &Value) {
        let Value::Object(payload) = &payment["payload"] else { panic!("{payment}") };
        let word = |name: &str| {
            payload["authorization"][name].as_str().unwrap().parse::<Amount>().unwrap().to_word().0
        };
        let Signature(signature) = payload["signature"].as_str().unwrap().parse().unwrap();
        let function = "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,uint8,bytes32,bytes32)";
        let words = ["from", "to", "value", "validAfter", "validBefore", "nonce"].map(word);
        let v = Amount::from(u64::from(signature[64])).to_word().0;
        let data =
            [&keccak(function.as_bytes()).0[..4], words.as_flattened(), &v, &signature[..64]]
                .concat();
        let sender = nitro_chain::tools::Anvil::key(4).address();
        self.net.anvil.send(sender, self.usdc, Amount::ZERO, &data).await.unwrap();
    }

    pub async fn spent(&self) -> i128 {
        self.funds - int(self.net.anvil.balance(self.usdc, self.buyer).await.unwrap())
    }

    pub async fn until_sales(&self, statuses: &[SaleStatus]) -> Vec<Sale> {
        let read = async || self.seller.list_sales(ListSales::new()).await.unwrap().items;
        until("the sales", read, |all| all.iter().map(|it| &it.status).eq(statuses)).await
    }

    /// Holds that the sales add up to what the chain has paid the seller.
    pub async fn check_books(&self) {
        let sales = self.seller.list_sales(ListSales::new()).await.unwrap().items;
        assert_eq!(
            sales.iter().map(|it| int(it.amount)).sum::<i128>(),
            self.net.gain(&self.seller, self.usdc).await
        );
    }
}

/// The JSON in one of x402's headers.
pub fn decoded(answer: &Answer, header: &str) -> Value {
    x402::decode(answer.header(header).as_bytes()).unwrap()
}
