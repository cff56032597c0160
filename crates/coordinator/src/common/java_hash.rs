//! Kafka derives some choices from Java's `String.hashCode`, so this module computes the same hash.

/// Returns the partition of `__consumer_offsets`, out of `partitions`, that holds a group.
pub fn partition_for(group_id: &str, partitions: i32) -> i32 {
    hash_code(group_id).checked_abs().unwrap_or(0) % partitions.max(1)
}

/// Returns the position of `key` in the iteration order of a small Java `HashMap`.
pub(crate) fn hash_map_position(key: &str) -> u32 {
    let hash = hash_code(key).cast_unsigned();
    (hash ^ (hash >> 16)) % 16
}

fn hash_code(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
