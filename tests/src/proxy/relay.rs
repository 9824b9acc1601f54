//! Serves one of the proxy's connections.

use std::io;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::{ServerConnection, StreamOwned};

use super::State;
use super::fault::{self, Fault};
use crate::http::{Client, Connection, Request};
use crate::lock;

pub(super) struct OpenWatch {
    pub request: Request,
    silenced: AtomicBool,
}

impl OpenWatch {
    pub fn silence(&self) {
        self.silenced.store(true, Ordering::SeqCst);
    }

    pub fn is_silenced(&self) -> bool {
        self.silenced.load(Ordering::SeqCst)
    }
}

pub(super) fn serve(socket: TcpStream, upstream: &Client, state: &Mutex<State>) -> io::Result<()> {
    lock(state).connections += 1;
    let session = ServerConnection::new(lock(state).tls.clone()).map_err(io::Error::other)?;
    let mut client = Connection::new(socket, |socket| StreamOwned::new(session, socket))?;
    loop {
        let request = client.read_request()?;
        let fault = lock(state).admit(&request);
        match fault {
            None => forward(request, &mut client, upstream, state)?,
            Some(Fault::Delay(pause)) => {
                // Unlike sleeping, this drops the request if its sender gives up or is cut off.
                client.is_readable(pause.max(Duration::from_millis(1)))?;
                forward(request, &mut client, upstream, state)?;
            }
            Some(Fault::Status(code)) => client.write_response(&fault::refusal(code))?,
            Some(Fault::Expired) => client.write_response(&fault::expiry())?,
            Some(Fault::Body(body)) => client.write_response(&fault::answer(200, body))?,
            Some(Fault::Hang) => return hang(&mut client),
            Some(Fault::Cut) => return Ok(()),
            Some(Fault::LoseAnswer) => return upstream.begin(&request).map(drop),
        }
    }
}

fn forward(
    request: Request,
    client: &mut Connection,
    upstream: &Client,
    state: &Mutex<State>,
) -> io::Result<()> {
    let (mut server, head) = upstream.begin(&request)?;
    if request.watches("") && head.is_chunked() {
        let watch = Arc::new(OpenWatch { request, silenced: AtomicBool::new(false) });
        lock(state).watches.push(Arc::downgrade(&watch));
        client.write_head(&head)?;
        let outcome = stream(&watch, &mut server, client);
        if watch.is_silenced() {
            return hang(client);
        }
        outcome?;
    } else {
        client.write_response(&server.read_body(&request, head)?)?;
    }
    upstream.keep(server);
    Ok(())
}

/// Copies events until the watch ends or is silenced.
fn stream(watch: &OpenWatch, server: &mut Connection, client: &mut Connection) -> io::Result<()> {
    loop {
        while !server.is_readable(Duration::from_millis(250))? {
            // Fails once the client has left.
            client.is_readable(Duration::from_micros(1))?;
        }
        let chunk = server.read_chunk()?;
        if watch.is_silenced() {
            return Ok(());
        }
        client.write_chunk(&chunk)?;
        if chunk.is_empty() {
            return Ok(());
        }
    }
}

/// Says nothing until the client leaves.
fn hang(client: &mut Connection) -> io::Result<()> {
    loop {
        client.read_request()?;
    }
}
