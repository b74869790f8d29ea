//! The dashboard's files.

use http::{Response, header::CONTENT_TYPE};

use super::Page;
use crate::server::prelude::*;

/// The page holds a token that can spend. It may run only its own scripts, reach only this node,
/// and turn no string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    // The files have the same paths in every version.
    ("cache-control", "no-cache"),
];

pub(super) fn respond(page: &Page) -> Response<String> {
    let mut response = Response::new(page.body.to_owned());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(page.content_type));
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
