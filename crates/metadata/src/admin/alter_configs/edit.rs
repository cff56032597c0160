//! This module applies a request's edits to the text of one resource's settings.

use std::collections::{BTreeMap, HashSet};

use clattering_protocol::ErrorCode;
use indexmap::IndexSet;

use crate::definitions::{Definition, Kind};
use crate::{Overrides, Refusal};

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

pub struct Alteration<'a> {
    pub kind: i8,
    pub name: &'a str,
    pub edits: Vec<Edit<'a>>,
    /// If this is true, the settings that the edits do not name are removed.
    pub replaces: bool,
}

pub struct Edit<'a> {
    pub name: &'a str,
    pub operation: i8,
    pub value: Option<&'a str>,
}

impl Alteration<'_> {
    pub fn check_well_formed(&self) -> Result<(), Refusal> {
        let mut seen = HashSet::new();
        if !self.edits.iter().all(|edit| seen.insert(edit.name)) {
            return Err(Refusal::invalid_request("Error due to duplicate config keys"));
        }
        let nulls = self.edits.iter().filter(|it| it.operation != DELETE && it.value.is_none());
        let nulls: Vec<_> = nulls.map(|edit| edit.name).collect();
        if !nulls.is_empty() {
            let message = format!("Null value not supported for : {}", nulls.join(", "));
            return Err(Refusal::invalid_request(message));
        }
        Ok(())
    }

    /// Returns the settings after the edits, still unchecked. `list_default` gives the start value
    /// of an unset list, or refuses to treat that setting as a list.
    pub fn apply(
        &self,
        current: &Overrides,
        list_default: impl Fn(&Edit) -> Result<&'static str, Refusal>,
    ) -> Result<BTreeMap<String, String>, Refusal> {
        let kept = current.iter().filter(|_| !self.replaces);
        let mut texts: BTreeMap<_, _> = kept.map(|(name, text)| (name.to_owned(), text)).collect();
        for edit in &self.edits {
            let old = texts.remove(edit.name);
            let new = match edit.operation {
                SET => edit.value.unwrap_or_default().to_owned(),
                DELETE => continue,
                APPEND | SUBTRACT => {
                    let default = list_default(edit)?;
                    edit.combine(old.as_deref().unwrap_or(default))
                }
                _ => return Err(Refusal::new(ErrorCode::UnknownServerError, "")),
            };
            texts.insert(edit.name.to_owned(), new);
        }
        Ok(texts)
    }
}

impl Edit<'_> {
    /// Returns the name of an operation on a list.
    pub fn verb(&self) -> &'static str {
        if self.operation == APPEND { "APPEND" } else { "SUBTRACT" }
    }

    pub fn not_a_list(&self) -> Refusal {
        let (verb, name) = (self.verb(), self.name);
        Refusal::invalid_config(format!("Can't {verb} to key {name} because its type is not LIST."))
    }

    fn combine(&self, list: &str) -> String {
        let (old, given) = (items(list), items(self.value.unwrap_or_default()));
        let new = if self.operation == APPEND { &old | &given } else { &old - &given };
        Vec::from_iter(new).join(",")
    }
}

/// Returns the default of `definition`, if that setting is a list.
pub fn list_default(definition: &Definition) -> Option<&'static str> {
    (definition.kind == Kind::List).then(|| definition.default.unwrap_or_default())
}

fn items(list: &str) -> IndexSet<&str> {
    list.split(',').filter(|item| !item.is_empty()).collect()
}
