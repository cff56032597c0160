//! Why Kafka's APIs cannot change the members of a cluster.
//!
//! Every node is both a broker and a voter, and `clattering cluster` changes the two together.

use clattering_metadata::Refusal;
use clattering_protocol::{ErrorCode, StrBytes};

use crate::api::Call;

/// Refuses to unregister a node. The error is `unknown` if the cluster has no such node.
pub(super) fn refuse_to_unregister(call: &Call<'_>, id: i32, unknown: ErrorCode) -> Refusal {
    if id == call.env.id.0 || call.topics().image.node(id).is_some() {
        let message = format!(
            "Node {id} is both a broker and a controller. To take it out of a cluster, drain it, \
             stop it, and run `clattering cluster remove {id}`."
        );
        Refusal::new(ErrorCode::InvalidRequest, message)
    } else {
        Refusal::new(unknown, format!("Node {id} is not currently registered."))
    }
}

/// Refuses to add or remove a voter, as Kafka does when its quorum is static. `advice` says what
/// to do instead.
pub(super) fn refuse_voter_change(
    call: &Call<'_>,
    cluster_id: Option<&StrBytes>,
    is_valid_voter: bool,
    advice: &str,
) -> Refusal {
    let own_id = &call.env.cluster_id;
    if cluster_id.is_some_and(|id| id != own_id) {
        let message = format!("The request is for another cluster. This one has the id {own_id}.");
        Refusal::new(ErrorCode::InconsistentClusterId, message)
    } else if is_valid_voter {
        let message = format!("Every node is a voter, so voters cannot be changed alone. {advice}");
        Refusal::new(ErrorCode::UnsupportedVersion, message)
    } else {
        Refusal::new(ErrorCode::InvalidRequest, "The request does not include a valid voter.")
    }
}
