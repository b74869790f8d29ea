//! HTTP responses that hold text.

use http::header::{ALLOW, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE};

use super::{fault::Fault, prelude::*};

pub(super) type Response = http::Response<String>;

pub(super) fn refusal(fault: Fault) -> Response {
    let mut response = json(fault.status(), text(fault.answer(Id::Null)));
    let hint = match response.status() {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        _ => None,
    };
    if let Some((name, value)) = hint {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    closing(response)
}

/// Closes the connection, so that only a client with a token can keep one for long.
pub(super) fn closing(mut response: Response) -> Response {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

pub(super) fn json(status: StatusCode, body: String) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(super) fn text(json: Box<RawValue>) -> String {
    Box::<str>::from(json).into()
}
