//! Subjects and their contexts. A context is a namespace, with subjects and ids of its own.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Code, Error};
use crate::limits::MAX_SUBJECT_BYTES;

pub(crate) const DEFAULT_CONTEXT: &str = ".";

/// A subject is written `:.CONTEXT:NAME`, or just `NAME` in the default context.
///
/// As the scope of a config or a mode, a subject with no name stands for its context. The default
/// context's settings are the global ones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    /// This begins with a dot.
    pub context: Arc<str>,
    pub name: Arc<str>,
}

impl Subject {
    /// Reads a subject, which is in `context` unless it names its own.
    pub fn parse<'a>(mut text: &'a str, mut context: &'a str) -> Self {
        while text.starts_with(":.") {
            (context, text) = text[1..].split_once(':').unwrap_or((&text[1..], ""));
            // The default context is not written, so a name in it must not look like a context.
            if context != DEFAULT_CONTEXT {
                break;
            }
        }
        Self { context: context.into(), name: text.into() }
    }

    pub fn whole_context(context: &str) -> Self {
        Self::parse("", context)
    }

    pub fn global() -> Self {
        Self::whole_context(DEFAULT_CONTEXT)
    }

    pub fn is_context(&self) -> bool {
        self.name.is_empty()
    }

    pub fn is_global(&self) -> bool {
        self.is_context() && *self.context == *DEFAULT_CONTEXT
    }

    /// Returns the name of the topic whose ACLs govern this subject.
    pub fn topic(&self) -> String {
        let topic = self.name.strip_suffix("-value").or_else(|| self.name.strip_suffix("-key"));
        Self { context: self.context.clone(), name: topic.unwrap_or(&self.name).into() }.to_string()
    }

    /// Fails unless something may be stored under this name.
    pub fn check_name(&self) -> Result<(), Error> {
        let text = self.to_string();
        let fault = if text.len() > MAX_SUBJECT_BYTES {
            format!("it has {} bytes, and the limit is {MAX_SUBJECT_BYTES}", text.len())
        } else if text.contains(char::is_control) {
            format!("{text:?} has a control character")
        } else {
            return Ok(());
        };
        Err(Error::new(Code::InvalidSubject, format!("The subject is not valid: {fault}.")))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self.context != *DEFAULT_CONTEXT {
            write!(f, ":{}:", self.context)?;
        }
        f.write_str(&self.name)
    }
}

impl Serialize for Subject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Subject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?, DEFAULT_CONTEXT))
    }
}

/// The start of the subjects to list. With `:*:` before it, it applies in every context.
pub(crate) struct Prefix {
    start: Subject,
    in_any_context: bool,
}

impl Prefix {
    pub fn parse(text: &str, context: &str) -> Self {
        let anywhere = text.strip_prefix(":*:");
        let start = Subject::parse(anywhere.unwrap_or(text), context);
        Self { start, in_any_context: anywhere.is_some() }
    }

    pub fn matches(&self, subject: &Subject) -> bool {
        (self.in_any_context || subject.context == self.start.context)
            && subject.name.starts_with(&*self.start.name)
    }
}
