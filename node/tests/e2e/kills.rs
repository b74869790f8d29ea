use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{harness::*, load::Load};

#[tokio::test]
async fn random_kills_under_load_lose_no_payment_and_leave_no_objective_running() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let load = Load::new(&line).await;
    let mut random = StdRng::seed_from_u64(1);

    for _ in 0..repeats(100) {
        let running = load.run(line.payer(), random.random_range(1..50)).await;
        // The pauses only spread the kills over the work.
        tokio::time::sleep(Duration::from_millis(random.random_range(0..10))).await;
        let victim = &mut line.nodes[random.random_range(0..3)];
        victim.kill().await;
        running.end().await;
        if random.random_ratio(1, 4) {
            victim.spawn();
            tokio::time::sleep(Duration::from_millis(random.random_range(0..60))).await;
            victim.kill().await;
        }
        victim.start().await;
        load.check(&line).await;
    }
    load.audit(&net, &line).await;
}
