//! This module describes what is known of a written value: it matches several schemas at once.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Checked, Checker};
use crate::json::assertions::{Assertions, Count};
use crate::json::graph::{Id, Kind, Origin, Rules, Subschema};
use crate::json::types::Types;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Writer<'a> {
    /// These are nodes of one graph, sorted by id. They include the parts of each `allOf`.
    schemas: Rc<[Subschema<'a>]>,
    pub types: Types,
}

impl<'a> Writer<'a> {
    pub fn schemas(&self) -> &[Subschema<'a>] {
        &self.schemas
    }

    pub fn rules(&self) -> impl Iterator<Item = (Subschema<'a>, &'a Rules)> {
        self.schemas.iter().filter_map(|&schema| Some((schema, schema.rules()?)))
    }

    pub fn assertions(&self) -> impl Iterator<Item = &'a Assertions> {
        self.rules().map(|(_, rules)| &rules.assertions)
    }

    pub fn unions(&self) -> impl Iterator<Item = (Subschema<'a>, &'a Origin, &'a [Id])> {
        self.schemas.iter().filter_map(|&schema| match schema.kind() {
            Kind::Union(origin, branches) => Some((schema, origin, branches.as_slice())),
            _ => None,
        })
    }

    pub fn count(&self, which: impl Fn(&Assertions) -> Count) -> Count {
        self.assertions().map(which).fold(Count::ANY, Count::intersect)
    }

    pub fn requires(&self, name: &str) -> bool {
        self.assertions().any(|assertions| assertions.required.contains(name))
    }

    pub fn only(&self, types: Types) -> Self {
        Self { schemas: self.schemas.clone(), types: self.types & types }
    }

    /// Forgets some of the schemas, so that the writer allows at least as much as before.
    pub fn without(&self, forget: impl Fn(Subschema<'a>) -> bool) -> Self {
        let schemas = self.schemas.iter().copied().filter(|&schema| !forget(schema)).collect();
        Self { schemas, types: self.types }
    }
}

impl<'a> Checker<'a> {
    pub(super) fn writer(
        &mut self,
        schemas: impl IntoIterator<Item = Subschema<'a>>,
    ) -> Checked<Writer<'a>> {
        self.narrowed(&Writer { schemas: Rc::new([]), types: Types::ALL }, schemas)
    }

    /// Returns the writer of those values that also match `more`.
    pub(super) fn narrowed(
        &mut self,
        writer: &Writer<'a>,
        more: impl IntoIterator<Item = Subschema<'a>>,
    ) -> Checked<Writer<'a>> {
        let mut schemas = writer.schemas.to_vec();
        let mut seen: HashSet<_> = schemas.iter().map(|schema| schema.id).collect();
        let mut types = writer.types;
        for schema in more {
            self.spend(1)?;
            types = types & schema.types();
            schema.collect_implied(&mut seen, &mut schemas);
        }
        let steps = |schema: &Subschema| match schema.kind() {
            Kind::All(parts) => parts.len(),
            _ => 0,
        };
        self.spend(seen.len() + schemas.iter().map(steps).sum::<usize>())?;
        schemas.sort_by_key(|schema| schema.id);
        Ok(Writer { schemas: schemas.into(), types })
    }
}
