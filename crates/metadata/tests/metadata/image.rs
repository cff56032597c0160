use std::collections::HashMap;

use clattering_metadata::{Change, DecodeError, Image};
use clattering_records::ProducerId;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{id, image, topic};

#[test]
fn topics_are_found_by_name_and_id_and_listed_by_name() {
    let image = image([topic(1, "b", ""), topic(2, "a", ""), topic(3, "__consumer_offsets", "")]);
    let listed: Vec<_> = image.topics().map(|it| (&*it.name, it.is_internal())).collect();
    assert_eq!(listed, [("__consumer_offsets", true), ("a", false), ("b", false)]);
    assert_eq!(image.topic("a").unwrap().id, id(2));
    assert_eq!(&*image.topic_by_id(id(1)).unwrap().name, "b");
    assert_eq!(image.partition_count(), 6);
    let has = [-1, 0, 1, 2].map(|index| image.topic("a").unwrap().has_partition(index));
    assert_eq!(has, [false, true, true, false]);
}

#[test]
fn a_snapshot_does_not_see_later_changes() {
    let before = image([topic(1, "a", "")]);
    let mut after = before.clone();
    after.apply(Change::TopicDeleted(id(1)));
    assert_eq!(after, Image::default());
    assert!(before.topic("a").is_some());
}

#[test]
fn a_new_topic_replaces_its_namesake_and_outlives_its_tombstone() {
    let mut replayed = image([topic(1, "a", ""), topic(2, "a", "")]);
    assert_eq!(replayed.topic_by_id(id(1)), None);
    replayed.apply(Change::TopicDeleted(id(1)));
    assert_eq!(replayed, image([topic(2, "a", "")]));
}

#[test]
fn the_stored_form_is_stable() {
    let key = "topic/AAAAAAAAAAAAAAAAAAAAAQ";
    let value = r#"{"name":"a","overrides":{"retention.ms":"5"},"partitions":2}"#;
    for (change, key, value) in [
        (Change::Topic(topic(1, "a", "retention.ms=5")), key, Some(value)),
        (Change::TopicDeleted(id(1)), key, None),
        (Change::ProducerIds { next: ProducerId(1000) }, "producer-ids", Some(r#"{"next":1000}"#)),
    ] {
        assert_eq!(change.encode(), (key.into(), value.map(Into::into)));
        assert_eq!(Change::decode(key.as_bytes(), value.map(str::as_bytes)).unwrap(), change);
    }
}

#[test]
fn a_setting_that_was_unknown_when_it_was_stored_is_unset() {
    let decode = |overrides: &str| {
        Change::decode(
            b"cluster-config",
            Some(format!(r#"{{"overrides":{{{overrides}}}}}"#).as_bytes()),
        )
        .unwrap()
    };
    assert_eq!(decode(r#""max.connections":"","x":"""#), decode(r#""x":"""#));
}

#[test]
fn an_unreadable_record_is_an_error_that_names_it() {
    assert_eq!(
        Change::decode(b"quota/\n", None).unwrap_err().to_string(),
        r#"the metadata record "quota/\n" is of an unknown kind; a newer version may have written it"#
    );
    let key = "topic/AAAAAAAAAAAAAAAAAAAAAQ";
    for (key, value) in [
        ("topic/x", None),
        ("producer-ids", None),
        ("broker-config/x", None),
        ("group-config/g", Some(r#"{"overrides":{"x":"y"}}"#)),
        (key, Some("{")),
        (key, Some(r#"{"name":"../a","overrides":{},"partitions":1}"#)),
        (key, Some(r#"{"name":"a","overrides":{"x":"y"},"partitions":1}"#)),
    ] {
        let decoded = Change::decode(key.as_bytes(), value.map(str::as_bytes));
        assert!(matches!(decoded, Err(DecodeError::Malformed { .. })), "{value:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(64)
    })]

    #[test]
    fn a_compacted_log_replays_to_the_same_image(steps in prop::collection::vec(0..6_usize, 0..40)) {
        let (mut live, mut log) = (Image::default(), Vec::new());
        for (serial, step) in (1..).zip(steps) {
            let name = ["a", "b.c", "b_c", "d"].get(step);
            let change = match name.map(|name| (name, live.topic(name))) {
                Some((_, Some(existing))) => Change::TopicDeleted(existing.id),
                Some((name, None)) => Change::Topic(topic(serial, name, "cleanup.policy=compact")),
                None => Change::ProducerIds { next: ProducerId(serial as i64 * 1000) },
            };
            log.push(change.encode());
            live.apply(change);
        }
        let last: HashMap<_, _> = log.iter().enumerate().map(|(at, (key, _))| (key, at)).collect();
        let mut replayed = Image::default();
        for (_, (key, value)) in log.iter().enumerate().filter(|(at, (key, _))| last[key] == *at) {
            replayed.apply(Change::decode(key, value.as_deref()).unwrap());
        }
        prop_assert_eq!(replayed, live);
    }
}
