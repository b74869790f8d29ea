//! `nitro import go-nitro`: translates go-nitro's configuration file, and writes ours and the keys
//! into a data directory.

use std::{fmt::Write, net::IpAddr};

use toml::{Table, Value};

use super::{
    prelude::*,
    settings::{Settings, read_toml},
};

#[derive(clap::Subcommand)]
pub(super) enum Source {
    /// Write nitro.toml and the keys into the data directory, from go-nitro's configuration
    #[command(args = super::settings::flags(takes), after_help = HELP)]
    GoNitro {
        /// The file that go-nitro takes as -config
        #[arg(value_name = "FILE.toml")]
        file: PathBuf,
    },
}

const HELP: &str = "\
Channels are not imported: close them with go-nitro first. Where the file has no key or chain URL, \
SC_PK, CHAIN_PK and CHAIN_URL are read. No file is ever replaced. The keys are encrypted if there is \
a passphrase, from --key-passphrase-file, NITRO_KEY_PASSPHRASE or a prompt.

Example:
  nitro import go-nitro alice.toml --data-dir alice
  nitro run --config alice/nitro.toml";

fn takes(name: &str) -> bool {
    matches!(name, "data-dir" | "key-passphrase-file" | "go-nitro-rpc")
}

/// Why each key that has no counterpart is left out.
const LEFT_OUT: [(&str, &str); 6] = [
    ("usedurablestore", "the store is always durable"),
    ("durablestorefolder", "go-nitro's store is not read, so close its channels with go-nitro"),
    ("chainauthtoken", "no bearer token is sent; use a chain URL that holds its own key"),
    ("chainstartblock", "a new store starts at the chain's newest block"),
    ("guiport", "go-nitro's GUI is not served"),
    ("usenats", "RPC is served over HTTP and websocket only"),
];

/// go-nitro's settings, each taken out as it is translated.
struct Import {
    theirs: Table,
    ours: Vec<(&'static str, Value)>,
    notes: Vec<String>,
}

pub(super) fn run(Source::GoNitro { file }: Source, settings: &Settings) -> Result<()> {
    let Builder { data_dir: dir, mut passphrase, go_nitro_rpc, .. } = settings.builder()?;
    let mut import = Import { theirs: read_toml(&file)?, ours: Vec::new(), notes: Vec::new() };
    let translated = import.translate(file.parent().unwrap_or(Path::new("")));
    let (key, gas_key) = translated.with_context(|| file.display().to_string())?;
    import.go_nitro_rpc(go_nitro_rpc);
    if dir.saved_key_file().is_none() {
        passphrase.choose()?;
    }

    let mut text = Zeroizing::new(String::from("# Imported from go-nitro's configuration."));
    for (name, value) in &import.ours {
        write!(text, "\n{name} = {value}")?;
    }
    let config = dir.import(&key, gas_key.as_ref(), &passphrase, &text)?;
    if !dir.clear_key_files()?.is_empty() {
        import.note("The keys are not encrypted. `nitro key encrypt` changes that.");
    }

    say(format_args!("Wrote {}, and the key of {}.", config.display(), key.address()))?;
    if let Some(gas_key) = gas_key {
        let payer = gas_key.address();
        say(format_args!(
            "Gas and deposits come from {payer}, and payouts go to {}.",
            key.address()
        ))?;
    }
    for note in &import.notes {
        say(format_args!("- {}", escape(note)))?;
    }
    say(format_args!("Stop go-nitro, then: nitro run --config {}", config.display()))
}

impl Import {
    /// Returns the node's key, and the gas key if that is another.
    fn translate(&mut self, base: &Path) -> Result<(Signer, Option<Signer>)> {
        let key = self.key("pk", "SC_PK")?.context("it has no pk, and SC_PK is not set")?;
        let gas_key = self.key("chainpk", "CHAIN_PK")?.filter(|gas| gas.address() != key.address());
        self.set("data-dir", ".");
        self.set("dialect", "go-nitro");
        self.chain()?;
        self.peers()?;
        self.rpc(base)?;
        for (name, _) in std::mem::take(&mut self.theirs) {
            let known = LEFT_OUT.iter().find(|(known, _)| *known == name);
            let why = known.map_or("it is not a setting of go-nitro's node", |(_, why)| why);
            self.notes.push(format!("Left out {name}: {why}."));
        }
        self.note("go-nitro deposits whatever a peer asks. This node needs max-deposit for that.");
        self.note(
            "dialect is go-nitro, whose payment channels cannot be enforced on chain. If all your \
             peers run this node, make it native and add payment-app before the first start.",
        );
        Ok((key, gas_key))
    }

    fn chain(&mut self) -> Result<()> {
        let url = self.text("chainurl")?.or_else(|| variable("CHAIN_URL"));
        self.set("chain-url", url.unwrap_or_else(|| "ws://127.0.0.1:8545".into()));
        for (theirs, ours) in [("naaddress", "adjudicator"), ("caaddress", "consensus-app")] {
            match self.text(theirs)? {
                Some(text) => self.set(ours, text.parse::<Address>().context(theirs)?.to_string()),
                None => self.note(format!("It has no {theirs}: add {ours} before you start.")),
            }
        }
        if self.text("vpaaddress")?.is_some() {
            self.note("Left out vpaaddress: go-nitro's payment channels never name that app.");
        }
        Ok(())
    }

    fn peers(&mut self) -> Result<()> {
        let port = self.port("msgport", 3005)?;
        let public = self.text("publicip")?.map(|ip| ip.parse::<IpAddr>()).transpose();
        match public.context("publicip")?.filter(|ip| !ip.is_loopback()) {
            Some(ip) => {
                let (family, any) = if ip.is_ipv4() { ("ip4", "0.0.0.0") } else { ("ip6", "::") };
                self.set("listen", format!("/{family}/{any}/tcp/{port}"));
                if !ip.is_unspecified() {
                    self.set("announce", format!("/{family}/{ip}/tcp/{port}"));
                }
            }
            None => {
                self.set("listen", format!("/ip4/127.0.0.1/tcp/{port}"));
                self.note("It has no publicip, so listen takes peers from this machine only.");
            }
        }
        let list = self.text("bootpeers")?.unwrap_or_default();
        let peers: Vec<&str> = list.split(',').map(trim).filter(|peer| !peer.is_empty()).collect();
        for peer in &peers {
            nitro_p2p::address_of(peer).context("bootpeers")?;
        }
        self.set("peer", peers);
        Ok(())
    }

    fn rpc(&mut self, base: &Path) -> Result<()> {
        let port = self.port("rpcport", 4005)?;
        self.set("rpc-addr", format!("127.0.0.1:{port}"));
        let mut file = |name, default: &str| {
            let path = self.text(name)?.unwrap_or_else(|| default.into());
            // go-nitro resolves a path against its working directory, so try ours and the file's.
            let found = [Path::new(""), base].map(|dir| dir.join(&path).canonicalize());
            anyhow::Ok(found.into_iter().flatten().next().ok_or(path))
        };
        let cert = file("tlscertfilepath", "tls/statechannels.org.pem")?;
        let key = file("tlskeyfilepath", "tls/statechannels.org_key.pem")?;
        match cert.and_then(|cert| Ok((cert, key?))) {
            Ok((cert, key)) => {
                self.set("tls-cert", cert.display().to_string());
                self.set("tls-key", key.display().to_string());
            }
            Err(path) => self.note(format!(
                "Left out TLS, as there is no {path}: go-nitro's clients need tls-cert and tls-key."
            )),
        }
        Ok(())
    }

    fn go_nitro_rpc(&mut self, is_wanted: bool) {
        if is_wanted {
            self.set("go-nitro-rpc", true);
            self.note(
                "go-nitro-rpc is on: any program on this machine can spend the node's funds.",
            );
        } else {
            self.note(
                "go-nitro's API is off, as it lets any program on this machine spend the node's \
                 funds. If your application needs it, add go-nitro-rpc = true to nitro.toml.",
            );
        }
    }

    fn key(&mut self, name: &str, fallback: &str) -> Result<Option<Signer>> {
        let text = self.text(name)?.or_else(|| variable(fallback)).map(Zeroizing::new);
        text.map(|text| text.parse().map_err(|error| anyhow!("{name}: {error}"))).transpose()
    }

    fn port(&mut self, name: &str, default: u16) -> Result<u16> {
        let port = self.text(name)?.map_or(Ok(default), |text| text.parse());
        port.map_err(|_| anyhow!("{name} is not a port"))
    }

    /// Takes a setting out of go-nitro's table. An error quotes no value, as it may be a secret.
    fn text(&mut self, name: &str) -> Result<Option<String>> {
        let text = match self.theirs.remove(name) {
            None => return Ok(None),
            Some(Value::String(text)) => trim(&text).to_owned(),
            Some(Value::Integer(number)) => number.to_string(),
            Some(other) => bail!("{name} takes a string, not this {}", other.type_str()),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.ours.push((name, value.into()));
    }

    fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}
