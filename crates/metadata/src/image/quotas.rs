//! Client quotas are rates that are set for users, client ids and addresses (KIP-546).
//!
//! This module says which rate applies to a client. The broker enforces it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use crate::Refusal;

pub(crate) const USER: &str = "user";
pub(crate) const CLIENT_ID: &str = "client-id";
pub(crate) const IP: &str = "ip";
pub(crate) const ENTITY_TYPES: [&str; 3] = [USER, CLIENT_ID, IP];

/// No entity may have an empty name, so that name stands for the default entity of its type.
const DEFAULT: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum QuotaKind {
    ProducerByteRate,
    ConsumerByteRate,
    RequestPercentage,
    ControllerMutationRate,
    ConnectionCreationRate,
}

impl QuotaKind {
    pub const ALL: [Self; 5] = [
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
        Self::ControllerMutationRate,
        Self::ConnectionCreationRate,
    ];

    /// Returns Kafka's key for this kind of quota.
    pub fn name(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
            Self::ControllerMutationRate => "controller_mutation_rate",
            Self::ConnectionCreationRate => "connection_creation_rate",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// This is the rate that applies to a client. The flags say which parts of the client's identity
/// the matching entity has, by name or as a default. Clients that agree in those parts share the rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AppliedQuota {
    /// The rate is finite and above 0, but it can be very small or very large.
    pub rate: f64,
    pub is_per_user: bool,
    pub is_per_client_id: bool,
}

/// Quotas are set for an entity: a user, a client id, a pair of the two, or an address.
///
/// It has one place for each type of entity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaEntity([Option<Arc<str>>; 3]);

/// This maps each type in an entity to its name, which is `None` for the default.
pub(crate) type EntityParts<'a> = BTreeMap<&'a str, Option<&'a str>>;

impl QuotaEntity {
    pub(crate) fn new(parts: &EntityParts<'_>) -> Result<Self, Refusal> {
        let invalid = |message: String| Err(Refusal::invalid_request(message));
        let mut names = [None, None, None];
        for (&entity_type, &name) in parts {
            let Some(place) = ENTITY_TYPES.iter().position(|it| *it == entity_type) else {
                return invalid(format!("Unhandled client quota entity type: {entity_type}"));
            };
            if name == Some(DEFAULT) {
                return invalid(format!("Empty {entity_type} not supported"));
            }
            names[place] = Some(name.unwrap_or(DEFAULT).into());
        }
        match parts.get(IP) {
            None if parts.is_empty() => invalid("Invalid empty client quota entity".into()),
            Some(_) if parts.len() > 1 => {
                invalid("An ip entity cannot be combined with a user or a client-id".into())
            }
            Some(Some(name)) if parse_address(name).is_none() => {
                invalid(format!("{name} is not an IP address"))
            }
            _ => Ok(Self(names)),
        }
    }

    pub(crate) fn parts(&self) -> EntityParts<'_> {
        let parts = ENTITY_TYPES.into_iter().zip(self.names());
        parts
            .filter_map(|(entity_type, name)| {
                Some((entity_type, Some(name?).filter(|it| *it != DEFAULT)))
            })
            .collect()
    }

    /// An address has only a connection rate, and the other entities have all but that.
    pub(crate) fn can_have(&self, kind: QuotaKind) -> bool {
        self.ip().is_some() == (kind == QuotaKind::ConnectionCreationRate)
    }

    fn ip(&self) -> Option<&Arc<str>> {
        let [_, _, ip] = &self.0;
        ip.as_ref()
    }
}

/// As in Java, an IPv6 address may be in brackets.
fn parse_address(name: &str) -> Option<IpAddr> {
    let address = match name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::from),
        None => name.parse(),
    };
    address.ok().map(|it| it.to_canonical())
}

/// This lets the map of entities be searched with borrowed names, which needs no allocation.
trait EntityKey {
    fn names(&self) -> [Option<&str>; 3];
}

impl EntityKey for QuotaEntity {
    fn names(&self) -> [Option<&str>; 3] {
        self.0.each_ref().map(Option::as_deref)
    }
}

impl EntityKey for [Option<&str>; 3] {
    fn names(&self) -> [Option<&str>; 3] {
        *self
    }
}

impl<'a> Borrow<dyn EntityKey + 'a> for QuotaEntity {
    fn borrow(&self) -> &(dyn EntityKey + 'a) {
        self
    }
}

impl Ord for dyn EntityKey + '_ {
    fn cmp(&self, other: &Self) -> Ordering {
        self.names().cmp(&other.names())
    }
}

impl PartialOrd for dyn EntityKey + '_ {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for dyn EntityKey + '_ {
    fn eq(&self, other: &Self) -> bool {
        self.names() == other.names()
    }
}

impl Eq for dyn EntityKey + '_ {}

/// These are one entity's rates. Each is finite and above 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QuotaRates([Option<f64>; QuotaKind::ALL.len()]);

// No rate is NaN.
impl Eq for QuotaRates {}

impl QuotaRates {
    pub(crate) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (QuotaKind, f64)> {
        QuotaKind::ALL.into_iter().filter_map(|kind| Some((kind, self.get(kind)?)))
    }

    /// Sets the rate that Kafka calls `key`, if `entity` can have it and the value is valid.
    pub(crate) fn set(
        &mut self,
        entity: &QuotaEntity,
        key: &str,
        rate: f64,
    ) -> Result<(), Refusal> {
        let invalid = |message: String| Err(Refusal::invalid_request(message));
        let Some(kind) = QuotaKind::named(key).filter(|kind| entity.can_have(*kind)) else {
            return invalid(format!("Invalid configuration key {key}"));
        };
        let largest_integer = match kind {
            QuotaKind::ProducerByteRate | QuotaKind::ConsumerByteRate => Some(i64::MAX as f64),
            QuotaKind::ConnectionCreationRate => Some(f64::from(i32::MAX)),
            QuotaKind::RequestPercentage | QuotaKind::ControllerMutationRate => None,
        };
        match largest_integer {
            _ if !rate.is_finite() => invalid(format!("Quota {key} must be a finite number")),
            _ if rate <= 0.0 => invalid(format!("Quota {key} must be greater than 0")),
            Some(largest) if rate > largest => invalid(format!("Quota {key} is too large")),
            // Kafka allows the same rounding error.
            Some(_) if rate.fract() > 1e-6 => {
                invalid(format!("{key} cannot be a fractional value."))
            }
            _ => {
                self.0[kind as usize] = Some(rate);
                Ok(())
            }
        }
    }

    /// As in Kafka, it is no error to remove a key that is unknown.
    pub(crate) fn remove(&mut self, key: &str) {
        if let Some(kind) = QuotaKind::named(key) {
            self.0[kind as usize] = None;
        }
    }

    fn get(&self, kind: QuotaKind) -> Option<f64> {
        self.0[kind as usize]
    }
}

/// This holds every entity that has a rate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas {
    entities: RedBlackTreeMapSync<QuotaEntity, QuotaRates>,
    /// This indexes the entities that name an address. The key has the name too, because an address
    /// has several spellings. The name is `None` only in the bound of a search.
    addresses: RedBlackTreeMapSync<(IpAddr, Option<Arc<str>>), QuotaRates>,
}

impl Quotas {
    pub fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    /// Returns the rate of the most specific entity that matches the client and has this kind of
    /// rate. `user` is the principal's name without `User:`. This call allocates nothing.
    pub fn of_client(&self, kind: QuotaKind, user: &str, client_id: &str) -> Option<AppliedQuota> {
        // Kafka's precedence is by user first: its name, then the default, and then no user.
        let levels = |name| [Some(name), Some(DEFAULT), None];
        levels(user).into_iter().find_map(|user| {
            levels(client_id).into_iter().find_map(|client_id| {
                Some(AppliedQuota {
                    rate: self.find([user, client_id, None])?.get(kind)?,
                    is_per_user: user.is_some(),
                    is_per_client_id: client_id.is_some(),
                })
            })
        })
    }

    /// Returns how many connections an address may open in a second. If several entities spell the
    /// same address, the lowest rate applies.
    pub fn of_address(&self, ip: IpAddr) -> Option<f64> {
        let (ip, kind) = (ip.to_canonical(), QuotaKind::ConnectionCreationRate);
        let named = self.addresses.range((ip, None)..).take_while(|((other, _), _)| *other == ip);
        let lowest = named.filter_map(|(_, rates)| rates.get(kind)).reduce(f64::min);
        lowest.or_else(|| self.find([None, None, Some(DEFAULT)])?.get(kind))
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&QuotaEntity, &QuotaRates)> {
        self.entities.iter()
    }

    pub(crate) fn rates_of(&self, entity: &QuotaEntity) -> QuotaRates {
        self.find(entity.names()).copied().unwrap_or_default()
    }

    pub(crate) fn set(&mut self, entity: QuotaEntity, rates: QuotaRates) {
        let address = entity.ip().and_then(|name| Some((parse_address(name)?, Some(name.clone()))));
        match address {
            Some(key) if rates.is_empty() => _ = self.addresses.remove_mut(&key),
            Some(key) => self.addresses.insert_mut(key, rates),
            None => {}
        }
        if rates.is_empty() {
            self.entities.remove_mut(&entity);
        } else {
            self.entities.insert_mut(entity, rates);
        }
    }

    fn find(&self, names: [Option<&str>; 3]) -> Option<&QuotaRates> {
        self.entities.get::<dyn EntityKey>(&names)
    }
}
