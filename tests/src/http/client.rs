//! A client for one server, which keeps its connections alive.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::{Connection, Head, Request, Response};
use crate::{DEADLINE, lock, tls};

/// Clones share their connections, and any number of threads may use them.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Client {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, tls: None, idle: Arc::default() }
    }

    /// Accepts only a certificate for `name` that one of the CAs in `ca` (PEM) has signed.
    pub fn tls(address: SocketAddr, name: &str, ca: &str) -> Self {
        let name = ServerName::try_from(name.to_owned()).expect("a host name or an IP address");
        Self { tls: Some((tls::client_config(ca), name)), ..Self::plain(address) }
    }

    pub fn get(&self, target: &str) -> io::Result<Response> {
        self.send(Request::new("GET", target))
    }

    pub fn send(&self, request: Request) -> io::Result<Response> {
        let (mut connection, head) = self.begin(&request)?;
        let response = connection.read_body(&request, head)?;
        self.keep(connection);
        Ok(response)
    }

    /// Sends these bytes as they are, on a new connection, and reads one response.
    pub fn send_raw(&self, bytes: &[u8]) -> io::Result<Response> {
        let mut connection = self.connect()?;
        connection.write(bytes)?;
        let head = connection.read_head()?;
        connection.read_body(&Request::new("POST", "/"), head)
    }

    /// Sends the request and leaves the response's body to be read.
    pub(crate) fn begin(&self, request: &Request) -> io::Result<(Connection, Head)> {
        let mut request = request.clone();
        if request.header("host").is_none() {
            request = request.with_header("Host", &self.address.to_string());
        }
        loop {
            let kept = lock(&self.idle).pop();
            let was_kept = kept.is_some();
            let mut connection = kept.map_or_else(|| self.connect(), Ok)?;
            // A server may refuse and hang up before it has read the whole request; its answer still counts.
            let sent = connection.write_request(&request);
            match connection.read_head() {
                Ok(head) => return Ok((connection, head)),
                // The server closed this one while it lay idle.
                Err(error) if was_kept && error.kind() != ErrorKind::WouldBlock => {}
                Err(error) => return Err(sent.err().unwrap_or(error)),
            }
        }
    }

    pub(crate) fn keep(&self, connection: Connection) {
        lock(&self.idle).push(connection);
    }

    fn connect(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect_timeout(&self.address, DEADLINE)?;
        socket.set_read_timeout(Some(DEADLINE))?;
        socket.set_write_timeout(Some(DEADLINE))?;
        let Some((config, name)) = self.tls.clone() else { return Connection::new(socket, |socket| socket) };
        let session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        Connection::new(socket, |socket| StreamOwned::new(session, socket))
    }
}
