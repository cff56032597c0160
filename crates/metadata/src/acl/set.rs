//! The ACLs are indexed, so that a decision visits only those of its resource and its principal.

use std::iter;
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;

use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::{Acl, Operation, Pattern, Permission, Resource, ResourceType, WILDCARD, host};

const ANY_PRINCIPAL: &str = "User:*";

type ByPrincipal = Map<Arc<str>, Set<Acl>>;
type ByName = Map<Arc<str>, ByPrincipal>;

/// The index has no empty entries: each name and principal in it has an ACL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls {
    index: Map<(ResourceType, Pattern), ByName>,
    count: usize,
}

/// This identifies a client that ACLs apply to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AclSubject {
    pub principal: Arc<str>,
    pub host: IpAddr,
    /// `allow.everyone.if.no.acl.found`
    pub allows_if_no_acl: bool,
}

impl Acls {
    /// One denial outweighs any number of permissions.
    pub fn allow(&self, who: &AclSubject, operation: Operation, resource: Resource<'_>) -> bool {
        let (kind, name) = resource.parts();
        let lists =
            self.literal(kind, name).into_iter().chain(self.wildcard_and_prefixes(kind, name));
        let mut lists = lists.peekable();
        if lists.peek().is_none() {
            return who.allows_if_no_acl;
        }
        is_allowed(lists, who, operation)
    }

    /// Returns true if the client may perform `operation` on some topic, which need not exist.
    pub fn allow_some_topic(&self, who: &AclSubject, operation: Operation) -> bool {
        let kind = ResourceType::Topic;
        let names = [Pattern::Literal, Pattern::Prefixed].map(|it| self.index.get(&(kind, it)));
        who.allows_if_no_acl && self.literal(kind, WILDCARD).is_none()
            || names.into_iter().flatten().flatten().any(|(name, list)| {
                is_allowed(iter::once(list), who, operation)
                    && is_allowed(
                        self.wildcard_and_prefixes(kind, name).chain([list]),
                        who,
                        operation,
                    )
            })
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Returns the ACLs in order, so that those of one resource pattern come together.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.index.values().flat_map(Map::values).flat_map(Map::values).flatten()
    }

    pub(crate) fn contains(&self, acl: &Acl) -> bool {
        let names = self.index.get(&(acl.resource_type, acl.pattern));
        let acls = names.and_then(|names| names.get(&acl.name)?.get(&acl.principal));
        acls.is_some_and(|acls| acls.contains(acl))
    }

    pub(crate) fn set(&mut self, acl: Acl, exists: bool) {
        if self.contains(&acl) == exists {
            return;
        }
        self.count = if exists { self.count + 1 } else { self.count - 1 };
        edit(&mut self.index, (acl.resource_type, acl.pattern), |names| {
            edit(names, acl.name.clone(), |principals| {
                edit(principals, acl.principal.clone(), |acls| match exists {
                    true => acls.insert_mut(acl),
                    false => _ = acls.remove_mut(&acl),
                });
            });
        });
    }

    fn literal(&self, kind: ResourceType, name: &str) -> Option<&ByPrincipal> {
        self.index.get(&(kind, Pattern::Literal))?.get(name)
    }

    /// Returns the ACLs of the wildcard, and those of each prefix of `name`.
    fn wildcard_and_prefixes<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ByPrincipal> {
        let prefixes = self.index.get(&(kind, Pattern::Prefixed));
        let mut end = Bound::Included(name);
        let next_shorter = move || loop {
            let (key, list) = prefixes?.range::<str, _>((Bound::Unbounded, end)).next_back()?;
            if name.starts_with(&**key) {
                end = Bound::Excluded(key);
                return Some(list);
            }
            // No prefix of the name sorts between this key and what the two have in common.
            let common = key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
            end = Bound::Included(&name[..name.floor_char_boundary(common)]);
        };
        self.literal(kind, WILDCARD).into_iter().chain(iter::from_fn(next_shorter))
    }
}

fn is_allowed<'a>(
    lists: impl Iterator<Item = &'a ByPrincipal>,
    who: &AclSubject,
    operation: Operation,
) -> bool {
    let own = lists.flat_map(|list| [list.get(&who.principal), list.get(ANY_PRINCIPAL)]);
    let relevant = own
        .flatten()
        .flatten()
        .filter(|acl| acl.covers(operation) && host::includes(&acl.host, who.host));
    // `Deny` sorts before `Allow`, so any denial wins.
    relevant.map(|acl| acl.permission).min() == Some(Permission::Allow)
}

/// Changes the value of `key`, and removes the key if the value is then empty.
fn edit<K: Ord, V: Clone + Default + PartialEq>(
    map: &mut Map<K, V>,
    key: K,
    change: impl FnOnce(&mut V),
) {
    let mut value = map.get(&key).cloned().unwrap_or_default();
    change(&mut value);
    if value == V::default() {
        map.remove_mut(&key);
    } else {
        map.insert_mut(key, value);
    }
}
