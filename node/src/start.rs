//! Starts a node from a builder: it connects to the chain, opens the store, and wires the engine to
//! the transport and the RPC server. Every check that can refuse the start comes before the first
//! write to disk.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use nitro_engine::{Config, Engine};
use nitro_p2p::Transport;
use nitro_protocols::text::trim;
use nitro_rpc::server::{Extras, Limits, Server, Tls};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use zeroize::Zeroizing;

use crate::{
    Builder, Error, Node,
    api::Address,
    chain::Chain,
    coin_prices,
    data_dir::Secret,
    host::Host,
    limits,
    node::Rpc,
    storage::{self, Opened},
    units::Units,
};

impl Builder {
    /// Checks the settings, the chain and the store, and only then writes anything and starts.
    ///
    /// It needs a Tokio runtime. Dropping the future abandons the start.
    pub async fn start(mut self) -> Result<Node, Error> {
        self.check()?;
        crate::go_nitro::prepare(&mut self)?;
        // A keystore can take seconds to open.
        let unlocked = tokio::task::spawn_blocking(move || self.unlock()).await;
        let unlocked =
            unlocked.map_err(|e| Error::DataDir(format!("the key was not read: {e}")))?;
        start(unlocked?).await
    }
}

async fn start(builder: Builder) -> Result<Node, Error> {
    let key = builder.signer()?;
    storage::check(&builder, &key).await?;
    let token = builder.rpc_addr.map(|_| builder.data_dir.token()).transpose()?;
    let signer = key.value.clone();
    let mut config = builder.engine.clone();
    add_peers(&builder, signer.address(), &mut config)?;
    config.guardians = builder.guarding.guardians(signer.address(), &config.peers)?;
    let mut extras = Extras {
        tls: tls(&builder)?,
        go_nitro: builder.go_nitro_rpc,
        hosts: builder.hosts.clone(),
        origins: builder.origins.clone(),
        pages: crate::dashboard::PAGES,
        backups: None,
    };
    extras.check().map_err(Error::Config)?;
    let gas_key = builder.gas_signer()?.unwrap_or_else(|| signer.clone());
    let chain = Chain::connect(&builder, &gas_key).await?;
    add_chain_settings(&builder, &chain, &mut config)?;
    let (network, peers) = (config.network, config.peers.clone());
    let options = nitro_p2p::Options {
        listen: builder.listen.clone(),
        announce: builder.announce.clone(),
        network,
    };
    options.check().map_err(|error| Error::Config(error.to_string()))?;
    let listener = match builder.rpc_addr {
        Some(addr) => Some(bind(addr, &extras).await?),
        None => None,
    };

    let socket = listener.as_ref().map(|(socket, _)| socket);
    let Opened { store, backups, loss } = storage::open(&builder, key, network, socket).await?;
    extras.backups = Some(backups);
    let (key, wallet) = (signer.clone(), chain.wallet.clone());
    let (engine, ports) =
        storage::blocking(move || Ok(Engine::start(config, key, store, wallet)?)).await?;
    let transport = match nitro_chain::evm::check_journal(&ports.chain.journal) {
        Ok(()) => (Transport::start(options, &signer, ports.link).await)
            .map_err(|error| Error::Listen(error.to_string())),
        Err(error) => Err(Error::Store(error.to_string())),
    };
    let transport = match transport {
        Ok(transport) => transport,
        Err(error) => {
            // Stop the engine now, so that the store is unlocked when the caller tries again.
            engine.stop().await?;
            return Err(error);
        }
    };
    let host = Arc::new(Host {
        address: signer.address(),
        network,
        tokens: chain.tokens,
        transport,
        chain: chain.health,
        cover: engine.cover(),
        warnings: engine.warnings(),
        started: CancellationToken::new(),
    });
    let rpc = listener
        .zip(token)
        .map(|(socket, token)| serve(&builder, socket, token, extras, &engine, &host));
    let rpc = rpc.transpose()?;

    let chain_ended = CancellationToken::new();
    let (guard, reading) = (chain_ended.clone().drop_guard(), (chain.run)(ports.chain));
    let (warming, handle) = (host.clone(), engine.handle());
    let tasks = [
        tokio::spawn(async move {
            reading.await;
            drop(guard);
        }),
        tokio::spawn(async move { warming.warm_up(peers).await }),
        tokio::spawn(
            async move { _ = tokio::join!(handle.settle_sales(), handle.settle_debits()) },
        ),
    ];
    let _tasks = tasks.map(AbortOnDropHandle::new);
    Ok(Node { handle: engine.handle(), engine, host, rpc, loss, chain_ended, _tasks })
}

fn add_peers(builder: &Builder, own: Address, config: &mut Config) -> Result<(), Error> {
    let named = |setting: &str, multiaddr: &String| match nitro_p2p::address_of(multiaddr) {
        Ok(address) => Ok((address, trim(multiaddr).to_owned())),
        Err(error) => Err(Error::Config(format!("{setting} '{multiaddr}': {error}"))),
    };
    config.mediator = builder.mediator.as_ref().map(|at| named("mediator", at)).transpose()?;
    if config.mediator.as_ref().is_some_and(|(address, _)| *address == own) {
        return Err(Error::Config("a node cannot be its own mediator".into()));
    }
    config.peers = builder.peers.iter().map(|at| named("peer", at)).collect::<Result<_, _>>()?;
    config.peers.extend(config.mediator.clone());
    // Several nodes may share one list of peers.
    config.peers.retain(|(address, _)| *address != own);
    config.peers.sort();
    config.peers.dedup();
    Ok(())
}

/// Adds the settings that need the chain's id, contracts and tokens.
pub(crate) fn add_chain_settings(
    builder: &Builder,
    chain: &Chain,
    config: &mut Config,
) -> Result<(), Error> {
    let units: Units = chain.tokens.iter().cloned().collect();
    let by_asset = |name, given| {
        limits::by_asset(given, &units).map_err(|fault| Error::Config(format!("{name}: {fault}")))
    };
    config.network = chain.network;
    config.tokens = chain.tokens.iter().map(|token| token.address).collect();
    config.symbols = units.symbols().clone();
    config.max_deposit = by_asset("max-deposit", &builder.max_deposit)?;
    config.max_total_deposit = by_asset("max-total-deposit", &builder.max_total_deposit)?;
    config.channel_fee = by_asset("channel-fee", &builder.channel_fee)?;
    config.max_locked = by_asset("max-locked", &builder.max_locked)?;
    config.coin_prices =
        coin_prices::by_token(&builder.coin_price, chain.network.chain_id, &chain.tokens)?;
    config.highest_coin_prices =
        coin_prices::highest(&builder.coin_price, chain.network.chain_id, &chain.tokens)?;
    builder.challenge.apply(config);
    Ok(())
}

fn tls(builder: &Builder) -> Result<Option<Tls>, Error> {
    let read = |setting: &str, path: &std::path::Path| {
        let unread = |cause| Error::Config(format!("{setting} {}: {cause}", path.display()));
        std::fs::read(path).map(Zeroizing::new).map_err(unread)
    };
    let (Some(cert), Some(key)) = (&builder.tls_cert, &builder.tls_key) else { return Ok(None) };
    let (cert, key) = (read("tls-cert", cert)?, read("tls-key", key)?);
    Tls::from_pem(&cert, &key).map(Some).map_err(Error::Config)
}

/// The socket, and the URL at which this machine reaches it.
async fn bind(addr: SocketAddr, extras: &Extras) -> Result<(TcpListener, String), Error> {
    let refused = |cause| Error::Listen(format!("cannot serve RPC at {addr}: {cause}"));
    let listener = TcpListener::bind(addr).await.map_err(refused)?;
    let mut local = listener.local_addr().map_err(refused)?;
    if extras.go_nitro {
        if !local.ip().is_loopback() && !local.ip().is_unspecified() {
            let cause = format!("go-nitro-rpc serves loopback only, which rpc-addr {addr} is not");
            return Err(Error::Config(cause));
        }
        tracing::warn!("with go-nitro-rpc, any program on this machine can spend the node's funds");
    }
    if !local.ip().is_loopback() && extras.tls.is_none() {
        tracing::warn!(%local, "RPC is open to the network, and its token travels unencrypted");
    }
    match local {
        _ if !local.ip().is_unspecified() => {}
        SocketAddr::V4(_) => local.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => local.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    Ok((listener, format!("ws://{local}")))
}

fn serve(
    builder: &Builder,
    (listener, url): (TcpListener, String),
    token: Secret<Zeroizing<String>>,
    extras: Extras,
    engine: &Engine,
    host: &Arc<Host>,
) -> Result<Rpc, Error> {
    token.save()?;
    let limits = Limits { connections: builder.max_connections as usize, ..Limits::default() };
    let server =
        Server::start(listener, engine.handle(), host.clone(), &token.value, limits, extras);
    let _url_file = builder.data_dir.record_rpc_url(&url)?;
    Ok(Rpc { server, url, token: token.value, data_dir: builder.data_dir.clone(), _url_file })
}
