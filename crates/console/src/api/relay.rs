//! Looks at what only one node of a cluster knows, as a coordinator does of its groups.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use clattering_broker::Control;
use clattering_coordinator::NamedPartition;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::groups::{self, Aspect};
use super::{Answer, Failure, Ready};
use crate::metrics;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Look {
    Groups,
    Gauges,
    Group(String, Aspect),
    Transaction(String, i32),
}

type Relayed = Result<Value, (u16, String)>;

/// Blocks.
fn see(broker: &Control, look: Look) -> Result<Value, Failure> {
    match look {
        Look::Groups => Ok(groups::summaries(broker)),
        Look::Gauges => Ok(json!(metrics::read_groups(broker))),
        Look::Group(id, aspect) => groups::see(broker, &id, aspect),
        Look::Transaction(topic, index) => {
            let open = broker.oldest_transaction(&(topic.into(), index));
            Ok(json!(open.map(|it| (it.id.to_string(), it.age, it.timeout))))
        }
    }
}

/// The broker's [`Relay`](clattering_broker::Relay).
pub fn answer_peer(broker: &Control, body: &[u8]) -> Vec<u8> {
    let look =
        serde_json::from_slice(body).map_err(|cause| Failure::new(StatusCode::BAD_GATEWAY, cause));
    let seen = look.and_then(|look| see(broker, look));
    json!(seen.map_err(|Failure(status, message)| (status.as_u16(), message))).to_string().into()
}

async fn ask(broker: &Control, node: i32, look: &Look) -> Result<Value, Failure> {
    let answer = broker.relay(node, json!(look).to_string().into()).await;
    let relayed = answer.and_then(|answer| serde_json::from_slice::<Relayed>(&answer).ok());
    let silence =
        || Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("node {node} did not answer"));
    relayed.ok_or_else(silence)?.map_err(|(status, message)| {
        Failure(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), message)
    })
}

/// What the other nodes see. One that does not answer is left out.
async fn ask_peers(broker: &Control, look: &Look) -> impl Iterator<Item = Value> + use<> {
    let asked = broker.live_peers().into_iter().map(|node| ask(broker, node, look));
    join_all(asked).await.into_iter().filter_map(Result::ok)
}

/// The id, the age and the timeout of the transaction that holds a partition back. Blocks.
pub(crate) fn oldest_transaction(
    broker: &Control,
    (topic, index): &NamedPartition,
) -> Option<(String, Duration, Duration)> {
    let look = Look::Transaction(topic.to_string(), *index);
    let parse = |seen| serde_json::from_value(seen).ok();
    let elsewhere = || Handle::current().block_on(ask_peers(broker, &look)).find_map(parse);
    see(broker, look.clone()).ok().and_then(parse).or_else(elsewhere)
}

impl Ready {
    pub(super) async fn about_group(self, id: String, aspect: Aspect) -> Answer {
        let nobody = || {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the group has no coordinator just now")
        };
        let (node, look) =
            (self.0.coordinator_of(&id).ok_or_else(nobody)?, Look::Group(id, aspect));
        if node == self.0.node_id() {
            return self.answer(|broker| see(broker, look)).await;
        }
        let _turn = self.1.acquire().await;
        Ok(Json(ask(&self.0, node, &look).await?).into_response())
    }

    /// Gives `finish` the items of the lists that all nodes see.
    pub(super) async fn gather(
        self,
        look: Look,
        finish: fn(&Control, Vec<Value>) -> Answer,
    ) -> Answer {
        // A look takes a thread on the other nodes too.
        let turn = self.1.acquire().await;
        let theirs = ask_peers(&self.0, &look).await;
        drop(turn);
        let items = |list| if let Value::Array(items) = list { items } else { Vec::new() };
        self.look(move |broker| {
            finish(broker, theirs.chain([see(broker, look)?]).flat_map(items).collect())
        })
        .await
    }
}
