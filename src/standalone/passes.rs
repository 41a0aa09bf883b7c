//! Runs the engine's pass over each Machine, and wakes it for what others have changed.

use std::collections::HashMap;
use std::sync::Arc;

use ibmcloud_provider::lifecycle::{Engine, Outcome, Priority, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;

use super::host::StandaloneHost;
use super::store::News;
use super::{Activity, Report, set_of};
use crate::metrics::Metrics;

const WORKERS: usize = 32;

pub(super) struct Passes<'a> {
    host: &'a StandaloneHost,
    engine: Engine,
    queue: Arc<WorkQueue>,
    metrics: Option<Arc<Metrics>>,
    /// The Machines whose status may predate the last change to them, each with a count of its wake-ups.
    owed: Mutex<HashMap<MachineKey, u64>>,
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

    async fn pass(&self, key: MachineKey) -> Outcome {
        let wake_ups = self.owed.lock().get(&key).copied();
        let machine = self.host.store.fleet().machines.get(&key).cloned();
        let outcome = match (&machine, &self.metrics) {
            (Some(machine), Some(metrics)) => metrics.reconcile(&self.engine, self.host, machine).await,
            (Some(machine), None) => self.engine.reconcile(self.host, machine).await,
            (None, _) => Outcome::default(),
        };
        let mut owed = self.owed.lock();
        if owed.get(&key).copied() == wake_ups {
            owed.remove(&key);
        }
        outcome
    }

    fn wake(&self, machine: &Machine) {
        *self.owed.lock().entry(machine.key()).or_default() += 1;
        self.queue.wake(machine.key(), if machine.is_deleting() { Priority::Urgent } else { Priority::Normal });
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
