//! This module decides DescribeUserScramCredentials and AlterUserScramCredentials (KIP-554).
//!
//! The users that the broker was started with are described, and cannot be altered.

use std::collections::BTreeSet;

use clattering_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use clattering_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use clattering_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use clattering_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use clattering_protocol::scram::{ITERATIONS, Scram, Verifier};
use clattering_protocol::{ErrorCode, StrBytes};

use super::distinct;
use crate::{Change, Image, Refusal, Settings};

const MAX_CREDENTIALS: usize = 100_000;
const MAX_NAME_OR_SALT_BYTES: usize = 1024;

pub fn describe_credentials(
    image: &Image,
    settings: &Settings,
    request: &DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let mut names: Vec<&str> = request.users.iter().flatten().map(|user| &*user.name).collect();
    if names.is_empty() {
        names.extend(BTreeSet::from_iter(settings.users.names().chain(image.users().names())));
    }
    let results = distinct(names, |name| *name).map(|(name, is_repeated)| {
        let result =
            DescribeUserScramCredentialsResult::default().with_user(name.to_owned().into());
        let infos = settings.verifiers(image, name).map(|verifier| {
            CredentialInfo::default()
                .with_mechanism(verifier.scram as i8)
                .with_iterations(verifier.iterations as i32)
        });
        let infos: Vec<_> = infos.collect();
        let (code, message) = if is_repeated {
            let twice =
                "Cannot describe SCRAM credentials for the same user twice in a single request";
            (ErrorCode::DuplicateResource, twice)
        } else if infos.is_empty() {
            (
                ErrorCode::ResourceNotFound,
                "Attempt to describe a user credential that does not exist",
            )
        } else {
            return result.with_credential_infos(infos);
        };
        result
            .with_error_code(code.code())
            .with_error_message(Some(format!("{message}: {name}").into()))
    });
    DescribeUserScramCredentialsResponse::default().with_results(results.collect())
}

pub fn alter_credentials(
    image: &Image,
    settings: &Settings,
    request: &AlterUserScramCredentialsRequest,
) -> (Vec<Change>, AlterUserScramCredentialsResponse) {
    let deletions = request.deletions.iter().map(|it| (&it.name, it.mechanism, None));
    let upsertions = request.upsertions.iter().map(|it| (&it.name, it.mechanism, Some(it)));
    let (mut changes, mut response) = (Vec::new(), AlterUserScramCredentialsResponse::default());
    for ((name, mechanism, new), is_repeated) in distinct(deletions.chain(upsertions), |it| it.0) {
        let outcome = if is_repeated {
            let message = "A user credential cannot be altered twice in the same request";
            Err(Refusal::new(ErrorCode::DuplicateResource, message))
        } else if new.is_some() && image.users().verifier_count() + changes.len() >= MAX_CREDENTIALS
        {
            let message = format!("The broker stores at most {MAX_CREDENTIALS} credentials.");
            Err(Refusal::new(ErrorCode::PolicyViolation, message))
        } else {
            plan(image, settings, name, mechanism, new)
        };
        let (code, message) = match outcome.map(|change| changes.push(change)) {
            Ok(()) => (0, None),
            Err(refusal) => (refusal.code.code(), Some(refusal.message.into())),
        };
        let result = AlterUserScramCredentialsResult::default().with_user(name.clone());
        response.results.push(result.with_error_code(code).with_error_message(message));
    }
    (changes, response)
}

fn plan(
    image: &Image,
    settings: &Settings,
    name: &StrBytes,
    mechanism: i8,
    new: Option<&ScramCredentialUpsertion>,
) -> Result<Change, Refusal> {
    if name.is_empty() {
        return Err(unacceptable("Username must not be empty"));
    }
    let scram = Scram::numbered(mechanism).ok_or_else(|| {
        Refusal::new(ErrorCode::UnsupportedSaslMechanism, "Unknown SCRAM mechanism")
    })?;
    let verifier = new.map(|new| verifier(scram, new)).transpose()?;
    if settings.users.has(name) && (new.is_some() || !image.users().has(name)) {
        let message = "The broker was started with this user, so only a restart can change it";
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    if new.is_none() && image.users().verifiers(name).all(|it| it.scram != scram) {
        let message = "Attempt to delete a user credential that does not exist";
        return Err(Refusal::new(ErrorCode::ResourceNotFound, message));
    }
    Ok(Change::Credential { user: name.as_str().into(), scram, verifier })
}

fn verifier(scram: Scram, new: &ScramCredentialUpsertion) -> Result<Verifier, Refusal> {
    match u32::try_from(new.iterations).unwrap_or(0) {
        count if count < *ITERATIONS.start() => Err(unacceptable("Too few iterations")),
        count if count > *ITERATIONS.end() => Err(unacceptable("Too many iterations")),
        _ if new.name.len().max(new.salt.len()) > MAX_NAME_OR_SALT_BYTES => Err(unacceptable(
            format!("A user's name and its salt may each have {MAX_NAME_OR_SALT_BYTES} bytes"),
        )),
        count => Ok(Verifier::of_salted_password(scram, &new.salted_password, &new.salt, count)),
    }
}

fn unacceptable(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::UnacceptableCredential, message)
}
