//! The APIs that are about many groups, and so gather their answers from several coordinators.

use clattering_coordinator::Request;
use clattering_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest,
    DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest,
    ListGroupsResponse,
};
use indexmap::IndexSet;

use super::{Call, expect_response};

pub(super) async fn describe_groups(
    call: Call<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let include_authorized_operations = request.include_authorized_operations;
    let requests = request.groups.into_iter();
    let requests =
        requests.map(|group_id| Request::Describe { group_id, include_authorized_operations });
    let groups = call.node.groups.ask_each(&call, requests, |it| expect_response!(Describe, it));
    DescribeGroupsResponse::default().with_groups(groups.await)
}

pub(super) async fn consumer_group_describe(
    call: Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let include_authorized_operations = request.include_authorized_operations;
    let describe = |group_id| Request::DescribeConsumer { group_id, include_authorized_operations };
    let requests = request.group_ids.into_iter().map(describe);
    let unwrap = |response| expect_response!(DescribeConsumer, response);
    let groups = call.node.groups.ask_each(&call, requests, unwrap).await;
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

pub(super) async fn delete_groups(
    call: Call<'_>,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let distinct: IndexSet<_> = request.groups_names.into_iter().collect();
    // All are submitted before any is awaited, so that they share syncs.
    let submit = |group_id| call.node.groups.submit(&call, Request::Delete(group_id));
    let deletions: Vec<_> = distinct.into_iter().map(submit).collect();
    let mut response = DeleteGroupsResponse::default();
    for deletion in deletions {
        let result = expect_response!(Delete, deletion.await);
        if result.error_code == 0 {
            call.node.groups.history.lock().forget(&result.group_id);
        }
        response.results.push(result);
    }
    response
}

pub(super) async fn list_groups(call: Call<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let mut all = ListGroupsResponse::default();
    for response in call.node.groups.ask_all(&call, Request::List(request)).await {
        let part = expect_response!(List, response);
        if part.error_code != 0 {
            return part;
        }
        all.groups.extend(part.groups);
    }
    all
}
