//! The next step of a set's rollout. It follows from the stored fleet alone, so a crash loses nothing.

use std::cmp::Reverse;
use std::time::Duration;

use ibmcloud_provider::machine::{Machine, ProviderSpec};
use ibmcloud_provider::{Time, between};

use super::members::{Members, Standing, is_joined};
use crate::standalone::rollout::{Halt, HaltCause, Request, Rollout, Run, Stage};

/// How long a step waits for others to join it. Each step lists the VPC, and VSIs that start or go together share their
/// polls, so a wave costs little more than one Machine. A straggler holds the rest up for no longer than this.
const GATHER: Duration = Duration::from_secs(30);

/// What a set does next, while its rollout has an open run.
#[derive(Debug, Default)]
pub(super) struct Step<'a> {
    /// How many Machines it adds.
    pub grow: usize,
    /// The Machines that it deletes, each with a clause that says why.
    pub remove: Vec<(&'a Machine, String)>,
    /// How many Machines it may have above `replicas`. Any more are a scale-down's.
    pub surge: usize,
    /// The newcomers that a scale-down leaves alone, or it would lift a halt.
    pub spared: Vec<&'a Machine>,
}

/// The rollout as it is to be stored, and the step, if it has an open run.
pub(super) fn next<'a>(members: &Members<'a>, stored: &Rollout) -> (Rollout, Option<Step<'a>>) {
    let mut rollout = if members.terms.may_roll { take_orders(members, stored.clone()) } else { stored.clone() };
    if members.terms.are_files_refused {
        rollout.halt.get_or_insert(Halt { cause: HaltCause::FilesRefused, machine: None });
    }
    // A run is stored before its first step, so an edit that is only being weighed begins none.
    let may_move = members.terms.may_roll && rollout.request == stored.request;
    let Some(run) = rollout.run.as_mut().filter(|run| run.is_open()) else { return (rollout, None) };
    let view = View::new(members, run);
    let (step, outcome) = if run.stage == Stage::Rolling { view.roll() } else { view.wind_down() };
    let step = if may_move { step } else { view.stand_still() };
    match outcome {
        _ if !members.terms.may_roll => {}
        Outcome::Moves => rollout.halt = None,
        Outcome::Halts(cause, machine) => {
            rollout.halt = Some(Halt { cause, machine: machine.map(|it| it.name().into()) })
        }
        Outcome::Ends(stage) => (run.stage, rollout.halt) = (stage, None),
    }
    (rollout, Some(step))
}

/// Ends a run whose template has changed, and takes up a request.
fn take_orders(members: &Members, mut rollout: Rollout) -> Rollout {
    let template = &members.template;
    if let Some(run) = rollout.run.as_mut().filter(|run| run.stage == Stage::Rolling)
        && (template.has_other_user_data(run.user_data.as_ref())
            || !ProviderSpec::read(&run.provider_spec).spec.differences(&template.spec).is_empty())
    {
        run.stage = Stage::Abandoning;
    }
    let is_ending = rollout.open_run().is_some_and(|run| run.stage != Stage::Rolling);
    if let Some(request) = rollout.request.take_if(|_| !is_ending) {
        rollout.run = Some(begin(members, &request, rollout.open_run()));
    }
    if let Some(run) = &mut rollout.run {
        let extra = run.extra.min(members.machines.len().saturating_sub(members.replicas()));
        run.extra = if extra > run.limits.surge(members.replicas()) { extra } else { 0 };
    }
    rollout
}

fn begin(members: &Members, request: &Request, open: Option<&Run>) -> Run {
    let limits = request.limits(open);
    if let Some(mut run) = open.cloned() {
        if request.all {
            let workers = members.machines.iter().chain(members.leaving).filter(|it| !it.is_control_plane());
            run.old.extend(workers.filter_map(|machine| run.kept.take(machine.name())));
        }
        let extra = run.extra.max(run.limits.surge(members.replicas()));
        return Run { limits, extra, all: run.all || request.all, ..run };
    }
    let is_old = |it: &Machine| !it.is_control_plane() && (request.all || !members.outdated(it).is_empty());
    let (old, kept): (Vec<&Machine>, _) = members.machines.iter().partition(|machine| is_old(machine));
    let [old, kept] = [old, kept].map(|machines| machines.iter().map(|machine| machine.name().into()).collect());
    let provider_spec = members.set.spec.template.spec.provider_spec.value.clone();
    let user_data = members.template.user_data.clone();
    Run { limits, all: request.all, provider_spec, user_data, old, kept, extra: 0, stage: Stage::Rolling }
}

enum Outcome<'a> {
    Moves,
    Halts(HaltCause, Option<&'a Machine>),
    Ends(Stage),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Old,
    Kept,
    Newcomer,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    machine: &'a Machine,
    role: Role,
    standing: Standing,
    is_held: bool,
}

impl Member<'_> {
    /// What the set loses with it: 0 for nothing, 1 for a Machine that has joined, 2 for one that is in service.
    fn worth(&self) -> usize {
        usize::from(is_joined(self.machine)) + usize::from(self.standing == Standing::Serving)
    }
}

struct View<'a, 'b> {
    set: &'b Members<'a>,
    /// The least worth first, and then the oldest.
    members: Vec<Member<'a>>,
    stage: Stage,
    surge: usize,
    extra: usize,
    /// How many must stay in service.
    floor: usize,
    awaits_deletions: bool,
}

impl<'a, 'b> View<'a, 'b> {
    fn new(set: &'b Members<'a>, run: &Run) -> Self {
        let role = |machine: &Machine| match run.old.contains(machine.name()) {
            true if run.all || !set.outdated(machine).is_empty() => Role::Old,
            _ if run.is_newcomer(machine) => Role::Newcomer,
            _ => Role::Kept,
        };
        let member = |&machine| Member {
            machine,
            role: role(machine),
            standing: set.standing(machine),
            is_held: set.is_held(machine),
        };
        let mut members: Vec<_> = set.machines.iter().map(member).collect();
        members.sort_by_cached_key(|it| (it.worth(), it.machine.metadata.creation_timestamp));
        Self {
            set,
            members,
            stage: run.stage,
            surge: run.limits.surge(set.replicas()),
            extra: run.extra,
            floor: set.replicas().saturating_sub(run.limits.unavailable(set.replicas())),
            awaits_deletions: set.leaving.iter().any(|machine| run.old.contains(machine.name())),
        }
    }

    fn with(&self, role: Role) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.members.iter().filter(move |member| member.role == role)
    }

    /// A step that brings the set to `size` Machines, as far as the VSIs that still exist leave room.
    fn grow_to(&self, size: usize) -> Step<'a> {
        let most = (self.set.replicas() + self.surge).saturating_sub(self.set.leaving.len());
        let mut unready: Vec<_> = self.with(Role::Newcomer).filter(|it| it.standing != Standing::Serving).collect();
        unready.sort_by_key(|it| it.standing != Standing::Stuck);
        let surge = self.surge.max(self.extra);
        let spared = unready.iter().take(surge).map(|it| it.machine).collect();
        Step { grow: size.min(most).saturating_sub(self.members.len()), remove: Vec::new(), surge, spared }
    }

    fn stand_still(&self) -> Step<'a> {
        self.grow_to(self.set.replicas())
    }

    fn roll(&self) -> (Step<'a>, Outcome<'a>) {
        if let Some(stuck) = self.with(Role::Newcomer).find(|it| it.standing == Standing::Stuck) {
            return (self.stand_still(), Outcome::Halts(HaltCause::Newcomer, Some(stuck.machine)));
        }
        let replicas = self.set.replicas();
        let size = replicas + self.with(Role::Old).filter(|it| !it.is_held).count();
        let step = self.gathered(size, Step { remove: self.to_spare(), ..self.grow_to(size) });
        let is_left = self.with(Role::Old).next().is_some();
        let is_coming = |it: &Member| it.standing == Standing::Coming && (is_left || it.role == Role::Newcomer);
        let waits = self.members.iter().any(is_coming)
            || self.awaits_deletions
            || ((is_left || self.members.len() < replicas) && !self.set.leaving.is_empty());
        let held = self.with(Role::Old).find(|it| it.is_held);
        let is_all_held = self.with(Role::Old).all(|it| it.is_held);
        let outcome = match self.members.iter().find(|it| it.standing == Standing::Stuck) {
            _ if step.grow > 0 || !step.remove.is_empty() || waits => Outcome::Moves,
            _ if !is_left => Outcome::Ends(Stage::Done),
            _ if is_all_held => Outcome::Halts(HaltCause::Held, held.map(|it| it.machine)),
            _ if self.surge == 0 && self.floor == replicas => Outcome::Halts(HaltCause::NoRoom, None),
            stuck => Outcome::Halts(HaltCause::OutOfService, stuck.map(|it| it.machine)),
        };
        (step, outcome)
    }

    /// `step`, without the parts that more Machines can soon join. It is on the way to `size` Machines.
    fn gathered(&self, size: usize, mut step: Step<'a>) -> Step<'a> {
        let is_recent = |time: Option<Time>| time.is_some_and(|time| between(time, self.set.terms.now) < GATHER);
        let makes_room = |machine: &&Machine| is_recent(machine.metadata.deletion_timestamp);
        if self.members.len() + step.grow < size && self.set.leaving.iter().any(makes_room) {
            step.grow = 0;
        }
        let (serving, coming): (Vec<&Member>, _) =
            self.with(Role::Newcomer).partition(|it| it.standing == Standing::Serving);
        let recent_joins = serving.iter().filter(|it| is_recent(it.machine.record().ok().and_then(|it| it.joined_at)));
        if !coming.is_empty() && recent_joins.count() >= step.remove.len() {
            step.remove.clear();
        }
        step
    }

    /// The old Machines that can go. Each leaves the floor filled by others that are worth as much, or are in service.
    fn to_spare(&self) -> Vec<(&'a Machine, String)> {
        let fills = |member: &Member, worth| member.worth() >= if member.role == Role::Old { worth } else { 2 };
        let mut spare =
            [0, 1, 2].map(|worth| self.members.iter().filter(|it| fills(it, worth)).count().saturating_sub(self.floor));
        let mut going = Vec::new();
        for member in self.with(Role::Old).filter(|it| !it.is_held) {
            if take_one(&mut spare, member.worth() + 1) {
                let fields = self.set.outdated(member.machine).join(", ");
                let why = if fields.is_empty() {
                    "--all takes this Machine".into()
                } else {
                    format!("this Machine is outdated: {fields}")
                };
                going.push((member.machine, format!("is being rolled, and {why}")));
            }
        }
        going
    }

    /// Only newcomers go: those above `replicas`, and those that never joined and are of a template that is no more.
    /// The floor still holds. It does not end with a surplus left, as a scale-down would then take an old Machine.
    fn wind_down(&self) -> (Step<'a>, Outcome<'a>) {
        let mut surplus = self.members.len().saturating_sub(self.set.replicas());
        let mut spare =
            [1, 2].map(|worth| self.members.iter().filter(|it| it.worth() >= worth).count().saturating_sub(self.floor));
        let (mut step, mut held, mut is_needed) = (self.stand_still(), None, false);
        let mut newcomers: Vec<_> = self.with(Role::Newcomer).collect();
        // The newest has the least on its volumes.
        newcomers.sort_by_cached_key(|it| {
            (it.worth(), self.set.outdated(it.machine).is_empty(), Reverse(it.machine.metadata.creation_timestamp))
        });
        for member in newcomers {
            let why = match member.worth() {
                0 if surplus > 0 || !self.set.outdated(member.machine).is_empty() => "has not joined",
                1.. if surplus > 0 => "is above replicas",
                _ => continue,
            };
            surplus = surplus.saturating_sub(1);
            if member.is_held {
                held = Some(member.machine);
            } else if take_one(&mut spare, member.worth()) {
                step.remove.push((member.machine, format!("ends its rollout, and this new Machine {why}")));
            } else {
                is_needed = true;
            }
        }
        let stuck = self.members.iter().find(|it| it.standing == Standing::Stuck).map(|it| it.machine);
        let outcome = match held {
            _ if !step.remove.is_empty() => Outcome::Moves,
            Some(_) => Outcome::Halts(HaltCause::Held, held),
            None if is_needed && stuck.is_some() => Outcome::Halts(HaltCause::OutOfService, stuck),
            None if is_needed => Outcome::Moves,
            // Until then the surge still bounds the VSIs.
            None if self.members.len() < self.set.replicas() => Outcome::Moves,
            None => Outcome::Ends(if self.stage == Stage::Cancelling { Stage::Cancelled } else { Stage::Abandoned }),
        };
        (step, outcome)
    }
}

/// Takes one from each of the `first` counts of `spare`, unless one of those is 0.
fn take_one(spare: &mut [usize], first: usize) -> bool {
    let can = spare.iter().take(first).all(|count| *count > 0);
    spare.iter_mut().take(first).for_each(|count| *count -= usize::from(can));
    can
}
