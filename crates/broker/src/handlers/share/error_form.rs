//! How ShareFetch and ShareAcknowledge fail as a whole.

use clattering_protocol::messages::{ShareAcknowledgeRequest, ShareFetchRequest};

use crate::api::ErrorForm;
use crate::services::faults::{RequestPart, Selector};

macro_rules! share_error_form {
    ($request:ty) => {
        impl ErrorForm for $request {
            fn is_named_by(&self, selector: &Selector) -> bool {
                let group = self.group_id.as_ref().map_or("", |id| id.as_str());
                selector.covers(RequestPart::group(group))
                    || self.topics.iter().any(|topic| {
                        topic.partitions.iter().any(|it| {
                            let part = RequestPart::partition("", it.partition_index);
                            selector.covers(part.with_id(topic.topic_id).of_group(group))
                        })
                    })
            }

            fn refusal(&self, _version: i16, code: i16) -> Self::Response {
                Self::Response::default().with_error_code(code)
            }
        }
    };
}

share_error_form!(ShareFetchRequest);
share_error_form!(ShareAcknowledgeRequest);
