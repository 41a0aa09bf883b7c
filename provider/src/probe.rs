//! The guest probe: whether sshd or a kubelet answers at a VSI's address. It needs no grant, and never logs in.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::rustls::{self, ClientConfig, ClientConnection, RootCertStore};

use crate::boot::Answer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// sshd speaks first, and logs an error if it is sent a TLS hello.
const GREETING_WAIT: Duration = Duration::from_millis(300);
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_BYTES: u64 = 4096;

/// The seam between the engine and the guests' network.
#[async_trait]
pub trait GuestProbe: Send + Sync {
    /// How `port` answers. An error means that this host could not try, which says nothing of the guest.
    async fn probe(&self, port: SocketAddr) -> io::Result<Answer>;
}

/// Probes over this host's own network, never through a proxy.
#[derive(Debug, Clone, Copy, Default)]
pub struct NetworkProbe;

#[async_trait]
impl GuestProbe for NetworkProbe {
    async fn probe(&self, port: SocketAddr) -> io::Result<Answer> {
        let socket = if port.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        let mut stream = match timeout(CONNECT_TIMEOUT, socket.connect(port)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return Ok(Answer::Refused),
            Ok(Err(error)) if error.kind() == ErrorKind::AddrNotAvailable => return Err(error),
            // No route and a network policy's rejection are a blocked path, like a timeout.
            Ok(Err(_)) | Err(_) => return Ok(Answer::Silent),
        };
        let mut reply = Vec::new();
        if let Ok(answer) = timeout(GREETING_WAIT, read_answer(&mut stream, &mut reply)).await {
            return Ok(answer);
        }
        let hello = tls_hello(port).map_err(io::Error::other)?;
        let exchange = async {
            // A late greeting may be there to read even if the write fails.
            let _ = stream.write_all(&hello).await;
            read_answer(&mut stream, &mut reply).await
        };
        Ok(timeout(REPLY_TIMEOUT, exchange).await.unwrap_or(Answer::Silent))
    }
}

async fn read_answer(stream: &mut TcpStream, reply: &mut Vec<u8>) -> Answer {
    let mut stream = stream.take(MOST_BYTES);
    while let Ok(1..) = stream.read_buf(reply).await {
        if let Some(answer) = Answer::in_reply(reply) {
            return answer;
        }
    }
    Answer::Silent
}

/// The handshake is never finished, so no certificate is judged.
fn tls_hello(port: SocketAddr) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let mut hello = Vec::new();
    ClientConnection::new(Arc::new(config), port.ip().into())?.write_tls(&mut hello)?;
    Ok(hello)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;
    use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

    use super::*;

    /// The answer of a server that does this with its one connection, and what the server returned.
    async fn against<T>(server: impl AsyncFnOnce(TcpStream) -> T) -> (Answer, T) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let serve = async { server(listener.accept().await.unwrap().0).await };
        let (answer, served) = tokio::join!(NetworkProbe.probe(listener.local_addr().unwrap()), serve);
        (answer.unwrap(), served)
    }

    #[tokio::test]
    async fn sshd_is_known_by_its_greeting_however_it_is_cut_and_however_late() {
        let (answer, ()) = against(async |mut stream| {
            stream.write_all(b"SS").await.unwrap();
            assert_eq!(stream.read_u8().await.unwrap(), 22, "only a TLS hello is ever sent");
            stream.write_all(b"H-2.0-OpenSSH_8.7\r\n").await.unwrap();
            let _ = stream.read_to_end(&mut Vec::new()).await;
        })
        .await;
        assert_eq!(answer, Answer::Ssh);
    }

    #[tokio::test]
    async fn a_kubelet_is_known_by_its_tls_reply_whatever_its_certificate() {
        let own = rcgen::generate_simple_self_signed(["elsewhere.invalid".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![own.cert.into()], key.into()).unwrap()));

        let (answer, finished) = against(async |stream| acceptor.accept(stream).await.is_ok()).await;

        assert_eq!((answer, finished), (Answer::Tls, false));
    }

    #[tokio::test]
    async fn a_proxy_that_accepts_and_then_hangs_up_echoes_or_floods_is_no_answer() {
        assert_eq!(against(async |stream| drop(stream)).await.0, Answer::Silent);
        let echo = async |mut stream: TcpStream| {
            let mut hello = [0; 64];
            stream.read_exact(&mut hello).await.unwrap();
            stream.write_all(&hello).await.unwrap();
        };
        assert_eq!(against(echo).await.0, Answer::Silent);
        let flood = async |mut stream: TcpStream| while stream.write_all(&[b'x'; 1024]).await.is_ok() {};
        assert_eq!(against(flood).await.0, Answer::Silent);
    }

    #[tokio::test]
    async fn a_port_on_which_nothing_listens_refuses() {
        let bound = TcpSocket::new_v4().unwrap();
        bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        assert_eq!(NetworkProbe.probe(bound.local_addr().unwrap()).await.unwrap(), Answer::Refused);
    }
}
