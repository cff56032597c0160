//! These tests cover the conversion of records to and from JSON.

use clattering_schemas::{DecodeError, EncodeError, Frame, SchemaId};
use serde_json::{Value, json};

use crate::generator::{Generator, write_long};
use crate::{holding, order, parse};

fn logical(base: &str, name: &str) -> Value {
    json!({"type": base, "logicalType": name, "precision": 6, "scale": 2})
}

fn event(name: &str) -> Value {
    json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "int"}]})
}

#[test]
fn values_have_the_bytes_of_the_specification() {
    let cases: [(Value, &str, &[u8]); 14] = [
        (json!("long"), "-65", &[0x81, 1]),
        (json!("float"), "0.1", &[0xcd, 0xcc, 0xcc, 0x3d]),
        (json!("double"), r#""-Infinity""#, &[0, 0, 0, 0, 0, 0, 0xf0, 0xff]),
        (json!("bytes"), r#""a\u009Bÿ""#, &[b'a', 0x9b, 0xff]),
        (holding(json!("bytes")), r#"{"f":"a"}"#, &[2, b'a']),
        (json!({"type": "map", "values": "boolean"}), r#"{"é":true}"#, &[2, 4, 0xc3, 0xa9, 1, 0]),
        (json!(["null", "double", "long"]), "1", &[4, 2]),
        (json!(["float", "double"]), "1e300", &[2, 0x9c, 0x75, 0, 0x88, 0x3c, 0xe4, 0x37, 0x7e]),
        (json!([event("a.Made"), event("a.Gone")]), r#"{"a.Gone":{"id":1}}"#, &[2, 2]),
        (logical("int", "date"), r#""1969-12-31""#, &[1]),
        (logical("int", "date"), "2147483647", &[0xfe, 0xff, 0xff, 0xff, 0x0f]),
        (logical("long", "time-micros"), r#""00:00:00.000002""#, &[4]),
        (logical("long", "timestamp-millis"), r#""1970-01-01T00:00:00.003Z""#, &[6]),
        (holding(logical("bytes", "decimal")), r#"{"f":"-1.29"}"#, &[4, 0xff, 0x7f]),
    ];
    for (schema, json, bytes) in cases {
        let schema = parse(schema);
        assert_eq!(schema.decode(bytes).unwrap(), json);
        assert_eq!(schema.encode(json, None).unwrap(), bytes, "{json}");
    }
}

#[test]
fn a_block_may_give_its_size() {
    let schema = parse(json!({"type": "array", "items": "int"}));
    assert_eq!(schema.decode(&[3, 4, 2, 4, 2, 6, 0]).unwrap(), "[1,2,3]");
}

#[test]
fn the_encoder_takes_other_spellings_and_fills_in_defaults() {
    let schema = parse(order(json!([
        {"name": "note", "type": ["null", "string"], "default": null},
        {"name": "at", "type": ["null", logical("long", "timestamp-millis")], "default": null},
        {"name": "price", "type": logical("bytes", "decimal"), "default": "\u{1}"},
    ])));
    for (given, printed) in [
        ("{}", r#"{"note":null,"at":null,"price":"0.01"}"#),
        (
            r#"{"price": 19.9, "at": {"long": 1000}, "note": {"string": "x"}}"#,
            r#"{"note":"x","at":"1970-01-01T00:00:01Z","price":"19.90"}"#,
        ),
        (
            r#"{"price": 3, "at": "2024-05-01T14:00:00+02:00"}"#,
            r#"{"note":null,"at":"2024-05-01T12:00:00Z","price":"3.00"}"#,
        ),
    ] {
        assert_eq!(schema.decode(&schema.encode(given, None).unwrap()).unwrap(), printed);
    }
}

#[test]
fn a_value_that_does_not_fit_is_refused_at_its_field() {
    let events = json!({"type": "array", "items": ["null", event("Made")]});
    for (field, value, expected) in [
        (json!("int"), json!(1_i64 << 31), "Order.f: expected int, but found 2147483648"),
        (json!("float"), json!(1e300), "Order.f: expected float"),
        (json!(["null", "int"]), json!("x"), "Order.f: expected null or int, but found \"x\""),
        (events.clone(), json!([null, {"id": 1.5}]), "Order.f[1].id: expected int"),
        (events.clone(), json!([{}]), "Order.f[0].id: it is missing, and has no default"),
        (events, json!([{"di": 1}]), "Order.f[0]: there is no field \"di\""),
        (json!([event("Made"), event("Gone")]), json!({"id": 1}), "Order.f: name the union's"),
        (logical("bytes", "decimal"), json!("1.234"), "Order.f: expected a decimal"),
        (logical("bytes", "decimal"), json!(10_000), "Order.f: expected a decimal"),
        (logical("int", "date"), json!("2024-05-01T01:00:00"), "Order.f: expected a date"),
        (json!("bytes"), json!("€"), "Order.f: expected a string of characters from"),
    ] {
        let error = parse(holding(field)).encode(&json!({"f": value}).to_string(), None);
        assert!(
            matches!(&error, Err(EncodeError::Mismatch(m)) if m.starts_with(expected)),
            "{error:?}"
        );
    }
}

#[test]
fn lengths_and_counts_in_a_record_are_not_trusted() {
    let mut huge = Vec::new();
    write_long(&mut huge, i64::MAX);
    let malformed = |schema: Value, bytes: &[u8]| match parse(schema).decode(bytes) {
        Err(DecodeError::Malformed(message)) => message,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        malformed(holding(json!("string")), &huge),
        "Order.f: the bytes end before the value does"
    );
    assert_eq!(malformed(json!("string"), &[1]), "string: -1 is not a length");
    assert_eq!(malformed(json!(["null"]), &[2]), "union: there is no branch number 1");
    assert_eq!(malformed(json!("long"), &[0xff; 11]), "long: a number has more than 10 bytes");
    assert_eq!(malformed(json!("int"), &[0, 0, 0]), "int: 2 bytes are left after the value");

    let takes_no_bytes = order(json!([{"name": "f".repeat(400), "type": "null"}]));
    let array = parse(json!({"type": "array", "items": takes_no_bytes}));
    assert_eq!(array.decode(&huge), Err(DecodeError::TooLarge));
}

#[test]
fn recursion_is_limited() {
    let list = parse(holding(json!(["null", "Order"])));
    let links = |count: usize| [vec![2; count - 1], vec![0]].concat();
    assert_eq!(list.encode(&list.decode(&links(100)).unwrap(), None).unwrap(), links(100));
    assert_eq!(list.decode(&links(101)), Err(DecodeError::TooDeep));

    let endless = parse(order(json!([{"name": "f", "type": "Order", "default": {}}])));
    assert_eq!(endless.decode(&[]), Err(DecodeError::TooDeep));
    assert_eq!(endless.encode("{}", None), Err(EncodeError::TooDeep));
}

#[test]
fn a_value_that_fits_unions_in_many_ways_takes_bounded_work() {
    let schema = parse(holding(json!(["Order", {"type": "map", "values": ["Order", {
        "type": "map", "values": "Order"
    }]}])));
    let json = format!("{}1{}", r#"{"f":"#.repeat(90), "}".repeat(90));
    let error = schema.encode(&json, None).unwrap_err().to_string();
    assert!(error.ends_with("take too much work to encode"), "{error}");
}

#[test]
fn generated_values_survive_a_round_trip_and_damaged_ones_do_no_harm() {
    for seed in 0..400 {
        let mut generator = Generator::new(seed);
        let definition = json!({"type": "array", "items": generator.root()});
        let schema = parse(&definition);
        for _ in 0..3 {
            let mut bytes = Vec::new();
            generator.value(&definition, &mut bytes, 0);
            let json = schema.decode(&bytes).unwrap();
            let encoded = schema.encode(&json, None).unwrap_or_else(|e| panic!("seed {seed}: {e}"));
            assert_eq!(schema.decode(&encoded).unwrap(), json, "seed {seed}");
            // A string can fit several branches of a union, so only the JSON is then certain.
            let has_union = |key| schema.text().contains(&format!("\"{key}\":["));
            if !["type", "items", "values"].into_iter().any(has_union) {
                assert_eq!(encoded, bytes, "seed {seed}");
            }

            let place = generator.rng.usize(..bytes.len());
            bytes[place] = generator.rng.u8(..128);
            if let Ok(json) = schema.decode(&bytes) {
                serde_json::from_str::<Value>(&json).unwrap();
            }
        }
    }
}

#[test]
fn a_frame_names_its_schema_by_id_or_by_guid() {
    let by_id = Frame { schema: SchemaId::Id(258), payload: b"x" };
    assert_eq!(by_id.to_bytes(), [0, 0, 0, 1, 2, b'x']);
    for frame in [by_id, Frame { schema: SchemaId::Guid([7; 16]), payload: b"" }] {
        assert_eq!(Frame::parse(&frame.to_bytes()), Ok(frame));
    }
    for bytes in [&b""[..], &[0, 0, 0, 1], &[1; 16], b"{\"plain\": \"JSON text\"}"] {
        assert_eq!(Frame::parse(bytes), Err(DecodeError::NoSchemaId));
    }
}
