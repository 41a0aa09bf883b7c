//! Runs the engine's pass over each Machine, and wakes it for what others have changed.

use std::collections::HashMap;
use std::sync::Arc;

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{Engine, Outcome, Priority, Reasons, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;

use super::StandaloneHost;
use super::activity::Activity;
use super::report::Report;
use crate::health::Trouble;
use crate::metrics::Metrics;
use crate::standalone::fleet::{has_no_vsi, set_of};
use crate::standalone::progress;
use crate::standalone::state::StoreEvent;

const WORKERS: usize = 32;

pub(crate) struct Passes<'a> {
    host: &'a StandaloneHost,
    engine: Engine,
    queue: Arc<WorkQueue>,
    metrics: Option<Arc<Metrics>>,
    /// The Machines whose status may predate the last change to them.
    pending: Mutex<HashMap<MachineKey, PendingPass>>,
    /// The reasons of the last pass, for each Machine that it left in trouble.
    reasons: Mutex<HashMap<MachineKey, Reasons>>,
}

#[derive(Default, Clone, Copy, PartialEq)]
struct PendingPass {
    wake_ups: u64,
    /// Without a VSI, a status cannot make a Machine look healthier than it is.
    has_vsi: bool,
}

impl<'a> Passes<'a> {
    /// Every stored Machine is due for a pass.
    pub(crate) fn new(
        host: &'a StandaloneHost,
        engine: Engine,
        queue: Arc<WorkQueue>,
        metrics: Option<Arc<Metrics>>,
    ) -> Self {
        let passes = Self { host, engine, queue, metrics, pending: Mutex::default(), reasons: Mutex::default() };
        passes.wake_all(|_| true);
        passes
    }

    /// Never returns.
    pub(crate) async fn run(&self, activity: &Activity) {
        self.queue.run(WORKERS, |key| activity.during(self.pass(key))).await;
    }

    /// Whether each Machine has had a pass since the loop started, and since it was last changed.
    pub(crate) fn are_up_to_date(&self) -> bool {
        self.pending.lock().is_empty()
    }

    /// The same of the Machines that have a VSI. A deletion does not wait for a scale-up, which it may be meant to undo.
    pub(crate) fn know_each_vsi(&self) -> bool {
        !self.pending.lock().values().any(|pending_pass| pending_pass.has_vsi)
    }

    /// Whether waiting cannot help the Machine.
    pub(crate) fn has_given_up_on(&self, machine: &Machine, now: Time) -> bool {
        progress::is_given_up(machine, self.reasons.lock().get(&machine.key()).unwrap_or(&Reasons::new()), now)
    }

    async fn pass(&self, key: MachineKey) -> Outcome {
        let pending_pass = self.pending.lock().get(&key).copied();
        let machine = self.host.store.fleet().machines.get(&key).cloned();
        let mut reasons = Reasons::new();
        let outcome = match (&machine, &self.metrics) {
            (Some(machine), Some(metrics)) => metrics.reconcile(&self.engine, self.host, machine, &mut reasons).await,
            (Some(machine), None) => {
                self.engine.reconcile_observed(self.host, machine, &|_, _, _| {}, &mut reasons).await
            }
            (None, _) => Outcome::default(),
        };
        let is_in_trouble = self.host.store.fleet().machines.get(&key).is_some_and(|it| Trouble::of(it).is_some());
        match is_in_trouble {
            true => self.reasons.lock().insert(key.clone(), reasons),
            false => self.reasons.lock().remove(&key),
        };
        let mut pending = self.pending.lock();
        if pending.get(&key).copied() == pending_pass {
            pending.remove(&key);
        }
        outcome
    }

    fn wake(&self, machine: &Machine) {
        let has_vsi = !has_no_vsi(machine);
        let mut pending = self.pending.lock();
        let pending_pass = pending.entry(machine.key()).or_default();
        *pending_pass = PendingPass { wake_ups: pending_pass.wake_ups + 1, has_vsi };
        let priority = if has_vsi || machine.is_deleting() { Priority::Urgent } else { Priority::Normal };
        self.queue.wake(machine.key(), priority);
    }

    pub(crate) fn wake_all(&self, which: impl Fn(&Machine) -> bool) {
        self.host
            .store
            .fleet()
            .machines
            .values()
            .filter(|machine| which(machine))
            .for_each(|machine| self.wake(machine));
    }

    pub(crate) fn on_event(&self, event: StoreEvent) {
        let report = &*self.host.reporter;
        match event {
            StoreEvent::Machine { before, after: Some(after), by_pass, .. } => {
                report(Report::Stored { before: before.as_deref(), after: &after });
                if !by_pass {
                    self.wake(&after);
                }
            }
            StoreEvent::Machine { key, before, after: None, .. } => {
                before.inspect(|machine| report(Report::Removed(machine)));
                self.reasons.lock().remove(&key);
                self.metrics.iter().for_each(|metrics| metrics.forget(&key));
                self.host.guests.prober.iter().for_each(|prober| prober.forget(&key));
            }
            StoreEvent::SetSettings(set) => self.wake_all(|machine| set_of(machine).as_ref() == Some(&set)),
            StoreEvent::Rollout => {}
            StoreEvent::Health(Ok(())) => report(Report::Note("the state can be written again")),
            StoreEvent::Health(Err(error)) => {
                report(Report::Warning(&format!("{error}; no VSI is created or deleted until that ends")));
            }
        }
    }
}
