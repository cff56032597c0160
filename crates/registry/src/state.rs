//! The registry's state. Only [`State::replay`] changes it, so every node that has read the same
//! records has the same state. Its maps are persistent, so a copy costs nothing.

use std::sync::Arc;

use rpds::RedBlackTreeMapSync as Map;
use uuid::Uuid;

use crate::content::{Fingerprint, Version, VersionKey, json_bytes};
use crate::error::Error;
use crate::limits::{MAX_ENTRIES, MAX_STORED_BYTES};
use crate::record::{RawRecord, Record};
use crate::settings::{Config, Mode};
use crate::subject::Subject;

/// The settings of this context apply wherever no other scope has any.
const FALLBACK_CONTEXT: &str = ".__GLOBAL";

type Context = Arc<str>;

/// Why a version's record was skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Skipped {
    Unreadable,
    IdIsTaken,
}

#[derive(Clone, Default)]
pub struct State {
    subjects: Map<Subject, Map<i32, Arc<Version>>>,
    by_id: Index<(Context, i32)>,
    by_guid: Index<Uuid>,
    by_fingerprint: Index<(Context, Fingerprint)>,
    /// Finds the versions that refer to a version.
    by_reference: Index<VersionKey>,
    configs: Map<Subject, Config>,
    modes: Map<Subject, Mode>,
    highest_ids: Map<Context, i32>,
    /// The last record under each of these keys was skipped.
    skipped: Map<VersionKey, Skipped>,
    /// True if the first records of the topic have been deleted.
    is_trimmed: bool,
    version_count: usize,
    bytes: usize,
}

impl State {
    /// Returns the state to begin with if retention or DeleteRecords has deleted the first records.
    pub fn trimmed() -> Self {
        Self { is_trimmed: true, ..Self::default() }
    }

    /// Applies the next record of `_schemas`. Returns false if it skips the record, because it
    /// cannot read it or because the record would give an id a second meaning.
    pub fn replay(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> bool {
        let Some(record) = key.and_then(|key| Record::decode(key, value)) else { return false };
        match record {
            Record::Version(version) => return self.store(version),
            Record::VersionUnreadable(key, id) => {
                self.raise_highest_id(&key.0.context, id.unwrap_or(0));
                self.skipped.insert_mut(key, Skipped::Unreadable);
                return false;
            }
            Record::VersionRemoved(key) => self.remove(&key),
            Record::SubjectDeleted(subject, Some(last)) => {
                let live = self.versions(&subject, false).filter(|it| it.version <= last);
                for version in Vec::from_iter(live.cloned()) {
                    self.insert(Version { deleted: true, ..Version::clone(&version) });
                }
            }
            Record::ScopeCleared(scope) => {
                let deleted = self.versions_in(&scope).filter(|it| it.deleted);
                Vec::from_iter(deleted.map(|it| it.key())).iter().for_each(|key| self.remove(key));
            }
            Record::Config(scope, config) => {
                self.bytes -= self.configs.get(&scope).map_or(0, json_bytes);
                self.bytes += config.as_ref().map_or(0, json_bytes);
                set(&mut self.configs, scope, config.map(|it| *it));
            }
            Record::Mode(scope, mode) => set(&mut self.modes, scope, mode),
            Record::HighestId(scope, id) => self.raise_highest_id(&scope.context, id),
            Record::SubjectDeleted(_, None) | Record::Other => {}
        }
        true
    }

    /// Returns a record that cancels a skipped one, which compaction could otherwise bring into
    /// effect: by dropping the version that was stored under the same key, or the earlier record of
    /// the id that it claims.
    pub fn repair(&self) -> Option<RawRecord> {
        self.skipped.iter().find_map(|(key, cause)| match (self.version(key), cause) {
            (Some(version), _) => Record::Version(Version::clone(version)).encode(),
            (None, Skipped::IdIsTaken) => Record::VersionRemoved(key.clone()).encode(),
            (None, Skipped::Unreadable) => None,
        })
    }

    fn store(&mut self, mut version: Version) -> bool {
        let (key, context) = (version.key(), version.subject.context.clone());
        self.raise_highest_id(&context, version.id);
        version.fingerprint = version.content.fingerprint(&context);
        let twin = self.with_id(&context, version.id).next().cloned();
        if twin.as_ref().is_some_and(|it| it.fingerprint != version.fingerprint) {
            self.skipped.insert_mut(key, Skipped::IdIsTaken);
            return false;
        }
        if version.guid.is_nil() || self.guid_is_taken(version.guid, version.fingerprint) {
            version.guid =
                twin.as_ref().map_or(Uuid::from_bytes(version.fingerprint), |it| it.guid);
        }
        if let Some(twin) = twin {
            version.content = twin.content.clone();
        }
        self.skipped.remove_mut(&key);
        self.insert(version);
        true
    }

    fn insert(&mut self, version: Version) {
        let version = Arc::new(version);
        if let Some(old) = self.version(&version.key()).cloned() {
            self.set_present(&old, false);
        }
        self.set_present(&version, true);
    }

    fn remove(&mut self, key: &VersionKey) {
        self.skipped.remove_mut(key);
        if let Some(old) = self.version(key).cloned() {
            self.set_present(&old, false);
        }
    }

    /// Adds a version to its subject and to every index, or takes it out of them.
    fn set_present(&mut self, version: &Arc<Version>, is_present: bool) {
        let (entry, context) = (is_present.then(|| version.clone()), &version.subject.context);
        set_nested(&mut self.subjects, version.subject.clone(), version.version, entry.clone());
        let key = || version.key();
        set_nested(&mut self.by_id, (context.clone(), version.id), key(), entry.clone());
        set_nested(&mut self.by_guid, version.guid, key(), entry.clone());
        let fingerprint = (context.clone(), version.fingerprint);
        set_nested(&mut self.by_fingerprint, fingerprint, key(), entry.clone());
        for reference in &version.content.references {
            set_nested(&mut self.by_reference, reference.target(context), key(), entry.clone());
        }
        let bytes = version.content.bytes();
        (self.version_count, self.bytes) = match is_present {
            true => (self.version_count + 1, self.bytes + bytes),
            false => (self.version_count - 1, self.bytes - bytes),
        };
    }

    fn raise_highest_id(&mut self, context: &Context, id: i32) {
        if id > self.highest_id(context) {
            self.highest_ids.insert_mut(context.clone(), id);
        }
    }

    /// Returns the highest id that the context has ever had, or 0.
    pub(crate) fn highest_id(&self, context: &str) -> i32 {
        self.highest_ids.get(context).copied().unwrap_or(0)
    }

    /// Returns an id that the context has never had.
    pub(crate) fn next_id(&self, context: &str) -> Result<i32, Error> {
        if self.is_trimmed && self.highest_ids.is_empty() {
            return Err(Error::not_permitted(
                "Records have been deleted from the topic _schemas, so the registry cannot tell \
                 which ids are in use. Import a schema with an id above those, or delete the topic.",
            ));
        }
        let next = self.highest_id(context).checked_add(1);
        next.ok_or_else(|| Error::not_permitted("The context has no id left."))
    }

    /// Returns the contexts that have ever had a schema.
    pub(crate) fn contexts(&self) -> impl ExactSizeIterator<Item = &Context> {
        self.highest_ids.keys()
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.subjects.keys()
    }

    pub(crate) fn version(&self, (subject, number): &VersionKey) -> Option<&Arc<Version>> {
        self.subjects.get(subject)?.get(number)
    }

    /// Returns a subject's versions, oldest first.
    pub(crate) fn versions<'a>(
        &'a self,
        subject: &Subject,
        with_deleted: bool,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Version>> + use<'a> {
        let all = self.subjects.get(subject).into_iter().flat_map(Map::values);
        all.filter(move |it| with_deleted || !it.deleted)
    }

    /// Returns the versions of a subject or a context, with the soft-deleted ones.
    pub(crate) fn versions_in(&self, scope: &Subject) -> impl Iterator<Item = &Arc<Version>> {
        let subjects = self.subjects.range(scope.clone()..).take_while(move |(it, _)| {
            *it == scope || (scope.is_context() && it.context == scope.context)
        });
        subjects.flat_map(|(_, versions)| versions.values())
    }

    /// Returns the number after every version of the subject, readable or not.
    pub(crate) fn next_version(&self, subject: &Subject) -> Option<i32> {
        let stored = self.versions(subject, true).next_back().map_or(0, |it| it.version);
        let keys = (subject.clone(), 0)..=(subject.clone(), i32::MAX);
        let skipped = self.skipped.range(keys).next_back().map_or(0, |(key, _)| key.1);
        stored.max(skipped).checked_add(1)
    }

    pub(crate) fn with_id<'a>(
        &'a self,
        context: &Context,
        id: i32,
    ) -> impl Iterator<Item = &'a Arc<Version>> + use<'a> {
        listed(self.by_id.get(&(context.clone(), id)))
    }

    pub(crate) fn with_guid(&self, guid: Uuid) -> impl Iterator<Item = &Arc<Version>> {
        listed(self.by_guid.get(&guid))
    }

    /// Says whether a GUID already stands for a schema with another fingerprint.
    pub(crate) fn guid_is_taken(&self, guid: Uuid, fingerprint: Fingerprint) -> bool {
        self.with_guid(guid).next().is_some_and(|it| it.fingerprint != fingerprint)
    }

    pub(crate) fn with_fingerprint<'a>(
        &'a self,
        context: &Context,
        fingerprint: Fingerprint,
    ) -> impl Iterator<Item = &'a Arc<Version>> + use<'a> {
        listed(self.by_fingerprint.get(&(context.clone(), fingerprint)))
    }

    pub(crate) fn referring_to<'a>(
        &'a self,
        version: &Version,
    ) -> impl Iterator<Item = &'a Arc<Version>> + use<'a> {
        listed(self.by_reference.get(&version.key()))
    }

    pub(crate) fn own_config(&self, scope: &Subject) -> Option<&Config> {
        self.configs.get(scope)
    }

    pub(crate) fn own_mode(&self, scope: &Subject) -> Option<Mode> {
        self.modes.get(scope).copied()
    }

    /// Returns the config that is in effect. It always has a level, and an alias is not inherited.
    pub(crate) fn config(&self, scope: &Subject) -> Config {
        let scopes = widening(scope);
        let all = scopes.iter().filter_map(|it| self.configs.get(it));
        let mut config = all.fold(Config::default(), Config::or);
        config.compatibility_level.get_or_insert_default();
        Config { alias: self.configs.get(scope).and_then(|it| it.alias.clone()), ..config }
    }

    /// Returns the mode that is in effect.
    pub(crate) fn mode(&self, scope: &Subject) -> Mode {
        let modes = widening(scope).map(|it| self.own_mode(&it));
        if modes.contains(&Some(Mode::ReadOnlyOverride)) {
            return Mode::ReadOnlyOverride;
        }
        modes.into_iter().flatten().next().unwrap_or_default()
    }

    /// Fails unless there is room for one more version, config or mode of this size.
    pub(crate) fn check_room(&self, bytes: usize) -> Result<(), Error> {
        let limit = if self.version_count + self.configs.size() + self.modes.size() >= MAX_ENTRIES {
            format!("{MAX_ENTRIES} versions, configs and modes")
        } else if self.bytes + bytes > MAX_STORED_BYTES {
            format!("{MAX_STORED_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(Error::not_permitted(format!(
            "The registry holds at most {limit}. Delete some subjects permanently to make room."
        )))
    }
}

/// Returns the scopes whose settings apply to `scope`, narrowest first.
fn widening(scope: &Subject) -> [Subject; 4] {
    let [context, fallback] = [&*scope.context, FALLBACK_CONTEXT].map(Subject::whole_context);
    [scope.clone(), context, Subject::global(), fallback]
}

/// An index finds the versions that have some property.
type Index<K> = Map<K, Map<VersionKey, Arc<Version>>>;

fn listed(found: Option<&Map<VersionKey, Arc<Version>>>) -> impl Iterator<Item = &Arc<Version>> {
    found.into_iter().flat_map(Map::values)
}

fn set<K: Ord, V>(map: &mut Map<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert_mut(key, value),
        None => _ = map.remove_mut(&key),
    }
}

/// Sets or removes an entry of an inner map. No inner map is left empty.
fn set_nested<K: Ord, L: Ord, V>(map: &mut Map<K, Map<L, V>>, outer: K, key: L, value: Option<V>) {
    let mut inner = map.get(&outer).cloned().unwrap_or_default();
    set(&mut inner, key, value);
    let inner = Some(inner).filter(|it| !it.is_empty());
    set(map, outer, inner);
}
