use std::time::Duration;

use clattering_metadata::{Address, SettingError, Settings, TopicConfig};
use clattering_records::{Codec, TimestampType};

use crate::{image, settings, topic, try_settings};

fn error(line: &str) -> String {
    try_settings(line).unwrap_err().to_string()
}

#[test]
fn without_settings_the_binary_chooses_the_places_and_writes_are_synced() {
    let defaults = Settings::default();
    assert!(defaults.ignored().is_empty());
    assert_eq!(listeners(&defaults), ["localhost:9092"]);
    assert_eq!((defaults.log_dir, defaults.broker_rack, defaults.node_id), (None, None, 1));
    assert!(defaults.log_flush_on_ack && !defaults.replication_factor_lenient);
    assert_eq!(defaults.group_initial_rebalance_delay, Duration::from_millis(120));
}

#[test]
fn each_field_follows_its_setting() {
    let it = settings(
        "broker.id=7;broker.rack=r;log.dir=d;num.partitions=2;default.replication.factor=3;\
         max.partitions=4;socket.request.max.bytes=5;fetch.max.bytes=6000;group.max.size=8;\
         max.request.partition.size.limit=9;offsets.topic.num.partitions=10;\
         offset.metadata.max.bytes=11;group.min.session.timeout.ms=12;\
         group.max.session.timeout.ms=13;group.initial.rebalance.delay.ms=14;\
         auto.create.topics.enable=false;delete.topic.enable=false;log.flush.on.ack=false",
    );
    assert!(it.ignored().is_empty());
    assert_eq!((it.node_id, it.broker_rack, it.log_dir), (7, Some("r".into()), Some("d".into())));
    assert_eq!((it.num_partitions, it.default_replication_factor, it.max_partitions), (2, 3, 4));
    assert_eq!((it.socket_request_max_bytes, it.fetch_max_bytes, it.group_max_size), (5, 6000, 8));
    assert_eq!((it.max_request_partition_size_limit, it.offsets_topic_num_partitions), (9, 10));
    assert_eq!(it.offset_metadata_max_bytes, 11);
    assert_eq!(
        [it.group_min_session_timeout, it.group_max_session_timeout],
        [12, 13].map(Duration::from_millis)
    );
    assert_eq!(it.group_initial_rebalance_delay, Duration::from_millis(14));
    assert!(!it.auto_create_topics_enable && !it.delete_topic_enable && !it.log_flush_on_ack);
}

#[test]
fn the_later_value_wins_even_over_a_bad_one() {
    assert_eq!(settings("num.partitions=x;num.partitions=3").num_partitions, 3);
}

#[test]
fn spaces_line_ends_and_letter_case_do_not_matter() {
    let it = settings(
        " Num.Partitions = 3 \r;delete.topic.enable=FALSE\r;compression.type= GZIP;\
         log.cleanup.policy=Delete , Compact;listeners= plaintext://h:1 , controller://:2 ;\
         controller.listener.names=Controller;log.dirs= a , a ;log.dir=b",
    );
    assert_eq!((it.num_partitions, it.delete_topic_enable), (3, false));
    assert_eq!(it.topic_defaults(&Default::default()).compression, Some(Codec::Gzip));
    assert!(it.topic_defaults(&Default::default()).compacted);
    assert_eq!(listeners(&it), ["h:1"]);
    assert_eq!(it.log_dir, Some("a".into()));
}

#[test]
fn a_stock_kafka_file_starts_and_lists_what_has_no_effect() {
    let it = settings(
        "process.roles=broker,controller;node.id=1;controller.quorum.voters=1@localhost:9093;\
         listeners=PLAINTEXT://:9092,CONTROLLER://:9093;inter.broker.listener.name=PLAINTEXT;\
         advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093;\
         controller.listener.names=CONTROLLER;listener.security.protocol.map=CONTROLLER:PLAINTEXT,\
         PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL;\
         log.dirs=/tmp/kraft-combined-logs;log.retention.hours=168;log.segment.bytes=1073741824",
    );
    assert_eq!(it.ignored(), ["process.roles"]);
    assert_eq!(listeners(&it), [":9092 as localhost:9092"]);
}

#[test]
fn older_and_per_listener_settings_are_ignored() {
    for line in [
        "zookeeper.connect=localhost:2181",
        "inter.broker.protocol.version=3.6",
        "listener.name.plaintext.max.connections=5",
        "listener.name.plaintext.num.partitions=5",
    ] {
        let it = settings(line);
        assert_eq!(it.ignored(), [line.split_once('=').unwrap().0]);
        assert_eq!(it.num_partitions, 1);
    }
}

#[test]
fn an_unknown_name_points_to_the_right_one() {
    assert_eq!(
        error("num.partitons=3"),
        r#"there is no setting "num.partitons"; the nearest is num.partitions"#
    );
    assert_eq!(
        error("retention.ms=3"),
        "retention.ms is a topic's setting; the broker's default for it is log.retention.ms"
    );
}

#[test]
fn a_bad_value_gets_one_clear_line() {
    for (line, ending) in [
        ("num.partitions=0", "0 for configuration num.partitions: Value must be at least 1"),
        ("num.io.threads=a\nb", r"a\nb for configuration num.io.threads: Not a number of type INT"),
        ("offsets.topic.replication.factor=40000", "Not a number of type SHORT"),
        ("delete.topic.enable=yes", "Expected value to be either true or false"),
        ("group.initial.rebalance.delay.ms=-1", "Value must be at least 0"),
        ("group.min.session.timeout.ms=-1", "Value must be at least 0"),
        ("offset.metadata.max.bytes=-1", "Value must be at least 0"),
        ("log.retention.hours=0", "must be unlimited (-1) or, greater than or equal to 1"),
        ("node.id=1;broker.id=2", "must be set to the same value"),
        ("log.dirs=a,b", "names several directories (a,b), and this broker uses one"),
        ("log.dirs=", "'log.dirs' must not be empty."),
        ("listeners=", "'listeners' must not be empty."),
        ("listeners=PLAINTEXT://x", r#""PLAINTEXT://x" is not NAME://HOST:PORT"#),
        ("listeners=A://:1", "add A:PLAINTEXT to listener.security.protocol.map"),
        ("listeners=PLAINTEXT://:1,PLAINTEXT://:2", "names \"PLAINTEXT\" twice"),
        ("listeners=C://:1;controller.listener.names=C", "names none for clients (C://:1)"),
        ("listener.security.protocol.map=A:TLS", "PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:1", "Use a routable IP address."),
        ("advertised.listeners=PLAINTEXT://[::]:1", "Use a routable IP address."),
        ("advertised.listeners=PLAINTEXT://h:0", "which no client can reach"),
        (
            "listeners=A://:1;listener.security.protocol.map=A:PLAINTEXT;\
             advertised.listeners=PLAINTEXT://h:1",
            "names PLAINTEXT, which is not in listeners",
        ),
    ] {
        assert!(error(line).ends_with(ending), "{line}: {}", error(line));
    }
}

#[test]
fn a_security_setting_that_is_not_honoured_stops_the_start_and_its_value_is_not_shown() {
    for line in [
        "sasl.oauthbearer.jwt.validator.class=hunter2",
        "listener.name.a.ssl.engine.factory.class=hunter2",
        "sasl.server.callback.handler.class=hunter2",
        "create.topic.policy.class.name=A",
    ] {
        assert!(matches!(try_settings(line), Err(SettingError::Security { .. })), "{line}");
        assert!(!error(line).contains("hunter2"));
    }
}

#[test]
fn the_settings_of_quotas_take_effect() {
    let image = clattering_metadata::Image::default();
    assert_eq!(settings("").max_connection_creation_rate(&image), None);
    let it =
        settings("max.connection.creation.rate=7;quota.window.num=3;quota.window.size.seconds=2");
    assert_eq!(it.max_connection_creation_rate(&image), Some(7));
    assert_eq!((it.quota_windows, it.quota_window.as_secs(), it.ignored().len()), (3, 2, 0));
}

#[test]
fn a_security_setting_that_asks_for_nothing_is_ignored() {
    let it = settings(
        "authorizer.class.name=;ssl.client.auth=None;sasl.mechanism.inter.broker.protocol=PLAIN;\
         allow.everyone.if.no.acl.found=true;super.users= ",
    );
    assert_eq!(it.ignored().len(), 5);
}

#[test]
fn each_listener_is_advertised_under_its_own_name() {
    let it = settings(
        "listeners=A://:1,B://h:2,C://:3;advertised.listeners=c://:30,a://x:10;\
         listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT,C:PLAINTEXT",
    );
    assert_eq!(listeners(&it), [":1 as x:10", "h:2", ":3 as :30"]);
}

#[test]
fn an_address_reads_as_it_prints() {
    assert_eq!("[::1]:0".parse().ok(), Some(Address { host: "::1".into(), port: 0 }));
    for text in ["[::1]:0", ":9092", "a-b.example:65535"] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
    }
    for text in ["", "9092", "h:", "h:65536", "::1", "a\nb:1", "PLAINTEXT://h:1"] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}

#[test]
fn a_topic_takes_the_brokers_defaults_unless_it_overrides_them() {
    let it = settings(
        "message.max.bytes=1;max.decompressed.message.bytes=2;log.segment.bytes=3000000;\
         compression.type=zstd;log.message.timestamp.type=LogAppendTime;log.cleanup.policy=compact;\
         log.message.timestamp.before.max.ms=4;log.message.timestamp.after.max.ms=5;\
         log.roll.hours=1;log.retention.minutes=2;log.retention.bytes=6;log.cleaner.delete.retention.ms=7;\
         log.cleaner.min.compaction.lag.ms=8;log.cleaner.max.compaction.lag.ms=9;log.cleaner.min.cleanable.ratio=0.25",
    );
    let inherited = TopicConfig {
        min_in_sync_replicas: 1,
        max_message_bytes: 1,
        max_decompressed_message_bytes: 2,
        segment_bytes: 3_000_000,
        compression: Some(Codec::Zstd),
        timestamp_type: TimestampType::LogAppendTime,
        timestamp_before_max_ms: 4,
        timestamp_after_max_ms: 5,
        compacted: true,
        deletes: false,
        segment_age: Duration::from_secs(3600),
        retention_age: Some(Duration::from_secs(120)),
        retention_bytes: Some(6),
        delete_retention: Duration::from_millis(7),
        min_compaction_lag: Duration::from_millis(8),
        max_compaction_lag: Duration::from_millis(9),
        min_dirty_ratio: 0.25,
    };
    assert_eq!(it.topic_config(&image([]), &topic(1, "a", "")), inherited);

    let overrides = "max.message.bytes=6;max.decompressed.message.bytes=7;segment.bytes=8000000;\
         compression.type=producer;message.timestamp.type=CreateTime;cleanup.policy=delete;\
         message.timestamp.before.max.ms=9;message.timestamp.after.max.ms=10";
    let own = it.topic_config(&image([]), &topic(1, "a", overrides)).rules("a", 0, true);
    assert_eq!((own.max_batch_bytes, own.max_decompressed_bytes), (6, 7));
    assert_eq!((own.segment_bytes, own.compression, own.compacted), (8_000_000, None, false));
    assert_eq!((own.timestamp_before_max_ms, own.timestamp_after_max_ms), (9, 10));
    assert_eq!(own.timestamp_type, TimestampType::CreateTime);
    assert_eq!(
        it.topic_config(&image([]), &topic(1, "a", "internal.segment.bytes=99")).segment_bytes,
        99
    );
}

#[test]
fn each_field_for_kip_848_groups_and_expiry_follows_its_setting() {
    let defaults = Settings::default();
    assert_eq!(defaults.group_consumer_heartbeat_interval, None);
    assert_eq!(defaults.group_consumer_assignors, ["uniform", "range"]);
    assert_eq!(defaults.offsets_retention, Duration::from_secs(7 * 24 * 3600));
    let it = settings(
        "group.consumer.session.timeout.ms=46000;group.consumer.heartbeat.interval.ms=250;\
         group.consumer.max.size=3;offsets.retention.minutes=2;offsets.retention.check.interval.ms=4;\
         group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor, Uniform,range",
    );
    assert!(it.ignored().is_empty());
    assert_eq!(
        [
            it.group_consumer_session_timeout,
            it.offsets_retention,
            it.offsets_retention_check_interval
        ],
        [46_000, 120_000, 4].map(Duration::from_millis)
    );
    assert_eq!(it.group_consumer_heartbeat_interval, Some(Duration::from_millis(250)));
    assert_eq!(it.group_consumer_max_size, 3);
    assert_eq!(it.group_consumer_assignors, ["range", "uniform"]);
}

#[test]
fn the_migration_policy_allows_each_direction_apart() {
    let directions =
        |it: Settings| (it.group_consumer_may_upgrade, it.group_consumer_may_downgrade);
    assert_eq!(directions(Settings::default()), (true, true));
    for (policy, expected) in
        [("Disabled", (false, false)), ("UPGRADE", (true, false)), ("downgrade", (false, true))]
    {
        assert_eq!(
            directions(settings(&format!("group.consumer.migration.policy={policy}"))),
            expected
        );
    }
}

#[test]
fn group_settings_that_cannot_work_stop_the_start() {
    for (line, ending) in [
        ("@session.timeout.ms=44999", "greater than or equal to @min.session.timeout.ms (45000)"),
        ("@session.timeout.ms=60001", "less than or equal to @max.session.timeout.ms (60000)"),
        ("@heartbeat.interval.ms=49", "greater than or equal to @min.heartbeat.interval.ms (50)"),
        (
            "@heartbeat.interval.ms=15001",
            "less than or equal to @max.heartbeat.interval.ms (15000)",
        ),
        (
            "@max.heartbeat.interval.ms=49",
            "greater than or equal to @min.heartbeat.interval.ms (50)",
        ),
        (
            "@max.heartbeat.interval.ms=45000;@heartbeat.interval.ms=45000",
            "less than @session.timeout.ms (45000)",
        ),
        ("@assignors=range,Mine", r#"names "Mine", and this broker has only uniform and range"#),
        ("@assignors=", "must not be empty."),
    ] {
        let [line, ending] = [line, ending].map(|text| text.replace('@', "group.consumer."));
        assert!(error(&line).ends_with(&ending), "{}", error(&line));
    }
}

#[test]
fn share_group_settings_that_cannot_work_stop_the_start() {
    for (line, ending) in [
        ("@session.timeout.ms=44999", "greater than or equal to @min.session.timeout.ms (45000)"),
        ("@record.lock.duration.ms=60001", "equal to @max.record.lock.duration.ms (60000)"),
        ("@max.share.sessions=199", "greater than or equal to @max.size (200)"),
        ("@assignors=Mine", r#"names "Mine", and this broker has only simple"#),
    ] {
        let [line, ending] = [line, ending].map(|text| text.replace('@', "group.share."));
        assert!(error(&line).ends_with(&ending), "{}", error(&line));
    }
}

#[test]
fn an_unset_heartbeat_interval_conflicts_with_nothing() {
    let it = settings(
        "group.consumer.min.session.timeout.ms=1;group.consumer.session.timeout.ms=100;\
         group.consumer.min.heartbeat.interval.ms=5000",
    );
    assert_eq!(it.group_consumer_session_timeout, Duration::from_millis(100));
}

#[test]
fn what_nobody_sets_has_kafkas_default() {
    let (it, week) = (Settings::default(), Duration::from_secs(7 * 24 * 3600));
    let topic = it.topic_defaults(&image([]));
    assert_eq!((topic.max_message_bytes, topic.segment_bytes), (1_048_588, 1 << 30));
    assert_eq!((topic.deletes, topic.compacted, topic.min_dirty_ratio), (true, false, 0.5));
    assert_eq!((topic.segment_age, topic.retention_age), (week, Some(week)));
    assert_eq!((topic.retention_bytes, topic.delete_retention), (None, week / 7));
    assert_eq!(it.cleaner_backoff(&image([])), Duration::from_secs(15));
    assert_eq!(it.cleaner_memory_bytes(&image([])), 128 << 20);
}

pub fn listeners(settings: &Settings) -> Vec<String> {
    let shown = settings.listeners.iter().map(|listener| match &listener.advertised {
        Some(advertised) => format!("{} as {advertised}", listener.address),
        None => listener.address.to_string(),
    });
    shown.collect()
}
