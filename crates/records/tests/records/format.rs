//! Building, parsing and the codecs.

use std::io::Write;

use bytes::Bytes;
use clattering_records::*;
use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

use crate::raw::{self, NOW, admit, body, with_body};

fn records(batch: &Batch) -> Vec<Record> {
    batch.records().collect::<Result<_, _>>().unwrap()
}

#[test]
fn the_builder_writes_the_bytes_that_kafka_stores() {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(1_798_188_036_698), Some(b"k"), Some(b"v"));
    let bytes = builder.build().placed(Offset(0), LeaderEpoch(0)).to_bytes();
    assert_eq!(bytes[8..17], [0, 0, 0, 58, 0, 0, 0, 0, 2]);
    assert_eq!(bytes[17..21], 1_922_517_160_u32.to_be_bytes());
    assert_eq!(body(&bytes), b"\x10\0\0\0\x02k\x02v\0");
}

#[test]
fn every_codec_keeps_nulls_empties_large_values_and_repeated_header_keys() {
    let header =
        |value: Option<&'static str>| Header { key: "h".into(), value: value.map(Into::into) };
    let large: Bytes = (0..150_000_u32).map(|n| (n % 251) as u8).collect();
    let record = |offset, time, key, value, headers| Record {
        offset: Offset(offset),
        timestamp: Timestamp(time),
        key,
        value,
        headers,
    };
    let expected = [
        record(40, 500, None, Some(Bytes::new()), vec![]),
        record(
            41,
            900,
            Some(Bytes::new()),
            None,
            vec![header(Some("a")), header(None), header(Some(""))],
        ),
        record(42, 3, Some("k".into()), Some(large), vec![]),
    ];
    for codec in Codec::ALL {
        let mut builder = BatchBuilder::new(codec);
        for Record { timestamp, key, value, headers, .. } in &expected {
            builder.push_with_headers(*timestamp, key.as_deref(), value.as_deref(), headers);
        }
        let admitted = admit(&builder.build().to_bytes(), &Rules::default()).unwrap();
        let batch = Batch::parse(&admitted.placed(Offset(40), LeaderEpoch(7)).to_bytes()).unwrap();
        assert_eq!(records(&batch), expected, "{codec:?}");
        assert_eq!((batch.codec(), batch.leader_epoch()), (codec, LeaderEpoch(7)));
        assert_eq!((batch.next_offset(), batch.max_timestamp()), (Offset(43), Timestamp(900)));
        let find = |time, from| batch.find_timestamp(Timestamp(time), Offset(from)).unwrap();
        assert_eq!(find(501, 0), Some((Offset(41), Timestamp(900))));
        assert_eq!(find(0, 42), Some((Offset(42), Timestamp(3))));
        assert_eq!(find(901, 0), None);
    }
}

#[test]
fn sequences_wrap_to_zero() {
    let producer = Producer { id: ProducerId(1), epoch: ProducerEpoch(2), base_sequence: i32::MAX };
    let mut builder = BatchBuilder::new(Codec::None).producer(producer).transactional();
    (0..3).for_each(|_| builder.push(NOW, None, None));
    let batch = Batch::parse(&builder.build().to_bytes()).unwrap();
    assert_eq!((batch.producer(), batch.last_sequence()), (Some(producer), 1));
    assert!(batch.is_transactional());
}

#[test]
fn split_gives_each_batch_and_ends_with_the_first_fault() {
    let (one, two) = (raw::batch(Codec::None, 1), raw::batch(Codec::Gzip, 2));
    let items: Vec<_> = split([&one[..], &two, &one[..65]].concat().into()).collect();
    assert!(matches!(&items[..], [Ok(a), Ok(b), Err(BatchError::Truncated)]
        if a.to_bytes() == one && b.to_bytes() == two));
}

#[test]
fn snappy_is_read_bare_framed_and_with_joined_frames() {
    let plain = raw::batch(Codec::None, 2);
    let framed = raw::batch(Codec::Snappy, 2);
    let block = |bytes: &[u8]| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let frame = |bytes: &[u8]| {
        let block = block(bytes);
        [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), &block]
            .concat()
    };
    assert_eq!(body(&framed), frame(body(&plain)), "what is written is big-endian framing");
    let (front, back) = body(&plain).split_at(5);
    let expected = records(&Batch::parse(&plain.clone().into()).unwrap());
    for form in [block(body(&plain)), frame(body(&plain)), [frame(front), frame(back)].concat()] {
        let admitted = admit(&with_body(&framed, &form), &Rules::default()).unwrap();
        assert_eq!(records(&admitted), expected);
    }
}

#[test]
fn lz4_is_admitted_only_in_forms_that_java_reads() {
    let (plain, ours) = (raw::batch(Codec::None, 2), raw::batch(Codec::Lz4, 2));
    let frame = |info: FrameInfo| {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(body(&plain)).unwrap();
        encoder.finish().unwrap()
    };
    let admitted = |frame: &[u8]| admit(&with_body(&ours, frame), &Rules::default()).is_ok();
    let size = Some(body(&plain).len() as u64);
    assert!(admitted(body(&ours)));
    assert!(admitted(&frame(
        FrameInfo::new().block_checksums(true).content_checksum(true).content_size(size)
    )));
    assert!(!admitted(&frame(FrameInfo::new().block_mode(BlockMode::Linked))));
    assert!(!admitted(&body(&ours)[..body(&ours).len() - 4]), "it has no end mark");
}

#[test]
fn an_empty_lz4_block_may_come_only_after_the_records() {
    let (plain, ours) = (raw::batch(Codec::None, 2), raw::batch(Codec::Lz4, 2));
    let expected = Ok(records(&Batch::parse(&plain.clone().into()).unwrap()));
    let stored = |bytes: &[u8]| [&(bytes.len() as u32 | 1 << 31).to_le_bytes()[..], bytes].concat();
    let read = |frame: &[&[u8]]| {
        let admitted = admit(&with_body(&ours, &frame.concat()), &Rules::default());
        admitted.map(|batch| records(&batch)).map_err(|refusal| refusal.kind)
    };
    let (head, all, end) = (&body(&ours)[..7], stored(body(&plain)), [0; 4]);
    let (front, back) = body(&plain).split_at(body(&plain).len() / 2);
    let (front, back) = (stored(front), stored(back));
    let mut encoder =
        FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), vec![]);
    encoder.write_all(body(&plain)).unwrap();
    let summed = encoder.finish().unwrap();
    let (blocks, ending) = summed.split_at(summed.len() - 8);

    for empty in [&[1, 0, 0, 0, 0][..], &stored(&[])] {
        assert_eq!(read(&[head, &all, empty, empty, &end]), expected);
        assert_eq!(read(&[blocks, empty, ending]), expected);
        let (invalid, corrupt) = (RefusalKind::InvalidRecord, RefusalKind::UnknownServerError);
        assert_eq!(read(&[head, empty, &all, &end]), Err(invalid));
        assert_eq!(read(&[head, &front, empty, &back, &end]), Err(invalid));
        assert_eq!(read(&[head, &all, empty, empty, &all, &end]), Err(invalid));
        assert_eq!(read(&[head, &all, empty, &[3, 0, 0, 0, 0, 0, 0], &end]), Err(corrupt));
        assert_eq!(read(&[blocks, empty, &end, b"not!"]), Err(corrupt));
        assert_eq!(read(&[head, &all, empty]), Err(corrupt));
    }
}

#[test]
fn an_empty_stream_hides_nothing_that_follows_it() {
    let gzip = flate2::write::GzEncoder::new(vec![], flate2::Compression::default());
    for (codec, empty) in [
        (Codec::Gzip, gzip.finish().unwrap()),
        (Codec::Snappy, vec![0, 0, 0, 1, 0]),
        (Codec::Zstd, zstd::bulk::compress(&[], 0).unwrap()),
    ] {
        let whole = raw::batch(codec, 2);
        let admitted = |rest: &[u8]| {
            let bytes = with_body(&whole, &[body(&whole), &empty, &empty, rest].concat());
            admit(&bytes, &Rules::default()).map(|batch| records(&batch).len()).ok()
        };
        assert_eq!(admitted(&[]), Some(2), "{codec:?}");
        assert_eq!((admitted(body(&whole)), admitted(b"not a stream")), (None, None), "{codec:?}");
    }
}

#[test]
fn a_compressed_stream_that_is_cut_anywhere_is_refused() {
    for codec in Codec::ALL {
        let whole = raw::batch(codec, 3);
        for kept in 0..body(&whole).len() {
            let cut = with_body(&whole, &body(&whole)[..kept]);
            assert!(admit(&cut, &Rules::default()).is_err(), "{codec:?} cut at {kept}");
        }
    }
}
