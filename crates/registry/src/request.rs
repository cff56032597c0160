//! Finds the route of a request, and reads its query and its body.

use std::borrow::Cow;

use clattering_schemas::SchemaId;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::error::{Code, Error};
use crate::registry::Wanted;
use crate::subject::{DEFAULT_CONTEXT, Subject};

/// The registry answers every path that starts with one of these, if only with a 404.
const FIRST_SEGMENTS: [&str; 10] = [
    "schemas",
    "subjects",
    "compatibility",
    "config",
    "mode",
    "contexts",
    "v1",
    "associations",
    "exporters",
    "dek-registry",
];
const METHODS: [&str; 4] = ["GET", "POST", "PUT", "DELETE"];

pub fn is_registry_path(path: &str) -> bool {
    path.split('/').find(|it| !it.is_empty()).is_some_and(|it| FIRST_SEGMENTS.contains(&it))
}

pub struct Request {
    pub(crate) route: Route,
    /// A path can start with `/contexts/NAME`, which gives this.
    pub(crate) context: String,
    query: Vec<(String, String)>,
    body: String,
}

/// What a request needs from its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The answer does not depend on the state.
    Constant,
    /// An id's schema never changes, so a state that has the id need not be the latest.
    ById,
    Read,
    /// The answer may come with records. Repeating the request does no harm.
    Write,
    /// The answer may come with records. A repeated request would fail, or delete something else.
    Delete,
}

pub(crate) enum Route {
    Root,
    ClusterId,
    ServerVersion,
    Types,
    Contexts,
    DeleteContext(Subject),
    Schemas,
    Schema(SchemaId, Part),
    SubjectsOfId(SchemaId),
    VersionsOfId(SchemaId),
    IdsOfGuid(SchemaId),
    Subjects,
    Versions(Subject),
    Version(Subject, Wanted, Part),
    ReferencedBy(Subject, Wanted),
    LatestWithMetadata(Subject),
    LookUp(Subject),
    Register(Subject),
    Check(Subject, Option<Wanted>),
    DeleteSubject(Subject),
    DeleteVersion(Subject, Wanted),
    Config(Subject),
    SetConfig(Subject),
    DeleteConfig(Subject),
    Mode(Subject),
    SetMode(Subject),
    DeleteMode(Subject),
}

/// Says whether a reply is an object that describes a schema, or only the schema's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Text,
}

impl Request {
    /// `target` is the path with its query, as it was sent.
    pub fn parse(method: &str, target: &str, body: String) -> Result<Self, Error> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let segments = path.split('/').filter(|it| !it.is_empty()).map(decode);
        let segments = segments.collect::<Result<Vec<_>, _>>()?;
        let segments = Vec::from_iter(segments.iter().map(|it| &**it));
        let (context, segments) = match &segments[..] {
            ["contexts", name, rest @ ..] if !rest.is_empty() => (context_named(name)?, rest),
            all => (DEFAULT_CONTEXT.to_owned(), all),
        };
        let method = if method == "HEAD" { "GET" } else { method };
        let Some(route) = Route::find(method, segments, &context)? else {
            let takes = |method| !matches!(Route::find(method, segments, &context), Ok(None));
            return Err(match METHODS.into_iter().any(takes) {
                true => Error::new(Code::MethodNotAllowed, "HTTP 405 Method Not Allowed"),
                false => Error::no_such_route(),
            });
        };
        let pairs = query.split('&').filter(|it| !it.is_empty()).map(|pair| {
            let pair = pair.replace('+', " ");
            let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
            Ok((decode(name)?.into_owned(), decode(value)?.into_owned()))
        });
        Ok(Self { route, context, query: pairs.collect::<Result<_, Error>>()?, body })
    }

    pub fn kind(&self) -> Kind {
        use Route::*;
        match self.route {
            Root | ClusterId | ServerVersion | Types => Kind::Constant,
            Schema(..) if !self.flag("fetchMaxId") => Kind::ById,
            Register(_) | SetConfig(_) | SetMode(_) => Kind::Write,
            DeleteSubject(_) | DeleteVersion(..) | DeleteConfig(_) | DeleteMode(_) => Kind::Delete,
            _ => Kind::Read,
        }
    }

    /// Returns true if the answer needs neither a parser nor a pass over many subjects.
    pub fn is_quick(&self) -> bool {
        use Route::*;
        let is_one_item = matches!(self.route, Schema(..) | Version(..) | Config(_) | Mode(_));
        self.kind() == Kind::Constant || (is_one_item && self.text("format").is_none())
    }

    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(it, _)| it == name).map(|(_, value)| &**value)
    }

    /// An empty parameter counts as absent.
    pub(crate) fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().filter(|it| !it.is_empty())
    }

    /// Python's client writes `True`.
    pub(crate) fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    /// Returns the `subject` parameter, or else the path's context.
    pub(crate) fn subject_hint(&self) -> Subject {
        Subject::parse(self.text("subject").unwrap_or(""), &self.context)
    }

    /// Applies `offset` and `limit`. A negative limit means none.
    pub(crate) fn page<T>(&self, items: impl IntoIterator<Item = T>) -> Result<Vec<T>, Error> {
        let count = |name| {
            let Some(text) = self.text(name) else { return Ok(None) };
            let fault = |_| Error::new(Code::BadRequest, format!("'{name}' must be an integer."));
            text.parse::<i64>().map(|it| usize::try_from(it).ok()).map_err(fault)
        };
        let (offset, limit) =
            (count("offset")?.unwrap_or(0), count("limit")?.unwrap_or(usize::MAX));
        Ok(items.into_iter().skip(offset).take(limit).collect())
    }

    /// Reads the body, which must be a JSON object.
    pub(crate) fn body<T: DeserializeOwned>(&self, max_bytes: usize) -> Result<T, Error> {
        if self.body.len() > max_bytes {
            let message = format!("The body has more than {max_bytes} bytes.");
            return Err(Error::new(Code::BodyTooLarge, message));
        }
        let text = self.body.trim_start_matches('\u{feff}').trim_start();
        if text.is_empty() || text.starts_with('[') {
            return Err(Error::new(Code::InvalidBody, "The body must be a JSON object."));
        }
        serde_json::from_str(text).map_err(|cause| {
            let code = if cause.is_data() { Code::InvalidBody } else { Code::BadRequest };
            Error::new(code, format!("The body is not valid: {cause}"))
        })
    }
}

impl Route {
    fn find(method: &str, path: &[&str], context: &str) -> Result<Option<Self>, Error> {
        let subject = |text: &str| Subject::parse(text, context);
        let scope = |rest: &[&str]| subject(rest.first().unwrap_or(&""));
        let id = |text: &str| text.parse().map(SchemaId::Id).map_err(|_| Error::no_such_route());
        let guid = |text: &str| {
            let unknown = |_| Error::new(Code::SchemaNotFound, format!("Schema {text} not found"));
            text.parse().map(|it: Uuid| SchemaId::Guid(it.into_bytes())).map_err(unknown)
        };
        Ok(Some(match (method, path) {
            ("GET" | "POST", []) => Self::Root,
            ("GET", ["v1", "metadata", "id"]) => Self::ClusterId,
            ("GET", ["v1", "metadata", "version"]) => Self::ServerVersion,
            ("GET", ["contexts"]) => Self::Contexts,
            ("DELETE", ["contexts", name]) => {
                Self::DeleteContext(Subject::whole_context(&context_named(name)?))
            }
            ("GET", ["schemas"]) => Self::Schemas,
            ("GET", ["schemas", "types"]) => Self::Types,
            ("GET", ["schemas", "ids", it]) => Self::Schema(id(it)?, Part::Whole),
            ("GET", ["schemas", "ids", it, "schema"]) => Self::Schema(id(it)?, Part::Text),
            ("GET", ["schemas", "ids", it, "subjects"]) => Self::SubjectsOfId(id(it)?),
            ("GET", ["schemas", "ids", it, "versions"]) => Self::VersionsOfId(id(it)?),
            ("GET", ["schemas", "guids", it]) => Self::Schema(guid(it)?, Part::Whole),
            ("GET", ["schemas", "guids", it, "ids"]) => Self::IdsOfGuid(guid(it)?),
            ("GET", ["subjects"]) => Self::Subjects,
            ("POST", ["subjects", it]) => Self::LookUp(subject(it)),
            ("DELETE", ["subjects", it]) => Self::DeleteSubject(subject(it)),
            ("GET", ["subjects", it, "metadata"]) => Self::LatestWithMetadata(subject(it)),
            ("GET", ["subjects", it, "versions"]) => Self::Versions(subject(it)),
            ("POST", ["subjects", it, "versions"]) => Self::Register(subject(it)),
            ("GET", ["subjects", it, "versions", version]) => {
                Self::Version(subject(it), Wanted::parse(version)?, Part::Whole)
            }
            ("GET", ["subjects", it, "versions", version, "schema"]) => {
                Self::Version(subject(it), Wanted::parse(version)?, Part::Text)
            }
            ("GET", ["subjects", it, "versions", version, "referencedby"]) => {
                Self::ReferencedBy(subject(it), Wanted::parse(version)?)
            }
            ("DELETE", ["subjects", it, "versions", version]) => {
                Self::DeleteVersion(subject(it), Wanted::parse(version)?)
            }
            ("POST", ["compatibility", "subjects", it, "versions"]) => {
                Self::Check(subject(it), None)
            }
            ("POST", ["compatibility", "subjects", it, "versions", version]) => {
                Self::Check(subject(it), Some(Wanted::parse(version)?))
            }
            (_, ["config" | "mode", _, _, ..]) => return Ok(None),
            ("GET", ["config", rest @ ..]) => Self::Config(scope(rest)),
            ("PUT", ["config", rest @ ..]) => Self::SetConfig(scope(rest)),
            ("DELETE", ["config", rest @ ..]) => Self::DeleteConfig(scope(rest)),
            ("GET", ["mode", rest @ ..]) => Self::Mode(scope(rest)),
            ("PUT", ["mode", rest @ ..]) => Self::SetMode(scope(rest)),
            ("DELETE", ["mode", rest @ ..]) => Self::DeleteMode(scope(rest)),
            _ => return Ok(None),
        }))
    }
}

/// A path may write a context as `NAME`, `.NAME` or `:.NAME:`.
fn context_named(text: &str) -> Result<String, Error> {
    let name = text.trim_matches(':');
    if name.contains(':') {
        return Err(Error::new(Code::InvalidSubject, "A context's name cannot have a colon."));
    }
    Ok(format!(".{}", name.strip_prefix('.').unwrap_or(name)))
}

fn decode(text: &str) -> Result<Cow<'_, str>, Error> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map_err(|_| Error::new(Code::BadRequest, "The URL is not UTF-8."))
}
