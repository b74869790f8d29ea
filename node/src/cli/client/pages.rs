//! Long lists, read and printed a page at a time so that any number of rows fits in memory.

use std::pin::pin;

use futures::{Stream, TryStreamExt, future::ready, stream};

use crate::cli::prelude::*;

pub(super) const PAGE: usize = 1000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

pub(super) trait Pages<T>: Stream<Item = Result<Vec<T>>> {}

impl<T, S: Stream<Item = Result<Vec<T>>>> Pages<T> for S {}

/// Every page that is not empty. `read` is given the cursor of the page before.
pub(super) fn all<T, F>(read: impl Fn(Option<String>) -> F) -> impl Pages<T>
where
    F: Future<Output = Result<Page<T>, nitro_rpc::Error>>,
{
    let pages = stream::try_unfold(Some(None), move |after| {
        let reading = after.map(&read);
        async move {
            let Some(reading) = reading else { return anyhow::Ok(None) };
            let Page { items, next, .. } = reading.await?;
            Ok(Some((items, next.map(Some))))
        }
    });
    pages.try_filter(|items| ready(!items.is_empty()))
}

pub(super) async fn each<T>(
    pages: impl Pages<T>,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut pages = pin!(pages);
    while let Some(items) = pages.try_next().await? {
        take(items)?;
    }
    Ok(())
}

/// One array, with a row on each line. A page's last line waits for the next, which decides its comma.
pub(super) async fn print_json<T: Serialize>(pages: impl Pages<T>) -> Result<()> {
    let mut waiting = None;
    each(pages, |items| {
        let lines = items.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        say(waiting.replace(lines.join(",\n")).map_or("[".into(), |earlier| earlier + ","))
    })
    .await?;
    say(waiting.map_or("[]".into(), |last| last + "\n]"))
}

pub(super) async fn print_csv<T, R: Serialize>(
    columns: &[&str],
    pages: impl Pages<T>,
    row: impl Fn(T) -> R,
) -> Result<()> {
    say(columns.join(","))?;
    each(pages, |items| {
        let mut writer = csv::Writer::from_writer(Vec::new());
        items.into_iter().try_for_each(|item| writer.serialize(row(item)))?;
        say(String::from_utf8(writer.into_inner()?)?.trim_end_matches('\n'))
    })
    .await
}
