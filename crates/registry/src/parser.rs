//! Parses schemas together with what they refer to, and keeps the latest results.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use clattering_schemas::limits::MAX_REFERENCES;
use clattering_schemas::{InvalidSchema, Schema, Source};
use parking_lot::Mutex;

use crate::content::{Content, Fingerprint, Version, fingerprint};
use crate::error::Error;
use crate::state::State;

const MAX_CACHED_SCHEMAS: usize = 256;
/// This counts the texts. A parsed schema takes some tens of times as much.
const MAX_CACHED_BYTES: usize = 4 << 20;

/// A cache of parsed schemas. Its key covers all that the parser reads, so no entry goes stale.
#[derive(Default)]
pub struct Parser(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    schemas: HashMap<Fingerprint, Arc<Schema>>,
    /// The keys with their sizes, oldest first.
    order: VecDeque<(Fingerprint, usize)>,
    bytes: usize,
}

/// A version that a schema depends on, and the name under which it does.
pub(crate) type Dependency<'a> = (&'a str, &'a Version);

impl Parser {
    pub(crate) fn parse(
        &self,
        content: &Content,
        dependencies: &[Dependency],
    ) -> Result<Arc<Schema>, Error> {
        let own = [content.schema_type.name(), &content.schema].map(str::as_bytes);
        let others = dependencies.iter().flat_map(|(name, it)| [name.as_bytes(), &it.fingerprint]);
        let key = fingerprint(own.into_iter().chain(others));
        if let Some(schema) = self.0.lock().schemas.get(&key) {
            return Ok(schema.clone());
        }
        let sources =
            dependencies.iter().map(|(name, it)| Source { name, text: &it.content.schema });
        let sources = Vec::from_iter(sources);
        let schema = Arc::new(Schema::parse(content.schema_type, &content.schema, &sources)?);
        let bytes = content.schema.len() + sources.iter().map(|it| it.text.len()).sum::<usize>();
        self.0.lock().insert(key, schema.clone(), bytes);
        Ok(schema)
    }
}

impl Cache {
    fn insert(&mut self, key: Fingerprint, schema: Arc<Schema>, bytes: usize) {
        if self.schemas.insert(key, schema).is_none() {
            self.order.push_back((key, bytes));
            self.bytes += bytes;
        }
        while (self.order.len() > MAX_CACHED_SCHEMAS || self.bytes > MAX_CACHED_BYTES)
            && let Some((oldest, bytes)) = self.order.pop_front()
        {
            self.schemas.remove(&oldest);
            self.bytes -= bytes;
        }
    }
}

/// Returns all that a schema depends on. Each version comes after those that it depends on itself.
/// A name counts once, which also ends a cycle. The schema's own reference to a name wins over
/// those of its dependencies.
pub(crate) fn dependencies<'a>(
    state: &'a State,
    content: &'a Content,
    context: &'a str,
) -> Result<Vec<Dependency<'a>>, Error> {
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    let own = |name: &str| {
        content.references.iter().find(|it| it.name == name).map(|it| it.target(context))
    };
    let mut stack = vec![(content.references.iter(), context, None)];
    while let Some((references, context, dependency)) = stack.last_mut() {
        let Some(reference) = references.next() else {
            found.extend(dependency.take());
            stack.pop();
            continue;
        };
        if !names.insert(&reference.name) {
            continue;
        }
        if names.len() > MAX_REFERENCES {
            return Err(InvalidSchema::TooManyReferences(names.len()).into());
        }
        let key = own(&reference.name).unwrap_or_else(|| reference.target(context));
        let target = state.version(&key).ok_or_else(|| missing_reference(&key.0, key.1))?;
        let dependency = Some((&*reference.name, &**target));
        stack.push((target.content.references.iter(), &target.subject.context, dependency));
    }
    Ok(found)
}

pub(crate) fn missing_reference(subject: impl std::fmt::Display, version: i32) -> Error {
    Error::invalid_schema(format!(
        "No schema reference found for subject \"{subject}\" and version {version}"
    ))
}
