//! The names of a partition's directory and of the files in it.
//!
//! A directory's name does not say which topic owns it, since topics are deleted and created again.
//! The topic id in `partition.metadata` does, and that file is durable before the first segment exists.

use std::path::{Path, PathBuf};

use clattering_records::{Offset, TopicId};

use crate::error::During;
use crate::fs::{if_present, read_whole};
use crate::{Fs, StorageError};

/// The longest name that common file systems take.
pub(crate) const MAX_NAME_BYTES: usize = 255;

pub(super) const OWNER_FILE: &str = "partition.metadata";
pub(crate) const SEGMENT: &str = "log";
pub(crate) const INDEX: &str = "idx";
/// The extension of an empty file whose name is the log start. The file is empty so that a full
/// disk can still take it.
pub(crate) const START: &str = "start";
/// The extension of an empty file whose name is an offset below which the segments are known to be
/// synced. It is not synced itself, so after a power loss it may say less than is true, but never
/// more.
pub(crate) const SYNCED: &str = "synced";
/// The extension of a segment that compaction has written, until it replaces the original.
pub(crate) const CLEANED: &str = "cleaned";

/// The extension of a file that keeps damaged bytes.
pub(crate) const REMOVED: &str = "removed";

pub(crate) fn segment_path(dir: &Path, base: Offset) -> PathBuf {
    dir.join(format!("{:020}.{SEGMENT}", base.0))
}

pub(crate) fn cleaned_path(dir: &Path, base: Offset, generation: i64) -> PathBuf {
    segment_path(dir, base).with_extension(format!("{generation}.{CLEANED}"))
}

/// A file that is named after an offset.
pub(crate) struct OffsetFile {
    pub offset: Offset,
    pub path: PathBuf,
}

impl OffsetFile {
    pub fn is(&self, kind: &str) -> bool {
        self.path.extension().is_some_and(|extension| extension == kind)
    }
}

/// Returns the files in `dir` that are named after an offset, in order.
pub(crate) fn offset_files(fs: &dyn Fs, dir: &Path) -> Result<Vec<OffsetFile>, StorageError> {
    let parse = |name: &String| {
        let (digits, kind) = name.split_once('.')?;
        let is_ours = [SEGMENT, INDEX, START, SYNCED].contains(&kind)
            || kind
                .split_once('.')
                .is_some_and(|(number, kind)| is_number(number) && kind == CLEANED);
        let offset = Offset(digits.parse().ok()?);
        (is_ours && digits.len() == 20 && is_number(digits))
            .then(|| OffsetFile { offset, path: dir.join(name) })
    };
    let names = if_present(fs.list(dir)).during("list", dir)?.unwrap_or_default();
    let mut files: Vec<OffsetFile> = names.iter().filter_map(parse).collect();
    files.sort_unstable_by_key(|file| file.offset);
    Ok(files)
}

/// Returns the offset of the last file of a `kind`.
pub(crate) fn greatest(files: &[OffsetFile], kind: &str) -> Option<Offset> {
    files.iter().rfind(|file| file.is(kind)).map(|file| file.offset)
}

/// Renames the empty file of a `kind` from one offset to another, or makes it.
pub(crate) fn move_offset_file(
    fs: &dyn Fs,
    dir: &Path,
    kind: &str,
    from: Option<Offset>,
    to: Offset,
) -> Result<(), StorageError> {
    let path = |offset| segment_path(dir, offset).with_extension(kind);
    let new = path(to);
    let renamed =
        from.map(|from| if_present(fs.rename(&path(from), &new)).during("rename to", &new));
    if renamed.transpose()?.flatten().is_none() {
        fs.create(&new).during("create", &new)?;
    }
    Ok(())
}

/// Moves the [`SYNCED`] file from `mark` up to `end`. If that fails, the file only says less than
/// it could.
pub(crate) fn mark_synced(fs: &dyn Fs, dir: &Path, mark: &mut Option<Offset>, end: Offset) {
    if Some(end) > *mark && move_offset_file(fs, dir, SYNCED, *mark, end).is_ok() {
        *mark = Some(end);
    }
}

/// Returns the base offsets of the segments in `dir`, in order.
pub(crate) fn segments(fs: &dyn Fs, dir: &Path) -> Result<Vec<Offset>, StorageError> {
    Ok(offset_files(fs, dir)?
        .iter()
        .filter(|file| file.is(SEGMENT))
        .map(|file| file.offset)
        .collect())
}

pub(crate) fn is_partition_name(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(topic, index)| is_topic_name(topic) && is_number(index))
}

fn is_topic_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(is_name_byte)
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the value of `key` in a text of `key<separator>value` lines.
pub(crate) fn field<'a>(text: &'a str, separator: char, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
}

pub(super) fn owner_text(topic: TopicId) -> String {
    format!("version: 0\ntopic_id: {topic}")
}

/// Returns the topic that `dir` says it belongs to.
pub(crate) fn owner(fs: &dyn Fs, dir: &Path) -> Result<Option<TopicId>, StorageError> {
    let text = read_whole(fs, &dir.join(OWNER_FILE))?.unwrap_or_default();
    Ok(field(&String::from_utf8_lossy(&text), ':', "topic_id").and_then(TopicId::parse))
}

/// Works like [`owner`], but fails if the directory has segments and no owner.
pub(crate) fn checked_owner(fs: &dyn Fs, dir: &Path) -> Result<Option<TopicId>, StorageError> {
    let owner = owner(fs, dir)?;
    if owner.is_none() && !segments(fs, dir)?.is_empty() {
        return Err(StorageError::damaged(
            dir,
            format!("it has segments but no valid {OWNER_FILE}"),
        ));
    }
    Ok(owner)
}
