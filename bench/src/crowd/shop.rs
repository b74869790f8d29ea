//! The seller of the crowd and its customers. A purchase is `nitro_authorize` at the buyer and
//! `nitro_charge` at the seller, as with a paywall, but without HTTP between them.

use nitro_chain::sim::SharedChain;
use nitro_engine::Config;
use nitro_rpc::scheme::{self, Challenge, Credential, Details, Price, Terms, buyer::Buyer};

use super::member::Member;
use crate::prelude::*;

/// Of one request, in wei.
pub(super) const PRICE: u64 = 1000;
/// What the hub charges for a channel.
pub(super) const FEE: u64 = 100;
/// What each buyer puts into its ledger.
pub(super) const DEPOSIT: u64 = 100_000 * PRICE;
const REALM: &str = "shop.invalid";
/// As many as `nitro fetch` makes.
const ATTEMPTS: usize = 4;

pub(super) struct Shop {
    pub(super) chain: SharedChain,
    pub(super) hub: Member,
    pub(super) seller: Member,
    /// The requests that have been charged.
    pub(super) served: Cell<u64>,
}

pub(super) struct Customer {
    pub(super) node: Member,
    pub(super) ledger: ChannelId,
    pub(super) requests: Cell<u64>,
    buyer: Buyer,
}

impl Shop {
    /// A new node with a ledger to the hub. Like most buyers, it accepts no connections.
    pub(super) async fn customer(&self) -> Result<Customer> {
        let node = Member::start(&self.chain, Config::new(self.chain.network()), false).await?;
        let ledger = CreateLedgerChannel::new(self.hub.info.address, DEPOSIT.into());
        let ledger = node.join(&self.hub, ledger).await?;
        let buyer = Buyer::new((*node).clone(), Arc::default());
        Ok(Customer { node, ledger, requests: 0.into(), buyer })
    }

    /// Buys one request, on a new channel of `size` if it needs one. The budget allows one price,
    /// and a fee only for the customer's first channel.
    pub(super) async fn sell(&self, customer: &Customer, size: u64) -> Result<()> {
        let fee = if customer.requests.get() == 0 { FEE } else { 0 };
        let url = format!("https://{REALM}/");
        let mut ask = Authorize::new(self.challenge(None), "GET".into(), url, PRICE.into());
        ask.deposit = Some(size.into());
        let mut left = Amount::from(PRICE + fee);
        for _ in 0..ATTEMPTS {
            (ask.max_pay, ask.budget) = (Some(left.min(PRICE.into())), Some(left));
            let paid = customer.buyer.authorize(&customer.node.info, ask.clone()).await?;
            left = left.saturating_add(paid.voided);
            left = left.saturating_sub(paid.added).saturating_sub(paid.fee);
            match self.seller.charge(charge(&paid)?).await {
                Ok(_) => {
                    customer.requests.set(customer.requests.get() + 1);
                    self.served.set(self.served.get() + 1);
                    return Ok(());
                }
                Err(error) if error.kind == ErrorKind::WrongStatus => {
                    ask.challenge = self.challenge(Some(paid.channel_id));
                    ask.replaces = Some(paid.authorization);
                }
                Err(error) => return Err(error.into()),
            }
        }
        bail!("the seller refused a request {ATTEMPTS} times")
    }

    /// The header of a 402, which may say that a channel has closed.
    fn challenge(&self, closed: Option<ChannelId>) -> String {
        let seller = &self.seller.info;
        let details = Details {
            adjudicator: seller.contracts.adjudicator,
            chain_id: seller.chain_id,
            channel_id: closed,
            closed: closed.is_some(),
            hubs: vec![self.hub.info.address],
            ..Details::default()
        };
        let price = Price { per_request: PRICE.into(), ..Price::default() };
        let (terms, now) = (Terms::new(price, seller.address, details), Timestamp::now());
        let challenge = Challenge::new(REALM, &terms, now, Timestamp(now.0 + 300_000));
        Challenge { id: challenge.id_from(&[0]), ..challenge }.header()
    }
}

fn charge(paid: &Authorized) -> Result<Charge> {
    let token = Credential::token(paid.authorization.as_bytes()).context("no credential")?;
    let Credential { challenge, payload, .. } =
        scheme::decode(token).map_err(anyhow::Error::msg)?;
    let issued_at = challenge.issued_at().map_err(anyhow::Error::msg)?;
    let text = scheme::request_text(&challenge.id, "GET", "/", None, None);
    Ok(Charge::new(payload.channel_id, payload.request_id, PRICE.into())
        .voucher(payload.voucher)
        .proof(Proof::new(text, payload.limit, issued_at, payload.signature)))
}
