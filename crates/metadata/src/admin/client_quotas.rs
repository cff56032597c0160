//! This module decides DescribeClientQuotas and AlterClientQuotas (KIP-546).

use std::collections::BTreeMap;

use clattering_protocol::messages::alter_client_quotas_request::OpData;
use clattering_protocol::messages::describe_client_quotas_request::ComponentData;
use clattering_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse, alter_client_quotas_response as altered,
    describe_client_quotas_response as described,
};
use clattering_protocol::{ErrorCode, StrBytes};

use super::distinct;
use crate::image::quotas::{ENTITY_TYPES, EntityParts, IP};
use crate::{Change, Image, QuotaEntity, QuotaRates, Refusal};

/// Together, these two limits bound the memory of the image and the size of a description.
const MAX_ENTITIES: usize = 20_000;
const MAX_NAME_BYTES: usize = 1024;

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

/// A filter requires this of one type in an entity.
enum Match<'a> {
    /// A name of `None` is the default.
    Name(Option<&'a str>),
    Any,
}

pub fn describe_client_quotas(
    image: &Image,
    request: &DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let filter = match parse_filter(&request.components) {
        Ok(filter) => filter,
        Err(refusal) => {
            return DescribeClientQuotasResponse::default()
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into()))
                .with_entries(None);
        }
    };
    let is_wanted = |parts: &EntityParts<'_>| {
        (!request.strict || parts.len() == filter.len())
            && filter.iter().all(|(entity_type, wanted)| match wanted {
                Match::Name(name) => parts.get(entity_type) == Some(name),
                Match::Any => parts.contains_key(entity_type),
            })
    };
    let entries = image.quotas().iter().map(|(entity, rates)| (entity.parts(), rates));
    let entries = entries.filter(|(parts, _)| is_wanted(parts)).map(|(parts, rates)| {
        let entity = parts.into_iter().map(|(entity_type, name)| {
            described::EntityData::default()
                .with_entity_type(text(entity_type))
                .with_entity_name(name.map(text))
        });
        let values = rates.iter().map(|(kind, rate)| {
            described::ValueData::default().with_key(kind.name().into()).with_value(rate)
        });
        described::EntryData::default().with_entity(entity.collect()).with_values(values.collect())
    });
    DescribeClientQuotasResponse::default().with_entries(Some(entries.collect()))
}

fn parse_filter(components: &[ComponentData]) -> Result<BTreeMap<&str, Match<'_>>, Refusal> {
    let mut filter = BTreeMap::new();
    for component in components {
        let entity_type = component.entity_type.as_str();
        if entity_type.is_empty() {
            return Err(Refusal::invalid_request("Invalid empty entity type."));
        }
        if filter.contains_key(entity_type) {
            let message = format!("Entity type {entity_type} appears twice in the filter.");
            return Err(Refusal::invalid_request(message));
        }
        if !ENTITY_TYPES.contains(&entity_type) {
            let message = format!("Unsupported entity type {entity_type}");
            return Err(Refusal::new(ErrorCode::UnsupportedVersion, message));
        }
        let wanted = match (component.match_type, component._match.as_deref()) {
            (MATCH_EXACT, name @ Some(_)) | (MATCH_DEFAULT, name @ None) => Ok(Match::Name(name)),
            (MATCH_ANY, None) => Ok(Match::Any),
            (MATCH_EXACT, None) => Err("An exact match needs a name.".into()),
            (MATCH_DEFAULT | MATCH_ANY, Some(_)) => Err("Only an exact match has a name.".into()),
            (other, _) => Err(format!("Unknown match type {other}")),
        };
        filter.insert(entity_type, wanted.map_err(Refusal::invalid_request)?);
    }
    if filter.contains_key(IP) && filter.len() > 1 {
        return Err(Refusal::invalid_request("A filter cannot combine ip with user or client-id."));
    }
    Ok(filter)
}

/// Either all of an entity's operations take effect, or none does.
pub fn alter_client_quotas(
    image: &Image,
    request: &AlterClientQuotasRequest,
) -> (Vec<Change>, AlterClientQuotasResponse) {
    // As in Kafka, the last name counts if an entity has a type twice.
    let entries = request.entries.iter().map(|entry| {
        let parts = entry.entity.iter().map(|it| (&*it.entity_type, it.entity_name.as_deref()));
        (parts.collect::<EntityParts<'_>>(), &entry.ops)
    });
    let (mut changes, mut response) = (Vec::new(), AlterClientQuotasResponse::default());
    let mut count = image.quotas().iter().len();
    for ((parts, ops), is_repeated) in distinct(entries, |(parts, _)| parts.clone()) {
        let outcome = if is_repeated {
            Err(Refusal::invalid_request("The request names this entity twice."))
        } else {
            plan(image, &parts, ops, &mut count)
        };
        let (code, message) = match outcome.map(|change| changes.extend(change)) {
            Ok(()) => (0, None),
            Err(refusal) => (refusal.code.code(), Some(refusal.message.into())),
        };
        let entity = parts.into_iter().map(|(entity_type, name)| {
            altered::EntityData::default()
                .with_entity_type(text(entity_type))
                .with_entity_name(name.map(text))
        });
        let result = altered::EntryData::default().with_entity(entity.collect());
        response.entries.push(result.with_error_code(code).with_error_message(message));
    }
    if request.validate_only {
        changes.clear();
    }
    (changes, response)
}

/// Returns the change for one entity, unless its rates stay as they are. `count` is the number of
/// entities that there will be after the changes so far.
fn plan(
    image: &Image,
    parts: &EntityParts<'_>,
    ops: &[OpData],
    count: &mut usize,
) -> Result<Option<Change>, Refusal> {
    let entity = QuotaEntity::new(parts)?;
    let old = image.quotas().rates_of(&entity);
    let rates = apply(&entity, old, ops)?;
    if rates == old {
        return Ok(None);
    }
    if rates.is_empty() {
        *count -= 1;
    } else if old.is_empty() {
        if parts.values().flatten().any(|name| name.len() > MAX_NAME_BYTES) {
            let message = format!("The name of an entity may have {MAX_NAME_BYTES} bytes.");
            return Err(Refusal::invalid_request(message));
        }
        if *count >= MAX_ENTITIES {
            let message = format!("The broker stores quotas for at most {MAX_ENTITIES} entities.");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        *count += 1;
    }
    Ok(Some(Change::ClientQuota { entity, rates }))
}

fn apply(
    entity: &QuotaEntity,
    mut rates: QuotaRates,
    ops: &[OpData],
) -> Result<QuotaRates, Refusal> {
    for (op, is_repeated) in distinct(ops, |op| op.key.clone()) {
        if is_repeated {
            return Err(Refusal::invalid_request(format!("Duplicate quota key {}", op.key)));
        } else if op.remove {
            rates.remove(&op.key);
        } else {
            rates.set(entity, &op.key, op.value)?;
        }
    }
    Ok(rates)
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}
