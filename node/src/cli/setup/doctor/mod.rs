//! `nitro doctor`. It changes nothing, and asks for no passphrase.

mod chain;
mod channels;
mod guardians;
mod node;
mod provider;

use self::node::Running;
use super::{checks, command_line};
use crate::cli::{background, prelude::*, settings::Settings};

pub(super) const HELP: &str = "\
It reads the settings as `nitro run` does, and works whether or not the node is running. The exit \
code is 1 if something blocks a payment.";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Blocked,
    /// Another finding keeps it from being checked.
    Skipped,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    /// What to do about it.
    next: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn ok(&mut self, check: &'static str, message: impl ToString) {
        self.0.push(Finding {
            check,
            status: Status::Ok,
            message: message.to_string(),
            next: None,
        });
    }

    fn skip(&mut self, checks: &[&'static str], why: &str) {
        let skipped =
            |&check| Finding { check, status: Status::Skipped, message: why.into(), next: None };
        self.0.extend(checks.iter().map(skipped));
    }

    fn warn(&mut self, check: &'static str, message: impl ToString, next: impl ToString) {
        self.fault(check, Status::Warning, message, next);
    }

    fn block(&mut self, check: &'static str, message: impl ToString, next: impl ToString) {
        self.fault(check, Status::Blocked, message, next);
    }

    fn fault(
        &mut self,
        check: &'static str,
        status: Status,
        message: impl ToString,
        next: impl ToString,
    ) {
        let (message, next) = (message.to_string(), Some(next.to_string()));
        self.0.push(Finding { check, status, message, next });
    }

    fn text(&self) -> String {
        table(self.0.iter().flat_map(|Finding { check, status, message, next }| {
            let status = match status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Blocked => "BLOCKED",
                Status::Skipped => "skipped",
            };
            let next =
                next.as_ref().map(|next| [String::new(), String::new(), format!("Next: {next}")]);
            [[status.into(), (*check).into(), message.clone()]].into_iter().chain(next)
        }))
    }
}

/// What the checks examine.
struct Inputs<'a> {
    settings: &'a Settings,
    /// None if the settings cannot be used.
    builder: Option<Builder>,
    running: Option<Running>,
}

impl Inputs<'_> {
    /// A command, as it is typed for this node.
    fn command(&self, words: &str) -> String {
        format!("`{}`", command_line(self.settings, words))
    }

    /// Whether the node waits for others to join it.
    fn is_hub(&self) -> bool {
        self.builder.as_ref().is_some_and(|it| {
            let serves = it.engine.serve_mailbox || !it.max_deposit.is_empty();
            serves && it.peers.is_empty() && it.mediator.is_none()
        })
    }

    fn invite(&self) -> String {
        format!("give your customers the Multiaddrs line of {}", self.command("info"))
    }

    fn join(&self) -> String {
        let hub = self.builder.as_ref().and_then(|it| it.mediator.as_ref().or(it.peers.first()));
        let hub = hub.map_or("MULTIADDR", String::as_str);
        self.command(&format!("hub join {hub} --send AMOUNT --receive AMOUNT"))
    }
}

pub(super) async fn run(args: Args, flags: &ArgMatches) -> Result<()> {
    let mut report = Report::default();
    match Settings::read(flags).and_then(|settings| Ok((settings.data_dir()?, settings))) {
        Ok((dir, settings)) => examine(&settings, &DataDir::new(dir), &mut report).await,
        Err(error) => report.block("configuration", format!("{error:#}"), "correct it"),
    }
    let blocked = report.0.iter().filter(|finding| finding.status == Status::Blocked);
    let mut blocked: Vec<_> = blocked.map(|finding| finding.check).collect();
    blocked.dedup();
    let printed = match args.json {
        true => say_json(&json!({"ready": blocked.is_empty(), "findings": report.0})),
        false if blocked.is_empty() => {
            say(format_args!("{}\n\nNothing blocks a payment.", report.text()))
        }
        false => say(report.text()),
    };
    // A closed pipe must not turn a failure into exit code 0.
    if !blocked.is_empty() && printed.as_ref().err().is_none_or(|error| error.is::<ClosedPipe>()) {
        bail!("a payment is blocked by: {}", blocked.join(", "));
    }
    printed
}

async fn examine(settings: &Settings, dir: &DataDir, report: &mut Report) {
    let found = async {
        if settings.is_wallet() && background::can_start(settings) {
            background::ensure_running(settings, settings.passphrase()?).await?;
        }
        Running::find(dir).await
    };
    let (running, absence) = match found.await {
        Ok(running) => (Some(running), None),
        Err(absence) => (None, Some(absence)),
    };
    let mut inputs = Inputs { settings, builder: None, running };
    inputs.builder = configuration(&inputs, dir, report);
    let address = key(&inputs, report);
    let network = chain::examine(&inputs, address, report).await;
    node::examine(&inputs, absence, network, report);
    node::peers(&inputs, network, report).await;
    channels::examine(&inputs, report);
    guardians::examine(&inputs, report).await;
}

fn configuration(inputs: &Inputs<'_>, dir: &DataDir, report: &mut Report) -> Option<Builder> {
    const CHECK: &str = "configuration";
    // A running node has its settings already, so a fault in them blocks only its next start.
    let status = if inputs.running.is_some() { Status::Warning } else { Status::Blocked };
    let read = inputs.settings.builder().and_then(|mut builder| {
        builder.passphrase.prompt = None;
        crate::go_nitro::prepare(&mut builder)?;
        checks::settings(&builder).map(|()| builder)
    });
    let faulty = |error| report.fault(CHECK, status, format!("{error:#}"), "correct that setting");
    let builder = read.map_err(faulty).ok()?;
    match crate::chain::options(&builder.chain, &[]) {
        Ok(_) => report.ok(CHECK, "the settings are complete"),
        Err(_) if inputs.running.is_some() => {
            report.skip(&[CHECK], "the running node has its settings from elsewhere");
        }
        Err(error) if dir.config_file().exists() || inputs.settings.has("chain-url") => {
            let next = format!("add it to {}", dir.config_file().display());
            report.fault(CHECK, status, error, next);
        }
        Err(_) => {
            let message = format!("there is no {}", dir.config_file().display());
            report.fault(
                CHECK,
                status,
                message,
                inputs.command("init --chain-url URL --hub MULTIADDR"),
            );
        }
    }
    Some(builder)
}

/// Gives the node's address, if it can be known.
fn key(inputs: &Inputs<'_>, report: &mut Report) -> Option<Address> {
    const CHECK: &str = "key";
    if let Some(Running { info, .. }) = &inputs.running {
        report.ok(CHECK, format_args!("the address is {}", info.address));
        return Some(info.address);
    }
    let Some(builder) = &inputs.builder else {
        report.skip(&[CHECK], "it needs the configuration");
        return None;
    };
    let is_locked = builder.key.is_none()
        && builder.passphrase.given.is_none()
        && builder.data_dir.keystore_file().exists();
    match builder.gas_signer().and_then(|_| builder.signer()) {
        Ok(key) if key.is_new() => {
            let (init, import) = (inputs.command("init"), inputs.command("key import FILE"));
            report.block(CHECK, "there is no key", format!("{init} makes one, or {import}"));
        }
        Ok(key) => report.ok(CHECK, format_args!("the address is {}", key.value.address())),
        Err(error @ crate::Error::Config(_)) if is_locked => {
            report.warn(CHECK, error, "have it at hand when the node starts");
        }
        Err(error) => {
            report.block(CHECK, error, "give the right passphrase, or put back a copy of the key");
        }
    }
    builder.address().ok().flatten()
}
