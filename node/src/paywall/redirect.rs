//! Rewrites the upstream's redirects to point at the paywall, and decides which of them are free.

use http::{HeaderMap, Method, header, request::Parts};
use url::{Position, Url};

use super::{Paywall, offer::set, prices::Access, rule::Tariff, upstream::Upstream};

fn is_same_host(a: &Url, b: &Url) -> bool {
    a.host() == b.host()
        && (a.port() == b.port() || a.port_or_known_default() == b.port_or_known_default())
}

fn differ_by_trailing_slash(a: &Url, b: &Url) -> bool {
    let adds_slash = |short: &Url, long: &Url| long.path().strip_suffix('/') == Some(short.path());
    a.query() == b.query() && (adds_slash(a, b) || adds_slash(b, a))
}

impl Upstream {
    /// Turns the upstream's links to itself into paths on the paywall. A path stays right whatever
    /// scheme and name a proxy in front gives the paywall.
    pub(super) fn relocate(&self, headers: &mut HeaderMap, public_origin: &str) {
        for name in [header::LOCATION, header::CONTENT_LOCATION] {
            let link = headers.get(&name).and_then(|link| str::from_utf8(link.as_bytes()).ok());
            if let Some(path) = link.and_then(|link| self.own_path(link, public_origin)) {
                set(headers, name, path);
            }
        }
    }

    fn own_path(&self, link: &str, public_origin: &str) -> Option<String> {
        let upstream = &self.url;
        let url = if link.starts_with('/') { upstream.join(link) } else { link.parse() }.ok()?;
        let forwarded = Url::parse(public_origin);
        let is_forwarded = forwarded.is_ok_and(|forwarded| forwarded.origin() == url.origin());
        if !is_same_host(&url, upstream) && !is_forwarded {
            return None;
        }
        let below = url.path().strip_prefix(upstream.path().trim_end_matches('/'));
        let path = match below {
            Some("") if self.mount.is_empty() => "/".into(),
            Some(path) if path.is_empty() || path.starts_with('/') => {
                format!("{}{path}", self.mount)
            }
            _ => url.path().into(),
        };
        // A link that starts with two slashes names a host.
        let guard = if path.starts_with("//") { "/." } else { "" };
        Some(format!("{guard}{path}{}", &url[Position::AfterPath..]))
    }
}

impl Paywall {
    /// Whether a response only sends the buyer on to a page that we sell for at least `tariff`. Any
    /// other redirect may be the very thing that is sold, such as a signed link or a form's result.
    pub(super) fn leads_to_a_sale<B>(
        &self,
        head: &Parts,
        site_name: &str,
        tariff: &Tariff,
        response: &http::Response<B>,
    ) -> bool {
        let link = || {
            let here =
                Url::parse(&format!("http://{site_name}{}", head.uri.path_and_query()?)).ok()?;
            let link = response.headers().get(header::LOCATION)?.as_bytes();
            let target = here.join(str::from_utf8(link).ok()?).ok()?;
            is_same_host(&target, &here).then_some((here, target))
        };
        let Some((here, target)) = link() else { return false };
        let method = match response.status().as_u16() {
            307 | 308 => &head.method,
            301..=303 if head.method.is_safe() => &Method::GET,
            // Web frameworks send this redirect before they run the request's handler.
            301 if differ_by_trailing_slash(&here, &target) => &Method::GET,
            _ => return false,
        };
        let access = self.options.prices.access(method, target.path());
        matches!(access, Access::Priced(next) if next.covers(tariff))
    }
}
