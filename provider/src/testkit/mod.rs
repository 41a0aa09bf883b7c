//! The real engine, the mock cloud and a simulated clock in one value, for tests. It needs the feature `testkit`.
//!
//! Start with [`TestKit`]. The [crate's front page](crate) has an example.

mod clock;
mod connector;
mod error;
mod guests;
mod inputs;
mod run;
mod scaled_clock;
mod stock;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use mock_ibmcloud as mock;
pub use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Route};
pub use serde_json::{self, json};

pub use self::clock::ManualClock;
pub use self::error::{Error, Unsettled};
pub use self::inputs::{IGNITION_SOURCE, NAMESPACE, machine, network, user_data};
pub use self::scaled_clock::ScaledClock;
pub use self::stock::stock;
use crate::cloud::Endpoints;
use crate::lifecycle::{Engine, Event, Host, Joining, MemoryHost, Options, Reason, Reasons};
use crate::machine::{Machine, MachineKey, Phase, Verdict};
use crate::{Clock, Time};

/// From the Unix epoch to 2030-01-01T00:00:00Z.
const START: Duration = Duration::from_secs(1_893_456_000);

/// A provider with its Machines and its cloud. Time starts at 2030-01-01T00:00:00Z, and moves only when the test says so.
///
/// Machines are known by name alone, as their VSIs are. A method that needs a Machine panics if it is given the name of none.
///
/// It works on either of tokio's runtimes, with paused time, and in any task. Kits share nothing.
pub struct TestKit<H = MemoryHost> {
    /// The mock cloud, for faults, guest rules and its log of calls. Moving its clock skews it against the provider's.
    pub cloud: mock::MockCloud,
    /// Where the Machines and Secrets are. After changing a Machine there, [`wake`](Self::wake) it.
    pub host: H,
    /// Whether a guest that is ready joins, in the way that [`Options::joining`] expects. At first it does.
    pub guests_join: bool,
    engine: Engine,
    clock: Arc<ManualClock>,
    /// The namespace of each Machine that was inserted.
    namespaces: BTreeMap<String, String>,
    /// When each Machine's next pass is.
    due: BTreeMap<MachineKey, Time>,
    /// Why each Machine's conditions are as they are.
    reasons: BTreeMap<MachineKey, Reasons>,
    /// The Machines whose boot check the kit has made pass.
    answering: BTreeSet<MachineKey>,
    /// Whether a console was open at the last look.
    was_listening: bool,
}

impl TestKit {
    /// A kit with the controller's options. It has no Machines yet, and all that [`machine()`] names.
    pub fn new() -> Result<Self, Error> {
        Self::with_options(Options::new(Joining::NodeLink))
    }

    /// The same, with other options.
    pub fn with_options(options: Options) -> Result<Self, Error> {
        Self::with_host(options, |memory| memory)
    }
}

/// # Setting up
impl<H: Host + Borrow<MemoryHost>> TestKit<H> {
    /// A kit whose passes go through a host of yours, which wraps the [`MemoryHost`] to add faults or a drain.
    pub fn with_host(options: Options, wrap: impl FnOnce(MemoryHost) -> H) -> Result<Self, Error> {
        let clock = Arc::new(ManualClock::new(Time::UNIX_EPOCH + START));
        let cloud = mock::MockCloud::builder().clock(clock.for_mock()).start()?;
        cloud.stock(network())?;
        let kit = Self {
            host: wrap(MemoryHost::new(clock.clone(), Endpoints::from_iter(cloud.endpoints().by_name()))),
            guests_join: true,
            engine: connector::engine(&clock, &cloud, options)?,
            cloud,
            clock,
            namespaces: BTreeMap::new(),
            due: BTreeMap::new(),
            reasons: BTreeMap::new(),
            answering: BTreeSet::new(),
            was_listening: false,
        };
        kit.set_secrets_for(&machine("any"));
        Ok(kit)
    }

    /// Adds the worker that [`machine()`] returns.
    pub fn add(&mut self, name: &str) {
        self.insert(machine(name));
    }

    /// Adds a Machine of yours, in place of any other of its name. [`stock_for`](Self::stock_for) supplies what it names.
    #[track_caller]
    pub fn insert(&mut self, machine: Machine) {
        let MachineKey { namespace, name } = machine.key();
        let other = self.get(&name).filter(|other| other.metadata.namespace != namespace);
        assert!(other.is_none(), "the test kit has a Machine called {name:?} in another namespace");
        self.namespaces.insert(name.clone(), namespace);
        self.reasons.remove(&machine.key());
        self.memory().insert(machine);
        self.wake(&name);
    }

    /// Changes a Machine, as another writer would.
    #[track_caller]
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        self.memory().edit(&self.machine(name).key(), change);
        self.wake(name);
    }

    /// Asks for a Machine's deletion.
    #[track_caller]
    pub fn delete(&mut self, name: &str) {
        self.memory().delete(&self.machine(name).key());
        self.wake(name);
    }

    /// Makes a pass over a Machine due now, if there is such a Machine.
    pub fn wake(&mut self, name: &str) {
        self.due.insert(self.key(name), self.now());
    }
}

/// # Reading
impl<H: Host + Borrow<MemoryHost>> TestKit<H> {
    /// The simulated time.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The clock, for other code under test. Whoever sleeps on it waits until the kit has moved it.
    pub fn clock(&self) -> Arc<dyn Clock> {
        self.clock.clone()
    }

    /// The engine, for [`Engine::preview`].
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Whether there is a Machine of this name.
    pub fn exists(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A Machine, as it is stored.
    #[track_caller]
    #[allow(clippy::panic, reason = "a wrong name is the test's own mistake, and must fail it")]
    pub fn machine(&self, name: &str) -> Machine {
        let Some(machine) = self.get(name) else {
            let cause = if self.namespaces.contains_key(name) { "it is gone" } else { "none was added" };
            panic!("the test kit has no Machine called {name:?}: {cause}");
        };
        machine
    }

    /// A Machine's phase.
    #[track_caller]
    pub fn phase(&self, name: &str) -> Option<Phase> {
        self.machine(name).status.phase
    }

    /// The boot watch's verdict on a Machine.
    #[track_caller]
    pub fn verdict(&self, name: &str) -> Option<Verdict> {
        self.machine(name).verdict()
    }

    /// The data behind a Machine's condition of type `kind`, if it has that condition and a pass of this kit set it.
    #[track_caller]
    pub fn reason(&self, name: &str, kind: &str) -> Option<Reason> {
        self.machine(name).message(kind)?;
        self.reasons.get(&self.key(name))?.get(kind).cloned()
    }

    /// The same for the condition that best says what the Machine waits for, or else what is wrong with it.
    #[track_caller]
    pub fn waiting_reason(&self, name: &str) -> Option<Reason> {
        self.reason(name, self.machine(name).waiting_on()?)
    }

    /// A Machine's events, the oldest first. They outlast it.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Event> {
        let key = if self.namespaces.contains_key(name) { self.key(name) } else { self.machine(name).key() };
        self.memory().events(&key)
    }

    /// Every VSI that ever had this name, the oldest first.
    pub fn vsis(&self, name: &str) -> Vec<mock::Instance> {
        self.cloud.history().into_iter().filter(|vsi| vsi.name == name).collect()
    }

    fn memory(&self) -> &MemoryHost {
        self.host.borrow()
    }

    fn key(&self, name: &str) -> MachineKey {
        MachineKey { namespace: self.namespaces.get(name).map_or(NAMESPACE, String::as_str).into(), name: name.into() }
    }

    fn get(&self, name: &str) -> Option<Machine> {
        self.memory().get(&self.key(name))
    }
}
