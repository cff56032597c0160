//! Verifies a data directory that no broker is using, and repairs it if asked to.

mod repair;
mod sift;

use std::ops::Range;
use std::path::{Path, PathBuf};

use clattering_records::Offset;

use self::sift::{Sifted, sift};
use crate::directory::{self, segment_path};
use crate::error::During;
use crate::recovery::{Survey, ends_early};
use crate::{DataDir, Fs, StorageError, journal};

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
    /// A crash has left it, and the next start deals with it.
    NextStart,
    NeedsRepair,
    /// With the file that keeps what was removed, if anything was.
    Repaired(Option<PathBuf>),
    /// No repair can mend it.
    None,
}

/// Reads every batch. Only with `repairs` does it change anything. Blocks.
pub fn check(data_dir: &DataDir, repairs: bool) -> Result<Report, StorageError> {
    let (fs, root) = (&*data_dir.fs, data_dir.path());
    let mut names = fs.list(root).during("list", root)?;
    names.sort_unstable();
    let mut report = Report::default();
    for damage in journal::unreadable_parts(fs, root, &names)? {
        let remedy = if repairs { Remedy::Repaired(None) } else { Remedy::NeedsRepair };
        report.findings.push(Finding { what: damage.to_string(), remedy });
    }
    if repairs {
        journal::replay(fs, root, &names)?.into_values().next().map_or(Ok(()), Err)?;
    }
    for name in names.iter().filter(|name| directory::is_partition_name(name)) {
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
    let suspicion = match journal::check_not_suspect(fs, dir) {
        Err(suspicion @ StorageError::Damaged { .. }) => Some(suspicion.to_string()),
        other => other.map(|()| None)?,
    };
    check_segments(fs, dir, repairs, suspicion.is_some(), report)?;
    let Some(what) = suspicion else { return Ok(()) };
    if repairs {
        journal::clear_suspect(fs, dir)?;
    }
    let remedy = if repairs { Remedy::Repaired(None) } else { Remedy::NeedsRepair };
    report.findings.push(Finding { what, remedy });
    Ok(())
}

/// A segment, and what is wrong in it.
struct Examined {
    path: PathBuf,
    base: Offset,
    sifted: Sifted,
}

fn check_segments(
    fs: &dyn Fs,
    dir: &Path,
    repairs: bool,
    is_suspect: bool,
    report: &mut Report,
) -> Result<(), StorageError> {
    let owner = directory::checked_owner(fs, dir)?;
    let survey = Survey::of(fs, dir)?;
    if owner.is_none() && (survey.saved.is_some() || survey.synced > Offset(0)) {
        return Err(StorageError::damaged(dir, "its segments are gone, and so is its topic's id"));
    }
    let mut segments = Vec::new();
    for (number, &base) in survey.bases.iter().enumerate() {
        let draft = survey.unfinished_swaps(dir).find(|draft| draft.offset == base);
        let path = draft.map_or_else(|| segment_path(dir, base), |draft| draft.path.clone());
        let sifted = sift(fs, &path, base, survey.bases.get(number + 1).copied())?;
        report.batches += sifted.batches;
        report.bytes += sifted.size;
        segments.push(Examined { path, base, sifted });
    }
    let mut findings = Vec::new();
    for (number, Examined { path, base, sifted }) in segments.iter().enumerate() {
        for fault in &sifted.faults {
            let is_torn = number + 1 == segments.len() && fault.offsets.start >= survey.synced;
            let (what, remedy) = if is_torn {
                (
                    format!("{path:?} has a torn tail from offset {}", fault.offsets.start),
                    Remedy::NextStart,
                )
            } else {
                let lost = describe(&fault.offsets);
                let detail = format!(
                    "{} bytes hold no valid batch ({lost}): {}",
                    fault.bytes.end - fault.bytes.start,
                    fault.detail
                );
                (StorageError::damaged(path, detail).to_string(), Remedy::NeedsRepair)
            };
            findings
                .push((Finding { what, remedy }, Some(repair::keeping_path(dir, *base, fault))));
        }
    }
    let needs_repair =
        |what: StorageError| Finding { what: what.to_string(), remedy: Remedy::NeedsRepair };
    findings.extend(
        missing_parts(dir, &survey, &segments).into_iter().map(|loss| (needs_repair(loss), None)),
    );
    let is_damaged = findings.iter().any(|(it, _)| it.remedy == Remedy::NeedsRepair);
    let is_repaired = repairs && (is_damaged || is_suspect);
    let mut outcome = Ok(());
    if is_repaired {
        outcome = repair::repair(fs, dir, &survey, &segments, is_suspect);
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

/// What the checkpoint or the mark of the last sync knows of, and the segments lack.
fn missing_parts(dir: &Path, survey: &Survey, segments: &[Examined]) -> Vec<StorageError> {
    let saved = survey.saved.as_ref().map_or(&[][..], |saved| &saved.segments);
    let mut missing = Vec::new();
    for (number, written) in saved.iter().enumerate() {
        let found = segments.iter().find(|it| it.base == written.base).map(|it| &it.sifted);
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
    let last = segments.last().map(|last| &last.sifted);
    let end = last.map_or(Offset(0), |last| last.end);
    if end < survey.synced && missing.is_empty() && last.is_none_or(|last| last.faults.is_empty()) {
        missing.push(ends_early(dir, end, survey.synced));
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
