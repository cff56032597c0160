//! An HTTP client that sends exactly the headers that it is given.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::{Settings, TIMEOUT};

#[derive(Clone, Debug)]
pub struct Http(pub String);

impl Http {
    /// Takes `METHOD /path`, and returns the status and the body.
    pub fn send(&self, request: &str, headers: Settings, body: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(&self.0).expect("the HTTP port is open");
        socket.set_read_timeout(Some(TIMEOUT)).expect("the timeout is valid");
        let host = headers.iter().all(|(name, _)| *name != "Host").then_some(("Host", &*self.0));
        let head = headers.iter().chain(&host).map(|(name, value)| format!("{name}: {value}\r\n"));
        let (head, length) = (String::from_iter(head), body.len());
        let request = format!("{request} HTTP/1.0\r\n{head}Content-Length: {length}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).expect("the request can be sent");
        let mut reply = String::new();
        socket.read_to_string(&mut reply).expect("the reply is UTF-8");
        let (head, body) = reply.split_once("\r\n\r\n").expect("the reply has a head");
        (head["HTTP/1.0 ".len()..][..3].parse().expect("it has a status"), body.to_owned())
    }

    /// Returns the JSON reply to a request, which must succeed.
    #[track_caller]
    pub fn json(&self, request: &str, body: &str) -> Value {
        let (status, reply) = self.send(request, &[], body);
        assert_eq!(status, 200, "{request} gave {reply}");
        serde_json::from_str(&reply).expect("the reply is JSON")
    }
}
