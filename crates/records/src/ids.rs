//! The offsets, epochs, ids and times that every crate shares.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

macro_rules! wire_number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl $name {
            /// The value that means "none" on the wire.
            pub const NONE: Self = Self(-1);
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

wire_number! {
    /// A record's position in its partition.
    Offset(i64)
}
wire_number! {
    /// Rises each time that a partition gets a new leader.
    LeaderEpoch(i32)
}
wire_number! {
    /// Names an idempotent or transactional producer.
    ProducerId(i64)
}
wire_number! {
    /// Fences the older incarnations of a producer.
    ProducerEpoch(i16)
}
wire_number! {
    /// Wall-clock time, in milliseconds since the Unix epoch. Arithmetic saturates.
    Timestamp(i64)
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    /// Returns the time since `earlier`, or zero if that lies ahead.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

/// Tells a topic from an earlier one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub Uuid);

impl TopicId {
    /// The value that means "none" on the wire.
    pub const NONE: Self = Self(Uuid::nil());

    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok().map(Self)
    }
}

impl fmt::Display for TopicId {
    /// Writes Kafka's spelling, which is 22 characters of URL-safe base64.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }
}
