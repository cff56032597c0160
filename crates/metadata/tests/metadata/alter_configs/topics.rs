use super::{Broker, OK, TOPIC};
use crate::topic;

fn assert_sets(broker: &Broker, overrides: &str) {
    assert_eq!(**broker.image.topic("t").unwrap(), topic(1, "t", overrides));
}

#[test]
fn incremental_edits_keep_the_other_settings_and_a_replacement_drops_them() {
    let mut broker = Broker::new("");
    broker.expect(TOPIC, "retention.ms= 5 ;flush.ms=6 => 0 -\nsegment.ms=7;-flush.ms=4;-x => 0 -");
    assert_sets(&broker, "retention.ms=5;segment.ms=7");
    assert_eq!(broker.replace(TOPIC, "flush.ms=8"), OK);
    assert_sets(&broker, "flush.ms=8");
    assert_eq!(broker.replace(TOPIC, "flush.ms"), "42 Null value not supported for : flush.ms");
}

#[test]
fn a_list_starts_from_kafkas_default_whatever_the_broker_sets() {
    let mut broker = Broker::new("log.cleanup.policy=compact");
    for (edit, list) in [
        ("+cleanup.policy=compact", "delete,compact"),
        ("+cleanup.policy=delete", "delete,compact"),
        ("~cleanup.policy=delete,x", "compact"),
        ("~cleanup.policy=compact", ""),
        ("+cleanup.policy=", ""),
        ("+cleanup.policy=compact", "compact"),
    ] {
        assert_eq!(broker.alter(TOPIC, edit), OK);
        assert_sets(&broker, &format!("cleanup.policy={list}"));
    }
}

#[test]
fn a_bad_edit_is_refused_with_all_the_others_of_its_topic() {
    Broker::new("").expect(
        TOPIC,
        "segment.ms=1;x=1 => 40 Unknown topic config name: x
         retention.ms=x => 40 Invalid value x for configuration retention.ms: Not a number of type LONG
         retention.ms => 42 Null value not supported for : retention.ms
         retention.ms=1;retention.ms=2 => 42 Error due to duplicate config keys
         +x=1 => 40 Can't APPEND to key x because its type is not LIST.
         ~retention.ms=1 => 40 Can't SUBTRACT to key retention.ms because its type is not LIST.
         ?retention.ms=1 => -1 -
         +cleanup.policy=x => 40 Invalid value x for configuration cleanup.policy: String must be one of: compact, delete
         min.compaction.lag.ms=5 => 0 -
         max.compaction.lag.ms=2 => 40 conflict topic config setting min.compaction.lag.ms (5) > max.compaction.lag.ms (2)",
    );
}
