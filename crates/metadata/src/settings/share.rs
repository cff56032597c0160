//! A share group's effective settings are its own, and otherwise the broker's.

use std::time::Duration;

use super::{Settings, StaticConfig};
use crate::definitions::{self, Value};
use crate::{Image, Overrides, Topic};

/// This says where a group starts to read a partition that it has not read before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShareOffsetReset {
    Earliest,
    Latest,
    /// The group starts at the first record that is at most this old.
    ByDuration(Duration),
}

/// These settings govern one share group (KIP-932 and KIP-1191).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareGroupSettings {
    /// `share.session.timeout.ms`
    pub session_timeout: Duration,
    /// `share.heartbeat.interval.ms`. It is `None` if neither the group nor the broker sets it.
    pub heartbeat_interval: Option<Duration>,
    /// `share.record.lock.duration.ms`
    pub record_lock_duration: Duration,
    /// `share.delivery.count.limit`
    pub delivery_count_limit: i16,
    /// `share.partition.max.record.locks`
    pub max_record_locks: usize,
    /// `share.renew.acknowledge.enable`
    pub renew_acknowledge_enable: bool,
    /// This is true if `share.isolation.level` is `read_committed`.
    pub read_committed: bool,
    /// `share.auto.offset.reset`
    pub auto_offset_reset: ShareOffsetReset,
    /// `errors.deadletterqueue.topic.name`, unless it is empty.
    pub dead_letter_topic: Option<String>,
    /// `errors.deadletterqueue.copy.record.enable`
    pub dead_letter_copies_record: bool,
}

impl ShareGroupSettings {
    /// Returns the settings of a group that has none of its own.
    pub(super) fn of_broker(config: &StaticConfig) -> Self {
        Self {
            session_timeout: config.millis("group.share.session.timeout.ms"),
            heartbeat_interval: config
                .get("group.share.heartbeat.interval.ms")
                .and_then(Value::as_millis),
            record_lock_duration: config.millis("group.share.record.lock.duration.ms"),
            delivery_count_limit: config.number("group.share.delivery.count.limit"),
            max_record_locks: config.number("group.share.partition.max.record.locks"),
            renew_acknowledge_enable: true,
            read_committed: false,
            auto_offset_reset: ShareOffsetReset::Latest,
            dead_letter_topic: None,
            dead_letter_copies_record: false,
        }
    }

    fn with(&self, own: &Overrides, config: &StaticConfig) -> Self {
        // The broker's bounds may have narrowed since the group's value was checked against them.
        let number = |name: &str| {
            let value = own.get(name)?.as_number()?;
            let bounds = definitions::GROUP_BOUNDS.iter().find(|it| it.name == name)?;
            let (min, max) = (config.number(bounds.min?), config.number(bounds.max?));
            u64::try_from(value.max(min).min(max)).ok()
        };
        let millis = |name| number(name).map(Duration::from_millis);
        let text = |name| own.get(name).and_then(Value::as_text);
        let is = |name, flag| own.get(name) == Some(&Value::Boolean(flag));
        Self {
            session_timeout: millis("share.session.timeout.ms").unwrap_or(self.session_timeout),
            heartbeat_interval: millis("share.heartbeat.interval.ms").or(self.heartbeat_interval),
            record_lock_duration: millis("share.record.lock.duration.ms")
                .unwrap_or(self.record_lock_duration),
            delivery_count_limit: number("share.delivery.count.limit")
                .map_or(self.delivery_count_limit, |limit| limit as i16),
            max_record_locks: number("share.partition.max.record.locks")
                .map_or(self.max_record_locks, |limit| limit as usize),
            renew_acknowledge_enable: !is("share.renew.acknowledge.enable", false),
            read_committed: text("share.isolation.level") == Some("read_committed"),
            auto_offset_reset: text("share.auto.offset.reset")
                .map_or(self.auto_offset_reset, ShareOffsetReset::parse),
            dead_letter_topic: text("errors.deadletterqueue.topic.name")
                .filter(|name| !name.is_empty())
                .map(Into::into),
            dead_letter_copies_record: is("errors.deadletterqueue.copy.record.enable", true),
        }
    }
}

impl ShareOffsetReset {
    /// `text` has passed the setting's rule, so a duration has days, hours, minutes and seconds.
    fn parse(text: &str) -> Self {
        let Some(duration) = text.strip_prefix("by_duration:") else {
            return if text == "earliest" { Self::Earliest } else { Self::Latest };
        };
        let duration = duration.to_ascii_uppercase().replace(',', ".");
        let parts = duration.split_inclusive(char::is_alphabetic).filter_map(|part| {
            let (count, unit) = part.split_at(part.len() - 1);
            let units = [("D", 86_400.0), ("H", 3600.0), ("M", 60.0), ("S", 1.0)];
            Some(count.parse::<f64>().ok()? * units.iter().find(|it| it.0 == unit)?.1)
        });
        Self::ByDuration(Duration::try_from_secs_f64(parts.sum()).unwrap_or(Duration::MAX))
    }
}

impl Settings {
    /// Returns the effective settings of a share group. The group need not exist.
    pub fn share_group(&self, image: &Image, group_id: &str) -> ShareGroupSettings {
        self.share_group_defaults.with(image.group_overrides(group_id), &self.static_config)
    }

    /// Returns the current `errors.deadletterqueue.topic.name.prefix`.
    pub fn dead_letter_topic_prefix(&self, image: &Image) -> String {
        let prefix = self.current(image, "errors.deadletterqueue.topic.name.prefix");
        prefix.map(|it| it.to_string()).unwrap_or_default()
    }

    /// Returns the current `errors.deadletterqueue.auto.create.topics.enable`.
    pub fn creates_dead_letter_topics(&self, image: &Image) -> bool {
        self.current(image, "errors.deadletterqueue.auto.create.topics.enable")
            == Some(Value::Boolean(true))
    }
}

impl Topic {
    /// Returns the topic's `errors.deadletterqueue.group.enable`.
    pub fn accepts_dead_letters(&self) -> bool {
        self.overrides.get("errors.deadletterqueue.group.enable") == Some(&Value::Boolean(true))
    }
}
