//! From subscriptions to the topics that exist.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use clattering_metadata::{Image, Refusal, Topic};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::TopicId;
use regex::bytes::{Regex, RegexBuilder};

use super::ConsumerState;
use crate::CauseKind;
use crate::record::Subscription;

/// Bounds the memory of a compiled regex, and the time that one match can take.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// The topics that a group subscribes to, as last seen.
#[derive(Debug, Default)]
pub(super) struct Topics {
    subscribed: BTreeMap<TopicId, Arc<Topic>>,
    /// The topics that each member's regex matches.
    matches: HashMap<StrBytes, Vec<Arc<Topic>>>,
    /// Whether the image is still the one that was seen.
    is_current: bool,
    /// Whether any image was seen, since the coordinator was loaded.
    has_looked: bool,
}

impl Topics {
    pub fn forget(&mut self) {
        self.is_current = false;
        self.matches.clear();
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// Looks at the subscriptions and the image again. Returns the topics' part in any change.
    pub fn refresh(&mut self, state: &ConsumerState, image: &Image) -> CauseKind {
        let subscriptions = || state.subscriptions.iter().map(|(subscription, _)| subscription);
        let mut known = mem::take(&mut self.matches);
        for Subscription { regex, .. } in subscriptions().map(Arc::as_ref) {
            if !self.matches.contains_key(regex) {
                let topics = known.remove(regex).unwrap_or_else(|| matching(regex, image));
                self.matches.insert(regex.clone(), topics);
            }
        }
        let subscribed = subscriptions().flat_map(|subscription| self.of(subscription, image));
        let subscribed = subscribed.map(|topic| (topic.id, topic.clone())).collect();
        let before = mem::replace(&mut self.subscribed, subscribed);
        self.is_current = true;
        let could_see = mem::replace(&mut self.has_looked, true);
        self.first_change(&before).filter(|_| could_see).unwrap_or(CauseKind::TopicsChanged)
    }

    fn first_change(&self, before: &BTreeMap<TopicId, Arc<Topic>>) -> Option<CauseKind> {
        let deleted = before.values().find(|topic| !self.subscribed.contains_key(&topic.id));
        deleted.map(|topic| CauseKind::TopicDeleted(topic.name.clone())).or_else(|| {
            self.subscribed.values().find_map(|topic| match before.get(&topic.id) {
                None => Some(CauseKind::TopicCreated(topic.name.clone())),
                Some(old) if old.partitions == topic.partitions => None,
                Some(_) => Some(CauseKind::PartitionsAdded(topic.name.clone())),
            })
        })
    }

    /// The topics of one of the subscriptions that the last refresh saw. One may come twice.
    pub fn of<'a>(
        &'a self,
        subscription: &'a Subscription,
        image: &'a Image,
    ) -> impl Iterator<Item = &'a Arc<Topic>> {
        let named = subscription.names.iter().filter_map(|name| image.topic(name));
        named.chain(self.matches.get(&subscription.regex).into_iter().flatten())
    }

    pub fn partition_count(&self) -> usize {
        self.subscribed.values().map(|topic| topic.partitions as usize).sum()
    }

    /// Changes when a topic comes, goes or grows. It is stored, so its formula must stay.
    pub fn hash(&self) -> i64 {
        let words = self.subscribed.values().flat_map(|topic| {
            let (high, low) = topic.id.0.as_u64_pair();
            [high, low, topic.partitions.unsigned_abs().into()]
        });
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        words.fold(0, mix).cast_signed()
    }
}

pub(super) fn matching(pattern: &str, image: &Image) -> Vec<Arc<Topic>> {
    if pattern.is_empty() {
        return Vec::new();
    }
    // A stored pattern compiled when it was accepted.
    let Ok(regex) = compile(pattern) else { return Vec::new() };
    image.topics().filter(|topic| regex.is_match(topic.name.as_bytes())).cloned().collect()
}

/// Compiles a pattern in RE2's syntax, which must match the whole of a name.
pub(super) fn compile(pattern: &str) -> Result<Regex, Refusal> {
    // Names are ASCII, as RE2's `\w` and `\d` are.
    let build =
        |text: &str| RegexBuilder::new(text).unicode(false).size_limit(MAX_REGEX_BYTES).build();
    let unquoted = expand_quotes(pattern);
    // On its own first: `a)(b` would pass inside the group.
    build(&unquoted).and_then(|_| build(&format!("^(?:{unquoted})$"))).map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let message = format!(
            "SubscribedTopicRegex `{pattern}` is not a valid regular expression: {}.",
            reason.trim_end_matches('.')
        );
        Refusal::new(ErrorCode::InvalidRegularExpression, message)
    })
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` writes and the `regex` crate lacks.
fn expand_quotes(mut pattern: &str) -> String {
    let mut expanded = String::new();
    while let Some((plain, escaped)) = pattern.split_once('\\') {
        expanded += plain;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            expanded += &regex::escape(literal);
            pattern = rest;
        } else {
            let (letter, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            expanded.extend(["\\", letter]);
            pattern = rest;
        }
    }
    expanded + pattern
}
