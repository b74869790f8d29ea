//! Takes payment by a voucher in the URL's query, as go-nitro's payment proxy does.

use http::{Uri, request::Parts};
use nitro_rpc::{Amount, Charge, ReceiveVoucher, scheme::Price};
use percent_encoding::percent_decode_str;

use super::{
    Paywall,
    hold::Sale,
    offer::Unpaid,
    sale::{described, unpaid},
};

const NAMES: [&str; 3] = ["channelId", "amount", "signature"];

/// A query that holds a voucher.
pub(super) struct Query {
    values: [String; 3],
    /// The other parameters, as they were written.
    pub(super) rest: String,
}

pub(super) fn split(uri: &Uri) -> Option<Query> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let (mut values, mut rest) = ([None, None, None], Vec::new());
    for pair in uri.query()?.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        match NAMES.iter().position(|known| *known == decode(name)) {
            Some(place) => values[place] = Some(decode(value).into_owned()),
            None => rest.push(pair),
        }
    }
    let [channel, total, signature] = values;
    Some(Query { values: [channel?, total?, signature?], rest: rest.join("&") })
}

pub(super) fn too_little(added: Amount, cost: Amount) -> Unpaid {
    Unpaid::Refused("payment-insufficient", format!("the voucher adds {added}, less than {cost}"))
}

impl Query {
    fn voucher(&self) -> anyhow::Result<ReceiveVoucher> {
        let [channel, total, signature] = &self.values;
        let total: Amount = total.parse()?;
        Ok(ReceiveVoucher::new(channel.parse()?, total, signature.parse()?).prepaid(total))
    }
}

impl Paywall {
    /// Anyone who sees such a voucher could send it, so it may spend only what it adds to the
    /// channel and no earlier credit. A replayed voucher adds nothing, and so buys nothing.
    pub(super) async fn charge_bearer(
        &self,
        head: &Parts,
        query: &Query,
        price: Price,
    ) -> Result<Sale, Unpaid> {
        let malformed =
            |fault: anyhow::Error| Unpaid::Refused("malformed-credential", fault.to_string());
        let voucher = query.voucher().map_err(malformed)?;
        let (channel, total) = (voucher.channel_id, voucher.total);
        let received = self.shared.node.client().receive_voucher(voucher).await;
        let (added, least) =
            (received.map_err(|error| unpaid(channel, error))?.credited, price.of(1));
        if added < least {
            return Err(too_little(added, least));
        }
        let amount = if price.is_metered() { added } else { least };
        let charge =
            described(Charge::new(channel, format!("voucher {total}"), amount), head, price);
        match self.shared.node.charge(charge).await.map_err(|error| unpaid(channel, error))? {
            sale if sale.credit.repeated => Err(Unpaid::unverified("the voucher has been used")),
            sale => Ok(sale),
        }
    }
}
