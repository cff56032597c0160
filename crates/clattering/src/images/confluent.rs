//! Apache's and Confluent's images take their stores and passwords from files in
//! `/etc/kafka/secrets`, which `KAFKA_SSL_*_FILENAME` and `KAFKA_SSL_*_CREDENTIALS` name.

use super::variables::{Variables, escape, read_file};

const SECRETS: &str = "/etc/kafka/secrets";

/// Turns those variables into the variables of Kafka's own settings.
///
/// The images do so only if an advertised listener's name ends in `SSL`, and then overrule the
/// settings. Otherwise the variables count here only where no setting gives the store.
pub fn translate(variables: &mut Variables) -> anyhow::Result<()> {
    let has = |setting, part| variables.setting(setting).is_some_and(|it| it.contains(part));
    let overrules_keys = has("ADVERTISED_LISTENERS", "SSL://");
    let checks_clients = has("SSL_CLIENT_AUTH", "required") || has("SSL_CLIENT_AUTH", "requested");
    let stores = [
        ("KEYSTORE", &["KEYSTORE", "KEY"][..], overrules_keys),
        ("TRUSTSTORE", &["TRUSTSTORE"][..], overrules_keys && checks_clients),
    ];
    for (store, passwords, overrules) in stores {
        let location = format!("SSL_{store}_LOCATION");
        let is_used =
            overrules || variables.has_tls_listener() && variables.setting(&location).is_none();
        if !is_used {
            continue;
        }
        if let Some(name) = variables.take(&format!("KAFKA_SSL_{store}_FILENAME")) {
            let path = variables.fixed_path(&format!("{SECRETS}/{name}"));
            variables.values.insert(format!("KAFKA_{location}"), escape(&path));
        }
        for password in passwords {
            let (variable, setting) =
                (format!("KAFKA_SSL_{password}_CREDENTIALS"), format!("SSL_{password}_PASSWORD"));
            let Some(name) = variables.values.get(&variable) else { continue };
            let path = variables.fixed_path(&format!("{SECRETS}/{name}"));
            if overrules || variables.setting(&setting).is_none() && path.exists() {
                // In the image's properties file, the value ends with its first line.
                let first = read_file(&path, &variable)?.lines().next().unwrap_or("").to_owned();
                variables.values.insert(format!("KAFKA_{setting}"), first);
                variables.take(&variable);
            }
        }
    }
    variables.ignore(|name| {
        name.starts_with("KAFKA_SSL_")
            && (name.ends_with("_FILENAME") || name.ends_with("_CREDENTIALS"))
    });
    Ok(())
}
