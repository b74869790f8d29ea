//! The price rules, and the price of a request. A path is also matched in its normalised form, so
//! that no other spelling of a priced path is free. It does no I/O.

use http::Method;
use percent_encoding::percent_decode_str;

use super::rule::{Rule, Tariff};
use crate::units::Units;

/// More layers of percent-encoding than any chain of servers takes off.
const MAX_DECODINGS: usize = 4;

pub(crate) struct Prices(Vec<Route>);

struct Route {
    method: Option<Method>,
    pattern: String,
    plain_pattern: String,
    tariff: Option<Tariff>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// No rule matches.
    Unlisted,
    Free,
    Priced(Box<Tariff>),
    /// The path is priced, but only for these methods.
    OtherMethods(Vec<Method>),
    /// Upstream servers could differ on which resource the path names, so it is refused.
    Ambiguous,
}

/// A rule that has a price.
pub(super) struct Offered<'a> {
    pub(super) method: Option<&'a Method>,
    pub(super) pattern: &'a str,
    pub(super) tariff: &'a Tariff,
}

impl Route {
    fn new(rule: &Rule, units: &Units) -> Result<Self, String> {
        let pattern = format!("/{}", rule.pattern.trim_start_matches('/'));
        let plain_pattern = plain(&pattern).ok_or(format!("no request may ask for {pattern}"))?;
        Ok(Self {
            method: rule.method.clone(),
            pattern,
            plain_pattern,
            tariff: rule.tariff(units)?,
        })
    }
}

impl Prices {
    pub(crate) fn new(rules: &[Rule], units: &Units) -> Result<Self, String> {
        rules.iter().map(|rule| Route::new(rule, units)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn offered(&self) -> impl Iterator<Item = Offered<'_>> {
        self.0.iter().filter_map(|Route { method, pattern, tariff, .. }| {
            Some(Offered { method: method.as_ref(), pattern, tariff: tariff.as_ref()? })
        })
    }

    pub(super) fn access(&self, method: &Method, path: &str) -> Access {
        let Some(plain) = plain(path).filter(|_| path.starts_with('/')) else {
            return Access::Ambiguous;
        };
        let spellings = [format!("{plain}/"), plain];
        let as_written = self.first(method, |route| glob(&route.pattern, path));
        let as_meant = self
            .first(method, |route| spellings.iter().any(|path| glob(&route.plain_pattern, path)));
        // The upstream may use the path as written or normalised, so the stricter result counts.
        match (as_written, as_meant) {
            (Access::Priced(a), Access::Priced(b)) if a.covers(&b) => Access::Priced(a),
            (Access::Priced(a), Access::Priced(b)) if b.covers(&a) => Access::Priced(b),
            (Access::Priced(_), Access::Priced(_)) => Access::Ambiguous,
            (Access::Free, other) | (other, Access::Free) => other,
            (Access::Unlisted, other) | (other, Access::Unlisted) => other,
            (Access::Priced(_), barred) | (barred, _) => barred,
        }
    }

    fn first(&self, method: &Method, matches: impl Fn(&Route) -> bool) -> Access {
        let is_for = |ruled: &Method| {
            let is = |name: &str| method.as_str().eq_ignore_ascii_case(name);
            is(ruled.as_str()) || (ruled == Method::GET && is("HEAD"))
        };
        let mut others = Vec::new();
        for route in self.0.iter().filter(|route| matches(route)) {
            match &route.method {
                Some(ruled) if !is_for(ruled) => others.extend(route.tariff.map(|_| ruled.clone())),
                _ => return route.tariff.map_or(Access::Free, |it| Access::Priced(it.into())),
            }
        }
        if others.is_empty() { Access::Unlisted } else { Access::OtherMethods(others) }
    }
}

/// The path as a lenient server reads it, or none if it may step out of its directory.
fn plain(path: &str) -> Option<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = (0..MAX_DECODINGS).fold(path.to_owned(), |path, _| decode(&path));
    if decode(&path) != path || path.contains(|c: char| c == '\\' || c.is_control()) {
        return None;
    }
    let mut plain = String::new();
    for segment in path.split('/') {
        match segment.split([';', '?', '#']).next().unwrap_or_default().trim() {
            "" => {}
            "." | ".." => return None,
            name => plain.extend(["/", &name.to_lowercase()]),
        }
    }
    Some(plain)
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let text = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let after =
        |text: &'_ str, at: usize, part: &str| Some(at + text[at..].find(part)? + part.len());
    text.is_some_and(|text| {
        middle.split('*').try_fold(0, |at, part| after(text, at, part)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prices(rules: &[&str]) -> Result<Prices, String> {
        let rules = rules.iter().map(|rule| rule.parse()).collect::<Result<Vec<_>, _>>()?;
        Prices::new(&rules, &Units::default())
    }

    fn priced(per_request: u64, per_byte: u64) -> Access {
        let price = if per_byte == 0 {
            format!("/={per_request}")
        } else {
            format!("/={per_request}+{per_byte}/byte")
        };
        Access::Priced(
            price.parse::<Rule>().unwrap().tariff(&Units::default()).unwrap().unwrap().into(),
        )
    }

    #[test]
    fn no_spelling_of_a_priced_path_is_free() {
        let prices =
            prices(&["/v1/open=0", " get  /v1/* = 5 wei", "/a b/=7", "/*/x*.iso=1+2/Byte"]);
        let prices = prices.unwrap();
        let get = |path| prices.access(&Method::GET, path);
        for path in ["/v1/x", "//v1/x", "/V1/x", "/%761/x", "/v1%2fx", "/%25761/", "/v1;a/x", "/v1"]
        {
            assert_eq!(get(path), priced(5, 0), "{path}");
        }
        for path in ["/x/../v1/x", "/./v1", "/x/%2e%2E/v1", "/x/..;/v1", "/v1%5cx", "/v1%00", "*"] {
            assert_eq!(get(path), Access::Ambiguous, "{path}");
        }
        assert_eq!(
            [get("/v1/open"), get("/v2"), get("/")],
            [Access::Free, Access::Unlisted, Access::Unlisted]
        );
        assert_eq!(get("/v1/OPEN"), priced(5, 0));
        assert_eq!(get("/a%20b"), priced(7, 0));
        assert_eq!([get("/d/x1.ISO/"), get("/d/y.iso")], [priced(1, 2), Access::Unlisted]);
        assert_eq!(prices.access(&Method::HEAD, "/v1/x"), priced(5, 0));
        assert_eq!(prices.access(&Method::POST, "/v1/x"), Access::OtherMethods(vec![Method::GET]));
    }

    #[test]
    fn no_spelling_buys_a_rule_that_may_be_cheaper() {
        let prices = prices(&["/v1/*=1000", "/*=1/byte"]).unwrap();
        assert_eq!(prices.access(&Method::GET, "/v1/x"), priced(1000, 0));
        assert_eq!(prices.access(&Method::GET, "//v1/x"), Access::Ambiguous);
    }

    #[test]
    fn a_doubtful_rule_is_refused() {
        for (rule, fault) in [
            ("5gwei", "is like"),
            ("GET v1=5", "starts with /"),
            ("/a?b=1", "no query"),
            ("/a/../b=1", "no request"),
        ] {
            let error = prices(&[rule]).err().unwrap();
            assert!(error.contains(fault), "{rule}: {error}");
        }
    }
}
