//! The provider's process: a real engine, a task for each Machine, and nothing that outlives a crash.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::cloud::{Instance, InstanceStatus, PoolState};
use ibmcloud_provider::lifecycle::{Engine, KeepReason, Options, Outcome, Reason, Reasons};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, OnExhausted, PoolId, Recovery};
use ibmcloud_provider::testkit::ScaledClock;
use tokio::task::JoinSet;

use crate::reach::Seen;
use crate::restarts::Sighting;
use crate::wire::{PASS, Wire};
use crate::world::{Moment, ORIGIN, World, moment, secs, world};

pub struct Leader {
    /// Dropping them ends the passes wherever they are.
    _tasks: JoinSet<()>,
    /// The latest state of each VSI that this leader's client has seen.
    pub seen: BTreeMap<usize, usize>,
    /// A reply has told its client the cloud's time.
    pub knows_skew: bool,
    /// Its client's last read of each pool, and when that was.
    pub pools: BTreeMap<PoolId, (Moment, Option<PoolState>)>,
}

/// What one pass was told, and what it did.
#[derive(Default)]
pub struct PassLog {
    pub running: bool,
    pub began: Moment,
    /// The Machine that it began with.
    pub given: Arc<Machine>,
    /// The Machine as the pass last read or wrote it.
    pub machine: Arc<Machine>,
    /// Its writes, to the store or to the cloud.
    pub effects: usize,
    /// One of its writes of the Machine failed.
    pub disturbed: bool,
    pub last_call_failed: bool,
    /// Its last call asked whether a VSI could be built.
    pub last_call_was_for_successor: bool,
    /// The words of each cloud call that failed.
    pub failures: Vec<String>,
    /// The VSIs of which it was handed a sign of boot.
    pub booted: Vec<usize>,
    /// It has asked for signs of boot.
    pub looked: bool,
    /// It has read the signs of boot past every cache.
    pub looked_afresh: bool,
    /// The VSI that it has read past every cache.
    pub read_afresh: Option<usize>,
    pub status_afresh: Option<InstanceStatus>,
    /// The same, until an action has been sent on the strength of it.
    pub sighting: Option<Sighting>,
    /// What the last read by id gave, unless that failed.
    pub last_read: Option<(usize, Instance)>,
    /// The pools that it has read past every cache since its last change of their load balancer.
    pub pools_afresh: Vec<(usize, &'static str)>,
    /// The VSI whose start was accepted.
    pub started: Option<usize>,
    pub deleted: bool,
    /// The number of [`Life::mishaps`](crate::store::Life::mishaps) as it began.
    pub mishaps: usize,
    pub saw_running: Vec<usize>,
    /// The VSI that a create was answered with.
    pub created: Option<usize>,
    /// The VSIs whose guests had spoken to this leader when it last looked.
    pub spoken: Vec<usize>,
    /// The VSIs and ports whose probes it has waited for since it last stored a request to replace.
    pub probed: Vec<(usize, u16)>,
    /// The VSIs that answered it or refused.
    pub reached: Vec<usize>,
    pub heard_console: bool,
    /// The Machines as it last listed them.
    pub listed: Vec<Arc<Machine>>,
}

impl World {
    pub fn elect(&mut self) {
        if self.leader.is_some() {
            return;
        }
        self.note(None, format_args!("a leader starts"));
        self.fill_caches();
        let mut options = Options::new(self.plan.joining);
        (options.settings.boot_deadline, options.settings.trial_slots) = (self.plan.deadline, self.plan.slots);
        if self.plan.fail_when_exhausted {
            options.settings.on_exhausted = OnExhausted::Fail;
        }
        if self.plan.upkeep.restarts {
            options.settings.recovery = if self.plan.upkeep.replaces { Recovery::Replace } else { Recovery::Restart };
        }
        if !self.plan.probes {
            options.settings.probe_ports.clear();
        }
        let (wire, clock) = (Wire { term: self.term }, ScaledClock::new(ORIGIN + self.now(), 1));
        let engine = Arc::new(Engine::new(Arc::new(wire), Arc::new(clock), options).with_probe(Arc::new(wire)));
        let mut tasks = JoinSet::new();
        for m in 0..self.lives.len() {
            tasks.spawn(PASS.scope(m, tend(engine.clone(), wire, m)));
        }
        self.leader = Some(Leader { _tasks: tasks, seen: BTreeMap::new(), knows_skew: false, pools: BTreeMap::new() });
    }

    pub fn depose(&mut self) {
        (self.leader, self.term) = (None, self.term + 1);
        self.lives.iter_mut().for_each(|life| (life.pass.running, life.idle_passes) = (false, 0));
        self.lives.iter_mut().for_each(|life| life.console_is_unwanted = false);
        self.vsis.iter_mut().for_each(|vsi| (vsi.session, vsi.told.console_is_heard) = (None, false));
    }

    pub fn crash(&mut self) {
        self.note(None, format_args!("the leader dies"));
        self.depose();
        if self.plan.script.as_ref().is_some_and(|script| script.delete_while_down) {
            self.delete_machine(0);
        }
        let downtime = if self.rng.u8(..8) == 0 { self.takes(1, 400) } else { self.takes(1, 10) };
        self.after(downtime, World::elect);
    }

    fn begin_pass(&mut self, m: usize) -> Option<Arc<Machine>> {
        let machine = self.lives[m].cached(self.now())?.clone();
        self.count(Seen::Pass);
        self.count_if(self.lives.iter().any(|life| life.pass.running), Seen::ConcurrentPasses);
        let stale = self.lives[m].stored().is_none_or(|stored| !Arc::ptr_eq(stored, &machine));
        self.count_if(stale, Seen::StaleMachine);
        if stale {
            self.note(m, format_args!("a pass begins on a stale copy"));
        }
        self.check_console_freed(m);
        if self.lives[m].is_interrupted && self.plan.upkeep.is_used() {
            self.doubt_stops(m, &machine);
            self.doubt_adds(m, &machine);
        }
        let heard_console = self.live_vsis(m).iter().any(|v| self.vsis[*v].told.console_is_heard);
        let (began, given) = (self.now(), machine.clone());
        self.lives[m].pass =
            PassLog { running: true, began, machine: given.clone(), given, heard_console, ..PassLog::default() };
        self.lives[m].pass.mishaps = self.lives[m].mishaps.len();
        self.catch_up(m);
        Some(machine)
    }

    /// How long until the next pass, unless something wakes the Machine.
    fn end_pass(&mut self, m: usize, outcome: &Outcome, reasons: &Reasons) -> Option<Duration> {
        if let Some(verdict) = reasons.get(condition::NODE_JOINED) {
            let is_lasting = matches!(verdict, Reason::Kept { why: KeepReason::LastingCause(_), .. });
            self.lives[m].held_for_lasting_cause = is_lasting;
        }
        let asked = outcome.again.map(|again| moment(again).saturating_sub(self.now()));
        self.pass_ended(m, asked);
        let life = &mut self.lives[m];
        (life.pass.running, life.passes) = (false, life.passes + 1);
        life.idle_passes = if life.pass.effects == 0 || life.pass.disturbed { life.idle_passes + 1 } else { 0 };
        let queueing = secs([1, 6, 30, 120][life.idle_passes.min(3) as usize]);
        Some(if self.plan.busy && !self.punctual { asked?.max(queueing) } else { asked? })
    }
}

async fn tend(engine: Arc<Engine>, wire: Wire, m: usize) {
    let wake = world(|w| w.lives[m].wake.clone());
    let mut pause = None;
    loop {
        let _ = tokio::time::timeout(pause.unwrap_or(secs(365 * 24 * 3600)), wake.notified()).await;
        pause = None;
        if let Some(machine) = world(|w| (w.term == wire.term).then(|| w.begin_pass(m))?) {
            let mut reasons = Reasons::new();
            let outcome = engine.reconcile_observed(&wire, &machine, &|_, _, _| {}, &mut reasons).await;
            pause = world(|w| w.end_pass(m, &outcome, &reasons));
            // Time must move, or a pass that always asks for another would hang the run.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
