//! Keeps the table and the chart of `docs/performance.md` in step with a run.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::broker::Subject;
use crate::rows::{self, Line, Row};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/performance.md");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/performance.svg");

/// The page has the figures of a run's table, without its last columns of targets and results.
const HEADER: &str =
    "| Measure | Clattering | Beside | Its figure | Ratio |\n|---|---|---|---|---|\n";
const COLUMNS: usize = 5;

const BAR_PITCH: usize = 20;
/// A bar whose figure equals Kafka's would end here.
const LEVEL_X: f64 = 340.0;
const WIDTH_PER_TENFOLD: f64 = 140.0;

/// Writes `table` into the page. Lines that `table` lacks keep their figures.
pub fn update(table: &str) -> Result<()> {
    let page = fs::read_to_string(PAGE)?;
    let (before, rest) = page.split_once(HEADER).context("the page has no table of results")?;
    let old_rows = rest.split_inclusive('\n').take_while(|row| row.starts_with('|'));
    let (old, after) = rest.split_at(old_rows.map(str::len).sum());
    let lines = Vec::from_iter(Row::selected(&[]).flat_map(Row::lines));
    let found = lines.iter().filter_map(|line| {
        Some((line, table.lines().chain(old.lines()).find(|row| shows(row, line))?))
    });
    let found: Vec<_> = found.collect();
    let rows: String = found
        .iter()
        .flat_map(|(_, row)| row.split_inclusive('|').take(COLUMNS + 1).chain(["\n"]))
        .collect();
    fs::write(PAGE, [before, HEADER, &rows, after].concat())?;
    Ok(fs::write(CHART, chart(&found)?)?)
}

fn cell(row: &str, column: usize) -> &str {
    row.split('|').nth(column + 1).unwrap_or_default().trim()
}

fn shows(row: &str, line: &Line) -> bool {
    cell(row, 0) == line.title
        && cell(row, 2) == line.baseline.as_ref().map_or("", |(_, name)| name)
}

/// Draws how many times better than Kafka's each main figure is, on a logarithmic scale.
fn chart(found: &[(&Line, &str)]) -> Result<String> {
    let bar = |(line, row): &(&Line, &str)| {
        let ratio: f64 = cell(row, 4).split(' ').next()?.parse().ok()?;
        let is_kafka =
            matches!(line.baseline.as_ref()?.0.subject, Subject::Kafka | Subject::KafkaSynced);
        let gain = match line.target {
            rows::Target::AtMost(_) => ratio.recip(),
            rows::Target::AtLeast(_) => ratio,
            rows::Target::Unset => return None,
        };
        is_kafka.then(|| (line.title.replace('`', ""), gain))
    };
    let bars: Vec<_> = found.iter().filter_map(bar).collect();
    let height = (bars.len() + 3) * BAR_PITCH;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" font-family="sans-serif" font-size="12">
<rect width="800" height="{height}" fill="#fff"/>
<text x="{LEVEL_X}" y="24" font-weight="bold">Times better than Kafka (log scale)</text>
"##
    );
    for (place, (title, gain)) in bars.into_iter().enumerate() {
        let (y, end) = ((place + 2) * BAR_PITCH, LEVEL_X + gain.log10() * WIDTH_PER_TENFOLD);
        let (x, width, baseline) = (end.min(LEVEL_X), (end - LEVEL_X).abs(), y + 12);
        let label_x = x + width + 5.0;
        writeln!(
            svg,
            r##"<text x="300" y="{baseline}" text-anchor="end">{title}</text><rect x="{x:.0}" y="{y}" width="{width:.0}" height="15" fill="#2b6cb0"/><text x="{label_x:.0}" y="{baseline}">{gain:.1}×</text>"##
        )?;
    }
    Ok(svg + "</svg>\n")
}
