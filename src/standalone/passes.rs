//! Runs the engine's pass over each Machine, and wakes it for what others have changed.

use std::collections::HashMap;
use std::sync::Arc;

use ibmcloud_provider::lifecycle::{Engine, Outcome, Priority, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;

use super::host::StandaloneHost;
use super::plan::has_no_vsi;
use super::store::News;
use super::{Activity, Report, set_of};
use crate::metrics::Metrics;

const WORKERS: usize = 32;

pub(super) struct Passes<'a> {
    host: &'a StandaloneHost,
    engine: Engine,
    queue: Arc<WorkQueue>,
    metrics: Option<Arc<Metrics>>,
    /// The Machines whose status may predate the last change to them.
    owed: Mutex<HashMap<MachineKey, Debt>>,
}

#[derive(Default, Clone, Copy, PartialEq)]
struct Debt {
    wake_ups: u64,
    /// Without a VSI, a status cannot make a Machine look healthier than it is.
    has_vsi: bool,
}

impl<'a> Passes<'a> {
    /// Every stored Machine is due for a pass.
    pub(super) fn new(
        host: &'a StandaloneHost,
        engine: Engine,
        queue: Arc<WorkQueue>,
        metrics: Option<Arc<Metrics>>,
    ) -> Self {
        let passes = Self { host, engine, queue, metrics, owed: Mutex::default() };
        passes.wake_all(|_| true);
        passes
    }

    /// Never returns.
    pub(super) async fn run(&self, activity: &Activity) {
        self.queue.run(WORKERS, |key| activity.during(self.pass(key))).await;
    }

    /// Whether each Machine has had a pass since the loop started, and since it was last changed.
    pub(super) fn are_up_to_date(&self) -> bool {
        self.owed.lock().is_empty()
    }

    /// The same of the Machines that have a VSI. A deletion does not wait for a scale-up, which it may be meant to undo.
    pub(super) fn know_each_vsi(&self) -> bool {
        !self.owed.lock().values().any(|debt| debt.has_vsi)
    }

    async fn pass(&self, key: MachineKey) -> Outcome {
        let debt = self.owed.lock().get(&key).copied();
        let machine = self.host.store.fleet().machines.get(&key).cloned();
        let outcome = match (&machine, &self.metrics) {
            (Some(machine), Some(metrics)) => metrics.reconcile(&self.engine, self.host, machine).await,
            (Some(machine), None) => self.engine.reconcile(self.host, machine).await,
            (None, _) => Outcome::default(),
        };
        let mut owed = self.owed.lock();
        if owed.get(&key).copied() == debt {
            owed.remove(&key);
        }
        outcome
    }

    fn wake(&self, machine: &Machine) {
        let has_vsi = !has_no_vsi(machine);
        let mut owed = self.owed.lock();
        let debt = owed.entry(machine.key()).or_default();
        *debt = Debt { wake_ups: debt.wake_ups + 1, has_vsi };
        let priority = if has_vsi || machine.is_deleting() { Priority::Urgent } else { Priority::Normal };
        self.queue.wake(machine.key(), priority);
    }

    pub(super) fn wake_all(&self, which: impl Fn(&Machine) -> bool) {
        self.host
            .store
            .fleet()
            .machines
            .values()
            .filter(|machine| which(machine))
            .for_each(|machine| self.wake(machine));
    }

    pub(super) fn hear(&self, news: News) {
        let report = &*self.host.reporter;
        match news {
            News::Machine { before, after: Some(after), by_pass, .. } => {
                report(Report::Stored { before: before.as_deref(), after: &after });
                if !by_pass {
                    self.wake(&after);
                }
            }
            News::Machine { key, before, after: None, .. } => {
                before.inspect(|machine| report(Report::Removed(machine)));
                self.metrics.iter().for_each(|metrics| metrics.forget(&key));
                self.host.prober.iter().for_each(|prober| prober.forget(&key));
            }
            News::SetSettings(set) => self.wake_all(|machine| set_of(machine).as_ref() == Some(&set)),
            News::Health(Ok(())) => report(Report::Note("the state can be written again")),
            News::Health(Err(error)) => {
                report(Report::Warning(&format!("{error}; no VSI is created or deleted until that ends")));
            }
        }
    }
}
