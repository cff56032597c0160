//! This module builds the graph of the subschemas that a schema's root leads to. It runs before
//! the schema is checked against its draft, so it ignores a keyword whose value has a wrong type.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ptr;
use std::sync::Arc;

use jsonschema::{Draft, Registry, Uri};
use serde_json::Value;

use super::assertions::{Assertions, names};
use super::documents::{Documents, stated_draft, unresolved};
use super::graph::{ANYTHING, Approximation, Graph, Id, Kind, NOTHING, Node, Origin, Rules};
use super::patterns::Patterns;
use super::types::Types;
use super::unevaluated;
use super::wording::quoted;
use crate::error::InvalidSchema;

/// The most nodes that may apply to one value inside each other, through `$ref`, `allOf` and the like.
const MAX_CHAIN: usize = 100;
/// The most targets that all the dynamic references of a schema may have together.
const MAX_DYNAMIC_TARGETS: usize = 100_000;

pub(super) fn build<'a>(
    documents: &'a Documents,
    registry: &'a Registry<'a>,
) -> Result<Graph, InvalidSchema> {
    let nothing = Rules::asserting(Assertions::of_types(Types::NONE));
    let mut builder = Builder {
        documents,
        registry,
        nodes: vec![Kind::All(Vec::new()).into(), Kind::from(nothing).into()],
        ids: HashMap::new(),
        queue: Vec::new(),
        refs: HashMap::new(),
        anchors: None,
        dynamic_targets: 0,
    };
    let root = builder.resolve(&documents.root.uri, "")?;
    builder.enqueue(root);
    while let Some((id, place)) = builder.queue.pop() {
        let kind = builder.read(id, &place)?;
        let has_default = place.schema.get("default").is_some();
        builder.nodes[id] = Node { has_default, ..kind.into() };
    }
    let Builder { mut nodes, refs, .. } = builder;
    unevaluated::approximate(&mut nodes)?;
    let mut chains = Chains { lengths: vec![None; nodes.len()], path: Vec::new(), refs };
    let mut longest_chain = 0;
    for id in 0..nodes.len() {
        longest_chain = longest_chain.max(chains.measure(&mut nodes, id)?);
    }
    let patterns = Patterns::compile(patterns_in(&nodes))?;
    Ok(Graph { nodes, patterns, longest_chain })
}

/// A subschema, with the base of its relative URIs and the draft that it is written in.
#[derive(Clone)]
struct Place<'a> {
    schema: &'a Value,
    base: Arc<Uri<String>>,
    draft: Draft,
}

impl<'a> Place<'a> {
    fn keyword(&self, name: &str, since: Draft) -> Option<&'a Value> {
        self.schema.get(name).filter(|_| self.draft >= since)
    }
}

/// The subschemas with each `$dynamicAnchor`. Those with a `$recursiveAnchor` have the empty name.
type Anchors<'a> = HashMap<&'a str, Vec<Place<'a>>>;

struct Builder<'a> {
    documents: &'a Documents,
    registry: &'a Registry<'a>,
    nodes: Vec<Node>,
    ids: HashMap<*const Value, Id>,
    /// The subschemas that have an id, but have not been read yet.
    queue: Vec<(Id, Place<'a>)>,
    /// The `$ref` of each node that has one.
    refs: HashMap<Id, &'a str>,
    anchors: Option<Anchors<'a>>,
    dynamic_targets: usize,
}

impl<'a> Builder<'a> {
    fn read(&mut self, id: Id, place: &Place<'a>) -> Result<Kind, InvalidSchema> {
        if place.schema == false {
            return Ok(Kind::All(vec![NOTHING]));
        }
        let mut parts = Vec::new();
        if let Some(target) = place.schema["$ref"].as_str() {
            self.refs.insert(id, target);
            let target = self.resolve(&place.base, target)?;
            parts.push(self.enqueue(target));
            // Before 2019-09, the keywords beside a `$ref` have no effect.
            if place.draft < Draft::Draft201909 {
                return Ok(Kind::All(parts));
            }
        }
        parts.extend(self.list(place, "allOf")?);
        for kind in self.applicators(place)? {
            parts.push(self.add(kind));
        }
        let rules = self.rules(place)?;
        let mut unevaluated = Vec::new();
        for keyword in [unevaluated::PROPERTIES, unevaluated::ITEMS] {
            let schema = self.optional(place, keyword, Draft::Draft201909)?;
            unevaluated.extend(schema.map(|schema| (keyword, schema)));
        }
        if rules != Rules::NONE {
            if parts.is_empty() && unevaluated.is_empty() {
                return Ok(rules.into());
            }
            parts.insert(0, self.add(rules.into()));
        }
        if !unevaluated.is_empty() {
            let siblings = self.add(Kind::All(parts.clone()));
            for (keyword, schema) in unevaluated {
                let pending = Approximation { keyword, strict: schema, loose: schema, siblings };
                parts.push(self.add(Kind::Approximation(pending)));
            }
        }
        Ok(Kind::All(parts))
    }

    fn rules(&mut self, place: &Place<'a>) -> Result<Rules, InvalidSchema> {
        let (tuple, items) = match place.schema["items"] {
            _ if place.draft >= Draft::Draft202012 => (self.list(place, "prefixItems")?, "items"),
            Value::Array(_) => (self.list(place, "items")?, "additionalItems"),
            _ => (Vec::new(), "items"),
        };
        Ok(Rules {
            assertions: Assertions::parse(place.schema, place.draft),
            properties: self.map(place, "properties")?,
            pattern_properties: self.map(place, "patternProperties")?,
            additional_properties: self.optional(place, "additionalProperties", Draft::Draft4)?,
            property_names: self.optional(place, "propertyNames", Draft::Draft6)?,
            tuple,
            items: self.optional(place, items, Draft::Draft4)?,
            contains: self.optional(place, "contains", Draft::Draft6)?,
        })
    }

    /// Reads the keywords that apply other schemas to the same value, apart from `$ref` and `allOf`.
    fn applicators(&mut self, place: &Place<'a>) -> Result<Vec<Kind>, InvalidSchema> {
        let mut kinds = Vec::new();
        for (keyword, origin) in [("anyOf", Origin::AnyOf), ("oneOf", Origin::OneOf)] {
            if place.schema[keyword].is_array() {
                kinds.push(Kind::Union(origin, self.list(place, keyword)?));
            }
        }
        kinds.extend(self.optional(place, "not", Draft::Draft4)?.map(Kind::Not));
        if let Some(condition) = self.optional(place, "if", Draft::Draft7)? {
            let then = self.optional(place, "then", Draft::Draft7)?.unwrap_or(ANYTHING);
            let otherwise = self.optional(place, "else", Draft::Draft7)?.unwrap_or(ANYTHING);
            kinds.push(Kind::Union(Origin::Then, vec![self.add(Kind::Not(condition)), then]));
            kinds.push(Kind::Union(Origin::Else, vec![condition, otherwise]));
        }
        let dependencies = [
            place.keyword("dependencies", Draft::Draft4),
            place.keyword("dependentRequired", Draft::Draft201909),
            place.keyword("dependentSchemas", Draft::Draft201909),
        ];
        for (name, dependent) in dependencies.iter().filter_map(|map| (*map)?.as_object()).flatten()
        {
            let properties = BTreeMap::from([(name.clone(), NOTHING)]);
            let absent = self.add(Rules { properties, ..Rules::NONE }.into());
            let dependent = if dependent.is_array() {
                let assertions = Assertions { required: names(dependent), ..Assertions::NONE };
                self.add(Rules::asserting(assertions).into())
            } else {
                self.child(place, dependent)?
            };
            kinds.push(Kind::Union(Origin::Dependency(name.clone()), vec![absent, dependent]));
        }
        kinds.extend(self.dynamic_reference(place)?);
        Ok(kinds)
    }

    /// A dynamic reference leads to its plain target, or to another subschema with the same anchor.
    fn dynamic_reference(&mut self, place: &Place<'a>) -> Result<Option<Kind>, InvalidSchema> {
        let keyword =
            if place.draft == Draft::Draft201909 { "$recursiveRef" } else { "$dynamicRef" };
        let Some(Value::String(target)) = place.keyword(keyword, Draft::Draft201909) else {
            return Ok(None);
        };
        let mut places = vec![self.resolve(&place.base, target)?];
        let name = target.split_once('#').map_or("", |(_, name)| name);
        if anchor_of(&places[0]) == Some(name) {
            places.extend(self.anchors()?.get(name).into_iter().flatten().cloned());
        }
        self.dynamic_targets += places.len();
        if self.dynamic_targets > MAX_DYNAMIC_TARGETS {
            return Err(InvalidSchema::Malformed(format!(
                "the schema's dynamic references have more than {MAX_DYNAMIC_TARGETS} targets in all"
            )));
        }
        let targets: BTreeSet<_> = places.into_iter().map(|place| self.enqueue(place)).collect();
        let targets = Vec::from_iter(targets);
        if targets.len() == 1 {
            return Ok(Some(Kind::All(targets)));
        }
        let strict = self.add(Kind::All(targets.clone()));
        let loose = self.add(Kind::Union(Origin::AnyOf, targets));
        Ok(Some(Kind::Approximation(Approximation { keyword, strict, loose, siblings: ANYTHING })))
    }

    fn anchors(&mut self) -> Result<&Anchors<'a>, InvalidSchema> {
        if self.anchors.is_none() {
            let mut anchors = Anchors::new();
            let roots = self.documents.all().map(|document| self.resolve(&document.uri, ""));
            let mut places = roots.collect::<Result<Vec<_>, _>>()?;
            while let Some(place) = places.pop() {
                for schema in place.draft.subresources_of(place.schema) {
                    places.push(self.descend(&place, schema)?);
                }
                if let Some(name) = anchor_of(&place) {
                    anchors.entry(name).or_default().push(place);
                }
            }
            self.anchors = Some(anchors);
        }
        Ok(self.anchors.get_or_insert_default())
    }

    fn resolve(&self, base: &Uri<String>, target: &str) -> Result<Place<'a>, InvalidSchema> {
        let resolved = self.registry.resolver(base.clone()).lookup(target).map_err(unresolved)?;
        let (schema, resolver, draft) = resolved.into_inner();
        if !schema.is_object() && !schema.is_boolean() {
            let problem =
                format!("the $ref {} leads to a value that is not a schema", quoted(target));
            return Err(InvalidSchema::Malformed(problem));
        }
        Ok(Place {
            schema,
            base: resolver.base_uri(),
            draft: stated_draft(schema).unwrap_or(draft),
        })
    }

    fn descend(&self, parent: &Place<'a>, schema: &'a Value) -> Result<Place<'a>, InvalidSchema> {
        let draft = stated_draft(schema).unwrap_or(parent.draft);
        let mut base = parent.base.clone();
        if draft.id_of(schema).is_some() {
            let resolver = self.registry.resolver((*base).clone());
            let inner = resolver.in_subresource(draft.create_resource_ref(schema));
            base = inner.map_err(unresolved)?.base_uri();
        }
        Ok(Place { schema, base, draft })
    }

    fn child(&mut self, parent: &Place<'a>, schema: &'a Value) -> Result<Id, InvalidSchema> {
        Ok(match schema {
            Value::Object(_) => self.enqueue(self.descend(parent, schema)?),
            Value::Bool(false) => NOTHING,
            _ => ANYTHING,
        })
    }

    fn optional(
        &mut self,
        place: &Place<'a>,
        keyword: &str,
        since: Draft,
    ) -> Result<Option<Id>, InvalidSchema> {
        place.keyword(keyword, since).map(|schema| self.child(place, schema)).transpose()
    }

    fn list(&mut self, place: &Place<'a>, keyword: &str) -> Result<Vec<Id>, InvalidSchema> {
        let schemas = place.schema[keyword].as_array().into_iter().flatten();
        schemas.map(|schema| self.child(place, schema)).collect()
    }

    fn map(
        &mut self,
        place: &Place<'a>,
        keyword: &str,
    ) -> Result<BTreeMap<String, Id>, InvalidSchema> {
        let schemas = place.schema[keyword].as_object().into_iter().flatten();
        schemas.map(|(name, schema)| Ok((name.clone(), self.child(place, schema)?))).collect()
    }

    fn enqueue(&mut self, place: Place<'a>) -> Id {
        let address = ptr::from_ref(place.schema);
        if let Some(&id) = self.ids.get(&address) {
            return id;
        }
        let id = self.add(Kind::All(Vec::new()));
        self.ids.insert(address, id);
        self.queue.push((id, place));
        id
    }

    fn add(&mut self, kind: Kind) -> Id {
        self.nodes.push(kind.into());
        self.nodes.len() - 1
    }
}

fn anchor_of<'a>(place: &Place<'a>) -> Option<&'a str> {
    match place.draft {
        Draft::Draft201909 => (place.schema["$recursiveAnchor"] == true).then_some(""),
        _ => place.schema["$dynamicAnchor"].as_str(),
    }
}

fn patterns_in(nodes: &[Node]) -> BTreeSet<&str> {
    let mut patterns = BTreeSet::new();
    for node in nodes {
        if let Kind::Rules(rules) = &node.kind {
            patterns.extend(rules.assertions.pattern.as_deref());
            patterns.extend(rules.pattern_properties.keys().map(String::as_str));
        }
    }
    patterns
}

/// Follows the nodes that apply to one value, and refuses a circle or a long chain of them.
/// On its way back it gives each node the types and the default of its parts.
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
