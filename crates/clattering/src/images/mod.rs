//! This module does what the scripts of Kafka's images do before Kafka starts. It turns each image's
//! own variables into settings, users and topics.

mod bitnami;
mod confluent;
mod jaas;
mod listener_variables;
#[cfg(test)]
mod tests;
mod variables;
mod wurstmeister;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clattering_broker::InitialTopic;
use clattering_metadata::{Environment, ListenerSettings, Mechanism, Settings};

use self::bitnami::Bitnami;
use self::jaas::JaasFile;
use self::variables::{Variables, read_file, unescape};

/// These variables hold the JVM's options. A later one overrules an earlier one.
const JVM_OPTIONS: [&str; 8] = [
    "JAVA_TOOL_OPTIONS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_GC_LOG_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_LOG4J_OPTS",
    "KAFKA_OPTS",
    "EXTRA_ARGS",
];
const INTER_BROKER_MECHANISM: &str = "sasl.mechanism.inter.broker.protocol";
const JAAS_PROPERTY: &str = "java.security.auth.login.config";

/// This holds what the variables of an image say.
pub struct ImageSetup {
    pub environment: Environment,
    pub topics: Vec<InitialTopic>,
    bitnami: Bitnami,
    /// These are the JVM's system properties, each from a `-DNAME=VALUE`.
    properties: BTreeMap<String, String>,
    jaas_file: Option<PathBuf>,
}

impl ImageSetup {
    /// The images' fixed paths start at `root`.
    pub fn new(
        variables: impl IntoIterator<Item = (String, String)>,
        root: &Path,
    ) -> anyhow::Result<Self> {
        let mut variables = Variables::new(variables, root);
        let port = wurstmeister::translate_listeners(&mut variables)?;
        let topics = wurstmeister::topics(&mut variables)?;
        confluent::translate(&mut variables)?;
        let has_jaas_file = system_properties(&variables).contains_key(JAAS_PROPERTY);
        listener_variables::respell(&mut variables, has_jaas_file)?;
        let bitnami = Bitnami::translate(&mut variables)?;

        let properties = system_properties(&variables);
        // A second equals sign tells Java to read no other file, and a URL is allowed too.
        let named = properties.get(JAAS_PROPERTY).map(|it| it.trim_start_matches('='));
        let named = named.map(|it| PathBuf::from(it.strip_prefix("file:").unwrap_or(it)));
        // Bitnami's older images write their users into this file, unless one is mounted.
        let named = named.filter(|path| !bitnami::is_own_jaas_file(path));
        let jaas_file = bitnami.jaas_file.clone().or(named);
        if has_jaas_file {
            variables.take("KAFKA_OPTS");
        }
        // A switch such as KAFKA_SSL_ENABLED asks for nothing that the listeners do not give.
        for (word, has_it) in [("SSL", "SSL"), ("TLS", "SSL"), ("SASL", "SASL")] {
            if variables.listeners().iter().any(|(_, protocol)| protocol.contains(has_it)) {
                let switches = [format!("_{word}_ENABLED"), format!("_ENABLE_{word}")];
                variables.ignore(|name| {
                    name.starts_with("KAFKA_")
                        && !name.contains("_CLUSTER_")
                        && switches.iter().any(|it| name.ends_with(it))
                });
            }
        }
        // Many compose files misspell KAFKA_SASL_ENABLED_MECHANISMS like this. Without a SASL
        // listener, ignoring it weakens nothing.
        if !variables.listeners().is_empty() && !variables.has_sasl_listener() {
            variables.ignore(|name| name == "KAFKA_SSL_ENABLED_MECHANISMS");
        }

        let mut environment = Environment::new(variables.values);
        // The images know no cluster's secret, so none of them changes its backslashes.
        for (name, value) in environment.settings_mut().filter(|it| !it.0.ends_with(".secret")) {
            *value = unescape(value).context(name.to_owned())?;
        }
        environment.port = port.or(environment.port);
        environment.ignored.extend(variables.ignored);
        Ok(Self { environment, topics, bitnami, properties, jaas_file })
    }

    /// Adds the users of the JAAS file and of Bitnami's variables to the listeners with SASL.
    /// `given` holds the settings that `settings` was made from. As in Kafka, a listener's own JAAS
    /// setting overrules the file.
    pub fn add_users(
        &self,
        settings: &mut Settings,
        given: &[(String, String)],
        has_other_users: bool,
    ) -> anyhow::Result<()> {
        let has_own_config = |listener: &str, mechanism: &str| {
            let wanted = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
            let found = given.iter().rfind(|(name, _)| name.trim().eq_ignore_ascii_case(&wanted));
            found.is_some_and(|(_, value)| !value.trim().is_empty())
        };
        let has_own_users = |listener: &str| has_own_config(listener, "plain");
        if !has_other_users
            && self.jaas_file.is_none()
            && !settings
                .listeners
                .iter()
                .any(|it| has_own_users(&it.name) || it.sasl.oauth.is_some())
        {
            self.bitnami.warn_of_missing_user();
        }
        if let Some(path) = &self.jaas_file {
            self.add_jaas_users(path, settings, has_own_config)?;
        }
        self.bitnami.add_users(settings, has_own_users)
    }

    /// The file is read only if a listener needs it. It often serves only to log in to ZooKeeper.
    fn add_jaas_users(
        &self,
        path: &Path,
        settings: &mut Settings,
        has_own_config: impl Fn(&str, &str) -> bool,
    ) -> anyhow::Result<()> {
        let in_file = || format!("the JAAS file {path:?}");
        let read = || JaasFile::parse(&read_file(path, JAAS_PROPERTY)?).with_context(in_file);
        let setting = |name| self.environment.get(name);
        let scram_listener = setting("inter.broker.listener.name")
            .or(setting("security.inter.broker.protocol"))
            .filter(|_| setting(INTER_BROKER_MECHANISM).is_some_and(|it| it.starts_with("SCRAM")));
        let mut broker_login = None;
        for listener in settings.listeners.iter_mut().filter(|it| it.sasl.is_required) {
            let ListenerSettings { name, sasl, .. } = listener;
            if sasl.mechanisms.contains(&Mechanism::Plain) && !has_own_config(name, "plain") {
                let users = read()?.plain_users(name, &self.properties).with_context(in_file)?;
                users.iter().for_each(|(user, password)| sasl.plain_users.add(user, password));
            }
            if let Some(oauth) = &mut sasl.oauth
                && !has_own_config(name, "oauthbearer")
            {
                let options =
                    read()?.oauth_options(name, &self.properties).with_context(in_file)?;
                oauth.apply_jaas_options(&options).with_context(in_file)?;
            }
            if scram_listener.is_some_and(|it| it.eq_ignore_ascii_case(name)) && path.exists() {
                broker_login = read()?.scram_login(name, &self.properties);
            }
        }
        // Kafka's brokers log in to one another as this user, so a script must have stored it before
        // their start. Such a script cannot reach Clattering.
        if let Some((name, password)) = broker_login {
            settings.add_sasl_user(&name, &password);
        }
        Ok(())
    }
}

fn system_properties(variables: &Variables) -> BTreeMap<String, String> {
    let options = JVM_OPTIONS.iter().filter_map(|name| variables.values.get(*name));
    let options = options.flat_map(|it| it.split_whitespace());
    let properties = options.filter_map(|option| {
        let (name, value) = option.trim_matches(['"', '\'']).strip_prefix("-D")?.split_once('=')?;
        Some((name.to_owned(), value.trim_matches(['"', '\'']).to_owned()))
    });
    properties.collect()
}
