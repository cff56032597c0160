//! wurstmeister's image runs Kafka 2, which takes its listener from a host name and a port. The
//! image also creates topics at its start.

use anyhow::{Context, ensure};
use clattering_broker::InitialTopic;
use clattering_metadata::Address;

use super::variables::Variables;

const DEFAULT_PORT: u16 = 9092;
/// The image replaces these words with the output of a shell command.
const HOST_PLACEHOLDER: &str = "_{HOSTNAME_COMMAND}";
const PORT_PLACEHOLDER: &str = "_{PORT_COMMAND}";

/// Turns the old variables into those of the listeners. It returns the port that the one listener
/// must bind, if the variables choose it.
pub fn translate_listeners(variables: &mut Variables) -> anyhow::Result<Option<u16>> {
    for (name, value) in variables.values.iter_mut().filter(|it| it.0.starts_with("KAFKA_")) {
        ensure!(
            !value.contains(PORT_PLACEHOLDER),
            "{name} needs PORT_COMMAND, and Clattering runs no commands. Write the port instead"
        );
        // Without a host, each client is told the address that it reached.
        *value = value.replace(HOST_PLACEHOLDER, "");
    }
    variables.ignore(|name| name == "HOSTNAME_COMMAND");
    translate_protocol_names(variables);
    let given = |name| variables.setting(name).is_some();
    let is_advertised = given("ADVERTISED_HOST_NAME") || given("ADVERTISED_PORT");
    let has_listeners = given("LISTENERS");
    let has_plaintext = variables.listeners().iter().any(|(name, _)| name == "PLAINTEXT");
    // `process.roles` needs Kafka 3, which ignores the old settings.
    if given("ADVERTISED_LISTENERS")
        || given("PROCESS_ROLES")
        || has_listeners && !(is_advertised && has_plaintext)
        || !(is_advertised || given("ZOOKEEPER_CONNECT") && given("PORT"))
    {
        return Ok(None);
    }
    let mut take = |name: &str| {
        let plain = variables.take(&format!("KAFKA_{name}"));
        variables.take(&format!("KAFKA_CFG_{name}")).or(plain)
    };
    let parse = |text: Option<String>, name| {
        text.map(|it| it.parse::<u16>()).transpose().with_context(|| format!("{name} is no port"))
    };
    // Kubernetes sets KAFKA_PORT to a URL if there is a service named kafka.
    let port = take("PORT").filter(|it| !it.contains("://"));
    let port = parse(port, "KAFKA_PORT")?.unwrap_or(DEFAULT_PORT);
    let bound_host = take("HOST_NAME");
    let advertised = Address {
        host: take("ADVERTISED_HOST_NAME").or(bound_host.clone()).unwrap_or_default(),
        port: parse(take("ADVERTISED_PORT"), "KAFKA_ADVERTISED_PORT")?.unwrap_or(port),
    };
    // Kafka 2 lets 0.0.0.0 stand for the machine's own name here.
    let host = if advertised.is_reachable() { advertised.host.clone() } else { String::new() };
    let advertised = Address { host, ..advertised };
    variables.set_default("ADVERTISED_LISTENERS", &format!("PLAINTEXT://{advertised}"));
    if let Some(host) = bound_host {
        variables.set_default("LISTENERS", &format!("PLAINTEXT://{}", Address { host, port }));
    }
    Ok(Some(port))
}

/// The image's older versions make an outer and an inner listener from two names.
fn translate_protocol_names(variables: &mut Variables) {
    if variables.setting("LISTENERS").is_some() || variables.setting("ADVERTISED_PORT").is_none() {
        return;
    }
    let Some(outer) = variables.take("KAFKA_ADVERTISED_PROTOCOL_NAME") else { return };
    let [host, outer_port, inner, port] =
        ["ADVERTISED_HOST_NAME", "ADVERTISED_PORT", "PROTOCOL_NAME", "PORT"]
            .map(|name| variables.take(&format!("KAFKA_{name}")));
    let (host, outer_port) = (host.unwrap_or_default(), outer_port.unwrap_or_default());
    let port = port.unwrap_or(DEFAULT_PORT.to_string());
    let inner = inner.map(|name| format!(",{name}://:{port}")).unwrap_or_default();
    variables.set_default("LISTENERS", &format!("{outer}://:{outer_port}{inner}"));
    variables.set_default("ADVERTISED_LISTENERS", &format!("{outer}://{host}:{outer_port}{inner}"));
}

/// Reads `KAFKA_CREATE_TOPICS`, a list of `NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY]`. The topics get
/// the default number of replicas.
pub fn topics(variables: &mut Variables) -> anyhow::Result<Vec<InitialTopic>> {
    let Some(list) = variables.take("KAFKA_CREATE_TOPICS") else { return Ok(Vec::new()) };
    let separator = variables.take("KAFKA_CREATE_TOPICS_SEPARATOR").unwrap_or(",".into());
    // The image's documentation writes a line end as `$'\n'`. No name contains white space.
    let separator = separator.replace(r"$'\n'", "\n");
    let items = list.split(|it: char| separator.contains(it) || it == '\n');
    let items = items.flat_map(str::split_whitespace).map(|it| it.trim_matches(['"', '\'']));
    let topics = items.filter(|it| !it.is_empty()).map(|item| {
        let mut fields = item.split(':').map(|it| Some(it).filter(|it| !it.is_empty()));
        let [name, partitions, _replicas, policy] = [(); 4].map(|()| fields.next().flatten());
        let partitions = partitions.map(|it| it.parse().ok().filter(|&count| count > 0).ok_or(()));
        let partitions = partitions.transpose().ok().with_context(|| {
            format!(
                "KAFKA_CREATE_TOPICS: {item:?} is not NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY]"
            )
        })?;
        let configs = Vec::from_iter(policy.map(|it| ("cleanup.policy".to_owned(), it.to_owned())));
        Ok(InitialTopic { name: name.unwrap_or_default().into(), partitions, configs })
    });
    topics.collect()
}
