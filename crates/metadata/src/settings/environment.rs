//! Settings from environment variables, as the Apache, Confluent and Bitnami images spell them.
//!
//! These images share the `KAFKA_` prefix with the JVM's options and with Kubernetes' service
//! links. So a variable that is no setting is ignored, unless it looks like one about security.

use std::collections::BTreeMap;

use super::SettingError;
use super::listeners::{ADVERTISED, LISTENERS, PROTOCOL_MAP};
use crate::table;

const CLUSTER_ID_VARIABLES: [&str; 3] =
    ["CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID"];
const SECURITY_WORDS: &str = "acl acls auth authentication authorizer certificate jaas keystore \
    password passwords sasl security ssl tls truststore user users";
/// The JVM option that names a file of users and passwords.
const JAAS_OPTION: &str = "java.security.auth.login.config";

/// What the variables say.
#[derive(Debug, Default)]
pub struct Environment {
    pub cluster_id: Option<String>,
    /// The variables that are no settings.
    pub ignored: Vec<String>,
    settings: BTreeMap<String, String>,
}

impl Environment {
    /// An empty variable counts as unset. `KAFKA_CFG_NAME` overrules `KAFKA_NAME`.
    pub fn new(
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, SettingError> {
        let mut variables: Vec<_> =
            variables.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect();
        variables.sort_by_cached_key(|(name, _)| (name.starts_with("KAFKA_CFG_"), name.clone()));
        let mut environment = Self::default();
        for (variable, value) in variables {
            environment.add(variable, value.trim())?;
        }
        Ok(environment)
    }

    fn add(&mut self, variable: String, value: &str) -> Result<(), SettingError> {
        if CLUSTER_ID_VARIABLES.contains(&variable.as_str()) {
            self.cluster_id = Some(value.to_owned());
            return Ok(());
        }
        let Some(name) = setting_name(&variable) else { return Ok(()) };
        if table::broker_or_listener_setting(&name).is_some() || table::is_unlisted(&name) {
            self.settings.insert(name, value.to_owned());
        } else if looks_like_security(&name, value) {
            return Err(SettingError::Security { name: variable });
        } else {
            self.ignored.push(variable);
        }
        Ok(())
    }

    /// The settings of a file, and then those of the variables.
    ///
    /// Variables that give listeners replace all that the file says of them. Where they only say
    /// what to advertise, each listener is bound on every interface, as in the images.
    pub fn over(&self, mut file: Vec<(String, String)>) -> Vec<(String, String)> {
        let advertised = self.settings.get(ADVERTISED);
        if advertised.is_some() || self.settings.contains_key(LISTENERS) {
            // A listener of the file that asks for a login must not be dropped in silence.
            let protects = |text: &str| ["SSL", "SASL"].iter().any(|it| text.contains(it));
            file.retain(|(name, value)| match name.trim().to_ascii_lowercase().as_str() {
                PROTOCOL_MAP => protects(&value.to_ascii_uppercase()),
                name => ![LISTENERS, ADVERTISED].contains(&name),
            });
        }
        file.extend(advertised.map(|list| (LISTENERS.to_owned(), on_every_interface(list))));
        file.extend(self.settings.clone());
        file
    }
}

/// One underscore stands for a dot, two for an underscore and three for a hyphen.
fn setting_name(variable: &str) -> Option<String> {
    let spelled = variable.strip_prefix("KAFKA_CFG_").or(variable.strip_prefix("KAFKA_"))?;
    Some(spelled.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"))
}

fn looks_like_security(name: &str, value: &str) -> bool {
    let is_security_word = |word| SECURITY_WORDS.split(' ').any(|known| known == word);
    value.contains(JAAS_OPTION)
        || name.split('.').any(is_security_word) && !value.eq_ignore_ascii_case("PLAINTEXT")
}

fn on_every_interface(advertised: &str) -> String {
    let bound = advertised.split(',').map(|listener| {
        match listener.split_once("://").zip(listener.rsplit_once(':')) {
            Some(((name, _), (_, port))) => format!("{name}://:{port}"),
            None => listener.to_owned(),
        }
    });
    bound.collect::<Vec<_>>().join(",")
}
