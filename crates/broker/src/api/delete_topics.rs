//! DeleteTopics. A topic's files and its groups' offsets are gone when the reply is out.

use clattering_metadata::delete_topics;
use clattering_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::Call;

pub(super) async fn handle(call: Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let decide = |image: &_| delete_topics(image, &call.node.settings, &request, call.version);
    let (stored, mut response) = call.node.change_metadata(decide).await;
    if let Err(refusal) = stored {
        for result in response.responses.iter_mut().filter(|result| result.error_code == 0) {
            result.error_code = refusal.code.code();
            result.error_message = Some(refusal.message.clone().into());
        }
    }
    response
}
