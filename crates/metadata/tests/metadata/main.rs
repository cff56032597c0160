//! These tests use the crate's public API. Codes and messages are those of a running Kafka 4.4.

mod alter_configs;
mod client_quotas;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_configs;
mod environment;
mod image;
mod oauth;
mod peers;
mod protection;
mod settings;

use std::ops::RangeInclusive;

use bytes::BytesMut;
use clattering_metadata::{Change, Image, Overrides, SettingError, Settings, Topic};
use clattering_protocol::messages::TopicName;
use clattering_protocol::{Encodable, StrBytes};
use clattering_records::TopicId;
use uuid::Uuid;

fn id(number: u128) -> TopicId {
    TopicId(Uuid::from_u128(number))
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

fn name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// Splits `a=1;b=2`.
fn pairs(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.split_terminator(';').map(|pair| pair.split_once('=').unwrap())
}

fn try_settings(line: &str) -> Result<Settings, SettingError> {
    Settings::new(pairs(line))
}

fn settings(line: &str) -> Settings {
    try_settings(line).unwrap()
}

fn topic(number: u128, name: &str, overrides: &str) -> Topic {
    let overrides = Overrides::parse(pairs(overrides)).unwrap();
    Topic {
        id: id(number),
        name: name.into(),
        partitions: 2,
        overrides,
        placement: Default::default(),
    }
}

fn image(topics: impl IntoIterator<Item = Topic>) -> Image {
    let mut image = Image::default();
    topics.into_iter().for_each(|topic| image.apply(Change::Topic(topic)));
    image
}

fn assert_encodes(response: &impl Encodable, versions: RangeInclusive<i16>) {
    for version in versions {
        response.encode(&mut BytesMut::new(), version).unwrap();
    }
}
