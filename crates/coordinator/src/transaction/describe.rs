//! This module handles DescribeTransactions and ListTransactions.

use std::collections::HashSet;
use std::time::Duration;

use clattering_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use clattering_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, list_transactions_response,
};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{ProducerId, Timestamp};

use super::{TransactionCoordinator, TransactionResponse};
use crate::common::clock::from_millis;
use crate::common::pattern;
use crate::record::{Transaction, TxnState};

/// Kafka has these states too, though no transaction is ever seen in them.
const TRANSIENT_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

pub struct OpenTransaction {
    pub id: StrBytes,
    pub age: Duration,
    pub timeout: Duration,
}

impl TransactionCoordinator {
    /// Finds the producer's open transaction. This call visits every transactional id.
    pub fn open_transaction_of(
        &self,
        now: Timestamp,
        producer: ProducerId,
    ) -> Option<OpenTransaction> {
        let (id, it) = self
            .transactions
            .iter()
            .find(|(_, it)| it.producer.id == producer && it.state == TxnState::Ongoing)?;
        Some(OpenTransaction {
            id: id.clone(),
            age: self.clock_offset.to_wall(now) - it.started,
            timeout: from_millis(it.timeout_ms),
        })
    }

    pub(super) fn describe(&self, id: &StrBytes) -> Result<TransactionResponse, ErrorCode> {
        let transaction = self.transactions.get(id).ok_or(ErrorCode::TransactionalIdNotFound)?;
        let topics = transaction.partitions.iter().map(|(topic, indexes)| {
            let indexes = indexes.iter().copied().collect();
            TopicData::default().with_topic(topic.clone()).with_partitions(indexes)
        });
        let state = TransactionState::default()
            .with_transactional_id(id.clone().into())
            .with_transaction_state(name(transaction.state).into())
            .with_transaction_timeout_ms(transaction.timeout_ms)
            .with_transaction_start_time_ms(transaction.started.0)
            .with_producer_id(transaction.producer.id.0.into())
            .with_producer_epoch(transaction.producer.epoch.0)
            .with_topics(topics.collect());
        Ok(TransactionResponse::Described(state))
    }

    pub(super) fn list(
        &self,
        request: &ListTransactionsRequest,
    ) -> Result<TransactionResponse, ErrorCode> {
        let text = request.transactional_id_pattern.as_deref().filter(|text| !text.is_empty());
        let regex = text.map(pattern::compile).transpose();
        let regex = regex.map_err(|_| ErrorCode::InvalidRegularExpression)?;
        let states: HashSet<_> = request.state_filters.iter().map(StrBytes::as_str).collect();
        let producers: HashSet<_> = request.producer_id_filters.iter().map(|id| id.0).collect();
        let min_age = u64::try_from(request.duration_filter).ok().map(Duration::from_millis);
        let is_wanted = |(id, transaction): &(&StrBytes, &Transaction)| {
            (states.is_empty() || states.contains(name(transaction.state)))
                && (producers.is_empty() || producers.contains(&transaction.producer.id.0))
                && min_age.is_none_or(|age| self.wall_time() - transaction.started > age)
                && regex.as_ref().is_none_or(|regex| regex.is_match(id.as_bytes()))
        };
        let listed = self.transactions.iter().filter(is_wanted).map(|(id, transaction)| {
            list_transactions_response::TransactionState::default()
                .with_transactional_id(id.clone().into())
                .with_producer_id(transaction.producer.id.0.into())
                .with_transaction_state(name(transaction.state).into())
        });
        let is_known = |state: &str| {
            TxnState::ALL.map(name).contains(&state) || TRANSIENT_STATES.contains(&state)
        };
        let unknown = request.state_filters.iter().filter(|state| !is_known(state));
        let response = ListTransactionsResponse::default()
            .with_unknown_state_filters(unknown.cloned().collect())
            .with_transaction_states(listed.collect());
        Ok(TransactionResponse::Listed(response))
    }
}

fn name(state: TxnState) -> &'static str {
    match state {
        TxnState::Empty => "Empty",
        TxnState::Ongoing => "Ongoing",
        TxnState::Prepare { commit: true } => "PrepareCommit",
        TxnState::Prepare { commit: false } => "PrepareAbort",
        TxnState::Complete { commit: true } => "CompleteCommit",
        TxnState::Complete { commit: false } => "CompleteAbort",
    }
}
