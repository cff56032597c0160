//! The samples of a whole run, and their Markdown table.

use std::collections::BTreeMap;
use std::{fs, thread};

use anyhow::Result;

use crate::rows::{Line, Source, Target};
use crate::samples::{Metric, Samples};
use crate::statistics::{interval, median, sorted};

pub const HEADER: &str = "| Measure | Clattering | Beside | Its figure | Ratio | Target | Result |\n|---|---|---|---|---|---|---|";

/// Each series is in the order of its samples, and is not empty. An invalid run has none.
#[derive(Default)]
pub struct Results(BTreeMap<Source, BTreeMap<Metric, Vec<f64>>>);

impl Results {
    /// Stores the samples, and prints them in their order, so that a broker that was still warming
    /// up stands out.
    pub fn add(&mut self, source: Source, outcome: Result<Samples>) {
        eprintln!("  {}: {}", source.subject, source.experiment);
        let series = self.0.entry(source).or_default();
        let samples = outcome.inspect_err(|error| eprintln!("    invalid: {error:#}"));
        for (metric, value) in samples.unwrap_or_default() {
            series.entry(metric).or_default().push(value);
        }
        for (metric, values) in series {
            let shown: Vec<_> = values.iter().copied().map(rounded).collect();
            eprintln!("    {metric:?}: {} {}", shown.join(" "), metric.unit());
        }
    }

    pub fn has_run(&self, source: Source) -> bool {
        self.0.contains_key(&source)
    }

    fn series(&self, source: Source, metric: Metric) -> Option<impl Iterator<Item = f64>> {
        Some(self.0.get(&source)?.get(&metric)?.iter().copied())
    }

    /// Says whether every figure of `lines` comes from a valid run.
    pub fn cover(&self, lines: &[Line]) -> bool {
        lines.iter().all(|line| self.judged(line).is_some())
    }

    pub fn table(&self, lines: &[Line]) -> String {
        lines.iter().map(|line| format!("| {} |\n", self.cells(line).join(" | "))).collect()
    }

    /// Returns the figure that the line's target applies to. If the samples were taken in pairs, that
    /// is the median of the pairs' ratios, and it has an interval.
    fn judged(&self, line: &Line) -> Option<(f64, Option<(f64, f64)>)> {
        let ours = self.series(line.ours, line.metric)?;
        let Some((source, _)) = line.baseline else { return Some((median(&sorted(ours)), None)) };
        let theirs = self.series(source, line.baseline_metric)?;
        if !line.ours.experiment.takes_turns() {
            return Some((median(&sorted(ours)) / median(&sorted(theirs)), None));
        }
        let ratios = sorted(ours.zip(theirs).map(|(ours, theirs)| ours / theirs));
        Some((median(&ratios), Some(interval(&ratios))))
    }

    fn cells(&self, line: &Line) -> [String; 7] {
        let (judged, interval) = self.judged(line).unzip();
        let interval = interval.flatten().map_or_else(String::new, |(low, high)| {
            format!(" ({}–{})", rounded(low), rounded(high))
        });
        let unit = match line.baseline {
            Some(_) => String::new(),
            None => format!(" {}", line.metric.unit()),
        };
        let (target, is_met) = match line.target {
            Target::AtMost(limit) => {
                (format!("≤ {}{unit}", rounded(limit)), judged.map(|it| it <= limit))
            }
            Target::AtLeast(limit) => {
                (format!("≥ {}{unit}", rounded(limit)), judged.map(|it| it >= limit))
            }
            Target::Unset => (String::new(), None),
        };
        let verdict = match is_met {
            _ if judged.is_none() => "invalid",
            Some(true) => "met",
            Some(false) => "**missed**",
            None => "",
        };
        let [name, baseline, ratio] =
            line.baseline.as_ref().map_or_else(Default::default, |(source, name)| {
                [
                    name.clone(),
                    self.figure(*source, line.baseline_metric),
                    judged.map(rounded).unwrap_or_default() + &interval,
                ]
            });
        [
            line.title.clone(),
            self.figure(line.ours, line.metric),
            name,
            baseline,
            ratio,
            target,
            verdict.to_owned(),
        ]
    }

    fn figure(&self, source: Source, metric: Metric) -> String {
        let Some(values) = self.series(source, metric).map(sorted) else {
            return "invalid".to_owned();
        };
        let [middle, least, most] =
            [median(&values), values[0], values[values.len() - 1]].map(rounded);
        format!("{middle} {} ({least}–{most})", metric.unit())
    }
}

pub fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cores = thread::available_parallelism()?;
    Ok(format!(
        "{cores} cores of {}, Linux {}",
        model.unwrap_or(std::env::consts::ARCH),
        kernel.trim()
    ))
}

/// Rounds to three significant digits, or to a whole number if that has more digits.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
