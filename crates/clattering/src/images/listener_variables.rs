//! A variable for one listener, such as `KAFKA_LISTENER_NAME_SASL_SSL_PLAIN_SASL_JAAS_CONFIG`, is
//! ambiguous if the listener's or the mechanism's name contains an underscore or a hyphen.
//!
//! Bitnami's image repairs such a name. The others need two underscores for an underscore and three
//! for a hyphen, and Kafka ignores any other spelling.

use anyhow::ensure;

use super::variables::Variables;

/// A listener's security settings start with one of these words.
const SETTING_STARTS: [&str; 7] =
    ["CONNECTIONS_", "GSSAPI_", "OAUTHBEARER_", "PLAIN_", "SASL_", "SCRAM", "SSL_"];

/// Respells each such variable that Kafka would use or could not start without, and ignores the
/// others as Kafka does. `has_jaas_file` says whether the JVM's options name a JAAS file.
pub fn respell(variables: &mut Variables, has_jaas_file: bool) -> anyhow::Result<()> {
    let mut listeners = Vec::from_iter(variables.listeners().into_iter().map(|(name, _)| name));
    listeners.sort_by_key(|name| std::cmp::Reverse(name.len()));
    listeners.extend(["SASL_PLAINTEXT", "SASL_SSL"].map(str::to_owned));
    for variable in Vec::from_iter(variables.values.keys().cloned()) {
        let Some((prefix @ ("KAFKA" | "KAFKA_CFG"), rest)) = variable.split_once("_LISTENER_NAME_")
        else {
            continue;
        };
        let rest = rest.to_ascii_uppercase();
        let Some((listener, setting)) = listeners.iter().find_map(|name| {
            let setting = rest.strip_prefix(&**name)?.strip_prefix('_')?;
            SETTING_STARTS.iter().any(|it| setting.starts_with(it)).then_some((name, setting))
        }) else {
            continue;
        };
        let setting = setting.replace("SCRAM_SHA_", "SCRAM___SHA___");
        let right = format!("{prefix}_LISTENER_NAME_{}_{setting}", listener.replace('_', "__"));
        if right.eq_ignore_ascii_case(&variable) {
            continue;
        }
        let has_fallback = variables.values.contains_key(&right)
            || prefix == "KAFKA"
                && (variables.setting(&setting).is_some()
                    || has_jaas_file && setting.ends_with("SASL_JAAS_CONFIG"));
        let value = variables.take(&variable).unwrap_or_default();
        // The general setting does not reach a listener with SASL, so it cannot stand in for this one.
        let demands_certificate = setting == "SSL_CLIENT_AUTH"
            && !value.eq_ignore_ascii_case("none")
            && variables.setting(&setting) == Some(&value)
            && !variables.values.contains_key(&right);
        if !has_fallback || demands_certificate {
            variables.values.insert(right, value);
            continue;
        }
        ensure!(
            setting != "SSL_CLIENT_AUTH"
                || value.eq_ignore_ascii_case("none")
                || variables.setting(&setting) == Some(&value),
            "{variable} is about security, and Kafka would ignore it. Write it as {right}, or \
             remove it"
        );
        variables.ignored.push(variable);
    }
    Ok(())
}
