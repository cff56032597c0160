//! ACLs. The clients here do not log in, so they are `User:ANONYMOUS`.

mod decisions;
mod enforcement;
mod group_actions;

use clattering_broker::{Operation, Resource};
use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_protocol::messages::delete_acls_request::DeleteAclsFilter;
use clattering_protocol::messages::*;
use clattering_test_support::Connection;
use clattering_test_support::requests::text;

use crate::support::TestBroker;

const ME: &str = "User:ANONYMOUS";
const ANY: i8 = 1;
const PREFIXED: i8 = 4;
const DENY: i8 = 2;

/// Starts a broker with an authorizer. A resource that no ACL names is open to all, so that a test
/// can set itself up.
pub fn guarded_broker(super_users: &str) -> TestBroker {
    TestBroker::start_with(&[
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("allow.everyone.if.no.acl.found", "true"),
        ("super.users", super_users),
    ])
}

/// Builds an ACL that allows the operation to this client.
pub fn acl(operation: Operation, resource: Resource<'_>) -> AclCreation {
    let (kind, name) = resource.parts();
    AclCreation::default()
        .with_resource_type(kind as i8)
        .with_resource_name(text(name))
        .with_principal(text(ME))
        .with_host(text("*"))
        .with_operation(operation as i8)
        .with_permission_type(3)
}

fn denial(operation: Operation, resource: Resource<'_>) -> AclCreation {
    acl(operation, resource).with_permission_type(DENY)
}

pub fn describe_acls() -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

pub fn delete_acls(principal: &str) -> DeleteAclsRequest {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(Some(text(principal)))
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    DeleteAclsRequest::default().with_filters(vec![filter])
}

fn try_create(
    connection: &mut Connection,
    acls: impl IntoIterator<Item = AclCreation>,
) -> Vec<i16> {
    let request = CreateAclsRequest::default().with_creations(acls.into_iter().collect());
    connection.call(3, &request).results.iter().map(|result| result.error_code).collect()
}

#[track_caller]
fn create(connection: &mut Connection, acls: impl IntoIterator<Item = AclCreation>) {
    assert!(try_create(connection, acls).iter().all(|code| *code == 0));
}
