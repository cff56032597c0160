//! This module compares the limits on numbers and strings, and on any count.

use serde_json::Number;

use super::findings::Findings;
use super::writer::Writer;
use crate::json::assertions::{Assertions, Bound, Count, Side, is_multiple};
use crate::json::types::Types;
use crate::json::wording::quoted;

/// A keyword, and the rules that a reader breaks by adding it and by tightening it.
pub(super) struct Limit {
    keyword: &'static str,
    added: &'static str,
    tightened: &'static str,
}

const fn limit(keyword: &'static str, added: &'static str, tightened: &'static str) -> Limit {
    Limit { keyword, added, tightened }
}

const LENGTH: [Limit; 2] = [
    limit("minLength", "MIN_LENGTH_ADDED", "MIN_LENGTH_INCREASED"),
    limit("maxLength", "MAX_LENGTH_ADDED", "MAX_LENGTH_DECREASED"),
];
pub(super) const ITEM_COUNT: [Limit; 2] = [
    limit("minItems", "MIN_ITEMS_ADDED", "MIN_ITEMS_INCREASED"),
    limit("maxItems", "MAX_ITEMS_ADDED", "MAX_ITEMS_DECREASED"),
];
pub(super) const PROPERTY_COUNT: [Limit; 2] = [
    limit("minProperties", "MIN_PROPERTIES_ADDED", "MIN_PROPERTIES_INCREASED"),
    limit("maxProperties", "MAX_PROPERTIES_ADDED", "MAX_PROPERTIES_DECREASED"),
];
const MULTIPLE_OF: Limit = limit("multipleOf", "MULTIPLE_OF_ADDED", "MULTIPLE_OF_CHANGED");
const PATTERN: Limit = limit("pattern", "PATTERN_ADDED", "PATTERN_CHANGED");

impl Limit {
    fn of_bound(bound: &Bound) -> Self {
        let (added, tightened) = match (bound.side, bound.exclusive) {
            (Side::Lower, false) => ("MINIMUM_ADDED", "MINIMUM_INCREASED"),
            (Side::Lower, true) => ("EXCLUSIVE_MINIMUM_ADDED", "EXCLUSIVE_MINIMUM_INCREASED"),
            (Side::Upper, false) => ("MAXIMUM_ADDED", "MAXIMUM_DECREASED"),
            (Side::Upper, true) => ("EXCLUSIVE_MAXIMUM_ADDED", "EXCLUSIVE_MAXIMUM_DECREASED"),
        };
        limit(bound.side.keyword(bound.exclusive), added, tightened)
    }

    /// `writers` is the writer's own keyword with its value, if it has one.
    fn broken(&self, readers: impl ToString, writers: Option<String>) -> Findings {
        let start =
            format!("The reader has {} {}, but the writer", self.keyword, readers.to_string());
        match writers {
            None => Findings::one(
                self.added,
                format!("{start} has no such limit. Remove it from the reader."),
            ),
            Some(writers) => Findings::one(
                self.tightened,
                format!("{start} has {writers}. Use the writer's limit in the reader, or none."),
            ),
        }
    }
}

pub(super) fn check_count([min, max]: &[Limit; 2], reader: Count, writer: Count) -> Findings {
    let mut findings = Findings::default();
    if writer.min < reader.min {
        let writers = (writer.min > 0).then(|| format!("{} {}", min.keyword, writer.min));
        findings.extend(min.broken(reader.min, writers));
    }
    if writer.max > reader.max {
        let writers = (writer.max < u64::MAX).then(|| format!("{} {}", max.keyword, writer.max));
        findings.extend(max.broken(reader.max, writers));
    }
    findings
}

/// The caller has already dealt with a writer whose values can be listed.
pub(super) fn check(reader: &Assertions, writer: &Writer) -> Findings {
    let mut findings = Findings::default();
    if reader.values.is_some() {
        findings.add(
            "ENUM_ADDED",
            "The reader accepts only the values in its enum or const, but the writer allows \
             others. Remove that keyword from the reader."
                .to_owned(),
        );
    }
    if writer.types.overlaps(Types::NUMBER) {
        findings.extend(check_number(reader, writer));
    }
    if writer.types.overlaps(Types::STRING) {
        findings.extend(check_count(&LENGTH, reader.length, writer.count(|it| it.length)));
        let patterns = || writer.assertions().filter_map(|it| it.pattern.as_deref());
        if let Some(pattern) = &reader.pattern
            && !patterns().any(|other| other == pattern)
        {
            let writers = patterns().next().map(|other| format!("pattern {}", quoted(other)));
            findings.extend(PATTERN.broken(quoted(pattern), writers));
        }
    }
    findings
}

fn check_number(reader: &Assertions, writer: &Writer) -> Findings {
    let mut findings = Findings::default();
    let only_integers = !writer.types.overlaps(Types::FRACTION);
    for bound in reader.minimum.iter().chain(&reader.maximum) {
        let bounds = writer.assertions().filter_map(|it| it.bound(bound.side));
        let tightest = bounds.max_by(|a, b| a.compare_tightness(b));
        let is_within = |other: &Bound| {
            let other = if only_integers { other.for_integers() } else { other.clone() };
            other.compare_tightness(bound).is_ge()
        };
        if !tightest.is_some_and(is_within) {
            let writers =
                tightest.map(|it| format!("{} {}", it.side.keyword(it.exclusive), it.number));
            findings.extend(Limit::of_bound(bound).broken(&bound.number, writers));
        }
    }
    if let Some(of) = &reader.multiple_of {
        let stated = || writer.assertions().filter_map(|it| it.multiple_of.clone());
        let mut steps = stated().chain(only_integers.then(|| Number::from(1)));
        if !steps.any(|step| step == *of || is_multiple(&step, of) == Some(true)) {
            let writers = stated().next().map(|step| format!("multipleOf {step}"));
            findings.extend(MULTIPLE_OF.broken(of, writers));
        }
    }
    findings
}
