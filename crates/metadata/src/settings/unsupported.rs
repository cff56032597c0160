//! This module decides what becomes of a setting that has no effect here. It is ignored if that
//! cannot weaken anything, and otherwise the refusal names the cause and the way out.

use super::oauth;
use crate::definitions::{self, Definition};

pub(super) const KERBEROS: &str = "Kerberos (GSSAPI) is not supported. Remove its settings, and let \
    clients log in with PLAIN, SCRAM or a certificate";
const OAUTH_PLUG_IN: &str = "it belongs to a Java plug-in for OAuth, and Clattering runs no Java. \
    Use Kafka's own validator and sasl.oauthbearer.* settings, as in docs/security.md";
pub(super) const PLUG_IN: &str = "it needs a Java plug-in, and Clattering runs no Java. Remove it, \
    and use the built-in users and ACLs of docs/security.md";

/// A name with a word that starts like one of these asks to keep somebody out.
const RESTRICTING_WORDS: [&str; 6] = ["acl", "auth", "cipher", "kerberos", "keytab", "oauth"];
/// A name with one of these words asks for protection only if it turns something on or chooses how.
const PROTECTION_WORDS: [&str; 7] = ["jaas", "ldap", "sasl", "scram", "security", "ssl", "tls"];
/// These parts mark loggers, Kubernetes' service links and the settings of other programs, whose
/// names may contain any word.
const NOT_SECURITY: [&str; 7] =
    ["basic.auth", "clusters.", "event.logger", "log4j", ".port", "service.host", "service.port"];

/// Settings with these prefixes restrict no client. No delegation token is ever issued, the broker
/// never logs in as a SASL client, only plug-ins read a token's scopes, and the others choose among
/// the JVM's own implementations.
const RESTRICT_NOTHING: [&str; 13] = [
    "delegation.token.",
    "sasl.client.callback.handler.class",
    "sasl.login.",
    "sasl.oauthbearer.assertion.",
    "sasl.oauthbearer.client.credentials.",
    "sasl.oauthbearer.jwt.retriever.class",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.token.endpoint.url",
    "ssl.allow.",
    "ssl.keymanager.algorithm",
    "ssl.protocol",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
];
/// Kafka uses these classes and providers when none is named.
const BUILT_IN: [&str; 6] = [
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
    "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory",
    "org.apache.kafka.common.security.auth.DefaultPrincipalBuilder",
    "SunJSSE",
];
/// A name that is at most this many edits from a setting's is taken for a typing mistake.
const MAX_TYPING_MISTAKES: usize = 2;

/// Returns true if ignoring this value of a security setting lets no client do more.
pub(super) fn is_safe_to_ignore(definition: &Definition, text: &str) -> bool {
    definitions::is_harmless(definition)
        || RESTRICT_NOTHING.iter().any(|start| definition.name.starts_with(start))
        || BUILT_IN.contains(&text)
}

/// Returns true if this value of a setting that takes effect names a class that is not Kafka's own.
pub(super) fn is_plug_in(definition: &Definition, text: &str) -> bool {
    definition.name == oauth::HANDLER && !oauth::is_handler(text) && !BUILT_IN.contains(&text)
}

/// Guesses whether a name that is not one of Apache Kafka's settings asks for protection. A stray
/// password, or a client's setting such as `security.protocol`, does not.
pub(super) fn looks_like_security(name: &str, value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let has_word = |words: &[&str]| name.split('.').any(|it| words.contains(&it));
    let restricts =
        name.split('.').any(|word| RESTRICTING_WORDS.iter().any(|it| word.starts_with(it)));
    let turns_on = ["true", "yes", "1", "required", "requested"].contains(&&*value);
    let chooses = has_word(&["class", "map", "provider", "providers"]) || value.starts_with("tlsv");
    let is_harmless = ["plaintext", "none", "false", "no"].contains(&&*value)
        || NOT_SECURITY.iter().any(|part| name.contains(part));
    !is_harmless
        && (restricts || has_word(&PROTECTION_WORDS) && (turns_on || chooses) || is_mistyped(name))
}

/// Returns true if `name` is a few edits from a setting that chooses a protocol or a mechanism.
fn is_mistyped(name: &str) -> bool {
    const CHOICES: [&str; 5] = [
        "listener.security.protocol.map",
        "sasl.enabled.mechanisms",
        "security.inter.broker.protocol",
        "ssl.client.auth",
        "ssl.enabled.protocols",
    ];
    CHOICES.iter().any(|it| is_spelled_like(name, it))
}

/// The lengths rule out most settings, and they cost far less to compare than the spellings.
fn is_spelled_like(name: &str, setting: &str) -> bool {
    name.chars().count().abs_diff(setting.len()) <= MAX_TYPING_MISTAKES
        && strsim::osa_distance(name, setting) <= MAX_TYPING_MISTAKES
}

/// Returns true if a line of a properties file is no setting, no likely mistake for one, and not
/// about security. Kafka ignores such a line, which is often meant for a client or a plug-in.
pub fn is_stray_property(name: &str, value: &str) -> bool {
    let name = name.trim().to_ascii_lowercase();
    let plain = name.replace(['_', '-'], ".");
    let plain = plain.strip_prefix("kafka.").unwrap_or(&plain);
    // The comparison of spellings is slow, so it comes last, where no real setting reaches it.
    definitions::broker_setting(&name).is_none()
        && definitions::split_listener(&name).is_none()
        && definitions::topic_setting(&name).is_none()
        && !definitions::is_unlisted(&name)
        && !looks_like_security(plain, value.trim())
        && !definitions::broker_setting_names().any(|it| is_spelled_like(plain, it))
}

/// Says why the security setting or variable `name` cannot be honoured, and what to do instead.
pub(super) fn cause(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace('_', ".");
    let name = name.strip_prefix("kafka.cfg.").or(name.strip_prefix("kafka.")).unwrap_or(&name);
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if has(&["kerberos", "keytab", "gssapi"]) {
        KERBEROS.into()
    } else if has(&["oauth"]) && (has(&[".class"]) || !has(&["sasl.oauthbearer."])) {
        OAUTH_PLUG_IN.into()
    } else if has(&["max.connections"]) {
        "a limit of 0 would not keep any host out. Use a firewall, or ACLs with hosts".into()
    } else if name.starts_with("listener.name.") && !has(&[".class", ".provider"]) {
        "a listener has no such setting. Only ssl.* and sasl.* settings can follow \
         listener.name.NAME, and in a variable an underscore in NAME is written as two"
            .into()
    } else if has(&[".class", ".provider", "confluent.", "ldap."]) {
        PLUG_IN.into()
    } else {
        let nearest = definitions::nearest_broker_setting(name);
        format!("Kafka has no such setting, and the nearest is {nearest}. Correct it or remove it")
    }
}
