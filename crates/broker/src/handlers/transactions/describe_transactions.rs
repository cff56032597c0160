//! DescribeTransactions: the state and the partitions of transactions.

use std::ops::RangeInclusive;

use clattering_coordinator::{TransactionRequest, TransactionResponse};
use clattering_metadata::Operation::Describe;
use clattering_protocol::messages::describe_transactions_response::TransactionState;
use clattering_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use indexmap::IndexSet;

use crate::api::{Api, Authorized, Call, Gate, by_item};
use crate::services::faults::RequestPart;

by_item!(DescribeTransactionsRequest: transactional_ids => transaction_states,
    |id, result| RequestPart::transaction(id), result.transactional_id = id.clone());

impl Api for DescribeTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
            for transaction in &mut reply.transaction_states {
                transaction.topics.retain(|it| rights.sees_topic(&it.topic));
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeTransactionsResponse {
        let mut response = DescribeTransactionsResponse::default();
        for id in request.transactional_ids.into_iter().collect::<IndexSet<_>>() {
            let described = call
                .services
                .transactions
                .ask(&call.client.closing, TransactionRequest::Describe(id.0.clone()))
                .await;
            response.transaction_states.push(match described {
                Ok(TransactionResponse::Described(state)) => state,
                Ok(other) => unreachable!("DescribeTransactions was answered with {other:?}"),
                Err(error) => TransactionState::default()
                    .with_transactional_id(id)
                    .with_error_code(error.code()),
            });
        }
        response
    }
}
