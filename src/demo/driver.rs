//! Moves the clock while the loop is idle, and makes the incident happen.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::machine::{Machine, MachineKey, Settings, Verdict};
use ibmcloud_provider::testkit::ManualClock;
use ibmcloud_provider::{Clock as _, Time, between, later};
use mock_ibmcloud::{Kind, MockCloud};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::incident::{BAD_IMAGE, DOMAIN, Event, Incident};
use super::inputs::Inputs;
use super::rollout::{Target, TrackedRollout};
use super::screen::Screen;
use super::tracker::{TrackedMachine, Tracker};
use crate::standalone::rollout::{Request, Rollout};
use crate::standalone::{Activity, Fleet, State, Subject, set_of};

/// While the loop works, the clock gains this much each time that this much real time has passed, or more.
const TICK: Duration = Duration::from_millis(1);
/// How long a terminal takes to show one boot deadline.
const DEADLINE_ON_SCREEN: Duration = Duration::from_secs(8);
/// How long the loop runs on after the end, in which it must create and delete nothing more.
const RUN_ON: Duration = Duration::from_mins(1);
/// How many rounds the loop gets for a step of a rollout, which takes it three at most.
const MOST_ROUNDS: u64 = 25;

pub(super) struct Driver<'a> {
    pub incident: Incident,
    pub inputs: &'a Inputs,
    pub cloud: &'a MockCloud,
    pub clock: &'a ManualClock,
    pub tracker: &'a Mutex<Tracker>,
    pub activity: Arc<Activity>,
    pub connector: Arc<IbmCloud>,
    pub state: PathBuf,
    pub is_loop_paused: Cell<bool>,
}

impl Driver<'_> {
    pub(super) fn prepare(&self) -> anyhow::Result<()> {
        // A healthy guest has to make the shortest deadline.
        let unit = self.inputs.deadlines.0.min(Settings::default().boot_deadline) / 90;
        self.cloud.configure(|settings| {
            (settings.pending, settings.starting, settings.boot, settings.deletion) =
                (unit, unit * 3, unit * 12, unit * 4);
        });
        if self.incident == Incident::DayTwoInputs {
            self.set_images("pending")?;
        }
        Ok(())
    }

    /// Returns once the incident is over, or should long have been, with the time of each event.
    pub(super) async fn run(&self, screen: &Screen) -> anyhow::Result<Vec<(Event, Time)>> {
        let (start, step, (shortest, longest)) = (self.clock.now(), self.inputs.step(), self.inputs.deadlines);
        let (mut ahead, mut given) = (VecDeque::from(self.incident.schedule(shortest, longest)), Vec::new());
        let mut end = longest * 5 / 2 + Duration::from_mins(30);
        let pause = DEADLINE_ON_SCREEN.mul_f64(step.div_duration_f64(longest.max(Settings::default().boot_deadline)));
        self.wait_until(|| self.activity.rounds() > 0).await;
        loop {
            let began = Instant::now();
            self.wait_until(|| true).await;
            screen.update(&mut self.tracker.lock(), start, self.clock.now());

            let elapsed = between(start, self.clock.now());
            let is_due = |&mut (delay, event): &mut _| {
                self.cue(event, start, &given).is_some_and(|cue| later(cue, delay) <= self.clock.now())
            };
            if let Some((_, event)) = ahead.pop_front_if(is_due) {
                given.push((event, self.clock.now()));
                self.apply(event, |text| screen.announce(elapsed, text)).await?;
                continue;
            }
            if ahead.is_empty() && self.tracker.lock().machines.iter().all(TrackedMachine::has_reached_outcome) {
                end = end.min(elapsed + RUN_ON);
            }
            if elapsed >= end || self.tracker.lock().machines.is_empty() {
                return Ok(given);
            }
            if screen.is_live() {
                sleep_until(began + pause).await;
                self.wait_until(|| true).await;
            }
            self.jump(step).await;
        }
    }

    /// The time from which the delay of `event` counts, once that is known.
    fn cue(&self, event: Event, start: Time, given: &[(Event, Time)]) -> Option<Time> {
        use Verdict::{Joined, ReplacementDisabled, ReplacementExhausted, ReplacementHeld};
        let tracker = self.tracker.lock();
        match event {
            Event::EditImage if !tracker.machines.iter().all(TrackedMachine::has_reached_outcome) => None,
            Event::EditImage => tracker.machines.iter().filter_map(|tracked| tracked.first(Joined)).max(),
            Event::AwaitHalt => [ReplacementHeld, ReplacementExhausted, ReplacementDisabled]
                .into_iter()
                .find_map(|verdict| tracker.newcomer()?.first(verdict)),
            Event::StartRollout | Event::RestoreImage => given.last().map(|(_, at)| *at),
            _ => Some(start),
        }
    }

    /// Moves the clock. The passes that this makes due wait for the consoles, or what they saw would be left to chance.
    async fn jump(&self, step: Duration) {
        self.is_loop_paused.set(true);
        self.clock.move_to(later(self.clock.now(), step));
        self.cloud.flush_consoles().await;
        self.is_loop_paused.set(false);
    }

    /// Waits for `done`, and for the loop to be idle. It is polled in the loop's own task, so a pass that is due has begun.
    async fn wait_until(&self, done: impl Fn() -> bool) {
        loop {
            sleep(TICK).await;
            if done() && self.is_idle() {
                // A pass that has just ended may have left a task that has yet to begin.
                tokio::task::yield_now().await;
                if self.is_idle() {
                    return;
                }
            }
            // The client may be waiting on this clock to try a call again.
            self.clock.move_to(later(self.clock.now(), TICK));
        }
    }

    fn is_idle(&self) -> bool {
        !self.activity.is_busy() && !self.connector.is_opening_a_console()
    }

    /// The loop notices what others do in real time. Of two rounds, the second began after the change.
    async fn wait_for_sync(&self) {
        let rounds = self.activity.rounds();
        self.wait_until(|| self.activity.rounds() >= rounds + 2).await;
    }

    /// A rollout moves in real time too, so the clock waits for it. If `done` never holds, the checks will say so.
    async fn wait_for_rollout(&self, done: impl Fn(&Tracker) -> bool) {
        let last = self.activity.rounds() + MOST_ROUNDS;
        self.wait_until(|| done(&self.tracker.lock()) || self.activity.rounds() >= last).await;
    }

    async fn apply(&self, event: Event, announce: impl Fn(&str)) -> anyhow::Result<()> {
        match event {
            Event::SetNodeDomain => {
                announce(&format!("The administrator sets the annotation node-domain to {DOMAIN}."));
                self.inputs.set_node_domain()?;
                self.wait_for_sync().await;
            }
            Event::RestoreIgnition => {
                announce("The Ignition server is back. Most guests are still trying, and boot; some have given up.");
                self.restore_ignition()?;
            }
            Event::AddUserData => {
                announce("The administrator adds the user-data Secret to the manifests.");
                self.inputs.add_user_data()?;
                self.wait_for_sync().await;
            }
            Event::MendUserData => {
                announce("The administrator puts the right CA into the user-data Secret.");
                // The VSIs that exist keep the user data that they were given, and stay stuck.
                self.cloud.clear_guest_rules();
                self.inputs.add_user_data()?;
                self.wait_for_sync().await;
            }
            Event::FinishImage => {
                announce("The image becomes available.");
                self.set_images("available")?;
            }
            Event::DeleteMachines => {
                let names = self.to_delete().iter().map(Machine::name).collect::<Vec<_>>().join(" and ");
                announce(&format!("The administrator deletes {names}. A MachineSet makes up for those that it loses."));
                self.delete_machines()?;
                self.wait_until(|| self.to_delete().iter().all(Machine::is_deleting)).await;
                self.wait_for_sync().await;
            }
            Event::RepairCloud => {
                announce("The cloud is repaired, and deletes work again.");
                self.cloud.clear_faults();
            }
            Event::EditImage => {
                let set = &self.target()?.set;
                announce(&format!("The administrator sets the image in the template of {} to {BAD_IMAGE}.", set.name));
                self.tracker.lock().rollout.iter_mut().for_each(|rollout| rollout.is_shown = true);
                self.inputs.edit_image(set)?;
                self.wait_for_sync().await;
            }
            Event::StartRollout => {
                let set = &self.target()?.set;
                announce(&format!(
                    "The administrator runs `vsictl rollout {}`. It adds one Machine, and deletes an old one only once that has joined.",
                    set.name
                ));
                self.ask_for_rollout(set)?;
                self.wait_for_rollout(|tracker| tracker.newcomer().is_some()).await;
            }
            Event::AwaitHalt => {
                self.wait_for_rollout(|tracker| tracker.rollout.as_ref().is_some_and(|it| it.halted.is_some())).await;
            }
            Event::RestoreImage => {
                let (ready, size) =
                    (self.cloud.instances().iter().filter(|vsi| vsi.ready).count(), self.target()?.size);
                announce(&format!(
                    "{ready} of {size} old VSIs still run. The administrator puts the old template back."
                ));
                self.inputs.restore_image()?;
                self.wait_for_rollout(|tracker| tracker.rollout.as_ref().is_some_and(TrackedRollout::has_ended)).await;
            }
        }
        Ok(())
    }

    fn target(&self) -> anyhow::Result<&Target> {
        self.inputs.target.as_ref().context("the incident has no set to roll")
    }

    /// As `vsictl rollout` does without flags.
    fn ask_for_rollout(&self, key: &MachineKey) -> anyhow::Result<()> {
        let (mut state, at) = (State::open(&self.state)?, self.clock.now());
        let fleet = state.fleet()?;
        let set = fleet.sets.get(key).with_context(|| format!("the state has no machineset/{}", key.name))?;
        let request = Request { at, max_surge: None, max_unavailable: None, all: false };
        let rollout = Rollout::default().with_request(request, set)?;
        Ok(state.edit(at, |edit| edit.put_rollout(key, &rollout))?)
    }

    fn set_images(&self, status: &str) -> mock_ibmcloud::Result<()> {
        let mut images = self.cloud.resources().into_iter().filter(|resource| resource.kind == Kind::Image);
        images.try_for_each(|image| self.cloud.set_status(Kind::Image, &image.id, status))
    }

    /// Every successor boots, and two in three of the first VSIs.
    fn restore_ignition(&self) -> mock_ibmcloud::Result<()> {
        self.cloud.clear_guest_rules();
        let (deleted, live): (Vec<_>, Vec<_>) =
            self.cloud.history().into_iter().partition(|vsi| vsi.delete_accepted_at.is_some());
        let (successors, first): (Vec<_>, Vec<_>) =
            live.iter().partition(|vsi| deleted.iter().any(|old| old.name == vsi.name));
        let trying = first.into_iter().enumerate().filter(|(index, _)| index % 3 != 2).map(|(_, vsi)| vsi);
        trying.chain(successors).filter(|vsi| !vsi.ignited).try_for_each(|vsi| self.cloud.ignite(&vsi.id))
    }

    fn to_delete(&self) -> Vec<Machine> {
        let tracker = self.tracker.lock();
        let to_delete = tracker.machines.iter().filter(|tracked| {
            tracked.behaviour.deleted_by() == Some(Event::DeleteMachines) && tracked.removed_at.is_none()
        });
        to_delete.map(|tracked| tracked.machine.clone()).collect()
    }

    /// As `vsictl delete machine` does.
    fn delete_machines(&self) -> anyhow::Result<()> {
        let to_delete = self.to_delete();
        Ok(State::open(&self.state)?.edit(self.clock.now(), |edit| {
            let fleet = edit.fleet_after(&Fleet::default())?;
            for machine in to_delete.iter().filter_map(|machine| fleet.machines.get(&machine.key())) {
                edit.delete_machine(Machine::clone(machine), "vsictl demo")?;
                if set_of(machine).is_none_or(|set| !fleet.sets.contains_key(&set)) {
                    edit.keep_deleted(&Subject::machine(machine.key()), true)?;
                }
            }
            Ok(())
        })?)
    }
}
