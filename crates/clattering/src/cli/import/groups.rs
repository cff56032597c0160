//! Copies the commits of the groups that have stopped.
//!
//! The commits go without their leader epochs, as the batches do. So a consumer never compares an
//! epoch of the source with one of the destination.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use clattering_client::{Client, Commits, GroupSummary};
use clattering_protocol::{ErrorCode, Quoted};
use serde_json::{Value, json};

use super::compare;
use super::plan::Plan;
use super::topics::ChosenTopic;

const RUNNING: &str = "not copied: it is still running in the source";

pub struct SourceGroup {
    id: String,
    /// These are the group's commits in the chosen topics.
    commits: Commits,
    /// This says why the commits cannot be copied.
    obstacle: Option<&'static str>,
}

fn is_running(group: &GroupSummary) -> bool {
    !matches!(group.state.as_str(), "Empty" | "Dead")
}

/// Reads the named groups. With no name, it reads all that may concern the topics.
pub fn read(
    source: &mut Client,
    names: &[String],
    topics: &[ChosenTopic],
) -> anyhow::Result<Vec<SourceGroup>> {
    let topics = BTreeSet::from_iter(topics.iter().map(|it| &it.source.name));
    let mut listed = source.groups()?;
    for name in names {
        ensure!(listed.iter().any(|it| it.id == *name), "there is no group {}", Quoted(name));
    }
    listed.retain(|it| it.id != compare::GROUP && (names.is_empty() || names.contains(&it.id)));
    let mut groups = Vec::new();
    for group in listed {
        let (mut commits, obstacle) = if group.protocol == "share" {
            (Commits::new(), Some("not copied: it is a share group"))
        } else if is_running(&group) {
            (source.commits(&group.id, false)?, Some(RUNNING))
        } else {
            match source.commits(&group.id, true) {
                Err(failure) if failure.is(ErrorCode::UnstableOffsetCommit) => {
                    (Commits::new(), Some(RUNNING))
                }
                commits => (commits?, None),
            }
        };
        let may_commit_here = commits.is_empty() && obstacle.is_some();
        commits.retain(|(topic, _), _| topics.contains(topic));
        if !commits.is_empty() || may_commit_here || !names.is_empty() {
            groups.push(SourceGroup { id: group.id, commits, obstacle });
        }
    }
    Ok(groups)
}

/// Copies the commits, and returns what has become of each group.
pub fn copy(
    destination: &mut Client,
    groups: Vec<SourceGroup>,
    plans: &[Plan],
    is_dry_run: bool,
) -> anyhow::Result<Value> {
    let plans = BTreeMap::from_iter(plans.iter().map(|it| (&it.partition, it)));
    let existing = if groups.is_empty() { Vec::new() } else { destination.groups()? };
    let mut results = Vec::new();
    for SourceGroup { id, mut commits, obstacle } in groups {
        commits.retain(|partition, _| plans.contains_key(partition));
        let (count, mut is_beyond_copy) = (commits.len(), false);
        for (partition, commit) in &mut commits {
            let plan = plans[partition];
            is_beyond_copy |= commit.offset > plan.target && plan.held_back() > 0;
            // Below the start, most consumers would jump to the end of the partition.
            if commit.offset >= plan.source_start {
                commit.offset = commit.offset.max(plan.start);
            }
        }
        let existing = existing.iter().find(|it| it.id == id);
        let result = match obstacle {
            Some(obstacle) => obstacle,
            None if is_beyond_copy => "not copied: it has read beyond an open transaction",
            None if existing.is_some_and(is_running) => {
                "not copied: it is running in the destination"
            }
            None if existing.is_some_and(|it| it.protocol == "share") => {
                "not copied: it is a share group in the destination"
            }
            None => copy_commits(destination, &id, commits, existing.is_some(), is_dry_run)?,
        };
        results.push(json!({ "group": id, "commit_count": count, "result": result }));
    }
    Ok(results.into())
}

fn copy_commits(
    destination: &mut Client,
    group: &str,
    mut commits: Commits,
    exists: bool,
    is_dry_run: bool,
) -> anyhow::Result<&'static str> {
    let present = if exists { destination.commits(group, false)? } else { Commits::new() };
    // A group that has moved already would read its records again.
    let count = commits.len();
    commits.retain(|partition, commit| {
        present.get(partition).is_none_or(|it| it.offset <= commit.offset)
    });
    let is_ahead = commits.len() < count;
    commits.retain(|partition, commit| present.get(partition) != Some(commit));
    if !commits.is_empty() && !is_dry_run {
        destination.set_commits(group, &commits)?;
        let stored = destination.commits(group, false)?;
        ensure!(
            commits.iter().all(|(partition, commit)| stored.get(partition) == Some(commit)),
            "the commits of group {} have changed during the import",
            Quoted(group)
        );
    }
    Ok(match (is_ahead, commits.is_empty(), is_dry_run) {
        (true, ..) => "keeps its later commits in the destination",
        (_, true, _) => "up to date",
        (.., true) => "would be copied",
        _ => "copied",
    })
}
