//! This module holds a schema as a graph, in which each `$ref` is an edge and the drafts no longer
//! differ. Every cycle passes through a property or an item, so it ends on any finite value.

use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::ptr;

use super::assertions::Assertions;
use super::patterns::PatternLimit;
use super::types::Types;

/// A node's place in its graph.
pub(super) type Id = usize;

/// Every graph begins with the schemas `true` and `false`, and with its root.
pub(super) const ANYTHING: Id = 0;
pub(super) const NOTHING: Id = 1;
pub(super) const ROOT: Id = 2;

pub(super) struct Graph {
    pub nodes: Vec<Node>,
    pub pattern_limit: PatternLimit,
    /// The greatest number of nested nodes that apply to one value.
    pub longest_chain: usize,
}

pub(super) struct Node {
    pub kind: Kind,
    /// The node accepts no value of another type.
    pub types: Types,
    pub has_default: bool,
}

pub(super) enum Kind {
    Rules(Box<Rules>),
    /// A value must match every part. This stands for `allOf`, for `$ref`, and for a schema with
    /// several kinds of keyword.
    All(Vec<Id>),
    /// A value must match a branch.
    Union(Origin, Vec<Id>),
    Not(Id),
    Approximation(Approximation),
}

/// The keyword that a union stands for.
#[derive(PartialEq)]
pub(super) enum Origin {
    AnyOf,
    OneOf,
    /// A value fails `if`, or matches `then`.
    Then,
    /// A value matches `if`, or matches `else`.
    Else,
    /// A value lacks this property, or has what depends on it.
    Dependency(String),
}

/// A keyword whose meaning depends on the path that validation takes.
#[derive(Clone, Copy)]
pub(super) struct Approximation {
    pub keyword: &'static str,
    /// The keyword accepts every value that this node accepts.
    pub strict: Id,
    /// This node accepts every value that the keyword accepts.
    pub loose: Id,
    /// The keywords beside this one, on which its meaning depends.
    pub siblings: Id,
}

/// The keywords of one schema that restrict the value itself, its properties and its items.
#[derive(Clone, PartialEq)]
pub(super) struct Rules {
    pub assertions: Assertions,
    pub properties: BTreeMap<String, Id>,
    pub pattern_properties: BTreeMap<String, Id>,
    pub additional_properties: Option<Id>,
    pub property_names: Option<Id>,
    /// The schemas of the first items of an array.
    pub tuple: Vec<Id>,
    /// The schema of the items after those.
    pub items: Option<Id>,
    pub contains: Option<Id>,
}

impl Rules {
    pub const NONE: Self = Self::asserting(Assertions::NONE);

    pub const fn asserting(assertions: Assertions) -> Self {
        Self {
            assertions,
            properties: BTreeMap::new(),
            pattern_properties: BTreeMap::new(),
            additional_properties: None,
            property_names: None,
            tuple: Vec::new(),
            items: None,
            contains: None,
        }
    }

    pub fn item(&self, index: usize) -> Id {
        self.tuple.get(index).copied().or(self.items).unwrap_or(ANYTHING)
    }
}

impl Kind {
    /// Returns the nodes that apply to the same value as this one.
    pub fn parts(&self) -> Vec<Id> {
        match self {
            Self::Rules(_) => Vec::new(),
            Self::All(parts) | Self::Union(_, parts) => parts.clone(),
            Self::Not(part) => vec![*part],
            Self::Approximation(it) => vec![it.strict, it.loose],
        }
    }
}

impl From<Rules> for Kind {
    fn from(rules: Rules) -> Self {
        Self::Rules(Box::new(rules))
    }
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        Self { kind, types: Types::ALL, has_default: false }
    }
}

/// A node together with its graph. Two are equal only if they are the very same node.
#[derive(Clone, Copy)]
pub(super) struct Subschema<'a> {
    pub graph: &'a Graph,
    pub id: Id,
}

impl<'a> Subschema<'a> {
    pub fn at(self, id: Id) -> Self {
        Self { graph: self.graph, id }
    }

    pub fn node(self) -> &'a Node {
        &self.graph.nodes[self.id]
    }

    pub fn kind(self) -> &'a Kind {
        &self.node().kind
    }

    pub fn types(self) -> Types {
        self.node().types
    }

    pub fn rules(self) -> Option<&'a Rules> {
        match self.kind() {
            Kind::Rules(rules) => Some(rules),
            _ => None,
        }
    }

    pub fn is_anything(self) -> bool {
        matches!(self.kind(), Kind::All(parts) if parts.is_empty())
    }

    /// Adds this node to `found`, and the nodes that every value which it accepts must match too.
    pub fn collect_implied(self, seen: &mut HashSet<Id>, found: &mut Vec<Self>) {
        if self.is_anything() || !seen.insert(self.id) {
            return;
        }
        // A bare `$ref` adds nothing to its target.
        if !matches!(self.kind(), Kind::All(parts) if parts.len() == 1) {
            found.push(self);
        }
        match self.kind() {
            Kind::All(parts) => {
                parts.iter().for_each(|&id| self.at(id).collect_implied(seen, found))
            }
            Kind::Approximation(it) => self.at(it.loose).collect_implied(seen, found),
            _ => {}
        }
    }
}

impl PartialEq for Subschema<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && ptr::eq(self.graph, other.graph)
    }
}

impl Eq for Subschema<'_> {}

impl Hash for Subschema<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
