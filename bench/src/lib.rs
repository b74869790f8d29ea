//! The benchmark behind `nitro bench`.
//!
//! It starts anvil and nodes as child processes on loopback, in a temporary directory, and drives
//! the nodes over RPC. It starts a node by running the current executable with `run`, so it works
//! only inside the `nitro` binary. Only the crowd and the large hub run their nodes in this process.

mod args;
mod chart;
mod crowd;
mod go_nitro;
mod limits;
mod load;
mod nodes;
mod paid;
mod paywall;
mod prelude;
mod process;
mod report;
mod socket;
mod trials;
mod web;
mod work;

use self::{
    args::{Effort, Part},
    go_nitro::GoNitro,
    nodes::{Nodes, Testbed},
    prelude::*,
    report::Row,
    work::Work,
};

pub use self::args::{Args, HELP};

pub async fn run(args: Args) -> Result<()> {
    anyhow::ensure!(
        args.chart.is_none() || args.wants(Part::Speed),
        "--chart draws the speed table, so name `speed` too"
    );
    ensure!(
        args.buyers.is_none() || args.wants(Part::Crowd),
        "--buyers sets the size of the crowd, so name `crowd` too"
    );
    let go_nitro = match nitro_terminal::variable("GO_NITRO").filter(|_| args.wants(Part::Speed)) {
        Some(binary) => Some(go_nitro::isolate(binary.as_ref()).await?),
        None => None,
    };
    let mut signals = Signals::catch()?;
    let parent = args.dir.clone().unwrap_or_else(std::env::temp_dir);
    let dir = TempDir::with_prefix_in("nitro-bench-", &parent)
        .with_context(|| format!("cannot make a directory in {}", parent.display()))?;
    let whole = async {
        say(report::machine(&parent))?;
        if args.needs_anvil() {
            on_anvil(&args, dir.path(), go_nitro).await?;
        }
        if args.wants(Part::Hub) {
            note("Measuring: a hub with many customers");
            say(format_args!("\n{}", crowd::hub::run(args.effort()).await?))?;
        }
        if args.wants(Part::Crowd) {
            note("Measuring: a crowd of buyers");
            say(format_args!("\n{}", crowd::run(args.effort(), args.buyers).await?))?;
        }
        say("\nEvery balance adds up to the wei.")
    };
    signals.until_signal(whole).await.context("interrupted")?
}

async fn on_anvil(args: &Args, dir: &Path, go_nitro: Option<go_nitro::Isolated>) -> Result<()> {
    let testbed = Testbed::start(dir).await?;
    if args.wants(Part::Speed) {
        let rival = match go_nitro {
            Some(binary) => Some(GoNitro::prepare(binary, dir).await?),
            None => None,
        };
        let rows = speed(&testbed, rival.as_ref(), args.effort()).await?;
        if let Some(path) = &args.chart {
            std::fs::write(path, chart::draw(&rows))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    trials::run(args, &testbed).await
}

/// Measures the speed table. Our nodes and go-nitro's alternate, so that a slow spell of the
/// machine affects both.
async fn speed(testbed: &Testbed, rival: Option<&GoNitro>, effort: Effort) -> Result<Vec<Row>> {
    let nodes = Nodes::start(testbed, 1, None).await?;
    let (mut rows, mut rival_memory) = (Vec::new(), None);
    for work in Work::ALL {
        note(format_args!("Measuring: {}", work.name()));
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..effort.rounds {
            if let Some(rival) = rival {
                let (sample, memory) = rival.measure(work, effort.time).await?;
                theirs.push(sample);
                rival_memory = rival_memory.max(memory);
            }
            ours.push(work.measure(&nodes, effort.time).await?);
        }
        let ours = load::median(ours).context("nothing was measured")?;
        rows.push(Row { work, ours, theirs: load::median(theirs) });
    }
    let limits = limits::measure(&nodes, testbed.dir(), effort.time / 2).await?;
    let memory = work::memory(&nodes);
    nodes.close_and_audit(testbed).await?;
    say(report::speed(&rows, [memory, rival_memory], &limits))?;
    Ok(rows)
}
