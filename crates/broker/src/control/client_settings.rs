//! Settings that make a client quick in a test.

use std::time::Duration;

use serde::Deserialize;

const EVERY_CLIENT: [(&str, &str); 4] = [
    ("reconnect.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "100"),
    ("retry.backoff.ms", "10"),
    ("retry.backoff.max.ms", "100"),
];
const EVERY_CONSUMER: [(&str, &str); 2] =
    [("auto.offset.reset", "earliest"), ("auto.commit.interval.ms", "100")];
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

/// The two families of clients name a few settings differently.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientLibrary {
    #[default]
    Librdkafka,
    Java,
}

/// A member of a group, for which [`client_settings`] adds a consumer's settings.
pub struct GroupMember<'a> {
    pub group: &'a str,
    pub is_classic: bool,
    /// This is the broker's `group.min.session.timeout.ms`.
    pub min_session_timeout: Duration,
}

/// Returns the address and short retry delays. A member also starts at the earliest offset, and has
/// short timers.
pub fn client_settings(
    bootstrap: &str,
    library: ClientLibrary,
    member: Option<GroupMember<'_>>,
) -> Vec<(String, String)> {
    let mut settings = [&[("bootstrap.servers", bootstrap)][..], &EVERY_CLIENT].concat();
    let session_timeout;
    if let Some(GroupMember { group, is_classic, min_session_timeout }) = member {
        settings.push(("group.id", group));
        settings.extend(EVERY_CONSUMER);
        settings.extend_from_slice(match library {
            ClientLibrary::Librdkafka => {
                &[("fetch.wait.max.ms", "100"), ("fetch.error.backoff.ms", "10")]
            }
            ClientLibrary::Java => &[("fetch.max.wait.ms", "100")],
        });
        settings.push(("group.protocol", if is_classic { "classic" } else { "consumer" }));
        // Under KIP-848 the broker sets the timers, and a client refuses to start with its own.
        if is_classic {
            session_timeout = SESSION_TIMEOUT.max(min_session_timeout).as_millis().to_string();
            settings.push(("heartbeat.interval.ms", "100"));
            settings.push(("session.timeout.ms", &session_timeout));
        }
    }
    settings.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
