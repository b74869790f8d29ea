//! Writes to standard output and error, and escapes untrusted text so that it cannot control a
//! terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use comfy_table::{Table, presets};
use serde::Serialize;

/// Nobody reads standard output any more, as after `| head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

/// Writes a line, or several, to standard output.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{text}").and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::anyhow!("cannot write to standard output: {error}"),
    })
}

/// Writes a line to standard error, if anybody reads it.
pub fn note(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Writes one line of JSON to standard output.
pub fn say_json(value: &impl Serialize) -> anyhow::Result<()> {
    say(escape_with(&serde_json::to_string(value)?, |c| format!("\\u{:04x}", u32::from(c))))
}

/// Text in which nothing can move the cursor, start a line or reverse what follows.
pub fn escape(text: impl Display) -> String {
    escape_with(&text.to_string(), |c| c.escape_default().to_string())
}

fn escape_with(text: &str, spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let steers = matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2066}'..='\u{2069}');
        if c.is_control() || steers { escaped.push_str(&spell(c)) } else { escaped.push(c) }
    }
    escaped
}

/// `word` as a POSIX shell reads it back, in quotes only if it needs them.
pub fn quoted(word: impl Display) -> String {
    let word = word.to_string();
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Aligned columns of escaped text.
pub fn table<R>(rows: impl IntoIterator<Item = R>) -> String
where
    R: IntoIterator<Item: Display>,
{
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(escape).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// Names and values, one pair a line.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(pairs.into_iter().map(|(name, value)| [name.to_owned(), value]))
}

/// The start of an id, which commands take in place of the whole. A top-up keeps its number.
pub fn short(id: impl Display) -> String {
    let id = id.to_string();
    let digits = id.find("0x").unwrap_or_default() + 2;
    let serial = id.get(digits..).and_then(|rest| rest.find('-').map(|at| &rest[at..]));
    id.chars().take(digits + 8).chain(serial.unwrap_or_default().chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_text_cannot_steer_the_terminal() {
        let hostile = "é\u{1b}[2J\r\nfake\u{9b}\u{202e}";
        assert_eq!(escape(hostile), r"é\u{1b}[2J\r\nfake\u{9b}\u{202e}");
        assert_eq!(table([[hostile, "b"]]), format!("{}  b", escape(hostile)));
    }
}
