//! When a writer allows only a few values, this module tries each of them on the reader.

use jsonschema::PatternCache;
use serde_json::Value;

use super::findings::Findings;
use super::writer::Writer;
use super::{Checked, Checker};
use crate::json::assertions::{Assertions, canonical, is_multiple};
use crate::json::graph::{Id, Kind, Origin, Rules, Subschema};
use crate::json::patterns;
use crate::json::types::Types;
use crate::json::wording::brief;

static NULL_AND_BOOLEANS: [(&str, Value); 3] =
    [("null", Value::Null), ("true", Value::Bool(true)), ("false", Value::Bool(false))];

/// A value and its `canonical` text.
type Listed<'v> = (&'v str, &'v Value);

impl<'a> Checker<'a> {
    /// Returns `None` if the writer's values cannot be listed, or if one cannot be judged.
    pub(super) fn reads_listed_values(
        &mut self,
        reader: Subschema<'a>,
        writer: &Writer<'a>,
    ) -> Checked<Option<Findings>> {
        let Some(values) = self.listed_values(writer)? else { return Ok(None) };
        let mut refused = Vec::new();
        for value in values {
            match self.accepts(reader, value)? {
                Some(true) => {}
                Some(false) => refused.push(value.0),
                None => return Ok(None),
            }
        }
        let shown: Vec<_> = refused.iter().take(5).map(brief).collect();
        let (values, them) = match refused.len() {
            0 => return Ok(Some(Findings::default())),
            1 => (format!("the value {}", shown[0]), "it"),
            2..=5 => (format!("the values {}", shown.join(", ")), "them"),
            count => (format!("the values {} and {} more", shown.join(", "), count - 5), "them"),
        };
        let message = format!(
            "The writer allows {values}, which the reader refuses. Let the reader's enum, const or \
             limits accept {them}."
        );
        Ok(Some(Findings::one("ENUM_ARRAY_NARROWED", message)))
    }

    /// Returns every value that the writer may write, if there is such a list.
    pub(super) fn listed_values(
        &mut self,
        writer: &Writer<'a>,
    ) -> Checked<Option<Vec<Listed<'a>>>> {
        let candidates: Vec<Listed> = match writer.assertions().find_map(|it| it.values.as_ref()) {
            Some(values) => values.iter().map(|(text, value)| (text.as_str(), value)).collect(),
            None if writer.types.overlaps(!(Types::NULL | Types::BOOLEAN)) => return Ok(None),
            None => NULL_AND_BOOLEANS.iter().map(|(text, value)| (*text, value)).collect(),
        };
        self.spend(candidates.len())?;
        let mut values = Vec::new();
        for value in candidates {
            if writer.types.overlaps(Types::of(value.1)) && self.may_write(writer, value)? {
                values.push(value);
            }
        }
        Ok(Some(values))
    }

    fn may_write(&mut self, writer: &Writer<'a>, value: Listed) -> Checked<bool> {
        for &schema in writer.schemas() {
            // The parts of an `allOf` are in the list themselves.
            if !matches!(schema.kind(), Kind::All(_)) && self.accepts(schema, value)? == Some(false)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn accepts_name(
        &mut self,
        schema: Subschema<'a>,
        name: &str,
    ) -> Checked<Option<bool>> {
        let value = Value::from(name);
        self.accepts(schema, (&canonical(&value), &value))
    }

    /// Returns `None` if the answer depends on the inside of an array or an object, or on a
    /// pattern that gave up.
    pub(super) fn accepts(
        &mut self,
        schema: Subschema<'a>,
        value: Listed,
    ) -> Checked<Option<bool>> {
        self.spend(1 + value.0.len() / 256)?;
        if !schema.types().overlaps(Types::of(value.1)) {
            return Ok(Some(false));
        }
        Ok(match schema.kind() {
            Kind::Rules(rules) => self.rules_accept(schema, rules, value)?,
            Kind::Not(excluded) => self.accepts(schema.at(*excluded), value)?.map(|yes| !yes),
            Kind::All(parts) => match self.tally(schema, parts, value)? {
                (yes, unknown) if yes + unknown < parts.len() => Some(false),
                (_, unknown) => (unknown == 0).then_some(true),
            },
            Kind::Union(origin, branches) => match (origin, self.tally(schema, branches, value)?) {
                (_, (0, 0)) | (Origin::OneOf, (2.., _)) => Some(false),
                (_, (0, _)) | (Origin::OneOf, (_, 1..)) => None,
                _ => Some(true),
            },
            Kind::Approximation(it) => {
                let strict = self.accepts(schema.at(it.strict), value)?;
                strict
                    .filter(|&yes| yes)
                    .or(self.accepts(schema.at(it.loose), value)?.filter(|yes| !yes))
            }
        })
    }

    /// Counts the parts that accept the value, and those that may accept it.
    fn tally(
        &mut self,
        parent: Subschema<'a>,
        parts: &[Id],
        value: Listed,
    ) -> Checked<(usize, usize)> {
        let (mut yes, mut unknown) = (0, 0);
        for &part in parts {
            match self.accepts(parent.at(part), value)? {
                Some(accepted) => yes += usize::from(accepted),
                None => unknown += 1,
            }
        }
        Ok((yes, unknown))
    }

    fn rules_accept(
        &mut self,
        schema: Subschema<'a>,
        rules: &Rules,
        (text, value): Listed,
    ) -> Checked<Option<bool>> {
        let it = &rules.assertions;
        if it.values.as_ref().is_some_and(|values| !values.contains_key(text)) {
            return Ok(Some(false));
        }
        Ok(match value {
            Value::Null | Value::Bool(_) => Some(true),
            Value::Number(number)
                if it.minimum.iter().chain(&it.maximum).all(|bound| bound.allows(number)) =>
            {
                it.multiple_of.as_ref().map_or(Some(true), |of| is_multiple(number, of))
            }
            Value::String(string) if it.length.includes(string.chars().count()) => {
                match &it.pattern {
                    Some(pattern) => self.matches(schema, pattern, string)?,
                    None => Some(true),
                }
            }
            Value::Number(_) | Value::String(_) => Some(false),
            Value::Array(_) => says_nothing_of_items(rules).then_some(true),
            Value::Object(_) => says_nothing_of_properties(rules).then_some(true),
        })
    }

    pub(super) fn matches(
        &mut self,
        owner: Subschema<'a>,
        pattern: &str,
        text: &str,
    ) -> Checked<Option<bool>> {
        self.spend(patterns::cost(pattern, text))?;
        let compile = || owner.graph.pattern_limit.compile(pattern, &PatternCache::new());
        let compiled = self.patterns.entry(pattern.to_owned()).or_insert_with(compile);
        Ok(compiled.as_ref().and_then(|compiled| compiled.matches(text)))
    }
}

fn says_nothing_of_items(rules: &Rules) -> bool {
    rules.tuple.is_empty()
        && rules.items.or(rules.contains).is_none()
        && rules.assertions.item_count == Assertions::NONE.item_count
        && !rules.assertions.unique_items
}

fn says_nothing_of_properties(rules: &Rules) -> bool {
    rules.properties.is_empty()
        && rules.pattern_properties.is_empty()
        && rules.additional_properties.or(rules.property_names).is_none()
        && rules.assertions.property_count == Assertions::NONE.property_count
        && rules.assertions.required.is_empty()
}
