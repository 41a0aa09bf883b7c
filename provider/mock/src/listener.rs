//! One port of one guest, and what it answers.

use std::{future::poll_fn, io, net::SocketAddr, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::Handle,
    task::AbortHandle,
    time::timeout,
};

const GREETING: &[u8] = b"SSH-2.0-OpenSSH_8.7\r\n";
/// An HTTP client speaks first and an SSH client need not, so only a wait tells them apart.
const HTTP_WAIT: Duration = Duration::from_millis(500);
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) enum Service {
    Ssh,
    HttpOrSsh,
    Silent,
}

/// The socket is shared with its task, not owned by it, so that it closes the moment this is dropped.
pub(crate) struct Listener {
    socket: Arc<Mutex<Option<(TcpListener, Service)>>>,
    task: AbortHandle,
}

impl Listener {
    pub(crate) fn open(address: SocketAddr, service: Service, runtime: &Handle) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        let _context = runtime.enter();
        let socket = Arc::new(Mutex::new(Some((TcpListener::from_std(socket)?, service))));
        let shared = socket.clone();
        let task = runtime.spawn(async move {
            loop {
                let accepted = poll_fn(|cx| match &*shared.lock() {
                    Some((socket, service)) => socket.poll_accept(cx).map_ok(|(stream, _)| (stream, *service)),
                    None => Poll::Pending,
                });
                match accepted.await {
                    Ok((stream, service)) => drop(tokio::spawn(timeout(CONNECTION_LIMIT, answer(stream, service)))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(Self { socket, task: task.abort_handle() })
    }

    pub(crate) fn serve(&self, service: Service) {
        if let Some((_, own)) = &mut *self.socket.lock() {
            *own = service;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
        self.socket.lock().take();
    }
}

async fn answer(mut stream: TcpStream, service: Service) -> io::Result<()> {
    match service {
        Service::HttpOrSsh if speaks_http(&stream).await => return answer_ok(stream).await,
        Service::HttpOrSsh | Service::Ssh => {
            stream.write_all(GREETING).await?;
            stream.shutdown().await?;
        }
        Service::Silent => {}
    }
    // Closing with input unread would reset the connection and lose the greeting.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

/// Whether the client starts with a method: a word in capitals.
async fn speaks_http(stream: &TcpStream) -> bool {
    let mut start = [0; 8];
    let Ok(Ok(count @ 1..)) = timeout(HTTP_WAIT, stream.peek(&mut start)).await else { return false };
    start.iter().take(count).find(|byte| !byte.is_ascii_uppercase()).is_none_or(|byte| *byte == b' ')
}

async fn answer_ok(mut stream: TcpStream) -> io::Result<()> {
    // Closing with the request unread would reset the connection and lose the reply.
    let mut lines = BufReader::new((&mut stream).take(65_536)).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\nconnection: close\r\n\r\nok\n").await
}
