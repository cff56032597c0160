//! This module compares objects. What matters most is an object's content model, which says what
//! an undeclared property may hold: nothing if it is closed, anything if it is open, and what
//! `patternProperties` or `additionalProperties` allows if it is partially open.

use std::collections::BTreeSet;

use super::findings::Findings;
use super::scalars::{PROPERTY_COUNT, check_count};
use super::writer::Writer;
use super::{Checked, Checker};
use crate::json::graph::{ANYTHING, Rules, Subschema};
use crate::json::patterns::are_disjoint;
use crate::json::types::Types;
use crate::json::wording::{property_step, quoted};

static NO_RULES: Rules = Rules::NONE;

/// The schemas that apply to one property.
struct Applied<'a> {
    surely: Vec<Subschema<'a>>,
    /// These apply or not, depending on a pattern that gave up.
    perhaps: Vec<Subschema<'a>>,
}

impl<'a> Checker<'a> {
    pub(super) fn reads_object(
        &mut self,
        reader: Subschema<'a>,
        rules: &'a Rules,
        writer: &Writer<'a>,
    ) -> Checked {
        let declared: BTreeSet<&str> =
            writer.rules().flat_map(|(_, it)| it.properties.keys()).map(String::as_str).collect();
        let required: BTreeSet<_> = writer.assertions().flat_map(|it| &it.required).collect();
        self.spend(declared.len() + required.len() + rules.assertions.required.len())?;

        let mut findings = Findings::default();
        for name in rules.assertions.required.iter().filter(|name| !required.contains(name)) {
            let has_default =
                rules.properties.get(name).is_some_and(|&id| reader.at(id).node().has_default);
            if !has_default && !findings.is_full() {
                findings
                    .extend(missing(declared.contains(name.as_str())).under(&property_step(name)));
            }
        }
        let mut names: BTreeSet<_> = rules.properties.keys().map(String::as_str).collect();
        if rules.additional_properties.is_some() || !rules.pattern_properties.is_empty() {
            names.extend(&declared);
        }
        for name in names {
            if findings.is_full() {
                return Ok(findings);
            }
            let faults =
                self.reads_property(reader, rules, writer, name, declared.contains(name))?;
            if !faults.is_empty() {
                findings.extend(faults.under(&property_step(name)));
            }
        }
        findings.extend(self.reads_undeclared(reader, rules, writer)?.under(".*"));
        if let Some(schema) = rules.property_names {
            findings.extend(self.reads_names(reader.at(schema), writer, &declared)?);
        }
        let mut count = writer.count(|it| it.property_count);
        count.min = count.min.max(required.len() as u64);
        if is_closed(writer) {
            count.max = count.max.min(declared.len() as u64);
        }
        findings.extend(check_count(&PROPERTY_COUNT, rules.assertions.property_count, count));
        Ok(findings)
    }

    fn applied(&mut self, owner: Subschema<'a>, rules: &Rules, name: &str) -> Checked<Applied<'a>> {
        self.spend(1 + name.len() / 256)?;
        let declared = rules.properties.get(name).map(|&id| owner.at(id));
        let mut applied = Applied { surely: Vec::from_iter(declared), perhaps: Vec::new() };
        for (pattern, &id) in &rules.pattern_properties {
            match self.matches(owner, pattern, name)? {
                Some(true) => applied.surely.push(owner.at(id)),
                Some(false) => {}
                None => applied.perhaps.push(owner.at(id)),
            }
        }
        if applied.surely.is_empty() {
            let list =
                if applied.perhaps.is_empty() { &mut applied.surely } else { &mut applied.perhaps };
            list.extend(rules.additional_properties.map(|id| owner.at(id)));
        }
        Ok(applied)
    }

    /// Returns the writer of one property of the objects that `writer` allows.
    pub(super) fn written_property(
        &mut self,
        writer: &Writer<'a>,
        name: &str,
    ) -> Checked<Writer<'a>> {
        let mut schemas = Vec::new();
        for (owner, rules) in writer.rules() {
            schemas.extend(self.applied(owner, rules, name)?.surely);
        }
        self.writer(schemas)
    }

    fn reads_property(
        &mut self,
        reader: Subschema<'a>,
        rules: &Rules,
        writer: &Writer<'a>,
        name: &str,
        writer_declares: bool,
    ) -> Checked {
        let written = self.written_property(writer, name)?;
        let Applied { surely, perhaps } = self.applied(reader, rules, name)?;
        let mut faults = Findings::default();
        for &schema in surely.iter().chain(&perhaps) {
            faults.extend(self.reads(schema, &written)?);
        }
        let (rule, message) = match (rules.properties.contains_key(name), writer_declares) {
            _ if faults.is_empty() => return Ok(faults),
            (true, true) | (false, false) => return Ok(faults),
            (true, false) if written.schemas().is_empty() => (
                "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
                "The reader declares this property and the writer does not. The writer's object is \
                 open, so its records may hold any value under this name, which the reader would \
                 refuse. Give the property the schema {} in the reader. To add typed properties \
                 freely, close the object with \"additionalProperties\": false from its first \
                 version on, or use a compatibility level that checks only the other direction.",
            ),
            (true, false) => (
                "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
                "The reader declares this property and the writer does not. The writer's object is \
                 partially open, so its records may hold under this name whatever its \
                 patternProperties or additionalProperties allows. Let the reader accept all of that.",
            ),
            (false, true) if surely.iter().any(|schema| schema.types().is_empty()) => (
                "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL",
                "The writer declares this property and the reader does not. The reader's object is \
                 closed, so it refuses every record that has the property. Declare the property \
                 in the reader too, or leave the reader's object open.",
            ),
            (false, true) => (
                "PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
                "The writer declares this property and the reader does not. The reader's object is \
                 partially open, so its patternProperties or additionalProperties applies, and \
                 refuses some of the writer's values. Declare the property in the reader too.",
            ),
        };
        let mut findings = Findings::one(rule, message.to_owned());
        if rule.ends_with("PARTIALLY_OPEN_CONTENT_MODEL") {
            findings.extend(faults);
        }
        Ok(findings)
    }

    /// Checks the properties that neither side declares. Each of the writer's schemas limits
    /// them, so it is enough that the reader accepts what one of those allows.
    fn reads_undeclared(
        &mut self,
        reader: Subschema<'a>,
        rules: &Rules,
        writer: &Writer<'a>,
    ) -> Checked {
        let mut findings = self.reads_undeclared_of((reader, rules), (reader, &NO_RULES))?;
        for (owner, written) in writer.rules() {
            let is_open =
                written.additional_properties.is_none() && written.pattern_properties.is_empty();
            if !findings.is_empty() && !is_open {
                findings = self.reads_undeclared_of((reader, rules), (owner, written))?;
            }
        }
        Ok(findings)
    }

    fn reads_undeclared_of(
        &mut self,
        (reader, rules): (Subschema<'a>, &Rules),
        (owner, written): (Subschema<'a>, &Rules),
    ) -> Checked {
        let mut findings = Findings::default();
        let additional = reader.at(rules.additional_properties.unwrap_or(ANYTHING));
        let written_additional =
            self.writer(written.additional_properties.map(|id| owner.at(id)))?;
        if !self.reads(additional, &written_additional)?.is_empty() {
            findings.extend(additional_narrowed(additional.types().is_empty()));
        }
        for (pattern, &id) in &written.pattern_properties {
            let values = self.writer([owner.at(id)])?;
            if !rules.pattern_properties.contains_key(pattern)
                && !self.reads(additional, &values)?.is_empty()
            {
                let message = format!(
                    "The writer allows properties whose names match {}. The reader lacks that \
                     pattern, and its object is not open to them. Add the pattern to the reader.",
                    quoted(pattern)
                );
                findings.add("PATTERN_PROPERTY_REMOVED", message);
            }
        }
        for (pattern, &id) in &rules.pattern_properties {
            if let Some(&same) = written.pattern_properties.get(pattern) {
                let values = self.writer([owner.at(same)])?;
                findings.extend(self.reads(reader.at(id), &values)?);
                continue;
            }
            let mut holds = self.reads(reader.at(id), &written_additional)?.is_empty();
            for (other, &other_id) in &written.pattern_properties {
                self.spend(1 + (pattern.len() + other.len()) / 64)?;
                if holds && !are_disjoint(pattern, other) {
                    let values = self.writer([owner.at(other_id)])?;
                    holds = self.reads(reader.at(id), &values)?.is_empty();
                }
            }
            if !holds {
                let message = format!(
                    "The reader restricts properties whose names match {}. The writer's object is \
                     not closed to such names, so its records may hold other values under them. \
                     Remove the pattern from the reader, or let it accept those values.",
                    quoted(pattern)
                );
                findings.add("PATTERN_PROPERTY_ADDED", message);
            }
        }
        Ok(findings)
    }

    fn reads_names(
        &mut self,
        schema: Subschema<'a>,
        writer: &Writer<'a>,
        declared: &BTreeSet<&str>,
    ) -> Checked {
        let promised = writer.rules().filter_map(|(owner, it)| Some(owner.at(it.property_names?)));
        let names = self.writer(promised)?.only(Types::STRING);
        let mut holds = self.reads(schema, &names)?.is_empty();
        if !holds && is_closed(writer) {
            holds = true;
            for name in declared {
                holds &= self.accepts_name(schema, name)? == Some(true);
            }
        }
        let message = "The reader's propertyNames refuses names that the writer allows. Use the \
                       writer's propertyNames in the reader, or none.";
        Ok(if holds {
            Findings::default()
        } else {
            Findings::one("PROPERTY_NAMES_NARROWED", message.to_owned())
        })
    }
}

fn is_closed(writer: &Writer) -> bool {
    writer.rules().any(|(owner, rules)| {
        rules.pattern_properties.is_empty()
            && rules.additional_properties.is_some_and(|id| owner.at(id).types().is_empty())
    })
}

fn missing(writer_declares: bool) -> Findings {
    let (rule, writer) = match writer_declares {
        true => ("REQUIRED_ATTRIBUTE_ADDED", "may leave it out"),
        false => ("REQUIRED_PROPERTY_ADDED", "does not declare it"),
    };
    let message = format!(
        "The reader requires this property, but the writer {writer}. Make it optional in the \
         reader, or give it a default there."
    );
    Findings::one(rule, message)
}

fn additional_narrowed(reader_is_closed: bool) -> Findings {
    let (rule, message) = match reader_is_closed {
        true => (
            "ADDITIONAL_PROPERTIES_REMOVED",
            "The reader's object is closed and the writer's is not, so the reader would refuse a \
             record with an undeclared property. Leave the reader's object open.",
        ),
        false => (
            "ADDITIONAL_PROPERTIES_NARROWED",
            "The reader's additionalProperties refuses values that the writer allows in \
             undeclared properties. Use the writer's additionalProperties in the reader, or none.",
        ),
    };
    Findings::one(rule, message.to_owned())
}
