//! What a client may do before it logs in, and after its login expires. The differential suite
//! covers the SASL exchanges themselves.

use bytes::Bytes;
use clattering_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use clattering_protocol::messages::*;
use clattering_protocol::scram::Scram;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, encode_request, eventually};

use crate::samples::{Target, sample};
use crate::support::TestBroker;
use crate::versions::every_version;

fn with_users(settings: &[(&str, &str)]) -> TestBroker {
    let mut settings = TestBroker::settings(settings);
    ["a", "b"].iter().for_each(|user| settings.add_user(user, user));
    TestBroker::start_on(Default::default(), settings, 0)
}

fn handshake() -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text("PLAIN"))
}

fn token(user: &str, password: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(format!("\0{user}\0{password}").into())
}

fn log_in(connection: &mut Connection, user: &str) -> SaslAuthenticateResponse {
    assert_eq!(connection.call(1, &handshake()).error_code, 0);
    connection.call(2, &token(user, user))
}

fn is_served(connection: &mut Connection) -> bool {
    connection.exchange(&encode_request(12, &metadata(&["t"]))).is_some()
}

#[test]
fn before_a_login_every_other_request_ends_the_connection() {
    let broker = with_users(&[]);
    let mut admin = broker.connect();
    log_in(&mut admin, "a");
    let target = Target::create(&mut admin, "x");
    for (api, version) in every_version() {
        let request = sample(api, version, &target).request;
        let is_answered = broker.connect().exchange(&request).is_some();
        assert_eq!(
            is_answered,
            matches!(api, ApiKey::ApiVersions | ApiKey::SaslHandshake),
            "{api:?}"
        );

        let mut midway = broker.connect();
        midway.call(1, &handshake());
        assert!(api == ApiKey::SaslAuthenticate || midway.exchange(&request).is_none(), "{api:?}");
    }
}

#[test]
fn a_request_right_behind_a_wrong_password_is_not_served() {
    let broker = with_users(&[]);
    for (password, errors, end) in [("wrong", 58, 0), ("a", 0, 1)] {
        let mut connection = broker.connect();
        let write = encode_request(9, &produce("t", 0, batch(&["v"])));
        connection.send_bytes(
            &[encode_request(1, &handshake()), encode_request(2, &token("a", password)), write]
                .concat(),
        );
        connection.receive::<SaslHandshakeRequest>(1);
        assert_eq!(connection.receive::<SaslAuthenticateRequest>(2).error_code, errors);
        assert_eq!(connection.receive_frame().is_some(), end == 1);
        let mut reader = broker.connect();
        log_in(&mut reader, "a");
        assert_eq!(reader.end_offset("t"), end);
    }
}

#[test]
fn after_a_handshake_v0_tokens_have_no_header() {
    let broker = with_users(&[]);
    for (password, reply) in [(b'a', Some(Bytes::new())), (b'x', None)] {
        let mut connection = broker.connect();
        connection.call(0, &handshake());
        assert_eq!(connection.exchange(&[0, 0, 0, 4, 0, b'a', 0, password]), reply);
        assert!(reply.is_none() || is_served(&mut connection));
    }
}

#[test]
fn a_login_ends_unless_the_same_user_renews_it() {
    let broker = with_users(&[("connections.max.reauth.ms", "1000")]);
    let [mut renewing, mut changing, mut idle] = [(); 3].map(|()| broker.connect());
    for connection in [&mut renewing, &mut changing, &mut idle] {
        assert_eq!(log_in(connection, "a").session_lifetime_ms, 1000);
    }
    eventually("the login's end", || (!is_served(&mut idle)).then_some(()));
    assert_eq!(log_in(&mut renewing, "a").error_code, 0);
    assert!(is_served(&mut renewing));
    assert_eq!(log_in(&mut changing, "b").error_code, 58);
    assert_eq!(changing.receive_frame(), None);
}

#[test]
fn a_large_request_before_the_login_is_not_read() {
    let broker = with_users(&[]);
    let mut connection = broker.connect();
    connection.call(1, &handshake());
    assert_eq!(connection.exchange(&[0, 8, 0, 1, 0, 36, 0, 2]), None);
}

/// Stores a user whose password is its name.
fn store_user(admin: &mut Connection, user: &str) {
    let salted = Scram::Sha256.salt_password(user.as_bytes(), b"salt", 4096);
    let credential = ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(1)
        .with_iterations(4096)
        .with_salt(Bytes::from_static(b"salt"))
        .with_salted_password(Bytes::copy_from_slice(&salted));
    let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
    assert_eq!(admin.call(0, &request).results[0].error_code, 0);
}

#[test]
fn the_removal_of_a_user_closes_its_connections() {
    let broker = with_users(&[]);
    let connect_as = |user| {
        let mut connection = broker.connect();
        assert_eq!(log_in(&mut connection, user).error_code, 0);
        connection
    };
    let mut admin = connect_as("a");
    ["gone", "kept"].iter().for_each(|user| store_user(&mut admin, user));
    let [mut remover, mut busy, mut idle, mut kept] =
        ["gone", "gone", "gone", "kept"].map(connect_as);
    store_user(&mut admin, "gone");
    assert!(is_served(&mut busy), "a new credential is no removal");

    let deletion = ScramCredentialDeletion::default().with_name(text("gone")).with_mechanism(1);
    let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
    assert_eq!(remover.call(0, &request).results[0].error_code, 0);
    assert!(!is_served(&mut busy));
    assert_eq!([idle.receive_frame(), remover.receive_frame()], [None, None]);
    assert!(is_served(&mut kept) && is_served(&mut admin));
}
