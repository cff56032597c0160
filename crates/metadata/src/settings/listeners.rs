//! This module finds the listeners for clients in Kafka's four listener settings.

use std::net::IpAddr;

use clattering_protocol::Quoted;

use super::{
    Address, SaslSettings, SettingError, StaticConfig, TlsSettings, must_not_be_empty, quorum,
};

pub(super) const LISTENERS: &str = "listeners";
pub(super) const ADVERTISED: &str = "advertised.listeners";
pub(super) const PROTOCOL_MAP: &str = "listener.security.protocol.map";
pub(super) const CONTROLLER_NAMES: &str = "controller.listener.names";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";
const PLAINTEXT: &str = "PLAINTEXT";
const PROTOCOLS: [&str; 4] = [PLAINTEXT, "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

struct Listener {
    /// The name is in upper case.
    name: String,
    address: Address,
}

/// These are the settings of one listener for clients.
#[derive(Clone, Debug)]
pub struct ListenerSettings {
    /// The name is in upper case.
    pub name: String,
    pub address: Address,
    /// This is the advertised address as the user gave it. Its port is never 0, and its host may be
    /// empty.
    pub advertised: Option<Address>,
    pub tls: Option<TlsSettings>,
    pub sasl: SaslSettings,
}

impl ListenerSettings {
    /// Returns the address that clients are told to use, once the listener is bound to `port`. As
    /// in Kafka, the listener's own host name is the default. The host is empty if there is no
    /// name.
    pub fn advertised_at(&self, port: u16) -> Address {
        let mut address = self.advertised.clone().unwrap_or(Address { host: String::new(), port });
        if address.host.is_empty() && self.address.host.parse::<IpAddr>().is_err() {
            address.host.clone_from(&self.address.host);
        }
        address
    }

    /// Returns true if every client has to show a password or a certificate.
    pub fn requires_login(&self) -> bool {
        self.sasl.is_required || self.tls.as_ref().is_some_and(|tls| tls.requires_certificate)
    }
}

/// Returns true if any listener for clients has TLS or SASL.
pub fn any_is_secured(config: &StaticConfig) -> Result<bool, SettingError> {
    let roles = Roles::new(config)?;
    let named =
        [roles.client_listeners(config, LISTENERS)?, roles.client_listeners(config, ADVERTISED)?];
    Ok(named.iter().flatten().any(|it| roles.protocol(&it.name).is_ok_and(|it| it != PLAINTEXT)))
}

pub fn for_clients(config: &StaticConfig) -> Result<Vec<ListenerSettings>, SettingError> {
    let roles = Roles::new(config)?;
    let mut bound = roles.client_listeners(config, LISTENERS)?;
    let advertised = roles.client_listeners(config, ADVERTISED)?;
    if bound.is_empty() {
        let name = advertised.first().map_or(PLAINTEXT, |first| &first.name).to_owned();
        bound.push(Listener { name, address: Address { host: "localhost".into(), port: 9092 } });
    }
    advertised.iter().try_for_each(|listener| check_advertised(listener, &bound))?;
    let listeners = bound.into_iter().map(|Listener { name, address }| {
        let advertised = advertised.iter().find(|listener| listener.name == name);
        let protocol = roles.protocol(&name)?;
        let (has_sasl, has_tls) = (protocol.starts_with("SASL"), protocol.ends_with("SSL"));
        Ok(ListenerSettings {
            address,
            advertised: advertised.map(|it| it.address.clone()),
            tls: has_tls.then(|| config.security.tls(&name, has_sasl)).transpose()?,
            sasl: config.security.sasl(&name, has_sasl)?,
            name,
        })
    });
    listeners.collect()
}

/// Kafka's brokers or controllers would use this listener among themselves.
#[derive(Clone)]
pub(super) struct InternalListener {
    /// The name is in upper case.
    pub name: String,
    /// This setting names the listener.
    pub setting: &'static str,
    pub has_tls: bool,
    pub has_sasl: bool,
}

/// The controllers' listeners come first, since peers use their addresses.
pub(super) fn internal(config: &StaticConfig) -> Result<Vec<InternalListener>, SettingError> {
    let roles = Roles::new(config)?;
    let controllers = roles.controllers.iter().map(|it| (CONTROLLER_NAMES, it.clone()));
    let brokers =
        ["inter.broker.listener.name", INTER_BROKER_PROTOCOL].into_iter().filter_map(|setting| {
            Some((setting, config.text(setting).filter(|it| !it.is_empty())?.to_ascii_uppercase()))
        });
    let brokers = brokers.filter(|_| !quorum::is_only_controller(config));
    let listeners = controllers.chain(brokers).map(|(setting, name)| {
        let protocol =
            if setting == INTER_BROKER_PROTOCOL { &name } else { roles.protocol(&name)? };
        let (has_sasl, has_tls) = (protocol.starts_with("SASL"), protocol.ends_with("SSL"));
        Ok(InternalListener { name, setting, has_tls, has_sasl })
    });
    listeners.collect()
}

/// Returns the addresses that this node's controller listeners would bind and advertise in Kafka.
pub(super) fn controller_addresses(config: &StaticConfig) -> Result<Vec<Address>, SettingError> {
    let controllers = Roles::new(config)?.controllers;
    let lists = [LISTENERS, ADVERTISED].into_iter().filter_map(|setting| config.text(setting));
    let listeners = lists.flat_map(|list| list.split(',')).filter_map(parse_listener);
    Ok(listeners.filter(|it| controllers.contains(&it.name)).map(|it| it.address).collect())
}

/// This gives each listener name its protocol, and lists the controllers' names. All are in upper
/// case.
struct Roles {
    protocols: Vec<(String, String)>,
    controllers: Vec<String>,
}

impl Roles {
    fn new(config: &StaticConfig) -> Result<Self, SettingError> {
        let items = |setting| {
            let items = config.text(setting).unwrap_or_default().split(',');
            items.map(|item| item.trim().to_ascii_uppercase()).filter(|item| !item.is_empty())
        };
        let protocols = items(PROTOCOL_MAP).map(|item| match item.split_once(':') {
            Some((name, protocol)) if PROTOCOLS.contains(&protocol.trim()) => {
                Ok((name.trim().to_owned(), protocol.trim().to_owned()))
            }
            _ => Err(SettingError::Invalid(format!(
                "{PROTOCOL_MAP}: {} is not NAME:PROTOCOL, with one of {}",
                Quoted(&item),
                PROTOCOLS.join(", ")
            ))),
        });
        let protocols = protocols.collect::<Result<_, _>>()?;
        Ok(Self { protocols, controllers: items(CONTROLLER_NAMES).collect() })
    }

    fn client_listeners(
        &self,
        config: &StaticConfig,
        setting: &str,
    ) -> Result<Vec<Listener>, SettingError> {
        let Some(list) = config.text(setting) else { return Ok(Vec::new()) };
        if list.is_empty() {
            return Err(must_not_be_empty(setting));
        }
        let mut listeners: Vec<Listener> = Vec::new();
        for item in list.split(',') {
            let listener = parse_listener(item).ok_or_else(|| {
                let item = Quoted(item);
                SettingError::Invalid(format!("{setting}: {item} is not NAME://HOST:PORT"))
            })?;
            self.protocol(&listener.name)?;
            if listeners.iter().any(|earlier| earlier.name == listener.name) {
                let name = Quoted(&listener.name);
                return Err(SettingError::Invalid(format!("{setting} names {name} twice")));
            }
            if !self.controllers.contains(&listener.name) {
                listeners.push(listener);
            }
        }
        if listeners.is_empty() && setting == LISTENERS && !quorum::is_only_controller(config) {
            return Err(SettingError::Invalid(format!(
                "{setting} names none for clients ({list})"
            )));
        }
        Ok(listeners)
    }

    fn protocol<'a>(&'a self, name: &'a str) -> Result<&'a str, SettingError> {
        match self.protocols.iter().rfind(|(mapped, _)| mapped == name) {
            Some((_, protocol)) => Ok(protocol),
            None if PROTOCOLS.contains(&name) => Ok(name),
            None if self.controllers.iter().any(|controller| controller == name) => Ok(PLAINTEXT),
            None => Err(SettingError::Invalid(format!(
                "No security protocol defined for listener {name}: add {name}:{PLAINTEXT} to \
                 {PROTOCOL_MAP}"
            ))),
        }
    }
}

fn parse_listener(text: &str) -> Option<Listener> {
    let (name, address) = text.split_once("://")?;
    let address = address.parse().ok()?;
    (!name.is_empty()).then(|| Listener { name: name.to_ascii_uppercase(), address })
}

fn check_advertised(advertised: &Listener, bound: &[Listener]) -> Result<(), SettingError> {
    let Listener { name, address: Address { host, port } } = advertised;
    let problem = if host.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) {
        format!("cannot use the nonroutable meta-address {host}. Use a routable IP address.")
    } else if *port == 0 {
        "cannot use port 0, which no client can reach".to_owned()
    } else if bound.iter().all(|bound| bound.name != *name) {
        format!("names {name}, which is not in {LISTENERS}")
    } else {
        return Ok(());
    };
    Err(SettingError::Invalid(format!("{ADVERTISED} {problem}")))
}
