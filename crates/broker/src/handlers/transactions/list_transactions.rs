//! ListTransactions: the transactional ids of this node's coordinators. A client asks every broker.

use std::ops::RangeInclusive;

use clattering_coordinator::{TransactionRequest, TransactionResponse};
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::TransactionalId;
use clattering_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use crate::api::{Api, Authorized, Call, Gate, top_level_error};
use crate::services::transactions::ask_coordinator;

top_level_error!(ListTransactionsRequest);

impl Api for ListTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.amend(|reply, rights| {
            reply
                .transaction_states
                .retain(|it| rights.allows(Describe, TransactionalId(&it.transactional_id)));
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> ListTransactionsResponse {
        let mut all = ListTransactionsResponse::default();
        let coordinators =
            match call.services.transactions.coordinators.for_listing(&call.services.peers).await {
                Ok(coordinators) => coordinators,
                Err(error) => return all.with_error_code(error.code()),
            };
        for coordinator in &coordinators {
            match ask_coordinator(
                coordinator,
                &call.client.closing,
                TransactionRequest::List(request.clone()),
            )
            .await
            {
                Ok(TransactionResponse::Listed(part)) => {
                    all.unknown_state_filters = part.unknown_state_filters;
                    all.transaction_states.extend(part.transaction_states);
                }
                Ok(other) => unreachable!("ListTransactions was answered with {other:?}"),
                Err(error) => {
                    return ListTransactionsResponse::default().with_error_code(error.code());
                }
            }
        }
        all
    }
}
