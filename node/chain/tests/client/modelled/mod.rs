//! The real client on a paused clock, behind a provider in this process that runs the model of
//! the adjudicator. An hour takes milliseconds, and a seed replays a run.

mod chain;
mod engine;
mod provider;

use std::{ops::Range, sync::Arc, time::Duration};

use nitro_chain::{chains, evm};
use nitro_protocols::{FixedPart, Network};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use self::{
    chain::{Model, Trouble},
    engine::{Engine, Threat},
    provider::{Contracts, Faults, Provider},
};
use crate::rig::{Chain, DURATION, Ledger, Payment, peer, us};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const PERIOD: Duration = Duration::from_secs(DURATION);
/// The provider's last spell of service in a run, faults included.
const WINDOW: Duration = Duration::from_secs(300);

/// The client checks the contracts' code, so that comes from a real deployment.
#[tokio::main(flavor = "current_thread")]
async fn contracts() -> Contracts {
    let chain = Chain::start().await;
    let Network { adjudicator, consensus_app, payment_app, .. } = chain.network;
    let mut code = Vec::new();
    for address in [adjudicator, consensus_app, payment_app] {
        code.push((address, chain.ask("eth_getCode", json!([address, "latest"])).await));
    }
    Contracts { network: chain.network, code }
}

fn on_paused_clock<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(Box::pin(work))
}

fn sometimes<T: Default>(rng: &mut ChaCha8Rng, make: impl FnOnce(&mut ChaCha8Rng) -> T) -> T {
    if rng.random_bool(0.4) { make(rng) } else { T::default() }
}

fn seconds(rng: &mut ChaCha8Rng, range: Range<u32>) -> Duration {
    rng.random_range(range) * SECOND
}

fn faults(rng: &mut ChaCha8Rng) -> Faults {
    Faults {
        per_second: sometimes(rng, |rng| Some(rng.random_range(4..25))),
        refusals: sometimes(rng, |rng| rng.random_range(0.0..0.2)),
        hangs: sometimes(rng, |rng| rng.random_range(0.0..0.01)),
        log_blocks: sometimes(rng, |rng| Some([0, 10, 100, 2000][rng.random_range(0..4)])),
        batch_channels: sometimes(rng, |rng| Some([0, 20, 200][rng.random_range(0..3)])),
        log_lag: sometimes(rng, |rng| seconds(rng, 1..120)),
        state_lag: sometimes(rng, |rng| seconds(rng, 1..6)),
        kept_blocks: sometimes(rng, |_| Some(128)),
        lacks_tags: rng.random_bool(0.1),
        outages: Vec::new(),
    }
}

/// Whether a challenge with an old state, or a window with a low total, is answered, and the answer stays.
async fn is_answered(contracts: &Contracts, seed: u64) -> Result<(), String> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let facts = chains::PUBLIC[rng.random_range(0..chains::PUBLIC.len())];
    let challenged_at = Instant::now() + seconds(rng, 90..180);
    let deadline = challenged_at + PERIOD;

    // Half the providers fail before the challenge, and serve only one window in its last quarter.
    let (mut faults, mut serves_at) = (faults(rng), challenged_at);
    if rng.random() {
        serves_at = deadline - WINDOW - seconds(rng, 0..(PERIOD / 4 - WINDOW).as_secs() as u32);
        faults.outages =
            vec![challenged_at - SECOND..serves_at, serves_at + WINDOW..deadline + PERIOD];
    }
    let spike_at = serves_at + seconds(rng, 0..60);
    let trouble = Trouble {
        dropped: sometimes(rng, |rng| rng.random_range(1..3)),
        least_tip_gwei: sometimes(rng, |rng| rng.random_range(2..30)),
        spike: sometimes(rng, |rng| Some((spike_at, rng.random_range(3..80)))),
        reorganises_challenge: rng.random_bool(0.3),
        reorganises_answer: rng.random_bool(0.3),
        floods: rng.random_bool(0.3),
        time_lag: if rng.random_bool(0.15) { 2 * DURATION } else { 0 },
    };
    let ledgers = if seed.is_multiple_of(100) { 500 } else { rng.random_range(1..25) };
    let restarts = rng.random_bool(0.3);
    let story = format!(
        "seed {seed}: {}, {ledgers} ledgers, restarts {restarts}, {faults:?}, {trouble:?}",
        facts.name
    );

    let (participants, app) =
        (vec![us().address(), peer().address()], contracts.network.consensus_app);
    let ledger = Ledger(FixedPart { participants, nonce: seed, app, challenge_duration: DURATION });
    let mut model = Model::new(Network { chain_id: facts.id, ..contracts.network }, trouble);
    let threat = match seed % 3 {
        0 => Threat::low_claim(&Payment::new(&contracts.network, seed)),
        _ => Threat::old_state(&ledger),
    };
    model.challenge_at(challenged_at, &threat);
    let provider = Arc::new(Provider::new(contracts, model, faults, rng.random()));
    let mut engine = Engine::new(threat, ledgers);

    let node = async {
        if restarts {
            tokio::select! {
                () = engine.run(&provider) => {}
                () = sleep_until(challenged_at - SECOND) => sleep_until(serves_at).await,
            }
        }
        engine.run(&provider).await;
    };
    let outcome = async {
        sleep_until(serves_at).await;
        while !provider.model().is_answered() && Instant::now() < deadline + MINUTE {
            sleep(5 * SECOND).await;
        }
    };
    tokio::select! {
        biased;
        () = outcome => {}
        () = node => {}
    }
    if provider.model().is_answered() { Ok(()) } else { Err(story) }
}

/// `SEEDS=7..8` replays one run.
#[test]
fn a_challenge_or_a_window_is_answered_behind_a_provider_that_mixes_every_fault() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..1000".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (seeds, contracts) = (first.parse::<u64>().unwrap()..end.parse().unwrap(), contracts());
    let lost: Vec<_> =
        seeds.filter_map(|seed| on_paused_clock(is_answered(&contracts, seed)).err()).collect();
    assert!(lost.is_empty(), "{} unanswered:\n{}", lost.len(), lost.join("\n"));
}

fn quiet(
    contracts: &Contracts,
    chain_id: u64,
    faults: Faults,
    ledgers: u64,
) -> (Arc<Provider>, Engine) {
    let network = Network { chain_id, ..contracts.network };
    let provider = Provider::new(contracts, Model::new(network, Trouble::default()), faults, 0);
    let (participants, app) = (vec![us().address(), peer().address()], network.consensus_app);
    let ledger = Ledger(FixedPart { participants, nonce: 0, app, challenge_duration: DURATION });
    (provider.into(), Engine::new(Threat::old_state(&ledger), ledgers))
}

/// From the twenty minutes after the first, in which every timer comes round equally often.
async fn daily_credits(contracts: &Contracts, chain_id: u64, ledgers: u64) -> u64 {
    let (provider, mut engine) = quiet(contracts, chain_id, Faults::default(), ledgers);
    let count = async {
        sleep(MINUTE + 15 * SECOND).await;
        let before = provider.usage().credits;
        sleep(20 * MINUTE).await;
        (provider.usage().credits - before) * 72
    };
    let credits = tokio::select! {
        credits = count => credits,
        () = engine.run(&provider) => unreachable!(),
    };
    assert!(engine.longest_blindness < MINUTE, "{:?}", engine.longest_blindness);
    credits
}

#[test]
fn an_idle_node_and_an_idle_hub_stay_within_a_free_plan_on_every_chain() {
    let contracts = contracts();
    let nodes = chains::PUBLIC.map(|chain| (chain.id, 1, 1_000_000));
    let hubs = [(8453, 2000, 3_000_000), (42_161, 2000, 3_000_000), (8453, 3100, 3_000_000)];
    for (chain_id, ledgers, most) in nodes.into_iter().chain(hubs) {
        let credits = on_paused_clock(daily_credits(&contracts, chain_id, ledgers));
        println!("chain {chain_id}, {ledgers} ledgers: {credits} credits a day");
        assert!(credits < most, "{credits} on chain {chain_id} with {ledgers} ledgers");
        let estimate = evm::daily_requests(ledgers as usize).credits;
        assert!((credits..credits * 115 / 100).contains(&estimate), "{estimate} for {credits}");
    }
}

#[test]
fn endless_proposals_do_not_use_a_free_plan_up() {
    let contracts = contracts();
    on_paused_clock(async {
        let (provider, mut engine) = quiet(&contracts, 8453, Faults::default(), 1);
        engine.is_pestered = true;
        tokio::time::timeout(24 * 60 * MINUTE, engine.run(&provider)).await.unwrap_err();
        println!("pestered: {:?}", provider.usage());
        assert!(provider.usage().credits < 1_000_000, "{:?}", provider.usage());
        assert!(engine.longest_blindness < MINUTE, "{:?}", engine.longest_blindness);
    });
}

#[test]
fn a_hub_restarts_within_a_minute_at_fifteen_requests_a_second() {
    let contracts = contracts();
    on_paused_clock(async {
        let faults = Faults { per_second: Some(15), ..Faults::default() };
        let (provider, mut engine) = quiet(&contracts, 42_161, faults, 2000);
        tokio::time::timeout(MINUTE, engine.run(&provider)).await.unwrap_err();
        sleep(24 * 60 * MINUTE).await;
        tokio::time::timeout(MINUTE, engine.run(&provider)).await.unwrap_err();
        let restart = engine.ready_after.expect("every ledger is read");
        println!("restarted in {restart:?}");
        assert!(engine.cursor > Some(provider.model().head() - 10_000));
    });
}

#[test]
fn a_provider_that_keeps_refusing_requests_is_a_problem_and_a_burst_at_the_start_is_not() {
    let contracts = contracts();
    let health_after = |faults: Faults, minutes: u32| {
        on_paused_clock(async {
            let (provider, mut engine) = quiet(&contracts, 8453, faults, 2000);
            tokio::time::timeout(minutes * MINUTE, engine.run(&provider)).await.unwrap_err();
            engine.health.unwrap().borrow().clone()
        })
    };
    let limited_to = |most| Faults { per_second: Some(most), ..Faults::default() };
    assert!(!health_after(limited_to(15), 20).rationed);
    assert!(!health_after(limited_to(2), 5).rationed);
    let health = health_after(limited_to(2), 20);
    assert!(health.rationed && health.problems.iter().any(|it| it.contains("plan")), "{health:?}");
}
