//! Verifies a data directory that no broker is using, and repairs it if asked to.

mod repair;
mod verify_segment;

use std::ops::Range;
use std::path::{Path, PathBuf};

use clattering_records::Offset;

use self::verify_segment::{SegmentReport, verify_segment};
use crate::data_dir::layout::{self, segment_path};
use crate::error::During;
use crate::group_commit;
use crate::recovery::{DirectoryListing, ends_early};
use crate::{DataDir, Fs, StorageError};

#[derive(Debug, Default)]
pub struct Report {
    pub partitions: usize,
    pub batches: u64,
    pub bytes: u64,
    pub findings: Vec<Finding>,
}

#[derive(Debug)]
pub struct Finding {
    pub what: String,
    pub remedy: Remedy,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Remedy {
    /// A crash caused the finding, and the next start deals with it.
    NextStart,
    NeedsRepair,
    /// The damage was repaired. The path names the file that keeps the removed bytes, if there were
    /// any.
    Repaired(Option<PathBuf>),
    /// No repair can fix the damage.
    None,
}

/// Reads every batch. It changes files only if `repairs` is set. This call blocks.
pub fn check(data_dir: &DataDir, repairs: bool) -> Result<Report, StorageError> {
    let (fs, root) = (&*data_dir.fs, data_dir.path());
    let mut names = fs.list(root).during("list", root)?;
    names.sort_unstable();
    let mut report = Report::default();
    for damage in group_commit::unreadable_parts(fs, root, &names)? {
        let remedy = if repairs { Remedy::Repaired(None) } else { Remedy::NeedsRepair };
        report.findings.push(Finding { what: damage.to_string(), remedy });
    }
    if repairs {
        group_commit::replay(fs, root, &names)?.into_values().next().map_or(Ok(()), Err)?;
    }
    for name in names.iter().filter(|name| layout::is_partition_name(name)) {
        report.partitions += 1;
        let dir = root.join(name);
        if let Err(failure) = check_partition(fs, &dir, repairs, &mut report) {
            report.findings.push(Finding { what: failure.to_string(), remedy: Remedy::None });
        }
    }
    Ok(report)
}

fn check_partition(
    fs: &dyn Fs,
    dir: &Path,
    repairs: bool,
    report: &mut Report,
) -> Result<(), StorageError> {
    let suspicion = match group_commit::check_not_suspect(fs, dir) {
        Err(suspicion @ StorageError::Damaged { .. }) => Some(suspicion.to_string()),
        other => other.map(|()| None)?,
    };
    check_segments(fs, dir, repairs, suspicion.is_some(), report)?;
    let Some(what) = suspicion else { return Ok(()) };
    if repairs {
        group_commit::clear_suspect(fs, dir)?;
    }
    let remedy = if repairs { Remedy::Repaired(None) } else { Remedy::NeedsRepair };
    report.findings.push(Finding { what, remedy });
    Ok(())
}

/// A segment file, and the result of verifying it.
struct CheckedSegment {
    path: PathBuf,
    base: Offset,
    checked: SegmentReport,
}

fn check_segments(
    fs: &dyn Fs,
    dir: &Path,
    repairs: bool,
    is_suspect: bool,
    report: &mut Report,
) -> Result<(), StorageError> {
    let owner = layout::checked_owner(fs, dir)?;
    let listing = DirectoryListing::of(fs, dir)?;
    if owner.is_none() && (listing.saved.is_some() || listing.synced > Offset(0)) {
        return Err(StorageError::damaged(dir, "its segments are gone, and so is its topic's id"));
    }
    let mut segments = Vec::new();
    for (number, &base) in listing.bases.iter().enumerate() {
        let cleaned_file =
            listing.unfinished_swaps(dir).find(|cleaned_file| cleaned_file.offset == base);
        let path = cleaned_file
            .map_or_else(|| segment_path(dir, base), |cleaned_file| cleaned_file.path.clone());
        let checked = verify_segment(fs, &path, base, listing.bases.get(number + 1).copied())?;
        report.batches += checked.batches;
        report.bytes += checked.size;
        segments.push(CheckedSegment { path, base, checked });
    }
    let mut findings = Vec::new();
    for (number, CheckedSegment { path, base, checked }) in segments.iter().enumerate() {
        for damage in &checked.damaged_ranges {
            let is_torn = number + 1 == segments.len() && damage.offsets.start >= listing.synced;
            let (what, remedy) = if is_torn {
                (
                    format!("{path:?} has a torn tail from offset {}", damage.offsets.start),
                    Remedy::NextStart,
                )
            } else {
                let lost = describe(&damage.offsets);
                let detail = format!(
                    "{} bytes hold no valid batch ({lost}): {}",
                    damage.bytes.end - damage.bytes.start,
                    damage.detail
                );
                (StorageError::damaged(path, detail).to_string(), Remedy::NeedsRepair)
            };
            findings.push((
                Finding { what, remedy },
                Some(repair::removed_bytes_path(dir, *base, damage)),
            ));
        }
    }
    let needs_repair =
        |what: StorageError| Finding { what: what.to_string(), remedy: Remedy::NeedsRepair };
    findings.extend(
        missing_parts(dir, &listing, &segments).into_iter().map(|part| (needs_repair(part), None)),
    );
    let is_damaged = findings.iter().any(|(it, _)| it.remedy == Remedy::NeedsRepair);
    let is_repaired = repairs && (is_damaged || is_suspect);
    let mut outcome = Ok(());
    if is_repaired {
        outcome = repair::repair(fs, dir, &listing, &segments, is_suspect);
    }
    if repairs && is_damaged {
        outcome = outcome.and_then(|()| repair::discard_checkpoint(fs, dir));
    }
    report.findings.extend(findings.into_iter().map(|(finding, kept)| match outcome {
        Ok(()) if is_repaired => Finding { remedy: Remedy::Repaired(kept), ..finding },
        _ => finding,
    }));
    outcome
}

/// Returns what the segments lack, although the checkpoint or the `.synced` file says that it was
/// written.
fn missing_parts(
    dir: &Path,
    listing: &DirectoryListing,
    segments: &[CheckedSegment],
) -> Vec<StorageError> {
    let saved = listing.saved.as_ref().map_or(&[][..], |saved| &saved.segments);
    let mut missing = Vec::new();
    for (number, written) in saved.iter().enumerate() {
        let found = segments.iter().find(|it| it.base == written.base).map(|it| &it.checked);
        let detail = match found {
            None => format!("it is missing ({})", describe(&(written.base..written.next_offset))),
            Some(found)
                if found.size < written.size
                    || (found.size > written.size && number + 1 < saved.len()) =>
            {
                format!("it has {} bytes, but {} were written", found.size, written.size)
            }
            Some(_) => continue,
        };
        missing.push(StorageError::damaged(&segment_path(dir, written.base), detail));
    }
    for stray in segments.iter().filter(|it| saved.last().is_some_and(|last| it.base < last.base)) {
        if saved.iter().all(|written| written.base != stray.base) {
            missing.push(StorageError::damaged(&stray.path, "the checkpoint does not know it"));
        }
    }
    let last = segments.last().map(|last| &last.checked);
    let end = last.map_or(Offset(0), |last| last.end);
    if end < listing.synced
        && missing.is_empty()
        && last.is_none_or(|last| last.damaged_ranges.is_empty())
    {
        missing.push(ends_early(dir, end, listing.synced));
    }
    missing
}

fn describe(offsets: &Range<Offset>) -> String {
    match offsets.end {
        Offset(i64::MAX) => format!("offsets from {}", offsets.start),
        end if end <= offsets.start => "no offset is lost".to_owned(),
        end => format!("offsets {} to {}", offsets.start, end.0 - 1),
    }
}
