//! Encodes a Fetch or ShareFetch response in pieces, so that the records can be sent between the pieces without a
//! copy.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{FetchResponse, ShareFetchResponse};
use kafka_protocol::protocol::Encodable;

use crate::{EncodeError, encode_response};

const FIRST_FLEXIBLE_VERSION: i16 = 12;

/// Returns the bytes before each set of records that is left out, and then the bytes after the last
/// set.
///
/// `left_out` has the size of those records, or 0, for each partition in order. Such a partition
/// must have empty records and no tagged field. Neither the response nor a topic may have a tagged
/// field.
pub fn encode_fetch_response(
    correlation_id: i32,
    version: i16,
    response: &FetchResponse,
    left_out: &[usize],
    max_bytes: usize,
) -> Result<Vec<Bytes>, EncodeError> {
    let whole = encode_response(correlation_id, version, response, max_bytes)?;
    let is_flexible = version >= FIRST_FLEXIBLE_VERSION;
    // These are the sizes of the tagged-field count that ends each part, and of the length prefix
    // of empty records.
    let (ending, old_length) = if is_flexible { (1, 1) } else { (0, 4) };
    let (mut end, mut sizes, mut cuts) = (whole.len() - ending, left_out.iter().rev(), Vec::new());
    for topic in response.responses.iter().rev() {
        let mut partition_end = end - ending;
        for (partition, &size) in topic.partitions.iter().rev().zip(sizes.by_ref()) {
            cuts.extend((size > 0).then(|| (partition_end - ending - old_length, size)));
            partition_end -= partition.compute_size(version).map_err(EncodeError::new)?;
        }
        end -= topic.compute_size(version).map_err(EncodeError::new)?;
    }
    splice(&whole, cuts, is_flexible, max_bytes)
}

/// Does for a ShareFetch response what [`encode_fetch_response`] does for a Fetch response.
pub fn encode_share_fetch_response(
    correlation_id: i32,
    version: i16,
    response: &ShareFetchResponse,
    left_out: &[usize],
    max_bytes: usize,
) -> Result<Vec<Bytes>, EncodeError> {
    let whole = encode_response(correlation_id, version, response, max_bytes)?;
    // Each part ends with one byte that counts its tagged fields, and empty records take one byte.
    let mut end = whole.len() - 1 - array_size(&response.node_endpoints, version)?;
    let (mut sizes, mut cuts) = (left_out.iter().rev(), Vec::new());
    for topic in response.responses.iter().rev() {
        let mut partition_end = end - 1;
        for (partition, &size) in topic.partitions.iter().rev().zip(sizes.by_ref()) {
            let after_records = array_size(&partition.acquired_records, version)? + 1;
            cuts.extend((size > 0).then(|| (partition_end - after_records - 1, size)));
            partition_end -= partition.compute_size(version).map_err(EncodeError::new)?;
        }
        end -= topic.compute_size(version).map_err(EncodeError::new)?;
    }
    splice(&whole, cuts, true, max_bytes)
}

/// Returns the size of an array in a flexible version.
fn array_size(items: &[impl Encodable], version: i16) -> Result<usize, EncodeError> {
    let count_size = (items.len() + 1).ilog2() as usize / 7 + 1;
    let sizes = items.iter().map(|item| item.compute_size(version).map_err(EncodeError::new));
    Ok(count_size + sizes.sum::<Result<usize, _>>()?)
}

/// Each cut is the position of empty records in `whole`, and their real size. The last comes first.
fn splice(
    whole: &[u8],
    cuts: Vec<(usize, usize)>,
    is_flexible: bool,
    max_bytes: usize,
) -> Result<Vec<Bytes>, EncodeError> {
    let old_length = if is_flexible { 1 } else { 4 };
    let left_out = cuts.iter().map(|(_, size)| size).sum::<usize>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (cut, size) in cuts.into_iter().rev() {
        let mut piece = BytesMut::with_capacity(cut - start + 5);
        piece.put_slice(&whole[start..cut]);
        if is_flexible {
            put_varint(&mut piece, size + 1)
        } else {
            piece.put_u32(size as u32)
        }
        pieces.push(piece);
        start = cut + old_length;
    }
    pieces.push(whole[start..].into());
    let size = pieces.iter().map(BytesMut::len).sum::<usize>() + left_out - 4;
    let prefix = i32::try_from(size).ok().filter(|_| size <= max_bytes);
    let too_large =
        || EncodeError::new(format!("its {size} bytes are over the limit of {max_bytes}"));
    pieces[0][..4].copy_from_slice(&prefix.ok_or_else(too_large)?.to_be_bytes());
    Ok(pieces.into_iter().map(BytesMut::freeze).collect())
}

fn put_varint(out: &mut BytesMut, mut number: usize) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};

    use super::*;

    #[test]
    fn the_pieces_and_the_records_add_up_to_the_plain_encoding_at_every_version() {
        let sizes = [1, 0, 127, 200_000, 3, 0];
        let response = |is_whole: bool| {
            let topics = sizes.chunks(2).map(|sizes| {
                let partitions = sizes.iter().map(|&size| {
                    let records = vec![7; if is_whole || size == 3 { size } else { 0 }];
                    PartitionData::default().with_records(Some(records.into()))
                });
                FetchableTopicResponse::default().with_partitions(partitions.collect())
            });
            FetchResponse::default().with_responses(topics.collect())
        };
        let left_out = sizes.map(|size| if size == 3 { 0 } else { size });
        for version in 4..=18 {
            let pieces =
                encode_fetch_response(1, version, &response(false), &left_out, 1 << 20).unwrap();
            let records = left_out.iter().filter(|size| **size > 0).chain(&[0]);
            let joined = pieces
                .iter()
                .zip(records)
                .flat_map(|(piece, &size)| [piece.to_vec(), vec![7; size]]);
            assert!(
                joined.flatten().eq(encode_response(1, version, &response(true), 1 << 20).unwrap())
            );
        }
    }
}
