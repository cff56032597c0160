//! This module compares `anyOf`, `oneOf` and `not`, and the conditions and dependencies that the
//! graph writes with them. Every case of the writer must fit some branch of the reader.

use super::findings::Findings;
use super::writer::Writer;
use super::{Checked, Checker};
use crate::json::graph::{Id, Kind, Origin, Subschema};
use crate::json::types::Types;
use crate::json::wording::{property_step, quoted};

impl<'a> Checker<'a> {
    pub(super) fn union_reads_unions(
        &mut self,
        reader: Subschema<'a>,
        branches: &[Id],
        writer: &Writer<'a>,
    ) -> Checked {
        if self.has_same_branch(reader, branches, writer)? {
            return Ok(Findings::default());
        }
        self.reads_each_case(reader, writer)
    }

    /// Splits the writer into one case for each branch of a union. The writer must have a union.
    pub(super) fn reads_each_case(
        &mut self,
        reader: Subschema<'a>,
        writer: &Writer<'a>,
    ) -> Checked {
        let mut unions: Vec<_> = writer.unions().collect();
        // The cases of several unions multiply, but usually only one of them matters to the reader.
        if unions.len() > 1 {
            let plain = writer.without(|schema| matches!(schema.kind(), Kind::Union(..)));
            for &(union, _, branches) in &unions {
                if self.reads_cases(reader, &plain, union, branches, true)?.is_empty() {
                    return Ok(Findings::default());
                }
            }
        }
        unions.sort_by_key(|(_, origin, _)| !matches!(origin, Origin::AnyOf | Origin::OneOf));
        let (union, _, branches) = unions[0];
        let rest = writer.without(|schema| schema == union);
        self.reads_cases(reader, &rest, union, branches, unions.len() > 1)
    }

    fn reads_cases(
        &mut self,
        reader: Subschema<'a>,
        writer: &Writer<'a>,
        union: Subschema<'a>,
        branches: &[Id],
        stop_at_fault: bool,
    ) -> Checked {
        let mut findings = Findings::default();
        for &branch in branches {
            let case = self.narrowed(writer, [union.at(branch)])?;
            findings.extend(self.reads(reader, &case)?);
            if findings.is_full() || (stop_at_fault && !findings.is_empty()) {
                break;
            }
        }
        Ok(findings)
    }

    fn has_same_branch(
        &mut self,
        reader: Subschema<'a>,
        branches: &[Id],
        writer: &Writer<'a>,
    ) -> Checked<bool> {
        for &branch in branches {
            if reader.at(branch).is_anything() || self.has_same(writer, reader.at(branch))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Looks for a branch of the reader that accepts everything of a writer without unions.
    pub(super) fn reads_union(
        &mut self,
        reader: Subschema<'a>,
        origin: &Origin,
        branches: &[Id],
        writer: &Writer<'a>,
    ) -> Checked {
        let mut findings = Findings::default();
        let types = writer.types.split();
        if types.len() > 1 {
            for one in types {
                findings.extend(self.reads(reader, &writer.only(one))?);
            }
            return Ok(findings);
        }
        let mut failures = Vec::new();
        let start = self.next_branch.get(&reader.id).copied().unwrap_or(0);
        for index in (start..start + branches.len()).map(|index| index % branches.len()) {
            let branch = reader.at(branches[index]);
            if !self.excludes(branch, writer)? {
                let faults = self.reads(branch, writer)?;
                if faults.is_empty() {
                    self.next_branch.insert(reader.id, index + 1);
                    return Ok(faults);
                }
                failures.push(faults);
            }
        }
        if matches!(origin, Origin::AnyOf | Origin::OneOf) {
            if failures.len() != 1 {
                findings = no_branch(origin, writer.types, !failures.is_empty());
            }
            let nearest = failures.into_iter().min_by_key(Findings::len);
            findings.extend(nearest.unwrap_or_default());
        } else if let Some(&consequence) = branches.last() {
            findings = unmet_condition(origin);
            findings.extend(self.reads(reader.at(consequence), writer)?);
        }
        Ok(findings)
    }

    pub(super) fn reads_not(&mut self, excluded: Subschema<'a>, writer: &Writer<'a>) -> Checked {
        if self.excludes(excluded, writer)? {
            return Ok(Findings::default());
        }
        // Under `not`, the sides change places: the writer must exclude all that the reader does.
        let values = self.writer([excluded])?.only(writer.types);
        for &schema in writer.schemas() {
            if let Kind::Not(by_writer) = schema.kind()
                && self.reads(schema.at(*by_writer), &values)?.is_empty()
            {
                return Ok(Findings::default());
            }
        }
        Ok(Findings::one(
            "NOT_TYPE_EXTENDED",
            "The reader's \"not\" excludes values that the writer allows. Let it exclude no more \
             than the writer's does."
                .to_owned(),
        ))
    }

    /// Tells whether `schema` surely refuses everything that the writer allows. It knows this from
    /// the types, or from a required property, such as the tag of a union.
    fn excludes(&mut self, schema: Subschema<'a>, writer: &Writer<'a>) -> Checked<bool> {
        self.spend(1)?;
        let types = schema.types() & writer.types;
        if types != Types::OBJECT {
            return Ok(types.is_empty());
        }
        let implied = self.writer([schema])?;
        for (owner, rules) in implied.rules() {
            for name in &rules.assertions.required {
                let has_default =
                    rules.properties.get(name).is_some_and(|&id| owner.at(id).node().has_default);
                if !has_default && self.written_property(writer, name)?.types.is_empty() {
                    return Ok(true);
                }
            }
            for (name, &id) in &rules.properties {
                self.spend(writer.schemas().len())?;
                let is_tag = owner.at(id).rules().is_some_and(|it| it.assertions.values.is_some());
                if is_tag
                    && (writer.requires(name) || implied.requires(name))
                    && self.excludes_tag(owner.at(id), writer, name)?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn excludes_tag(
        &mut self,
        tag: Subschema<'a>,
        writer: &Writer<'a>,
        name: &str,
    ) -> Checked<bool> {
        let written = self.written_property(writer, name)?;
        let Some(values) = self.listed_values(&written)? else { return Ok(false) };
        for value in values {
            if self.accepts(tag, value)? != Some(false) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn no_branch(origin: &Origin, types: Types, has_nearest: bool) -> Findings {
    let keyword = if *origin == Origin::OneOf { "oneOf" } else { "anyOf" };
    let nearest =
        if has_nearest { ", or mend the nearest branch, whose faults follow" } else { "" };
    Findings::one(
        "SUM_TYPE_NARROWED",
        format!(
            "No branch of the reader's {keyword} accepts all the values of {types} that the writer \
             allows. Add a branch for them{nearest}."
        ),
    )
}

fn unmet_condition(origin: &Origin) -> Findings {
    match origin {
        Origin::Dependency(name) => Findings::one(
            "DEPENDENCY_ADDED",
            format!(
                "When {} is present, the reader asks for more than the writer promises. Remove or \
                 loosen that dependency in the reader.",
                quoted(name)
            ),
        )
        .under(&property_step(name)),
        _ => Findings::one(
            "CONDITION_NARROWED",
            "The reader's if, then and else ask for more than the writer promises. Use the \
             writer's condition in the reader, or none."
                .to_owned(),
        ),
    }
}
