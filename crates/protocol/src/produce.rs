//! Proves a Produce request's counts true before it is decoded.
//!
//! These requests are too large for the general guard, which bounds memory by a multiple of the
//! request's size.

use crate::DecodeError;
use crate::scan::Scanner;

pub(crate) fn walk(body: &[u8], version: i16) -> Result<(), DecodeError> {
    let flexible = version >= 9;
    let mut scanner = Scanner::new(body);
    let _transactional_id = scanner.string(flexible)?;
    let _acks = scanner.i16()?;
    let _timeout_ms = scanner.i32()?;
    for _ in 0..scanner.array_length(flexible)? {
        let _topic = if version >= 13 { scanner.take(16)? } else { scanner.string(flexible)? };
        for _ in 0..scanner.array_length(flexible)? {
            let _index = scanner.i32()?;
            let _records = scanner.bytes(flexible)?;
            scanner.tagged_fields(flexible)?;
        }
        scanner.tagged_fields(flexible)?;
    }
    scanner.tagged_fields(flexible)
}
