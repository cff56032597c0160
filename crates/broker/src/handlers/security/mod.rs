//! The APIs of logins, users and ACLs.

mod alter_user_scram_credentials;
mod create_acls;
mod delete_acls;
mod describe_acls;
mod describe_user_scram_credentials;
mod sasl_authenticate;
mod sasl_handshake;

use clattering_protocol::DecodeError;

/// Kafka takes a request for malformed if a part of an ACL has the code 0, which stands for UNKNOWN.
fn check_acl_codes(codes: [i8; 4]) -> Result<(), DecodeError> {
    match codes.contains(&0) {
        true => Err(DecodeError::Malformed("a part of an ACL is UNKNOWN".into())),
        false => Ok(()),
    }
}
