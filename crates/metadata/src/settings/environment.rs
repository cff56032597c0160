//! This module reads settings from environment variables, as the Apache, Confluent and Bitnami
//! images spell them.
//!
//! These images share the `KAFKA_` prefix with the JVM's options and with Kubernetes' service
//! links. So a variable that is not a setting is ignored, unless it seems to ask for
//! protection.

use std::collections::BTreeMap;

use super::listeners::{ADVERTISED, LISTENERS, PROTOCOL_MAP};
use super::security::HOST_CHECK;
use super::unsupported::looks_like_security;
use super::{SettingError, Settings, StaticConfig, listeners};
use crate::definitions;

const CLUSTER_ID_VARIABLES: [&str; 3] =
    ["CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID"];
const CONTROLLER_NAMES: &str = "controller.listener.names";

/// This holds what the environment variables say.
#[derive(Debug, Default)]
pub struct Environment {
    pub cluster_id: Option<String>,
    /// These variables are not settings.
    pub ignored: Vec<String>,
    settings: BTreeMap<String, String>,
    /// This is the first variable that is no setting, and seems to ask for protection.
    refused: Option<String>,
    /// A single listener binds this port, whatever it advertises. Bitnami's image uses 9092.
    pub port: Option<u16>,
}

impl Environment {
    /// An empty variable counts as unset, except where Kafka gives the empty value a meaning.
    /// `KAFKA_CFG_NAME` overrules `KAFKA_NAME`.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut variables = Vec::from_iter(variables.into_iter().filter(|(name, value)| {
            !value.trim().is_empty()
                || setting_name(name).is_some_and(|it| it.ends_with(HOST_CHECK))
        }));
        variables.sort_by_cached_key(|(name, _)| (name.starts_with("KAFKA_CFG_"), name.clone()));
        let mut environment = Self::default();
        for (variable, value) in variables {
            environment.add(variable, value.trim());
        }
        environment
    }

    fn add(&mut self, variable: String, value: &str) {
        if CLUSTER_ID_VARIABLES.contains(&variable.as_str()) {
            self.cluster_id = Some(value.to_owned());
            return;
        }
        let Some(name) = setting_name(&variable) else { return };
        if definitions::broker_or_listener_setting(&name).is_some()
            || definitions::is_unlisted(&name)
        {
            if variable.starts_with("KAFKA_CFG_") {
                self.port = Some(9092);
            }
            // Kafka's older versions allow a comma after the last listener.
            let is_listeners = [LISTENERS, ADVERTISED].contains(&&*name);
            let value = if is_listeners { value.trim_end_matches(',') } else { value };
            self.settings.insert(name, value.to_owned());
        } else if looks_like_security(&name, value) {
            self.refused.get_or_insert(variable);
        } else {
            self.ignored.push(variable);
        }
    }

    /// Returns the value that the variables give the setting `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// Returns the names and values of the settings, so that the caller can resolve placeholders in
    /// the values.
    pub fn settings_mut(&mut self) -> impl Iterator<Item = (&str, &mut String)> {
        self.settings.iter_mut().map(|(name, value)| (name.as_str(), value))
    }

    /// Returns the settings of a file, followed by those of the variables, which override them.
    ///
    /// If the variables give listeners, those replace all of the file's listeners.
    pub fn over(&self, file: Vec<(String, String)>) -> Result<Vec<(String, String)>, SettingError> {
        let merged = self.merge(file)?;
        let Some(name) = self.refused.clone() else { return Ok(merged) };
        // Such a variable often configures a plug-in that a setting names, which is the real cause.
        match Settings::new(merged) {
            Err(cause @ (SettingError::Security { .. } | SettingError::Unsupported(_))) => {
                Err(cause)
            }
            _ => Err(SettingError::Security { name }),
        }
    }

    fn merge(&self, file: Vec<(String, String)>) -> Result<Vec<(String, String)>, SettingError> {
        let mut file: Vec<_> = file
            .into_iter()
            .map(|(name, value)| (name.trim().to_ascii_lowercase(), value))
            .collect();
        let of_file = |wanted| {
            file.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.trim().to_owned())
        };
        let mut variables = self.settings.clone();
        if let Some(advertised) = self.settings.get(ADVERTISED) {
            let derived = self.listeners_for(advertised, &of_file(LISTENERS).unwrap_or_default());
            variables.entry(LISTENERS.into()).or_insert(derived);
        }
        let Some(list) = variables.get(LISTENERS) else {
            if let (Some(own), Some(kept)) =
                (variables.get_mut(PROTOCOL_MAP), of_file(PROTOCOL_MAP))
            {
                *own = format!("{kept},{own}");
            }
            return Ok(file.into_iter().chain(variables).collect());
        };
        // A file without listeners of its own can only be advertising those of the variables.
        let names = Vec::from_iter(list.split(',').filter_map(parts).map(|it| it.0));
        let is_bound = |name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let keeps_advertised = of_file(LISTENERS).is_none()
            && of_file(ADVERTISED)
                .is_some_and(|list| list.split(',').filter_map(parts).all(|it| is_bound(it.0)));
        let given = |name| self.get(name).map(str::to_owned).or_else(|| of_file(name));
        // The images preset this name.
        if list.contains("CONTROLLER://")
            && of_file(CONTROLLER_NAMES).is_none()
            && has_controller_listener(given)
        {
            variables.entry(CONTROLLER_NAMES.into()).or_insert("CONTROLLER".into());
        }
        let is_secured = |pairs: &[(String, String)]| {
            StaticConfig::parse(pairs.iter().cloned())
                .and_then(|config| listeners::any_is_secured(&config))
        };
        let was_secured = is_secured(&file);
        file.retain(|(name, _)| name != LISTENERS && (name != ADVERTISED || keeps_advertised));
        file.extend(variables);
        match was_secured {
            Err(refusal @ SettingError::Security { .. }) => Err(refusal),
            Ok(true) if !is_secured(&file)? => Err(SettingError::Invalid(
                "the file's listeners have TLS or SASL, and the variables would replace them with plain ones".into(),
            )),
            _ => Ok(file),
        }
    }

    /// Derives the listeners from the advertised ones. As in the images, each binds every
    /// interface, unless the file gives it a host.
    fn listeners_for(&self, advertised: &str, of_file: &str) -> String {
        let bound = advertised.split(',').map(|listener| {
            let Some((name, _, port)) = parts(listener) else { return listener.to_owned() };
            let same =
                of_file.split(',').filter_map(parts).find(|it| it.0.eq_ignore_ascii_case(name));
            let fixed = self.port.filter(|_| !advertised.contains(','));
            let port = fixed.map_or(port.to_owned(), |it| it.to_string());
            format!("{name}://{}:{port}", same.map_or("", |(_, host, _)| host))
        });
        bound.collect::<Vec<_>>().join(",")
    }
}

/// A broker on ZooKeeper has no controller listener, so `CONTROLLER` is a name like any other. That
/// does not hold if the broker keeps a listener for the controller's requests, or if it needs the
/// port for the other voters.
fn has_controller_listener(given: impl Fn(&'static str) -> Option<String>) -> bool {
    given("zookeeper.connect").is_none()
        || given("process.roles").is_some()
        || given("control.plane.listener.name").is_some()
        || given("controller.quorum.voters").is_some_and(|it| it.matches('@').count() > 1)
}

/// Returns a listener's name, host and port.
fn parts(listener: &str) -> Option<(&str, &str, &str)> {
    let (name, address) = listener.trim().split_once("://")?;
    address.rsplit_once(':').map(|(host, port)| (name, host, port))
}

/// One underscore stands for a dot, two for an underscore and three for a hyphen.
fn setting_name(variable: &str) -> Option<String> {
    let spelled = variable.strip_prefix("KAFKA_CFG_").or(variable.strip_prefix("KAFKA_"))?;
    Some(spelled.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"))
}
