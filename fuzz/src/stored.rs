//! The records of the internal topics and of the metadata log.
//!
//! The input is a row of keys and values, each after a byte that gives its length.

use std::time::Duration;

use clattering_coordinator::{
    GroupConfig, GroupCoordinator, Limit, ShareCoordinator, TransactionConfig,
    TransactionCoordinator,
};
use clattering_metadata::{Change, Image};
use clattering_records::Timestamp;

fn piece<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = usize::from(*input.split_off_first()?);
    input.split_off(..size.min(input.len()))
}

pub fn run(mut input: &[u8]) {
    let mut image = Image::default();
    let mut groups = GroupCoordinator::new(GroupConfig::default(), 1);
    let mut transactions = TransactionCoordinator::new(TransactionConfig {
        max_timeout: Duration::from_secs(900),
        id_expiry: Duration::from_secs(900),
        max_bytes: Limit::none(),
    });
    let mut shares = ShareCoordinator::new(&Limit::none());
    while let Some(key) = piece(&mut input) {
        let value = piece(&mut input).filter(|value| !value.is_empty());
        drop((
            groups.replay(key, value),
            transactions.replay(key, value),
            shares.replay(key, value),
        ));
        if let Ok(change) = Change::decode(key, value) {
            let (key, value) = change.encode();
            assert!(Change::decode(&key, value.as_deref()).is_ok(), "what is read can be stored");
            image.apply(change);
        }
    }
    groups.loaded(Timestamp(0), &image);
    transactions.loaded(Timestamp(0));
    shares.loaded(|_| true);
    for now in [Timestamp(1000), Timestamp(1 << 40)] {
        groups.advance(now, &image);
        _ = groups.expire(now, &image, &Default::default());
        transactions.advance(now);
    }
    groups.group_ids().for_each(|id| drop(groups.inspect(&image, id)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed =
        |key: &[u8], value: &[u8]| [&[key.len() as u8], key, &[value.len() as u8], value].concat();
    let binary = (0..17).flat_map(|kind| {
        let key = [0, kind, 0, 1, b'g', 0, 1, b't', 0, 0, 0, 0];
        [0, 1].map(|filler| seed(&key, &[&[0, 0], &[filler; 60][..]].concat()))
    });
    let shares = (10_000_i16..10_004).map(|kind| {
        let key = [&kind.to_be_bytes()[..], &[0, 1, b'g'], &[0; 22]].concat();
        seed(&key, &[&[0; 10][..], &[2], &[0; 15], &[1; 30]].concat())
    });
    let binary = binary.chain(shares);
    let topic = r#"{"name":"t","partitions":2,"overrides":{"retention.ms":"5"}}"#;
    let texts = [
        ("topic/AAAAAAAAAAAAAAAAAAAABw", topic),
        ("producer-ids", r#"{"next":1000}"#),
        ("acl/[]", "{}"),
        ("credential/SCRAM-SHA-256/u", "{}"),
    ];
    binary.chain(texts.map(|(key, value)| seed(key.as_bytes(), value.as_bytes()))).collect()
}
