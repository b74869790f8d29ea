//! Runs the speed table's work on go-nitro, for comparison.

mod namespace;
mod node;
mod path;

use rustls::{ClientConfig, RootCertStore};

use super::{
    load::Sample,
    work::{self, Work},
};
use crate::prelude::*;

pub(super) use self::namespace::{Isolated, isolate};

/// go-nitro's messages can overtake each other, which crashes or stalls a node, so a measurement is
/// retried.
const ATTEMPTS: usize = 3;

/// go-nitro's own chain, and what each of its nodes is started with.
pub(super) struct GoNitro {
    binary: Isolated,
    anvil: Anvil,
    dir: PathBuf,
    flags: Vec<String>,
    tls: Arc<ClientConfig>,
}

impl GoNitro {
    pub(super) async fn prepare(binary: Isolated, dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize()?;
        // On later forks it miscomputes block hashes, and drops every event.
        let anvil = Anvil::start(&["--hardfork", "shanghai"]).await?;
        let mut flags = vec![format!("-chainurl={}", anvil.ws_url())];
        for (flag, contract) in
            [("na", "NitroAdjudicator"), ("ca", "ConsensusApp"), ("vpa", "VirtualPaymentApp")]
        {
            let address = anvil.deploy(&Artifacts::fetch_contract(contract).await?).await?;
            flags.push(format!("-{flag}address={address}"));
        }

        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let (cert, key) = (certified.cert.pem(), certified.signing_key.serialize_pem());
        for (name, pem) in [("cert", cert), ("key", key)] {
            fs::write(dir.join(name), pem)?;
            // Each node runs in a folder of `dir`.
            flags.push(format!("-tls{name}filepath=../{name}"));
        }
        let mut roots = RootCertStore::empty();
        roots.add(certified.cert.der().clone())?;
        #[expect(
            deprecated,
            reason = "it lacks post-quantum algorithms, which loopback does without"
        )]
        let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Ok(Self { binary, anvil, dir, flags, tls: tls.into() })
    }

    /// Measures on fresh nodes, and gives their peak memory too.
    pub(super) async fn measure(
        &self,
        work: Work,
        time: Duration,
    ) -> Result<(Sample, Option<u64>)> {
        let attempt = async || {
            let nodes = path::Nodes::start(self).await?;
            anyhow::Ok((work.measure(&nodes, time).await?, work::memory(&nodes)))
        };
        for _ in 1..ATTEMPTS {
            match attempt().await {
                Ok(measured) => return Ok(measured),
                Err(error) => note(escape(format_args!("go-nitro gets another try: {error:#}"))),
            }
        }
        attempt().await.with_context(|| format!("go-nitro failed {ATTEMPTS} times"))
    }
}
