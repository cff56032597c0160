//! `unevaluatedProperties` acts as `additionalProperties`, but it also knows the properties of
//! every subschema that the value matches. This module brackets it between two plain schemas: one
//! knows the properties of the subschemas that always apply, and one those of all that may apply.
//! It does the same for `unevaluatedItems`.

use std::collections::HashSet;

use super::graph::{ANYTHING, Approximation, Id, Kind, Node, Rules};
use crate::error::InvalidSchema;

pub(super) const PROPERTIES: &str = "unevaluatedProperties";
pub(super) const ITEMS: &str = "unevaluatedItems";

/// Each use of the keywords copies the names that it knows. This bounds the bytes of all copies.
const MAX_COPIED_BYTES: usize = 8 << 20;
const BYTES_PER_ENTRY: usize = 32;

/// The builder leaves the keyword's own schema in `strict` and `loose`. This replaces both.
pub(super) fn approximate(nodes: &mut Vec<Node>) -> Result<(), InvalidSchema> {
    let mut copied = 0;
    for id in 0..nodes.len() {
        let Kind::Approximation(pending) = nodes[id].kind else { continue };
        if ![PROPERTIES, ITEMS].contains(&pending.keyword) {
            continue;
        }
        let [strict, loose] = [false, true].map(|conditional| {
            let rules = plain_rules(nodes, pending, conditional, &mut copied);
            nodes.push(rules.map_or(Kind::All(Vec::new()), Kind::from).into());
            nodes.len() - 1
        });
        nodes[id].kind = Kind::Approximation(Approximation { strict, loose, ..pending });
        if copied > MAX_COPIED_BYTES {
            return Err(InvalidSchema::Malformed(format!(
                "the schema uses {} too often on large subschemas",
                pending.keyword
            )));
        }
    }
    Ok(())
}

/// Returns `None` if the keyword's siblings leave nothing unevaluated.
fn plain_rules(
    nodes: &[Node],
    pending: Approximation,
    conditional: bool,
    copied: &mut usize,
) -> Option<Rules> {
    let for_items = pending.keyword == ITEMS;
    let mut known = Rules::NONE;
    let mut seen = HashSet::new();
    let mut queue: Vec<Id> = vec![pending.siblings];
    while let Some(id) = queue.pop() {
        *copied += BYTES_PER_ENTRY;
        if !seen.insert(id) {
            continue;
        }
        match &nodes[id].kind {
            Kind::Rules(rules) if for_items => {
                if rules.items.is_some() || (conditional && rules.contains.is_some()) {
                    return None;
                }
                *copied += rules.tuple.len() * size_of::<Id>();
                known.tuple.resize(known.tuple.len().max(rules.tuple.len()), ANYTHING);
            }
            Kind::Rules(rules) if rules.additional_properties.is_some() => return None,
            Kind::Rules(rules) => {
                let mut copy = |name: &String| {
                    *copied += BYTES_PER_ENTRY + name.len();
                    (name.clone(), ANYTHING)
                };
                known.properties.extend(rules.properties.keys().map(&mut copy));
                known.pattern_properties.extend(rules.pattern_properties.keys().map(&mut copy));
            }
            Kind::All(parts) => queue.extend(parts),
            Kind::Union(_, branches) if conditional => queue.extend(branches),
            Kind::Approximation(inner) if inner.keyword == pending.keyword => return None,
            // The siblings of a dynamic reference are unknown, but its targets may apply.
            Kind::Approximation(inner) if conditional && inner.siblings == ANYTHING => {
                queue.push(inner.loose);
            }
            Kind::Union(..) | Kind::Not(_) | Kind::Approximation(_) => {}
        }
    }
    *(if for_items { &mut known.items } else { &mut known.additional_properties }) =
        Some(pending.strict);
    Some(known)
}
