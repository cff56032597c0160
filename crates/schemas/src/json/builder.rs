//! This module builds the graph of the subschemas that a schema's root leads to. It runs before
//! the schema is checked against its draft, so it ignores a keyword whose value has a wrong type.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ptr;
use std::sync::Arc;

use jsonschema::{Draft, PatternCache, Registry, Uri};
use serde_json::Value;

use super::assertions::{Assertions, names};
use super::chains;
use super::documents::{Documents, unresolved};
use super::drafts::stated_draft;
use super::graph::{ANYTHING, Approximation, Graph, Id, Kind, NOTHING, Node, Origin, Rules};
use super::patterns::PatternLimit;
use super::types::Types;
use super::unevaluated;
use super::wording::quoted;
use crate::error::InvalidSchema;

/// Bounds the work that dynamic references add: the edges to their targets, and the copies of
/// subschemas in a validator.
const MAX_DYNAMIC_NODES: usize = 100_000;

pub(super) fn build<'a>(
    documents: &'a Documents,
    registry: &'a Registry<'a>,
    patterns: &PatternCache,
) -> Result<Graph, InvalidSchema> {
    let nothing = Rules::asserting(Assertions::of_types(Types::NONE));
    let mut builder = Builder {
        registry,
        nodes: vec![Kind::All(Vec::new()).into(), Kind::from(nothing).into()],
        ids: HashMap::new(),
        queue: Vec::new(),
        refs: HashMap::new(),
        anchors: Anchors::new(),
        dynamic_targets: 0,
    };
    builder.find_anchors(documents)?;
    let root = builder.resolve(&documents.root.uri, "")?;
    builder.enqueue(root);
    while let Some((id, place)) = builder.queue.pop() {
        let kind = builder.read(id, &place)?;
        let has_default = place.schema.get("default").is_some();
        builder.nodes[id] = Node { has_default, ..kind.into() };
    }
    builder.check_anchors()?;
    let Builder { mut nodes, refs, .. } = builder;
    unevaluated::approximate(&mut nodes)?;
    let longest_chain = chains::measure(&mut nodes, refs)?;
    let pattern_limit = PatternLimit::find(patterns_in(&nodes), patterns)?;
    Ok(Graph { nodes, pattern_limit, longest_chain })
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
    registry: &'a Registry<'a>,
    nodes: Vec<Node>,
    ids: HashMap<*const Value, Id>,
    /// The subschemas that have an id, but have not been read yet.
    queue: Vec<(Id, Place<'a>)>,
    /// The `$ref` of each node that has one.
    refs: HashMap<Id, &'a str>,
    anchors: Anchors<'a>,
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
            places.extend(self.anchors.get(name).into_iter().flatten().cloned());
        }
        self.dynamic_targets += places.len();
        if self.dynamic_targets > MAX_DYNAMIC_NODES {
            return Err(too_many_anchors());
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

    fn find_anchors(&mut self, documents: &Documents) -> Result<(), InvalidSchema> {
        let roots = documents.all().map(|document| self.resolve(&document.uri, ""));
        let mut places = roots.collect::<Result<Vec<_>, _>>()?;
        while let Some(place) = places.pop() {
            for schema in place.draft.subresources_of(place.schema) {
                places.push(self.descend(&place, schema)?);
            }
            if let Some(name) = anchor_of(&place) {
                self.anchors.entry(name).or_default().push(place);
            }
        }
        Ok(())
    }

    /// A validator compiles a subschema again for each way in which the anchors can be bound.
    fn check_anchors(&self) -> Result<(), InvalidSchema> {
        let choices = self.anchors.values().map(|places| places.len() + 1);
        let copies = choices.fold(1, usize::saturating_mul) - 1;
        if copies.saturating_mul(self.nodes.len()) > MAX_DYNAMIC_NODES {
            return Err(too_many_anchors());
        }
        Ok(())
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

fn too_many_anchors() -> InvalidSchema {
    let problem =
        "the schema's dynamic anchors can be combined in too many ways: use fewer of them";
    InvalidSchema::Malformed(problem.to_owned())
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
