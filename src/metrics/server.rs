//! A small HTTP server, on an address in Go's syntax.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::{fmt, io};

use anyhow::Context as _;
use axum::Router;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Where to listen: `HOST:PORT`, `:PORT` for every interface, or `0` for nowhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum BindAddress {
    Off,
    /// Every interface, IPv4 and IPv6.
    Everywhere(u16),
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "must be HOST:PORT, [IPV6]:PORT, :PORT for every interface, or 0 for none";
        if matches!(text, "" | "0") {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let port = port.parse().map_err(|_| EXPECTED)?;
        match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(host) if host.parse::<Ipv6Addr>().is_ok() => Ok(Self::Host(host.into(), port)),
            _ if host.contains([':', '[', ']', '/']) => Err(EXPECTED),
            _ if host.is_empty() => Ok(Self::Everywhere(port)),
            _ => Ok(Self::Host(host.into(), port)),
        }
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("0"),
            Self::Everywhere(port) => write!(f, ":{port}"),
            Self::Host(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Host(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// Listens until it is dropped.
#[must_use = "dropping it stops the server"]
pub(crate) struct Server {
    _task: JoinSet<io::Result<()>>,
}

impl Server {
    /// Serves `routes`, and logs `serving {what}` with the address, which tells the port chosen for `:0`.
    pub(crate) async fn start(what: &str, address: &BindAddress, routes: Router) -> anyhow::Result<Option<Self>> {
        let listener = match address {
            BindAddress::Off => return Ok(None),
            BindAddress::Everywhere(port) => listen_everywhere(*port).await,
            BindAddress::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await,
        };
        let listener = listener.with_context(|| format!("cannot serve {what} on {address}"))?;
        let address = listener.local_addr()?;
        tracing::info!(%address, "serving {what}");
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, routes).into_future());
        Ok(Some(Self { _task: task }))
    }
}

async fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    match listen_dual_stack(port) {
        // The kernel may have no IPv6.
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
        }
        listener => listener,
    }
}

fn listen_dual_stack(port: u16) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(128)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_reads_them() {
        for (text, address) in [
            (":9440", BindAddress::Everywhere(9440)),
            ("0", BindAddress::Off),
            ("localhost:0", BindAddress::Host("localhost".into(), 0)),
            ("[::1]:8081", BindAddress::Host("::1".into(), 8081)),
        ] {
            assert_eq!(address.to_string(), text);
            assert_eq!(text.parse(), Ok(address));
        }
        for text in ["9440", "::1:80", ":65536", "host:", "[]:80", "http://localhost:80"] {
            assert!(text.parse::<BindAddress>().is_err(), "{text}");
        }
    }

    #[tokio::test]
    async fn a_port_that_is_taken_is_named_in_the_error() {
        let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = taken.local_addr().unwrap().to_string();
        let error = Server::start("metrics", &address.parse().unwrap(), Router::new()).await.err().unwrap();
        assert_eq!(error.to_string(), format!("cannot serve metrics on {address}"));
    }
}
