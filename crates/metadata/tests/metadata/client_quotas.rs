use clattering_metadata::QuotaKind::{ConsumerByteRate, ProducerByteRate};
use clattering_metadata::{
    AppliedQuota, Change, DecodeError, Image, alter_client_quotas, describe_client_quotas,
};
use clattering_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use clattering_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::{assert_encodes, pairs, text};

/// In `entity`, the name `*` is the default. In `rates`, an empty value removes its key.
fn entry(entity: &str, rates: &str) -> EntryData {
    let parts = pairs(entity).map(|(entity_type, name)| {
        EntityData::default()
            .with_entity_type(text(entity_type))
            .with_entity_name((name != "*").then(|| text(name)))
    });
    let ops = pairs(rates).map(|(key, value)| {
        let op = OpData::default().with_key(text(key)).with_remove(value.is_empty());
        op.with_value(value.parse().unwrap_or_default())
    });
    EntryData::default().with_entity(parts.collect()).with_ops(ops.collect())
}

/// Applies the changes as they are read back from their records, and returns the error codes.
fn alter(image: &mut Image, entries: impl IntoIterator<Item = EntryData>) -> Vec<i16> {
    let request = AlterClientQuotasRequest::default().with_entries(entries.into_iter().collect());
    let (changes, response) = alter_client_quotas(image, &request);
    assert_encodes(&response, 0..=1);
    for change in changes {
        let (key, value) = change.encode();
        assert_eq!(Change::decode(&key, value.as_deref()).unwrap(), change);
        image.apply(change);
    }
    response.entries.iter().map(|it| it.error_code).collect()
}

fn set(image: &mut Image, entity: &str, rates: &str) {
    assert_eq!(alter(image, [entry(entity, rates)]), [0], "{entity} {rates}");
}

#[test]
fn the_most_specific_of_eight_levels_applies() {
    let levels = [
        "user=u;client-id=c",
        "user=u;client-id=*",
        "user=u",
        "user=*;client-id=c",
        "user=*;client-id=*",
        "user=*",
        "client-id=c",
        "client-id=*",
    ];
    let mut image = Image::default();
    for (rate, entity) in (1..).zip(levels) {
        set(&mut image, entity, &format!("producer_byte_rate={rate}"));
    }
    let rate_of = |user, id| image.quotas().of_client(ProducerByteRate, user, id).unwrap().rate;
    let others = [rate_of("u", "x"), rate_of("u", ""), rate_of("x", "c"), rate_of("x", "x")];
    assert_eq!(others, [2.0, 2.0, 4.0, 5.0]);
    for (rate, entity) in (1..).zip(levels) {
        let expected = AppliedQuota {
            rate: f64::from(rate),
            is_per_user: entity.contains("user"),
            is_per_client_id: entity.contains("client-id"),
        };
        assert_eq!(image.quotas().of_client(ProducerByteRate, "u", "c"), Some(expected));
        set(&mut image, entity, "producer_byte_rate=");
    }
    assert!(image.quotas().is_empty());
}

#[test]
fn each_kind_has_its_own_precedence() {
    let mut image = Image::default();
    set(&mut image, "user=u", "producer_byte_rate=1");
    set(&mut image, "client-id=c", "producer_byte_rate=2;consumer_byte_rate=3");
    let rate_of = |kind, id| image.quotas().of_client(kind, "u", id).map(|it| it.rate);
    assert_eq!(rate_of(ProducerByteRate, "c"), Some(1.0));
    assert_eq!(rate_of(ConsumerByteRate, "c"), Some(3.0));
    assert_eq!(rate_of(ConsumerByteRate, "x"), None);
}

#[test]
fn an_address_matches_in_any_spelling_and_else_has_the_default() {
    let mut image = Image::default();
    let rate_of = |image: &Image, ip: &str| image.quotas().of_address(ip.parse().unwrap());
    for (ip, rate) in [("127.0.0.2", 1), ("0:0:0:0:0:0:0:1", 3), ("[::1]", 2)] {
        set(&mut image, &format!("ip={ip}"), &format!("connection_creation_rate={rate}"));
    }
    assert_eq!(rate_of(&image, "::ffff:127.0.0.2"), Some(1.0));
    assert_eq!(rate_of(&image, "::1"), Some(2.0));
    assert_eq!(rate_of(&image, "127.0.0.1"), None);
    set(&mut image, "ip=*", "connection_creation_rate=9");
    set(&mut image, "ip=[::1]", "connection_creation_rate=");
    assert_eq!(rate_of(&image, "::1"), Some(3.0));
    assert_eq!(rate_of(&image, "127.0.0.1"), Some(9.0));
}

#[test]
fn the_entities_and_their_names_are_bounded() {
    let mut image = Image::default();
    let user = |name: &str, rate: &str| {
        entry(&format!("user={name}"), &format!("request_percentage={rate}"))
    };
    assert_eq!(alter(&mut image, [user(&"n".repeat(1025), "1")]), [42]);
    let codes = alter(&mut image, (0..=20_000).map(|it| user(&it.to_string(), "1")));
    assert_eq!(codes[19_999..], [0, 44]);
    let entries = [user("0", "2"), user("a", "1"), user("1", ""), user("b", "1")];
    assert_eq!(alter(&mut image, entries), [0, 44, 0, 0]);
    let all = describe_client_quotas(&image, &DescribeClientQuotasRequest::default());
    assert_eq!(all.entries.unwrap().len(), 20_000);
}

#[test]
fn the_stored_form_of_a_quota_is_stable() {
    let entries = vec![entry("user=a;client-id=*", "request_percentage=0.1;producer_byte_rate=5")];
    let request = AlterClientQuotasRequest::default().with_entries(entries);
    let key = r#"client-quota/{"client-id":null,"user":"a"}"#;
    let value = r#"{"producer_byte_rate":"5","request_percentage":"0.1"}"#;
    let (changes, _) = alter_client_quotas(&Image::default(), &request);
    assert_eq!(changes[0].encode(), (key.into(), Some(value.into())));
    for (key, value) in [("client-quota/{}", "{}"), (key, r#"{"producer_byte_rate":"NaN"}"#)] {
        let decoded = Change::decode(key.as_bytes(), Some(value.as_bytes()));
        assert!(matches!(decoded, Err(DecodeError::Malformed { .. })), "{key} {value}");
    }
}
