//! CreateTopics. A topic can be written as soon as the reply is out.

use clattering_metadata::create_topics;
use clattering_protocol::messages::create_topics_response::CreatableTopicResult;
use clattering_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::Call;

pub(super) async fn handle(call: Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let node = call.node;
    let decide =
        |image: &_| create_topics(image, &node.settings, &request, || node.random.topic_id());
    let (stored, mut response) = node.change_metadata(decide).await;
    if let Err(refusal) = stored {
        for result in response.topics.iter_mut().filter(|result| result.error_code == 0) {
            *result = CreatableTopicResult::default()
                .with_name(result.name.clone())
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.clone().into()));
        }
    }
    response
}
