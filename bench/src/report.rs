//! The samples of a whole run, and their Markdown table.

use std::collections::BTreeMap;
use std::{fs, thread};

use anyhow::Result;

use crate::broker::Subject;
use crate::experiment::{Experiment, Metric, Samples};
use crate::rows::{Line, Source};

/// Each series is sorted and not empty. An invalid run has none.
#[derive(Default)]
pub struct Results(BTreeMap<(Source, Metric), Vec<f64>>);

impl Results {
    /// Also shows the samples in their order, where a broker that was still warming up stands out.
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

    /// Whether every figure of `lines` comes from a valid run.
    pub fn cover(&self, lines: &[Line]) -> bool {
        let has = |line: &Line, source| self.0.contains_key(&(source, line.metric));
        lines.iter().all(|line| line.sources().into_iter().all(|source| has(line, source)))
    }

    pub fn table(&self, lines: &[Line]) -> String {
        let mut header = vec!["Measure".to_owned()];
        header.extend(Subject::ALL.map(|subject| subject.to_string()));
        header.extend(["Ratio", "Target", "Result"].map(str::to_owned));
        let rule = vec!["---".to_owned(); header.len()];
        let rows = [header, rule].into_iter().chain(lines.iter().map(|line| self.cells(line)));
        rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
    }

    fn cells(&self, line: &Line) -> Vec<String> {
        let mut cells = vec![line.title.clone()];
        cells.extend(Subject::ALL.map(|subject| {
            let sources = line.sources().into_iter().filter(|source| source.subject == subject);
            let figures: Vec<_> = sources.map(|source| self.figure(source, line.metric)).collect();
            figures.join(" → ")
        }));
        let ratio = self.ratio(line);
        let verdict = match ratio {
            None => "invalid",
            Some(ratio) if ratio <= line.limit => "met",
            Some(_) => "**missed**",
        };
        let target = format!("≤ {}", rounded(line.limit));
        cells.extend(match line.baseline {
            Some(_) => [ratio.map(rounded).unwrap_or_default(), target],
            None => [String::new(), format!("{target} {}", line.metric.unit())],
        });
        cells.push(verdict.to_owned());
        cells
    }

    fn figure(&self, source: Source, metric: Metric) -> String {
        let Some(values) = self.0.get(&(source, metric)) else {
            return "invalid".to_owned();
        };
        let [middle, least, most] =
            [median(values), values[0], values[values.len() - 1]].map(rounded);
        format!("{middle} {} ({least}–{most})", metric.unit())
    }

    fn ratio(&self, line: &Line) -> Option<f64> {
        let ours = self.0.get(&(line.source(Subject::Clattering), line.metric))?;
        let Some(baseline) = line.baseline else { return Some(median(ours)) };
        Some(median(ours) / median(self.0.get(&(baseline, line.metric))?))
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

/// To three significant digits, or to a whole number if that has more.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
