//! `nitro restore --guardian`: makes a new store from the copies that the node's guardians keep.

use nitro_engine::guardian::{
    restoring::{Found, Restore, Sources},
    wire::{CopyAnswer, CopyRequest},
};
use nitro_p2p::Direct;
use nitro_protocols::Signer;
use nitro_store::{Home, replica::Cipher, restoring};
use tokio::runtime::Handle;

use crate::{cli::prelude::*, data_dir::create_dir};

struct Connections<'a> {
    runtime: &'a Handle,
    open: Vec<(Address, Direct)>,
}

impl<'a> Connections<'a> {
    fn open(runtime: &'a Handle, guardians: &[(Address, String)], key: &Signer) -> Result<Self> {
        let dials = guardians.iter().map(|(address, multiaddr)| async move {
            let remedy = || {
                format!("cannot restore from guardian {address}: start it, or name only the others")
            };
            Ok((*address, Direct::connect(multiaddr, key).await.with_context(remedy)?))
        });
        let open = runtime.block_on(join_all(dials)).into_iter().collect::<Result<_>>()?;
        Ok(Self { runtime, open })
    }

    /// A guardian can give a copy only for its own chain and adjudicator, so its word is enough.
    fn network(&self) -> Result<Network> {
        let (first, others) = self.open.split_first().context("no guardian is named")?;
        for (address, other) in others {
            if let Some((what, ..)) = first.1.network.peer_mismatch(&other.network) {
                bail!("guardians {} and {address} differ in their {what}: drop one", first.0);
            }
        }
        Ok(first.1.network)
    }
}

impl Sources for Connections<'_> {
    fn addresses(&self) -> Vec<Address> {
        self.open.iter().map(|(address, _)| *address).collect()
    }

    fn ask(&mut self, guardian: Address, request: CopyRequest) -> Result<CopyAnswer, String> {
        let found = self.open.iter_mut().find(|(address, _)| *address == guardian);
        let (_, link) = found.ok_or("it was not named")?;
        let frame = self.runtime.block_on(async {
            link.send(request.encode()).await?;
            link.receive().await
        });
        let frame = frame.map_err(|error| error.to_string())?;
        CopyAnswer::decode(&frame).ok_or_else(|| "it does not answer as a guardian does".into())
    }
}

pub(super) fn run(builder: &Builder, home: &Home, is_forced: bool, runtime: &Handle) -> Result<()> {
    let dir = builder.data_dir.path();
    ensure!(
        builder.key.is_some() || builder.data_dir.saved_key_file().is_some(),
        "{} holds no key: put the node's node.key or keystore.json there, or give it as NITRO_KEY",
        dir.display()
    );
    let key = builder.signer()?.value;
    let guardians = builder.guarding.guardians(key.address(), &[])?;
    let sources = &mut Connections::open(runtime, &guardians, &key)?;
    let cipher = &Cipher::new(&key, sources.network()?);
    let mut restore = Restore { cipher, sources, is_forced };
    let seen = restore.look()?;
    create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    // The old node is fenced off only once the place is known to be free, so a restore that is run
    // by mistake on a node's own directory does it no harm.
    let Found { head, source, is_exact, .. } =
        restoring::create(home, seen.head.identity, |store| restore.run(&seen, store))?;
    let channels = if is_exact { "stay open" } else { "can only be closed" };
    say(format_args!(
        "Restored {} to {home} from guardian {source}, as it was at {}.\n\
         Start it with `nitro run` and its old options, --guardian among them. Its channels \
         {channels}, and access tokens must be created anew. The old node can no longer run.",
        key.address(),
        Timestamp(head.stamp.time),
    ))
}
