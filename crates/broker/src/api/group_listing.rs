//! DescribeGroups and ListGroups, which gather their answers from several coordinators.

use clattering_coordinator::Request;
use clattering_protocol::messages::{
    DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest, ListGroupsResponse,
};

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
