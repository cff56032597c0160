//! The APIs that show and change settings. `clattering-metadata` decides.

mod alter_client_quotas;
mod alter_configs;
mod describe_client_quotas;
mod describe_configs;
mod incremental_alter_configs;
mod list_config_resources;

use clattering_protocol::{ErrorCode, StrBytes};

use crate::services::faults::RequestPart;

/// Kafka gives a message only with these two errors.
fn denial(code: i16) -> Option<StrBytes> {
    match ErrorCode::try_from_code(code)? {
        ErrorCode::TopicAuthorizationFailed => Some("Topic authorization failed.".into()),
        ErrorCode::GroupAuthorizationFailed => Some("Group authorization failed.".into()),
        _ => None,
    }
}

fn resource(kind: i8, name: &str) -> RequestPart<'_> {
    const TOPIC: i8 = 2;
    const GROUP: i8 = 32;
    match kind {
        TOPIC => RequestPart::topic(name),
        GROUP => RequestPart::group(name),
        _ => RequestPart::default(),
    }
}
