//! Finds the listeners for clients in Kafka's four listener settings.

use std::net::IpAddr;

use clattering_protocol::Quoted;

use super::{Address, Given, SaslSettings, SettingError, TlsSettings, must_not_be_empty};

pub(super) const LISTENERS: &str = "listeners";
pub(super) const ADVERTISED: &str = "advertised.listeners";
pub(super) const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";
const PLAINTEXT: &str = "PLAINTEXT";
const PROTOCOLS: [&str; 4] = [PLAINTEXT, "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

struct Listener {
    /// In upper case.
    name: String,
    address: Address,
}

/// One listener for clients.
#[derive(Clone, Debug)]
pub struct ListenerSettings {
    /// In upper case.
    pub name: String,
    pub address: Address,
    /// As it was given. Its port is never 0, and its host may be empty.
    pub advertised: Option<Address>,
    pub tls: Option<TlsSettings>,
    pub sasl: SaslSettings,
}

impl ListenerSettings {
    /// What clients are told to use, once the listener is bound to `port`. As in Kafka, the listener's
    /// own host name is the default. The host is empty if there is no name.
    pub fn advertised_at(&self, port: u16) -> Address {
        let mut address = self.advertised.clone().unwrap_or(Address { host: String::new(), port });
        if address.host.is_empty() && self.address.host.parse::<IpAddr>().is_err() {
            address.host.clone_from(&self.address.host);
        }
        address
    }

    /// Whether every client has to show a password or a certificate.
    pub fn requires_login(&self) -> bool {
        self.sasl.is_required || self.tls.as_ref().is_some_and(|tls| tls.requires_certificate)
    }
}

/// Whether any listener for clients has TLS or SASL.
pub fn any_is_guarded(given: &Given) -> Result<bool, SettingError> {
    let roles = Roles::new(given)?;
    let named =
        [roles.client_listeners(given, LISTENERS)?, roles.client_listeners(given, ADVERTISED)?];
    Ok(named.iter().flatten().any(|it| roles.protocol(&it.name).is_ok_and(|it| it != PLAINTEXT)))
}

pub fn for_clients(given: &Given) -> Result<Vec<ListenerSettings>, SettingError> {
    let roles = Roles::new(given)?;
    let mut bound = roles.client_listeners(given, LISTENERS)?;
    let advertised = roles.client_listeners(given, ADVERTISED)?;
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
            tls: has_tls.then(|| given.guards.tls(&name, has_sasl)).transpose()?,
            sasl: given.guards.sasl(&name, has_sasl)?,
            name,
        })
    });
    listeners.collect()
}

/// A listener that Kafka's brokers or controllers would use among themselves.
#[derive(Clone)]
pub(super) struct InternalListener {
    /// In upper case.
    pub name: String,
    /// The setting that names it.
    pub setting: &'static str,
    pub has_tls: bool,
    pub has_sasl: bool,
}

/// The controllers' come first, since peers use their addresses.
pub(super) fn internal(given: &Given) -> Result<Vec<InternalListener>, SettingError> {
    let roles = Roles::new(given)?;
    let controllers = roles.controllers.iter().map(|it| ("controller.listener.names", it.clone()));
    let brokers =
        ["inter.broker.listener.name", INTER_BROKER_PROTOCOL].into_iter().filter_map(|setting| {
            Some((setting, given.text(setting).filter(|it| !it.is_empty())?.to_ascii_uppercase()))
        });
    let listeners = controllers.chain(brokers).map(|(setting, name)| {
        let protocol =
            if setting == INTER_BROKER_PROTOCOL { &name } else { roles.protocol(&name)? };
        let (has_sasl, has_tls) = (protocol.starts_with("SASL"), protocol.ends_with("SSL"));
        Ok(InternalListener { name, setting, has_tls, has_sasl })
    });
    listeners.collect()
}

/// The addresses that this node's controller listeners would bind and advertise in Kafka.
pub(super) fn controller_addresses(given: &Given) -> Result<Vec<Address>, SettingError> {
    let controllers = Roles::new(given)?.controllers;
    let lists = [LISTENERS, ADVERTISED].into_iter().filter_map(|setting| given.text(setting));
    let listeners = lists.flat_map(|list| list.split(',')).filter_map(parse_listener);
    Ok(listeners.filter(|it| controllers.contains(&it.name)).map(|it| it.address).collect())
}

/// What the listener names stand for, all in upper case.
struct Roles {
    protocols: Vec<(String, String)>,
    controllers: Vec<String>,
}

impl Roles {
    fn new(given: &Given) -> Result<Self, SettingError> {
        let items = |setting| {
            let items = given.text(setting).unwrap_or_default().split(',');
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
        Ok(Self { protocols, controllers: items("controller.listener.names").collect() })
    }

    fn client_listeners(
        &self,
        given: &Given,
        setting: &str,
    ) -> Result<Vec<Listener>, SettingError> {
        let Some(list) = given.text(setting) else { return Ok(Vec::new()) };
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
        if listeners.is_empty() && setting == LISTENERS {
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
    let fault = if host.parse().is_ok_and(|address: IpAddr| address.is_unspecified()) {
        format!("cannot use the nonroutable meta-address {host}. Use a routable IP address.")
    } else if *port == 0 {
        "cannot use port 0, which no client can reach".to_owned()
    } else if bound.iter().all(|bound| bound.name != *name) {
        format!("names {name}, which is not in {LISTENERS}")
    } else {
        return Ok(());
    };
    Err(SettingError::Invalid(format!("{ADVERTISED} {fault}")))
}
