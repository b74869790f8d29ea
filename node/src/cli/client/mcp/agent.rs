//! What each tool does. Every answer is JSON of bounded size, with amounts in their units.

use std::collections::VecDeque;

use http::{HeaderMap, HeaderValue, Method, header};
use serde_json::Value;

use super::{
    Args, NEEDS_TOKEN,
    tools::{FetchParams, PriceParams, describe},
};
use crate::{
    buyer::{Fetched, Fetcher, Request, Sink, User, is_private},
    cli::{
        client::{
            Starts, Target, fetch, pages,
            session::Session,
            spending::{Total, purchases},
        },
        prelude::*,
    },
};

const LATEST_PURCHASES: usize = 20;

pub(super) struct Agent {
    pub(super) flags: ArgMatches,
    pub(super) token: String,
    pub(super) http: web::Client,
    pub(super) args: Args,
}

/// The start of a body. It stops the download when it is full, since the rest may cost money.
struct Head {
    bytes: Vec<u8>,
    most: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the body is too long")]
struct TooLong;

impl Sink for Head {
    fn begin(&mut self, _length: Option<u64>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, chunk: &[u8]) -> Result<()> {
        let room = self.most - self.bytes.len();
        self.bytes.extend(chunk.iter().take(room));
        Ok(if chunk.len() > room { Err(TooLong) } else { Ok(()) }?)
    }
}

impl Agent {
    /// Each call finds the node anew, so the server outlasts the node's restarts.
    pub(super) async fn connect(&self) -> Result<(Session, AccessToken)> {
        let client = Target::reach(&self.flags, Some(self.token.clone()), Starts::AnyNode).await?;
        let session = Session::over(client, &self.flags).await?;
        // An admin token cannot have a limit.
        let token = session.client.get_access().await?.token.filter(|it| it.limits.is_some());
        Ok((session, token.context(NEEDS_TOKEN)?))
    }

    /// A stranger's text may have chosen the URL, so it is checked before anything is sent. Plain
    /// HTTP is refused because that is how a private network's services are reached.
    fn request(&self, token: &AccessToken, url: &str, method: &str) -> Result<Request> {
        let url = web::url(url).context("url")?;
        ensure!(is_private(&url) || self.args.allow_http, "the URL must start with https://");
        if !token.allows_host(url.host_str().unwrap_or_default()) {
            bail!(
                "the user allows only these hosts: {}",
                token.hosts.clone().unwrap_or_default().join(", ")
            );
        }
        let method = fetch::method(method).context("method")?;
        Ok(Request { method, url, headers: HeaderMap::new(), body: Bytes::new() })
    }

    fn fetcher(&self, session: &Session, asset: Address, max_price: Amount) -> Fetcher {
        Fetcher {
            http: self.http.clone(),
            node: session.client.clone(),
            units: session.units.clone(),
            chain_id: session.info.chain_id,
            user: User::Agent,
            asset,
            max_price,
            budget: Amount::MAX,
            payee: None,
            deposit: None,
            follow_redirects: false,
            allow_http: self.args.allow_http,
            timeout: self.args.timeout.into(),
        }
    }

    pub(super) async fn price(&self, params: PriceParams) -> Result<Value> {
        let (session, token) = self.connect().await?;
        let method = params.method.as_deref().unwrap_or(Method::GET.as_str());
        let request = self.request(&token, &params.url, method)?;
        let fetcher = self.fetcher(&session, Address::ZERO, Amount::ZERO);
        Ok(match fetcher.ask(&request).await? {
            (_, Some((price, payee))) => json!({"price": fetcher.describe(price)?, "payee": payee}),
            (status, None) => json!({"price": null, "status": status.as_u16()}),
        })
    }

    pub(super) async fn fetch(&self, params: FetchParams) -> Result<Value> {
        let (session, token) = self.connect().await?;
        let implied = if params.body.is_some() { Method::POST } else { Method::GET };
        let method = params.method.as_deref().unwrap_or(implied.as_str());
        let mut request = self.request(&token, &params.url, method)?;
        for (name, value) in &params.headers {
            let name: http::HeaderName = trim(name).parse().context("headers")?;
            // A shared front end would take the request to the site that `Host` names.
            ensure!(name != header::HOST, "headers: the host comes from the URL");
            request.headers.insert(name, trim(value).parse().context("headers")?);
        }
        if let Some(body) = params.body {
            let json = HeaderValue::from_static("application/json");
            request.headers.entry(header::CONTENT_TYPE).or_insert(json);
            request.body = body.into();
        }
        let typed = params.max_price.as_deref().unwrap_or("0").parse::<Quantity>();
        let typed = typed.map_err(|fault| anyhow!("maxPrice: {fault}"))?;
        let asset = session.asset(None, &[&typed]).context("maxPrice")?;
        let max_price = session.amount(&typed, asset).context("maxPrice")?;

        let mut head = Head { bytes: Vec::new(), most: self.args.max_body as usize };
        let Fetched { result, paid } =
            self.fetcher(&session, asset, max_price).fetch(request, &mut head).await;
        let (paid, body) = (session.units.show(paid, asset), String::from_utf8_lossy(&head.bytes));
        Ok(match result {
            Ok(_) => json!({"paid": paid, "truncated": false, "untrustedBody": body}),
            Err(error) if error.is::<TooLong>() => {
                json!({"paid": paid, "truncated": true, "untrustedBody": body})
            }
            Err(error) => json!({"paid": paid, "error": describe(&error)}),
        })
    }

    pub(super) async fn budget(&self) -> Result<Value> {
        let (session, token) = self.connect().await?;
        let limit = |limit: &Allowance| {
            let show = |amount| session.units.show(amount, limit.asset);
            json!({
                "limit": show(limit.amount),
                "period": limit.period,
                "renewsAt": limit.renews_at,
                "spent": show(limit.spent),
                "left": show(limit.amount.saturating_sub(limit.spent)),
                "leftForNewSellers": show(limit.left()),
                "maxPayment": limit.max_payment.map(show),
                "needsApprovalAbove": limit.ask_above.map(show),
            })
        };
        let approval = |it: &Approval| {
            let amount = session.units.show(it.amount, it.asset);
            json!({"approvalId": it.approval_id, "status": it.status, "upTo": amount, "url": it.url})
        };
        Ok(json!({
            "limits": token.limits.iter().flatten().map(limit).collect::<Vec<_>>(),
            "onlyHosts": token.hosts,
            "onlyPayees": token.payees,
            "approvals": token.approvals.iter().map(approval).collect::<Vec<_>>(),
        }))
    }

    pub(super) async fn spending(&self, since: Option<String>) -> Result<Value> {
        let (session, token) = self.connect().await?;
        let ago = since.as_deref().unwrap_or("24h").parse::<Seconds>();
        let ago = ago.map_err(|fault| anyhow!("since: {fault}"))?.0.saturating_mul(1000);
        let since = Timestamp(Timestamp::now().0.saturating_sub(ago));
        let filter = ListPurchases::new().since(since).token_id(token.token_id);
        let (mut totals, mut latest) = (BTreeMap::<Address, Total>::new(), VecDeque::new());
        pages::each(purchases(&session.client, filter), |page| {
            for purchase in page {
                totals.entry(purchase.asset).or_default().add(&purchase);
                latest.truncate(LATEST_PURCHASES - 1);
                latest.push_front(purchase);
            }
            Ok(())
        })
        .await?;
        let show = |amount, asset| session.units.show(amount, asset);
        let totals = totals.into_iter().map(|(asset, Total { purchases, amount, fee })| {
            json!({"purchases": purchases, "amount": show(amount, asset), "fees": show(fee, asset)})
        });
        let latest = latest.into_iter().map(
            |it| json!({"at": it.created_at, "url": it.url, "amount": show(it.amount, it.asset)}),
        );
        Ok(
            json!({"since": since, "totals": Value::from_iter(totals), "latest": Value::from_iter(latest)}),
        )
    }
}
