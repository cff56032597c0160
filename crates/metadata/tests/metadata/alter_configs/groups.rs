use std::time::Duration;

use clattering_metadata::{GroupSettings, Settings, ShareOffsetReset, describe_configs};

use super::{Broker, CLUSTER, GROUP, OK, request};
use crate::describe_configs as describe;

#[test]
fn a_groups_timers_take_effect_for_that_group_alone() {
    let mut broker = Broker::new("");
    broker.expect(
        GROUP,
        "consumer.session.timeout.ms=46000;consumer.heartbeat.interval.ms=50 => 0 -",
    );
    let [session_timeout, heartbeat_interval] = [46_000, 50].map(Duration::from_millis).map(Some);
    assert_eq!(
        broker.image.group_config("g"),
        GroupSettings { session_timeout, heartbeat_interval }
    );
    assert_eq!(broker.image.group_config("h"), GroupSettings::default());
    broker.expect(GROUP, "-consumer.heartbeat.interval.ms => 0 -");
    assert_eq!(
        broker.image.group_config("g"),
        GroupSettings { session_timeout, heartbeat_interval: None }
    );
}

#[test]
fn a_share_group_has_its_own_settings_and_otherwise_the_brokers() {
    let mut broker = Broker::new("group.share.delivery.count.limit=3");
    broker.expect(
        GROUP,
        "share.record.lock.duration.ms=15000;share.isolation.level=read_committed => 0 -
         share.auto.offset.reset=by_duration:P1dT2H3M4,5S => 0 -
         share.renew.acknowledge.enable=false;errors.deadletterqueue.topic.name=dlq.g => 0 -",
    );
    let [own, other] = ["g", "h"].map(|id| broker.settings.share_group(&broker.image, id));
    let limits = (other.delivery_count_limit, other.max_record_locks, other.record_lock_duration);
    assert_eq!(limits, (3, 2000, Duration::from_secs(30)));
    assert_eq!(other.auto_offset_reset, ShareOffsetReset::Latest);
    assert_eq!(
        own,
        clattering_metadata::ShareGroupSettings {
            record_lock_duration: Duration::from_secs(15),
            read_committed: true,
            auto_offset_reset: ShareOffsetReset::ByDuration(Duration::from_millis(93_784_500)),
            renew_acknowledge_enable: false,
            dead_letter_topic: Some("dlq.g".into()),
            ..other
        }
    );

    let narrower = Settings::new([("group.share.min.record.lock.duration.ms", "20000")]).unwrap();
    assert_eq!(narrower.share_group(&broker.image, "g").record_lock_duration.as_secs(), 20);
}

#[test]
fn a_bad_value_gets_kafkas_answer() {
    Broker::new("").expect(
        GROUP,
        "x=1 => 40 Unknown group config name: x
         consumer.session.timeout.ms=0 => 40 Invalid value 0 for configuration consumer.session.timeout.ms: Value must be at least 1
         consumer.session.timeout.ms=60001 => 40 consumer.session.timeout.ms must be in the range 45000 to 60000 inclusive.
         consumer.heartbeat.interval.ms=49 => 40 consumer.heartbeat.interval.ms must be in the range 50 to 15000 inclusive.
         streams.num.standby.replicas=3 => 40 streams.num.standby.replicas must be less than or equal to 2
         streams.task.offset.interval.ms=1 => 40 streams.task.offset.interval.ms must be greater than or equal to 15000
         streams.assignor.name=x => 40 streams.assignor.name 'x' is not a registered task assignor. Registered assignors are: [sticky].
         errors.deadletterqueue.topic.name=__a => 40 errors.deadletterqueue.topic.name: DLQ topic name must not start with '__'
         streams.rack.aware.assignment.tags=a,a => 40 streams.rack.aware.assignment.tags must not contain duplicate tag keys.
         +streams.rack.aware.assignment.tags=a => 40 Can't APPEND to key streams.rack.aware.assignment.tags because its type is not LIST.",
    );
}

#[test]
fn a_share_groups_reset_strategy_is_checked() {
    let alter =
        |value: &str| Broker::new("").alter(GROUP, &format!("share.auto.offset.reset={value}"));
    for value in ["earliest", "by_duration:PT0S", "by_duration:p1dt2h3m4.5s"] {
        assert_eq!(alter(value), OK);
    }
    let durations =
        ["P", "PT", "P1DT", "P1M", "PT1M2H", "-PT1H"].map(|it| format!("by_duration:{it}"));
    for value in durations.iter().map(String::as_str).chain(["EARLIEST", "none"]) {
        assert!(alter(value).starts_with("40 Invalid value"), "{value}");
    }
}

#[test]
fn a_session_must_outlast_a_heartbeat_interval_that_is_set() {
    let refusal =
        "40 consumer.session.timeout.ms must be greater than consumer.heartbeat.interval.ms";
    let line = "group.consumer.min.session.timeout.ms=1";
    let mut adaptive = Broker::new(line);
    assert_eq!(adaptive.alter(GROUP, "consumer.session.timeout.ms=100"), OK);
    assert_eq!(adaptive.alter(GROUP, "consumer.heartbeat.interval.ms=100"), refusal);
    let mut fixed = Broker::new(&format!("{line};group.consumer.heartbeat.interval.ms=100"));
    assert_eq!(fixed.alter(GROUP, "consumer.session.timeout.ms=100"), refusal);
    assert_eq!(fixed.alter(GROUP, "consumer.session.timeout.ms=101"), OK);
}

#[test]
fn a_group_setting_comes_with_its_source_type_and_synonyms() {
    let mut broker =
        Broker::new("group.consumer.session.timeout.ms=50000;group.streams.assignors=a,b");
    broker.expect(CLUSTER, "group.consumer.assignment.interval.ms=7 => 0 -");
    broker
        .expect(GROUP, "consumer.session.timeout.ms=46000;share.auto.offset.reset=earliest => 0 -");
    for (key, expected) in [
        (
            "consumer.session.timeout.ms",
            "46000 8 3 8:KEY=46000 4:group.KEY=50000 5:group.KEY=45000",
        ),
        ("consumer.heartbeat.interval.ms", "250 5 3 5:group.KEY=250"),
        ("consumer.assignment.interval.ms", "7 3 3 3:group.KEY=7 5:group.KEY=1000"),
        ("share.auto.offset.reset", "earliest 8 2 8:KEY=earliest 5:KEY=latest"),
        (
            "streams.assignor.name",
            "a 4 2 4:group.streams.assignors=a,b 5:group.streams.assignors=sticky",
        ),
    ] {
        assert_eq!(broker.entry(GROUP, key), expected.replace("KEY", key));
    }
}

#[test]
fn an_internal_setting_is_described_only_once_it_is_set() {
    let mut broker = Broker::new("");
    let all = describe::request([describe::resource(GROUP.0, GROUP.1, &[])]);
    let count =
        |it: &Broker| describe_configs(&it.image, &it.settings, &all).results[0].configs.len();
    assert_eq!(count(&broker), 21);
    broker.expect(GROUP, "consumer.assignor.offload.enable=false => 0 -");
    assert_eq!(count(&broker), 22);
}

#[test]
fn stored_settings_are_bounded_in_size() {
    let mut broker = Broker::new("");
    let long = "a".repeat(4096);
    let refusal = "44 A group's id and configs may take at most 4096 bytes together.";
    assert_eq!(broker.alter((32, &long), "share.renew.acknowledge.enable=true"), refusal);
    assert_eq!(broker.alter(GROUP, &format!("errors.deadletterqueue.topic.name={long}")), refusal);
}

#[test]
fn stored_settings_are_bounded_in_number_even_within_one_request() {
    let (mut broker, edit) = (Broker::new(""), "share.renew.acknowledge.enable=true");
    let ids: Vec<_> = (0..=10_000).map(|number| number.to_string()).collect();
    let (changes, verdicts) = broker.send(request(ids.iter().map(|id| ((32, &**id), edit))));
    assert_eq!((changes.len(), &verdicts[10_000][..3]), (10_000, "44 "));
    assert_eq!(broker.alter((32, "0"), "share.renew.acknowledge.enable=false"), OK);
    assert_eq!(broker.replace((32, "0"), ""), OK);
    assert_eq!(broker.alter(GROUP, edit), OK);
}
