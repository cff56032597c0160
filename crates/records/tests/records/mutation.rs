//! Seeded mutations: no input panics, and whatever is admitted can be read back.

use bytes::Bytes;
use clattering_records::{Batch, BatchBuilder, Codec, Header, Offset, Rules, Timestamp, split};
use fastrand::Rng;

use crate::raw::{NOW, admit, mended};

fn sample(codec: Codec) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    let headers = [Header { key: "name".into(), value: Some("value".into()) }];
    builder.push_with_headers(NOW, Some(b"key"), Some(&[7; 90]), &headers);
    builder.push(Timestamp(NOW.0 - 300), None, None);
    builder.push(NOW, Some(b""), Some(b"last"));
    builder.build().to_bytes().into()
}

fn mutate(mut bytes: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..5) {
            0 => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes[at] = rng.u8(..),
            2 => bytes[at..].iter_mut().take(rng.usize(1..10)).for_each(|byte| *byte = 0xff),
            3 => bytes.insert(at, rng.u8(..)),
            _ => bytes.truncate(at.max(1)),
        }
    }
    if bytes.len() > 21 && rng.u8(..10) > 0 { mended(bytes) } else { bytes }
}

#[test]
fn a_mutated_batch_is_refused_or_else_reads_back_as_its_header_says() {
    let mut rng = Rng::with_seed(1);
    let samples = Codec::ALL.map(sample);
    let mut admitted_count = 0;
    for _ in 0..30_000 {
        let bytes = mutate(rng.choice(&samples).unwrap().clone(), &mut rng);
        for batch in split(Bytes::from(bytes.clone())).flatten() {
            batch.records().for_each(drop);
            let _ = batch.find_timestamp(Timestamp(i64::MAX), Offset(0));
        }
        let compression = rng.choice([None, None, Some(Codec::None), Some(Codec::Snappy)]).unwrap();
        let Ok(admitted) = admit(&bytes, &Rules { compression, ..Rules::default() }) else {
            continue;
        };
        admitted_count += 1;
        let stored = Batch::parse(&admitted.to_bytes()).unwrap();
        let records: Vec<_> = stored.records().map(Result::unwrap).collect();
        assert!(records.iter().map(|record| record.offset.0).eq(0..stored.next_offset().0));
        let newest = records.iter().map(|record| record.timestamp).max().unwrap();
        assert_eq!(stored.max_timestamp(), newest.max(Timestamp::NONE));
    }
    assert!((1_000..20_000).contains(&admitted_count), "{admitted_count} were admitted");
}
