//! The routes that show a topic's settings, and change them.

use std::collections::BTreeMap;

use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::rejected;
use super::{Access, AuthorizedBroker, HttpResult, InPath, JsonBody, JsonResult};

pub(super) fn routes() -> Router<Access> {
    Router::new().route("/api/topics/{topic}/configs", get(describe).post(alter))
}

async fn describe(broker: AuthorizedBroker, topic: InPath<String>) -> HttpResult {
    let topic = topic?.0;
    broker
        .answer_from_replica(move |broker, _| {
            let mut configs = broker.topic_configs(&topic)?;
            configs.sort_by(|a, b| a.name.cmp(&b.name));
            let configs = configs.iter().map(|it| {
                json!({
                    "name": it.name.as_str(),
                    "value": it.value.as_deref(),
                    "source": source_name(it.config_source),
                    "description": it.documentation.as_deref(),
                })
            });
            Ok(json!({ "configs": Value::from_iter(configs) }))
        })
        .await
}

/// Takes the number that DescribeConfigs has for a source.
fn source_name(source: i8) -> &'static str {
    match source {
        1 => "topic",
        2 => "broker",
        3 => "cluster",
        4 => "static",
        _ => "default",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Alteration {
    configs: BTreeMap<String, Option<String>>,
    #[serde(default)]
    dry_run: bool,
}

async fn alter(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    topic: InPath<String>,
    JsonBody(Alteration { configs, dry_run }): JsonBody<Alteration>,
) -> JsonResult {
    let topic = topic?.0;
    broker.check_majority().await?;
    let changes = configs.into_iter().collect();
    broker.alter_topic_configs(&topic, changes, dry_run).await.map_err(rejected)?;
    Ok(Json(json!({})))
}
