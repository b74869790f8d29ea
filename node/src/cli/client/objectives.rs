//! `nitro objective`, and waiting for one.

use std::time::Instant;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish};

use super::{
    records::{Channel, Record},
    session::Session,
    views,
};
use crate::cli::prelude::*;

/// How often progress is looked at. The end of an objective is seen at once.
const LOOK_EVERY_MS: u64 = 250;

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// List the objectives and what they wait for, oldest first
    List {
        /// Only those that are running, completed or failed
        #[arg(long)]
        status: Option<ObjectiveStatus>,
    },
    /// Show one objective
    Show(Id),
    /// Wait for an objective to end, and fail if it does
    Wait {
        #[command(flatten)]
        which: Id,
        #[command(flatten)]
        limit: Limit,
    },
    /// Give up opening a channel, and release what it has locked
    Cancel(Id),
}

#[derive(Args)]
pub(in crate::cli) struct Id {
    /// Its id or the start of it; a channel's id means that channel's newest objective
    id: String,
}

#[derive(Args)]
pub(in crate::cli) struct Waiting {
    /// Print the ids at once, and leave the node to finish
    #[arg(long, conflicts_with = "timeout")]
    pub(super) no_wait: bool,
    #[command(flatten)]
    pub(super) limit: Limit,
}

#[derive(Args, Clone, Copy, Default)]
pub(in crate::cli) struct Limit {
    /// Stop waiting after this long, like 90s; the node goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Seconds>,
}

impl Limit {
    pub(super) fn has_passed(&self, began: Instant) -> bool {
        self.timeout.is_some_and(|timeout| began.elapsed() >= Duration::from(timeout))
    }
}

pub(super) async fn run(session: &Session, command: Command) -> Result<()> {
    match command {
        Command::List { status } => session.list::<Objective>(status).await,
        Command::Show(which) => session.show::<Objective>(&which.id).await,
        Command::Wait { which, limit } => {
            let id = session.id_of::<Objective>(&which.id).await?;
            session.page(&complete(session, id, limit).await?)
        }
        Command::Cancel(which) => {
            let params = CancelObjective::new(session.id_of::<Objective>(&which.id).await?);
            session.page(&session.client.cancel_objective(params).await?)
        }
    }
}

/// Waits for the objective that a call started, unless `--no-wait` is given, and shows its channel.
pub(super) async fn finish<C: Channel>(
    session: &Session,
    started: Started,
    waiting: Waiting,
) -> Result<()> {
    if waiting.no_wait {
        let ids = [
            ("Channel", started.channel_id.to_string()),
            ("Objective", started.objective_id.to_string()),
        ];
        return session.print(&started, || fields(ids));
    }
    complete(session, started.objective_id, waiting.limit).await?;
    session.page(&C::get(session, started.channel_id).await?)
}

/// Waits for the objective, showing its progress. Any end but `Completed` is an error.
pub(in crate::cli) async fn complete(
    session: &Session,
    id: ObjectiveId,
    limit: Limit,
) -> Result<Objective> {
    let goes_on = format!("the node goes on, and `nitro objective wait {}` follows it", short(id));
    let Some(ended) = Signals::catch()?.until_signal(follow(session, id, limit)).await else {
        bail!("stopped waiting; {goes_on}");
    };
    let objective = ended.with_context(|| format!("cannot follow {}", short(id)))?;
    if let Some(refused) = objective.refused_fee {
        let asset = PaymentChannel::get(session, objective.channel_id).await?.asset;
        let [fee, limit] = [refused.fee, refused.max_fee].map(|it| session.units.show(it, asset));
        bail!(
            "the hubs charge {fee}, and only {limit} was allowed: nothing was paid. To accept the \
             fee, raise --max-fee, and the token's limit if it has one"
        );
    }
    match objective.status {
        ObjectiveStatus::Completed => Ok(objective),
        ObjectiveStatus::Running => bail!("timed out {}; {goes_on}", views::detail(&objective)),
        _ => bail!("{} failed: {}", short(id), views::detail(&objective)),
    }
}

async fn follow(session: &Session, id: ObjectiveId, limit: Limit) -> Result<Objective> {
    let (began, mut progress) = (Instant::now(), Progress::new());
    loop {
        let params = WaitObjective::new(id).timeout_ms(LOOK_EVERY_MS);
        let objective = session.client.wait_objective(params).await?;
        if objective.status != ObjectiveStatus::Running || limit.has_passed(began) {
            return Ok(objective);
        }
        let deadline = dispute(session, &objective).await?.and_then(|dispute| dispute.deadline);
        let deadline = deadline.map(|at| format!(" (challenge ends {})", views::moment(at)));
        progress.show(views::detail(&objective) + &deadline.unwrap_or_default());
    }
}

async fn dispute(session: &Session, objective: &Objective) -> Result<Option<Dispute>> {
    Ok(match objective.kind {
        ObjectiveKind::DirectFund | ObjectiveKind::DirectDefund | ObjectiveKind::TopUp => {
            LedgerChannel::get(session, objective.channel_id).await?.dispute
        }
        _ => PaymentChannel::get(session, objective.channel_id).await?.dispute,
    })
}

/// On standard error: a spinner for a terminal, and a line for each change otherwise.
pub(in crate::cli) struct Progress {
    spinner: Option<ProgressBar>,
    shown: String,
}

impl Progress {
    pub(in crate::cli) fn new() -> Self {
        let spinner = io::stderr().is_terminal().then(|| {
            let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        Self { spinner, shown: String::new() }
    }

    pub(in crate::cli) fn show(&mut self, text: String) {
        if text != self.shown {
            match &self.spinner {
                Some(spinner) => spinner.set_message(escape(&text)),
                None => note(escape(&text)),
            }
            self.shown = text;
        }
    }
}
