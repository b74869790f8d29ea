//! The speed table as a bar chart. Each row has a linear scale of its own.

use super::report::{Row, grouped, time};

const WIDTH: usize = 760;
const MARGIN: usize = 16;
const BARS_AT: usize = 96;
const LONGEST_BAR: f64 = 420.0;
const LINE: usize = 22;

pub(super) fn draw(rows: &[Row]) -> String {
    let (mut shapes, mut y) = (Vec::new(), MARGIN);
    for row in rows {
        let better = if row.work.is_latency() { "median, less" } else { "a second, more" };
        y += LINE;
        shapes.push(format!(
            r#"<text x="{MARGIN}" y="{y}"><tspan font-weight="bold">{}</tspan> ({better} is better)</text>"#,
            row.work.name(),
        ));
        let longest = row.figure(&row.ours).max(row.theirs.map_or(0.0, |s| row.figure(&s)));
        let ratio = row.ratio().map(|ratio| format!(", {ratio}")).unwrap_or_default();
        for (name, colour, sample, remark) in [
            ("nitro-rs", "#c8551b", Some(row.ours), ratio.as_str()),
            ("go-nitro", "#7d8590", row.theirs, ""),
        ] {
            let Some(sample) = sample else { continue };
            let length = (LONGEST_BAR * row.figure(&sample) / longest).max(1.0);
            let label = if row.work.is_latency() { time(sample.p50) } else { grouped(sample.rate) };
            y += LINE;
            let (top, end) = (y - 13, BARS_AT as f64 + length + 8.0);
            shapes.extend([
                format!(r#"<text x="{MARGIN}" y="{y}">{name}</text>"#),
                format!(
                    r#"<rect x="{BARS_AT}" y="{top}" width="{length:.0}" height="16" fill="{colour}"/>"#
                ),
                format!(r#"<text x="{end:.0}" y="{y}">{label}{remark}</text>"#),
            ]);
        }
        y += LINE / 2;
    }
    let (height, shapes) = (y + MARGIN, shapes.join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="#1f2328">
<title>nitro bench</title>
<rect width="100%" height="100%" fill="#fff"/>
{shapes}
</svg>
"##
    )
}
