//! Formats the measurements as tables.

use super::{
    limits::{Limits, cores},
    load::Sample,
    work::Work,
};
use crate::prelude::*;

const UNKNOWN: &str = "-";
const HEADINGS: [&str; 5] = ["IN FLIGHT", "PER SECOND", "P50", "P99", "CPU EACH"];

pub(super) struct Row {
    pub(super) work: Work,
    pub(super) ours: Sample,
    pub(super) theirs: Option<Sample>,
}

impl Row {
    /// What the row is judged by: its median time in seconds, or its rate.
    pub(super) fn figure(&self, sample: &Sample) -> f64 {
        if self.work.is_latency() { sample.p50.as_secs_f64() } else { sample.rate }
    }

    pub(super) fn ratio(&self) -> Option<String> {
        let ratio = self.figure(&self.ours) / self.figure(&self.theirs?);
        let what = if self.work.is_latency() { "time" } else { "rate" };
        Some(format!("{} the {what}", times(ratio)))
    }
}

pub(super) fn machine(dir: &Path) -> String {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let mut text = format!("nitro {} on {} cores of {model}", env!("CARGO_PKG_VERSION"), cores());
    if cfg!(debug_assertions) {
        text += "\nThis is a debug build, which is several times slower than a release build.";
    }
    if is_in_memory(dir) {
        text += "\nThe data is on tmpfs, where a sync costs nothing. Name a real disk with --dir.";
    }
    text
}

#[cfg(target_os = "linux")]
fn is_in_memory(dir: &Path) -> bool {
    const TMPFS: rustix::fs::FsWord = 0x0102_1994;
    rustix::fs::statfs(dir).is_ok_and(|system| system.f_type == TMPFS)
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}

pub(super) fn speed(rows: &[Row], memory: [Option<u64>; 2], limits: &Limits) -> String {
    let has_rival = rows.iter().any(|row| row.theirs.is_some());
    let mut lines = vec![headings("WORK")];
    lines[0].extend(has_rival.then(|| "AGAINST GO-NITRO".into()));
    for row in rows {
        lines.push(line(row.work.name(), &row.ours).into_iter().chain(row.ratio()).collect());
        lines.extend(row.theirs.map(|theirs| line("  go-nitro", &theirs)));
    }
    let [ours, theirs] = memory.map(mebibytes);
    let theirs = if has_rival { format!(" (go-nitro: {theirs})") } else { String::new() };
    let vouchers = rows.iter().find(|row| row.work == Work::Vouchers).map(|row| row.ours.rate);
    format!(
        "\n{}\n\nPeak memory of a node: {ours}{theirs}\n\
         Payments that are in flight together on a channel share one voucher. All are synced.\n\
         \n{}\n\nSignatures alone would allow {} vouchers a second, and {:.0}% of that was reached.",
        table(lines),
        samples(
            "LIMIT",
            &[
                ("Sign", limits.sign),
                ("Recover", limits.recover),
                ("One commit", limits.commit),
                ("An empty RPC call", limits.calls[0]),
                ("An empty RPC call", limits.calls[1]),
            ]
        ),
        grouped(limits.vouchers()),
        100.0 * vouchers.unwrap_or_default() / limits.vouchers(),
    )
}

pub(super) fn samples(heading: &str, rows: &[(impl AsRef<str>, Sample)]) -> String {
    let lines = rows.iter().map(|(name, sample)| line(name.as_ref(), sample));
    table([headings(heading)].into_iter().chain(lines))
}

fn headings(first: &str) -> Vec<String> {
    [first].into_iter().chain(HEADINGS).map(String::from).collect()
}

fn line(name: &str, sample: &Sample) -> Vec<String> {
    let Sample { in_flight, rate, p50, p99, cpu, .. } = *sample;
    let cpu = cpu.map_or(UNKNOWN.into(), time);
    vec![name.into(), grouped(in_flight as f64), grouped(rate), time(p50), time(p99), cpu]
}

/// A whole number, with commas.
pub(super) fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub(super) fn time(time: Duration) -> String {
    match time.as_secs_f64() * 1e3 {
        ..0.1 => format!("{:.0} µs", time.as_secs_f64() * 1e6),
        millis @ ..10.0 => format!("{millis:.2} ms"),
        millis @ ..100.0 => format!("{millis:.1} ms"),
        millis => format!("{} ms", grouped(millis)),
    }
}

pub(super) fn times(ratio: f64) -> String {
    if ratio < 2.0 { format!("{ratio:.2}×") } else { format!("{ratio:.1}×") }
}

pub(super) fn mebibytes(bytes: Option<u64>) -> String {
    bytes.map_or(UNKNOWN.into(), |bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_rounded_and_grouped() {
        assert_eq!([7.4, 999.6, 1234567.0].map(grouped), ["7", "1,000", "1,234,567"]);
        let shown = [22, 1500, 17_260, 2_000_000].map(Duration::from_micros).map(time);
        assert_eq!(shown, ["22 µs", "1.50 ms", "17.3 ms", "2,000 ms"]);
    }
}
