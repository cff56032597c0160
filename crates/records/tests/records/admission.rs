//! What a producer may send. Codes and messages are those of Apache Kafka 4.4, unless noted.

use bytes::Bytes;
use clattering_records::RefusalKind::*;
use clattering_records::{
    Batch, BatchBuilder, Codec, Header, Offset, Producer, ProducerEpoch, ProducerId, RecordError,
    Rules, Timestamp, TimestampType,
};

use crate::raw::*;

const PLAIN_AND_COMPRESSED: [Codec; 2] = [Codec::None, Codec::Gzip];

fn keyless(records: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::Zstd);
    (0..records).for_each(|_| builder.push(NOW, None, None));
    builder.build().to_bytes()
}

#[test]
fn a_good_batch_is_not_copied_even_when_its_header_changes() {
    for codec in Codec::ALL {
        let sent = Bytes::from(edited(&batch(codec, 3), MAX_TIMESTAMP, &[0xff; 8]));
        let admitted = clattering_records::admit(sent.clone(), &Rules::default(), NOW).unwrap();
        assert_eq!(admitted.body().as_ptr(), body(&sent).as_ptr());
    }
}

/// Kafka has no such limit.
#[test]
fn a_record_may_have_65536_headers() {
    let admit = |headers| {
        let mut builder = BatchBuilder::new(Codec::Zstd);
        let headers = vec![Header { key: Bytes::new(), value: None }; headers];
        (0..2).for_each(|_| builder.push_with_headers(NOW, None, None, &headers));
        clattering_records::admit(builder.build().to_bytes(), &Rules::default(), NOW)
    };
    assert!(admit(65_536).is_ok());
    assert_eq!(admit(65_537).unwrap_err().kind, InvalidRecord);
}

#[test]
fn faults_of_framing_get_kafkas_code_and_message() {
    let good = batch(Codec::None, 1);
    let too_short = Some("Record size -1 is less than the minimum record overhead (14)");
    let bad_magic = Some("Invalid magic found in record: 3");
    let cases = [
        (vec![], InvalidRecord, None),
        (good[..5].to_vec(), InvalidRecord, None),
        (good[..good.len() - 1].to_vec(), InvalidRecord, None),
        ([&good[..], &good].concat(), InvalidRecord, None),
        ([&good[..], &[0; 20]].concat(), CorruptMessage, None),
        (overwritten(&good, LENGTH, &[0xff; 4]), CorruptMessage, too_short),
        (mended(good[..60].to_vec()), CorruptMessage, None),
        (overwritten(&good, MAGIC, &[1]), InvalidRecord, None),
        (overwritten(&good, MAGIC, &[3]), CorruptMessage, bad_magic),
        (overwritten(&good, good.len() - 2, b"x"), CorruptMessage, None),
    ];
    for (bytes, kind, message) in cases {
        let refusal = admit(&bytes, &Rules::default()).unwrap_err();
        let answer = (refusal.kind, refusal.error_message.as_deref(), refusal.shows_log_start);
        assert_eq!(answer, (kind, message, false), "{refusal}");
    }
}

#[test]
fn an_incomplete_batch_after_the_first_is_dropped() {
    let good = batch(Codec::None, 1);
    for extra in [3, 20] {
        let admitted = admit(&[&good[..], &good[..extra]].concat(), &Rules::default()).unwrap();
        assert_eq!(admitted.to_bytes(), good);
    }
}

#[test]
fn a_header_that_lies_or_oversteps_is_an_invalid_record() {
    for codec in PLAIN_AND_COMPRESSED {
        let two = batch(codec, 2);
        let counting = |count: i32| {
            let bytes = overwritten(&two, COUNT, &count.to_be_bytes());
            edited(&bytes, LAST_OFFSET_DELTA, &(count - 1).to_be_bytes())
        };
        let cases = [
            overwritten(&two, 7, &[5]),
            edited(&two, COUNT, &1_i32.to_be_bytes()),
            edited(&two, LAST_OFFSET_DELTA, &i32::MAX.to_be_bytes()),
            edited(&two, ATTRIBUTES, &[codec as u8 | 0x20]),
            edited(&two, PRODUCER_ID, &5_i64.to_be_bytes()),
        ];
        for bytes in cases.into_iter().chain([-1, 0, 1, 3, i32::MAX].map(counting)) {
            let refusal = admit(&bytes, &Rules::default()).unwrap_err();
            let answer = (refusal.kind, &refusal.error_message, refusal.shows_log_start);
            assert_eq!(answer, (InvalidRecord, &None, true), "{refusal}");
        }
    }
}

#[test]
fn a_malformed_record_is_an_invalid_record() {
    let bodies: [&[u8]; 8] = [
        b"\x01",
        b"\x28\0\0\0\x01\x01\0",
        b"\x0a\0\0\0\x01\x01\0",
        b"\x0e\0\0\0\x01\x01\0\0",
        b"\x0c\0\0\0\x01\x01\x01",
        b"\x10\0\0\0\x01\x01\x02\x01\x01",
        b"\x0c\0\0\0\x01\x01\x20",
        b"\x0c\0\0\0\x20\x01\0",
    ];
    for body in bodies {
        let refusal = admit(&with_body(&batch(Codec::None, 1), body), &Rules::default());
        assert_eq!(refusal.unwrap_err().kind, InvalidRecord, "{body:?}");
    }
}

#[test]
fn bytes_that_do_not_decompress_are_an_unknown_error() {
    for codec in 1..8 {
        let bytes = edited(&batch(Codec::None, 1), ATTRIBUTES, &[codec]);
        assert_eq!(admit(&bytes, &Rules::default()).unwrap_err().kind, UnknownServerError);
    }
}

#[test]
fn zstd_needs_a_request_version_that_knows_it() {
    let old = Rules { allow_zstd: false, compression: Some(Codec::Zstd), ..Rules::default() };
    assert_eq!(admit(&batch(Codec::Zstd, 1), &old).unwrap_err().kind, UnsupportedCompressionType);
    assert_eq!(admit(&batch(Codec::Lz4, 1), &old).unwrap().codec(), Codec::Zstd);
}

#[test]
fn size_limits_are_inclusive_and_come_before_the_checksum() {
    let good = batch(Codec::None, 1);
    let limits = |max_batch_bytes, segment_bytes| Rules {
        max_batch_bytes,
        segment_bytes,
        ..Rules::default()
    };
    let size = good.len();
    assert!(admit(&good, &limits(size, size)).is_ok());
    assert_eq!(admit(&good, &limits(size, size - 1)).unwrap_err().kind, RecordListTooLarge);
    let corrupt = overwritten(&good, size - 2, b"x");
    assert_eq!(admit(&corrupt, &limits(size - 1, size)).unwrap_err().kind, MessageTooLarge);
}

#[test]
fn a_batch_that_outgrows_the_limit_when_rewritten_is_too_large() {
    let rules = Rules { max_batch_bytes: 200, ..Rules::default() };
    assert!(admit(&zeros(Codec::Gzip, 900), &rules).is_ok());
    let rules = Rules { compression: Some(Codec::None), ..rules };
    assert_eq!(admit(&zeros(Codec::Gzip, 900), &rules).unwrap_err().kind, MessageTooLarge);
}

#[test]
fn the_limit_on_decompression_is_for_each_compressed_record() {
    let rules = Rules { max_decompressed_bytes: 1000, ..Rules::default() };
    for codec in Codec::ALL.into_iter().skip(1) {
        assert!(admit(&zeros(codec, 993), &rules).is_ok());
        assert!(admit(&batch(codec, 500), &rules).is_ok());
        let refusal = admit(&zeros(codec, 994), &rules).unwrap_err();
        assert_eq!((refusal.kind, refusal.shows_log_start), (InvalidRecord, true));
    }
    assert!(admit(&zeros(Codec::None, 2000), &rules).is_ok());
}

/// Kafka has no such limit.
#[test]
fn a_batch_that_expands_beyond_128_mib_is_too_large() {
    let one = zeros(Codec::Zstd, 1 << 20);
    let header = overwritten(&one, COUNT, &128_i32.to_be_bytes());
    let header = overwritten(&header, LAST_OFFSET_DELTA, &127_i32.to_be_bytes());
    let refusal = admit(&with_body(&header, &body(&one).repeat(128)), &Rules::default());
    assert_eq!(refusal.unwrap_err().kind, MessageTooLarge);
}

#[test]
fn a_snappy_block_is_not_believed_about_its_size() {
    let claims_100_mb = with_body(&batch(Codec::Snappy, 1), b"\x80\xc2\xd7\x2f\0\0");
    let refusal = admit(&claims_100_mb, &Rules::default()).unwrap_err();
    assert!(refusal.to_string().contains("impossible size"), "{refusal}");
}

#[test]
fn a_compacted_topic_names_each_record_without_a_key() {
    let rules = Rules { topic: "t", partition: 4, compacted: true, ..Rules::default() };
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(NOW, Some(b""), None);
    builder.push(NOW, None, Some(b"v"));
    let refusal = admit(&builder.build().to_bytes(), &rules).unwrap_err();
    let message = "Compacted topic cannot accept message without key in topic partition t-4";
    assert_eq!(refusal.kind, InvalidRecord);
    assert_eq!(refusal.record_errors, [RecordError { batch_index: 1, message: message.into() }]);
    assert_eq!(
        refusal.error_message.unwrap(),
        format!(
            "One or more records have been rejected due to 1 record errors in total, and only \
             showing the first three errors at most: \
             [RecordError(batchIndex=1, message='{message}')]"
        )
    );

    let refusal = admit(&keyless(10_001), &rules).unwrap_err();
    assert_eq!(refusal.record_errors.len(), 10_000);
    let summary = refusal.error_message.unwrap();
    assert!(summary.contains("10001 record errors") && summary.matches("batchIndex").count() == 3);
}

#[test]
fn timestamps_must_lie_within_the_topics_bounds() {
    let rules =
        Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..Rules::default() };
    let times = [NOW.0 - 10, NOW.0 - 11, NOW.0 + 20, NOW.0 + 21, -1, i64::MIN, i64::MAX];
    for codec in PLAIN_AND_COMPRESSED {
        let refusal = admit(&batch_at(codec, &times), &rules).unwrap_err();
        let blamed: Vec<_> = refusal.record_errors.iter().map(|error| error.batch_index).collect();
        assert_eq!((refusal.kind, blamed), (InvalidTimestamp, vec![1, 3, 5, 6]));
        assert_eq!(
            refusal.record_errors[0].message,
            "Timestamp 1699999999989 of message with offset 1 is out of range. \
             The timestamp should be within [1699999999990, 1700000000020]"
        );
        assert_eq!(
            refusal.error_message.unwrap(),
            "One or more records have been rejected due to invalid timestamp"
        );
    }
}

#[test]
fn the_max_timestamp_comes_from_the_records() {
    for codec in Codec::ALL {
        let sent = edited(&batch_at(codec, &[5, 9, 7]), MAX_TIMESTAMP, &[0xff; 8]);
        let stored = admit(&sent, &Rules::default()).unwrap().to_bytes();
        assert_eq!(Batch::parse(&stored).unwrap().max_timestamp(), Timestamp(9));
    }
}

#[test]
fn log_append_time_is_the_brokers_to_set() {
    let rules = Rules { timestamp_type: TimestampType::LogAppendTime, ..Rules::default() };
    let stored = admit(&batch_at(Codec::Gzip, &[5, i64::MAX]), &rules).unwrap().to_bytes();
    let stored = Batch::parse(&stored).unwrap();
    assert!(stored.records().map(|record| record.unwrap().timestamp).eq([NOW, NOW]));

    let claiming = edited(&batch(Codec::None, 1), ATTRIBUTES, &[0x08]);
    assert_eq!(
        admit(&claiming, &rules).unwrap_err().record_errors[0].message,
        "Invalid timestamp type in message DefaultRecord(offset=0, timestamp=1700000000000, \
         key=1 bytes, value=1 bytes). Producer should not set timestamp type to LogAppendTime."
    );
    let on_create_time_topic = admit(&claiming, &Rules::default()).unwrap();
    assert_eq!(on_create_time_topic.timestamp_type(), TimestampType::CreateTime);
}

#[test]
fn recompression_keeps_the_records_and_the_producer() {
    let producer = Producer { id: ProducerId(3), epoch: ProducerEpoch(1), base_sequence: 8 };
    let build = |codec| {
        let mut builder = BatchBuilder::new(codec).producer(producer).transactional();
        builder.push(NOW, Some(b"k"), None);
        builder.push(Timestamp(4), None, Some(b"v"));
        builder.build()
    };
    for from in Codec::ALL {
        for to in Codec::ALL {
            let rules = Rules { compression: Some(to), ..Rules::default() };
            assert_eq!(admit(&build(from).to_bytes(), &rules).unwrap(), build(to));
        }
    }
}

/// Kafka accepts the uncompressed one too, but stores its false offsets.
#[test]
fn records_with_false_offsets_are_renumbered_unless_compressed() {
    let records = b"\x0c\0\0\0\x01\x01\0\x0c\0\0\x0a\x01\x01\0";
    let admitted = admit(&with_body(&batch(Codec::None, 2), records), &Rules::default()).unwrap();
    assert!(admitted.records().map(|record| record.unwrap().offset).eq([Offset(0), Offset(1)]));

    let compressed = with_body(&batch(Codec::Zstd, 2), &zstd::bulk::compress(records, 1).unwrap());
    assert_eq!(admit(&compressed, &Rules::default()).unwrap_err().kind, UnknownServerError);
}
