//! The OpenRPC document, against the server's parameters and the copy in the repository. The
//! TypeScript client's tests compare it with real results.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::{
    fixture::Node,
    raw::{Socket, call, post},
};

pub(crate) async fn document(node: &Node) -> Value {
    post(node.addr, &call(1, "rpc.discover", json!([]))).await.1["result"].take()
}

fn resolve<'a>(document: &'a Value, item: &'a Value) -> &'a Value {
    item["$ref"].as_str().map_or(item, |path| document.pointer(&path[1..]).unwrap())
}

/// A value that the schema allows.
fn sample(document: &Value, schema: &Value) -> Value {
    let hex = |bytes: usize| format!("0x{}", "1b".repeat(bytes));
    let schema = schema["allOf"].get(0).unwrap_or(schema);
    let full = resolve(document, schema);
    match (schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()), full["type"].as_str())
    {
        (Some("Address"), _) => hex(20).into(),
        (Some("ChannelId" | "Hash"), _) => hex(32).into(),
        (Some("Signature"), _) => hex(65).into(),
        (Some("ObjectiveId"), _) => format!("VirtualFund-{}", hex(32)).into(),
        (Some("Timestamp"), _) => "2026-01-15T12:05:00.000Z".into(),
        (_, Some("string")) => full["enum"].get(0).cloned().unwrap_or("1".into()),
        (_, Some("boolean")) => true.into(),
        (_, Some("array")) => json!([sample(document, &full["items"])]),
        (_, Some("object")) => (full["properties"].as_object().unwrap().iter())
            .map(|(name, field)| (name.clone(), sample(document, field)))
            .collect(),
        _ => 1.into(),
    }
}

/// The field that the server could not read, and why. Errors of the call itself name no field.
async fn unread(socket: &mut Socket, method: &str, params: &Map<String, Value>) -> Option<Value> {
    let error = socket.ask(&call(1, method, params.clone().into())).await["error"].take();
    let is_unread = error["code"] == -32602 && error["data"]["field"].is_string();
    is_unread.then_some(error)
}

/// The TypeScript client is generated from the copy, which this test rewrites if it is out of date.
#[tokio::test]
async fn openrpc_json_is_the_document_that_the_server_gives() {
    let document = document(&Node::start().await).await;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openrpc.json");
    let copy = serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).ok();
    if copy.as_ref() != Some(&document) {
        std::fs::write(path, format!("{document:#}\n")).unwrap();
        panic!("rpc/openrpc.json was out of date and has been rewritten: review it and commit it");
    }
}

#[tokio::test]
async fn each_method_takes_exactly_the_parameters_listed() {
    let node = Node::start().await;
    let document = document(&node).await;
    for method in document["methods"].as_array().unwrap() {
        let (name, mut socket) = (method["name"].as_str().unwrap(), Socket::open(node.addr).await);
        let params = method["params"].as_array().unwrap().iter().map(|p| resolve(&document, p));
        let field = |param: &Value| param["name"].as_str().unwrap().to_owned();
        let mut all: Map<_, _> =
            params.clone().map(|p| (field(p), sample(&document, &p["schema"]))).collect();
        all.entry("url").and_modify(|url| *url = "http://localhost/".into());

        let odd = Map::from_iter([("odd".into(), Value::Null)]);
        let error = unread(&mut socket, name, &odd).await.unwrap();
        let named = error["message"].as_str().unwrap().split('`').skip(3).step_by(2);
        let listed: BTreeSet<_> = all.keys().map(String::as_str).collect();
        assert_eq!(named.collect::<BTreeSet<_>>(), listed, "{name}: {error}");

        for param in params {
            let mut others = all.clone();
            others.remove(&field(param));
            let error = unread(&mut socket, name, &others).await;
            let missing = error.as_ref().map(|error| &error["data"]["field"]);
            let required = (param["required"] == true).then_some(&param["name"]);
            assert_eq!(missing, required, "{name}: {error:?}");
        }
    }
}
