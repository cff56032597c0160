//! These tests cover decoding and encoding.

use clattering_schemas::{DecodeError, EncodeError};
use serde_json::json;

use crate::schema;

#[test]
fn decoding_gives_one_line_and_keeps_order_and_numbers() {
    let schema = schema(&json!({"type": "string"}));
    let decoded = schema.decode(b"{\r\n \"z\": [1.10, 1e999],\n \"a b\": \"x \\\" \\n y\"\n}\n");
    assert_eq!(decoded.unwrap(), r#"{"z":[1.10,1e999],"a b":"x \" \n y"}"#);
    for payload in [&b""[..], b"{", b"1 2", b"\"\xff\"", b"\"a\nb\""] {
        assert!(matches!(schema.decode(payload), Err(DecodeError::Malformed(_))), "{payload:?}");
    }
    assert_eq!(schema.decode(&[b'['; 100_000]), Err(DecodeError::TooDeep));
}

#[test]
fn encoding_validates_and_names_the_field() {
    let payment = |kind, field: &str| json!({"type": "object", "properties": {"kind": {"const": kind}, field: {"type": "string"}}});
    let order = schema(&json!({
        "type": "object",
        "required": ["id"],
        "additionalProperties": false,
        "properties": {
            "id": {"type": "number"},
            "day": {"type": "string", "format": "date"},
            "lines": {"items": {"properties": {"unit/price": {"minimum": 0}}}},
            "payment": {"oneOf": [{"type": "null"}, payment("card", "number"), payment("bank", "iban")]},
        },
    }));
    let encoded = order.encode("{ \"id\": 1.50, \"day\": \"today\" }\r\n", None).unwrap();
    assert_eq!(encoded, br#"{"id":1.50,"day":"today"}"#);
    for (value, start) in [
        (json!({}), r#"$: "id" is a required"#),
        (json!({"id": "7"}), r#"$.id: "7" is not of type "number""#),
        (json!({"id": 1, "colour": 1}), "$: Additional properties are not allowed ('colour'"),
        (
            json!({"id": 1, "lines": [{}, {"unit/price": -1}]}),
            r#"$.lines[1]["unit/price"]: -1 is less"#,
        ),
        (
            json!({"id": 1, "payment": {"kind": "bank", "iban": 5}}),
            "$.payment.iban: 5 is not of type",
        ),
    ] {
        let Err(EncodeError::Mismatch(message)) = order.encode(&value.to_string(), None) else {
            panic!("{value} was not refused");
        };
        assert!(message.starts_with(start), "{message}");
    }
    assert!(matches!(order.encode("{id: 1}", None), Err(EncodeError::NotJson(_))));
    assert!(matches!(order.encode("{}", Some("Order")), Err(EncodeError::UnknownMessage(_))));
}
