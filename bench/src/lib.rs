//! The benchmark behind `nitro bench`.
//!
//! It starts anvil and nodes as child processes on loopback, in a temporary directory, and drives
//! the nodes over RPC. It starts a node by running the current executable with `run`, so it works
//! only inside the `nitro` binary.

mod chart;
mod go_nitro;
mod limits;
mod load;
mod nodes;
mod process;
mod report;
mod socket;
mod trials;
mod work;

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use clap::ValueEnum;
use nitro_terminal::{Signals, note, say};
use tempfile::TempDir;

use self::{
    go_nitro::GoNitro,
    nodes::{Nodes, Testbed},
    report::Row,
    work::Work,
};

pub const HELP: &str = "\
If GO_NITRO names a go-nitro binary, it gets the same work. go-nitro binds every interface, so the \
whole benchmark then moves into a network namespace that has only loopback, which takes Linux, \
`unshare` and `ip`.

The command fails if a balance is wrong, and never because of a time.";

#[derive(clap::Args)]
pub struct Args {
    /// What to measure
    #[arg(value_enum, ignore_case = true, value_delimiter = ',', default_value = "speed")]
    parts: Vec<Part>,
    /// How long each measurement lasts
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// How often to repeat each measurement; the median is shown
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=25))]
    rounds: u8,
    /// Do a little of everything, which checks the balances but is too short to time
    #[arg(long, conflicts_with_all = ["seconds", "rounds"])]
    brief: bool,
    /// Keep the nodes' data on the disk of this directory [default: the temporary directory]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Also draw the speed table, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Payments, vouchers and channels through one hub, and the machine's limits
    Speed,
    /// 2,000 open channels against 200
    Channels,
    /// After 1,000,000 payments and 20,000 closed channels, against a tenth of each
    History,
    /// Payments while 100 subscribers read, and while one does not
    Subscribers,
    /// The first payment with 10 ms added to every link
    Delay,
    /// A flood of calls, and a stale challenge in the middle of it
    Overload,
    /// A day's requests to the chain provider, and a hub's start under a rate limit
    Provider,
    /// Each of the above
    All,
}

/// How much to measure.
#[derive(Clone, Copy)]
struct Effort {
    time: Duration,
    rounds: u8,
    is_brief: bool,
}

impl Effort {
    /// A count of things, or a hundredth of it in a brief run.
    fn size(self, full: u64) -> u64 {
        if self.is_brief { full.div_ceil(100) } else { full }
    }
}

impl Args {
    fn wants(&self, part: Part) -> bool {
        self.parts.contains(&part) || self.parts.contains(&Part::All)
    }

    fn effort(&self) -> Effort {
        let (time, rounds) = match self.brief {
            true => (Duration::from_millis(100), 1),
            false => (Duration::from_secs(self.seconds), self.rounds),
        };
        Effort { time, rounds, is_brief: self.brief }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.chart.is_none() || args.wants(Part::Speed),
        "--chart draws the speed table, so name `speed` too"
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
        let (testbed, effort) = (Testbed::start(dir.path()).await?, args.effort());
        if args.wants(Part::Speed) {
            let rival = match go_nitro {
                Some(binary) => Some(GoNitro::prepare(binary, dir.path()).await?),
                None => None,
            };
            let rows = speed(&testbed, rival.as_ref(), effort).await?;
            if let Some(path) = &args.chart {
                std::fs::write(path, chart::draw(&rows))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        trials::run(&args, &testbed).await?;
        say("\nEvery balance adds up to the wei.")
    };
    signals.until_signal(whole).await.context("interrupted")?
}

/// Measures the speed table. Our nodes and go-nitro's alternate, so that a slow spell of the
/// machine affects both.
async fn speed(
    testbed: &Testbed,
    rival: Option<&GoNitro>,
    effort: Effort,
) -> anyhow::Result<Vec<Row>> {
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
