//! The guests' loopback addresses, and the port on which ready guests answer.

use std::{
    collections::{HashMap, hash_map::Entry},
    future::poll_fn,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::Handle,
    task::AbortHandle,
};

use crate::{Error, Result};

const FIRST_BLOCK: u8 = 10;

/// Guests live in `127.<block>.0.0/16`.
#[derive(Default)]
pub(crate) struct Ports {
    claim: Option<Claim>,
    allocated: u32,
    freed: Vec<Ipv4Addr>,
    listeners: HashMap<Ipv4Addr, GuestListener>,
    /// Why the last guest that should have opened its port could not.
    pub(crate) failure: Option<(SocketAddr, io::ErrorKind)>,
}

/// A socket on `127.<block>.0.1:<port>`. While it is held, no other mock can have both this block and this port.
struct Claim {
    block: u8,
    port: u16,
    runtime: Handle,
    _socket: std::net::TcpListener,
}

impl Ports {
    pub(crate) fn port(&self) -> Option<u16> {
        self.claim.as_ref().map(|claim| claim.port)
    }

    pub(crate) fn claim(&mut self, port: u16, runtime: &Handle) -> Result<u16> {
        let bind = |block| {
            let socket = std::net::TcpListener::bind((Ipv4Addr::new(127, block, 0, 1), port))?;
            Ok(Claim { block, port: socket.local_addr()?.port(), runtime: runtime.clone(), _socket: socket })
        };
        // Addresses that have been given out tie the mock to its block.
        let last_block = if self.allocated == 0 { 254 } else { FIRST_BLOCK };
        let claim: io::Result<Claim> =
            (FIRST_BLOCK + 1..=last_block).fold(bind(FIRST_BLOCK), |claim, block| claim.or_else(|_| bind(block)));
        let claim = claim.map_err(|cause| Error::Listen { address: ([127, FIRST_BLOCK, 0, 1], port).into(), cause })?;
        Ok(self.claim.insert(claim).port)
    }

    pub(crate) fn allocate(&mut self, reuse: bool) -> Option<Ipv4Addr> {
        match u8::try_from(self.allocated / 250) {
            Ok(third) if !reuse || self.freed.is_empty() => {
                let fourth = (self.allocated % 250) as u8 + 4;
                self.allocated += 1;
                Some(Ipv4Addr::new(127, self.claim.as_ref().map_or(FIRST_BLOCK, |claim| claim.block), third, fourth))
            }
            _ => self.freed.pop(),
        }
    }

    pub(crate) fn release(&mut self, address: Ipv4Addr) {
        self.listeners.remove(&address);
        self.freed.push(address);
    }

    pub(crate) fn set_open(&mut self, guest: Ipv4Addr, open: bool) {
        let Some(claim) = &self.claim else { return };
        if !open {
            self.listeners.remove(&guest);
        } else if let Entry::Vacant(entry) = self.listeners.entry(guest) {
            let address = SocketAddr::from((guest, claim.port));
            match GuestListener::open(address, &claim.runtime) {
                Ok(listener) => _ = entry.insert(listener),
                Err(error) => self.failure = Some((address, error.kind())),
            }
        }
    }
}

/// One guest's listener. It is shared with its task, not owned by it, so that it closes the moment it is dropped.
struct GuestListener {
    listener: Arc<Mutex<Option<TcpListener>>>,
    task: AbortHandle,
}

impl GuestListener {
    fn open(address: SocketAddr, runtime: &Handle) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        let _context = runtime.enter();
        let listener = Arc::new(Mutex::new(Some(TcpListener::from_std(socket)?)));
        let shared = listener.clone();
        let task = runtime.spawn(async move {
            loop {
                match poll_fn(|cx| shared.lock().as_ref().map_or(Poll::Pending, |open| open.poll_accept(cx))).await {
                    Ok((stream, _)) => {
                        drop(tokio::spawn(tokio::time::timeout(Duration::from_secs(30), answer_ok(stream))))
                    }
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(Self { listener, task: task.abort_handle() })
    }
}

impl Drop for GuestListener {
    fn drop(&mut self) {
        self.task.abort();
        self.listener.lock().take();
    }
}

async fn answer_ok(mut stream: TcpStream) -> io::Result<()> {
    // Closing with the request unread would reset the connection and lose the reply.
    let mut lines = BufReader::new((&mut stream).take(65_536)).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\nconnection: close\r\n\r\nok\n").await
}
