//! This module splits an encoded message into its fields, without copying or descending into them.

use prost_reflect::prost::encoding::{WireType, decode_key, decode_varint};

use crate::error::DecodeError;
use crate::limits::MAX_NESTING;

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(super) struct WireField<'a> {
    pub(super) number: u32,
    pub(super) wire_type: WireType,
    /// The value, without its length or its end-of-group tag.
    pub(super) bytes: &'a [u8],
}

fn malformed(cause: impl ToString) -> DecodeError {
    DecodeError::Malformed(cause.to_string())
}

pub(super) fn varint(input: &mut &[u8]) -> Result<u64, DecodeError> {
    decode_varint(input).map_err(|_| malformed("a number is cut short, or is too long"))
}

pub(super) fn zigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

/// Takes the next field from the front of `input`.
pub(super) fn field<'a>(input: &mut &'a [u8]) -> Result<WireField<'a>, DecodeError> {
    let (number, wire_type) = decode_key(input).map_err(malformed)?;
    let bytes = match wire_type {
        WireType::StartGroup => group(number, input)?,
        _ => value(wire_type, input)?,
    };
    Ok(WireField { number, wire_type, bytes })
}

/// Takes a value that is not a group from the front of `input`.
pub(super) fn value<'a>(
    wire_type: WireType,
    input: &mut &'a [u8],
) -> Result<&'a [u8], DecodeError> {
    let length = match wire_type {
        WireType::Varint => {
            let mut rest = *input;
            varint(&mut rest)?;
            input.len() - rest.len()
        }
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => usize::try_from(varint(input)?).unwrap_or(usize::MAX),
        WireType::StartGroup | WireType::EndGroup => {
            return Err(malformed("a group ends that never began"));
        }
    };
    input.split_off(..length).ok_or_else(|| malformed("a field is cut short"))
}

fn group<'a>(number: u32, input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let start = *input;
    let mut open = vec![number];
    loop {
        let length = start.len() - input.len();
        match decode_key(input).map_err(malformed)? {
            (_, WireType::StartGroup) if open.len() >= MAX_NESTING => {
                return Err(DecodeError::TooDeep);
            }
            (inner, WireType::StartGroup) => open.push(inner),
            (inner, WireType::EndGroup) if open.last() == Some(&inner) => _ = open.pop(),
            (_, wire_type) => _ = value(wire_type, input)?,
        }
        if open.is_empty() {
            return Ok(&start[..length]);
        }
    }
}
