//! A record's payload begins with message indexes, which say which message of the schema it holds.
//! They are a count and then a position for each level of nesting, all as zigzag varints. A count
//! of 0 stands for the first message.

use prost_reflect::prost::encoding::encode_varint;
use prost_reflect::{FileDescriptor, MessageDescriptor};

use super::validate::MAX_MESSAGE_DEPTH;
use super::wire;
use crate::error::DecodeError;

/// Takes the indexes from the front of `payload`, and returns the message that they name.
pub(super) fn read(
    file: &FileDescriptor,
    payload: &mut &[u8],
) -> Result<MessageDescriptor, DecodeError> {
    let invalid = || DecodeError::Malformed("it does not begin with message indexes".to_owned());
    let mut next = || {
        let number = wire::varint(payload).ok().map(wire::zigzag);
        number.and_then(|number| usize::try_from(number).ok()).ok_or_else(invalid)
    };
    let indexes = match next()? {
        0 => vec![0],
        count if count > MAX_MESSAGE_DEPTH => return Err(invalid()),
        count => (0..count).map(|_| next()).collect::<Result<_, _>>()?,
    };
    let mut message = file.messages().nth(indexes[0]);
    for &index in &indexes[1..] {
        message = message.and_then(|parent| child(&parent, index));
    }
    message.ok_or_else(|| {
        DecodeError::Malformed(format!("the schema has no message at the indexes {indexes:?}"))
    })
}

/// The Python and Go serializers count the entries of maps as messages, and the JavaScript one does
/// not. No record is a map's entry, so an index that names one was counted without them.
fn child(parent: &MessageDescriptor, index: usize) -> Option<MessageDescriptor> {
    match parent.child_messages().nth(index)? {
        entry if entry.is_map_entry() => {
            parent.child_messages().filter(|child| !child.is_map_entry()).nth(index)
        }
        message => Some(message),
    }
}

pub(super) fn of(message: &MessageDescriptor) -> Vec<u8> {
    // A descriptor's path has a field number and a position for each level.
    let indexes: Vec<_> = message.path().iter().skip(1).step_by(2).copied().collect();
    if indexes == [0] {
        return vec![0];
    }
    let mut bytes = Vec::new();
    encode_varint(2 * indexes.len() as u64, &mut bytes);
    for index in indexes {
        encode_varint(2 * u64::from(index.cast_unsigned()), &mut bytes);
    }
    bytes
}
