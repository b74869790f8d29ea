//! The dashboard's files.

use http::{HeaderValue, Response, header::CONTENT_TYPE};

use super::Page;

pub(super) fn respond(page: &Page) -> Response<String> {
    let mut response = Response::new(page.body.to_owned());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(page.content_type));
    response
}
