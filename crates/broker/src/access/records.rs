//! What the APIs of partitions and their records need.

use clattering_metadata::Operation::{ClusterAction, Delete, Describe, Read, Write};
use clattering_metadata::Resource::{Cluster, Topic, TransactionalId};
use clattering_metadata::check_topic_name;
use clattering_protocol::messages::*;
use clattering_records::BatchHeader;

use super::{Gate, Guarded, Verdict, code_for, needs, topic_denied};
use crate::api::is_from_a_replica;

needs!(ListOffsetsRequest: Describe of each);
needs!(DeleteRecordsRequest: Delete of each);
needs!(DescribeProducersRequest => |gate| {
    gate.require_unless(Read, |it| matches!(it, Topic(name) if check_topic_name(name).is_err()))
});
needs!(OffsetForLeaderEpochRequest => |gate| match gate.rights.may(ClusterAction, Cluster) {
    true => Ok(gate),
    false => gate.require_of_each(Describe),
});

impl Guarded for ProduceRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        let partitions = gate.request.topic_data.iter().flat_map(|topic| &topic.partition_data);
        let mut batches = partitions.filter_map(|it| BatchHeader::parse(it.records.as_ref()?).ok());
        let id = gate.request.transactional_id.as_ref();
        if batches.any(|batch| batch.is_transactional())
            && !id.is_some_and(|id| gate.rights.check(Write, TransactionalId(id)))
        {
            return gate.refuse(code_for(TransactionalId("")));
        }
        gate.require_of_each(Write)
    }
}

impl Guarded for FetchRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        if is_from_a_replica(&gate.request) {
            let may = gate.rights.check(ClusterAction, Cluster);
            return if may { Ok(gate) } else { gate.refuse(topic_denied()) };
        }
        // The allowed partitions still wait, or one denied topic would make a consumer spin.
        let max_wait_ms = gate.request.max_wait_ms;
        let mut gate = gate.require_of_each(Read)?;
        gate.request.max_wait_ms = max_wait_ms;
        Ok(gate)
    }
}
