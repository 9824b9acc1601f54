//! A forward proxy, as a company puts between its people and their clusters. It speaks HTTP CONNECT and SOCKS5.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use crate::http::Listener;
use crate::lock;

/// Whichever host it is asked for, it connects to one server. So a test's host names need not resolve.
pub struct ForwardProxy {
    listener: Listener,
    asked: Arc<Mutex<Vec<String>>>,
}

impl ForwardProxy {
    pub fn to(server: SocketAddr) -> Self {
        let asked: Arc<Mutex<Vec<String>>> = Arc::default();
        let log = asked.clone();
        let listener = Listener::new(Ipv4Addr::LOCALHOST.into(), move |client| {
            let mut reader = BufReader::new(&client);
            let is_socks = reader.fill_buf()?.starts_with(&[5]);
            let request = if is_socks { socks(&mut reader, &client) } else { connect(&mut reader, &client) }?;
            lock(&log).push(request);
            let upstream = TcpStream::connect(server)?;
            std::thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &upstream, &mut &client).and(client.shutdown(Shutdown::Both)));
                let _ = io::copy(&mut reader, &mut &upstream);
                upstream.shutdown(Shutdown::Both)
            })
        });
        listener.open();
        Self { listener, asked }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Takes the requests so far, each as `HOST:PORT` and any `Proxy-Authorization`.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.asked))
    }
}

fn connect(reader: &mut impl BufRead, mut client: &TcpStream) -> io::Result<String> {
    let head: Vec<String> =
        reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let wanted = head.iter().filter_map(|line| match line.split_once(' ')? {
        ("CONNECT", rest) => rest.split(' ').next(),
        (name, value) => name.eq_ignore_ascii_case("proxy-authorization:").then_some(value),
    });
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(wanted.collect::<Vec<&str>>().join(" "))
}

/// With no login, and for a host by its name.
fn socks(reader: &mut impl Read, mut client: &TcpStream) -> io::Result<String> {
    let mut take = |count: u8| {
        let mut bytes = vec![0; count.into()];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let methods = take(2)?[1];
    take(methods)?;
    client.write_all(&[5, 0])?;
    let length = take(5)?[4];
    let (host, port) = (take(length)?, take(2)?);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(format!("{}:{}", String::from_utf8_lossy(&host), u16::from_be_bytes([port[0], port[1]])))
}
