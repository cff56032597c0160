//! The flag that names the broker's HTTP port, and a client for that port.

use std::io::ErrorKind;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use clattering_broker::reachable;
use clattering_client::Tls;
use clattering_metadata::{Address, AddressError};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use ureq::http::{Response, Uri};
use ureq::typestate::WithoutBody;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Body, RequestBuilder};

use super::args::ArgError;
use super::https::TlsConnector;
use super::output::cell;
use super::passwords::User;
use super::server::Server;

pub const DEFAULT_PORT: u16 = 9644;
const HTTPS_PORT: u16 = 443;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// `off`, or `HOST:PORT` with or without a scheme before it.
#[derive(Clone)]
pub enum Http {
    Off,
    At(Address, Option<Scheme>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl FromStr for Http {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let (scheme, address) = match text.split_once("://") {
            Some((name, rest)) if name.eq_ignore_ascii_case("http") => (Some(Scheme::Http), rest),
            Some((name, rest)) if name.eq_ignore_ascii_case("https") => (Some(Scheme::Https), rest),
            _ => (None, text),
        };
        Ok(Self::At(address.trim_end_matches('/').parse()?, scheme))
    }
}

/// Parses an item of `--http-allowed-hosts`. A port after the name is dropped, and a blank item is
/// `None`.
pub fn parse_host(text: &str) -> Result<Option<String>, ArgError> {
    let text = text.trim();
    let address = text.parse().or_else(|_| format!("{text}:0").parse());
    let Address { host, .. } = address.map_err(|_| ArgError::Host)?;
    Ok(Some(host).filter(|host| !host.is_empty()))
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

/// `/ready` answers without TLS even where the other routes do not, so this needs no certificate.
pub fn health(args: HealthArgs) -> anyhow::Result<()> {
    let http = args.http.unwrap_or(Http::At(loopback(DEFAULT_PORT), None));
    HttpApi::at(connect_address(http.endpoint()?.0)).get("/ready").map(drop)
}

#[derive(Args)]
pub struct HttpArg {
    /// The broker's HTTP address [default: the one that the broker gives]
    #[arg(long, global = true, env = "CLATTERING_HTTP", value_name = "HOST:PORT")]
    http: Option<Http>,
}

impl HttpArg {
    pub fn find(&self, server: &Server) -> anyhow::Result<HttpApi> {
        let (user, tls) = (server.user()?, server.tls()?);
        if let Some(http) = &self.http {
            let (address, scheme) = http.endpoint()?;
            let tls = match (scheme, tls) {
                (Some(Scheme::Http), _) => None,
                (Some(Scheme::Https), None) => Some(Tls::new(None, None, None).context("TLS")?),
                (_, tls) => tls,
            };
            // In a container the variable holds an address such as 0.0.0.0, which no certificate
            // names.
            let connect_address = connect_address(address);
            let name =
                if address.is_reachable() { &connect_address } else { server.first_address() };
            return Ok(HttpApi::new(&connect_address, user, tls.map(|tls| (tls, name))));
        }
        let mut client = server.connect()?;
        let address = client
            .http_address()
            .context("this needs a Clattering broker whose HTTP port is on")?;
        ensure!(
            user.is_none() || tls.is_some() || address.ip().is_loopback(),
            "HTTP would send the password in the clear; to allow that, give --http {address}"
        );
        let api =
            HttpApi::new(&address.to_string(), user, tls.map(|tls| (tls, client.bootstrap())));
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
    fn endpoint(&self) -> anyhow::Result<(&Address, Option<Scheme>)> {
        match self {
            Self::At(address, scheme) => Ok((address, *scheme)),
            Self::Off => bail!("this needs the broker's HTTP port, which is off"),
        }
    }
}

/// Returns the address to connect to, given one that may be the broker's bind address.
fn connect_address(address: &Address) -> String {
    match address.to_string().parse() {
        Ok(bound) => reachable(bound).to_string(),
        Err(_) if address.host.is_empty() => loopback(address.port).to_string(),
        Err(_) => address.to_string(),
    }
}

/// The broker's answer to a request that failed.
#[derive(Debug, thiserror::Error)]
#[error("{}", cell(&.0["error"]))]
pub struct ErrorReply(pub Value);

/// A schema registry's answer to a request that failed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RegistryRefusal {
    pub status: u16,
    message: String,
}

/// A request got no answer, so it may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach HTTP at {address}")]
pub struct NoReply {
    address: String,
    source: ureq::Error,
}

impl NoReply {
    pub fn may_have_arrived(&self) -> bool {
        !matches!(&self.source, ureq::Error::Io(it) if it.kind() == ErrorKind::ConnectionRefused)
    }
}

pub struct HttpApi {
    /// The scheme, the host and the port, and any path that all routes begin with.
    address: String,
    agent: ureq::Agent,
    authorization: Option<String>,
}

impl HttpApi {
    /// Makes a client that uses neither TLS nor a login.
    pub fn at(address: String) -> Self {
        Self::new(&address, None, None)
    }

    /// Makes a client for a server that may not be the broker, so it gets only the login in its
    /// URL. That is also why no message here quotes the URL.
    pub fn at_url(url: &str, tls: Option<Tls>) -> anyhow::Result<Self> {
        const EXPECTED: &str = "expected a URL such as https://NAME:PASSWORD@HOST:PORT";
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |it| (Some(it.0), it.1));
        let uri = format!("http://{rest}").parse::<Uri>().ok().filter(|it| it.query().is_none());
        let uri = uri.context(EXPECTED)?;
        let (authority, host) = uri.authority().zip(uri.host()).context(EXPECTED)?;
        ensure!(uri.port().is_some() || authority == host, EXPECTED);
        let tls = match (&*scheme.to_ascii_lowercase(), tls) {
            ("http", _) => None,
            ("https", None) => Some(Tls::new(None, None, None).context("TLS")?),
            ("https", tls) => tls,
            _ => bail!(EXPECTED),
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = login.map(|login| login.split_once(':').context(EXPECTED)).transpose()?;
        let user = user.map(|it| User { name: decode(it.0), password: decode(it.1) });
        let address = format!("{authority}{}", uri.path().trim_end_matches('/'));
        let server = format!("{host}:{}", uri.port_u16().unwrap_or(HTTPS_PORT));
        Ok(Self::new(&address, user, tls.map(|tls| (tls, &*server))))
    }

    /// `tls` includes the `HOST:PORT` whose host the broker's certificate must name.
    fn new(address: &str, user: Option<User>, tls: Option<(Tls, &str)>) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT));
        let config = config.max_redirects(0).max_idle_connections(0).http_status_as_error(false);
        let (scheme, agent) = match tls {
            None => ("http", config.build().new_agent()),
            Some((tls, server)) => {
                let connector = TlsConnector { tls, server: server.into(), timeout: TIMEOUT };
                let resolver = DefaultResolver::default();
                ("https", ureq::Agent::with_parts(config.build(), connector, resolver))
            }
        };
        let basic = |it: User| {
            format!("Basic {}", BASE64_STANDARD.encode([it.name, it.password].join(":")))
        };
        Self { address: format!("{scheme}://{address}"), agent, authorization: user.map(basic) }
    }

    pub fn json(&self, path: &str) -> anyhow::Result<Value> {
        self.parse(&self.get(path)?)
    }

    /// Posts JSON. The broker gets `extra_time` on top of the usual time limit.
    pub fn post(&self, path: &str, body: &Value, extra_time: Duration) -> anyhow::Result<Value> {
        let request = self.agent.post(format!("{}{path}", self.address));
        let request = request.config().timeout_global(Some(TIMEOUT + extra_time)).build();
        let request = self.authorize(request).content_type("application/json");
        self.parse(&self.read(request.send(body.to_string()))?)
    }

    pub fn put(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        let request = self.authorize(self.agent.put(format!("{}{path}", self.address)));
        self.parse(&self.read(request.content_type("application/json").send(body.to_string()))?)
    }

    pub fn delete(&self, path: &str) -> anyhow::Result<String> {
        self.send(self.agent.delete(format!("{}{path}", self.address)))
    }

    fn get(&self, path: &str) -> anyhow::Result<String> {
        self.send(self.agent.get(format!("{}{path}", self.address)))
    }

    fn send(&self, request: RequestBuilder<WithoutBody>) -> anyhow::Result<String> {
        self.read(self.authorize(request).call())
    }

    fn authorize<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.authorization {
            Some(authorization) => request.header("authorization", authorization),
            None => request,
        }
    }

    fn read(&self, reply: Result<Response<Body>, ureq::Error>) -> anyhow::Result<String> {
        let address = self.address.clone();
        let reply = reply.and_then(|mut reply| {
            let body = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string()?;
            Ok((reply.status(), body))
        });
        let (status, body) = reply.map_err(|source| NoReply { address, source })?;
        if status.is_success() {
            return Ok(body);
        }
        let reply = serde_json::from_str::<Value>(&body).unwrap_or_default();
        if reply.get("error_code").is_some() {
            let message = cell(&reply["message"]);
            return Err(RegistryRefusal { status: status.as_u16(), message }.into());
        }
        ensure!(reply.get("error").is_some(), "{} answered {status}", self.address);
        Err(ErrorReply(reply).into())
    }

    fn parse(&self, body: &str) -> anyhow::Result<Value> {
        serde_json::from_str(body)
            .with_context(|| format!("{} does not answer in JSON", self.address))
    }
}
