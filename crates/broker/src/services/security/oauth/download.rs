//! Gets a key set's document from a file, by HTTP or by HTTPS, within limits of size and time.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clattering_keystore::{self as keystore, Store, Trust};
use clattering_metadata::{KeySetLocation, KeySetSettings, KeySource};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use ureq::Agent;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectionDetails, Connector};

use crate::runtime::TlsTransport;

const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// This call blocks. It follows no redirect, which could lead from HTTPS to HTTP.
pub(super) fn download(settings: &KeySetSettings) -> io::Result<Vec<u8>> {
    let config = Agent::config_builder().proxy(None).timeout_global(Some(TIME_LIMIT));
    let config =
        config.max_redirects(0).max_idle_connections(0).http_status_as_error(false).build();
    let (agent, url) = match &settings.location {
        KeySetLocation::File(path) => return read_document(File::open(path)?),
        KeySetLocation::Http(url) => (config.new_agent(), url),
        KeySetLocation::Https(url) => {
            let connector = TlsConnector(tls_config(settings)?.into());
            (Agent::with_parts(config, connector, DefaultResolver::default()), url)
        }
    };
    let response = agent.get(url).call().map_err(ureq::Error::into_io)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("the server answered {}", response.status())));
    }
    read_document(response.into_body().into_reader())
}

fn read_document(source: impl Read) -> io::Result<Vec<u8>> {
    let mut document = Vec::new();
    if source.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut document)? as u64 > MAX_DOCUMENT_BYTES {
        return Err(io::Error::other(format!("it has more than {MAX_DOCUMENT_BYTES} bytes")));
    }
    Ok(document)
}

/// Reads the trust store for each download, so that a renewed one needs no restart.
fn tls_config(settings: &KeySetSettings) -> io::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(keystore::provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let Some(source) = &settings.authorities else {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    };
    let read_trust = || {
        let bytes = match source {
            KeySource::File(path) => fs::read(path)?,
            KeySource::Inline { text, .. } => text.clone().into_bytes(),
        };
        let store = Store::read(&bytes, settings.authorities_password.as_ref().map(|it| &*it.0));
        store.and_then(|it| Trust::new(it.certificates()?, true)).map_err(io::Error::other)
    };
    let trust = read_trust().map_err(|cause| io::Error::other(format!("{source:?}: {cause}")))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(trust).with_no_client_auth())
}

#[derive(Debug)]
struct TlsConnector(Arc<ClientConfig>);

impl Connector for TlsConnector {
    type Out = TlsTransport;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<TlsTransport>, ureq::Error> {
        let deadline = Instant::now() + TIME_LIMIT;
        // An address that does not answer must leave time for the others.
        let time_each = TIME_LIMIT / details.addrs.len().max(1) as u32;
        let mut socket = Err(ureq::Error::HostNotFound);
        for address in &details.addrs {
            socket = socket.or_else(|_| Ok(TcpStream::connect_timeout(address, time_each)?));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connection = ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
        let stream = StreamOwned::new(connection, DeadlineSocket { socket: socket?, deadline });
        Ok(Some(TlsTransport::new(stream, details)))
    }
}

/// This socket fails after its deadline, even if the server keeps sending a byte at a time.
#[derive(Debug)]
struct DeadlineSocket {
    socket: TcpStream,
    deadline: Instant,
}

impl DeadlineSocket {
    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for DeadlineSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        self.socket.read(buffer)
    }
}

impl Write for DeadlineSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
