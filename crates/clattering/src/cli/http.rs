//! The broker's HTTP port, as a flag and as something to ask.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use clattering_broker::reachable;
use clattering_metadata::{Address, AddressError};
use serde_json::Value;
use ureq::RequestBuilder;
use ureq::typestate::WithoutBody;

use super::output::cell;
use super::server::Server;
use super::users::User;

pub const DEFAULT_PORT: u16 = 9644;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// `HOST:PORT` or `off`.
#[derive(Clone)]
pub enum Http {
    Off,
    At(Address),
}

impl FromStr for Http {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        text.trim_start_matches("http://").trim_end_matches('/').parse().map(Self::At)
    }
}

pub fn loopback(port: u16) -> Address {
    Address { host: "127.0.0.1".into(), port }
}

#[derive(Args)]
pub struct HealthArgs {
    /// The broker's HTTP address [default: 127.0.0.1:9644]
    #[arg(long, env = "CLATTERING_HTTP", value_name = "HOST:PORT")]
    http: Option<Http>,
}

pub fn health(args: HealthArgs) -> anyhow::Result<()> {
    args.http.unwrap_or(Http::At(loopback(DEFAULT_PORT))).api(None)?.get("/ready").map(drop)
}

#[derive(Args)]
pub struct HttpArg {
    /// The broker's HTTP address [default: the one that the broker gives]
    #[arg(long, env = "CLATTERING_HTTP", value_name = "HOST:PORT")]
    http: Option<Http>,
}

impl HttpArg {
    pub fn find(&self, server: &Server) -> anyhow::Result<Api> {
        if let Some(http) = &self.http {
            return http.api(server.user()?);
        }
        let mut client = server.connect()?;
        let address = client
            .http_address()
            .context("this needs a Clattering broker whose HTTP port is on")?;
        let user = server.user()?;
        ensure!(
            user.is_none() || address.ip().is_loopback(),
            "HTTP would send the password in the clear; to allow that, give --http {address}"
        );
        let api = Api::at(address.to_string(), user);
        let cluster =
            api.json("/api/cluster").context("name the broker's HTTP address with --http")?;
        // Behind a port mapping, that port may be another broker's.
        ensure!(
            cluster["id"] == client.cluster_id()?,
            "{address} belongs to another broker; name the right one with --http"
        );
        Ok(api)
    }
}

impl Http {
    /// The address may be the one that the broker binds.
    fn api(&self, user: Option<User>) -> anyhow::Result<Api> {
        let Self::At(address) = self else {
            bail!("this needs the broker's HTTP port, which is off")
        };
        Ok(Api::at(
            match address.to_string().parse() {
                Ok(bound) => reachable(bound).to_string(),
                Err(_) if address.host.is_empty() => loopback(address.port).to_string(),
                Err(_) => address.to_string(),
            },
            user,
        ))
    }
}

pub struct Api {
    address: String,
    agent: ureq::Agent,
    authorization: Option<String>,
}

impl Api {
    pub fn at(address: String, user: Option<User>) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT));
        let config = config.max_redirects(0).max_idle_connections(0).http_status_as_error(false);
        let basic = |it: User| {
            format!("Basic {}", BASE64_STANDARD.encode([it.name, it.password].join(":")))
        };
        Self { address, agent: config.build().new_agent(), authorization: user.map(basic) }
    }

    pub fn json(&self, path: &str) -> anyhow::Result<Value> {
        serde_json::from_str(&self.get(path)?)
            .with_context(|| format!("{} does not answer in JSON", self.address))
    }

    pub fn delete(&self, path: &str) -> anyhow::Result<String> {
        self.send(self.agent.delete(format!("http://{}{path}", self.address)))
    }

    fn get(&self, path: &str) -> anyhow::Result<String> {
        self.send(self.agent.get(format!("http://{}{path}", self.address)))
    }

    fn send(&self, mut request: RequestBuilder<WithoutBody>) -> anyhow::Result<String> {
        let address = &self.address;
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let reply = request.call().and_then(|mut reply| {
            Ok((
                reply.status(),
                reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string()?,
            ))
        });
        let (status, body) = reply.with_context(|| format!("cannot reach HTTP at {address}"))?;
        if status.is_success() {
            return Ok(body);
        }
        match serde_json::from_str::<Value>(&body).ok().as_ref().and_then(|it| it.get("error")) {
            Some(message) => bail!("{}", cell(message)),
            None => bail!("{address} answered {status}"),
        }
    }
}
