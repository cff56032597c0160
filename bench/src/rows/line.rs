//! A line of the table: one of our figures, its baseline and its target.

use self::Target::{AtMost, Unset};
use crate::broker::Subject::{self, Kafka, KafkaWithOurTimers};
use crate::data::Pace;
use crate::experiment::Experiment;
use crate::samples::Metric;

/// Where a figure comes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub subject: Subject,
    pub experiment: Experiment,
}

/// A target applies to the ratio. Without a baseline, it applies to our median in
/// the metric's unit.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Unset,
}

pub struct Line {
    pub title: String,
    pub metric: Metric,
    pub ours: Source,
    /// The figure to compare with, and its name in the table.
    pub baseline: Option<(Source, String)>,
    /// This differs from `metric` if one experiment measures both figures.
    pub baseline_metric: Metric,
    pub target: Target,
}

impl Line {
    pub fn needs_kafka(&self) -> bool {
        self.ours.experiment == Experiment::Latency(Pace::HalfOfKafka)
            || self.sources().any(|it| it.subject.is_kafka())
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> + use<> {
        self.baseline.as_ref().map(|(source, _)| *source).into_iter().chain([self.ours])
    }
}

/// One of our figures, before it is given a target.
#[derive(Clone)]
pub(super) struct Figure(String, Subject, Experiment, Metric);

pub(super) fn figure(
    title: impl Into<String>,
    subject: Subject,
    experiment: Experiment,
    metric: Metric,
) -> Figure {
    Figure(title.into(), subject, experiment, metric)
}

impl Figure {
    pub fn alone(&self, target: Target) -> Line {
        let Self(title, subject, experiment, metric) = self.clone();
        let ours = Source { subject, experiment };
        Line { title, metric, ours, baseline: None, baseline_metric: metric, target }
    }

    pub fn beside(&self, subject: Subject, target: Target) -> Line {
        let baseline = Some((Source { subject, experiment: self.2 }, subject.to_string()));
        Line { baseline, ..self.alone(target) }
    }

    pub fn beside_itself(
        &self,
        name: impl Into<String>,
        experiment: Experiment,
        target: Target,
    ) -> Line {
        Line {
            baseline: Some((Source { subject: self.1, experiment }, name.into())),
            ..self.alone(target)
        }
    }

    pub fn beside_metric(&self, name: &str, baseline_metric: Metric, target: Target) -> Line {
        Line { baseline_metric, ..self.beside_itself(name, self.2, target) }
    }

    pub fn beside_both_timers(&self, limit: f64) -> [Line; 2] {
        [self.beside(Kafka, AtMost(limit)), self.beside(KafkaWithOurTimers, Unset)]
    }
}
