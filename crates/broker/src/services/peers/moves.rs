//! Takes the steps of a move that the controller asks of this node.

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::Partition;
use clattering_protocol::ErrorCode;
use clattering_records::{Offset, TopicId};
use clattering_replication::ClusterError;
use uuid::Uuid;

use super::Peers;
use super::messages::{MoveRequest, reply};

impl Peers {
    pub(super) async fn answer_move(&self, request: MoveRequest) -> Bytes {
        self.take_step(request).await.unwrap_or_else(|code| reply::<()>(Err(code)))
    }

    async fn take_step(&self, request: MoveRequest) -> Result<Bytes, ErrorCode> {
        let cluster = self.cluster.as_ref().ok_or(ErrorCode::InvalidRequest)?;
        Ok(match request {
            MoveRequest::Copy { shard, leader, partitions, is_throttled } => {
                let copied = cluster.copy(shard, leader, self.logs(&partitions)?, is_throttled);
                reply(copied.await.map_err(failed))
            }
            MoveRequest::Seal { shard, partitions } => {
                let logs = self.logs(&partitions)?;
                let epoch = cluster.seal(shard, &logs).await.map_err(failed)?;
                let views = logs.iter().map(|it| it.view());
                let offsets = Vec::from_iter(views.map(|it| (it.log_start.0, it.high_watermark.0)));
                reply(Ok((epoch.0, offsets)))
            }
            MoveRequest::Adopt { shard, partitions, offsets } => {
                let offsets = offsets.into_iter().map(|(start, end)| Offset(start)..Offset(end));
                let extents = self.logs(&partitions)?.into_iter().zip(offsets).collect();
                reply(Ok(cluster.adopt(shard, extents).await.map_err(failed)?.0))
            }
        })
    }

    /// Fails unless this node holds each of the partitions, and can read it.
    fn logs(&self, partitions: &[(u128, i32)]) -> Result<Vec<Arc<Partition>>, ErrorCode> {
        let log = |&(topic, index): &(u128, i32)| {
            let log = self.catalog.store.partition(TopicId(Uuid::from_u128(topic)), index);
            let log = log.ok_or(ErrorCode::NotLeaderOrFollower)?;
            if log.offline_reason().is_some() { Err(ErrorCode::KafkaStorageError) } else { Ok(log) }
        };
        partitions.iter().map(log).collect()
    }
}

fn failed(cause: ClusterError) -> ErrorCode {
    tracing::info!("a step in moving partitions has failed, and will be tried again: {cause}");
    ErrorCode::NotLeaderOrFollower
}
