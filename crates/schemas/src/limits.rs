//! These limits keep every parser and decoder within a stack of 2 MiB, and within a short time.

/// The longest text of one schema.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// The longest text of a schema together with all the schemas that it depends on.
pub const MAX_TOTAL_BYTES: usize = 8 << 20;
/// The most schemas that one schema may depend on, directly or through others.
pub const MAX_REFERENCES: usize = 500;
/// The most brackets that may be open at once in a schema or in a record's JSON.
pub const MAX_NESTING: usize = 100;
/// The longest name, namespace or symbol in an Avro schema.
pub const MAX_AVRO_NAME_BYTES: usize = 500;
/// The longest JSON that one record is decoded to.
pub const MAX_DECODED_BYTES: usize = 16 << 20;

/// Tells whether a JSON text has more than `MAX_NESTING` brackets open at once.
pub(crate) fn json_is_too_deep(text: &str) -> bool {
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => _ = bytes.next(),
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            return true;
        }
    }
    false
}
