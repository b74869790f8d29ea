//! `nitro approval`: the owner's answer to payments above a token's `--ask-above`.

use super::{
    records::only_match,
    session::Session,
    views::{self, View, moment},
};
use crate::cli::prelude::*;

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// List the payments that tokens have asked to make
    List,
    /// Let the token make this payment, once
    Approve { id: String },
    /// Refuse it
    Deny { id: String },
}

#[derive(Serialize)]
struct Asked {
    token: String,
    #[serde(flatten)]
    approval: Approval,
}

pub(super) async fn run(session: &Session, command: Command) -> Result<()> {
    let tokens = session.client.list_tokens().await?.into_iter();
    let all: Vec<_> = tokens
        .flat_map(|AccessToken { name, approvals, .. }| {
            approvals.into_iter().map(move |approval| Asked { token: name.clone(), approval })
        })
        .collect();
    let (typed, approve) = match command {
        Command::List => return session.print(&all, || views::list(&all, &session.units)),
        Command::Approve { id } => (id, true),
        Command::Deny { id } => (id, false),
    };
    let ids: Vec<_> = all.iter().map(|asked| asked.approval.approval_id.as_str()).collect();
    let id = only_match(&typed, &ids, "approval", "`nitro approval list` shows them")?;
    let approval = session.client.decide_approval(DecideApproval::new(id.into(), approve)).await?;
    let asker = all.iter().find(|asked| asked.approval.approval_id == id);
    session.page(&Asked { token: asker.map(|it| it.token.clone()).unwrap_or_default(), approval })
}

impl View for Asked {
    const NAME: &str = "approval";
    const COLUMNS: &[&str] = &["APPROVAL", "STATUS", "TOKEN", "UP TO", "PAYEE", "EXPIRES", "FOR"];

    fn row(&self, units: &Units) -> Vec<String> {
        self.fields(units).into_iter().map(|(_, text)| text).collect()
    }

    fn fields(&self, units: &Units) -> Vec<(&'static str, String)> {
        let Self { token, approval } = self;
        vec![
            ("Approval", approval.approval_id.clone()),
            ("Status", approval.status.to_string()),
            ("Token", token.clone()),
            ("Up to", units.show(approval.amount, approval.asset)),
            ("Payee", approval.payee.to_string()),
            ("Expires", moment(approval.expires_at)),
            ("For", approval.url.clone().unwrap_or("a plain payment".into())),
        ]
    }
}
