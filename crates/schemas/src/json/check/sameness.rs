//! This module recognizes the parts of a schema that did not change, apart from annotations such
//! as `description`. They need no proof, however hard one would be.

use super::writer::Writer;
use super::{Checked, Checker};
use crate::json::graph::{Id, Kind, Rules, Subschema};

impl<'a> Checker<'a> {
    pub(super) fn has_same(&mut self, writer: &Writer<'a>, reader: Subschema<'a>) -> Checked<bool> {
        for &schema in writer.schemas() {
            if self.are_same(reader, schema)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn are_same(&mut self, a: Subschema<'a>, b: Subschema<'a>) -> Checked<bool> {
        self.spend(1)?;
        if a.types() != b.types() {
            return Ok(false);
        }
        if let Some(answer) = self.same.recall(&(a, b)) {
            return Ok(answer.is_ok());
        }
        self.spend(size(a.kind()).min(size(b.kind())))?;
        let Some(children) = paired_children(a.kind(), b.kind()) else { return Ok(false) };
        let opened = self.same.assume((a, b));
        let same = self.nested(|checker| {
            for (of_a, of_b) in children {
                if !checker.are_same(a.at(of_a), b.at(of_b))? {
                    return Ok(false);
                }
            }
            Ok(true)
        })?;
        self.same.settle(opened, same.then_some(()).ok_or(()));
        Ok(same)
    }
}

/// Estimates the steps that `paired_children` takes. Several entries of a list count as one step.
fn size(kind: &Kind) -> usize {
    let entries = match kind {
        Kind::Rules(rules) => {
            let values = rules.assertions.values.as_ref().map_or(0, |values| values.len());
            let names = rules.properties.len() + rules.pattern_properties.len();
            values + names + rules.assertions.required.len() + rules.tuple.len()
        }
        Kind::All(parts) | Kind::Union(_, parts) => parts.len(),
        Kind::Not(_) | Kind::Approximation(_) => 0,
    };
    entries / 8
}

/// Returns `None` if the nodes differ in more than their children.
fn paired_children(a: &Kind, b: &Kind) -> Option<Vec<(Id, Id)>> {
    let pair = |a: &[Id], b: &[Id]| {
        (a.len() == b.len()).then(|| a.iter().copied().zip(b.iter().copied()).collect())
    };
    match (a, b) {
        (Kind::All(a), Kind::All(b)) => pair(a, b),
        (Kind::Union(origin, a), Kind::Union(other, b)) if origin == other => pair(a, b),
        (Kind::Not(a), Kind::Not(b)) => Some(vec![(*a, *b)]),
        (Kind::Approximation(a), Kind::Approximation(b)) if a.keyword == b.keyword => {
            pair(&[a.strict, a.loose, a.siblings], &[b.strict, b.loose, b.siblings])
        }
        (Kind::Rules(a), Kind::Rules(b))
            if a.assertions == b.assertions
                && a.properties.keys().eq(b.properties.keys())
                && a.pattern_properties.keys().eq(b.pattern_properties.keys())
                && a.tuple.len() == b.tuple.len()
                && single(a).map(|id| id.is_some()) == single(b).map(|id| id.is_some()) =>
        {
            pair(&children(a), &children(b))
        }
        _ => None,
    }
}

fn single(rules: &Rules) -> [Option<Id>; 4] {
    [rules.additional_properties, rules.property_names, rules.items, rules.contains]
}

fn children(rules: &Rules) -> Vec<Id> {
    let listed = rules.properties.values().chain(rules.pattern_properties.values());
    listed.chain(&rules.tuple).copied().chain(single(rules).into_iter().flatten()).collect()
}
