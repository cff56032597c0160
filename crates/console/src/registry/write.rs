//! Stores the records of an answer.
//!
//! The records must land directly after those that the answer was decided from. If another write
//! comes first, the request is decided again. That alone keeps ids unique. A node relays its writes
//! to the leader of `_schemas` only so that they take turns there, and none is overtaken for ever.

use std::sync::Arc;

use clattering_broker::{AppendError, Control, StateTopic};
use clattering_registry::{Answer, Code, Error, Kind, Request, TOPIC};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::replica::{MAX_WAIT, Node, RETRY, Snapshot, store_error};

/// The largest batch deletes every version of a subject that has the longest name.
const TOPIC_SETTINGS: [(&str, &str); 2] =
    [("cleanup.policy", "compact"), ("max.message.bytes", "16777216")];

/// A request as the client sent it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SentRequest {
    pub method: String,
    pub target: String,
    pub body: String,
}

impl SentRequest {
    pub(super) fn parse(&self) -> Result<Arc<Request>, Error> {
        Request::parse(&self.method, &self.target, self.body.clone()).map(Arc::new)
    }
}

/// Performs a write that another node has relayed, and returns the body of its reply.
pub(crate) async fn answer_relayed(control: &Control, write: SentRequest) -> Result<String, Error> {
    Node::of(control).write_here(&write.parse()?, None).await
}

impl Node {
    /// Returns the body of the reply, once what it says is durable.
    pub(super) async fn write(
        &self,
        request: Arc<Request>,
        sent: SentRequest,
    ) -> Result<String, Error> {
        // Most registrations repeat an earlier one, and need not wait for their turn.
        let snapshot = self.latest_snapshot().await?;
        let answer = self.decide(snapshot.clone(), &request).await?;
        if answer.records.is_empty() {
            return Ok(answer.body);
        }
        if let Some(leader) = self.leader().filter(|it| *it != self.control.node_id()) {
            match self.relay(leader, sent).await {
                Some(outcome) => return outcome,
                None if request.kind() == Kind::Delete => {
                    return Err(unconfirmed(Code::NotForwarded));
                }
                None => {}
            }
        }
        self.write_here(&request, Some((snapshot, answer))).await
    }

    fn leader(&self) -> Option<i32> {
        self.control.state_topic(TOPIC)?.leader()
    }

    /// Returns `None` if the node does not answer, or is replaced as the leader before it does.
    async fn relay(&self, leader: i32, sent: SentRequest) -> Option<Result<String, Error>> {
        let message = json!({ "Registry": sent }).to_string().into();
        let replaced = async {
            while self.leader().is_none_or(|it| it == leader) {
                sleep(RETRY * 5).await;
            }
        };
        let reply = tokio::select! {
            biased;
            reply = self.control.relay(leader, message, MAX_WAIT) => reply?,
            () = replaced => return None,
        };
        serde_json::from_slice::<Result<_, ()>>(&reply).ok()?.ok()
    }

    /// `decided` saves deciding again, if the state has not changed since.
    async fn write_here(
        &self,
        request: &Arc<Request>,
        mut decided: Option<(Arc<Snapshot>, Answer)>,
    ) -> Result<String, Error> {
        let _turn = self.shared.writing.lock().await;
        let deadline = Instant::now() + MAX_WAIT;
        loop {
            let snapshot = self.latest_snapshot().await?;
            let answer = match decided.take() {
                Some((earlier, answer)) if Arc::ptr_eq(&earlier, &snapshot) => answer,
                _ => self.decide(snapshot.clone(), request).await?,
            };
            if answer.records.is_empty() {
                return Ok(answer.body);
            }
            let topic = self.topic_to_write(&snapshot).await?;
            let repair = snapshot.state.repair().map(|record| vec![record]);
            // A topic that has just been created is empty, like a snapshot without a topic.
            let appended = match snapshot.topic.is_none_or(|it| it == topic.id()) {
                true => {
                    topic.append_at(snapshot.end, repair.as_ref().unwrap_or(&answer.records)).await
                }
                false => Err(AppendError::Overtaken),
            };
            match appended {
                Ok(()) if repair.is_none() => return Ok(answer.body),
                Ok(()) => {}
                Err(AppendError::Refused(refusal)) => return Err(store_error(refusal)),
                Err(AppendError::Unconfirmed) if request.kind() == Kind::Delete => {
                    return Err(unconfirmed(Code::TimedOut));
                }
                Err(AppendError::Overtaken | AppendError::Unconfirmed) => sleep(RETRY).await,
            }
            if Instant::now() >= deadline {
                return Err(unconfirmed(Code::TimedOut));
            }
        }
    }

    /// Returns the topic, and creates it if needed. It fails if a schema would not be safe there.
    async fn topic_to_write(&self, snapshot: &Snapshot) -> Result<StateTopic, Error> {
        // Compaction would delete the records of a topic that somebody uses for something else.
        let is_unready = self.control.state_topic(TOPIC).is_none_or(|it| it.has_retention());
        if is_unready && !snapshot.has_skipped {
            self.control.set_up_state_topic(TOPIC, &TOPIC_SETTINGS).await.map_err(store_error)?;
        }
        let fault = match self.control.state_topic(TOPIC) {
            None => "has just been deleted",
            Some(it) if it.has_retention() => {
                "would lose schemas to retention; set its cleanup.policy to compact"
            }
            Some(topic) => match topic.uses_other_partitions().await.map_err(store_error)? {
                true => "has records in several partitions, and must use only one",
                false => return Ok(topic),
            },
        };
        Err(store_error(format!("the topic {TOPIC} {fault}")))
    }
}

fn unconfirmed(code: Code) -> Error {
    let message = format!(
        "The write to the topic {TOPIC} was not confirmed, and may yet take effect. The topic may \
         have no leader, or an open transaction."
    );
    Error::new(code, message)
}
