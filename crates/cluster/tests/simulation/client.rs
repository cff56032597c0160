//! A client that tries one node after another until its request is served.

use std::time::Duration;

use clattering_protocol::messages::ApiKey;
use clattering_protocol::{ErrorCode, Request};
use clattering_test_support::{AsyncConnection, Encoded};
use tokio::time::{sleep, timeout};

use crate::world::World;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// This is longer than a node works on a request to create a topic. If the client gave up sooner,
/// the abandoned request could rightly bring the topic back after its deletion.
const CREATION_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: Duration = Duration::from_millis(40);

pub struct Client {
    world: World,
    turn: usize,
}

impl Client {
    pub fn new(world: &World) -> Self {
        Self { world: world.clone(), turn: 0 }
    }

    /// Returns the first reply whose `code` is not that of a transient error.
    pub async fn ask<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
    ) -> R::Response {
        self.retry(version, request, code, false).await
    }

    /// Does the same for a request that must succeed, and that no node can serve by itself.
    pub async fn write<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
    ) -> R::Response {
        let reply = self.retry(version, request, &code, true).await;
        let error = ErrorCode::try_from_code(code(&reply));
        assert_eq!(error, None, "API {} fails after what was acknowledged before it", R::KEY);
        reply
    }

    async fn retry<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
        mut is_new_write: bool,
    ) -> R::Response {
        let time_limit =
            if R::KEY == ApiKey::CreateTopics as i16 { CREATION_TIMEOUT } else { REQUEST_TIMEOUT };
        loop {
            let nodes = self.world.nodes();
            let node = nodes[self.turn % nodes.len()];
            let isolation = self.world.network.isolation(node);
            if let Ok(Some(reply)) = timeout(time_limit, self.call(node, version, request)).await {
                let is_transient = |error: ErrorCode| {
                    error.is_retriable() || error == ErrorCode::ConcurrentTransactions
                };
                if !ErrorCode::try_from_code(code(&reply)).is_some_and(is_transient) {
                    let was_alone =
                        isolation.is_some() && isolation == self.world.network.isolation(node);
                    assert!(
                        !(is_new_write && was_alone),
                        "node {node} acknowledged API {} alone",
                        R::KEY
                    );
                    return reply;
                }
            }
            (self.turn, is_new_write) = (self.turn + 1, false);
            sleep(BACKOFF).await;
        }
    }

    /// Sends one request to one node.
    pub async fn call<R: Request>(
        &self,
        node: i32,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        let (stream, dead) = self.world.connect(node)?;
        let mut connection = AsyncConnection::new(stream);
        let request = Encoded::new(version, request, 0).unwrap();
        connection.send(&request).await.ok()?;
        // The tasks of a killed node take a moment to end.
        let reply = connection.receive_frame().await.ok().filter(|_| !dead.is_cancelled())?;
        tracing::debug!("node {node} replies to API {} with {reply:?}", R::KEY);
        Some(request.decode_reply(reply).unwrap())
    }
}
