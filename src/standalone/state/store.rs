//! The state as the loop uses it: read from memory, and written by one thread.
//!
//! Writes that arrive together share a transaction, so a thousand Machines do not each wait for the disk, and a slow
//! or locked state never blocks the async thread.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::State;
use super::edit::Edit;
use super::error::{Fault, StateError};
use crate::standalone::fleet::Fleet;

/// How soon a write by another process is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// What the store reports to the loop, in order.
pub(crate) enum StoreEvent {
    /// A Machine was added, written or removed. `by_pass` is false if its pass has yet to see that.
    Machine { key: MachineKey, before: Option<Arc<Machine>>, after: Option<Arc<Machine>>, by_pass: bool },
    /// A set's annotations have changed, and with them the settings of its Machines.
    SetSettings(MachineKey),
    /// A rollout was asked for, or has moved on.
    Rollout,
    /// The state has begun to fail, or works again.
    Health(Result<(), StateError>),
}

/// What a job did to the fleet, which tells how to bring the copy in memory up to date.
enum Effect {
    None,
    PassWrote(Box<Machine>),
    Any,
}

type Work = Box<dyn FnOnce(&Edit) -> Result<Effect, Fault> + Send>;

struct Job {
    work: Work,
    done: oneshot::Sender<Result<(), StateError>>,
}

/// Dropping it waits for the writes under way, and releases the state.
pub(crate) struct Store {
    fleet: Arc<Mutex<Fleet>>,
    jobs: Option<mpsc::Sender<Job>>,
    writer: Option<JoinHandle<()>>,
}

impl Store {
    pub(crate) fn start(state: State, clock: Arc<dyn Clock>) -> anyhow::Result<(Self, UnboundedReceiver<StoreEvent>)> {
        let seen = Some(state.foreign_writes()?);
        let fleet = Arc::new(Mutex::new(state.fleet()?));
        let ((jobs, inbox), (events, listener)) = (mpsc::channel(), unbounded_channel());
        let writer = Writer { state, clock, fleet: fleet.clone(), events, seen, failure: None };
        let writer = std::thread::Builder::new().name("state".into()).spawn(move || writer.run(&inbox))?;
        Ok((Self { fleet, jobs: Some(jobs), writer: Some(writer) }, listener))
    }

    /// The fleet, with every write that has returned.
    pub(crate) fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock()
    }

    /// Stores `after` for a pass, if the stored Machine is still `before`.
    pub(crate) async fn swap(&self, before: &Machine, after: Machine) -> Result<Machine, HostError> {
        let unchanged = after == *before;
        let swap = move |edit: &Edit| match edit.is_current(&after)? {
            false => Ok((Effect::None, None)),
            true if unchanged => Ok((Effect::None, Some(after))),
            true => edit.put_machine(after).map(|stored| (Effect::PassWrote(stored.clone().into()), Some(stored))),
        };
        self.submit(swap).await?.ok_or(HostError::Conflict)
    }

    /// Changes the fleet in any way. `work` is given the fleet as it is within the transaction.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Edit, &Fleet) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, HostError> {
        let earlier = self.fleet().clone();
        self.submit(move |edit| Ok((Effect::Any, work(edit, &edit.fleet_after(&earlier)?)?))).await
    }

    /// Writes to the history. The write is made whether or not the future is awaited.
    pub(crate) fn record<W: FnOnce(&Edit) -> Result<(), Fault> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<(), HostError>> + use<W> {
        self.submit(move |edit| Ok((Effect::None, work(edit)?)))
    }

    fn submit<T: Send + 'static, W: FnOnce(&Edit) -> Result<(Effect, T), Fault> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, HostError>> + use<T, W> {
        let ((give, value), (done, committed)) = (oneshot::channel(), oneshot::channel());
        let work: Work = Box::new(move |edit| {
            let (effect, value) = work(edit)?;
            let _ = give.send(value);
            Ok(effect)
        });
        // If the writer is gone, so are the job's senders, and the future below says so.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(Job { work, done }));
        async move {
            let closed = |_| HostError::Unavailable("the state is closed".into());
            committed.await.map_err(closed)?.map_err(|error| HostError::Unavailable(error.to_string()))?;
            value.await.map_err(closed)
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

struct Writer {
    state: State,
    clock: Arc<dyn Clock>,
    fleet: Arc<Mutex<Fleet>>,
    events: UnboundedSender<StoreEvent>,
    /// The count of foreign writes that the copy in memory reflects. None while it has to be read again anyway.
    seen: Option<i64>,
    failure: Option<StateError>,
}

impl Writer {
    fn run(mut self, inbox: &mpsc::Receiver<Job>) {
        loop {
            match inbox.recv_timeout(POLL_INTERVAL) {
                Ok(first) => self.commit([first].into_iter().chain(inbox.try_iter())),
                Err(RecvTimeoutError::Timeout) => self.catch_up(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn commit(&mut self, jobs: impl Iterator<Item = Job>) {
        let (works, waiting): (Vec<_>, Vec<_>) = jobs.map(|job| (job.work, job.done)).unzip();
        let effects = self.state.edit(self.clock.now(), |edit| works.into_iter().map(|work| work(edit)).collect());
        let result =
            effects.map(|effects: Vec<Effect>| effects.into_iter().for_each(|effect| self.apply_effect(effect)));
        self.report(result.clone().err());
        self.catch_up();
        for done in waiting {
            let _ = done.send(result.clone());
        }
    }

    fn apply_effect(&mut self, effect: Effect) {
        match effect {
            Effect::None => {}
            Effect::Any => self.seen = None,
            Effect::PassWrote(machine) => {
                let key = machine.key();
                let after = (!machine.is_released()).then(|| Arc::<Machine>::from(machine));
                let before = match &after {
                    Some(after) => self.fleet.lock().machines.insert(key.clone(), after.clone()),
                    None => {
                        let mut fleet = self.fleet.lock();
                        fleet.holds.remove(&key);
                        fleet.machines.remove(&key)
                    }
                };
                self.send(StoreEvent::Machine { key, before, after, by_pass: true });
            }
        }
    }

    fn catch_up(&mut self) {
        if let Err(error) = self.reload() {
            self.report(Some(error));
        }
    }

    fn reload(&mut self) -> Result<(), StateError> {
        let writes = Some(self.state.foreign_writes()?);
        if writes == self.seen {
            return Ok(());
        }
        let old = self.fleet.lock().clone();
        let new = self.state.fleet_after(&old)?;
        *self.fleet.lock() = new.clone();
        self.seen = writes;

        let gone = old.machines.keys().filter(|key| !new.machines.contains_key(key));
        for key in gone.chain(new.machines.keys()) {
            let (before, after) = (old.machines.get(key).cloned(), new.machines.get(key).cloned());
            if before.as_ref().map(Arc::as_ptr) != after.as_ref().map(Arc::as_ptr) {
                self.send(StoreEvent::Machine { key: key.clone(), before, after, by_pass: false });
            }
        }
        for (key, set) in &new.sets {
            if old.sets.get(key).is_some_and(|old| old.metadata.annotations != set.metadata.annotations) {
                self.send(StoreEvent::SetSettings(key.clone()));
            }
        }
        if old.rollouts != new.rollouts {
            self.send(StoreEvent::Rollout);
        }
        Ok(())
    }

    fn report(&mut self, failure: Option<StateError>) {
        if failure != self.failure {
            self.send(StoreEvent::Health(failure.clone().map_or(Ok(()), Err)));
            self.failure = failure;
        }
    }

    fn send(&self, event: StoreEvent) {
        // Nobody listens once the loop has ended.
        let _ = self.events.send(event);
    }
}
