//! go-nitro's methods, each translated to calls on the engine.

use nitro_engine::go_nitro::wire::Bare;
use nitro_protocols::Hash;
use subtle::ConstantTimeEq;

use super::{
    Api,
    request::{Answer, Failure, Object, answer},
    shapes,
};
use crate::server::prelude::*;

/// The most ledgers kept in [`Api::mistaken`].
const MAX_MISTAKEN: usize = 1024;
/// go-nitro's lists have no pages, so ours are read whole, this many items at a time.
const PAGE: usize = 1000;

impl Api {
    pub(super) async fn call(&self, method: &str, token: &str, payload: &Object) -> Answer {
        // Nothing runs until it is awaited, so an unknown method is named before the token is.
        let work: futures::future::BoxFuture<'_, Answer> = match method {
            "get_auth_token" => return answer(&self.token),
            "get_address" => return answer(self.me),
            "version" => return answer(concat!("nitro-rs ", env!("CARGO_PKG_VERSION"))),
            "create_ledger_channel" => Box::pin(self.create_ledger(payload)),
            "create_payment_channel" => Box::pin(self.create_payment(payload)),
            "close_ledger_channel" => Box::pin(self.close(payload, ObjectiveKind::DirectDefund)),
            "close_payment_channel" => Box::pin(self.close(payload, ObjectiveKind::VirtualDefund)),
            "pay" => Box::pin(self.pay(payload)),
            "create_voucher" => Box::pin(self.create_voucher(payload)),
            "receive_voucher" => Box::pin(self.receive_voucher(payload)),
            "get_ledger_channel" => Box::pin(self.get_ledger(payload)),
            "get_payment_channel" => Box::pin(self.get_payment(payload)),
            "get_all_ledger_channels" => Box::pin(self.all_ledgers()),
            "get_payment_channels_by_ledger" => Box::pin(self.payments_by_ledger(payload)),
            _ => return Err(Failure::NoMethod),
        };
        let is_ours = bool::from(token.as_bytes().ct_eq(self.token.as_bytes()));
        if is_ours { work.await } else { Err(Failure::WrongToken) }
    }

    async fn create_ledger(&self, payload: &Object) -> Answer {
        let Opening { peer, asset, amounts: [mine, theirs], duration } = self.opening(payload)?;
        let mut params = CreateLedgerChannel::new(peer, mine).their_amount(theirs).asset(asset);
        params.challenge_duration = duration;
        started(ObjectiveKind::DirectFund, self.engine.create_ledger_channel(params).await?)
    }

    /// The payee starts at zero, whatever the outcome gives it.
    async fn create_payment(&self, payload: &Object) -> Answer {
        let Opening { peer, asset, amounts: [mine, _], duration } = self.opening(payload)?;
        let hubs: Vec<Address> = payload.get("Intermediaries")?.unwrap_or_default();
        let mut params = CreatePaymentChannel::new(peer, mine).intermediaries(hubs).asset(asset);
        params.challenge_duration = duration;
        started(ObjectiveKind::VirtualFund, self.engine.create_payment_channel(params).await?)
    }

    /// Reads a request to open a channel. Its nonce and app are ignored, as they are by go-nitro.
    fn opening(&self, payload: &Object) -> Result<Opening, Failure> {
        let invalid = |cause: &str| Failure::InvalidParams(cause.into());
        let peer: Address = payload.need("CounterParty")?;
        let [outcome] = &payload.need::<Vec<Object>>("Outcome")?[..] else {
            return Err(invalid("an outcome has exactly one asset"));
        };
        let mut amounts = [None; 2];
        for allocation in outcome.need::<Vec<Object>>("Allocations")? {
            let text: String = allocation.need("Destination")?;
            let word = text.parse().map(Address::to_word).or_else(|_| text.parse::<Hash>()).ok();
            let side = [self.me, peer].iter().position(|party| Some(party.to_word()) == word);
            let Bare(amount) = allocation.need("Amount")?;
            if side.is_none_or(|side| amounts[side].replace(amount).is_some()) {
                return Err(invalid("an outcome pays this node and the counterparty, once each"));
            }
        }
        Ok(Opening {
            peer,
            asset: outcome.get("Asset")?.unwrap_or_default(),
            amounts: amounts.map(Option::unwrap_or_default),
            duration: payload.get("ChallengeDuration")?.filter(|seconds| *seconds > 0).map(Seconds),
        })
    }

    async fn close(&self, payload: &Object, kind: ObjectiveKind) -> Answer {
        let params = CloseChannel::new(channel(payload, "ChannelId")?);
        let started = match kind {
            ObjectiveKind::DirectDefund => self.engine.close_ledger_channel(params).await?,
            _ => self.engine.close_payment_channel(params).await?,
        };
        answer(shapes::objective_id(kind, started.channel_id))
    }

    async fn pay(&self, payload: &Object) -> Answer {
        let (channel, amount) = (channel(payload, "Channel")?, payload.need::<Bare>("Amount")?);
        self.engine.pay(Pay::new(channel).amount(amount.0)).await?;
        answer(shapes::Payment { amount, channel })
    }

    async fn create_voucher(&self, payload: &Object) -> Answer {
        let (channel, Bare(amount)) = (channel(payload, "Channel")?, payload.need("Amount")?);
        let Voucher { channel_id, total, signature, .. } =
            self.engine.create_voucher(CreateVoucher::new(channel, amount)).await?;
        answer(shapes::Voucher { channel_id, amount: Bare(total), signature })
    }

    async fn receive_voucher(&self, payload: &Object) -> Answer {
        let (channel, Bare(total)) = (channel(payload, "ChannelId")?, payload.need("Amount")?);
        let voucher = ReceiveVoucher::new(channel, total, payload.need("Signature")?);
        let Received { total, delta, .. } = self.engine.receive_voucher(voucher).await?;
        answer(shapes::Received { total: Bare(total), delta: Bare(delta) })
    }

    async fn get_ledger(&self, payload: &Object) -> Answer {
        let params = GetChannel::new(channel(payload, "Id")?);
        answer(shapes::ledger(self.me, &self.engine.get_ledger_channel(params).await?))
    }

    /// go-nitro's command line follows a ledger's close through this method.
    async fn get_payment(&self, payload: &Object) -> Answer {
        let id = channel(payload, "Id")?;
        let error = match self.engine.get_payment_channel(GetChannel::new(id)).await {
            Ok(channel) => return answer(shapes::payment(&channel)),
            Err(error) => error,
        };
        let read = || self.engine.get_ledger_channel(GetChannel::new(id));
        let is_opening = |status| matches!(status, ChannelStatus::Proposed | ChannelStatus::Open);
        if !read().await.is_ok_and(|ledger| !is_opening(ledger.status)) {
            return Err(error.into());
        }
        if let Ok(mut mistaken) = self.mistaken.lock() {
            if mistaken.len() >= MAX_MISTAKEN {
                mistaken.pop_first();
            }
            mistaken.insert(id);
        }
        // Read again, so that its end is either in this answer or in a notification.
        answer(shapes::ledger_as_payment(self.me, &read().await?))
    }

    async fn all_ledgers(&self) -> Answer {
        let ledgers =
            List::new().limit(PAGE).read_all(|list| self.engine.list_ledger_channels(list)).await?;
        let real = ledgers.iter().filter(|ledger| ledger.status != ChannelStatus::Failed);
        answer(real.map(|ledger| shapes::ledger(self.me, ledger)).collect::<Vec<_>>())
    }

    async fn payments_by_ledger(&self, payload: &Object) -> Answer {
        use ChannelStatus::{Closing, Disputed, Open, Proposed};
        let (ledger, mut funded) = (channel(payload, "LedgerId")?, Vec::<Value>::new());
        for status in [Proposed, Open, Closing, Disputed] {
            let list = List::new().status(status).limit(PAGE);
            let channels = list.read_all(|list| self.engine.list_payment_channels(list)).await?;
            for channel in channels.iter().filter(|channel| channel.ledger_ids.contains(&ledger)) {
                // A channel whose status changed between two of these reads is in both lists.
                let shape = shapes::payment(channel);
                funded.retain(|earlier| earlier["ID"] != shape["ID"]);
                funded.push(shape);
            }
        }
        answer(funded)
    }
}

struct Opening {
    peer: Address,
    asset: Address,
    /// Ours, then the peer's.
    amounts: [Amount; 2],
    /// None in place of zero, which would leave no time to answer a challenge.
    duration: Option<Seconds>,
}

fn channel(payload: &Object, name: &str) -> Result<ChannelId, Failure> {
    let id = Some(payload.need(name)?).filter(|id| *id != ChannelId::ZERO);
    id.ok_or_else(|| Failure::InvalidParams(format!("{name} is zero")))
}

fn started(kind: ObjectiveKind, Started { channel_id, .. }: Started) -> Answer {
    answer(json!({ "Id": shapes::objective_id(kind, channel_id), "ChannelId": channel_id }))
}
