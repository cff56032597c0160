//! These settings say how the nodes of a cluster authenticate one another. No message here quotes a
//! secret.

use std::collections::BTreeMap;
use std::fmt;

use super::listeners::{self, InternalListener};
use super::{Address, SettingError, Settings, StaticConfig, TlsSettings};
use crate::definitions::Value;

/// Under this listener name, peers can have `ssl.` settings of their own.
pub(super) const PEER_LISTENER: &str = "CLUSTER";

#[derive(Clone)]
pub struct PeerSettings {
    /// `cluster.secret`
    pub secret: Option<String>,
    /// `cluster.previous.secret` is set only together with `cluster.secret`.
    pub previous_secret: Option<String>,
    /// An error matters only in a cluster. A broker that runs alone needs no TLS between brokers.
    pub tls: Result<Option<TlsSettings>, SettingError>,
    /// This is the TLS between a broker and its separate controllers.
    pub controller_tls: Result<Option<TlsSettings>, SettingError>,
    /// Kafka's brokers and controllers would use these listeners among themselves.
    pub(super) internal_listeners: Vec<InternalListener>,
}

impl fmt::Debug for PeerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeerSettings").field("tls", &self.tls).finish_non_exhaustive()
    }
}

impl PeerSettings {
    pub(super) fn new(config: &StaticConfig) -> Result<Self, SettingError> {
        let secret = config.security.text("", "cluster.secret");
        let previous_secret = config.security.text("", "cluster.previous.secret");
        if secret.is_none() && previous_secret.is_some() {
            let problem = "cluster.previous.secret is set, and cluster.secret is not";
            return Err(SettingError::Invalid(problem.into()));
        }
        let internal_listeners = listeners::internal(config);
        let tls = |is_used: fn(&InternalListener) -> bool| match config.get("cluster.tls.enable") {
            Some(Value::Boolean(true)) => Ok(Ok(Some(config.security.mutual_tls(PEER_LISTENER)?))),
            choice => Ok(internal_listeners.clone().and_then(|mut used| {
                used.retain(is_used);
                tls_of(config, &used, choice.is_some())
            })),
        };
        Ok(Self {
            secret,
            previous_secret,
            tls: tls(|_| true)?,
            controller_tls: tls(|it| it.setting == listeners::CONTROLLER_NAMES)?,
            internal_listeners: internal_listeners.unwrap_or_default(),
        })
    }
}

/// Peers carry the traffic of all of Kafka's internal listeners, so they use TLS if any of those does.
fn tls_of(
    config: &StaticConfig,
    internal_listeners: &[InternalListener],
    is_turned_off: bool,
) -> Result<Option<TlsSettings>, SettingError> {
    let Some(InternalListener { name, setting, .. }) =
        internal_listeners.iter().find(|it| it.has_tls)
    else {
        return Ok(None);
    };
    let tls = if is_turned_off {
        Err(SettingError::Invalid("cluster.tls.enable is false".into()))
    } else {
        config.security.mutual_tls(name)
    };
    tls.map(Some).map_err(|cause| {
        SettingError::Invalid(format!("{setting} asks for TLS between the nodes, but {cause}"))
    })
}

impl Settings {
    /// Checks that this node may join `peers`. A peer can read and write everything, so it must
    /// prove that it knows a secret, unless all peers are on loopback and clients are not
    /// restricted either.
    pub fn check_peers(&self, peers: &BTreeMap<i32, Address>) -> Result<(), SettingError> {
        if peers.is_empty() {
            return Ok(());
        }
        self.peers.tls.as_ref().map_err(Clone::clone)?;
        let reason = if self.peers.secret.is_some() {
            return Ok(());
        } else if let Some(remote) = peers.values().find(|address| !address.is_loopback()) {
            format!("the peer {remote} is not on loopback")
        } else if self.listeners.iter().any(|it| it.requires_login()) {
            "clients must log in".into()
        } else if self.authorizer.is_some() {
            "ACLs are on".into()
        } else if let Some(it) = self.peers.internal_listeners.iter().find(|it| it.has_sasl) {
            format!("{} asks for a login between the nodes", it.setting)
        } else {
            return Ok(());
        };
        Err(SettingError::Invalid(format!(
            "{reason}, so peers need a secret: set cluster.secret (KAFKA_CLUSTER_SECRET in the \
             container image) to the same long random text on every node"
        )))
    }
}
