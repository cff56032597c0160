//! This module validates a value before it is written, and names the field that is wrong.

use jsonschema::Validator;
use serde_json::Value;

use super::documents::Documents;
use super::graph::{Graph, Id, Kind, ROOT};
use super::stack::on_large_stack;
use super::wording::refusal;
use crate::error::{EncodeError, InvalidSchema};
use crate::source::Source;

/// Validation that nests no more subschemas than this fits on any thread's stack.
const SHALLOW: usize = 64;

pub(super) struct Encoder(Validator);

impl Encoder {
    pub fn new(text: &str, references: &[Source], graph: &Graph) -> Result<Self, InvalidSchema> {
        on_large_stack(|| {
            let documents = Documents::parse(text, references)?;
            let registry = documents.registry()?;
            documents.compile(&registry, graph.pattern_limit.options_for_records()).map(Self)
        })
        .map_err(|error| InvalidSchema::Malformed(error.to_string()))?
    }

    /// `bytes` is the length of the value's text.
    pub fn validate(&self, graph: &Graph, value: &Value, bytes: usize) -> Result<(), EncodeError> {
        let find_problem = || (!self.0.is_valid(value)).then(|| self.explain(graph, value, bytes));
        let problem = if depth(value) * graph.longest_chain <= SHALLOW {
            find_problem()
        } else {
            on_large_stack(find_problem).unwrap_or_else(|error| Some(error.to_string()))
        };
        problem.map_or(Ok(()), |problem| Err(EncodeError::Mismatch(problem)))
    }

    /// The validator explains every branch of every union, and nested unions multiply. So this
    /// first counts the subschemas that an explanation may visit.
    fn explain(&self, graph: &Graph, value: &Value, bytes: usize) -> String {
        let mut visits_left = 100_000 + 4 * bytes;
        let error =
            visit(graph, ROOT, value, &mut visits_left).and_then(|()| self.0.validate(value).err());
        match error {
            Some(error) => refusal(&error, value),
            None => {
                "$: the schema has too many alternatives to tell which field is wrong".to_owned()
            }
        }
    }
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    1 + deepest.unwrap_or(0)
}

/// Visits every subschema that may apply to the value or to a part of it, until no visits are left.
fn visit(graph: &Graph, id: Id, value: &Value, left: &mut usize) -> Option<()> {
    *left = left.checked_sub(1)?;
    match (&graph.nodes[id].kind, value) {
        (Kind::Rules(rules), Value::Object(members)) => {
            members.iter().try_for_each(|(name, member)| {
                if let Some(names) = rules.property_names {
                    visit(graph, names, &Value::Null, left)?;
                }
                let own = rules.properties.get(name).or(rules.additional_properties.as_ref());
                let mut schemas = own.into_iter().chain(rules.pattern_properties.values());
                schemas.try_for_each(|&schema| visit(graph, schema, member, left))
            })
        }
        (Kind::Rules(rules), Value::Array(items)) => {
            items.iter().enumerate().try_for_each(|(index, item)| {
                let mut schemas = [rules.item(index)].into_iter().chain(rules.contains);
                schemas.try_for_each(|schema| visit(graph, schema, item, left))
            })
        }
        (Kind::Approximation(it), _) => visit(graph, it.strict, value, left),
        (kind, _) => kind.parts().into_iter().try_for_each(|part| visit(graph, part, value, left)),
    }
}
