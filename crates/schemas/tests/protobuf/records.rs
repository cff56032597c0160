//! Records are converted to and from Protobuf's canonical JSON.

use clattering_schemas::{DecodeError, EncodeError};
use prost_reflect::prost::encoding::encode_varint;

use crate::{PROTO2, PROTO3, parse, proto3};

pub(crate) const ORDER: &str = concat!(
    r#"{"orderId":"-7","mail":"a\"ü","priority":0,"lines":[{"sku":"x","sizes":[-1,2]},{}],"#,
    r#""bySku":{"a":{},"b":{"sku":"b"}},"states":{"-1":"LOST","2":"NEW"},"#,
    r#""at":"2026-01-02T03:04:05.500Z","took":"-1.500s","extra":{"a":[1.5,null,{}],"b":"c"},"#,
    r#""detail":{"@type":"type.googleapis.com/shop.v1.Order.Note","text":"hi"},"limit":"0","#,
    r#""mask":"orderId,lines","scalars":{"a":"NaN","b":0.1,"l":"AP8=","m":["PAID",9]},"cash":false}"#
);
pub(crate) const ITEM: &str =
    r#"{"name":"","part":[{"id":1},{"id":2}],"codes":[1],"pick":{"on":true},"[old.label]":"x"}"#;

#[test]
fn json_survives_encoding() {
    for (text, json) in [(PROTO3, ORDER), (PROTO2, ITEM)] {
        let schema = parse(text);
        assert_eq!(schema.decode(&schema.encode(json, None).unwrap()).unwrap(), json);
    }
}

#[test]
fn indexes_name_the_message() {
    let schema = parse(PROTO3);
    for (message, json, payload) in [
        (None, r#"{"orderId":"150"}"#, &[0, 0x08, 0x96, 0x01][..]),
        (Some("shop.v1.Scalars"), r#"{"c":1}"#, &[2, 2, 0x18, 1]),
        (Some("Order.Note"), r#"{"text":"a"}"#, &[4, 0, 6, 0x0a, 1, b'a']),
    ] {
        assert_eq!(schema.encode(json, message).unwrap(), payload);
        assert_eq!(schema.decode(payload).unwrap(), json);
    }
    // The JavaScript serializer does not count the entries of the two maps before `Note`.
    assert_eq!(schema.decode(&[4, 0, 2, 0x0a, 1, b'a']).unwrap(), r#"{"text":"a"}"#);
}

#[test]
fn later_fields_replace_or_extend_earlier_ones() {
    let schema = parse(PROTO3);
    let first = schema.encode(r#"{"order_id":1,"card":"x","scalars":{"c":1}}"#, None).unwrap();
    let second = schema.encode(r#"{"order_id":2,"cash":true,"scalars":{"d":2}}"#, None).unwrap();
    let unknown_field = [0xf8, 0x07, 1];
    assert_eq!(
        schema.decode(&[&first, &second[1..], &unknown_field].concat()).unwrap(),
        r#"{"orderId":"2","scalars":{"c":1,"d":2},"cash":true}"#
    );
}

#[test]
fn an_any_of_an_unknown_type_shows_its_bytes() {
    let payload = [0, 0x52, 8, 0x0a, 3, b'a', b'/', b'B', 0x12, 1, 0xff];
    assert_eq!(
        parse(PROTO3).decode(&payload).unwrap(),
        r#"{"detail":{"@type":"a/B","value":"/w=="}}"#
    );
}

#[test]
fn what_does_not_fit_is_refused() {
    let schema = parse(PROTO3);
    for (payload, cause) in [
        (&[][..], "does not begin with message indexes"),
        (&[2, 1], "does not begin with message indexes"),
        (&[2, 18], "no message at the indexes [9]"),
        (&[0, 0x12, 9, b'a'], "a field is cut short"),
        (&[0, 0x12, 1, 0xff], "shop.v1.Order.email is not UTF-8"),
        (&[0, 0x10, 1], "shop.v1.Order.email is encoded as another type"),
    ] {
        let error = schema.decode(payload).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(matches!(schema.encode("{} x", None), Err(EncodeError::NotJson(_))));
    assert!(matches!(schema.encode("{}", Some("Nope")), Err(EncodeError::UnknownMessage(_))));
    assert!(schema.encode(r#"{"nope":1}"#, None).unwrap_err().to_string().contains("nope"));
    let error = parse(PROTO2).encode(r#"{"name":"","part":[{}]}"#, None).unwrap_err();
    assert!(error.to_string().contains("required field old.Item.Part.id is missing"), "{error}");
}

fn length_delimited(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![tag];
    encode_varint(bytes.len() as u64, &mut field);
    [&field, bytes].concat()
}

#[test]
fn records_are_bounded() {
    let schema = parse(PROTO3);
    let decode = |bytes: &[u8]| schema.decode(&[&[0], bytes].concat());
    let deepest = r#"{"parent":"#.repeat(99) + "{}" + &"}".repeat(99);
    let payload = schema.encode(&deepest, None).unwrap();
    assert_eq!(schema.decode(&payload).unwrap(), deepest);
    assert_eq!(decode(&length_delimited(0x72, &payload[1..])), Err(DecodeError::TooDeep));
    assert_eq!(decode(&[0x7b; 10_000]), Err(DecodeError::TooDeep));

    let url = length_delimited(0x0a, b"/google.protobuf.Any");
    let any =
        (0..500).fold(Vec::new(), |inner, _| [&url[..], &length_delimited(0x12, &inner)].concat());
    assert_eq!(decode(&length_delimited(0x52, &any)), Err(DecodeError::TooDeep));

    let name = "A".repeat(400);
    let wordy =
        parse(&proto3(&format!("message M {{ repeated E e = 1; }} enum E {{ {name} = 0; }}")));
    let payload = [&[0], &length_delimited(0x0a, &[0; 50_000])[..]].concat();
    assert_eq!(wordy.decode(&payload), Err(DecodeError::TooLarge));
}

#[test]
fn the_deepest_json_fits_the_stack() {
    let schema = parse(PROTO3);
    let structs = r#"{"extra":"#.repeat(99) + "{}" + &"}".repeat(99);
    let anys = r#"{"@type":"/shop.v1.Order","detail":"#.repeat(98)
        + r#"{"@type":"/shop.v1.Order"}"#
        + &"}".repeat(98);
    assert!(schema.encode(&format!(r#"{{"detail":{anys}}}"#), None).is_ok());
    // Each level of a `Struct` is three messages, which is more than a consumer would decode.
    assert!(schema.encode(&structs, None).unwrap_err().to_string().contains("recursion limit"));
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let schema = parse(PROTO3);
    for (json, cause) in [
        (r#"{"mail":"a:{","lines":[{},{"sku":5}]}"#, "schema: lines.sku: invalid type"),
        ("{\"scalars\": {\"c\": 1},\n \"cash\": \"yes\"}", "schema: cash: invalid type"),
        (r#"{"scalars":{"c":1.5}}"#, "schema: scalars.c: "),
        (r#"{"at":"noon"}"#, "schema: at: "),
        (r#"{"cash":true,"nope":1}"#, "schema: unrecognized field name 'nope'"),
    ] {
        let error = schema.encode(json, None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
