//! Providers that misbehave, in front of anvil.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use jsonrpsee::{
    RpcModule,
    core::{ClientError, client::ClientT},
    http_client::HttpClient,
    server::{Server, ServerConfig, ServerHandle},
    types::ErrorObject,
};
use nitro_chain::tools::Anvil;
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

const METHODS: [&str; 18] = [
    "debug_traceTransaction",
    "eth_blockNumber",
    "eth_call",
    "eth_chainId",
    "eth_estimateGas",
    "eth_gasPrice",
    "eth_getBalance",
    "eth_getBlockByNumber",
    "eth_getCode",
    "eth_getLogs",
    "eth_getTransactionByHash",
    "eth_getTransactionCount",
    "eth_getTransactionReceipt",
    "eth_maxPriorityFeePerGas",
    "eth_sendRawTransaction",
    "eth_simulateV1",
    "eth_syncing",
    "trace_transaction",
];

/// Given a method, may change anvil's answer.
type Rewrite = dyn Fn(&str, &mut Value) + Send;
/// Given a method and its parameters, may answer in anvil's place.
type Answer = dyn Fn(&str, &[Value]) -> Option<Result<Value, &'static str>> + Send;

#[derive(Default)]
struct Rules {
    answer: Option<Box<Answer>>,
    rewrite: Option<Box<Rewrite>>,
    asked: Vec<&'static str>,
}

/// Passes requests on, one by one, under rules that a test sets.
pub(crate) struct Filter {
    address: SocketAddr,
    rules: Arc<Mutex<Rules>>,
    _server: ServerHandle,
}

impl Filter {
    pub(crate) async fn start(anvil: &Anvil) -> Self {
        let rules = Arc::<Mutex<Rules>>::default();
        let upstream = HttpClient::builder().build(anvil.http_url()).unwrap();
        let mut module = RpcModule::new((upstream, rules.clone()));
        for method in METHODS {
            let registered =
                module.register_async_method(method, move |params, shared, _| async move {
                    let (upstream, rules) = &*shared;
                    let params: Vec<Value> = params.parse().unwrap_or_default();
                    let refuse = |message: &str| ErrorObject::owned(-32000, message, None::<()>);
                    rules.lock().unwrap().asked.push(method);
                    let own =
                        rules.lock().unwrap().answer.as_ref().and_then(|it| it(method, &params));
                    if let Some(answer) = own {
                        return answer.map_err(refuse);
                    }
                    let mut answer = upstream.request(method, &params[..]).await.map_err(
                        |error| match error {
                            ClientError::Call(error) => error,
                            error => refuse(&error.to_string()),
                        },
                    )?;
                    rules.lock().unwrap().rewrite.iter().for_each(|it| it(method, &mut answer));
                    Ok(answer)
                });
            registered.unwrap();
        }
        let config = ServerConfig::builder().max_response_body_size(u32::MAX).build();
        let server = Server::builder().set_config(config).build("127.0.0.1:0").await.unwrap();
        Self { address: server.local_addr().unwrap(), rules, _server: server.start(module) }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn refuse(
        &self,
        rule: impl Fn(&str, &[Value]) -> Option<&'static str> + Send + 'static,
    ) {
        self.answer(move |method, params| rule(method, params).map(Err));
    }

    pub(crate) fn answer(
        &self,
        rule: impl Fn(&str, &[Value]) -> Option<Result<Value, &'static str>> + Send + 'static,
    ) {
        self.rules.lock().unwrap().answer = Some(Box::new(rule));
    }

    pub(crate) fn rewrite(&self, rule: impl Fn(&str, &mut Value) + Send + 'static) {
        self.rules.lock().unwrap().rewrite = Some(Box::new(rule));
    }

    pub(crate) fn cap_log_ranges(&self, blocks: u64) {
        self.refuse(move |method, params| {
            let end = |name| quantity(&params[0][name]);
            let is_long = method == "eth_getLogs" && end("toBlock") - end("fromBlock") >= blocks;
            is_long.then_some("the block range is too wide")
        });
    }

    /// Adds fields and a transaction type of a future hard fork, and makes each block's hash
    /// impossible to recompute.
    pub(crate) fn fork_into_the_future(&self) {
        self.rewrite(|method, answer| {
            let objects: Vec<_> = match answer {
                Value::Array(items) if method == "eth_getLogs" => items.iter_mut().collect(),
                object @ Value::Object(_) => vec![object],
                _ => Vec::new(),
            };
            for object in objects {
                object["type"] = "0x7f".into();
                object["stateRoot"] = Value::Null;
                object["quantumWitness"] = serde_json::json!({"parts": [1.5, "0x", null]});
                object
                    .as_object_mut()
                    .unwrap()
                    .retain(|field, _| !["v", "r", "s"].contains(&&**field));
            }
        });
    }

    /// The methods called since this was last asked.
    pub(crate) fn asked(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.rules.lock().unwrap().asked)
    }
}

pub(crate) fn quantity(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Line {
    Up,
    /// Every connection is closed, and so is each new one.
    Cut,
    /// Every connection stays open and carries nothing, for good.
    Hung,
}

/// Passes bytes on while its line is up.
pub(crate) struct Relay {
    address: SocketAddr,
    line: watch::Sender<Line>,
    task: JoinHandle<()>,
}

impl Relay {
    pub(crate) async fn start(anvil: &Anvil) -> Self {
        let upstream: SocketAddr = anvil.ws_url()["ws://".len()..].parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (line, seen)) = (listener.local_addr().unwrap(), watch::channel(Line::Up));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, upstream, seen.clone()));
            }
        });
        Self { address, line, task }
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    pub(crate) fn set(&self, line: Line) {
        self.line.send_replace(line);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, upstream: SocketAddr, mut line: watch::Receiver<Line>) {
    let mut server = TcpStream::connect(upstream).await.unwrap();
    client.set_nodelay(true).and(server.set_nodelay(true)).ok();
    let is_hung = tokio::select! {
        biased;
        line = line.wait_for(|line| *line != Line::Up) => line.is_ok_and(|line| *line == Line::Hung),
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => false,
    };
    if is_hung {
        std::future::pending::<()>().await;
    }
}
