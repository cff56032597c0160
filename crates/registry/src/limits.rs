//! These limits bound the registry's memory. `clattering_schemas::limits` has those of one schema.

/// The longest body of a request. It leaves room for the escapes in the longest schema.
pub const MAX_BODY_BYTES: usize = 4 << 20;
/// The longest name of a subject, with its context.
pub const MAX_SUBJECT_BYTES: usize = 512;
/// The longest JSON of one config, and of one schema's metadata and rule set together.
pub const MAX_METADATA_BYTES: usize = 64 << 10;
/// The most versions of one subject. Soft-deleted versions count, here and below.
pub const MAX_VERSIONS_OF_SUBJECT: usize = 10_000;
/// The most versions, configs and modes in all.
pub const MAX_ENTRIES: usize = 200_000;
/// The most bytes of all versions and configs.
pub const MAX_STORED_BYTES: usize = 256 << 20;
/// The most contexts that have ever had a schema.
pub const MAX_CONTEXTS: usize = 10_000;
/// The most bytes of schemas in one reply of `GET /schemas`.
pub const MAX_LISTED_BYTES: usize = 16 << 20;
