//! Finds the listeners for clients in Kafka's four listener settings.
//!
//! A listener that asks for TLS or a login stops the start, even a controller's.

use std::net::IpAddr;

use clattering_protocol::Quoted;

use super::{Address, Given, SettingError, must_not_be_empty};

pub(super) const LISTENERS: &str = "listeners";
pub(super) const ADVERTISED: &str = "advertised.listeners";
pub(super) const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const PLAINTEXT: &str = "PLAINTEXT";
const PROTOCOLS: [&str; 4] = [PLAINTEXT, "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

struct Listener {
    /// In upper case.
    name: String,
    address: Address,
}

/// One listener for clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenerSettings {
    pub address: Address,
    /// Its port is never 0. With no host, or with none at all, a client is told what it reached.
    pub advertised: Option<Address>,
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
        ListenerSettings { address, advertised: advertised.map(|it| it.address.clone()) }
    });
    Ok(listeners.collect())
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
            self.check_plaintext(setting, &listener.name)?;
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

    fn check_plaintext(&self, setting: &str, name: &str) -> Result<(), SettingError> {
        let protocol = match self.protocols.iter().rfind(|(mapped, _)| mapped == name) {
            Some((_, protocol)) => protocol,
            None if PROTOCOLS.contains(&name) => name,
            None if self.controllers.iter().any(|controller| controller == name) => PLAINTEXT,
            None => {
                return Err(SettingError::Invalid(format!(
                    "No security protocol defined for listener {name}: add {name}:{PLAINTEXT} to \
                     {PROTOCOL_MAP}"
                )));
            }
        };
        if protocol == PLAINTEXT {
            return Ok(());
        }
        Err(SettingError::Security { name: format!("{setting}: {name} with {protocol}") })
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
