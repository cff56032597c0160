//! The broker's HTTP port, as a flag and as something to ask.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use clattering_broker::reachable;
use clattering_metadata::{Address, AddressError};

pub const DEFAULT_PORT: u16 = 9644;
const TIMEOUT: Duration = Duration::from_secs(30);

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
    match args.http.unwrap_or(Http::At(loopback(DEFAULT_PORT))) {
        Http::Off => bail!("this needs the broker's HTTP port, which is off"),
        Http::At(address) => get(&address, "/ready").map(drop),
    }
}

/// The body of a successful reply. `address` may be the one that the broker binds.
fn get(address: &Address, path: &str) -> anyhow::Result<String> {
    let address = match address.to_string().parse() {
        Ok(bound) => reachable(bound).to_string(),
        Err(_) if address.host.is_empty() => loopback(address.port).to_string(),
        Err(_) => address.to_string(),
    };
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT));
    let agent = config.max_redirects(0).build().new_agent();
    let url = format!("http://{address}{path}");
    let body = agent.get(&url).call().and_then(|mut reply| reply.body_mut().read_to_string());
    body.with_context(|| format!("cannot get {url}"))
}
