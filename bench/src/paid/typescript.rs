//! Has Node make the requests: with our TypeScript client, and with x402's own client and server.
//! The programs are in `bench/` of the client's folder. Each reads a line of JSON, and answers with one.

use std::process::Stdio;

use nitro_chain::tools::fixtures::SIGNING_TOKEN;
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::{IN_FLIGHT, Market, ROWS, against_unpriced, alternate};
use crate::{
    args::Effort,
    load::Sample,
    nodes::{FUNDS, Testbed},
    paywall::PAID,
    prelude::*,
    process,
    report::{self, times},
    work::check,
};

const EXACT: &str = "/exact";
const BATCH: &str = "/batch";

struct Program {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    fn spawn(folder: &Path, name: &str) -> Result<Self> {
        let mut command = Command::new("node");
        command.arg(folder.join("bench").join(name)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().context("cannot run node")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok(Self { child, input, output: BufReader::new(output).lines() })
    }

    async fn ask<T: for<'a> Deserialize<'a>>(&mut self, question: Value) -> Result<T> {
        self.input.write_all(format!("{question}\n").as_bytes()).await?;
        let ended = "Node has ended: run `npm ci` and `npm run build` in the folder NITRO_CLIENT";
        Ok(serde_json::from_str(&self.output.next_line().await?.context(ended)?)?)
    }
}

#[derive(Deserialize)]
struct Measured {
    micros: Vec<u64>,
    elapsed: u64,
}

pub(super) struct TypeScript<'a> {
    testbed: &'a Testbed,
    market: &'a Market,
    buyer: Program,
    x402: Program,
    x402_url: String,
    token: Address,
    /// The x402 requests that were served by `exact`, and by `batch-settlement`.
    served: [u64; 2],
}

impl<'a> TypeScript<'a> {
    pub(super) async fn start(
        folder: &Path,
        testbed: &'a Testbed,
        market: &'a Market,
    ) -> Result<Self> {
        let (anvil, payer) = (&testbed.anvil, &market.nodes.payer);
        let (token, [buyer_key, facilitator]) =
            (anvil.deploy(SIGNING_TOKEN).await?, [1, 2].map(Anvil::key));
        anvil.mint(token, buyer_key.address(), FUNDS.into()).await?;
        let hex = |key: &Signer| const_hex::encode_prefixed(*key.secret());
        let mut x402 = Program::spawn(folder, "x402-seller.mjs")?;
        let x402_url = x402
            .ask(json!({
                "chainUrl": anvil.http_url(), "token": token, "key": hex(&facilitator),
                "payTo": market.nodes.payee.address,
                "upstream": format!("http://{}", market.paywall.upstream.address),
            }))
            .await?;
        let mut buyer = Program::spawn(folder, "buyer.mjs")?;
        let node = json!({"url": payer.rpc_url(), "token": payer.token()});
        buyer.ask::<Value>(json!({"node": node, "asset": token, "key": hex(&buyer_key)})).await?;
        Ok(Self { testbed, market, buyer, x402, x402_url, token, served: [0; 2] })
    }

    async fn measure(&mut self, path: &str, in_flight: usize, time: Duration) -> Result<Sample> {
        let scheme = [EXACT, BATCH].iter().position(|it| *it == path);
        let url = match scheme {
            Some(_) => format!("{}{path}", self.x402_url),
            None => self.market.paywall.url(path),
        };
        let mut pids = self.market.pids();
        pids.extend([&self.buyer, &self.x402].iter().filter_map(|program| program.child.id()));
        let before = process::cpu_time(&pids);
        let question = json!({"url": url, "inFlight": in_flight, "ms": time.as_millis() as u64});
        let Measured { micros, elapsed } = self.buyer.ask(question).await?;
        let cpu =
            process::cpu_time(&pids).zip(before).map(|(end, start)| end.saturating_sub(start));
        let (count, paid) = (micros.len() as u64, &self.market.nodes.paid);
        match scheme {
            Some(scheme) => self.served[scheme] += count,
            None if path == PAID => paid.set(paid.get() + count),
            None => {}
        }
        let times = micros.into_iter().map(Duration::from_micros).collect();
        Sample::of(in_flight, times, Duration::from_micros(elapsed), cpu)
    }

    pub(super) async fn run(mut self, effort: Effort) -> Result<String> {
        let [unpriced, paid, one_unpriced, one_paid] = ROWS;
        let rows = [
            unpriced,
            paid,
            one_unpriced,
            one_paid,
            ("x402 batch-settlement, 1 channel", (BATCH, 1)),
            ("x402 batch-settlement, 64 channels", (BATCH, IN_FLIGHT)),
            ("x402 exact", (EXACT, IN_FLIGHT)),
        ];
        let mut measure =
            async |(path, in_flight)| self.measure(path, in_flight, effort.time).await;
        // Node compiles what it runs often, so the first round is not counted.
        alternate(Effort { rounds: 1, ..effort }, rows, &mut measure).await?;
        let rows = alternate(effort, rows, measure).await?;

        let received =
            self.testbed.anvil.balance(self.token, self.market.nodes.payee.address).await?;
        check("the x402 seller's account", received, self.served[0].into())?;
        check(
            "the x402 seller's channels",
            self.x402.ask(json!({})).await?,
            self.served[1].into(),
        )?;
        let [one, many, exact] = [4, 5, 6].map(|row| times(rows[1].1.rate / rows[row].1.rate));
        Ok(format!(
            "{}\n\n{}\n\nOn one channel, ours are {one} batch-settlement's rate on one, {many} its rate on \
             64, and {exact} that of exact.\nbatch-settlement's deposits are stubbed, and it syncs nothing.",
            against_unpriced("TYPESCRIPT CLIENT", &rows[..4]),
            report::samples("STOCK X402", &rows[4..]),
        ))
    }
}
