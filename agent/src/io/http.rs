//! A small HTTP server, with deadlines and a cap on connections, and one plain request to another in the pod.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::Full;
use hyper_util::rt::{TokioIo, TokioTimer};
use laminate_sidecar::spec::Listen;
use prometheus_client::registry::Registry;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<Full<Bytes>>;
pub type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// For a handshake, for a request, and for draining.
const DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection to a webhook, so that it is the one to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Server {
    /// Not yet of any runtime, so that another thread can serve it.
    listener: std::net::TcpListener,
}

impl Server {
    pub fn bind(listen: Listen) -> anyhow::Result<Self> {
        let listener = match listen.ip {
            Some(ip) => open((ip, listen.port).into()),
            // The IPv6 wildcard takes both families, but a kernel may lack IPv6.
            None => open((Ipv6Addr::UNSPECIFIED, listen.port).into())
                .or_else(|_| open((Ipv4Addr::UNSPECIFIED, listen.port).into())),
        };
        let listener =
            listener.with_context(|| format!("cannot listen on port {}; choose another", listen.port))?;
        tracing::info!(address = %listener.local_addr()?, "listening");
        Ok(Self { listener })
    }

    /// Serves until `stop`, then lets the requests in hand finish.
    ///
    /// Plain connections, which are probes and scrapes, serve one request. TLS ones are kept alive.
    pub async fn serve(self, tls: Option<TlsAcceptor>, handler: Handler, stop: impl Future<Output = ()>) {
        let listener = match TcpListener::from_std(self.listener) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!("cannot serve: {error}"),
        };
        let cap = if tls.is_some() { 256 } else { 32 };
        let (drain, draining) = watch::channel(());
        let mut connections: VecDeque<JoinHandle<Option<()>>> = VecDeque::new();
        let mut stop = pin!(stop);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut stop => break,
            };
            let Ok((stream, _)) = accepted else {
                // Out of file descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            // The oldest makes room. Refusing the newest would let idle clients shut out kubelet's probes.
            if connections.len() >= cap {
                connections.pop_front().inspect(JoinHandle::abort);
            }
            let connection = converse(stream, tls.clone(), Arc::clone(&handler), draining.clone());
            connections.push_back(tokio::spawn(connection));
            tokio::task::yield_now().await;
        }
        drop((listener, draining));
        drain.send_replace(());
        let _ = timeout(DEADLINE, drain.closed()).await;
    }
}

fn open(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(128)?.into_std()
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn converse(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    handler: Handler,
    mut draining: watch::Receiver<()>,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let keep_alive = tls.is_some();
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(timeout(DEADLINE, tls.accept(stream)).await.ok()?.ok()?),
        None => Box::new(stream),
    };
    let service = hyper::service::service_fn(move |request: Request| {
        let response = timeout(DEADLINE, handler(request));
        let late = |_| text(StatusCode::REQUEST_TIMEOUT, "the request took too long\n");
        async move { Ok::<Response, Infallible>(response.await.unwrap_or_else(late)) }
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .keep_alive(keep_alive)
        .header_read_timeout(KEEP_ALIVE)
        .max_buf_size(32 << 10)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        done = &mut connection => done.ok(),
        () = sleep(DEADLINE), if !keep_alive => None,
        _ = draining.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.await.ok()
        }
    }
}

/// A handler for pages that are only read. `page` gives the one at a path, if there is one.
pub fn pages(page: impl Fn(&str) -> Option<Response> + Send + Sync + 'static) -> Handler {
    Arc::new(move |request: Request| {
        let response = if [Method::GET, Method::HEAD].contains(request.method()) {
            page(request.uri().path()).unwrap_or_else(|| text(StatusCode::NOT_FOUND, "no such page\n"))
        } else {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "use GET\n");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            response
        };
        Box::pin(std::future::ready(response))
    })
}

fn respond(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body.into())
}

pub fn json(value: &impl serde::Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => respond(StatusCode::OK, "application/json", body.into()),
        Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the page\n"),
    }
}

pub fn metrics(registry: &Registry) -> Response {
    const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let mut body = String::new();
    match prometheus_client::encoding::text::encode(&mut body, registry) {
        Ok(()) => respond(StatusCode::OK, OPENMETRICS, body.into()),
        Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics\n"),
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is what the API client links already"
)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Plain or TLS. It is boxed, so that the binary has one copy of the client.
pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

/// Sends `request`, and keeps the connection going while `read` takes what it needs of the response.
pub async fn exchange<T>(
    stream: Box<dyn Connection>,
    request: http::Request<kube::client::Body>,
    read: impl AsyncFnOnce(http::Response<hyper::body::Incoming>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // If the connection ends first, the request says how.
    let connection = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = async { read(sender.send_request(request).await?).await } => answer,
        never = connection => never,
    }
}
