//! The node as an x402 facilitator for a seller's own server: `/x402/supported`, `/x402/verify` and
//! `/x402/settle`, for the schemes `exact` and `nitro`. It holds no state, and collects only for the
//! node's own address.

use serde::Deserialize;

use super::{fault::Fault, prelude::*};
use crate::scheme::{
    self, MAX_HUBS, Standing,
    x402::{self, EXACT, ExactPayload, Refusal, Requirements},
};

/// The challenge id in the text that a `nitro` payer signs. An x402 client is not told which site it
/// is paying, so this names one that cannot exist, and no paywall accepts the signature.
const CHALLENGE_ID: &str = "x402@x402.invalid";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    payment_payload: Value,
    payment_requirements: Requirements,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NitroPayload {
    channel_id: ChannelId,
    voucher: SignedTotal,
    request_id: String,
    limit: Amount,
    issued_at: Timestamp,
    signature: Signature,
    seller: SellersPart,
}

/// What the seller's server adds to the payload, from the request that it has received.
#[derive(Deserialize)]
struct SellersPart {
    phase: String,
    method: String,
    /// The path and query.
    target: String,
    hold: String,
}

enum Failure {
    Refused(Refusal, Option<Standing>),
    /// The node could not judge the payment.
    Node(CallError),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal, None)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Refusal::of(&error).map_or(Self::Node(error), Self::from)
    }
}

pub(super) struct Facilitator<'a> {
    pub(super) engine: &'a Handle,
    pub(super) info: Info,
}

fn read(body: &[u8]) -> Result<Body, Fault> {
    let unread = |error| Fault::Invalid(format!("the body is no x402 version 2 request: {error}"));
    serde_json::from_slice(body).map_err(|error| unread(clip(&error.to_string()).to_owned()))
}

fn random_hold() -> String {
    Hash(rand::random()).to_string()
}

impl Facilitator<'_> {
    pub(super) async fn supported(&self) -> Result<Value, Fault> {
        let Info { address, chain_id, contracts, tokens, .. } = &self.info;
        let open = List::new().status(ChannelStatus::Open).limit(MAX_HUBS);
        let ledgers = self.engine.list_ledger_channels(open).await?.items;
        let hubs: Vec<_> = ledgers.iter().map(|ledger| ledger.counterparty).collect();
        let extra = json!({"payee": address, "adjudicator": contracts.adjudicator, "hubs": hubs, "tokens": tokens});
        let kind = |scheme, extra| json!({"x402Version": x402::VERSION, "scheme": scheme, "network": x402::network(*chain_id), "extra": extra});
        let mut kinds = vec![kind(scheme::METHOD, extra)];
        if !self.engine.get_seller_terms().await?.exact.is_empty() {
            kinds.push(kind(EXACT, json!({})));
        }
        Ok(json!({"kinds": kinds, "extensions": [], "signers": {}}))
    }

    pub(super) async fn verify(&self, body: &[u8]) -> Result<Value, Fault> {
        let Body { payment_payload: payment, payment_requirements: required } = read(body)?;
        let verified = async {
            self.check(&required, &[EXACT])?;
            let authorization = x402::payload::<ExactPayload>(&payment)?.meeting(&required)?;
            let (payer, hold) = (authorization.from, random_hold());
            let reserve = ReserveAuthorization::new(authorization, hold.clone());
            let Reservation { request_id, .. } = self.engine.reserve_authorization(reserve).await?;
            // Nothing ties this call to the later `settle`, which is what succeeds only once.
            self.engine.release_authorization(ReleaseAuthorization::new(request_id, hold)).await?;
            Ok(json!({"isValid": true, "payer": payer}))
        };
        match verified.await {
            Ok(answer) => Ok(answer),
            Err(Failure::Refused(Refusal { reason, message }, _)) => {
                Ok(json!({"isValid": false, "invalidReason": reason, "invalidMessage": message}))
            }
            Err(Failure::Node(error)) => Err(error.into()),
        }
    }

    pub(super) async fn settle(&self, body: &[u8]) -> Result<Value, Fault> {
        let Body { payment_payload: payment, payment_requirements: required } = read(body)?;
        let settled = async {
            self.check(&required, &[EXACT, scheme::METHOD])?;
            match required.scheme == EXACT {
                true => self.settle_exact(&payment, &required).await,
                false => self.settle_nitro(x402::payload(&payment)?, &required).await,
            }
        };
        match settled.await {
            Ok(answer) => Ok(answer),
            Err(Failure::Refused(Refusal { reason, message }, standing)) => Ok(json!({
                "success": false,
                "errorReason": reason,
                "errorMessage": message,
                "transaction": "",
                "network": required.network,
                "extra": standing,
            })),
            Err(Failure::Node(error)) => Err(error.into()),
        }
    }

    fn check(&self, required: &Requirements, schemes: &[&str]) -> Result<(), Refusal> {
        let (network, address) = (x402::network(self.info.chain_id), self.info.address);
        let (reason, message) = if !schemes.contains(&required.scheme.as_str()) {
            ("unsupported_scheme", format!("this call takes only {}", schemes.join(" and ")))
        } else if required.network != network {
            ("invalid_network", format!("this node is on {network}"))
        } else if required.pay_to != address {
            (
                "invalid_payment_requirements",
                format!("payTo must be this node's address, {address}"),
            )
        } else {
            return Ok(());
        };
        Err(Refusal { reason, message })
    }

    async fn settle_exact(
        &self,
        payment: &Value,
        required: &Requirements,
    ) -> Result<Value, Failure> {
        let authorization = x402::payload::<ExactPayload>(payment)?.meeting(required)?;
        let stored = self
            .engine
            .store_authorization(StoreAuthorization::new(authorization.clone(), random_hold()))
            .await?;
        let sale = self.engine.collect_if_answered(stored.sale_id).await?;
        if sale.status == SaleStatus::Unpaid {
            return Err(Refusal::unpaid().into());
        }
        Ok(x402::settled(&authorization, Some(&sale), required))
    }

    /// States a final cost, or the whole charge if the handler asks for more than that.
    async fn finish(&self, mut finish: FinishCharge) -> Result<Credit, CallError> {
        let refusal = match self.engine.finish_charge(finish.clone()).await {
            Err(error) if error.kind == ErrorKind::InvalidParams => error,
            finished => return finished,
        };
        let charged = refusal.data.get("amount").and_then(|it| it.as_str()?.parse().ok());
        finish.amount = charged.filter(|charged| *charged < finish.amount).ok_or(refusal)?;
        self.engine.finish_charge(finish).await
    }

    /// Charges the most before the handler runs, and afterwards what the handler says it cost.
    async fn settle_nitro(
        &self,
        payload: NitroPayload,
        required: &Requirements,
    ) -> Result<Value, Failure> {
        let NitroPayload { channel_id, voucher, request_id, limit, issued_at, signature, seller } =
            payload;
        let SellersPart { phase, method, target, hold } = seller;
        let charged = if phase == "before-handler" {
            let text = scheme::request_text(CHALLENGE_ID, &method, &target, None, None);
            let charge = Charge::new(channel_id, request_id.clone(), required.amount)
                .asset(required.asset)
                .voucher(voucher)
                .proof(Proof::new(text, limit, issued_at, signature))
                .hold(hold)
                .up_to(true)
                .method(method)
                .path(target.split('?').next().unwrap_or_default());
            self.engine.charge(charge).await
        } else {
            let finish = FinishCharge::new(channel_id, request_id.clone(), hold, required.amount);
            match self.finish(finish).await {
                // The channel has closed and paid the whole charge, so the response must be served.
                Err(error) if error.kind == ErrorKind::WrongStatus => {
                    return Ok(
                        json!({"success": true, "transaction": request_id, "network": required.network}),
                    );
                }
                finished => finished,
            }
        };
        let credit = charged.map_err(|error| match error.kind {
            ErrorKind::Busy
            | ErrorKind::ChainBehind
            | ErrorKind::ShuttingDown
            | ErrorKind::Unauthorized => Failure::Node(error),
            _ => {
                let standing = Standing::after(channel_id, &error);
                Failure::Refused(
                    Refusal { reason: "invalid_nitro_payment", message: error.message },
                    standing,
                )
            }
        })?;
        Ok(json!({
            "success": true,
            "transaction": request_id,
            "network": required.network,
            "payer": credit.payer,
            "amount": credit.amount,
        }))
    }
}
