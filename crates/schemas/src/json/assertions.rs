//! This module reads the keywords that restrict a value without applying a subschema to it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jsonschema::Draft;
use serde_json::{Number, Value};

use super::types::Types;

#[derive(Clone, PartialEq)]
pub(super) struct Assertions {
    pub types: Types,
    /// What `enum` and `const` allow, by each value's `canonical` text.
    pub values: Option<BTreeMap<String, Value>>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<Number>,
    pub length: Count,
    pub pattern: Option<String>,
    pub item_count: Count,
    pub unique_items: bool,
    /// How many items must match the schema in `contains`.
    pub contains_count: Count,
    pub property_count: Count,
    pub required: BTreeSet<String>,
}

impl Assertions {
    pub const NONE: Self = Self::of_types(Types::ALL);

    pub const fn of_types(types: Types) -> Self {
        Self {
            types,
            values: None,
            minimum: None,
            maximum: None,
            multiple_of: None,
            length: Count::ANY,
            pattern: None,
            item_count: Count::ANY,
            unique_items: false,
            contains_count: Count::ANY,
            property_count: Count::ANY,
            required: BTreeSet::new(),
        }
    }

    pub fn parse(schema: &Value, draft: Draft) -> Self {
        let values = allowed_values(schema, draft);
        let mut types = schema.get("type").map_or(Types::ALL, Types::parse);
        if let Some(values) = &values {
            types = types & values.values().fold(Types::NONE, |all, one| all | Types::of(one));
        }
        let contains_count = match schema.get("contains") {
            Some(_) if draft >= Draft::Draft201909 => Count {
                min: count(&schema["minContains"]).unwrap_or(1),
                ..Count::parse(schema, "minContains", "maxContains")
            },
            Some(_) if draft >= Draft::Draft6 => Count { min: 1, ..Count::ANY },
            _ => Count::ANY,
        };
        Self {
            types,
            values,
            minimum: Bound::parse(schema, Side::Lower),
            maximum: Bound::parse(schema, Side::Upper),
            multiple_of: schema["multipleOf"].as_number().cloned(),
            length: Count::parse(schema, "minLength", "maxLength"),
            pattern: schema["pattern"].as_str().map(str::to_owned),
            item_count: Count::parse(schema, "minItems", "maxItems"),
            unique_items: schema["uniqueItems"] == true,
            contains_count,
            property_count: Count::parse(schema, "minProperties", "maxProperties"),
            required: names(&schema["required"]),
        }
    }

    pub fn bound(&self, side: Side) -> Option<&Bound> {
        match side {
            Side::Lower => self.minimum.as_ref(),
            Side::Upper => self.maximum.as_ref(),
        }
    }
}

pub(super) fn names(list: &Value) -> BTreeSet<String> {
    let names = list.as_array().into_iter().flatten();
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

fn allowed_values(schema: &Value, draft: Draft) -> Option<BTreeMap<String, Value>> {
    let entry = |value: &Value| (canonical(value), value.clone());
    let listed: Option<BTreeMap<_, _>> =
        schema["enum"].as_array().map(|values| values.iter().map(entry).collect());
    match schema.get("const").filter(|_| draft >= Draft::Draft6).map(entry) {
        Some((text, _)) if listed.as_ref().is_some_and(|listed| !listed.contains_key(&text)) => {
            Some(BTreeMap::new())
        }
        Some(constant) => Some(BTreeMap::from([constant])),
        None => listed,
    }
}

/// Writes a value so that equal values, such as `1` and `1.0`, have equal texts.
pub(super) fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) => {
            integer(number).map_or_else(|| number.to_string(), |n| n.to_string())
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| format!("{key:?}:{}", canonical(value));
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}

/// The least and the greatest number of characters, items or properties.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Count {
    pub min: u64,
    pub max: u64,
}

impl Count {
    pub const ANY: Self = Self { min: 0, max: u64::MAX };

    fn parse(schema: &Value, min: &str, max: &str) -> Self {
        Self { min: count(&schema[min]).unwrap_or(0), max: count(&schema[max]).unwrap_or(u64::MAX) }
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    pub fn includes(self, count: usize) -> bool {
        (self.min..=self.max).contains(&(count as u64))
    }
}

fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_f64().map(|count| count as u64))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Lower,
    Upper,
}

impl Side {
    pub fn keyword(self, exclusive: bool) -> &'static str {
        match (self, exclusive) {
            (Self::Lower, false) => "minimum",
            (Self::Lower, true) => "exclusiveMinimum",
            (Self::Upper, false) => "maximum",
            (Self::Upper, true) => "exclusiveMaximum",
        }
    }
}

/// One end of a range of numbers.
#[derive(Clone, PartialEq)]
pub(super) struct Bound {
    pub side: Side,
    pub number: Number,
    pub exclusive: bool,
}

impl Bound {
    /// In draft 4, `exclusiveMinimum` is a flag that modifies `minimum`. Later it is a number.
    fn parse(schema: &Value, side: Side) -> Option<Self> {
        let (plain, exclusive) = (&schema[side.keyword(false)], &schema[side.keyword(true)]);
        let bound = |value: &Value, exclusive| {
            Some(Self { side, number: value.as_number()?.clone(), exclusive })
        };
        let bounds = [bound(plain, exclusive == true), bound(exclusive, true)];
        bounds.into_iter().flatten().max_by(Self::compare_tightness)
    }

    pub fn compare_tightness(&self, other: &Self) -> Ordering {
        let order = compare(&self.number, &other.number);
        let order = if self.side == Side::Lower { order } else { order.reverse() };
        order.then(self.exclusive.cmp(&other.exclusive))
    }

    pub fn allows(&self, number: &Number) -> bool {
        let at_number = Self { side: self.side, number: number.clone(), exclusive: false };
        at_number.compare_tightness(self).is_ge()
    }

    /// Moves the bound to the nearest integer that it allows.
    pub fn for_integers(&self) -> Self {
        let step = if self.side == Side::Lower { 1 } else { -1 };
        let nearest = match integer(&self.number) {
            Some(whole) => Some(whole + if self.exclusive { step } else { 0 }),
            None => {
                self.number.as_f64().map(|x| if step > 0 { x.ceil() } else { x.floor() } as i128)
            }
        };
        match nearest.and_then(Number::from_i128) {
            Some(number) => Self { side: self.side, number, exclusive: false },
            None => self.clone(),
        }
    }
}

fn integer(number: &Number) -> Option<i128> {
    let is_whole = |x: &f64| x.fract() == 0.0 && x.abs() < 1e30;
    number.as_i128().or_else(|| number.as_f64().filter(is_whole).map(|x| x as i128))
}

/// Integers are compared exactly, because a float cannot tell large ones apart.
fn compare(a: &Number, b: &Number) -> Ordering {
    match (integer(a), integer(b)) {
        (Some(a), Some(b)) => a.cmp(&b),
        _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal),
    }
}

/// The numbers are divided as decimals, because the float 0.3 is no multiple of the float 0.1.
pub(super) fn is_multiple(number: &Number, of: &Number) -> Option<bool> {
    let ((digits, exponent), (of_digits, of_exponent)) = (decimal(number)?, decimal(of)?);
    let least = exponent.min(of_exponent);
    let scaled = |digits: i128, exponent: i32| {
        digits.checked_mul(10_i128.checked_pow(exponent.abs_diff(least))?)
    };
    Some(scaled(digits, exponent)?.checked_rem(scaled(of_digits, of_exponent)?)? == 0)
}

/// Splits a number into its digits and a power of ten.
fn decimal(number: &Number) -> Option<(i128, i32)> {
    if let Some(whole) = number.as_i128() {
        return Some((whole, 0));
    }
    let text = format!("{:e}", number.as_f64()?);
    let (digits, exponent) = text.split_once('e')?;
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    Some((digits.replace('.', "").parse().ok()?, exponent.parse::<i32>().ok()? - decimals as i32))
}
