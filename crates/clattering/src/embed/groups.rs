//! Describes a group of an embedded broker.

use clattering_broker::GroupReport;
use clattering_protocol::Quoted;

use super::{Broker, Error};

/// A group at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// The state as Kafka spells it, such as `Stable` or `Empty`.
    pub state: String,
    /// The generation, or under KIP-848 the group's epoch.
    pub generation: i32,
    pub members: Vec<Member>,
    /// The number of offsets that the group has yet to commit, or a share group to finish. It is
    /// `None` if the group has neither a commit nor a start offset, or if that is not known just now.
    pub lag: Option<i64>,
    /// The partitions that are paused, each as a topic and a partition number.
    pub paused: Vec<(String, i32)>,
    /// The number of records that a share group has delivered and not finished. It is `None` for
    /// other groups, and while a broker that keeps the state of those records does not answer.
    pub in_flight: Option<i64>,
    commits: Vec<(String, i32, i64)>,
    start_offsets: Vec<(String, i32, i64)>,
}

/// A member of a [`Group`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    pub member_id: String,
    pub client_id: String,
    pub instance_id: Option<String>,
    /// The member's partitions, each as a topic and a partition number.
    pub partitions: Vec<(String, i32)>,
}

impl Group {
    /// Returns the committed offset, which is the next one to read.
    pub fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.commits.iter().find(|it| it.0 == topic && it.1 == partition).map(|it| it.2)
    }

    /// Returns a share group's start offset. The group has finished every record before it.
    pub fn start_offset(&self, topic: &str, partition: i32) -> Option<i64> {
        self.start_offsets.iter().find(|it| it.0 == topic && it.1 == partition).map(|it| it.2)
    }

    fn new(report: &GroupReport) -> Self {
        let view = &report.view;
        let members = view.members.iter().map(|member| Member {
            member_id: member.identity.member_id.to_string(),
            client_id: member.identity.client_id.to_string(),
            instance_id: member.identity.instance_id.as_ref().map(ToString::to_string),
            partitions: member.partitions.iter().map(|it| (it.0.to_string(), it.1)).collect(),
        });
        let commits = view.commits.iter().map(|(key, it)| (key.0.to_string(), key.1, it.offset.0));
        let paused = report.partitions.iter().filter(|(_, it)| it.is_paused);
        let start_offsets = report.partitions.iter().filter_map(|(key, it)| {
            Some((key.0.to_string(), key.1, it.share.as_ref()?.start_offset))
        });
        Self {
            state: view.state.to_string(),
            generation: view.generation,
            members: members.collect(),
            lag: report.lag(),
            paused: paused.map(|(key, _)| (key.0.to_string(), key.1)).collect(),
            in_flight: report.in_flight_count(),
            commits: commits.collect(),
            start_offsets: start_offsets.collect(),
        }
    }
}

impl Broker {
    /// Describes a group. The call fails if there is no such group, or if this broker does not
    /// coordinate it.
    pub fn group(&self, id: &str) -> Result<Group, Error> {
        let (id, control) = (id.to_owned(), self.control()?);
        self.runtime.run(async move {
            match control.group(&id) {
                Some(mut report) => {
                    control.complete_report(&id, &mut report).await;
                    Ok(Group::new(&report))
                }
                None if control.coordinates(&id) => {
                    Err(Error::not_found(format!("there is no group {}", Quoted(&id))))
                }
                None => Err(Error::not_found(format!(
                    "node {} does not coordinate the group {} just now",
                    control.node_id(),
                    Quoted(&id)
                ))),
            }
        })
    }
}
