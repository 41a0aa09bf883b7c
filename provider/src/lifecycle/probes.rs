//! Probes guests for the passes. A silent guest takes the whole timeout, so a pass gets its last result while the next
//! probe runs in the background.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::host::HostError;
use crate::Monotonic;
use crate::boot::{Answer, Answers, PortAnswer};
use crate::machine::{Machine, MachineKey};
use crate::probe::GuestProbe;

/// With the consoles, this stays below the usual limit of 1,024 open files.
const BACKGROUND_SOCKETS: usize = 192;
/// How many passes may wait for a guest's first result.
const WAITING_PASSES: usize = 4;

/// An error means that the probe could not be made, which says nothing of the guest.
pub(super) type Probed = Result<Answers, HostError>;

/// A successor can get its predecessor's address, and must not get its result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Target {
    pub vsi: String,
    pub address: IpAddr,
    pub ports: Vec<u16>,
}

/// The best answer of each guest that has spoken, by the id of its VSI.
pub(super) type Spoken = HashMap<String, Answers>;

struct Latest {
    target: Target,
    result: Option<Probed>,
    started: Monotonic,
    is_running: bool,
}

struct Shared {
    probe: Arc<dyn GuestProbe>,
    latest: Mutex<HashMap<MachineKey, Latest>>,
    /// Kept until a pass has stored them, as a guest may be rebooting or stopped by then.
    spoken: Mutex<HashMap<MachineKey, Spoken>>,
    sockets: Semaphore,
}

pub(super) struct Probes {
    shared: Arc<Shared>,
    waiting: Semaphore,
    /// Dropping the engine ends them.
    tasks: Mutex<JoinSet<()>>,
}

impl Probes {
    pub(super) fn new(probe: Arc<dyn GuestProbe>) -> Self {
        let (latest, spoken) = Default::default();
        let shared = Shared { probe, latest, spoken, sockets: Semaphore::new(BACKGROUND_SOCKETS) };
        Self { shared: shared.into(), waiting: Semaphore::new(WAITING_PASSES), tasks: Mutex::default() }
    }

    /// A result from after this call.
    pub(super) async fn fresh(&self, machine: &MachineKey, target: &Target, now: Monotonic) -> Option<Probed> {
        self.shared.begin(machine, target, now);
        self.shared.finish(machine, target, probe(&*self.shared.probe, target).await)
    }

    /// The last result, if there is one yet. Another probe is made if the last began `pause` ago.
    ///
    /// A caller that may never ask again `must_know`, and waits for a first result.
    pub(super) async fn recent(
        &self,
        machine: &MachineKey,
        target: &Target,
        pause: Duration,
        must_know: bool,
        now: Monotonic,
    ) -> Option<Probed> {
        let last = match self.shared.latest.lock().get(machine).filter(|latest| latest.target == *target) {
            Some(latest) if latest.is_running || now.since(latest.started) < pause => return latest.result.clone(),
            latest => latest.and_then(|latest| latest.result.clone()),
        };
        let permit = self.waiting.try_acquire();
        let waits = match &last {
            // A guest that refused at once will answer at once, too.
            Some(last) => !last.as_ref().is_ok_and(|answers| answers.has(Answer::Silent)),
            None => must_know || permit.is_ok(),
        };
        if waits {
            return self.fresh(machine, target, now).await;
        }
        self.shared.begin(machine, target, now);
        self.shared.latest.lock().entry(machine.clone()).and_modify(|latest| latest.is_running = true);
        let (shared, machine, target) = (self.shared.clone(), machine.clone(), target.clone());
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            let _sockets = shared.sockets.acquire_many(target.ports.len().min(BACKGROUND_SOCKETS) as u32).await;
            // The VSI may have gone meanwhile, and its address be another's.
            if shared.latest.lock().get(&machine).is_some_and(|latest| latest.target == target) {
                shared.finish(&machine, &target, probe(&*shared.probe, &target).await);
            }
        });
        last
    }

    /// Probes the guest of `neighbour` for another Machine's sake. An answer counts for the neighbour too.
    pub(super) async fn try_neighbour(&self, neighbour: &Machine, target: &Target) -> Probed {
        let result = probe(&*self.shared.probe, target).await;
        if !neighbour.has_joined() {
            self.shared.note_answer(&neighbour.key(), target, &result);
        }
        result
    }

    pub(super) fn spoken(&self, machine: &MachineKey) -> Spoken {
        self.shared.spoken.lock().get(machine).cloned().unwrap_or_default()
    }

    pub(super) fn forget(&self, machine: &MachineKey) {
        self.shared.latest.lock().remove(machine);
        self.shared.spoken.lock().remove(machine);
    }
}

impl Shared {
    fn begin(&self, machine: &MachineKey, target: &Target, now: Monotonic) {
        let mut all = self.latest.lock();
        let result = all.remove(machine).filter(|latest| latest.target == *target).and_then(|latest| latest.result);
        all.insert(machine.clone(), Latest { target: target.clone(), result, started: now, is_running: false });
    }

    fn finish(&self, machine: &MachineKey, target: &Target, result: Probed) -> Option<Probed> {
        if let Some(latest) = self.latest.lock().get_mut(machine).filter(|latest| latest.target == *target) {
            self.note_answer(machine, target, &result);
            (latest.result, latest.is_running) = (Some(result.clone()), false);
        }
        Some(result)
    }

    fn note_answer(&self, machine: &MachineKey, target: &Target, result: &Probed) {
        let Some(answers) = result.as_ref().ok().filter(|answers| answers.shows_boot()) else { return };
        let mut spoken = self.spoken.lock();
        let best = spoken.entry(machine.clone()).or_default().entry(target.vsi.clone()).or_default();
        // Unlike sshd, a kubelet counts even for a guest that got no config.
        if !best.has(Answer::Tls) {
            best.clone_from(answers);
        }
    }
}

async fn probe(probe: &dyn GuestProbe, Target { address, ports, .. }: &Target) -> Probed {
    let results = join_all(ports.iter().map(|port| probe.probe(SocketAddr::new(*address, *port)))).await;
    let made = ports.iter().zip(&results).filter_map(|(port, result)| Some((*port, *result.as_ref().ok()?)));
    let answers = Answers(made.map(|(port, answer)| PortAnswer { port, answer }).collect());
    match results.into_iter().find_map(Result::err) {
        Some(error) if !answers.shows_boot() => {
            Err(HostError::Unavailable(format!("this host cannot probe {address}: {error}")))
        }
        _ => Ok(answers),
    }
}
