//! These commands pause a group and move its offsets, as the user `op`.
//!
//! | Command | Effect |
//! |---|---|
//! | `pause SCOPE..`, `resume SCOPE..` | Changes the pause. A scope is `t` or `t/0,1`, and none is the whole group |
//! | `hold SCOPE..`, `release` | Begins and cancels a live reset |
//! | `move t/0=5..` | Ends the hold with these offsets. `from=` overrules the commit that it starts from |
//! | `awaited`, `evict-awaited` | Shows or removes the members that the pause and the hold wait for |
//! | `paused` | Shows the pause |

use clattering_coordinator::{
    ActionKind, ControlError, GroupControl, HoldId, MemberIdentity, OffsetMove, Scope,
};
use clattering_records::Offset;

use crate::arguments::Arguments;
use crate::partitions::parse_topic;

const ACTOR: &str = "op";

/// Returns the line to show, if the command has one. `hold` is the story's last hold.
pub fn run(
    group: &mut GroupControl<'_>,
    hold: &mut Option<HoldId>,
    command: &str,
    arguments: &Arguments,
) -> Result<Option<String>, ControlError> {
    let scope = scope(arguments);
    match command {
        "pause" => group.pause(&scope, ACTOR)?,
        "resume" => group.resume(&scope, ACTOR)?,
        "hold" => *hold = Some(group.hold(&scope, ACTOR, ActionKind::Reset)?),
        "release" => group.release(hold.unwrap()),
        "move" => {
            let moves = group.partitions(&scope)?.into_iter().zip(&arguments.words);
            let moves = moves.map(|(change, word)| OffsetMove {
                partition: (change.topic, change.partition),
                from: arguments.parsed("from").map(Offset).or(change.old_offset),
                to: Offset(word.split_once('=').unwrap().1.parse().unwrap()),
            });
            let has_moved = group.move_offsets(hold.unwrap(), &moves.collect::<Vec<_>>(), None)?;
            return Ok((!has_moved).then(|| "nothing moved".into()));
        }
        "awaited" => {
            let awaited = group.awaited(&scope);
            let members = if awaited.has_owner { names(&awaited.members) } else { "nobody".into() };
            return Ok(Some(format!("waiting for {members}")));
        }
        "evict-awaited" => {
            return Ok(Some(format!("evicted {}", names(&group.evict_awaited(&scope)))));
        }
        _ => unreachable!("unknown command: {command}"),
    }
    Ok(None)
}

fn scope(arguments: &Arguments) -> Scope {
    let topics = arguments.words.iter().map(|word| match word.split('=').next().unwrap() {
        partitions if partitions.contains('/') => {
            let (name, indexes) = parse_topic(partitions);
            (name.to_string(), indexes)
        }
        topic => (topic.to_owned(), Vec::new()),
    });
    topics.collect()
}

fn names(members: &[MemberIdentity]) -> String {
    members.iter().map(|it| it.client_id.as_str()).collect::<Vec<_>>().join(" and ")
}
