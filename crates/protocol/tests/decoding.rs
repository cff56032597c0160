use bytes::{BufMut, Bytes};
use clattering_protocol::messages::*;
use clattering_protocol::{DecodeError, Frame, FrameBuffer, Quoted, ServedApi, consumer, decode};

fn framed(api: ApiKey, version: i16, client_id: &[u8], body: &[u8]) -> Vec<u8> {
    let mut request = Vec::new();
    request.put_i16(api as i16);
    request.put_i16(version);
    request.put_i32(7);
    request.put_i16(client_id.len() as i16);
    request.put_slice(client_id);
    if api.request_header_version(version) >= 2 {
        request.put_u8(0);
    }
    request.put_slice(body);
    [&(request.len() as i32).to_be_bytes(), request.as_slice()].concat()
}

const APIS: &[ServedApi] = &[
    ServedApi::new(ApiKey::Produce, 3, 13),
    ServedApi::new(ApiKey::Fetch, 4, 18),
    ServedApi::new(ApiKey::Metadata, 0, 13),
];

fn first_frame(bytes: &[u8]) -> Result<Option<Frame>, DecodeError> {
    let mut buffer = FrameBuffer::new(APIS, 100 << 20);
    buffer.room().put_slice(bytes);
    buffer.next_frame()
}

fn refusal(bytes: &[u8]) -> String {
    first_frame(bytes).unwrap_err().to_string()
}

/// Returns the message as it is, and with so many bytes after its end that it must pass the guard.
fn small_and_large(message: &[u8]) -> [Bytes; 2] {
    [0, 4096].map(|padding| [message, &vec![0; padding]].concat().into())
}

#[test]
fn a_false_count_is_an_error_and_not_an_allocation() {
    for huge in small_and_large(&[0x7f, 0xff, 0xff, 0xff]) {
        assert!(decode::<MetadataRequest>(&huge, 1).is_err());
    }
    for huge_varint in small_and_large(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0]) {
        assert!(decode::<MetadataRequest>(&huge_varint, 12).is_err());
    }
    for embedded in small_and_large(&[0, 0, 0x7f, 0xff, 0xff, 0xff]) {
        assert!(consumer::subscription(&embedded).is_err());
        assert!(consumer::assignment(&embedded).is_err());
    }
}

#[test]
fn a_false_count_in_a_produce_is_refused() {
    let body = [0xff, 0xff, 0, 1, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff];
    let frame = first_frame(&framed(ApiKey::Produce, 3, b"c", &body)).unwrap().unwrap();
    assert!(matches!(frame.decode::<ProduceRequest>(), Err(DecodeError::TooManyParts)));
}

#[test]
fn large_numbers_that_are_not_counts_come_through_unchanged() {
    for body in small_and_large(&[0, 1, b'g', 0x7f, 0xff, 0xff, 0xff, 0, 0]) {
        assert_eq!(decode::<HeartbeatRequest>(&body, 0).unwrap().generation_id, i32::MAX);
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    for body in small_and_large(&[0, 0xff, 1, 0]) {
        let request: MetadataRequest = decode(&body, 12).unwrap();
        assert!(request.allow_auto_topic_creation && request.include_topic_authorized_operations);
    }
}

#[test]
fn bytes_after_the_body_are_ignored() {
    let request: MetadataRequest = decode(&Bytes::from_static(&[0, 0, 0, 0, 1, 0, 0]), 12).unwrap();
    assert_eq!(request.topics, None);
}

#[test]
fn a_subscription_newer_than_ours_is_read_as_our_newest() {
    let mut bytes = vec![0, 99, 0, 0, 0, 1, 0, 1, b't'];
    bytes.extend([0xff; 4].into_iter().chain([0; 4]).chain([0, 0, 0, 5, 0xff, 0xff, 1, 2, 3]));
    let subscription = consumer::subscription(&bytes.into()).unwrap();
    assert_eq!((subscription.topics[0].as_str(), subscription.generation_id), ("t", 5));
}

#[test]
fn requests_are_the_same_however_the_bytes_arrive() {
    let stream = [framed(ApiKey::Metadata, 1, b"a", &[0; 4]), framed(ApiKey::Fetch, 12, b"b", &[])];
    let mut buffer = FrameBuffer::new(APIS, 1024);
    let mut seen = Vec::new();
    for byte in stream.concat() {
        buffer.room().put_u8(byte);
        seen.extend(buffer.next_frame().unwrap());
    }
    let seen: Vec<_> =
        seen.iter().map(|frame| (frame.api.key, &*frame.client_id, frame.size())).collect();
    assert_eq!(
        seen,
        [(ApiKey::Metadata, "a", stream[0].len()), (ApiKey::Fetch, "b", stream[1].len())]
    );
}

#[test]
fn a_request_is_refused_by_its_first_eight_bytes() {
    assert_eq!(refusal(&[0, 0, 0, 3]), "a request of 3 bytes is impossible");
    assert_eq!(refusal(&[0xff; 4]), "a request of -1 bytes is impossible");
    assert_eq!(refusal(&[0, 0, 1, 0, 0x7f, 0, 0, 0]), "API key 32512 is not served");
    assert_eq!(refusal(&[0, 0, 1, 0, 0, 0, 0, 2]), "version 2 of Produce is not served");
    assert_eq!(
        refusal(&[1, 0, 0, 0, 0, 3, 0, 1]),
        "a Metadata request of 16777216 bytes is over the limit of 8388608"
    );
    assert!(first_frame(&[1, 0, 0, 0, 0, 0, 0, 9]).unwrap().is_none());
    assert!(refusal(b"GET / HTTP/1.1").contains("HTTP"));
    assert!(refusal(&[0x16, 3, 1, 2, 0]).contains("TLS"));
}

#[test]
fn a_client_id_that_is_not_utf8_is_read_as_kafka_reads_it() {
    let frame = first_frame(&framed(ApiKey::Metadata, 1, b"a\xff", &[])).unwrap().unwrap();
    assert_eq!(frame.client_id.as_str(), "a\u{fffd}");
}

#[test]
fn quoted_text_cannot_break_a_line_or_steer_a_terminal() {
    assert_eq!(Quoted("a\n\u{1b}[2J\"é").to_string(), r#""a\n\u{1b}[2J\"é""#);
}

#[test]
fn a_request_holds_a_bounded_number_of_items() {
    let names =
        |count: i32| [&count.to_be_bytes(), &b"\0\x01g".repeat(count as usize)[..]].concat();
    assert!(decode::<DescribeGroupsRequest>(&names(200_000).into(), 0).is_ok());
    let outcome = decode::<DescribeGroupsRequest>(&names(600_000).into(), 0);
    assert!(matches!(outcome, Err(DecodeError::TooManyParts)));
}

#[test]
fn empty_items_count_too() {
    // The varint is 1,200,001.
    let body = [&[0x81, 0x9f, 0x49][..], &[1; 1_200_000], &[0, 0]].concat();
    let outcome = decode::<DescribeGroupsRequest>(&body.into(), 5);
    assert!(matches!(outcome, Err(DecodeError::TooManyParts)));
}
