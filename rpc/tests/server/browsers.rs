use nitro_rpc::server::{Extras, Page};

use crate::{
    fixture::{Node, TOKEN},
    raw::{exchange, get_info},
};

async fn start() -> Node {
    let extras = Extras {
        hosts: vec![" Node.Example.:443\r\n".into(), "https://other.example/".into()],
        origins: vec!["HTTPS://Shop.Example:443/".into(), "http://localhost:3000".into()],
        pages: &[Page { path: "/", content_type: "text/html", body: "page" }],
        ..Extras::default()
    };
    extras.check().unwrap();
    Node::with(extras).await
}

/// The status, and the whole response in lower case.
async fn send(node: &Node, line: &str, host: &str, headers: &str) -> (u16, String) {
    let body = if line.starts_with("POST") { get_info() } else { String::new() };
    let request = format!(
        "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let response = exchange(node.addr, &request).await.to_lowercase();
    (response[9..12].parse().unwrap(), response)
}

#[tokio::test]
async fn only_a_browser_is_held_to_the_nodes_names() {
    let node = start().await;
    for (host, status) in [
        ("localhost:4005", 200),
        ("127.0.0.1", 200),
        ("[::1]:4005", 200),
        ("NODE.example.:8443", 200),
        ("other.example", 200),
        ("rebound.example:4005", 403),
        ("localhost.rebound.example", 403),
        ("127.0.0.1.rebound.example", 403),
        ("sub.node.example", 403),
    ] {
        let token = format!("Authorization: Bearer {TOKEN}\r\n");
        let origin = format!("{token}Origin: http://{host}\r\n");
        assert_eq!(send(&node, "GET /", host, "").await.0, status, "{host}");
        for line in ["POST /", "GET /metrics"] {
            assert_eq!(send(&node, line, host, &origin).await.0, status, "{host}");
            assert_eq!(send(&node, line, host, &token).await.0, 200, "{host}");
            let secure = format!("{token}Origin: https://{host}\r\n");
            assert_eq!(send(&node, line, host, &secure).await.0, 200, "{host}");
            let posing = format!("{origin}X-Forwarded-For: 192.0.2.1\r\n");
            assert_eq!(send(&node, line, host, &posing).await.0, status, "{host}");
        }
        let backup = send(&node, "GET /backup", host, &origin).await;
        assert_eq!(backup.0 == 403, status == 403, "{host}");
        for (agent, is_told) in [("kube-probe/1.30", true), ("Mozilla/5.0", status == 200)] {
            let agent = format!("User-Agent: {agent}\r\n");
            let (status, response) = send(&node, "GET /health", host, &agent).await;
            assert_eq!((status, response.contains("\"ready\"")), (503, is_told), "{host}");
        }
    }
}

#[tokio::test]
async fn an_allowed_origin_passes_its_preflight_and_reads_its_answers() {
    let node = start().await;
    for (origin, is_allowed) in [
        ("https://shop.example", true),
        ("http://localhost:3000", true),
        ("http://shop.example", false),
        ("https://shop.example:8443", false),
        ("https://shop.example.pages.example", false),
        ("http://localhost:3001", false),
        ("null", false),
    ] {
        let bare = format!("Origin: {origin}\r\n");
        let with_token = format!("{bare}Authorization: Bearer {TOKEN}\r\n");
        for (line, headers, status) in
            [("OPTIONS /", &bare, 204), ("POST /", &with_token, 200), ("POST /", &bare, 401)]
        {
            let (got, response) = send(&node, line, "localhost:4005", headers).await;
            assert_eq!(got, if is_allowed { status } else { 403 }, "{origin} {line}");
            let shared = format!("access-control-allow-origin: {origin}\r\n");
            assert_eq!(response.contains(&shared), is_allowed, "{response}");
            assert_eq!(response.contains("access-control-"), is_allowed, "{response}");
            assert_eq!(response.contains("allow-headers: authorization"), got == 204);
        }
    }
}

#[tokio::test]
async fn a_page_can_give_its_token_as_a_subprotocol() {
    let node = start().await;
    let hex: String = TOKEN.bytes().map(|byte| format!("{byte:02x}")).collect();
    for (offer, status) in [(&*hex, 101), (&hex[2..], 401), (&hex[1..], 401), ("zz", 401)] {
        let request = format!(
            "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\
             Sec-WebSocket-Protocol: nitro, bearer.{offer}\r\n\r\n"
        );
        let head = crate::raw::head(node.addr, &request).await;
        assert_eq!(head[9..12], status.to_string());
        assert_eq!(head.contains("sec-websocket-protocol: nitro\r\n"), status == 101, "{head}");
    }
}

#[test]
fn a_name_that_nothing_could_match_is_refused() {
    for text in ["", "*", "*.example", "a b", "a,b"] {
        assert!(
            Extras { hosts: vec![text.into()], ..Extras::default() }.check().is_err(),
            "{text}"
        );
    }
    for text in ["", "*", "null", "shop.example", "localhost:3000", "https://*.example"] {
        let extras = Extras { origins: vec![text.into()], ..Extras::default() };
        assert!(extras.check().is_err(), "{text}");
    }
}
