//! A server's port, which can refuse connections for a while without being lost to another test.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use socket2::{Domain, Socket, Type};

use crate::lock;

type Handler = dyn Fn(TcpStream) -> io::Result<()> + Send + Sync;
type Peers = Mutex<HashMap<SocketAddr, TcpStream>>;

pub(crate) struct Listener {
    address: SocketAddr,
    /// Bound but never listening: it holds the port, and the kernel refuses whoever calls.
    _reservation: Socket,
    handler: Arc<Handler>,
    peers: Arc<Peers>,
    accepting: Mutex<Option<(Arc<AtomicBool>, JoinHandle<()>)>>,
}

impl Listener {
    /// Takes a free port, closed at first. Each connection gets a thread that runs `handler`.
    pub fn new(ip: IpAddr, handler: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let reserve = || {
            let address = SocketAddr::new(ip, 0);
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            // Shared only once bound, or the kernel might hand out a port that another test shares.
            socket.bind(&address.into())?;
            socket.set_reuse_port(true)?;
            io::Result::Ok((socket.local_addr()?.as_socket().expect("an IP socket"), socket))
        };
        let (address, _reservation) = reserve().expect("a free port");
        Self {
            address,
            _reservation,
            handler: Arc::new(handler),
            peers: Arc::default(),
            accepting: Mutex::default(),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn open(&self) {
        lock(&self.accepting).get_or_insert_with(|| {
            let listener = self.listen().expect("the reserved port");
            let closed = Arc::new(AtomicBool::new(false));
            let (flag, handler, peers) = (closed.clone(), self.handler.clone(), self.peers.clone());
            (closed, thread::spawn(move || accept(&listener, &flag, &handler, &peers)))
        });
    }

    /// Refuses new connections and cuts the open ones.
    pub fn close(&self) {
        if let Some((closed, thread)) = lock(&self.accepting).take() {
            closed.store(true, Ordering::SeqCst);
            // Wakes the thread, unless some other caller just has.
            let _ = TcpStream::connect(self.address);
            let _ = thread.join();
        }
        self.cut();
    }

    pub fn cut(&self) {
        for (_, socket) in lock(&self.peers).drain() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn open_connections(&self) -> usize {
        lock(&self.peers).len()
    }

    fn listen(&self) -> io::Result<TcpListener> {
        let socket = Socket::new(Domain::for_address(self.address), Type::STREAM, None)?;
        socket.set_reuse_port(true)?;
        socket.bind(&self.address.into())?;
        socket.listen(1024)?;
        Ok(socket.into())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.close();
    }
}

fn accept(listener: &TcpListener, closed: &AtomicBool, handler: &Arc<Handler>, peers: &Arc<Peers>) {
    loop {
        let accepted = listener.accept();
        if closed.load(Ordering::SeqCst) {
            // A child that is being forked holds a copy of the socket, which dropping ours would leave open.
            let _ = socket2::SockRef::from(listener).shutdown(Shutdown::Both);
            return;
        }
        let Ok((socket, peer)) = accepted else { continue };
        lock(peers).insert(peer, socket.try_clone().expect("a file descriptor"));
        let (handler, peers) = (handler.clone(), peers.clone());
        thread::spawn(move || {
            // Every connection ends in an error: the peer leaves, or is cut off.
            let _ = handler(socket);
            lock(&peers).remove(&peer);
        });
    }
}
