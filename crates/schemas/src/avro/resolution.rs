//! This module applies Avro's rules of schema resolution, to decide whether a reader's schema can
//! read everything that a writer's schema can write. `scripts/avro-verdicts` compares the verdicts
//! with those of Java's `SchemaCompatibility`.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

use super::model::{Branch, Field, Kind, Model, TypeId};
use super::path::Path;
use crate::compatibility::Incompatibility;

/// A check stops listing problems at this number.
const MAX_PROBLEMS: usize = 50;
/// Two recursive schemas can lead the check much deeper than either is nested.
const MAX_DEPTH: usize = 300;
/// The work that one check may do. Looking at a name costs 1, and so does a byte of a message.
const MAX_WORK: usize = 10_000_000;
const WORK_PER_PAIR: usize = 10;

type Problems = Vec<Rc<Incompatibility>>;

pub(super) fn check(reader: &Model, writer: &Model) -> Vec<Incompatibility> {
    let mut checker = Checker { reader, writer, known: HashMap::new(), depth: 0, work: 0 };
    let problems = checker.pair(reader.root, writer.root, &reader.root_path());
    if checker.work > MAX_WORK {
        return vec![Incompatibility {
            path: reader.root_path().to_string(),
            rule: "TOO_COMPLEX",
            message: "The schemas have too many pairs of types to compare. Simplify their unions \
                      and their recursion, or set the compatibility level to NONE."
                .to_owned(),
        }];
    }
    problems.iter().map(|problem| Incompatibility::clone(problem)).collect()
}

struct Checker<'a> {
    reader: &'a Model,
    writer: &'a Model,
    /// The result for each pair of a reader's and a writer's named type. A pair that is being
    /// checked has no problems yet, which ends the recursion of a record that holds itself.
    known: HashMap<(TypeId, TypeId), Problems>,
    depth: usize,
    work: usize,
}

impl Checker<'_> {
    fn pair(&mut self, reader: TypeId, writer: TypeId, path: &Path) -> Problems {
        self.work += if self.depth < MAX_DEPTH { WORK_PER_PAIR } else { MAX_WORK };
        if self.work > MAX_WORK {
            return Problems::new();
        }
        if let Some(problems) = self.known.get(&(reader, writer)) {
            self.work += problems.len();
            return problems.clone();
        }
        let are_named = self.reader[reader].named.is_some() && self.writer[writer].named.is_some();
        if are_named {
            self.known.insert((reader, writer), Problems::new());
        }
        self.depth += 1;
        let problems = self.new_pair(reader, writer, path);
        self.depth -= 1;
        if are_named {
            self.known.insert((reader, writer), problems.clone());
        }
        problems
    }

    fn new_pair(&mut self, reader: TypeId, writer: TypeId, path: &Path) -> Problems {
        let (reads, writes) = (&self.reader[reader], &self.writer[writer]);
        let mut problems = Problems::new();
        if reads.kind.keyword() == writes.kind.keyword() && !reads.corresponds_to(writes) {
            let (kind, own, other) = (reads.kind.keyword(), reads.full_name(), writes.full_name());
            let dot = if own.contains('.') && !other.contains('.') { "." } else { "" };
            let message = format!(
                "The reader's {kind} is named {own}, but the writer's is named {other}. Keep the \
                 name, or add \"{dot}{other}\" to the aliases of the reader's {kind}."
            );
            problems = self.problem(path, "NAME_MISMATCH", message);
        }
        let more = match (&reads.kind, &writes.kind) {
            (_, Kind::Union(branches)) => {
                for branch in branches {
                    merge(&mut problems, self.pair(reader, branch.id, path));
                    if problems.len() == MAX_PROBLEMS {
                        break;
                    }
                }
                return problems;
            }
            (Kind::Union(branches), _) => self.any_branch(branches, writer, path),
            (Kind::Array(own), Kind::Array(other)) | (Kind::Map(own), Kind::Map(other)) => {
                self.pair(*own, *other, &Path::Items(path))
            }
            (Kind::Record { fields: own, .. }, Kind::Record { fields: other, .. }) => {
                self.fields(own, other, path)
            }
            (Kind::Enum { symbols: own, default: None }, Kind::Enum { symbols: other, .. }) => {
                self.work += other.len();
                self.missing_symbols(other.difference(own).map(String::as_str).collect(), path)
            }
            (Kind::Fixed(own), Kind::Fixed(other)) if own != other => {
                let message = format!(
                    "The reader's fixed type has {own} bytes, but the writer's has {other}. Keep \
                     the size, and add a new field for values of another size."
                );
                self.problem(path, "FIXED_SIZE_MISMATCH", message)
            }
            (own, other) if own.keyword() == other.keyword() || promotes(other, own) => Vec::new(),
            _ => self.type_mismatch(reader, writer, path),
        };
        merge(&mut problems, more);
        problems
    }

    /// If a branch of the right kind and name fails, its problems say more than that no branch fits.
    fn any_branch(&mut self, branches: &[Branch], writer: TypeId, path: &Path) -> Problems {
        let writes = &self.writer[writer];
        let mut closest = None;
        for branch in branches {
            self.work += 1;
            let reads = &self.reader[branch.id];
            if promotes(&writes.kind, &reads.kind) {
                return Problems::new();
            }
            if reads.corresponds_to(writes) {
                let problems = self.pair(branch.id, writer, path);
                if problems.is_empty() {
                    return problems;
                }
                closest.get_or_insert(problems);
            }
        }
        closest.unwrap_or_else(|| {
            let message = format!(
                "The writer can write {}, but the reader's union has no branch for it. Both \
                 schemas need that type.",
                self.writer.describe(writer)
            );
            self.problem(path, "MISSING_UNION_BRANCH", message)
        })
    }

    fn fields(
        &mut self,
        reader: &IndexMap<String, Field>,
        writer: &IndexMap<String, Field>,
        path: &Path,
    ) -> Problems {
        let mut problems = Problems::new();
        for (name, field) in reader {
            self.work += 1 + field.aliases.len();
            let path = Path::Field(path, name);
            let names = std::iter::once(name).chain(&field.aliases);
            let mut matches = names.filter_map(|name| writer.get_key_value(name));
            let more = match (matches.next(), matches.next()) {
                (Some((_, written)), None) => self.pair(field.id, written.id, &path),
                (Some((first, _)), Some((second, _))) => {
                    let message = format!(
                        "The reader's field {name} matches the writer's fields twice, as {first} \
                         and through its alias {second}. Remove that alias."
                    );
                    self.problem(&path, "AMBIGUOUS_FIELD_ALIAS", message)
                }
                (None, _) if field.default.is_some() => continue,
                (None, _) => {
                    let message = format!(
                        "The reader's field {name} has no default, and the writer does not write \
                         it. Give the field a default, or an alias if it was renamed. A field can \
                         be added or removed only while it has a default."
                    );
                    self.problem(&path, "READER_FIELD_MISSING_DEFAULT_VALUE", message)
                }
            };
            merge(&mut problems, more);
            if problems.len() == MAX_PROBLEMS {
                break;
            }
        }
        problems
    }

    fn missing_symbols(&mut self, missing: Vec<&str>, path: &Path) -> Problems {
        if missing.is_empty() {
            return Problems::new();
        }
        let message = format!(
            "The writer can write {}, which the reader's enum lacks. Keep the same symbols in \
             both, or give the reader's enum a default.",
            missing.join(", ")
        );
        self.problem(path, "MISSING_ENUM_SYMBOLS", message)
    }

    fn type_mismatch(&mut self, reader: TypeId, writer: TypeId, path: &Path) -> Problems {
        let message = format!(
            "The reader expects {}, but the writer can write {}. Keep the type, make the reader's \
             type a union of both, or add a new field instead.",
            self.reader.describe(reader),
            self.writer.describe(writer)
        );
        self.problem(path, "TYPE_MISMATCH", message)
    }

    fn problem(&mut self, path: &Path, rule: &'static str, message: String) -> Problems {
        let path = path.to_string();
        self.work += path.len() + message.len();
        vec![Rc::new(Incompatibility { path, rule, message })]
    }
}

/// A type that several fields use has its problems listed once.
fn merge(problems: &mut Problems, more: Problems) {
    for problem in more {
        if problems.len() < MAX_PROBLEMS && !problems.iter().any(|p| Rc::ptr_eq(p, &problem)) {
            problems.push(problem);
        }
    }
}

fn promotes(writer: &Kind, reader: &Kind) -> bool {
    matches!(
        (writer, reader),
        (Kind::Int, Kind::Long | Kind::Float | Kind::Double)
            | (Kind::Long, Kind::Float | Kind::Double)
            | (Kind::Float, Kind::Double)
            | (Kind::String, Kind::Bytes)
            | (Kind::Bytes, Kind::String)
    )
}
