//! Records verdicts as events on Machines: each change, but at a bounded rate, and again before an event expires.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, MachineKey};
use ibmcloud_provider::{Clock, Time, later};
use parking_lot::Mutex;

use super::notice::{Gist, Notice};
use crate::cluster::{Cluster, RecordedEvent};
use crate::diagnose::assessment::Assessment;
use crate::diagnose::host::ReadOnlyHost;
use crate::diagnose::inspector::vsi_id;
use crate::output::spooled;

const SOURCE: &str = "vsictl-watch";
/// The reason of the warning that the Go provider is about to delete a VSI that this provider would keep.
const GO_WILL_REPLACE: &str = "GoProviderWillReplace";
/// Kubernetes keeps an event for an hour by default.
const REPEAT: Duration = Duration::from_mins(50);
/// A Machine may have this many events at once, which is enough for a boot and a replacement, and one more each `REFILL`.
const BURST: u32 = 10;
const REFILL: Duration = Duration::from_mins(5);
/// The soonest that an event asks for a pass, so that one which cannot be sent does not spin.
const RETRY: Duration = Duration::from_secs(15);

/// What has been recorded on one Machine.
#[derive(Clone, Default)]
struct History {
    uid: Option<String>,
    last: Option<(Gist, Time)>,
    /// When the allowance is whole again.
    refilled_at: Time,
    /// The VSI whose deletion by the Go provider has been warned of.
    warned_of: Option<String>,
    /// The VSI that was looked at without its user data. Its console stays unredacted, even if access comes later.
    unredacted: Option<String>,
}

impl History {
    /// When an event with `gist` is to be recorded. None if it never is.
    fn due_at(&self, gist: &Gist) -> Option<Time> {
        let wanted = match &self.last {
            last if gist.is_well() && last.as_ref().is_none_or(|(told, _)| told.is_well()) => return None,
            Some((told, at)) if told == gist => later(*at, REPEAT),
            _ => Time::MIN_UTC,
        };
        Some(wanted.max(self.allowed_at()))
    }

    fn allowed_at(&self) -> Time {
        self.refilled_at - REFILL * (BURST - 1)
    }

    /// A try that fails counts too.
    fn spend(&mut self, now: Time) {
        self.refilled_at = later(self.refilled_at.max(now), REFILL);
    }

    /// Takes in an event of an earlier run. Returns `machine` with its record.
    fn replay(&mut self, event: &RecordedEvent, machine: &Machine) -> Machine {
        let mut watched = machine.clone();
        watched.metadata.annotations.insert(annotation::RECORD.into(), event.record.clone().unwrap_or_default());
        let record = watched.record().unwrap_or_default();
        let vsi = record.vsi.as_ref().map(|vsi| vsi.id.clone());
        if record.diagnosis().is_some_and(|diagnosis| diagnosis.lines.is_empty()) {
            self.unredacted.clone_from(&vsi);
        }
        match event.reason == GO_WILL_REPLACE {
            true => self.warned_of = vsi,
            false => self.last = Some((Gist::of_event(event, &watched), event.at)),
        }
        self.spend(event.at);
        watched
    }
}

pub(super) struct Events {
    cluster: Cluster,
    clock: Arc<dyn Clock>,
    histories: Mutex<HashMap<MachineKey, History>>,
}

impl Events {
    pub(super) fn new(cluster: Cluster, clock: Arc<dyn Clock>) -> Self {
        Self { cluster, clock, histories: Mutex::default() }
    }

    /// Reads what earlier runs recorded, so that it is neither repeated nor lost: a panic is printed only once.
    ///
    /// Returns each VSI that was judged, and its Machine with the newest record.
    pub(super) async fn resume(
        &self,
        namespace: &str,
        machines: &[Arc<Machine>],
    ) -> Result<HashMap<String, Machine>, HostError> {
        let by_uid: HashMap<_, _> = machines.iter().map(|machine| (&machine.metadata.uid, machine)).collect();
        let (mut histories, mut judged) = (HashMap::new(), HashMap::new());
        for event in self.cluster.events_from(namespace, SOURCE).await? {
            let Some(machine) = by_uid.get(&event.uid) else { continue };
            let history = History { uid: event.uid.clone(), ..History::default() };
            let watched = histories.entry(machine.key()).or_insert(history).replay(&event, machine);
            let recorded = watched.record().ok().and_then(|record| Some(record.vsi?.id));
            judged.extend(recorded.filter(|id| Some(id) == vsi_id(machine).as_ref()).map(|id| (id, watched)));
        }
        *self.histories.lock() = histories;
        Ok(judged)
    }

    pub(super) fn forget(&self, key: &MachineKey) {
        self.histories.lock().remove(key);
    }

    /// Whether the user data has been at hand for as long as this VSI has not been well, and so is hidden in what it said.
    pub(super) async fn may_quote(&self, host: &ReadOnlyHost, assessment: &Assessment) -> bool {
        let machine = &assessment.machine;
        let is_well = Gist::of(assessment).is_some_and(|gist| gist.is_well());
        let is_hidden = !is_well && host.user_data(machine).await.is_some_and(|read| read.is_err());
        let (mut history, vsi) = (self.take_history(machine), vsi_id(machine));
        if is_hidden {
            history.unredacted.clone_from(&vsi);
        }
        let may_quote = history.unredacted != vsi;
        self.histories.lock().insert(machine.key(), history);
        may_quote
    }

    fn take_history(&self, machine: &Machine) -> History {
        let uid = &machine.metadata.uid;
        let earlier = self.histories.lock().remove(&machine.key()).filter(|history| history.uid == *uid);
        earlier.unwrap_or(History { uid: uid.clone(), ..History::default() })
    }

    /// Records what is due, and returns when more will be. `warned` if the Go provider is to delete a VSI that we would keep.
    pub(super) async fn tell(&self, notice: Notice<'_>, warned: bool) -> Option<Time> {
        let (machine, gist) = (&notice.assessment.machine, Gist::of(notice.assessment)?);
        let (key, vsi, mut history) = (machine.key(), vsi_id(machine), self.take_history(machine));
        let now = self.clock.now();
        if history.due_at(&gist).is_some_and(|due| due <= now) {
            history.spend(now);
            if self.send(&notice, &gist.reason, gist.is_warning, notice.verdict(&gist)).await {
                history.last = Some((gist.clone(), now));
            }
        }
        // It comes once for a VSI and cannot wait, so it takes nothing from the allowance.
        if warned
            && notice.forecast.time().is_some()
            && history.warned_of != vsi
            && self.send(&notice, GO_WILL_REPLACE, true, notice.warning()).await
        {
            history.warned_of = vsi;
        }
        let next = history.due_at(&gist).map(|due| due.max(later(now, RETRY)));
        self.histories.lock().insert(key, history);
        next
    }

    /// Whether it was recorded.
    async fn send(&self, notice: &Notice<'_>, reason: &str, warning: bool, message: String) -> bool {
        let machine = &notice.assessment.machine.metadata;
        let event = RecordedEvent {
            subject: machine.name.clone(),
            uid: machine.uid.clone(),
            at: self.clock.now(),
            source: SOURCE.into(),
            warning,
            reason: reason.into(),
            message,
            record: notice.record(),
        };
        let sent = self.cluster.record_event(&machine.namespace, event).await;
        sent.map_err(|error| spooled::warning(format_args!("machine/{}: {error}", machine.name))).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gist(reason: &str) -> Gist {
        Gist::of_event(&RecordedEvent { reason: reason.into(), ..RecordedEvent::default() }, &Machine::default())
    }

    /// The minute and the reason of each event, for a Machine that is looked at every minute.
    fn recorded(minutes: u64, reason_at: impl Fn(u64) -> &'static str) -> Vec<(u64, &'static str)> {
        let (mut history, mut events) = (History::default(), Vec::new());
        for minute in 0..minutes {
            let (now, reason) = (later(Time::UNIX_EPOCH, Duration::from_mins(1000 + minute)), reason_at(minute));
            if history.due_at(&gist(reason)).is_some_and(|due| due <= now) {
                history.spend(now);
                history.last = Some((gist(reason), now));
                events.push((minute, reason));
            }
        }
        events
    }

    #[test]
    fn a_machine_that_is_well_gets_an_event_only_when_it_becomes_so() {
        assert_eq!(recorded(200, |_| "Joined"), []);
        assert_eq!(
            recorded(200, |minute| if minute < 3 { "Booting" } else { "Joined" }),
            [(0, "Booting"), (3, "Joined")]
        );
    }

    #[test]
    fn trouble_that_lasts_is_recorded_again_before_its_event_expires() {
        assert_eq!(recorded(120, |_| "NodeNotLinked"), [0, 50, 100].map(|minute| (minute, "NodeNotLinked")));
    }

    #[test]
    fn flapping_is_slowed_down_and_its_last_word_is_not_lost() {
        let events = recorded(130, |minute| match minute {
            120.. => "Joined",
            _ if minute % 2 == 0 => "InstanceStopped",
            _ => "BeingRestarted",
        });
        assert_eq!(events.iter().filter(|(minute, _)| (60..120).contains(minute)).count(), 12);
        assert_eq!(events.last().unwrap().1, "Joined");
    }
}
