//! The options of `nitro bench`.

use clap::ValueEnum;

use crate::prelude::*;

pub const HELP: &str = "\
If GO_NITRO names a go-nitro binary, it gets the same work. go-nitro binds every interface, so the \
whole benchmark then moves into a network namespace that has only loopback, which takes Linux, \
`unshare` and `ip`.

If NITRO_CLIENT names the folder clients/typescript of a checkout, in which `npm ci` and `npm run \
build` have run, `paid` also measures the TypeScript client and stock x402.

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
    /// How many buyers of the crowd pay and vanish [default: 2000, or 80 with --brief]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub(crate) buyers: Option<u64>,
    /// Keep the nodes' data on the disk of this directory [default: the temporary directory]
    #[arg(long, value_name = "DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Also draw the speed table, as SVG
    #[arg(long, value_name = "FILE")]
    pub(crate) chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// Payments, vouchers and channels through one hub, and the machine's limits
    Speed,
    /// Paid HTTP requests against unpriced ones, and with NITRO_CLIENT against stock x402
    Paid,
    /// Paid requests with 10,000 open channels against 10
    PaidChannels,
    /// Payments and the first payment with a guardian 10 ms away
    Guardian,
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
    /// `nitro fetch` when it must start the wallet's node, against when that is running
    Cold,
    /// Each of the above
    All,
    /// Resident memory over 100,000 closed channels; about five minutes
    Memory,
    /// A hub with 10,000 ledgers and 1,000 connected peers, against a tenth of each
    Hub,
    /// One seller, 2,000 buyers who pay and vanish, and a withdrawal while 50 go on; half an hour
    Crowd,
}

/// How much to measure.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) time: Duration,
    pub(crate) rounds: u8,
    pub(crate) is_brief: bool,
}

impl Effort {
    /// A count of things, or a hundredth of it in a brief run.
    pub(crate) fn size(self, full: u64) -> u64 {
        if self.is_brief { full.div_ceil(100) } else { full }
    }
}

impl Args {
    pub(crate) fn wants(&self, part: Part) -> bool {
        let is_in_all = !matches!(part, Part::Memory | Part::Hub | Part::Crowd);
        self.parts.contains(&part) || (is_in_all && self.parts.contains(&Part::All))
    }

    pub(crate) fn needs_anvil(&self) -> bool {
        self.parts.iter().any(|part| !matches!(part, Part::Hub | Part::Crowd))
    }

    pub(crate) fn effort(&self) -> Effort {
        let (time, rounds) = match self.brief {
            true => (Duration::from_millis(100), 1),
            false => (Duration::from_secs(self.seconds), self.rounds),
        };
        Effort { time, rounds, is_brief: self.brief }
    }
}
