//! Records the sales that x402's `exact` scheme pays for. The runtime follows each authorization
//! on chain, and reports here what it finds.

use nitro_protocols::{Amount, Millis, keccak};

use super::{Purchase, Sales};
use crate::{
    api::{
        Collection, Delivery, Error, Sale, SaleKind, SaleStatus, Selling, Settlement,
        StoreAuthorization, Unsettled,
    },
    core::{
        env::Env,
        reply::{Fault, busy, check_length},
    },
};

/// How long another facilitator has to land an authorization before the node sends it too.
const OTHERS_TURN: Millis = 30_000;
/// An authorization is kept this long past its expiry, in case the node's clock is set back.
const KEPT_PAST_EXPIRY_SECONDS: u64 = 600;
const MAX_COLLECTIONS: usize = 100_000;

pub(crate) fn selling(env: &Env) -> Selling {
    // Signatures are deterministic, and nothing else that a node signs has this hash.
    let signature = env.ctx.signer.sign(keccak(b"nitro challenge key 1"));
    Selling {
        challenge_key: keccak(&signature.0),
        million_gas: env.ctx.prices.gas.map(|gas| gas.per_million),
        coin_prices: env.config.highest_coin_prices.clone().into_iter().collect(),
    }
}

fn unpaid_status(delivery: Delivery) -> SaleStatus {
    match delivery {
        Delivery::Undecided | Delivery::MaybeServed => SaleStatus::Held,
        Delivery::OnAnswer | Delivery::Promised => SaleStatus::Collecting,
        Delivery::Withheld | Delivery::MaybeRefunded => SaleStatus::Unpaid,
    }
}

impl Sales {
    /// After a restart: a seller that was waiting for the node's answer has not served its buyer.
    pub(super) fn withhold_unanswered(&mut self) {
        let unanswered =
            self.collections.iter().filter(|(_, it)| it.delivery == Delivery::OnAnswer);
        for (id, collection) in unanswered.map(|(id, it)| (id, it.clone())).collect::<Vec<_>>() {
            self.collections.set(id, Collection { delivery: Delivery::Withheld, ..collection });
        }
    }

    /// After a restore, refunds no open collection by itself: its buyer may have been served or
    /// refunded since the copy was made.
    pub(crate) fn forget_deliveries(&mut self) {
        for (sale_id, collection) in self.unsettled().collections {
            if collection.delivery.is_refundable() {
                let from = collection.authorization.from;
                tracing::warn!(
                    sale_id, %from,
                    "an x402 payment was undecided before the restore: if it arrives, it is kept"
                );
                let delivery = match collection.delivery {
                    Delivery::Undecided => Delivery::MaybeServed,
                    _ => Delivery::MaybeRefunded,
                };
                self.collections.set(sale_id, Collection { delivery, ..collection });
            }
        }
    }

    pub(crate) fn collection(&self, request_id: &str) -> Option<(u64, Collection)> {
        let id = *self.collected.get(request_id)?;
        Some((id, self.collections.get(id)?.clone()))
    }

    pub(crate) fn unsettled(&self) -> Unsettled {
        let open = self.collections.iter().filter(|(_, it)| !it.is_final);
        Unsettled {
            collections: open.map(|(id, it)| (id, it.clone())).collect(),
            repayments: self.repayments.iter().map(|(id, it)| (id, it.clone())).collect(),
        }
    }

    pub(crate) fn settle(&mut self, env: &mut Env, step: &Settlement) -> Result<Sale, Fault> {
        let unpaid = |sale: &mut Sale, status| {
            (sale.status, sale.amount) = (status, Amount::ZERO);
            (sale.transaction, sale.gas_spent) = (None, Amount::ZERO);
        };
        match *step {
            Settlement::Begin { ref params, block } => self.begin_collection(env, params, block),
            Settlement::Deliver { sale_id, delivery } => self.update(env, sale_id, |sale, it| {
                if matches!(
                    it.delivery,
                    Delivery::Undecided | Delivery::MaybeServed | Delivery::OnAnswer
                ) {
                    it.delivery = delivery;
                }
                if sale.status == SaleStatus::Held {
                    sale.status = SaleStatus::Collecting;
                }
            }),
            Settlement::Paid { sale_id, transaction, gas_spent, is_final } => {
                self.update(env, sale_id, |sale, it| {
                    sale.amount = it.authorization.value.saturating_sub(sale.refunded);
                    (sale.status, sale.transaction) = (SaleStatus::Paid, Some(transaction));
                    (sale.gas_spent, it.is_final) = (gas_spent, is_final);
                })
            }
            Settlement::Pending { sale_id } => self.update(env, sale_id, |sale, it| {
                unpaid(sale, unpaid_status(it.delivery));
            }),
            Settlement::Void { sale_id } => self.update(env, sale_id, |sale, it| {
                unpaid(sale, SaleStatus::Unpaid);
                it.is_final = true;
            }),
            Settlement::Withhold { sale_id } => self.update(env, sale_id, |sale, it| {
                if sale.status != SaleStatus::Paid {
                    (sale.status, it.delivery) = (SaleStatus::Unpaid, Delivery::Withheld);
                }
            }),
            Settlement::Repaid { sale_id, has_left } => {
                self.end_repayment(env, sale_id, has_left)?;
                self.get(env, sale_id)
            }
        }
    }

    fn begin_collection(
        &mut self,
        env: &mut Env,
        params: &StoreAuthorization,
        block: u64,
    ) -> Result<Sale, Fault> {
        check_length("a hold", &params.hold)?;
        let authorization = params.authorization.clone();
        let (request_id, hold) = (authorization.request_id(), keccak(params.hold.as_bytes()));
        match self.collection(&request_id) {
            Some((id, earlier)) if earlier.hold == hold => return self.get(env, id),
            Some(_) => return Err(Error::authorization_used().into()),
            None if self.collections.len() >= MAX_COLLECTIONS => {
                let message = "too many x402 authorizations have yet to expire";
                return Err(busy(message, MAX_COLLECTIONS).into());
            }
            None => {}
        }
        let purchase = Purchase {
            request_id: &request_id,
            payer: authorization.from,
            asset: authorization.asset,
            method: params.method.as_deref(),
            path: params.path.as_deref(),
        };
        let record = self.begin(env.ctx.now, SaleKind::Exact, &purchase);
        let wait = if params.by_others == Some(true) { OTHERS_TURN } else { 0 };
        let (sale, send_after) = (record.sale.clone(), env.ctx.now.saturating_add(wait));
        let collection = Collection {
            authorization,
            hold,
            block,
            send_after,
            delivery: Delivery::Undecided,
            is_final: false,
        };
        self.collections.set(sale.sale_id, collection);
        self.collected.insert(request_id, sale.sale_id);
        self.save(env, record);
        Ok(sale)
    }

    /// Changes a sale and its collection, unless that is final.
    fn update(
        &mut self,
        env: &mut Env,
        id: u64,
        change: impl FnOnce(&mut Sale, &mut Collection),
    ) -> Result<Sale, Fault> {
        let old = self.require(env.store(), id)?;
        let Some(mut collection) = self.collections.get(id).filter(|it| !it.is_final).cloned()
        else {
            return Ok(old.sale);
        };
        let mut new = old.clone();
        change(&mut new.sale, &mut collection);
        self.collections.set(id, collection);
        if new != old {
            env.books.note_sale(&new.sale, self.takings(&old.sale), self.takings(&new.sale));
            self.save(env, new.clone());
        }
        Ok(new.sale)
    }

    pub(super) fn forget_collections(&mut self, now: Millis) {
        let cutoff = (now / 1000).saturating_sub(KEPT_PAST_EXPIRY_SECONDS);
        let is_over = |it: &Collection| it.is_final && it.authorization.valid_before < cutoff;
        let over = self.collections.iter().filter(|(_, it)| is_over(it)).map(|(id, _)| id);
        for id in over.collect::<Vec<_>>() {
            let forgotten = self.collections.remove(id);
            forgotten.map(|it| self.collected.remove(&it.authorization.request_id()));
        }
    }
}
