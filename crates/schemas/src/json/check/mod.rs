//! This module decides whether a reader's schema accepts every value that a writer's schema
//! allows. What it cannot prove, it refuses. It is lenient in two ways, as Confluent's rules are:
//!
//! - A reader may require a property that the writer leaves out, if it gives it a `default`.
//! - A reader's `oneOf` counts as `anyOf`, although a value that matches two branches is invalid.

mod arrays;
mod findings;
mod memo;
mod objects;
mod sameness;
mod scalars;
mod unions;
mod values;
mod writer;

use std::collections::HashMap;

use self::findings::Findings;
use self::memo::Memo;
use self::writer::Writer;
use super::graph::{Approximation, Graph, Id, Kind, ROOT, Subschema};
use super::patterns::Pattern;
use super::stack::on_large_stack;
use super::types::Types;
use crate::compatibility::Incompatibility;

/// A step is about one look at a keyword, a name or a value.
const MAX_STEPS: usize = 4_000_000;
/// A question costs more than one step, because its answer is kept in memory.
const STEPS_PER_QUESTION: usize = 10;
/// The most questions that may be open at once.
const MAX_DEPTH: usize = 5_000;

pub(super) fn check_reads(reader: &Graph, writer: &Graph) -> Vec<Incompatibility> {
    let outcome = on_large_stack(|| {
        let mut checker = Checker {
            reads: Memo::new(),
            same: Memo::new(),
            next_branch: HashMap::new(),
            patterns: HashMap::new(),
            steps_left: MAX_STEPS,
            depth: 0,
        };
        let [reader, writer] = [reader, writer].map(|graph| Subschema { graph, id: ROOT });
        let findings = checker.writer([writer]).and_then(|writer| checker.reads(reader, &writer));
        findings.map(Findings::into_incompatibilities)
    });
    let (rule, message) = match outcome {
        Ok(Ok(incompatibilities)) => return incompatibilities,
        Ok(Err(TooComplex)) => (
            "SCHEMA_TOO_COMPLEX",
            "The schemas have too many combinations of alternatives, or too long a chain of \
             references, to be compared. Simplify them, or set the compatibility level to NONE."
                .to_owned(),
        ),
        Err(error) => {
            ("SCHEMA_NOT_CHECKED", format!("The check did not run ({error}). Try again."))
        }
    };
    vec![Incompatibility { path: "$".to_owned(), rule, message }]
}

/// The check has used up its steps or its depth.
struct TooComplex;

type Checked<T = Findings> = Result<T, TooComplex>;

struct Checker<'a> {
    reads: Memo<(Subschema<'a>, Writer<'a>), Findings>,
    same: Memo<(Subschema<'a>, Subschema<'a>), ()>,
    /// Versions mostly keep their branches in order. So in each of the reader's unions, the search
    /// starts after the branch that fitted last.
    next_branch: HashMap<Id, usize>,
    /// A pattern is compiled when the check first needs it.
    patterns: HashMap<String, Option<Pattern>>,
    steps_left: usize,
    depth: usize,
}

impl<'a> Checker<'a> {
    fn spend(&mut self, steps: usize) -> Checked<()> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(TooComplex)?;
        Ok(())
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.spend(STEPS_PER_QUESTION)?;
        if self.depth == MAX_DEPTH {
            return Err(TooComplex);
        }
        self.depth += 1;
        let answer = work(self);
        self.depth -= 1;
        answer
    }

    /// Returns the reasons why `reader` may refuse a value that `writer` allows.
    fn reads(&mut self, reader: Subschema<'a>, writer: &Writer<'a>) -> Checked {
        self.spend(1 + writer.schemas().len())?;
        if reader.is_anything() || writer.types.is_empty() {
            return Ok(Findings::default());
        }
        let question = (reader, writer.clone());
        if let Some(answer) = self.reads.recall(&question) {
            return Ok(answer.err().unwrap_or_default());
        }
        let opened = self.reads.assume(question);
        let findings = self.nested(|checker| checker.decide(reader, writer))?;
        self.reads.settle(opened, if findings.is_empty() { Ok(()) } else { Err(findings.clone()) });
        Ok(findings)
    }

    fn decide(&mut self, reader: Subschema<'a>, writer: &Writer<'a>) -> Checked {
        if self.has_same(writer, reader)? {
            return Ok(Findings::default());
        }
        if writer.types.overlaps(!reader.types()) {
            return Ok(wrong_type(reader.types(), writer.types));
        }
        if let Some(findings) = self.reads_listed_values(reader, writer)? {
            return Ok(findings);
        }
        let has_unions = writer.unions().next().is_some();
        let findings = match reader.kind() {
            Kind::All(parts) => return self.reads_all(reader, parts, writer),
            Kind::Approximation(it) => return self.reads_approximation(reader, *it, writer),
            Kind::Union(_, branches) if has_unions => {
                return self.union_reads_unions(reader, branches, writer);
            }
            Kind::Union(origin, branches) => self.reads_union(reader, origin, branches, writer)?,
            Kind::Not(excluded) => self.reads_not(reader.at(*excluded), writer)?,
            Kind::Rules(rules) => {
                let mut findings = scalars::check(&rules.assertions, writer);
                if writer.types.overlaps(Types::OBJECT) {
                    findings.extend(self.reads_object(reader, rules, writer)?);
                }
                if writer.types.overlaps(Types::ARRAY) {
                    findings.extend(self.reads_array(reader, rules, writer)?);
                }
                findings
            }
        };
        // So far the writer's unions were ignored, which only made it allow more.
        if has_unions && !findings.is_empty() {
            self.reads_each_case(reader, writer)
        } else {
            Ok(findings)
        }
    }

    fn reads_all(&mut self, reader: Subschema<'a>, parts: &[Id], writer: &Writer<'a>) -> Checked {
        let mut findings = Findings::default();
        for &part in parts {
            findings.extend(self.reads(reader.at(part), writer)?);
        }
        Ok(findings)
    }

    fn reads_approximation(
        &mut self,
        reader: Subschema<'a>,
        approximation: Approximation,
        writer: &Writer<'a>,
    ) -> Checked {
        let findings = self.reads(reader.at(approximation.loose), writer)?;
        if !findings.is_empty() || self.reads(reader.at(approximation.strict), writer)?.is_empty() {
            return Ok(findings);
        }
        Ok(Findings::one(
            "CONDITIONAL_KEYWORD_CHANGED",
            format!(
                "What the reader's {} accepts depends on which subschemas a value matches, and \
                 those differ from the writer's. Keep them the same, or declare the properties \
                 and items outside of any union or condition.",
                approximation.keyword
            ),
        ))
    }
}

fn wrong_type(reader: Types, writer: Types) -> Findings {
    Findings::one(
        if reader.overlaps(writer) { "TYPE_NARROWED" } else { "TYPE_CHANGED" },
        format!(
            "The writer allows {writer}, but the reader accepts {}{reader}. Let the reader accept \
             the writer's type too, or put the new type in a new field.",
            if reader.is_empty() { "" } else { "only " }
        ),
    )
}
