//! This module decides DescribeAcls, CreateAcls and DeleteAcls.

use std::collections::BTreeSet;

use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_protocol::messages::create_acls_response::AclCreationResult;
use clattering_protocol::messages::delete_acls_request::DeleteAclsFilter as Filter;
use clattering_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use clattering_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use clattering_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::acl::{CLUSTER_NAME, is_valid_host};
use crate::{Acl, Change, Image, Operation, Pattern, Permission, Refusal, ResourceType, Settings};

const MAX_ACLS: usize = 200_000;
/// An ACL's resource name, principal and host may have this many bytes together.
const MAX_ACL_BYTES: usize = 1024;
/// One request may create or delete this many ACLs, as in Kafka.
const MAX_CHANGES: usize = 10_000;
/// Each filter visits every ACL, and other changes to the metadata wait meanwhile.
const MAX_COMPARISONS: usize = 100_000_000;

/// In a filter, this matches any value of the field.
const ANY: i8 = 1;
/// In a filter, this matches every pattern that applies to the name.
const MATCH: i8 = 2;

pub fn describe_acls(
    image: &Image,
    settings: &Settings,
    request: &DescribeAclsRequest,
) -> DescribeAclsResponse {
    let filter = Filter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter.clone())
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter.clone())
        .with_host_filter(request.host_filter.clone())
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    if let Err(refusal) = check_enabled(settings) {
        let (code, message) = on_wire(Err(refusal));
        return DescribeAclsResponse::default().with_error_code(code).with_error_message(message);
    }
    let found: Vec<_> = image.acls().iter().filter(|acl| matches(&filter, acl)).collect();
    let by_pattern = found.chunk_by(|a, b| {
        (a.resource_type, a.pattern, &a.name) == (b.resource_type, b.pattern, &b.name)
    });
    let describe = |acl: &&Acl| {
        AclDescription::default()
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    };
    let resources = by_pattern.map(|acls| {
        DescribeAclsResource::default()
            .with_resource_type(acls[0].resource_type as i8)
            .with_resource_name(text(&acls[0].name))
            .with_pattern_type(acls[0].pattern as i8)
            .with_acls(acls.iter().map(describe).collect())
    });
    DescribeAclsResponse::default().with_resources(resources.collect())
}

pub fn create_acls(
    image: &Image,
    settings: &Settings,
    request: &CreateAclsRequest,
) -> (Vec<Change>, CreateAclsResponse) {
    // If any item has a value that only a filter may have, Kafka fails the whole request.
    let is_filter =
        |it: &AclCreation| numbers(it).contains(&ANY) || it.resource_pattern_type == MATCH;
    if settings.authorizer.is_some() && request.creations.iter().any(is_filter) {
        let failed =
            AclCreationResult::default().with_error_code(ErrorCode::UnknownServerError.code());
        let results = vec![failed.with_error_message(None); request.creations.len()];
        return (Vec::new(), CreateAclsResponse::default().with_results(results));
    }
    let mut new = BTreeSet::new();
    let mut create = |creation| {
        check_enabled(settings)?;
        check_size(request.creations.len() <= MAX_CHANGES)?;
        let acl = parse(creation)?;
        if image.acls().contains(&acl) {
            return Ok(());
        }
        if image.acls().count() + new.len() >= MAX_ACLS {
            let message = format!("The broker stores at most {MAX_ACLS} ACLs.");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        new.insert(acl);
        Ok(())
    };
    let results = request.creations.iter().map(|creation| {
        let (code, message) = on_wire(create(creation));
        AclCreationResult::default()
            .with_error_code(code)
            .with_error_message(message.or(Some(text(""))))
    });
    let response = CreateAclsResponse::default().with_results(results.collect());
    (new.into_iter().map(|acl| Change::Acl { acl, exists: true }).collect(), response)
}

pub fn delete_acls(
    image: &Image,
    settings: &Settings,
    request: &DeleteAclsRequest,
) -> (Vec<Change>, DeleteAclsResponse) {
    let all: Vec<_> = image.acls().iter().collect();
    let (mut to_delete, mut listed, mut comparisons) = (BTreeSet::new(), 0, 0);
    let mut delete = |filter: &Filter, deleted: &mut Vec<_>| {
        check_enabled(settings)?;
        check_filter(filter)?;
        comparisons += all.len();
        check_size(comparisons <= MAX_COMPARISONS)?;
        let found: Vec<_> = all.iter().copied().filter(|acl| matches(filter, acl)).collect();
        check_size(listed + found.len() <= MAX_CHANGES)?;
        listed += found.len();
        deleted.extend(found.iter().copied().map(matching));
        to_delete.extend(found);
        Ok(())
    };
    let results = request.filters.iter().map(|filter| {
        let mut result = DeleteAclsFilterResult::default();
        (result.error_code, result.error_message) =
            on_wire(delete(filter, &mut result.matching_acls));
        result
    });
    let response = DeleteAclsResponse::default().with_filter_results(results.collect());
    let changes = to_delete.into_iter().map(|acl| Change::Acl { acl: acl.clone(), exists: false });
    (changes.collect(), response)
}

fn check_enabled(settings: &Settings) -> Result<(), Refusal> {
    let disabled = || Refusal::new(ErrorCode::SecurityDisabled, "The broker has no authorizer.");
    settings.authorizer.as_ref().map(drop).ok_or_else(disabled)
}

fn check_size(fits: bool) -> Result<(), Refusal> {
    let message = "This is too much for one request. Send it in smaller parts.";
    fits.then_some(()).ok_or_else(|| Refusal::new(ErrorCode::PolicyViolation, message))
}

fn numbers(it: &AclCreation) -> [i8; 4] {
    [it.resource_type, it.resource_pattern_type, it.operation, it.permission_type]
}

fn check_filter(it: &Filter) -> Result<(), Refusal> {
    let is_known = (it.resource_type_filter == ANY
        || ResourceType::numbered(it.resource_type_filter).is_some())
        && ([ANY, MATCH].contains(&it.pattern_type_filter)
            || Pattern::numbered(it.pattern_type_filter).is_some())
        && (it.operation == ANY || Operation::numbered(it.operation).is_some())
        && (it.permission_type == ANY || Permission::numbered(it.permission_type).is_some());
    is_known
        .then_some(())
        .ok_or_else(|| Refusal::invalid_request("The filter has an unknown value."))
}

fn parse(it: &AclCreation) -> Result<Acl, Refusal> {
    let invalid = |message: &str| Err(Refusal::invalid_request(message));
    if it.resource_name.len() + it.principal.len() + it.host.len() > MAX_ACL_BYTES {
        return invalid(&format!("An ACL's texts may have {MAX_ACL_BYTES} bytes together."));
    }
    let Some(acl) = Acl::new(numbers(it), &it.resource_name, &it.principal, &it.host) else {
        return invalid("An ACL needs one resource type, pattern, operation and permission.");
    };
    if acl.resource_type == ResourceType::Cluster && *acl.name != *CLUSTER_NAME {
        invalid("The cluster's name in an ACL is kafka-cluster.")
    } else if acl.name.is_empty() {
        invalid("An ACL needs a resource name.")
    } else if !acl.principal.contains(':') {
        invalid("A principal is written as TYPE:NAME, such as User:alice.")
    } else if acl.host.is_empty() {
        invalid("An ACL needs a host, or * for all.")
    } else if !is_valid_host(&acl.host) {
        invalid("A range of hosts is written as ADDRESS/BITS, such as 10.0.0.0/8.")
    } else {
        Ok(acl)
    }
}

fn matches(filter: &Filter, acl: &Acl) -> bool {
    let is = |wanted: i8, number: i8| wanted == ANY || wanted == number;
    let reads = |wanted: &Option<StrBytes>, text| wanted.as_deref().is_none_or(|it| it == text);
    let has_pattern = || match filter.pattern_type_filter {
        MATCH => filter.resource_name_filter.as_ref().is_none_or(|name| acl.applies_to(name)),
        wanted => is(wanted, acl.pattern as i8) && reads(&filter.resource_name_filter, &*acl.name),
    };
    is(filter.resource_type_filter, acl.resource_type as i8)
        && is(filter.operation, acl.operation as i8)
        && is(filter.permission_type, acl.permission as i8)
        && has_pattern()
        && reads(&filter.principal_filter, &*acl.principal)
        && reads(&filter.host_filter, &*acl.host)
}

fn matching(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type as i8)
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern as i8)
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

fn on_wire(outcome: Result<(), Refusal>) -> (i16, Option<StrBytes>) {
    outcome.map_or_else(|it| (it.code.code(), Some(it.message.into())), |()| (0, None))
}
