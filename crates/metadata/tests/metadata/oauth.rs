//! The settings of SASL/OAUTHBEARER.

use clattering_metadata::{KeySetLocation, Mechanism, OAuthSettings};

use crate::{settings, try_settings};

const LISTENER: &str = "listeners=A://:1;listener.security.protocol.map=A:SASL_PLAINTEXT;\
    sasl.enabled.mechanisms=PLAIN,OAUTHBEARER";
const HANDLER: &str = "sasl.server.callback.handler.class=\
    org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
const URL: &str = "sasl.oauthbearer.jwks.endpoint.url=https://h/keys";
const ISSUER: &str = "sasl.oauthbearer.expected.issuer=i";
const AUDIENCE: &str = "sasl.oauthbearer.expected.audience=a, b";

fn with_handler(more: &str) -> String {
    format!("{LISTENER};listener.name.a.oauthbearer.{HANDLER};{more}")
}

fn oauth(more: &str) -> OAuthSettings {
    settings(&with_handler(more)).listeners.remove(0).sasl.oauth.unwrap()
}

#[test]
fn a_set_up_that_would_accept_unchecked_tokens_is_refused() {
    let complete = format!("{URL};{ISSUER};{AUDIENCE}");
    let validator = "sasl.oauthbearer.jwt.validator.class=\
        org.apache.kafka.common.security.oauthbearer.ClientJwtValidator";
    let cases = [
        (format!("{LISTENER};{complete}"), "unsigned tokens"),
        (format!("{LISTENER};{complete};{HANDLER}"), "unsigned tokens"),
        (with_handler(&format!("{ISSUER};{AUDIENCE}")), "needs sasl.oauthbearer.jwks"),
        (with_handler(&format!("{URL};{AUDIENCE}")), "needs sasl.oauthbearer.expected.issuer"),
        (with_handler(&format!("{URL};{ISSUER}")), "needs sasl.oauthbearer.expected.audience"),
        (with_handler(&format!("{complete};{validator}")), "Java plug-in"),
    ];
    for (line, cause) in cases {
        let said = try_settings(&line).unwrap_err().to_string();
        assert!(said.contains(cause), "{line}: {said}");
    }
    let waiver = "sasl.oauthbearer.allow.unverified";
    let waived = oauth(&format!("{URL};{waiver}.issuer=true;{waiver}.audience=true"));
    assert_eq!((waived.issuer, waived.audiences.len()), (None, 0));
}

#[test]
fn a_mechanisms_value_overrules_the_listeners_which_overrules_the_brokers() {
    let (listener, claim) = ("listener.name.a", "sasl.oauthbearer.sub.claim.name");
    let it = oauth(&format!(
        "{URL};{AUDIENCE};{listener}.{ISSUER}2;{ISSUER};{listener}.oauthbearer.{claim}=own;\
         {listener}.{claim}=other"
    ));
    assert_eq!((it.issuer.as_deref(), &*it.subject_claim), (Some("i2"), "own"));
    assert_eq!(it.audiences, ["a", "b"]);
}

#[test]
fn settings_that_no_listener_uses_are_named() {
    let client = "sasl.oauthbearer.client.credentials.client.secret";
    let used = settings(&with_handler(&format!("{URL};{ISSUER};{AUDIENCE};{client}=x")));
    assert_eq!(used.ignored(), [client]);
    let unused = settings(&format!("sasl.enabled.mechanisms=PLAIN,OAUTHBEARER;{URL}"));
    assert_eq!(unused.ignored(), ["sasl.oauthbearer.jwks.endpoint.url"]);
    assert_eq!(unused.listeners[0].sasl.mechanisms, [Mechanism::Plain]);
}

#[test]
fn a_key_set_is_in_a_file_or_on_a_web_server() {
    for url in ["file:/k", "file:///k", "FILE://localhost/k"] {
        assert_eq!(url.parse(), Ok(KeySetLocation::File("/k".into())));
    }
    for url in ["/k", "ftp://h/k", "https:///k", "file://h/k", "https://a:hunter2@h/k"] {
        assert!(!url.parse::<KeySetLocation>().unwrap_err().to_string().contains("hunter"));
    }
}
