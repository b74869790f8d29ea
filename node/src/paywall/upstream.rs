//! The servers that are sold, and which of them serves a path. It does no I/O.

use std::cmp::Reverse;

use http::{HeaderMap, Uri};
use url::{Position, Url};

pub(crate) struct Upstream {
    pub(super) url: Url,
    /// The start of the paths that it serves, without a final slash. The URL's own path replaces it.
    pub(super) mount: String,
    /// Set on every request, in place of any that the client sent under the same name.
    pub(super) headers: HeaderMap,
}

/// Those with the longest mount come first.
pub(crate) struct Upstreams(Vec<Upstream>);

impl Upstream {
    pub(crate) fn new(url: Url, mount: &str, headers: HeaderMap) -> Result<Self, &'static str> {
        if url.query().is_some() {
            return Err("an upstream's URL cannot have a query");
        }
        if !mount.starts_with('/') || mount.contains(['*', '?', '#']) {
            return Err("a mount is the start of a path, like /v1, with no * and no query");
        }
        Ok(Self { url, mount: mount.trim_end_matches('/').into(), headers })
    }

    pub(super) fn has_secrets(&self) -> bool {
        !self.headers.is_empty()
    }

    fn below_mount<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.mount).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub(super) fn uri(&self, path: &str, query: Option<&str>) -> Option<Uri> {
        let base = self.url[..Position::AfterPath].trim_end_matches('/');
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        format!("{base}{}{query}", self.below_mount(path)?).parse().ok()
    }
}

impl Upstreams {
    pub(crate) fn new(mut all: Vec<Upstream>) -> Result<Self, String> {
        all.sort_by_key(|it| Reverse((it.mount.len(), it.mount.clone())));
        match all.windows(2).find(|pair| pair[0].mount == pair[1].mount) {
            Some(pair) => {
                Err(format!("two upstreams serve {}/: give each its own mount", pair[0].mount))
            }
            None if all.is_empty() => Err("name an upstream, the server to sell".into()),
            None => Ok(Self(all)),
        }
    }

    pub(super) fn serving(&self, path: &str) -> Option<&Upstream> {
        self.0.iter().find(|upstream| upstream.below_mount(path).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mount_serves_a_path_and_is_replaced_by_its_url() {
        let at = |url: &str, mount| {
            Upstream::new(url.parse().unwrap(), mount, HeaderMap::new()).unwrap()
        };
        let all = Upstreams::new(vec![at("http://a/", "/"), at("http://b/api/", "/v1/")]).unwrap();
        let uri = |path| all.serving(path).unwrap().uri(path, Some("q")).unwrap().to_string();
        assert_eq!(
            ["/v1/x", "/v1", "/v10"].map(uri),
            ["http://b/api/x?q", "http://b/api?q", "http://a/v10?q"]
        );
        assert!(Upstreams::new(vec![at("http://a/", "/x"), at("http://b/", "/x/")]).is_err());
    }
}
