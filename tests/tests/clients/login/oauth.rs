//! Logins with OAuth tokens, by SASL/OAUTHBEARER and over HTTP.

use std::error::Error;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_protocol::messages::{
    MetadataRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use clattering_test_support::Connection;
use clattering_tests::{delivered, wait_for, wait_until};
use rdkafka::client::OAuthToken;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, ClientContext};
use ring::hmac;
use serde_json::json;

use super::issuer::{ISSUER, Issuer, Key, encode, now, token};
use super::*;

const OWN: &str = "listener.name.sasl_plaintext.oauthbearer";
const PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer";
const UNSIGNED_VALIDATOR: &str = "internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";
const SASL_AUTHENTICATION_FAILED: i16 = 58;

fn with_validator(class: &str) -> BrokerBuilder {
    Broker::builder()
        .topic("t", 1)
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.enabled.mechanisms", "OAUTHBEARER")
        .set(&format!("{OWN}.sasl.server.callback.handler.class"), &format!("{PACKAGE}.{class}"))
        .set("connection.failed.authentication.delay.ms", "0")
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:alice")
}

/// Only Alice may do anything.
fn trusting(key_set_url: &str) -> BrokerBuilder {
    with_validator("OAuthBearerValidatorCallbackHandler")
        .set(&format!("{OWN}.sasl.oauthbearer.jwks.endpoint.url"), key_set_url)
        .set("listener.name.sasl_plaintext.sasl.oauthbearer.expected.issuer", ISSUER)
        .set("sasl.oauthbearer.expected.audience", "other,kafka")
}

fn unsigned(changes: serde_json::Value) -> String {
    token(json!({"alg": "none"}), changes, |_| Vec::new())
}

fn handshake(connection: &mut Connection) {
    let request = SaslHandshakeRequest::default().with_mechanism("OAUTHBEARER".into());
    assert_eq!(connection.call(1, &request).error_code, 0);
}

fn request(message: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into())
}

fn bearer(token: &str) -> SaslAuthenticateRequest {
    request(&format!("n,,\x01auth=Bearer {token}\x01traceId=1\x01\x01"))
}

fn log_in(connection: &mut Connection, token: &str) -> SaslAuthenticateResponse {
    handshake(connection);
    connection.call(2, &bearer(token))
}

/// A refusal must take the steps of RFC 7628.
#[track_caller]
fn accepts(broker: &Broker, token: &str) -> bool {
    let mut connection = Connection::open(broker.address());
    let reply = log_in(&mut connection, token);
    assert_eq!(reply.error_code, 0);
    if reply.auth_bytes.is_empty() {
        connection.call(12, &MetadataRequest::default());
        return true;
    }
    let error = r#"{"status":"invalid_token"}"#;
    assert_eq!(reply.auth_bytes, error);
    let last = connection.call(2, &request("\x01"));
    assert_eq!(last.error_code, SASL_AUTHENTICATION_FAILED);
    assert_eq!(last.error_message.as_deref(), Some(error));
    assert!(connection.is_closed());
    false
}

#[test]
fn only_a_valid_token_of_the_issuer_logs_in() {
    let (rsa, ecdsa, ed25519) = (Key::rsa("r"), Key::ecdsa("e"), Key::ed25519("d"));
    let secret = hmac::Key::new(hmac::HMAC_SHA256, b"public secret");
    let variant = |id: &str, name: &str, value: &str| {
        let mut key = rsa.public();
        (key["kid"], key[name]) = (id.into(), value.into());
        key
    };
    let keys = json!({"keys": [
        {"kty": "unknown"},
        {"kid": "s", "kty": "oct", "k": encode("public secret")},
        Key::ecdsa("unused").public(), rsa.public(), ecdsa.public(), ed25519.public(),
        variant("encrypts", "use", "enc"), variant("only-rs256", "alg", "RS256"),
    ]});
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("keys"), keys.to_string()).unwrap();
    let url = format!("file://{}", dir.path().join("keys").display());
    let broker = trusting(&url).arg("--log-level=debug").start();

    let valid = [
        rsa.token(json!({})),
        rsa.sign(json!({"alg": "PS384", "kid": "r", "version": 1}), json!({})),
        ecdsa.sign(json!({"alg": "ES256"}), json!({"aud": ["x", "kafka"]})),
        ed25519.token(json!({"exp": now() - 1, "nbf": now() + 20})),
        ecdsa.token(json!({"exp": 1e18})),
    ];
    assert_eq!(valid.each_ref().map(|it| accepts(&broker, it)), [true; 5]);

    let with_secret = |message: &[u8]| hmac::sign(&secret, message).as_ref().to_vec();
    let invalid = [
        (ecdsa.token(json!({"exp": now() - 31})), "it has expired"),
        (ecdsa.token(json!({"exp": null})), r#"its claim "exp""#),
        (ecdsa.token(json!({"nbf": now() + 600})), "not valid yet"),
        (ecdsa.token(json!({"nbf": "soon"})), r#"its claim "nbf""#),
        (ecdsa.token(json!({"iss": "https://other.test"})), "its issuer"),
        (ecdsa.token(json!({"iss": null})), r#"its claim "iss""#),
        (ecdsa.token(json!({"aud": "mail"})), "its audience"),
        (ecdsa.token(json!({"aud": null})), r#"its claim "aud""#),
        (ecdsa.token(json!({"sub": ""})), r#"its claim "sub""#),
        (ecdsa.token(json!({"groups": "x".repeat(70_000)})), "too long"),
        (Key::ecdsa("e").token(json!({})), "its signature is wrong"),
        (unsigned(json!({})), "not signed"),
        (token(json!({"alg": "HS256", "kid": "s"}), json!({}), with_secret), "not signed"),
        (ecdsa.sign(json!({"alg": "ES256", "crit": ["x"], "x": 1}), json!({})), "not signed"),
        (rsa.sign(json!({"alg": "RS256", "kid": "encrypts"}), json!({})), "no key"),
        (rsa.sign(json!({"alg": "PS384", "kid": "only-rs256"}), json!({})), "no key"),
        ("é..".into(), "not a valid JSON Web Token"),
    ];
    let refusals =
        || Vec::from_iter(broker.log().into_iter().filter(|it| it.contains("refused a")));
    for (index, (token, cause)) in invalid.iter().enumerate() {
        assert!(!accepts(&broker, token), "{cause}");
        let logged = wait_until(cause, refusals, |lines| lines.len() > index);
        assert!(logged[index].contains(cause), "{cause}: {logged:#?}");
    }
    // Every token starts with the encoding of `{"`.
    assert!(!broker.log().concat().contains("eyJ"));
}

#[test]
fn a_faulty_first_message_fails_the_login() {
    let key = Key::ecdsa("k");
    let issuer = Issuer::start(&key);
    let broker = trusting(&issuer.url("/keys")).start();
    let error_code = |message: &str| {
        let mut connection = Connection::open(broker.address());
        handshake(&mut connection);
        let message = message.replace('^', "\x01").replace("TOKEN", &key.token(json!({})));
        connection.call(2, &request(&message)).error_code
    };
    assert_eq!(error_code("n,a=alice,^host=h^auth=bearer  TOKEN^^"), 0);
    let faulty = [
        "",
        "^",
        "n,,^^",
        "n,,^auth=Bearer TOKEN",
        "n,,^auth=Basic TOKEN^^",
        "n,,^auth=Bearer x^auth=Bearer TOKEN^^",
        "n,a=bob,^auth=Bearer TOKEN^^",
    ];
    assert_eq!(faulty.map(error_code), [SASL_AUTHENTICATION_FAILED; 7]);
}

#[test]
fn a_session_ends_with_its_token_unless_the_same_user_renews_it() {
    let key = Key::ecdsa("k");
    let issuer = Issuer::start(&key);
    let broker = trusting(&issuer.url("/keys"))
        .set("sasl.oauthbearer.clock.skew.seconds", "0")
        .set("sasl.oauthbearer.sub.claim.name", "client_id")
        .set("connections.max.reauth.ms", "600000")
        .start();
    let lasting =
        |user, seconds: u64| key.token(json!({"client_id": user, "exp": now() + seconds}));
    let [mut renewed, mut changed, mut expiring] = [(); 3].map(|()| {
        let mut connection = Connection::open(broker.address());
        let session = log_in(&mut connection, &lasting("alice", 3)).session_lifetime_ms;
        assert!((1..=3000).contains(&session), "{session}");
        connection
    });
    assert_eq!(log_in(&mut renewed, &lasting("alice", 3600)).session_lifetime_ms, 600_000);
    assert_eq!(log_in(&mut changed, &lasting("bob", 3600)).error_code, SASL_AUTHENTICATION_FAILED);
    let is_served = || expiring.try_call(12, &MetadataRequest::default()).is_ok();
    wait_for("the end of the session", is_served, false);
    assert_logged(&broker, r#"the login of "User:alice" has expired"#);
    renewed.call(12, &MetadataRequest::default());
}

#[test]
fn a_new_key_is_fetched_at_once_and_a_failing_issuer_leaves_the_old_keys() {
    let (old, new) = (Key::ecdsa("old"), Key::ecdsa("new"));
    let issuer = Issuer::start(&old);
    let started = Instant::now();
    let broker = trusting(&issuer.url("/keys")).start();
    let [by_old, by_new] = [&old, &new].map(|key| key.token(json!({})));
    assert!(accepts(&broker, &by_old));

    // While the issuer hangs, only the clients with an unknown key wait for it.
    let mut hanging = issuer.state();
    let mut waiting = [(); 20].map(|()| Connection::open(broker.address()));
    for connection in &mut waiting {
        handshake(connection);
        connection.send(2, &bearer(&by_new));
    }
    assert!(accepts(&broker, &by_old));
    hanging.keys = Some(vec![new.public()]);
    drop(hanging);
    for connection in &mut waiting {
        assert!(connection.receive::<SaslAuthenticateRequest>(2).session_lifetime_ms > 0);
    }
    assert!(!accepts(&broker, &by_old));
    let requests = issuer.state().key_set_requests;
    assert!(requests as u64 <= 1 + started.elapsed().as_secs(), "{requests}");

    issuer.state().keys = None;
    assert!(!accepts(&broker, &by_old));
    assert_logged(&broker, "the server answered 503");
    assert!(accepts(&broker, &by_new));
}

#[test]
fn the_broker_starts_without_its_issuer_and_drops_a_withdrawn_key_in_time() {
    let key = Key::ecdsa("k");
    let issuer = Issuer::start(&key);
    let keys = issuer.state().keys.take();
    let builder = trusting(&issuer.url("/keys"));
    let broker = builder.set("sasl.oauthbearer.jwks.endpoint.refresh.ms", "1000").start();
    let token = key.token(json!({}));
    assert!(!accepts(&broker, &token));
    issuer.state().keys = keys;
    wait_for("the first keys", || accepts(&broker, &token), true);
    issuer.state().keys = Some(Vec::new());
    wait_for("the refresh", || accepts(&broker, &token), false);
}

#[test]
fn keys_come_by_https_only_from_a_trusted_server() {
    let (key, certificates) = (Key::ecdsa("k"), Certificates::new());
    let issuer = Issuer::start_with_tls(&key, &certificates.path("broker"));
    let builder = trusting(&issuer.url("/keys"));
    let jaas = format!(
        r#"{PACKAGE}.OAuthBearerLoginModule required ssl.truststore.location="{}";"#,
        certificates.path("ca")
    );
    let broker = builder.clone().set(&format!("{OWN}.sasl.jaas.config"), &jaas).start();
    assert!(accepts(&broker, &key.token(json!({}))));
    let broker = builder.start();
    assert!(!accepts(&broker, &key.token(json!({}))));
    assert_logged(&broker, "invalid peer certificate");
}

#[test]
fn unsigned_tokens_log_in_where_their_validator_is_named() {
    let broker = with_validator(UNSIGNED_VALIDATOR).start();
    assert_logged(&broker, "accepts unsigned tokens");
    let tokens =
        [unsigned(json!({})), unsigned(json!({"exp": now() - 1})), Key::rsa("k").token(json!({}))];
    assert_eq!(tokens.map(|it| accepts(&broker, &it)), [true, false, false]);
}

#[test]
fn http_takes_the_listeners_tokens_and_passwords_only_if_the_listener_does() {
    let key = Key::ecdsa("k");
    let issuer = Issuer::start(&key);
    let logins = [
        format!("Bearer {}", key.token(json!({}))),
        format!("Bearer {}", key.token(json!({"sub": "bob"}))),
        format!("Bearer {}", key.token(json!({"exp": 1}))),
        format!("Bearer {}", unsigned(json!({}))),
        String::new(),
        format!("Basic {}", BASE64_STANDARD.encode(ALICE)),
    ];
    for (mechanisms, with_password) in [("OAUTHBEARER", 401), ("OAUTHBEARER,PLAIN", 200)] {
        let builder = with_alice(trusting(&issuer.url("/keys")));
        let broker = builder.set("sasl.enabled.mechanisms", mechanisms).start();
        let status = |login: &String| {
            broker.http().send("GET /api/topics/t", &[("Authorization", login)], "").0
        };
        assert_eq!(logins.each_ref().map(status), [200, 403, 401, 401, 401, with_password]);
    }
}

#[test]
fn http_takes_no_unsigned_token_if_another_listener_needs_a_password() {
    let broker = with_alice(with_validator(UNSIGNED_VALIDATOR))
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0,B://127.0.0.1:0")
        .set("listener.security.protocol.map", "SASL_PLAINTEXT:SASL_PLAINTEXT,B:SASL_PLAINTEXT")
        .set("listener.name.b.sasl.enabled.mechanisms", "PLAIN")
        .start();
    let token = unsigned(json!({}));
    assert!(accepts(&broker, &token));
    let logins = [format!("Bearer {token}"), format!("Basic {}", BASE64_STANDARD.encode(ALICE))];
    let status =
        |login: String| broker.http().send("GET /api/topics/t", &[("Authorization", &login)], "").0;
    assert_eq!(logins.map(status), [401, 200]);
}

struct FixedToken(String);

impl ClientContext for FixedToken {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        let lifetime_ms = (now() as i64 + 3600) * 1000;
        Ok(OAuthToken { token: self.0.clone(), principal_name: "alice".into(), lifetime_ms })
    }
}

#[test]
fn librdkafka_logs_in_with_a_token_of_the_issuer_alone() {
    let key = Key::rsa("k");
    let issuer = Issuer::start(&key);
    let broker = trusting(&issuer.url("/keys")).start();
    let producer = |changes| -> FutureProducer<FixedToken> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", broker.address());
        config.set("security.protocol", "sasl_plaintext").set("sasl.mechanism", "OAUTHBEARER");
        config.create_with_context(FixedToken(key.token(changes))).unwrap()
    };
    let record = || FutureRecord::<str, str>::to("t").payload("v");
    let foreign = producer(json!({"iss": "https://other.test"}));
    let _never_delivered = foreign.send_result(record());
    assert_logged(&broker, r#"its login failed: {"status":"invalid_token"}"#);
    let own = producer(json!({}));
    assert_eq!(delivered(own.send_result(record()).unwrap()).offset, 0);
}

#[cfg(feature = "stock-tools")]
#[test]
fn java_logs_in_with_client_credentials_and_is_told_of_an_expired_token() {
    let key = Key::rsa("k");
    let issuer = Issuer::start(&key);
    let broker = trusting(&issuer.url("/keys")).start();
    let (dir, url) = (TempDir::new().unwrap(), issuer.url("/token"));
    let properties = format!(
        "security.protocol=SASL_PLAINTEXT
        sasl.mechanism=OAUTHBEARER
        sasl.login.callback.handler.class={PACKAGE}.OAuthBearerLoginCallbackHandler
        sasl.jaas.config={PACKAGE}.OAuthBearerLoginModule required extension_traceId=\"1\";
        sasl.oauthbearer.client.credentials.client.id=alice
        sasl.oauthbearer.client.credentials.client.secret=secret
        sasl.oauthbearer.token.endpoint.url={url}"
    );
    fs::write(dir.path().join("client"), properties).unwrap();
    let list = || {
        clattering_tests::Tool::against(&broker, "topics --list")
            .arg("--command-config")
            .arg(dir.path().join("client"))
            .property("org.apache.kafka.sasl.oauthbearer.allowed.urls", &url)
    };
    assert_eq!(list().run(), ["t"]);
    issuer.state().token = key.token(json!({"iat": now() - 600, "exp": now() - 300}));
    let output = list().run_to_any_end().join("\n");
    assert!(output.contains(r#"{"status":"invalid_token"}"#), "{output}");
}
