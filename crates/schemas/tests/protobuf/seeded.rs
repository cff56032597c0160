//! These tests generate records and damage schemas and records. A failure names its seed.

use base64::prelude::{BASE64_STANDARD, Engine};
use clattering_schemas::compare;
use fastrand::Rng;
use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, Value};

use crate::records::{ITEM, ORDER};
use crate::{PROTO2, PROTO3, descriptor, parse, try_parse};

fn random_message(rng: &mut Rng, descriptor: &MessageDescriptor, depth: u32) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let kind = field.kind();
        let is_skipped = kind
            .as_message()
            .is_some_and(|inner| depth == 0 || inner.package_name() == "google.protobuf");
        if is_skipped || rng.bool() {
            continue;
        }
        let count = 0..rng.usize(..4);
        let value = match &kind {
            Kind::Message(entry) if field.is_map() => {
                let kinds =
                    [entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind()];
                let entries =
                    count.map(|_| kinds.each_ref().map(|kind| random_value(rng, kind, depth)));
                Value::Map(
                    entries.map(|[key, value]| (key.into_map_key().unwrap(), value)).collect(),
                )
            }
            _ if field.is_list() => {
                Value::List(count.map(|_| random_value(rng, &kind, depth)).collect())
            }
            _ => random_value(rng, &kind, depth),
        };
        message.set_field(&field, value);
    }
    message
}

fn random_value(rng: &mut Rng, kind: &Kind, depth: u32) -> Value {
    let number = rng.i64(..) >> rng.u32(..64);
    match kind {
        Kind::Double => Value::F64(number as f64 / 8.0),
        Kind::Float => Value::F32(f32::from(number as i8) / 8.0),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(number as i32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(number),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(number as u32),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(number as u64),
        Kind::Bool => Value::Bool(rng.bool()),
        Kind::String => Value::String((0..rng.usize(..4)).map(|_| rng.char(..'\u{200}')).collect()),
        Kind::Bytes => Value::Bytes((0..rng.usize(..4)).map(|_| rng.u8(..)).collect()),
        Kind::Enum(_) => Value::EnumNumber(rng.i32(-1..4)),
        Kind::Message(inner) => Value::Message(random_message(rng, inner, depth - 1)),
    }
}

#[test]
fn records_decode_as_prost_reflect_decodes_them_and_encode_back() {
    let schema = parse(PROTO3);
    let mut file = descriptor(&schema);
    file.dependency.retain(|name| name.starts_with("google/"));
    let mut pool = DescriptorPool::global();
    pool.add_file_descriptor_proto(file).unwrap();
    let order = pool.get_message_by_name("shop.v1.Order").unwrap();
    let value = |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap();
    for seed in 0..500 {
        let message = random_message(&mut Rng::with_seed(seed), &order, 3);
        let json = schema.decode(&[vec![0], message.encode_to_vec()].concat()).unwrap();
        assert_eq!(value(&json), value(&serde_json::to_string(&message).unwrap()), "seed {seed}");
        let again = schema.decode(&schema.encode(&json, None).unwrap()).unwrap();
        assert_eq!(value(&again), value(&json), "seed {seed}");
    }
}

fn damaged(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..bytes.len());
        bytes[at] = if rng.bool() {
            bytes[at] ^ 1 << rng.u32(..8)
        } else {
            bytes[rng.usize(..bytes.len())]
        };
    }
    bytes
}

#[test]
fn a_damaged_schema_is_refused_or_has_a_stable_text() {
    let mut accepted = 0;
    for text in [PROTO2, PROTO3] {
        let valid = parse(text);
        let encoded = BASE64_STANDARD.decode(valid.formatted("serialized")).unwrap();
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let source = match seed % 2 {
                0 => String::from_utf8_lossy(&damaged(rng, text.as_bytes())).into_owned(),
                _ => BASE64_STANDARD.encode(damaged(rng, &encoded)),
            };
            let Ok(schema) = try_parse(&source, &[]) else { continue };
            accepted += 1;
            assert_eq!(parse(schema.text()).text(), schema.text(), "seed {seed}");
            let serialized = schema.formatted("serialized");
            assert_eq!(
                descriptor(&parse(&serialized)).message_type.len(),
                descriptor(&schema).message_type.len(),
                "seed {seed}"
            );
            assert_eq!(parse(&schema.normalized()).check_reads(&schema), [], "seed {seed}");
            let is_unexplained =
                compare(&valid, &schema).is_empty() && !schema.check_reads(&valid).is_empty();
            assert!(!is_unexplained, "seed {seed}");
        }
    }
    assert!(accepted > 10, "only {accepted} damaged schemas were valid");
}

#[test]
fn a_damaged_record_is_refused_or_gives_json() {
    for (text, json) in [(PROTO3, ORDER), (PROTO2, ITEM)] {
        let schema = parse(text);
        let payload = schema.encode(json, None).unwrap();
        for seed in 0..2_000 {
            let rng = &mut Rng::with_seed(seed);
            let json = String::from_utf8_lossy(&damaged(rng, json.as_bytes())).into_owned();
            for payload in schema.encode(&json, None).into_iter().chain([damaged(rng, &payload)]) {
                if let Ok(json) = schema.decode(&payload) {
                    assert!(
                        serde_json::from_str::<serde_json::Value>(&json).is_ok(),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
