//! `nitro fetch`: its options, and writing the body to a file or a terminal. `buyer` does the
//! paying.

use std::io::Write;

use http::{HeaderName, HeaderValue, Method, header::CONTENT_TYPE};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::session::Session;
use crate::{
    buyer::{Fetched, Fetcher, Request, Sink, User},
    cli::prelude::*,
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nitro fetch https://example.com/map.zip -o map.zip --max-price 5gwei"
)]
pub(in crate::cli) struct Args {
    /// Fetched in order
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// Write the body here, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The most to pay for one URL, like 5gwei [default: the budget, else nothing]
    #[arg(long, value_name = "AMOUNT")]
    max_price: Option<Quantity>,
    /// The most to pay for all of them [default: the max price]
    #[arg(long, value_name = "AMOUNT")]
    budget: Option<Quantity>,
    /// The method [default: GET, or POST with --data]
    #[arg(short = 'X', long = "request", value_name = "METHOD", value_parser = method)]
    method: Option<Method>,
    /// A header to send; it repeats
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The body to send, or @FILE, or @- for standard input
    #[arg(short, long)]
    data: Option<String>,
    /// Follow redirects, but pay no other origin
    #[arg(short = 'L', long)]
    location: bool,
    /// Pay nobody else
    #[arg(long, value_name = "ADDRESS")]
    payee: Option<Address>,
    /// The size of a new channel, which is locked and not paid [default: by the price]
    #[arg(long, value_name = "AMOUNT")]
    deposit: Option<Quantity>,
    /// Trust these PEM certificates in place of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Pay over plain HTTP beyond this machine
    #[arg(long)]
    allow_http: bool,
    /// Give up after this much silence
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Seconds,
}

pub(super) fn method(text: &str) -> Result<Method, http::method::InvalidMethod> {
    text.trim().to_ascii_uppercase().parse()
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    let path = args.output.as_deref().filter(|path| *path != Path::new("-"));
    if session.json && path.is_none() {
        bail!("--json needs -o FILE, as the body would share standard output");
    }
    let (requests, mut fetcher) = (args.requests()?, args.fetcher(session)?);
    let mut output = Output::open(path)?;
    for request in requests {
        let Fetched { result, paid } = fetcher.fetch(request, &mut output).await;
        output.bar = ProgressBar::hidden();
        if !paid.is_zero() && !session.json {
            note(escape(format!("Paid {}", session.units.show(paid, fetcher.asset))));
        }
        let (status, bytes) = result?;
        if session.json {
            say_json(&json!({"status": status.as_u16(), "bytes": bytes, "paid": paid}))?;
        }
    }
    Ok(())
}

impl Args {
    fn requests(&self) -> Result<Vec<Request>> {
        let header = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((
                name.trim().parse::<HeaderName>().ok()?,
                value.trim().parse::<HeaderValue>().ok()?,
            ))
        };
        let headers = self.header.iter().map(header).collect::<Option<http::HeaderMap>>();
        let mut headers = headers.context("a header is like 'Accept: text/plain'")?;
        if self.data.is_some() {
            let as_in_curl = HeaderValue::from_static("application/x-www-form-urlencoded");
            headers.entry(CONTENT_TYPE).or_insert(as_in_curl);
        }
        let mut body = Vec::new();
        match self.data.as_deref().map(|data| (data, data.strip_prefix('@'))) {
            Some((_, Some("-"))) => drop(io::stdin().read_to_end(&mut body)?),
            Some((_, Some(path))) => body = read(path.as_ref())?,
            Some((text, None)) => body = text.into(),
            None => {}
        }
        let implied = if self.data.is_some() { Method::POST } else { Method::GET };
        let (method, body) = (self.method.clone().unwrap_or(implied), bytes::Bytes::from(body));
        let request = |url| Request {
            method: method.clone(),
            url,
            headers: headers.clone(),
            body: body.clone(),
        };
        self.urls.iter().map(|url| web::url(url).context("a bad URL").map(request)).collect()
    }

    fn fetcher(&self, session: &Session) -> Result<Fetcher> {
        let typed = [&self.max_price, &self.budget, &self.deposit];
        let named = typed.into_iter().flatten().find_map(|q| session.units.asset_of(q).transpose());
        let asset = named.transpose().map_err(|fault| anyhow!(fault))?.unwrap_or_default();
        let [max_price, budget, deposit] =
            typed.map(|typed| typed.as_ref().map(|typed| session.amount(typed, asset)).transpose());
        let (max_price, budget) = (max_price?, budget?);
        let roots = self.cacert.as_deref().map(read).transpose()?;
        Ok(Fetcher {
            http: web::client(roots.as_deref()).context("--cacert")?,
            node: session.client.clone(),
            units: session.units.clone(),
            chain_id: session.info.chain_id,
            user: User::Shell,
            asset,
            max_price: max_price.or(budget).unwrap_or_default(),
            budget: budget.or(max_price).unwrap_or_default(),
            payee: self.payee,
            deposit: deposit?,
            follow_redirects: self.location,
            allow_http: self.allow_http,
            timeout: self.timeout.into(),
        })
    }
}

/// A file or standard output, with a progress bar.
struct Output {
    file: Option<File>,
    /// A file that we created and that is still empty. It is removed if no body comes.
    unused: Option<PathBuf>,
    has_begun: bool,
    /// For a terminal: the start of a character that the last chunk cut in two.
    text: Option<Vec<u8>>,
    bar: ProgressBar,
}

impl Output {
    /// Opens the file before anything is paid, and empties it only once a body comes.
    fn open(path: Option<&Path>) -> Result<Self> {
        let unused = path.filter(|path| path.symlink_metadata().is_err()).map(Path::to_owned);
        let file = path.map(|path| {
            let file = File::options().write(true).create(true).truncate(false).open(path);
            file.with_context(|| format!("cannot write to {}", path.display()))
        });
        let text = (path.is_none() && io::stdout().is_terminal()).then(Vec::new);
        let (file, bar) = (file.transpose()?, ProgressBar::hidden());
        Ok(Self { file, unused, has_begun: false, text, bar })
    }
}

impl Sink for Output {
    fn begin(&mut self, length: Option<u64>) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| !self.has_begun)
            && file.metadata()?.is_file()
        {
            file.set_len(0)?;
        }
        (self.has_begun, self.unused) = (true, None);
        if self.text.is_none() {
            let (bar, template) = match length {
                Some(length) => {
                    (ProgressBar::new(length), "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")
                }
                None => (ProgressBar::no_length(), "{spinner} {bytes} {bytes_per_sec}"),
            };
            let bar = bar.with_style(ProgressStyle::with_template(template)?);
            self.bar = bar.with_finish(ProgressFinish::AndClear);
        }
        Ok(())
    }

    fn write(&mut self, chunk: &[u8]) -> Result<()> {
        self.bar.inc(chunk.len() as u64);
        let shown = self.text.as_mut().map(|pending| escape_chunk(pending, chunk));
        let chunk = shown.as_ref().map_or(chunk, String::as_bytes);
        let written = match &mut self.file {
            Some(file) => file.write_all(chunk),
            None => io::stdout().write_all(chunk).and_then(|()| io::stdout().flush()),
        };
        written.context("cannot write the body")
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(path) = &self.unused {
            fs::remove_file(path).ok();
        }
    }
}

/// A chunk as text in which only line ends and tabs move the cursor.
fn escape_chunk(pending: &mut Vec<u8>, chunk: &[u8]) -> String {
    pending.extend_from_slice(chunk);
    let cut = pending.utf8_chunks().last().map_or(0, |last| last.invalid().len());
    let whole: Vec<u8> = pending.drain(..pending.len() - cut).collect();
    let text = String::from_utf8_lossy(&whole).replace('\r', "");
    let piece = |piece: &str| {
        let words = piece.trim_end_matches(['\n', '\t']);
        escape(words) + &piece[words.len()..]
    };
    text.split_inclusive(['\n', '\t']).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_cannot_steer_the_terminal_even_across_chunks() {
        let mut pending = Vec::new();
        let bytes = "é\t\u{1b}[2J\r\n\u{9b}".bytes();
        let shown: String = bytes.map(|byte| escape_chunk(&mut pending, &[byte])).collect();
        assert_eq!(shown, "é\t\\u{1b}[2J\n\\u{9b}");
    }
}
