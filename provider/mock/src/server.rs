//! Starting and stopping the server.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::State as Extract,
    http::{HeaderValue, header::DATE},
    middleware::map_response_with_state,
    response::Response,
    routing::any,
    serve::ListenerExt,
};
use parking_lot::Mutex;
use tokio::net::TcpSocket;

use crate::{
    Clock, Endpoints, Error, Info, MockCloud, Result, api,
    cloud::{Running, Shared},
    control,
    ports::Ports,
    state::State,
};

const API_KEY: &str = "mock-api-key";
/// How often, in real time, ports and consoles catch up with a clock that moves by itself.
const TICK: Duration = Duration::from_millis(10);

/// What must be chosen before the mock starts.
#[derive(Debug, Default)]
pub struct Builder {
    clock: Option<Clock>,
    address: Option<SocketAddr>,
    ssh_port: Option<u16>,
}

impl MockCloud {
    /// Starts an empty cloud on a free loopback port, on the real clock.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Chooses the clock, the address or the SSH port first.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    setters! {
        /// The clock. The default is the real one.
        clock => clock: Clock;
        /// Where to listen. The default is a free port on `127.0.0.1`.
        listen => address: SocketAddr;
        /// The port on which guests greet like sshd. The default is a free one.
        ssh_port => ssh_port: u16;
    }

    /// Starts the mock on a thread of its own. It is ready when this returns.
    pub fn start(self) -> Result<MockCloud> {
        let address = self.address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        launch(address, self.ssh_port.unwrap_or(0), self.clock.unwrap_or_else(Clock::real))
    }
}

fn launch(address: SocketAddr, ssh_port: u16, clock: Clock) -> Result<MockCloud> {
    let failed = move |cause| Error::Listen { address, cause };
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let (started, outcome) = std::sync::mpsc::channel();
    // The runtime lives and dies on this thread: dropping one inside the caller's own runtime would panic.
    let thread = std::thread::Builder::new().name("mock-ibmcloud".into()).spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Err(error) => drop(started.send(Err(failed(error)))),
            Ok(runtime) => runtime.block_on(async {
                let ports = Ports::new(ssh_port, runtime.handle());
                drop(started.send(ports.and_then(|ports| serve(address, ports, clock).map_err(failed))));
                drop(stopped.await);
            }),
        }
    });
    let running = Running(Some((stop, thread.map_err(failed)?)));
    let shared = outcome.recv().map_err(|error| failed(io::Error::other(error)))??;
    Ok(MockCloud { shared, _running: Some(Arc::new(running)) })
}

fn serve(address: SocketAddr, ports: Ports, clock: Clock) -> io::Result<Arc<Shared>> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(2048)?;
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let base = format!("http://{address}");
    let endpoints = Endpoints {
        iam: base.clone(),
        vpc: format!("{base}/v1"),
        resource_manager: base.clone(),
        global_tagging: base.clone(),
    };
    let shared = Arc::new(Shared {
        info: Info { api_key: API_KEY.into(), endpoints, control: format!("{base}/mock"), ssh_port: ports.ssh_port() },
        clock,
        state: Mutex::new(State::new(&base, API_KEY, ports)),
        faults_changed: Default::default(),
        flushes: tokio::sync::broadcast::Sender::new(16),
    });
    // The server's own handle must not keep the server running.
    let cloud = MockCloud { shared: shared.clone(), _running: None };
    tokio::spawn(follow_clock(cloud.clone()));
    let router = Router::new()
        .route("/mock/{*path}", any(control::serve))
        .route("/{*path}", any(api::serve))
        .layer(map_response_with_state(cloud.clone(), add_date))
        .with_state(cloud);
    tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future());
    Ok(shared)
}

async fn follow_clock(cloud: MockCloud) {
    loop {
        tokio::time::sleep(TICK).await;
        cloud.sync();
    }
}

async fn add_date(Extract(cloud): Extract<MockCloud>, mut response: Response) -> Response {
    if let Ok(date) = HeaderValue::try_from(cloud.now().format("%a, %d %b %Y %H:%M:%S GMT").to_string()) {
        response.headers_mut().insert(DATE, date);
    }
    response
}
