//! The samples of a whole run, and their Markdown table.

use std::collections::BTreeMap;
use std::{fs, thread};

use anyhow::Result;

use crate::broker::Subject;
use crate::experiment::Experiment;
use crate::rows::{Line, Source, Target};
use crate::samples::{Metric, Samples};

const HEADER: &str = "| Measure | Clattering | Beside | Its figure | Ratio | Target | Result |\n|---|---|---|---|---|---|---|\n";

/// Each series is sorted and not empty. An invalid run has none.
#[derive(Default)]
pub struct Results(BTreeMap<(Source, Metric), Vec<f64>>);

impl Results {
    /// Stores the samples, and prints them in their order, so that a broker that was still warming
    /// up stands out.
    pub fn add(&mut self, subject: Subject, experiment: Experiment, samples: Samples) {
        let mut series: BTreeMap<Metric, Vec<f64>> = BTreeMap::new();
        for (metric, value) in samples {
            series.entry(metric).or_default().push(value);
        }
        for (metric, mut values) in series {
            let shown: Vec<_> = values.iter().copied().map(rounded).collect();
            eprintln!("    {metric:?}: {} {}", shown.join(" "), metric.unit());
            values.sort_by(f64::total_cmp);
            self.0.insert((Source { subject, experiment }, metric), values);
        }
    }

    /// Says whether every figure of `lines` comes from a valid run.
    pub fn cover(&self, lines: &[Line]) -> bool {
        let has = |line: &Line, source| self.0.contains_key(&(source, line.metric));
        lines.iter().all(|line| line.sources().all(|source| has(line, source)))
    }

    pub fn median(&self, subject: Subject, experiment: Experiment, metric: Metric) -> Option<f64> {
        self.0.get(&(Source { subject, experiment }, metric)).map(|values| median(values))
    }

    pub fn table(&self, lines: &[Line]) -> String {
        let rows = lines.iter().map(|line| format!("| {} |\n", self.cells(line).join(" | ")));
        HEADER.to_owned() + &rows.collect::<String>()
    }

    fn cells(&self, line: &Line) -> [String; 7] {
        let median =
            |source: Source, metric| self.median(source.subject, source.experiment, metric);
        let ours = median(line.ours, line.metric);
        let (judged, unit) = match &line.baseline {
            Some((source, _)) => (
                ours.zip(median(*source, line.baseline_metric)).map(|(ours, other)| ours / other),
                String::new(),
            ),
            None => (ours, format!(" {}", line.metric.unit())),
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
                    judged.map(rounded).unwrap_or_default(),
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
        let Some(values) = self.0.get(&(source, metric)) else {
            return "invalid".to_owned();
        };
        let [middle, least, most] =
            [median(values), values[0], values[values.len() - 1]].map(rounded);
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

fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Rounds to three significant digits, or to a whole number if that has more digits.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
