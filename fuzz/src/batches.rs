//! A producer's batch: whatever is admitted must read back as its header says.

use clattering_records::{
    Batch, BatchBuilder, Codec, Header, Offset, Rules, Timestamp, admit, split,
};

const NOW: Timestamp = Timestamp(1_000_000);

pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let mut bytes = bytes.to_vec();
    if let Some(size) = bytes.len().checked_sub(12).filter(|size| *size > 9 && choice & 64 == 0) {
        bytes[8..12].copy_from_slice(&(size as u32).to_be_bytes());
        mend_checksum(&mut bytes);
    }
    for batch in split(bytes.clone().into()).flatten() {
        batch.records().for_each(drop);
        drop(batch.find_timestamp(Timestamp(i64::MAX), Offset(0)));
    }
    let compression = Codec::ALL.get(usize::from(choice & 15)).copied();
    let rules = Rules { compression, compacted: choice & 16 != 0, ..Rules::default() };
    let Ok(admitted) = admit(bytes.into(), &rules, NOW) else { return };
    let stored = Batch::parse(&admitted.to_bytes()).expect("it is a valid batch");
    let offsets = stored.records().map(|record| record.expect("it is a valid record").offset.0);
    assert!(offsets.eq(0..stored.next_offset().0));
}

/// A fuzzer would never get past the checksum by itself.
pub fn mend_checksum(batch: &mut [u8]) {
    let sum = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&sum.to_be_bytes());
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |codec| {
        let mut builder = BatchBuilder::new(codec);
        let headers = [Header { key: "name".into(), value: Some("value".into()) }];
        builder.push_with_headers(NOW, Some(b"key"), Some(&[7; 90]), &headers);
        builder.push(Timestamp(5), None, None);
        [&[15], &builder.build().to_bytes()[..]].concat()
    };
    Codec::ALL.map(seed).into()
}
