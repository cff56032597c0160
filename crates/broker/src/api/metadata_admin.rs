//! The admin APIs that the metadata crate decides. A change is in effect when its reply is out.

use clattering_metadata as metadata;
use clattering_protocol::messages::create_topics_response::CreatableTopicResult;
use clattering_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse, ApiKey, CreateAclsRequest, CreateAclsResponse,
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteAclsRequest, DeleteAclsResponse, DeleteTopicsRequest, DeleteTopicsResponse,
    DescribeAclsRequest, DescribeAclsResponse, DescribeConfigsRequest, DescribeConfigsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, ListConfigResourcesRequest,
    ListConfigResourcesResponse,
};

use clattering_protocol::{DecodeError, Frame};

use super::Call;
use crate::node::blocking;

/// Carries out a decision. If it cannot be stored, each success among the response's `results`
/// is withdrawn.
macro_rules! carry_out {
    ($call:ident, $decide:ident($($argument:expr),*), $results:ident) => {{
        let settings = &$call.node.settings;
        let decide = |image: &_| metadata::$decide(image, settings, $($argument),*);
        let (stored, mut response) = $call.node.change_metadata(decide).await;
        if let Err(refusal) = stored {
            for result in response.$results.iter_mut().filter(|result| result.error_code == 0) {
                result.error_code = refusal.code.code();
                result.error_message = Some(refusal.message.clone().into());
            }
        }
        response
    }};
}

pub(super) async fn create_topics(
    call: Call<'_>,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let new_id = |name: &str| call.node.random.topic_id(name);
    let mut response = carry_out!(call, create_topics(&request, new_id), topics);
    // A topic that was not created has no id, size or settings.
    for result in response.topics.iter_mut().filter(|result| result.num_partitions > 0) {
        if result.error_code != 0 {
            *result = CreatableTopicResult::default()
                .with_name(result.name.clone())
                .with_error_code(result.error_code)
                .with_error_message(result.error_message.take());
        }
    }
    response
}

pub(super) async fn delete_topics(
    call: Call<'_>,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    carry_out!(call, delete_topics(&request, call.version), responses)
}

pub(super) async fn create_partitions(
    call: Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    carry_out!(call, create_partitions(&request), results)
}

pub(super) async fn alter_configs(
    call: Call<'_>,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    carry_out!(call, alter_configs(&request), responses)
}

pub(super) async fn incremental_alter_configs(
    call: Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    carry_out!(call, incremental_alter_configs(&request), responses)
}

pub(super) async fn describe_configs(
    call: Call<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    metadata::describe_configs(&call.node.catalog.topics().image, &call.node.settings, &request)
}

pub(super) async fn list_config_resources(
    call: Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let image = &call.node.catalog.topics().image;
    metadata::list_config_resources(image, &call.node.settings, &request, call.version)
}

/// Kafka takes such a request for a malformed one.
pub(super) fn has_unknown_acl_part(frame: &Frame) -> Result<bool, DecodeError> {
    macro_rules! is_unknown {
        ($it:expr, $kind:ident, $pattern:ident) => {
            [$it.$kind, $it.$pattern, $it.operation, $it.permission_type].contains(&0)
        };
    }
    Ok(match frame.api.key {
        ApiKey::CreateAcls => frame
            .decode::<CreateAclsRequest>()?
            .creations
            .iter()
            .any(|it| is_unknown!(it, resource_type, resource_pattern_type)),
        ApiKey::DeleteAcls => frame
            .decode::<DeleteAclsRequest>()?
            .filters
            .iter()
            .any(|it| is_unknown!(it, resource_type_filter, pattern_type_filter)),
        _ => {
            let filter = frame.decode::<DescribeAclsRequest>()?;
            is_unknown!(filter, resource_type_filter, pattern_type_filter)
        }
    })
}

pub(super) async fn describe_acls(
    call: Call<'_>,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let node = call.node.clone();
    blocking(move || {
        metadata::describe_acls(&node.catalog.topics().image, &node.settings, &request)
    })
    .await
}

pub(super) async fn create_acls(call: Call<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    carry_out!(call, create_acls(&request), results)
}

pub(super) async fn delete_acls(call: Call<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let mut response = carry_out!(call, delete_acls(&request), filter_results);
    let failed = response.filter_results.iter_mut().filter(|result| result.error_code != 0);
    failed.for_each(|result| result.matching_acls.clear());
    response
}

pub(super) async fn describe_credentials(
    call: Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    metadata::describe_credentials(&call.node.catalog.topics().image, &call.node.settings, &request)
}

pub(super) async fn alter_credentials(
    call: Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    carry_out!(call, alter_credentials(&request), results)
}
