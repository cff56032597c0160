//! This module follows the nodes that apply to one value, and refuses a circle or a long chain of
//! them. On its way back it gives each node the types and the default of its parts.

use std::collections::HashMap;

use super::assertions::Assertions;
use super::graph::{Id, Kind, Node, Rules};
use super::types::Types;
use super::wording::quoted;
use crate::error::InvalidSchema;

/// The most nodes that may apply to one value inside each other.
const MAX_CHAIN: usize = 100;

/// Returns the length of the longest chain. `refs` holds the `$ref` of each node that has one.
pub(super) fn measure(nodes: &mut [Node], refs: HashMap<Id, &str>) -> Result<usize, InvalidSchema> {
    let mut chains = Chains { lengths: vec![None; nodes.len()], path: Vec::new(), refs };
    (0..nodes.len()).try_fold(0, |longest, id| Ok(chains.measure(nodes, id)?.max(longest)))
}

struct Chains<'a> {
    lengths: Vec<Option<usize>>,
    path: Vec<Id>,
    refs: HashMap<Id, &'a str>,
}

impl Chains<'_> {
    fn measure(&mut self, nodes: &mut [Node], id: Id) -> Result<usize, InvalidSchema> {
        let known = self.lengths[id];
        if self.path.len() + known.unwrap_or(1) > MAX_CHAIN {
            return Err(InvalidSchema::Malformed(format!(
                "more than {MAX_CHAIN} schemas apply to one value inside each other, through \
                 keywords such as $ref, allOf and oneOf"
            )));
        }
        if let Some(length) = known {
            return Ok(length);
        }
        if let Some(start) = self.path.iter().position(|&earlier| earlier == id) {
            let target = self.path[start..].iter().find_map(|id| self.refs.get(id));
            return Err(InvalidSchema::Malformed(format!(
                "{} leads back to itself without passing through a property or an item, so \
                 validation would never end",
                target.map_or("a reference".to_owned(), |target| format!(
                    "the $ref {}",
                    quoted(target)
                ))
            )));
        }
        self.path.push(id);
        let mut length = 1;
        for part in nodes[id].kind.parts() {
            length = length.max(1 + self.measure(nodes, part)?);
        }
        self.path.pop();
        self.lengths[id] = Some(length);
        nodes[id].types = types_of(nodes, id);
        if let Kind::All(parts) = &nodes[id].kind {
            nodes[id].has_default |= parts.iter().any(|&part| nodes[part].has_default);
        }
        Ok(length)
    }
}

fn types_of(nodes: &[Node], id: Id) -> Types {
    match &nodes[id].kind {
        Kind::Rules(rules) => rules.assertions.types,
        Kind::All(parts) => parts.iter().fold(Types::ALL, |all, &id| all & nodes[id].types),
        Kind::Union(_, parts) => parts.iter().fold(Types::NONE, |all, &id| all | nodes[id].types),
        Kind::Approximation(it) => nodes[it.loose].types,
        Kind::Not(part) => match &nodes[*part].kind {
            Kind::All(parts) if parts.is_empty() => Types::NONE,
            Kind::Rules(rules)
                if **rules == Rules::asserting(Assertions::of_types(nodes[*part].types)) =>
            {
                !nodes[*part].types
            }
            _ => Types::ALL,
        },
    }
}
