//! Stored users and ACLs.

use std::collections::BTreeMap;

use bytes::Bytes;
use clattering_metadata::Acl;
use clattering_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_protocol::messages::delete_acls_request::DeleteAclsFilter;
use clattering_protocol::messages::{
    AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest,
    DescribeUserScramCredentialsRequest,
};
use clattering_protocol::scram::{ITERATIONS, Scram, random_bytes};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::client::{Route, text};
use crate::error::{check_with, only};
use crate::{Client, Error, Result};

/// In a filter for ACLs, this number matches every resource type, pattern, operation or permission.
const ANY: i8 = 1;

impl Client {
    /// Lists the users that have SCRAM credentials, each with its mechanisms.
    pub fn users(&mut self) -> Result<BTreeMap<String, Vec<Scram>>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        let reply = self.retry(|client| client.call(Route::Any, &request))?;
        check_with(reply.error_code, &reply.error_message, "the users of", self.bootstrap())?;
        let users = reply.results.iter().map(|user| {
            let mechanisms = user.credential_infos.iter().map(|it| Scram::numbered(it.mechanism));
            (user.user.to_string(), mechanisms.flatten().collect())
        });
        Ok(users.collect())
    }

    /// Stores a credential. The password is salted here, and is not sent.
    pub fn set_password(&mut self, user: &str, scram: Scram, password: &str) -> Result<()> {
        let (salt, iterations) = (random_bytes(), *ITERATIONS.start());
        let credential = ScramCredentialUpsertion::default()
            .with_name(text(user))
            .with_mechanism(scram as i8)
            .with_iterations(iterations as i32)
            .with_salted_password(
                scram.salt_password(password.as_bytes(), &salt, iterations).into(),
            )
            .with_salt(Bytes::copy_from_slice(&salt));
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
        self.alter_credential(user, &request)
    }

    pub fn delete_credential(&mut self, user: &str, scram: Scram) -> Result<()> {
        let credential =
            ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(scram as i8);
        let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![credential]);
        self.alter_credential(user, &request)
    }

    fn alter_credential(
        &mut self,
        user: &str,
        request: &AlterUserScramCredentialsRequest,
    ) -> Result<()> {
        let result = only(self.call(Route::Any, request)?.results)?;
        check_with(result.error_code, &result.error_message, "user", user)
    }

    /// Lists all ACLs, in order.
    pub fn acls(&mut self) -> Result<Vec<Acl>> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let reply = self.retry(|client| client.call(Route::Any, &request))?;
        self.check_acls(reply.error_code, &reply.error_message)?;
        let mut acls = Vec::new();
        for resource in &reply.resources {
            for it in &resource.acls {
                let numbers = [
                    resource.resource_type,
                    resource.pattern_type,
                    it.operation,
                    it.permission_type,
                ];
                let acl = Acl::new(numbers, &resource.resource_name, &it.principal, &it.host);
                acls.push(acl.ok_or(Error::Invalid("an ACL is of an unknown kind".into()))?);
            }
        }
        acls.sort();
        Ok(acls)
    }

    pub fn create_acls(&mut self, acls: &[Acl]) -> Result<()> {
        let creations = acls.iter().map(|it| {
            AclCreation::default()
                .with_resource_type(it.resource_type as i8)
                .with_resource_name(text(&it.name))
                .with_resource_pattern_type(it.pattern as i8)
                .with_principal(text(&it.principal))
                .with_host(text(&it.host))
                .with_operation(it.operation as i8)
                .with_permission_type(it.permission as i8)
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        let results = self.retry(|client| client.call(Route::Any, &request))?.results;
        results.iter().try_for_each(|it| self.check_acls(it.error_code, &it.error_message))
    }

    /// Deletes exactly these ACLs.
    pub fn delete_acls(&mut self, acls: &[Acl]) -> Result<()> {
        let filters = acls.iter().map(|it| {
            DeleteAclsFilter::default()
                .with_resource_type_filter(it.resource_type as i8)
                .with_resource_name_filter(Some(text(&it.name)))
                .with_pattern_type_filter(it.pattern as i8)
                .with_principal_filter(Some(text(&it.principal)))
                .with_host_filter(Some(text(&it.host)))
                .with_operation(it.operation as i8)
                .with_permission_type(it.permission as i8)
        });
        let request = DeleteAclsRequest::default().with_filters(filters.collect());
        for result in self.retry(|client| client.call(Route::Any, &request))?.filter_results {
            self.check_acls(result.error_code, &result.error_message)?;
            let mut deleted = result.matching_acls.iter();
            deleted.try_for_each(|it| self.check_acls(it.error_code, &it.error_message))?;
        }
        Ok(())
    }

    fn check_acls(&self, code: i16, message: &Option<StrBytes>) -> Result<()> {
        let message = match code == ErrorCode::SecurityDisabled.code() {
            true => &Some("the broker has no authorizer; set its authorizer.class.name".into()),
            false => message,
        };
        check_with(code, message, "the ACLs of", self.bootstrap())
    }
}
