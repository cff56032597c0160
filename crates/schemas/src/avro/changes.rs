//! This module lists the differences between two versions of a schema, field by field. A type that
//! several fields use is compared once, at the first of them.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::document::{Json, Object, quote};
use super::model::{Branch, Field, Kind, Model, Name, Type, TypeId};
use super::path::Path;
use crate::compatibility::{Change, ChangeKind};
use crate::limits::MAX_NESTING;

/// The list ends after about this many changes.
const MAX_CHANGES: usize = 10_000;

pub(super) fn list(old: &Model, new: &Model) -> Vec<Change> {
    let mut lister = Lister {
        old,
        new,
        changes: Vec::new(),
        compared: HashSet::new(),
        postponed: vec![(old.root, new.root)],
    };
    while let Some((old_id, new_id)) = lister.postponed.pop() {
        lister.types(old_id, new_id, &Path::Root(new[new_id].simple_name()), 0);
    }
    if lister.changes.len() >= MAX_CHANGES {
        lister.changed(&new.root_path(), "there are too many changes to list them all".to_owned());
    }
    lister.changes
}

struct Lister<'a> {
    old: &'a Model,
    new: &'a Model,
    changes: Vec<Change>,
    /// The named types of the new version that have been compared.
    compared: HashSet<TypeId>,
    /// Pairs that lie too deep for the stack, and are compared under a path of their own.
    postponed: Vec<(TypeId, TypeId)>,
}

impl Lister<'_> {
    fn types(&mut self, old_id: TypeId, new_id: TypeId, path: &Path, depth: usize) {
        if self.changes.len() >= MAX_CHANGES {
            return;
        }
        if depth > MAX_NESTING {
            return self.postponed.push((old_id, new_id));
        }
        let (old, new) = (&self.old[old_id], &self.new[new_id]);
        if old.kind.keyword() != new.kind.keyword() || old.name() != new.name() {
            let (from, to) = (self.old.describe(old_id), self.new.describe(new_id));
            self.changed(path, format!("the type changed from {from} to {to}"));
        }
        if old.kind.keyword() != new.kind.keyword() {
            // A type that became optional, or stopped being so, may have changed inside as well.
            if matches!((&old.kind, &new.kind), (Kind::Union(_), _) | (_, Kind::Union(_))) {
                let (old_ids, new_ids) = (branches(old, old_id), branches(new, new_id));
                for (old_id, new_id) in self.pair_branches(&old_ids, &new_ids) {
                    self.types(old_id, new_id, path, depth + 1);
                }
            }
            return;
        }
        if let (Some(before), Some(after)) = (&old.named, &new.named) {
            if !self.compared.insert(new_id) {
                return;
            }
            self.text(path, "the type's doc", &before.doc, &after.doc);
            let names = |aliases: &IndexSet<Name>| aliases.iter().map(Name::to_string).collect();
            self.set(path, "the type's alias", &names(&before.aliases), &names(&after.aliases));
        }
        self.properties(path, &old.properties, &new.properties);
        match (&old.kind, &new.kind) {
            (Kind::Array(old), Kind::Array(new)) | (Kind::Map(old), Kind::Map(new)) => {
                self.types(*old, *new, &Path::Items(path), depth + 1);
            }
            (Kind::Union(_), Kind::Union(_)) => {
                self.unions(&branches(old, old_id), &branches(new, new_id), path, depth + 1);
            }
            (Kind::Record { fields: old, .. }, Kind::Record { fields: new, .. }) => {
                self.records(old, new, path, depth + 1);
            }
            (
                Kind::Enum { symbols: old, default: old_default },
                Kind::Enum { symbols: new, default: new_default },
            ) => {
                self.set(path, "the symbol", old, new);
                if !old.intersection(new).eq(new.intersection(old)) {
                    self.changed(path, "the order of the symbols changed".to_owned());
                }
                self.text(path, "the enum's default", old_default, new_default);
            }
            (Kind::Fixed(old), Kind::Fixed(new)) if old != new => {
                self.changed(path, format!("the size changed from {old} to {new} bytes"));
            }
            _ => {}
        }
    }

    /// Pairs the branches that have the same name, in the order of the new union.
    fn pair_branches(&self, old: &[TypeId], new: &[TypeId]) -> Vec<(TypeId, TypeId)> {
        let by_name: HashMap<_, _> = old.iter().map(|&id| (self.old[id].full_name(), id)).collect();
        let pair = |&id: &TypeId| Some((*by_name.get(&self.new[id].full_name())?, id));
        new.iter().filter_map(pair).collect()
    }

    fn unions(&mut self, old: &[TypeId], new: &[TypeId], path: &Path, depth: usize) {
        let pairs = self.pair_branches(old, new);
        let (old_kept, new_kept): (HashSet<_>, HashSet<_>) = pairs.iter().copied().unzip();
        for id in old.iter().filter(|id| !old_kept.contains(id)) {
            self.changed(path, format!("the union lost the branch {}", self.old.describe(*id)));
        }
        for id in new.iter().filter(|id| !new_kept.contains(id)) {
            self.changed(path, format!("the union gained the branch {}", self.new.describe(*id)));
        }
        if !old.iter().filter(|id| old_kept.contains(id)).eq(pairs.iter().map(|pair| &pair.0)) {
            self.changed(path, "the order of the union's branches changed".to_owned());
        }
        for (old_id, new_id) in pairs {
            self.types(old_id, new_id, path, depth);
        }
    }

    fn records(
        &mut self,
        old: &IndexMap<String, Field>,
        new: &IndexMap<String, Field>,
        path: &Path,
        depth: usize,
    ) {
        let mut kept = IndexSet::new();
        for (name, field) in new {
            let path = Path::Field(path, name);
            let former_names = field.aliases.iter().filter(|alias| !new.contains_key(*alias));
            let mut names = std::iter::once(name).chain(former_names);
            let Some((index, old_name, before)) = names.find_map(|name| old.get_full(name)) else {
                let default = match &field.default {
                    Some(default) => format!("the default {}", shown(default)),
                    None => "no default".to_owned(),
                };
                let kind = self.new.describe(field.id);
                let message = format!("the field was added, with the type {kind} and {default}");
                self.push(&path, ChangeKind::Added, message);
                continue;
            };
            kept.insert(index);
            if old_name != name {
                self.changed(&path, format!("the field was renamed from {old_name}"));
            }
            self.types(before.id, field.id, &path, depth);
            self.value(&path, "the default", before.default.as_ref(), field.default.as_ref());
            self.text(&path, "the doc", &before.doc, &field.doc);
            let (from, to) = (before.order.into(), field.order.into());
            self.value(&path, "the sort order", Some(&from), Some(&to));
            self.set(&path, "the alias", &before.aliases, &field.aliases);
            self.properties(&path, &before.properties, &field.properties);
        }
        for (_, name) in old.keys().enumerate().filter(|(index, _)| !kept.contains(index)) {
            let message = "the field was removed".to_owned();
            self.push(&Path::Field(path, name), ChangeKind::Removed, message);
        }
        if !kept.iter().is_sorted() {
            self.changed(path, "the order of the fields changed".to_owned());
        }
    }

    fn properties(&mut self, path: &Path, old: &Object, new: &Object) {
        for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
            self.value(path, &format!("the property {}", quote(key)), old.get(key), new.get(key));
        }
    }

    fn set(&mut self, path: &Path, what: &str, old: &IndexSet<String>, new: &IndexSet<String>) {
        for item in old.difference(new) {
            self.changed(path, format!("{what} {} was removed", quote(item)));
        }
        for item in new.difference(old) {
            self.changed(path, format!("{what} {} was added", quote(item)));
        }
    }

    fn text(&mut self, path: &Path, what: &str, old: &Option<String>, new: &Option<String>) {
        let (old, new) = (old.as_deref().map(Json::from), new.as_deref().map(Json::from));
        self.value(path, what, old.as_ref(), new.as_ref());
    }

    fn value(&mut self, path: &Path, what: &str, old: Option<&Json>, new: Option<&Json>) {
        let message = match (old, new) {
            (None, Some(new)) => format!("{what} was set to {}", shown(new)),
            (Some(_), None) => format!("{what} was removed"),
            (Some(old), Some(new)) if old != new => {
                format!("{what} changed from {} to {}", shown(old), shown(new))
            }
            _ => return,
        };
        self.changed(path, message);
    }

    fn changed(&mut self, path: &Path, message: String) {
        self.push(path, ChangeKind::Changed, message);
    }

    fn push(&mut self, path: &Path, kind: ChangeKind, message: String) {
        self.changes.push(Change { path: path.to_string(), kind, message });
    }
}

/// Returns the branches of a union, or else the type itself.
fn branches(of: &Type, id: TypeId) -> Vec<TypeId> {
    match &of.kind {
        Kind::Union(branches) => branches.iter().map(|Branch { id, .. }| *id).collect(),
        _ => vec![id],
    }
}

fn shown(value: &Json) -> String {
    Some(value.to_string()).filter(|text| text.len() <= 80).unwrap_or_else(|| value.summary())
}
