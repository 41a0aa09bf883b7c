//! Listens to serial consoles in the background, so that no pass and no replacement waits for one.
//!
//! A task lasts as long as its connection, or a run of them across IBM's limits. After any other end, a pass starts the next.

mod listener;
mod role;
mod seats;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::listener::Listener;
use self::role::Role;
use super::report::Cohort;
use crate::boot::{ConsoleLog, Diagnosis};
use crate::clock::Reading;
use crate::cloud::{Cloud, CloudError, Console, ErrorKind};
use crate::machine::MachineKey;
use crate::{Clock, Monotonic, Time};

/// A connection that ends sooner, or carries more, is not opened again at once.
const SHORTEST_SESSION: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 16 << 20;
/// A console that no pass has asked about for so long, and two poll intervals, is that of a Machine which has gone.
const ABANDONED: Duration = Duration::from_secs(15 * 60);

/// What has come of listening to one VSI's console.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Listening {
    /// When this process first tried.
    pub since: Option<Time>,
    pub link: Link,
    /// `None` until something has been printed.
    pub diagnosis: Option<Diagnosis>,
    /// For how long the passes have seen this stage and cause.
    pub steady_for: Duration,
    /// The guest has been at this stage and cause before, and at another in between.
    pub is_repeat: bool,
    /// The guest has printed something, and nothing has been missed since.
    pub is_heard: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Link {
    /// It has not been tried, or has ended without a fault.
    #[default]
    Closed,
    Opening,
    Open,
    /// Too many others are open.
    NoSeat,
    Failed(CloudError),
}

impl Link {
    pub(super) fn failed_with(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Failed(error) if error.kind == kind)
    }
}

/// What it takes to open a console.
pub(super) struct Request {
    pub cloud: Arc<dyn Cloud>,
    /// Tells one API key from another.
    pub credential: u64,
    pub vsi: String,
    pub created_at: Time,
    pub is_running: bool,
    pub cohort: Cohort,
    pub user_data: SecretString,
}

#[derive(Default)]
struct State {
    listeners: HashMap<MachineKey, Listener>,
    roles: HashMap<u64, Role>,
    /// The Machines of a set share one copy, which may be 64 KiB.
    user_data: Arc<SecretString>,
}

impl State {
    fn listener(&mut self, machine: &MachineKey, vsi: &str) -> Option<&mut Listener> {
        self.listeners.get_mut(machine).filter(|listener| listener.vsi == vsi)
    }
}

pub(super) struct Consoles {
    shared: Arc<Shared>,
    /// Dropping the engine ends them.
    tasks: Mutex<JoinSet<()>>,
}

struct Shared {
    clock: Arc<dyn Clock>,
    poll: Duration,
    state: Mutex<State>,
}

impl Consoles {
    pub(super) fn new(clock: Arc<dyn Clock>, poll: Duration) -> Self {
        Self { shared: Arc::new(Shared { clock, poll, state: Mutex::default() }), tasks: Mutex::default() }
    }

    pub(super) fn peek(&self, machine: &MachineKey, vsi: &str) -> Listening {
        let now = self.shared.clock.monotonic();
        self.shared.state.lock().listener(machine, vsi).map(|listener| listener.report(now)).unwrap_or_default()
    }

    pub(super) fn text(&self, machine: &MachineKey, vsi: &str) -> String {
        self.shared.state.lock().listener(machine, vsi).map(|listener| listener.log.text()).unwrap_or_default()
    }

    /// Whether it is time to [`open`](Self::open) it.
    pub(super) fn is_due(&self, machine: &MachineKey, vsi: &str, is_running: bool) -> bool {
        let now = self.shared.clock.monotonic();
        let listeners = &self.shared.state.lock().listeners;
        listeners.get(machine).filter(|listener| listener.vsi == vsi).is_none_or(|listener| {
            listener.is_due(is_running, now) || (listener.link == Link::NoSeat && seats::one_is_free(listeners))
        })
    }

    /// Starts to listen, unless the key lacks the role or too many consoles are open.
    pub(super) fn open(&self, machine: &MachineKey, request: Request) {
        let Request { cloud, credential, vsi, created_at, is_running, cohort, user_data } = request;
        let (shared, now) = (&self.shared, Reading::of(&*self.shared.clock));
        let state = &mut *shared.state.lock();
        let mut listener = match state.listeners.remove(machine).filter(|listener| listener.vsi == vsi) {
            Some(listener) => listener,
            None => {
                state.listeners.retain(|_, other| !shared.is_abandoned(other, now.monotonic));
                if state.user_data.expose_secret() != user_data.expose_secret() {
                    state.user_data = user_data.into();
                }
                Listener::new(vsi.clone(), &cohort, ConsoleLog::new(Some(created_at), state.user_data.clone()), now)
            }
        };
        let role = state.roles.entry(credential).or_default();
        if let Err((link, from)) = role.allows(now.monotonic) {
            listener.put_off(link, from);
        } else if seats::make_room(&mut state.listeners, &listener) {
            role.begin_try();
            let stop = listener.begin(is_running);
            let task = Task { shared: shared.clone(), cloud, credential, machine: machine.clone(), vsi };
            let mut tasks = self.tasks.lock();
            while tasks.try_join_next().is_some() {}
            tasks.spawn(task.run(stop));
        } else {
            // Asking costs a look at every other listener. A seat that falls free is taken without this wait.
            listener.put_off(Link::NoSeat, now.monotonic + shared.poll);
        }
        state.listeners.insert(machine.clone(), listener);
    }

    /// Frees the console, and keeps what was heard.
    pub(super) fn hang_up(&self, machine: &MachineKey) {
        self.shared.state.lock().listeners.entry(machine.clone()).and_modify(|listener| listener.hang_up(Link::Closed));
    }

    pub(super) fn forget(&self, machine: &MachineKey) {
        self.shared.state.lock().listeners.remove(machine);
    }
}

impl Shared {
    fn is_abandoned(&self, listener: &Listener, now: Monotonic) -> bool {
        now.since(listener.asked) > ABANDONED.saturating_add(self.poll.saturating_mul(2))
    }
}

struct Task {
    shared: Arc<Shared>,
    cloud: Arc<dyn Cloud>,
    credential: u64,
    machine: MachineKey,
    vsi: String,
}

/// Its sender is dropped to end a task.
type Stop = oneshot::Receiver<()>;

impl Task {
    async fn run(self, mut stop: Stop) {
        let Shared { clock, poll, state } = &*self.shared;
        loop {
            // A try takes the VSI's one valid token, and the pass that asked may have found a sign of boot since.
            if self.update(&mut stop, |_| ()).is_none() {
                return state.lock().roles.entry(self.credential).or_default().cancel_try();
            }
            // Forcing would disconnect a person who is debugging this very machine.
            let opened = self.cloud.open_console(&self.vsi, false).await;
            let (refusal, began) = (opened.as_ref().err(), clock.monotonic());
            let denial = refusal.filter(|error| error.kind == ErrorKind::Denied);
            state.lock().roles.entry(self.credential).or_default().end_try(denial, began, *poll);
            let mut console = match opened {
                Ok(console) => console,
                Err(error) => return self.update(&mut stop, |it| it.ended(Some(error), began, *poll)).unwrap_or(()),
            };
            self.update(&mut stop, |listener| listener.link = Link::Open);
            let failure = self.read(&mut *console, &mut stop).await.err();
            let now = clock.monotonic();
            let goes_on = self.update(&mut stop, |listener| {
                // IBM closes a console after 10 idle minutes, and after 60 in all.
                let met_limit = now.since(began) >= SHORTEST_SESSION && !self.shared.is_abandoned(listener, now);
                match met_limit {
                    true => listener.reconnecting(),
                    false => listener.ended(failure, now, *poll),
                }
                met_limit
            });
            console.close().await;
            if goes_on != Some(true) {
                return;
            }
        }
    }

    async fn read(&self, console: &mut dyn Console, stop: &mut Stop) -> Result<(), CloudError> {
        let mut total = 0;
        while total < MOST_BYTES && !stop.is_terminated() {
            let bytes = tokio::select! {
                biased;
                _ = &mut *stop => None,
                bytes = console.read() => bytes?,
            };
            let Some(bytes) = bytes else { break };
            total += bytes.len();
            self.update(stop, |listener| listener.hear(&bytes));
        }
        Ok(())
    }

    /// Changes the listener, unless it has been hung up or forgotten.
    fn update<T>(&self, stop: &mut Stop, change: impl FnOnce(&mut Listener) -> T) -> Option<T> {
        let mut state = self.shared.state.lock();
        let is_wanted = stop.try_recv() == Err(oneshot::error::TryRecvError::Empty);
        state.listener(&self.machine, &self.vsi).filter(|_| is_wanted).map(change)
    }
}
