//! Formats a drill's result as text, as JSON and as JUnit XML.

use clattering_protocol::{Count, is_hidden};
use serde_json::{Value, json};

use super::DrillArgs;
use super::causes::{self, Finding};
use super::evidence::Evidence;
use super::plan::Plan;
use super::story::{self, Story, describe_blow};
use super::verdict::{Outcome, Verdict};
use super::workload::id;

/// The text names this many records of each kind. JSON has them all.
const MAX_NAMED: usize = 3;
const MAX_EXITS_SHOWN: usize = 3;

pub struct Summary<'a> {
    args: &'a DrillArgs,
    plan: &'a Plan,
    evidence: &'a Evidence,
    verdict: &'a Verdict,
    findings: Vec<(Finding<'a>, Story)>,
}

impl<'a> Summary<'a> {
    pub fn new(
        args: &'a DrillArgs,
        plan: &'a Plan,
        evidence: &'a Evidence,
        verdict: &'a Verdict,
    ) -> Self {
        let findings = causes::find(evidence, verdict, args.expect).into_iter().map(|finding| {
            let story = story::tell(&finding, evidence, &args.input.topic);
            (finding, story)
        });
        Self { args, plan, evidence, verdict, findings: findings.collect() }
    }

    fn headline(&self) -> String {
        let promise = self.args.expect;
        match &self.verdict.outcome {
            Outcome::Passed => format!("PASSED: {promise} held"),
            Outcome::Failed => format!("FAILED: {promise} does not hold"),
            Outcome::Incomplete(reason) => format!("INCOMPLETE: {reason}"),
        }
    }

    pub fn text(&self) -> String {
        let Self { evidence, verdict, plan, .. } = self;
        let mut lines = vec![
            format!("{}.", self.headline()),
            format!(
                "{}, {} of {}, {:.0} s, --seed {}",
                Count(evidence.records.len(), "record"),
                evidence.blows().count(),
                Count(plan.blows.len(), "blow"),
                evidence.duration.as_secs_f64(),
                plan.seed
            ),
        ];
        if evidence.records.iter().any(|record| record.first.is_some()) {
            let lists = [
                ("lost", &verdict.lost),
                ("repeated", &verdict.repeated),
                ("out of order", &verdict.out_of_order),
            ];
            lines.extend(lists.map(|(label, list)| format!("  {label:13} {}", some_of(list))));
        }
        for (_, story) in &self.findings {
            lines.push(format!("\n{}.", story.title));
            lines.extend(story.lines.iter().map(|line| format!("  {line}")));
            lines.push(format!("  Cure: {}", story.cure));
        }
        if let (Outcome::Failed, Some(trouble)) = (&verdict.outcome, &evidence.trouble) {
            lines.push(format!("\nThe drill did not finish, because {trouble}."));
        }
        if !evidence.exits.is_empty() && evidence.blows().next().is_some() {
            let times = Count(evidence.exits.len(), "time");
            lines.push(format!("\nThe application exited or hung {times}, and was restarted."));
            for exit in evidence.exits.iter().take(MAX_EXITS_SHOWN) {
                let (at, last) = (exit.at.as_secs_f64(), exit.last_output.last());
                let words = last.map_or(".".to_owned(), |line| format!(". Its last line: {line}"));
                let how =
                    exit.code.map_or("hung".to_owned(), |code| format!("exited with code {code}"));
                lines.push(format!("  At {at:.1} s, copy {} {how}{words}", exit.copy));
            }
        }
        if !evidence.last_output.is_empty() {
            lines.push("\nThe application's last output:".to_owned());
            lines.extend(evidence.last_output.iter().map(|line| format!("  | {line}")));
        }
        lines.join("\n") + "\n"
    }

    pub fn json(&self) -> Value {
        let Self { evidence, verdict, plan, .. } = self;
        let records = |list: &[usize]| {
            Value::from_iter(list.iter().map(|&index| {
                let it = &evidence.records[index];
                json!({"id": id(index), "partition": it.partition, "offset": it.offset, "times_processed": it.times_processed})
            }))
        };
        let (outcome, reason) = match &verdict.outcome {
            Outcome::Passed => ("passed", None),
            Outcome::Failed => ("failed", evidence.trouble.as_ref()),
            Outcome::Incomplete(reason) => ("incomplete", Some(reason)),
        };
        let blows = evidence.blows().map(|(event, kind)| {
            let description = describe_blow(kind, event.copy, evidence.is_share_group);
            json!({"blow": kind.to_string(), "at_ms": event.at.as_millis(), "description": description})
        });
        let findings = self.findings.iter().map(|(finding, story)| {
            json!({
                "cause": story.name,
                "title": story.title,
                "ids": Value::from_iter(finding.records.iter().map(|index| id(*index))),
                "story": story.lines,
                "cure": story.cure,
            })
        });
        let exits = evidence.exits.iter().map(|it| {
            json!({"copy": it.copy, "at_ms": it.at.as_millis(), "code": it.code, "last_output": it.last_output})
        });
        json!({
            "verdict": outcome,
            "reason": reason,
            "expect": self.args.expect.to_string(),
            "seed": plan.seed,
            "plan": Value::from_iter(plan.blows.iter().map(ToString::to_string)),
            "blows": Value::from_iter(blows),
            "duration_ms": evidence.duration.as_millis(),
            "records": evidence.records.len(),
            "lost": records(&verdict.lost),
            "repeated": records(&verdict.repeated),
            "out_of_order": records(&verdict.out_of_order),
            "findings": Value::from_iter(findings),
            "exits": Value::from_iter(exits),
            "last_output": evidence.last_output,
        })
    }

    /// The drill is one test case, which is named after the promise.
    pub fn junit(&self) -> String {
        let (element, failures, errors) = match self.verdict.outcome {
            Outcome::Passed => ("system-out", 0, 0),
            Outcome::Failed => ("failure", 1, 0),
            Outcome::Incomplete(_) => ("error", 0, 1),
        };
        let message = match self.verdict.outcome {
            Outcome::Passed => String::new(),
            _ => format!(r#" message="{}""#, escape_xml(&self.headline())),
        };
        let (group, promise) = (escape_xml(&self.args.group), self.args.expect);
        let (time, text) = (self.evidence.duration.as_secs_f64(), escape_xml(&self.text()));
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="clattering drill" tests="1" failures="{failures}" errors="{errors}" time="{time:.3}">
    <testcase classname="drill.{group}" name="{promise}" time="{time:.3}">
      <{element}{message}>{text}</{element}>
    </testcase>
  </testsuite>
</testsuites>
"#
        )
    }
}

fn some_of(records: &[usize]) -> String {
    let named = Vec::from_iter(records.iter().take(MAX_NAMED).map(|index| id(*index))).join(", ");
    match records.len() {
        0 => "0".to_owned(),
        count @ ..=MAX_NAMED => format!("{count} ({named})"),
        count => format!("{count} ({named}, ...)"),
    }
}

/// XML cannot hold control characters even as references, so they are spelled out.
pub fn escape_xml(text: &str) -> String {
    String::from_iter(text.chars().map(|character| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\n' => "\n".to_owned(),
        '\u{fffe}' | '\u{ffff}' => character.escape_unicode().to_string(),
        _ if is_hidden(character) => character.escape_debug().to_string(),
        _ => character.to_string(),
    }))
}
