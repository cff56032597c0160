//! What the APIs of producers and transactions need.

use clattering_metadata::Operation::{
    Alter, ClusterAction, Describe, IdempotentWrite, Read, Write,
};
use clattering_metadata::Resource::{Cluster, Group, Topic, TransactionalId};
use clattering_metadata::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;

use super::{Gate, Guarded, Verdict, code_for, needs, topic_denied};
use crate::shape::Shape;

needs!(EndTxnRequest: Write of TransactionalId(transactional_id));
needs!(AddOffsetsToTxnRequest => |gate| {
    gate.require(Write, |it| TransactionalId(&it.transactional_id))?
        .require(Read, |it| Group(&it.group_id))
});
needs!(TxnOffsetCommitRequest => |gate| {
    gate.require(Write, |it| TransactionalId(&it.transactional_id))?
        .require(Read, |it| Group(&it.group_id))?
        .require_of_each(Read)
});
needs!(WriteTxnMarkersRequest => |gate| match gate.rights.may(ClusterAction, Cluster) {
    true => Ok(gate),
    false => gate.require(Alter, |_| Cluster),
});
needs!(ListTransactionsRequest => |gate| Ok(gate.amend(|reply, rights| {
    reply.transaction_states.retain(|it| rights.may(Describe, TransactionalId(&it.transactional_id)));
})));
needs!(DescribeTransactionsRequest => |gate| Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
    for transaction in &mut reply.transaction_states {
        transaction.topics.retain(|it| rights.sees_topic(&it.topic));
    }
})));

impl Guarded for InitProducerIdRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        match &gate.request.transactional_id {
            Some(id) if gate.rights.check(Write, TransactionalId(id)) => Ok(gate),
            Some(_) => gate.refuse(code_for(TransactionalId(""))),
            None if gate.rights.may_write_somewhere() => Ok(gate),
            None => gate.require(IdempotentWrite, |_| Cluster),
        }
    }
}

/// All the partitions are added, or none.
impl Guarded for AddPartitionsToTxnRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        // These versions are for brokers.
        if gate.version >= 4 {
            let reply = AddPartitionsToTxnResponse::default().with_error_code(code_for(Cluster));
            let may = gate.rights.check(ClusterAction, Cluster);
            return if may { Ok(gate) } else { gate.reply(reply) };
        }
        let gate = gate.require(Write, |it| TransactionalId(&it.v3_and_below_transactional_id))?;
        let may_write = |name: &str| {
            ![CONSUMER_OFFSETS, TRANSACTION_STATE].contains(&name)
                && gate.rights.check(Write, Topic(name))
        };
        if gate.request.v3_and_below_topics.iter().all(|topic| may_write(&topic.name)) {
            return Ok(gate);
        }
        let mut reply = gate.request.refusal(gate.version, topic_denied());
        for topic in reply.results_by_topic_v3_and_below.iter_mut().filter(|it| may_write(&it.name))
        {
            let known = gate.rights.topics.named(&topic.name);
            for result in &mut topic.results_by_partition {
                let exists =
                    known.is_some_and(|it| it.metadata.has_partition(result.partition_index));
                let error = if exists {
                    ErrorCode::OperationNotAttempted
                } else {
                    ErrorCode::UnknownTopicOrPartition
                };
                result.partition_error_code = error.code();
            }
        }
        gate.reply(reply)
    }
}
