//! Fetching channels and objectives, whole lists of them or one by the start of its id.

use super::{
    session::Session,
    views::{self, View},
};
use crate::cli::prelude::*;

const PAGE: usize = 1000;

pub(super) trait Record: View + Sized {
    type Id: FromStr + Display + Copy;
    type Status: Copy;
    /// The command that lists them.
    const COMMAND: &str;

    fn id(&self) -> Self::Id;
    async fn get(session: &Session, id: Self::Id) -> Result<Self>;
    async fn list(session: &Session, params: List<Self::Status>) -> Result<Page<Self>>;
}

pub(super) trait Channel: Record<Id = ChannelId> {}

impl<R: Record<Id = ChannelId>> Channel for R {}

macro_rules! record {
    ($type:ty, $command:literal, $id:ident: $Id:ty, $Status:ty, $get:ident($Get:ty), $list:ident) => {
        impl Record for $type {
            type Id = $Id;
            type Status = $Status;
            const COMMAND: &str = $command;

            fn id(&self) -> $Id {
                self.$id
            }

            async fn get(session: &Session, id: $Id) -> Result<Self> {
                Ok(session.client.$get(<$Get>::new(id)).await?)
            }

            async fn list(session: &Session, params: List<$Status>) -> Result<Page<Self>> {
                Ok(session.client.$list(params).await?)
            }
        }
    };
}

record!(LedgerChannel, "ledger", channel_id: ChannelId, ChannelStatus,
    get_ledger_channel(GetChannel), list_ledger_channels);
record!(PaymentChannel, "channel", channel_id: ChannelId, ChannelStatus,
    get_payment_channel(GetChannel), list_payment_channels);
record!(Objective, "objective", objective_id: ObjectiveId, ObjectiveStatus,
    get_objective(GetObjective), list_objectives);

impl Session {
    pub(super) async fn list<R: Record>(&self, status: Option<R::Status>) -> Result<()> {
        let items = self.all::<R>(status).await?;
        self.print(&items, || views::list(&items, &self.units))
    }

    pub(super) async fn show<R: Record>(&self, typed: &str) -> Result<()> {
        self.page(&self.find::<R>(typed).await?)
    }

    pub(super) async fn find<R: Record>(&self, typed: &str) -> Result<R> {
        R::get(self, self.id_of::<R>(typed).await?).await
    }

    pub(super) async fn id_of<R: Record>(&self, typed: &str) -> Result<R::Id> {
        if let Ok(id) = trim(typed).parse() {
            return Ok(id);
        }
        let hint = format!("`nitro {} list` shows them", R::COMMAND);
        only_match(typed, &self.ids::<R>().await?, R::NAME, &hint)
    }

    pub(super) async fn ids<R: Record>(&self) -> Result<Vec<R::Id>> {
        Ok(self.all::<R>(None).await?.iter().map(R::id).collect())
    }

    pub(super) async fn all<R: Record>(&self, status: Option<R::Status>) -> Result<Vec<R>> {
        let mut params = List::new().limit(PAGE);
        params.status = status;
        params.read_all(|page| R::list(self, page)).await
    }
}

/// The one id that starts as typed. The start of a channel's id names its newest objective.
pub(super) fn only_match<I: Display + Copy>(
    typed: &str,
    ids: &[I],
    what: &str,
    hint: &str,
) -> Result<I> {
    let typed = trim(typed).trim_end_matches(['…', '.']);
    let plain = |text: &str| text.to_lowercase().replacen("0x", "", 1);
    let start = plain(typed);
    if start.is_empty() {
        bail!("the {what}'s id is empty");
    }
    // An objective's id is its kind, its channel and, for a top-up, its number.
    let part = |id: &I, index| id.to_string().split('-').nth(index).map(plain);
    let digits = |id: &I| part(id, 1).or(part(id, 0)).unwrap_or_default();
    let (start, serial) = match start.rsplit_once('-') {
        Some((head, serial)) if head.contains('-') => (head, Some(serial)),
        _ => (start.as_str(), None),
    };
    let compared = |id: &I| if start.contains('-') { plain(&id.to_string()) } else { digits(id) };
    let is_numbered = |id: &I| serial.is_none() || part(id, 2).as_deref() == serial;
    let mut found: Vec<_> =
        ids.iter().rev().filter(|id| compared(id).starts_with(start) && is_numbered(id)).collect();
    found.dedup_by_key(|id| digits(id));
    match found[..] {
        [id] => Ok(*id),
        [] => bail!("no {what} has an id that starts with {typed}; {hint}"),
        [first, second, ..] => {
            bail!("{typed} is the start of several ids, such as {first} and {second}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_an_id_counts_only_if_it_is_unique() {
        let find = |typed, ids: &[&'static str]| only_match(typed, ids, "thing", "hint");
        for typed in ["ab1", " 0XAB1\r\n", "0xab1…"] {
            assert_eq!(find(typed, &["0xab12", "0xab34"]).unwrap(), "0xab12");
        }
        for (typed, fault) in
            [("ab", "several ids"), ("b1", "no thing"), ("0x", "empty"), ("", "empty")]
        {
            let error = find(typed, &["0xab12", "0xab34"]).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
        let objectives = ["DirectFund-0xab12", "DirectDefund-0xab12", "VirtualFund-0xcd"];
        assert_eq!(find("directfund-0xa", &objectives).unwrap(), objectives[0]);
        assert_eq!(find("0xa", &objectives).unwrap(), objectives[1]);
        assert_eq!(find("0xc", &objectives).unwrap(), objectives[2]);
        assert!(find("d", &objectives[..1]).is_err());
        let top_ups = ["DirectFund-0xab12", "TopUp-0xab12-1", "TopUp-0xab12-2"];
        assert_eq!(find("TopUp-0xab-1", &top_ups).unwrap(), top_ups[1]);
        assert_eq!(find("topup-0xab", &top_ups).unwrap(), top_ups[2]);
        assert_eq!(find("ab", &top_ups).unwrap(), top_ups[2]);
        assert!(find("2", &top_ups).is_err() && find("TopUp-0xab-3", &top_ups).is_err());
    }
}
