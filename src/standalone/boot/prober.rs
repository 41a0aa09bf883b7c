//! Carries out `tcp:` and URL boot checks.
//!
//! A stuck guest is silent, and each probe of it takes the whole timeout. So a pass usually gets the last result while
//! the next probe runs in the background, and is woken when one passes.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use ibmcloud_provider::lifecycle::{HostError, Priority, Probe, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::check::{BootCheck, fill};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
/// Well below the usual limit of 1,024 open files.
const BACKGROUND_PROBES: usize = 256;
/// How many passes may wait for a guest's first result, so that a small fleet never shows a provisional one.
const WAITING_PASSES: usize = 4;
const CUT_OFF_MEMORY: Duration = Duration::from_secs(10);

/// An error means that the probe could not be made, which says nothing of the guest.
type Outcome = Result<Probe, HostError>;

enum Method {
    Tcp(u16),
    Http(reqwest::Client, String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Guest {
    key: MachineKey,
    /// A successor can get its predecessor's address, and must not get its result.
    instance: String,
    address: IpAddr,
}

impl Guest {
    pub(crate) fn new(machine: &Machine, instance: &str, address: IpAddr) -> Self {
        Self { key: machine.key(), instance: instance.into(), address }
    }
}

struct Latest {
    guest: Guest,
    outcome: Outcome,
    probing: bool,
}

struct Shared {
    method: Method,
    label: String,
    queue: Arc<WorkQueue>,
    latest: Mutex<HashMap<MachineKey, Latest>>,
    sockets: Semaphore,
}

/// Its background probes end when it is dropped.
pub(crate) struct Prober {
    shared: Arc<Shared>,
    waiting: Semaphore,
    /// When each group of peers last failed, by the address of its first.
    failed_peers: Mutex<HashMap<IpAddr, Instant>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Prober {
    /// None for a check that is no probe.
    pub(crate) fn new(check: &BootCheck, queue: Arc<WorkQueue>) -> anyhow::Result<Option<Self>> {
        let method = match check {
            BootCheck::Auto | BootCheck::None | BootCheck::Nodes => return Ok(None),
            BootCheck::Tcp(port) => Method::Tcp(*port),
            BootCheck::Http(url) => {
                // A proxy's answer, or that of wherever a redirect leads, is not the guest's.
                let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
                let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(HTTP_TIMEOUT).pool_max_idle_per_host(0);
                let client = if url.starts_with("https") { client } else { client.tls_certs_only([]) };
                Method::Http(client.build()?, url.clone())
            }
        };
        let sockets = Semaphore::new(BACKGROUND_PROBES);
        let shared = Arc::new(Shared { method, label: check.to_string(), queue, latest: Mutex::default(), sockets });
        let waiting = Semaphore::new(WAITING_PASSES);
        Ok(Some(Self { shared, waiting, failed_peers: Mutex::default(), tasks: Mutex::default() }))
    }

    /// A result from after this call, for a decision to delete. `peers` have joined, and should answer.
    pub(crate) async fn fresh(&self, guest: Guest, peers: &[Guest]) -> Outcome {
        let first = peers.first().map(|peer| peer.address);
        let failed_at = first.and_then(|first| self.failed_peers.lock().get(&first).copied());
        // While the network is cut, every overdue Machine asks. An old answer will do for them, as it deletes nothing.
        let (outcome, is_cut_off) = if failed_at.is_some_and(|time| time.elapsed() < CUT_OFF_MEMORY) {
            (self.recent(guest).await, true)
        } else {
            let others = join_all(peers.iter().map(|peer| self.shared.probe(peer)));
            let (outcome, others) = tokio::join!(self.shared.probe(&guest), others);
            let failed = first.filter(|_| !others.contains(&Ok(Probe::Passed)));
            self.failed_peers.lock().extend(failed.map(|first| (first, Instant::now())));
            self.shared.keep(guest, outcome.clone(), false);
            (outcome, failed.is_some())
        };
        match outcome {
            Ok(Probe::Failed(how) | Probe::Silent(how)) if is_cut_off => Ok(Probe::PeersFailedToo(how)),
            outcome => outcome,
        }
    }

    /// The last result.
    pub(crate) async fn recent(&self, guest: Guest) -> Outcome {
        let known = self
            .shared
            .latest
            .lock()
            .get(&guest.key)
            .filter(|latest| latest.guest == guest)
            .map(|latest| (latest.outcome.clone(), latest.probing));
        let outcome = match known {
            Some((outcome, probing)) if probing || outcome == Ok(Probe::Passed) => return outcome,
            Some((outcome, _)) => outcome,
            None => match self.waiting.try_acquire() {
                Ok(_permit) => {
                    let outcome = self.shared.probe(&guest).await;
                    self.shared.keep(guest, outcome.clone(), false);
                    return outcome;
                }
                Err(_) => Ok(self.shared.silent(&guest)),
            },
        };
        self.shared.keep(guest.clone(), outcome.clone(), true);
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(self.shared.clone().probe_in_background(guest));
        outcome
    }

    /// Drops what is known of a Machine that is being deleted.
    pub(crate) fn forget(&self, key: &MachineKey) {
        self.shared.latest.lock().remove(key);
    }
}

impl Shared {
    fn keep(&self, guest: Guest, outcome: Outcome, probing: bool) {
        self.latest.lock().insert(guest.key.clone(), Latest { guest, outcome, probing });
    }

    async fn probe_in_background(self: Arc<Self>, guest: Guest) {
        let _socket = self.sockets.acquire().await;
        let outcome = self.probe(&guest).await;
        if let Some(latest) = self.latest.lock().get_mut(&guest.key).filter(|latest| latest.guest == guest) {
            latest.probing = false;
            if latest.outcome != Ok(Probe::Passed) {
                latest.outcome = outcome;
            }
            if latest.outcome == Ok(Probe::Passed) {
                self.queue.wake(guest.key, Priority::Normal);
            }
        }
    }

    async fn probe(&self, guest: &Guest) -> Outcome {
        match &self.method {
            Method::Tcp(port) => {
                match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((guest.address, *port))).await {
                    Ok(Ok(_)) => Ok(Probe::Passed),
                    Ok(Err(error)) => self.judge(guest, &error),
                    Err(_) => Ok(self.silent(guest)),
                }
            }
            Method::Http(client, url) => match client.get(fill(url, &guest.key.name, guest.address)).send().await {
                Ok(reply) if reply.status().is_success() => Ok(Probe::Passed),
                Ok(reply) => Ok(self.failed(guest, &format!("status {}", reply.status().as_u16()))),
                Err(error) if error.is_timeout() => Ok(self.silent(guest)),
                Err(error) => self.judge(guest, &error.without_url()),
            },
        }
    }

    /// Only what the guest's end can cause counts against it. No route, no free socket or a bad certificate does not.
    fn judge(&self, guest: &Guest, error: &(dyn Error + 'static)) -> Outcome {
        let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
        match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => Ok(self.failed(guest, "connection refused")),
            Some(ErrorKind::TimedOut | ErrorKind::HostUnreachable) => Ok(self.silent(guest)),
            _ => Err(HostError::Unavailable(format!("{} cannot be checked: {cause}", self.target(guest)))),
        }
    }

    fn failed(&self, guest: &Guest, how: &str) -> Probe {
        Probe::Failed(format!("{}: {how}", self.target(guest)))
    }

    fn silent(&self, guest: &Guest) -> Probe {
        Probe::Silent(format!("{}: no answer", self.target(guest)))
    }

    fn target(&self, guest: &Guest) -> String {
        match self.method {
            Method::Tcp(_) => format!("{} on {}", self.label, guest.address),
            Method::Http(..) => fill(&self.label, &guest.key.name, guest.address),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures::FutureExt as _;
    use ibmcloud_provider::SystemClock;
    use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
    use tokio::net::TcpListener;

    use super::*;

    /// A prober whose URL leads to the listener.
    async fn prober() -> (Prober, TcpListener) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let check = BootCheck::Http(format!("http://{{ip}}:{}/", listener.local_addr().unwrap().port()));
        (Prober::new(&check, Arc::new(WorkQueue::new(Arc::new(SystemClock)))).unwrap().unwrap(), listener)
    }

    fn guest(number: usize) -> Guest {
        let key = MachineKey { namespace: "ns".into(), name: number.to_string() };
        Guest { key, instance: "id".into(), address: Ipv4Addr::LOCALHOST.into() }
    }

    #[tokio::test]
    async fn a_thousand_silent_guests_hold_up_only_a_few_passes() {
        let (prober, _never_answers) = prober().await;
        let mut passes: Vec<_> = (0..1000).map(|number| Box::pin(prober.recent(guest(number)))).collect();

        passes.retain_mut(|pass| pass.now_or_never().is_none());

        assert_eq!(passes.len(), WAITING_PASSES);
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed_and_does_not_pass() {
        let (prober, listener) = prober().await;
        let redirect = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.1 302 Found\r\nlocation: /login\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        };

        let (outcome, ()) = tokio::join!(prober.fresh(guest(0), &[]), redirect);

        assert!(matches!(&outcome, Ok(Probe::Failed(how)) if how.ends_with("status 302")), "{outcome:?}");
    }
}
