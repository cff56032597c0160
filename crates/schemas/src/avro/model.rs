//! The model holds the types of a schema and of its references in one list. Types refer to each
//! other by their place in that list, so a recursive record needs nothing special.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::document::{Json, Object};
use super::logical::Logical;
use super::path::Path;

pub(super) type TypeId = usize;

pub(super) struct Model {
    pub(super) types: Vec<Type>,
    pub(super) root: TypeId,
    /// The types before this one come from references.
    pub(super) first_own: TypeId,
}

#[derive(Default)]
pub(super) struct Type {
    pub(super) kind: Kind,
    /// Records, enums and fixed types have this.
    pub(super) named: Option<Box<Named>>,
    /// The properties that the specification does not reserve, such as `logicalType`.
    pub(super) properties: Object,
    pub(super) logical: Option<Logical>,
}

#[derive(Default)]
pub(super) enum Kind {
    #[default]
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Array(TypeId),
    Map(TypeId),
    Union(Vec<Branch>),
    Record {
        fields: IndexMap<String, Field>,
        is_error: bool,
    },
    Enum {
        symbols: IndexSet<String>,
        default: Option<String>,
    },
    Fixed(usize),
}

pub(super) struct Branch {
    pub(super) id: TypeId,
    /// True if another record of the union has the same field names. JSON must then name the
    /// branch, as in `{"Created": {"id": 1}}`.
    pub(super) needs_name: bool,
}

pub(super) struct Field {
    pub(super) id: TypeId,
    pub(super) doc: Option<String>,
    pub(super) default: Option<Json>,
    pub(super) order: &'static str,
    pub(super) aliases: IndexSet<String>,
    pub(super) properties: Object,
}

pub(super) struct Named {
    pub(super) name: Name,
    pub(super) doc: Option<String>,
    pub(super) aliases: IndexSet<Name>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Name {
    /// This is empty for a name without a namespace.
    pub(super) namespace: Arc<str>,
    pub(super) simple: String,
}

impl Name {
    /// A name with a dot brings its own namespace. Any other takes the enclosing one.
    pub(super) fn new(text: &str, enclosing: &Arc<str>) -> Self {
        match text.rsplit_once('.') {
            Some((namespace, simple)) => {
                Self { namespace: namespace.into(), simple: simple.to_owned() }
            }
            None => Self { namespace: Arc::clone(enclosing), simple: text.to_owned() },
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.namespace.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.namespace, self.simple)
    }
}

impl Kind {
    pub(super) fn primitive(name: &str) -> Option<Self> {
        use Kind::{Boolean, Bytes, Double, Float, Int, Long, Null, String};
        let primitives = [Null, Boolean, Int, Long, Float, Double, Bytes, String];
        primitives.into_iter().find(|kind| kind.keyword() == name)
    }

    pub(super) fn keyword(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record { .. } => "record",
            Self::Enum { .. } => "enum",
            Self::Fixed(_) => "fixed",
        }
    }
}

impl Type {
    pub(super) fn name(&self) -> Option<&Name> {
        self.named.as_ref().map(|named| &named.name)
    }

    pub(super) fn simple_name(&self) -> &str {
        self.name().map_or(self.kind.keyword(), |name| &name.simple)
    }

    /// Returns the name by which Avro's JSON encoding picks this type from a union.
    pub(super) fn full_name(&self) -> String {
        self.name().map_or_else(|| self.kind.keyword().to_owned(), Name::to_string)
    }

    /// Tells whether a reader takes this type for another version of `writer`. Namespaces do not
    /// count in names, but they do in aliases.
    pub(super) fn corresponds_to(&self, writer: &Self) -> bool {
        if self.kind.keyword() != writer.kind.keyword() {
            return false;
        }
        let (Some(own), Some(other)) = (&self.named, writer.name()) else { return true };
        own.name.simple == other.simple || own.aliases.contains(other)
    }
}

impl Index<TypeId> for Model {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id]
    }
}

impl Model {
    pub(super) fn root_path(&self) -> Path<'_> {
        Path::Root(self[self.root].simple_name())
    }

    /// Tells whether some named types have a namespace and others have none.
    pub(super) fn has_mixed_namespaces(&self) -> bool {
        let mut lack_one = self.types.iter().filter_map(|it| Some(it.name()?.namespace.is_empty()));
        lack_one.next().is_some_and(|first| lack_one.any(|other| other != first))
    }

    /// Describes a type in a few words, such as `array of string` or `[null, record Address]`.
    pub(super) fn describe(&self, id: TypeId) -> String {
        self.describe_levels(id, 3)
    }

    fn describe_levels(&self, id: TypeId, levels: usize) -> String {
        const MAX_BRANCHES: usize = 8;
        let keyword = self[id].kind.keyword();
        match (&self[id].kind, self[id].name()) {
            (_, Some(name)) => format!("{keyword} {name}"),
            (Kind::Array(inner) | Kind::Map(inner), _) if levels > 0 => {
                format!("{keyword} of {}", self.describe_levels(*inner, levels - 1))
            }
            (Kind::Union(branches), _) if levels > 0 => {
                let shown = branches.iter().take(MAX_BRANCHES);
                let shown: Vec<_> =
                    shown.map(|branch| self.describe_levels(branch.id, levels - 1)).collect();
                let more = if branches.len() > MAX_BRANCHES { ", ..." } else { "" };
                format!("[{}{more}]", shown.join(", "))
            }
            _ => keyword.to_owned(),
        }
    }
}
