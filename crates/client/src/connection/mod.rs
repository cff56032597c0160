//! One connection to one broker.

pub(crate) mod login;
pub(crate) mod tls;

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clattering_protocol::messages::*;
use clattering_protocol::{
    COMMAND_LINE_SOFTWARE, Decodable, Encodable, HeaderVersion, Request, StrBytes, decode,
};

use crate::{Error, Login, Result, Tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// A round lasts up to its slowest member's rebalance timeout, by default five minutes.
const ROUND_TIMEOUT: Duration = Duration::from_secs(330);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_REPLY_BYTES: u32 = 256 << 20;

/// A request type, with the one version of it that this client sends.
pub(crate) trait VersionedRequest: Request {
    const VERSION: i16;
}

macro_rules! versions {
    ($($request:ty: $version:literal,)*) => {
        $(impl VersionedRequest for $request { const VERSION: i16 = $version; })*
    };
}

versions! {
    AlterClientQuotasRequest: 1,
    AlterShareGroupOffsetsRequest: 0,
    AlterUserScramCredentialsRequest: 0,
    ApiVersionsRequest: 3,
    ConsumerGroupDescribeRequest: 0,
    ConsumerGroupHeartbeatRequest: 1,
    CreateAclsRequest: 3,
    CreatePartitionsRequest: 3,
    CreateTopicsRequest: 7,
    DeleteAclsRequest: 3,
    DeleteGroupsRequest: 2,
    DeleteRecordsRequest: 2,
    DeleteShareGroupOffsetsRequest: 0,
    DeleteTopicsRequest: 5,
    DescribeAclsRequest: 3,
    DescribeClientQuotasRequest: 1,
    DescribeConfigsRequest: 4,
    DescribeGroupsRequest: 6,
    DescribeProducersRequest: 0,
    DescribeShareGroupOffsetsRequest: 1,
    DescribeTransactionsRequest: 0,
    DescribeUserScramCredentialsRequest: 0,
    FetchRequest: 12,
    FindCoordinatorRequest: 3,
    HeartbeatRequest: 4,
    IncrementalAlterConfigsRequest: 1,
    InitProducerIdRequest: 4,
    JoinGroupRequest: 9,
    LeaveGroupRequest: 5,
    ListGroupsRequest: 5,
    ListOffsetsRequest: 6,
    ListTransactionsRequest: 0,
    MetadataRequest: 12,
    OffsetCommitRequest: 9,
    OffsetDeleteRequest: 0,
    OffsetFetchRequest: 7,
    ProduceRequest: 9,
    SaslAuthenticateRequest: 2,
    SaslHandshakeRequest: 1,
    ShareAcknowledgeRequest: 2,
    ShareFetchRequest: 2,
    ShareGroupDescribeRequest: 1,
    ShareGroupHeartbeatRequest: 1,
    SyncGroupRequest: 5,
    WriteTxnMarkersRequest: 1,
}

/// How a client identifies itself to each broker.
#[derive(Clone, Default)]
pub struct Credentials {
    pub client_id: String,
    pub tls: Option<Tls>,
    pub login: Option<Login>,
}

/// Builds the first request on a connection, by which a broker recognises our command line.
pub(crate) fn api_versions_request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(COMMAND_LINE_SOFTWARE.into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into())
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(crate) struct Connection {
    address: String,
    /// This handle only sets timeouts. All reads and writes go through `stream`.
    socket: TcpStream,
    stream: BufReader<Box<dyn Stream>>,
    /// The time at which the login must be renewed, if it expires.
    renewal: Option<Instant>,
    client_id: StrBytes,
    pub peer: SocketAddr,
    pub api_versions: ApiVersionsResponse,
}

impl Connection {
    pub fn open(address: &str, credentials: &Credentials) -> Result<Self> {
        let failure = |cause| Error::Connection { address: address.into(), cause };
        let (socket, peer) = connect(address).map_err(failure)?;
        let clone = socket.try_clone().map_err(failure)?;
        let stream: Box<dyn Stream> = match &credentials.tls {
            Some(tls) => Box::new(tls.wrap(address, clone).map_err(failure)?),
            None => Box::new(clone),
        };
        let mut connection = Self {
            address: address.to_owned(),
            socket,
            stream: BufReader::new(stream),
            renewal: None,
            client_id: credentials.client_id.clone().into(),
            peer,
            api_versions: Default::default(),
        };
        connection.api_versions =
            connection.send(&api_versions_request(), &AtomicBool::new(false))?;
        match &credentials.login {
            Some(login) => connection.log_in(login)?,
            None => connection.check_needs_no_login()?,
        }
        Ok(connection)
    }

    fn log_in(&mut self, login: &Login) -> Result<()> {
        let started = Instant::now();
        self.renewal = login.perform(self)?.and_then(|lifetime| started.checked_add(lifetime / 2));
        Ok(())
    }

    /// A listener with SASL closes the connection at any request before the login. Without this
    /// check, the client would take that for a restart and keep retrying.
    fn check_needs_no_login(&mut self) -> Result<()> {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        self.call(&request, &AtomicBool::new(false)).map(drop).map_err(|error| match error {
            Error::Connection { address, cause } => Error::Connection {
                address,
                cause: io::Error::other(format!("{cause}; it may need a login (--user)")),
            },
            other => other,
        })
    }

    pub fn renew_login(&mut self, credentials: &Credentials) -> Result<()> {
        let is_due = self.renewal.is_some_and(|time| time <= Instant::now());
        credentials.login.as_ref().filter(|_| is_due).map_or(Ok(()), |login| self.log_in(login))
    }

    pub fn call<R: VersionedRequest>(
        &mut self,
        request: &R,
        stop: &AtomicBool,
    ) -> Result<R::Response> {
        let mut apis = self.api_versions.api_keys.iter();
        if !apis.any(|it| {
            it.api_key == R::KEY && (it.min_version..=it.max_version).contains(&R::VERSION)
        }) {
            let api = ApiKey::try_from(R::KEY).map(|api| format!("{api:?}")).unwrap_or_default();
            let address = &self.address;
            return Err(Error::Invalid(format!(
                "the broker at {address} lacks {api} v{}",
                R::VERSION
            )));
        }
        self.send(request, stop)
    }

    fn send<R: VersionedRequest>(&mut self, request: &R, stop: &AtomicBool) -> Result<R::Response> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(R::VERSION)
            .with_client_id(Some(self.client_id.clone()));
        let mut frame = vec![0; 4];
        let encoded = header.encode(&mut frame, R::header_version(R::VERSION));
        let encoded = encoded.and_then(|()| request.encode(&mut frame, R::VERSION));
        encoded.map_err(|cause| Error::Invalid(format!("cannot make the request: {cause}")))?;
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());

        let stream = self.stream.get_mut();
        let sent = stream.write_all(&frame).and_then(|()| stream.flush());
        if sent.is_ok() && [JoinGroupRequest::KEY, SyncGroupRequest::KEY].contains(&R::KEY) {
            self.await_round(stop)?;
        }
        let reply = sent.and_then(|()| self.receive());
        let response = reply.and_then(|mut reply| {
            let version = R::Response::header_version(R::VERSION);
            ResponseHeader::decode(&mut reply, version).map_err(io::Error::other)?;
            decode(&reply, R::VERSION).map_err(io::Error::other)
        });
        response.map_err(|cause| Error::Connection {
            address: self.address.clone(),
            cause: reword(cause),
        })
    }

    /// Waits for the reply to a JoinGroup or SyncGroup, and gives up once `stop` is set. The read
    /// that follows reports any failure of the socket.
    fn await_round(&mut self, stop: &AtomicBool) -> Result<()> {
        let started = Instant::now();
        let is_silent = |cause: io::Error| {
            matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        };
        let mut peek = || {
            self.socket
                .set_read_timeout(Some(STOP_CHECK_INTERVAL))
                .and_then(|()| self.stream.fill_buf().map(drop))
        };
        while peek().is_err_and(is_silent) && started.elapsed() < ROUND_TIMEOUT {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Bytes> {
        self.socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let size = u32::from_be_bytes(size);
        if size > MAX_REPLY_BYTES {
            return Err(io::Error::other("it does not speak Kafka's protocol, or it needs TLS"));
        }
        let mut reply = vec![0; size as usize];
        self.stream.read_exact(&mut reply)?;
        Ok(reply.into())
    }
}

fn connect(address: &str) -> io::Result<(TcpStream, SocketAddr)> {
    let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
    for peer in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&peer, CONNECT_TIMEOUT) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
                socket.set_write_timeout(Some(REPLY_TIMEOUT))?;
                return Ok((socket, peer));
            }
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

fn reword(cause: io::Error) -> io::Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => io::Error::other("it closed the connection"),
        ErrorKind::WouldBlock => io::Error::other("it does not answer"),
        _ => cause,
    }
}
