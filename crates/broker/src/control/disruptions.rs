//! What an administrator or a timeout would do to running clients, done at once.

use clattering_coordinator::TransactionRequest;
use clattering_metadata::{Refusal, create_partitions};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use clattering_protocol::messages::{CreatePartitionsRequest, TopicName};

use super::{Control, failure};

/// No transaction runs under this timeout, since the producer must initialise itself again.
const FENCING_TIMEOUT_MS: i32 = 1;

impl Control {
    /// Raises a topic's number of partitions to `count`.
    pub async fn add_partitions(&self, name: &str, count: i32) -> Result<(), Refusal> {
        let topic = CreatePartitionsTopic::default()
            .with_name(TopicName(name.to_owned().into()))
            .with_count(count)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]);
        let settings = &self.services.env.settings;
        let (stored, response) = self
            .services
            .metadata
            .change(|image| create_partitions(image, settings, &request))
            .await;
        match response.results.iter().find_map(|it| ErrorCode::try_from_code(it.error_code)) {
            Some(code) => Err(failure(code, name, format!("it cannot grow to {count} partitions"))),
            None => stored,
        }
    }

    /// Makes the records that a member of a share group holds available again, as the end of their
    /// locks would. Returns how many there were.
    pub async fn release_records(&self, group: &str, member_id: &str) -> Result<u64, ErrorCode> {
        self.services.share_partitions.release_member(group, member_id).await
    }

    /// Aborts a producer's open transaction and fences the producer, as its successor would.
    pub async fn fence_producer(&self, transactional_id: &str) -> Result<(), ErrorCode> {
        let init = TransactionRequest::Init {
            id: transactional_id.to_owned().into(),
            timeout_ms: FENCING_TIMEOUT_MS,
            expected: None,
            fresh: None,
        };
        self.services.transactions.ask(&self.services.env.tasks.stopping, init).await.map(drop)
    }
}
