//! Bitnami's image has variables of its own for users and for TLS, and expects its stores and its
//! JAAS file at fixed paths. A `KAFKA_CFG_` variable overrules what follows from them.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clattering_metadata::{Mechanism, Settings};

use super::jaas;
use super::variables::{Variables, escape, read_file, unescape};

const CONFIG_DIR: &str = "/opt/bitnami/kafka/config";
const JAAS_FILE: &str = "kafka_jaas.conf";
const DEFAULT_USER: &str = "user";
/// The image knows each of these also as `NAME_FILE`, which names a file with the value.
const FROM_FILES: [&str; 10] = [
    "KAFKA_CERTIFICATE_PASSWORD",
    "KAFKA_CLIENT_PASSWORDS",
    "KAFKA_CLIENT_USERS",
    "KAFKA_CONTROLLER_PASSWORD",
    "KAFKA_CONTROLLER_USER",
    "KAFKA_INTER_BROKER_PASSWORD",
    "KAFKA_INTER_BROKER_USER",
    "KAFKA_KRAFT_CLUSTER_ID",
    "KAFKA_TLS_CLIENT_AUTH",
    "KAFKA_TLS_TYPE",
];
/// Each older name is followed by its successor.
const ALIASES: [(&str, &str); 5] = [
    ("KAFKA_BROKER_USER", "KAFKA_CLIENT_USERS"),
    ("KAFKA_BROKER_PASSWORD", "KAFKA_CLIENT_PASSWORDS"),
    ("KAFKA_LOGS_DIRS", "KAFKA_CFG_LOG_DIRS"),
    ("KAFKA_MAX_MESSAGE_BYTES", "KAFKA_CFG_MESSAGE_MAX_BYTES"),
    ("KAFKA_SEGMENT_BYTES", "KAFKA_CFG_LOG_SEGMENT_BYTES"),
];
/// These variables configure the image's own clients and controllers, or listeners that are absent.
const UNUSED: [&str; 11] = [
    "KAFKA_CERTIFICATE_PASSWORD",
    "KAFKA_CLIENT_PASSWORDS",
    "KAFKA_CLIENT_USERS",
    "KAFKA_CONTROLLER_PASSWORD",
    "KAFKA_CONTROLLER_USER",
    "KAFKA_INTER_BROKER_PASSWORD",
    "KAFKA_INTER_BROKER_USER",
    "KAFKA_KRAFT_BOOTSTRAP_SCRAM_USERS",
    "KAFKA_TLS_CLIENT_AUTH",
    "KAFKA_TLS_TRUSTSTORE_FILE",
    "KAFKA_TLS_TYPE",
];

type User = (String, String);

/// These are the users that the variables define.
#[derive(Default)]
pub struct Bitnami {
    clients: Vec<User>,
    /// True if the image would create its default user. Everybody knows that user's password, so
    /// Clattering never creates it.
    expects_default_user: bool,
    inter_broker: Option<User>,
    inter_broker_listener: String,
    is_inter_broker_scram: bool,
    /// If this file is mounted, it replaces the variables' users for PLAIN.
    pub jaas_file: Option<PathBuf>,
}

impl Bitnami {
    pub fn translate(variables: &mut Variables) -> anyhow::Result<Self> {
        let is_image = variables.values.keys().any(|name| {
            name.starts_with("KAFKA_CFG_")
                || name == "ALLOW_PLAINTEXT_LISTENER"
                || UNUSED.contains(&name.strip_suffix("_FILE").unwrap_or(name))
        });
        if !is_image {
            return Ok(Self::default());
        }
        for name in FROM_FILES {
            let variable = format!("{name}_FILE");
            if let Some(path) = variables.take(&variable) {
                let value = read_file(path.as_ref(), &variable)?;
                variables.values.insert(name.into(), value.trim().into());
            }
        }
        for (old, new) in ALIASES {
            if let Some(value) = variables.take(old) {
                variables.values.entry(new.into()).or_insert(value);
            }
        }
        let mounted = variables.take("KAFKA_MOUNTED_CONF_DIR").map(PathBuf::from);
        let mounted = mounted.unwrap_or(variables.fixed_path("/bitnami/kafka/config"));
        let directories = [
            mounted,
            variables.fixed_path(CONFIG_DIR),
            variables.fixed_path("/opt/bitnami/kafka/conf"),
        ];
        let find = |name: &str| directories.iter().map(|it| it.join(name)).find(|it| it.is_file());
        // The image copies the mounted directory over its own, so a path may name either.
        for value in variables.values.values_mut().filter(|it| it.contains(CONFIG_DIR)) {
            let words = value.split_inclusive([' ', '=']).map(|word| {
                let name = word.strip_prefix(CONFIG_DIR).and_then(|it| it.strip_prefix('/'));
                let found = name.and_then(|it| find(it.trim_end()));
                let space = &word[word.trim_end().len()..];
                found.map_or(word.to_owned(), |path| escape(&path) + space)
            });
            *value = words.collect();
        }
        if variables.has_tls_listener() {
            translate_tls(variables, &directories[0].join("certs"), find)?;
        }
        let mut bitnami = Self { jaas_file: find(JAAS_FILE), ..Self::default() };
        if variables.has_sasl_listener() {
            bitnami.read_users(variables)?;
        }
        // A properties file may have listeners with TLS, of which the variables say nothing.
        let knows_listeners = !variables.listeners().is_empty();
        if !knows_listeners && let Some(choice) = variables.take("KAFKA_TLS_CLIENT_AUTH") {
            variables.set_default("SSL_CLIENT_AUTH", &choice);
        }
        variables.ignore(|name| {
            UNUSED.contains(&name)
                || knows_listeners
                    && name.starts_with("KAFKA_TLS_")
                    && name.ends_with("_CLIENT_AUTH")
        });
        Ok(bitnami)
    }

    fn read_users(&mut self, variables: &mut Variables) -> anyhow::Result<()> {
        let (names, passwords) =
            (variables.take("KAFKA_CLIENT_USERS"), variables.take("KAFKA_CLIENT_PASSWORDS"));
        self.expects_default_user = passwords.is_none();
        let default_name = if passwords.is_some() { DEFAULT_USER } else { "" };
        let items = |list: Option<String>, default| {
            let items = list.as_deref().unwrap_or(default).split([',', ';', ' ', '\t', '\r', '\n']);
            Vec::from_iter(items.filter(|it| !it.is_empty()).map(str::to_owned))
        };
        let (names, passwords) = (items(names, default_name), items(passwords, ""));
        ensure!(
            names.len() == passwords.len(),
            "KAFKA_CLIENT_USERS and KAFKA_CLIENT_PASSWORDS must list equally many items. A comma, a \
             semicolon or a space ends an item"
        );
        self.clients = names.into_iter().zip(passwords).collect();
        // No broker logs in as this user here, so it exists only if its password is given.
        self.inter_broker = variables.take("KAFKA_INTER_BROKER_PASSWORD").map(|password| {
            (variables.take("KAFKA_INTER_BROKER_USER").unwrap_or(DEFAULT_USER.into()), password)
        });
        let listener = variables.setting("INTER_BROKER_LISTENER_NAME").unwrap_or("INTERNAL");
        self.inter_broker_listener = listener.to_ascii_uppercase();
        let mechanism = variables.setting("SASL_MECHANISM_INTER_BROKER_PROTOCOL");
        self.is_inter_broker_scram = mechanism.is_some_and(|it| it.starts_with("SCRAM"));
        Ok(())
    }

    /// Explains why nobody can log in, if no other source has given a user.
    pub fn warn_of_missing_user(&self) {
        if self.expects_default_user {
            tracing::warn!(
                "Bitnami's default user does not exist here, because its password is well known; \
                 set KAFKA_CLIENT_USERS and KAFKA_CLIENT_PASSWORDS to add a user"
            );
        }
    }

    /// Adds the users to each listener with SASL. `has_own_users` says whether a listener's JAAS
    /// setting overrules them for PLAIN.
    pub fn add_users(
        &self,
        settings: &mut Settings,
        has_own_users: impl Fn(&str) -> bool,
    ) -> anyhow::Result<()> {
        let mut has_scram = false;
        for listener in settings.listeners.iter_mut().filter(|it| it.sasl.is_required) {
            has_scram |=
                listener.sasl.mechanisms.iter().any(|it| matches!(it, Mechanism::Scram(_)));
            if self.jaas_file.is_some() || has_own_users(&listener.name) {
                continue;
            }
            let is_inter_broker = listener.name == self.inter_broker_listener;
            let inter_broker = self.inter_broker.iter().filter(|_| is_inter_broker);
            for (name, password) in self.clients.iter().chain(inter_broker) {
                // The image pastes the password into a JAAS string inside a properties file.
                listener.sasl.plain_users.add(name, &jaas::unescape(&unescape(password)?));
            }
        }
        let inter_broker = self.inter_broker.iter().filter(|_| self.is_inter_broker_scram);
        for (name, password) in self.clients.iter().chain(inter_broker).filter(|_| has_scram) {
            settings.add_sasl_user(name, password);
        }
        Ok(())
    }
}

pub fn is_own_jaas_file(path: &Path) -> bool {
    path.starts_with("/opt/bitnami/kafka") && path.ends_with(JAAS_FILE) && !path.exists()
}

/// `find` looks for a file in the image's directories. `certs` is where users should mount theirs.
fn translate_tls(
    variables: &mut Variables,
    certs: &Path,
    find: impl Fn(&str) -> Option<PathBuf>,
) -> anyhow::Result<()> {
    let kind = variables.take("KAFKA_TLS_TYPE").unwrap_or("JKS".into()).to_ascii_uppercase();
    ensure!(["JKS", "PEM"].contains(&&*kind), "KAFKA_TLS_TYPE must be JKS or PEM");
    let (key, authorities) = match &*kind {
        "PEM" => ("kafka.keystore.key", "kafka.truststore.pem"),
        _ => ("kafka.keystore.jks", "kafka.truststore.jks"),
    };
    let path = |name| escape(&find(&format!("certs/{name}")).unwrap_or(certs.join(name)));
    let names_key = variables.values.keys().any(|name| {
        name.ends_with("_SSL_KEYSTORE_LOCATION") || name.ends_with("_SSL_KEYSTORE_KEY")
    });
    let is_mounted = find(&format!("certs/{key}")).is_some();
    let is_chosen = ["KAFKA_CERTIFICATE_PASSWORD", "KAFKA_TLS_CLIENT_AUTH"]
        .iter()
        .any(|it| variables.values.contains_key(*it));
    let client_auth = variables.take("KAFKA_TLS_CLIENT_AUTH");
    // The image does not start without its files. So if they are absent, the stores come from
    // Kafka's own settings, and Kafka's defaults apply.
    if is_mounted || is_chosen && !names_key {
        if kind == "PEM" && variables.setting("SSL_KEYSTORE_LOCATION").is_none() {
            let chain = path("kafka.keystore.pem");
            variables.set_default("SSL_KEYSTORE_CERTIFICATE_CHAIN_LOCATION", &chain);
        }
        variables.set_default("SSL_KEYSTORE_LOCATION", &path(key));
        variables.set_default("SSL_CLIENT_AUTH", client_auth.as_deref().unwrap_or("required"));
        let file = variables.take("KAFKA_TLS_TRUSTSTORE_FILE").map(|it| escape(it.as_ref()));
        variables.set_default("SSL_TRUSTSTORE_LOCATION", &file.unwrap_or(path(authorities)));
    }
    if let Some(choice) = client_auth {
        variables.set_default("SSL_CLIENT_AUTH", &choice);
    }
    if let Some(file) = variables.take("KAFKA_TLS_TRUSTSTORE_FILE") {
        variables.set_default("SSL_TRUSTSTORE_LOCATION", &escape(file.as_ref()));
    }
    if let Some(password) = variables.take("KAFKA_CERTIFICATE_PASSWORD") {
        for setting in ["SSL_KEY_PASSWORD", "SSL_KEYSTORE_PASSWORD", "SSL_TRUSTSTORE_PASSWORD"] {
            variables.set_default(setting, &password);
        }
    }
    for (name, _) in variables.listeners() {
        if let Some(choice) = variables.take(&format!("KAFKA_TLS_{name}_CLIENT_AUTH")) {
            let name = name.replace('_', "__");
            variables.set_default(&format!("LISTENER_NAME_{name}_SSL_CLIENT_AUTH"), &choice);
        }
    }
    Ok(())
}
