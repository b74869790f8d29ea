//! Answers the requests that follow up on a response: top-ups, and questions about its delivery.
//!
//! Behind a load balancer they may reach another paywall than the one that sends the response. That
//! one passes the request through the node to all the others, and the one that knows answers it.

use std::{net::SocketAddr, sync::Arc};

use http::{HeaderMap, HeaderName, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use nitro_rpc::{AnswerQuestion, AskPaywalls, Question};
use serde::{Deserialize, Serialize};

use super::{
    Caller, Paywall, Response,
    offer::{self, problem},
    sale,
    seller_node::with_timeout,
};
use crate::web;

/// Anyone can cause a question, and each takes room on the connection that also carries the charges.
pub(super) const MAX_QUESTIONS: usize = 64;

type Headers = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
struct FollowUp {
    method: String,
    target: String,
    headers: Headers,
    local: SocketAddr,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    status: u16,
    headers: Headers,
    body: String,
}

fn written(headers: &HeaderMap, wanted: impl Fn(&HeaderName) -> bool) -> Headers {
    let wanted = headers.iter().filter(|(name, _)| wanted(name));
    wanted
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
        .collect()
}

fn read(headers: Headers) -> Option<HeaderMap> {
    headers
        .into_iter()
        .map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
        .collect()
}

impl Paywall {
    pub(super) async fn answer_follow_up(&self, head: &Parts, caller: &Caller) -> Response {
        if let Some(response) = self.answer_if_ours(head, caller).await {
            return response;
        }
        let needed =
            [header::HOST, header::AUTHORIZATION, web::PAYMENT_AUTHORIZATION, web::DELIVERY];
        let follow_up = FollowUp {
            method: head.method.to_string(),
            target: head.uri.to_string(),
            headers: written(&head.headers, |name| needed.contains(name)),
            local: caller.local,
        };
        let (node, text) =
            (&self.shared.node, serde_json::to_string(&follow_up).unwrap_or_default());
        let answer = with_timeout(async {
            let _place = self.shared.question_room.acquire().await;
            node.client().ask_paywalls(AskPaywalls::new(node.name.clone(), text)).await
        })
        .await;
        let Ok(answer) = answer else {
            // Another paywall may have charged a top-up, so this cannot say that nothing is charged.
            return problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "the seller's node cannot be asked now",
            );
        };
        let reply = answer.text.and_then(|text| {
            let Reply { status, headers, body } = serde_json::from_str(&text).ok()?;
            let mut response = Response::new(web::full(body));
            (*response.status_mut(), *response.headers_mut()) =
                (status.try_into().ok()?, read(headers)?);
            Some(response)
        });
        reply.unwrap_or_else(|| match head.headers.contains_key(web::DELIVERY) {
            true => problem(StatusCode::GONE, "that response is not known to have been sent whole"),
            false => offer::uncharged(sale::response_is_over()),
        })
    }

    async fn answer_if_ours(&self, head: &Parts, caller: &Caller) -> Option<Response> {
        match head.headers.get(web::DELIVERY) {
            Some(request_id) => self.shared.deliveries.answer(request_id.as_bytes()),
            None => self.top_up(head, caller, &sale::credential(&head.headers)?.ok()?).await,
        }
    }

    pub(super) async fn answer_sibling(self: Arc<Self>, question: Question) {
        let reply = async {
            let FollowUp { method, target, headers, local } =
                serde_json::from_str(&question.text).ok()?;
            let (mut head, ()) = http::Request::new(()).into_parts();
            (head.method, head.uri, head.headers) =
                (method.parse().ok()?, target.parse().ok()?, read(headers)?);
            let (head, body) =
                self.answer_if_ours(&head, &Caller::new(local.ip(), local)).await?.into_parts();
            let body = String::from_utf8(body.collect().await.ok()?.to_bytes().into()).ok()?;
            let headers = written(&head.headers, |_| true);
            serde_json::to_string(&Reply { status: head.status.as_u16(), headers, body }).ok()
        };
        let mut answer = AnswerQuestion::new(self.shared.node.name.clone(), question.question_id);
        answer.text = reply.await;
        with_timeout(self.shared.node.client().answer_question(answer)).await.ok();
    }
}
