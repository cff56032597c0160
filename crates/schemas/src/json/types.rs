//! This module holds sets of JSON types.

use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    /// The numbers that are not integers.
    pub const FRACTION: Self = Self(8);
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    const NAMED: [(&str, Self); 8] = [
        ("object", Self::OBJECT),
        ("array", Self::ARRAY),
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("number with a fraction", Self::FRACTION),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
    ];

    /// Reads the value of the keyword `type`.
    pub fn parse(keyword: &Value) -> Self {
        match keyword {
            Value::Array(names) => names.iter().map(Self::parse).fold(Self::NONE, BitOr::bitor),
            _ => Self::NAMED.iter().find(|(name, _)| keyword == name).map_or(Self::NONE, |x| x.1),
        }
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(_) if value.as_f64().is_some_and(|x| x.fract() == 0.0) => Self::INTEGER,
            Value::Number(_) => Self::FRACTION,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn overlaps(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Splits the set into its types, and keeps the two kinds of number together.
    pub fn split(self) -> Vec<Self> {
        [Self::OBJECT, Self::ARRAY, Self::STRING, Self::NUMBER, Self::BOOLEAN, Self::NULL]
            .into_iter()
            .map(|one| one & self)
            .filter(|one| !one.is_empty())
            .collect()
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Types {
    type Output = Self;

    fn not(self) -> Self {
        Self(Self::ALL.0 & !self.0)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |one: Self| Self::NAMED.iter().find(|named| named.1 == one).map(|named| named.0);
        let names: Vec<_> = self.split().into_iter().filter_map(name).collect();
        match *self {
            Self::ALL => f.write_str("any type"),
            Self::NONE => f.write_str("no value"),
            _ => write!(f, "the type {}", names.join(" or ")),
        }
    }
}
