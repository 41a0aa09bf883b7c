//! The promises about stops, starts and resizes, checked against who truly stopped a VSI and why.

use std::time::Duration;

use ibmcloud_provider::cloud::InstanceStatus::{Failed, Running, Starting, Stopped};
use ibmcloud_provider::cloud::{CloudError, ErrorKind, Instance};
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::{Machine, Record, Restart, RestartStage};

use crate::power::{Actor, blames_room, is_down, lacks_room};
use crate::reach::Seen;
use crate::upsets::has_invalid_setting;
use crate::watching::is_held;
use crate::world::{Moment, World, moment, secs};

pub const MOST_TRIES: u32 = 5;
const RELAPSE: Duration = secs(3600);
const LONGEST_TURN: Duration = secs(5 * 60);
/// How long a try may go without a request before it is given up.
const LAPSE: Duration = secs(10 * 60);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Order {
    Stop,
    Resize(String),
    Start,
}

/// A VSI as a read past every cache showed it, with what no read shows.
#[derive(Clone)]
pub struct Sighting {
    pub v: usize,
    pub state: Instance,
    /// Since when it had been so.
    pub since: Moment,
    pub stopped_by: Option<Actor>,
    pub had_run: bool,
    pub turn: u32,
}

/// What the provider has done to get one VSI to run, and what it can know of that.
#[derive(Default)]
pub struct Tries {
    /// Those of the setting `recovery`, since it last ran for an hour or someone else started it.
    pub recoveries: u32,
    /// All that it has ever had. A person's start in mid-try can pass for the provider's, which then counts on.
    pub all_recoveries: u32,
    /// The turns that it has had in a shortage, since anyone found room.
    rounds: u32,
    /// When the present try began, if it took a turn and a leader in office stored it.
    turn_from: Option<Moment>,
    /// When it went down, unless the provider has seen it come up since.
    pub down_since: Option<Moment>,
    is_started: bool,
    last_request: Moment,
    /// A stop of the provider's has been accepted, or may have been, and the VSI has not been seen to start since.
    may_be_ours: bool,
    /// The last stop that had any answer failed, and had not landed by then.
    stop_came_to_nothing: bool,
    /// A limit has left it stopped.
    pub is_stranded: bool,
    /// The provider knows that it found no room, and has not seen it start since.
    pub awaits_room: bool,
    /// A pass that stored what it saw has seen it run.
    pub was_seen_to_run: bool,
    /// The provider's start is under way.
    is_ours_starting: bool,
    /// When the last start that the provider was behind began, or succeeded.
    pub boot_began: Moment,
}

impl Tries {
    pub fn started_by_another(&mut self) {
        (self.recoveries, self.is_ours_starting) = (0, false);
    }
}

fn pause(tries: u32) -> Duration {
    secs(15 * 2_u64.pow(tries.min(5))).min(secs(300))
}

fn shown(machine: &Machine) -> Option<&Restart> {
    machine.status.provider_status.restart.as_ref()
}

impl World {
    fn may_recover(&self, known: &Machine) -> bool {
        self.plan.upkeep.restarts && !is_held(known, self.now()) && !has_invalid_setting(known)
    }

    /// The pass sends the status that begins a try.
    pub fn try_sent(&mut self, m: usize, before: &Machine, after: &Machine) -> Option<Try> {
        let begins = |it: &&Restart| it.is_under_way() && it.began != shown(before).and_then(|it| it.began);
        let restart = shown(after).filter(begins)?;
        // The write of a stale copy will conflict.
        self.lives[m].stored().filter(|it| it.metadata.resource_version == before.metadata.resource_version)?;
        // A status that was lost takes its try from the record.
        let is_recorded = |record: Record| record.restart.is_some_and(|it| it.began == restart.began);
        if before.status.provider_status.instance_id.is_none()
            && self.lives[m].pass.given.record().is_ok_and(is_recorded)
        {
            return None;
        }
        let Some(seen) = self.lives[m].pass.sighting.clone().filter(|seen| is_down(&seen.state)) else {
            self.require(false, m, "restart: a try began without a fresh read that showed the VSI down");
            return None;
        };
        let since = self.vsis[seen.v].tries.down_since.map_or(seen.since, |since| since.min(seen.since));
        let (tries, waited) = (&self.vsis[seen.v].tries, self.now() + secs(1) - since);
        if !lacks_room(&seen.state) || before.has_joined() {
            let rules = [
                (self.may_recover(before), "restart: a try began under `report`, a hold or an invalid setting"),
                (tries.recoveries < MOST_TRIES, "restart: there was a sixth try"),
                (waited >= pause(tries.recoveries), "restart: a try did not wait for its back-off"),
            ];
            rules.into_iter().for_each(|(holds, promise)| self.require(holds, m, promise));
            return Some(Try::Recovery);
        }
        let closes = before.approval_window_closes().filter(|_| self.plan.joining == Joining::NodeLink);
        let boot = self.plan.deadline.min(secs(15 * 60));
        let in_time = closes.is_none_or(|closes| self.lives[m].pass.began + boot <= moment(closes));
        let is_first = restart.profile.as_ref().is_none_or(|it| *it == before.spec.provider().spec.profile);
        let kind = match () {
            () if !is_first || !before.spec.provider().spec.profiles().contains(&seen.state.profile.as_str()) => {
                Try::AtOnce(Seen::FallbackTried)
            }
            () if restart.tries == 0 && self.room_found >= since => Try::AtOnce(Seen::ReleasedBySuccess),
            () => Try::Turn,
        };
        let paused = kind != Try::Turn || waited >= pause(tries.rounds);
        self.require(in_time, m, "shortage: a try began too late for the approver");
        self.require(paused, m, "shortage: a try did not wait for its back-off");
        Some(kind)
    }

    /// That status is stored.
    pub fn try_stored(&mut self, m: usize, kind: Try, is_late: bool) {
        let Some(machine) = self.lives[m].stored().cloned() else { return };
        let Some(v) = machine.status.provider_status.instance_id.as_ref().and_then(|id| self.vsi(id)) else { return };
        let began = shown(&machine).and_then(|it| it.began).map(moment).unwrap_or_default();
        self.lives[m].pass.started = None;
        let tries = &mut self.vsis[v].tries;
        (tries.is_started, tries.last_request) = (false, began);
        tries.turn_from = (kind == Try::Turn && !is_late).then_some(began);
        match kind {
            Try::Recovery => {
                (tries.recoveries, tries.rounds) = (tries.recoveries + 1, 0);
                tries.all_recoveries += 1;
                self.count(Seen::RecoveryTried);
            }
            Try::AtOnce(why) => {
                tries.rounds *= u32::from(why != Seen::ReleasedBySuccess);
                self.count(why);
            }
            Try::Turn => {
                tries.rounds += 1;
                let is_longest = pause(tries.rounds - 1) == secs(300);
                self.count_if(is_longest, Seen::LongestPause);
                self.check_turn(m, v, began, is_late);
            }
        }
    }

    /// Called for each version of a Machine that the provider stores.
    pub fn restart_stored(&mut self, m: usize, before: &Machine, after: &Machine) {
        if after.status.provider_status.started_at > before.status.provider_status.started_at {
            self.room_found = self.now();
        }
        if shown(before).is_some() && !shown(after).is_some_and(Restart::is_under_way) {
            self.live_vsis(m).into_iter().for_each(|v| self.vsis[v].tries.turn_from = None);
        }
        if shown(before).is_some_and(Restart::is_under_way) {
            self.live_vsis(m).into_iter().for_each(|v| self.note_disowned_stop(v, after));
        }
    }

    fn check_turn(&mut self, m: usize, v: usize, began: Moment, is_late: bool) {
        let room = |v: usize| {
            let machine = self.lives[self.vsis[v].owner?].stored().filter(|it| !it.is_deleting())?;
            let (spec, state) = (machine.spec.provider().spec, self.vsis[v].state()?);
            let restart = shown(machine).filter(|it| it.shortage)?;
            Some(((spec.is_spot(), state.profile.clone()), restart.clone()))
        };
        let Some((own, _)) = room(v) else { return };
        let rivals = (0..self.vsis.len()).filter(|it| *it != v).filter_map(|it| Some((it, room(it)?)));
        let rivals: Vec<_> = rivals.filter(|(_, (room, _))| *room == own).collect();
        let is_trying = |(other, (_, restart)): &(usize, (_, Restart))| {
            let from = self.vsis[*other].tries.turn_from;
            restart.is_under_way() && from.is_some_and(|from| from.abs_diff(began) + secs(1) < LONGEST_TURN)
        };
        let is_taken = rivals.iter().any(is_trying);
        self.count_if(!rivals.is_empty(), Seen::TurnTaken);
        self.count_if(is_taken && is_late, Seen::LimitLateTrial);
        self.require(!is_taken || is_late, m, "shortage: two VSIs of one zone and profile tried at once");
    }

    pub fn order_sent(&mut self, m: usize, v: usize, order: &Order) -> u32 {
        self.note(m, format_args!("{order:?} v{v}"));
        self.touched(m, &self.vsis[v].id.clone());
        self.require(self.plan.upkeep.is_used(), m, "upkeep: a fleet that uses none of it sent an action");
        let known = self.lives[m].pass.machine.clone();
        let stage = match order {
            Order::Stop => RestartStage::Stopping,
            Order::Resize(_) => RestartStage::Resizing,
            Order::Start => RestartStage::StartSent,
        };
        let stored = shown(&known).filter(|it| it.stage == stage && self.lives[m].pass.effects > 1);
        self.require(stored.is_some(), m, "restart: an action was sent without a stored intent");
        self.require(!known.is_deleting() && !known.has_failed(), m, "restart: an action was sent for a lost Machine");
        let Some(seen) = self.lives[m].pass.sighting.take().filter(|seen| seen.v == v) else {
            self.require(false, m, "5 doubt: an action was sent without a fresh read of its VSI");
            return 0;
        };
        let in_shortage = stored.is_some_and(|it| it.shortage)
            && (*order != Order::Stop || !known.has_joined())
            && self.vsis[v].has_lacked_room();
        let allowed = in_shortage || self.may_recover(&known);
        self.require(allowed, m, "restart: an action was sent under `report`, a hold or an invalid setting");
        let has_cause =
            *order != Order::Stop || lacks_room(&seen.state) || (is_down(&seen.state) && self.may_recover(&known));
        self.require(has_cause, m, "restart: a VSI was stopped for a failure that calls for no restart");
        let fits = seen.state.status == if *order == Order::Stop { Failed } else { Stopped };
        self.require(fits, m, "restart: an action was sent that the VSI's status does not call for");
        if seen.stopped_by == Some(Actor::Person) {
            self.count(Seen::LimitStopTakenForOurs);
            self.require(self.vsis[v].tries.may_be_ours, m, "restart: a VSI that a person stopped was started");
        }
        if let Order::Resize(profile) = order {
            self.check_resize(m, &seen, profile, &known);
        }
        self.vsis[v].tries.last_request = self.now();
        self.cue(m, "ACTION");
        self.race_for_power(v);
        seen.turn
    }

    fn check_resize(&mut self, m: usize, seen: &Sighting, profile: &str, known: &Machine) {
        // A restore can come between the intent and its request.
        let (vsi, life) = (&self.vsis[seen.v], &self.lives[m]);
        let is_adopted = vsi.preexisting || (vsi.inherited && life.pass.mishaps == life.mishaps.len());
        let rules = [
            (!vsi.tries.was_seen_to_run && !vsi.shown, "shortage: a VSI that has run was resized"),
            (!is_adopted, "4 only ours: an adopted VSI was resized"),
            (known.spec.provider().spec.profiles().contains(&profile), "shortage: a profile was not the spec's"),
        ];
        rules.into_iter().for_each(|(holds, promise)| self.require(holds, m, promise));
        self.count_if(seen.had_run, Seen::LimitRunMissed);
    }

    /// `turn` is that of the VSI's power when it was read for the order.
    pub fn order_landed(&mut self, v: usize, order: &Order, turn: u32) -> Result<(), CloudError> {
        let is_overtaken = self.vsis[v].power.turn != turn;
        match order {
            Order::Stop => self.power_off(v, Actor::Provider)?,
            Order::Resize(profile) => self.resize(v, profile)?,
            Order::Start => self.power_on(v, Actor::Provider)?,
        }
        self.count_if(is_overtaken, Seen::LimitActionOvertaken);
        let now = self.now();
        let tries = &mut self.vsis[v].tries;
        match order {
            Order::Stop => tries.is_stranded = is_overtaken,
            Order::Start if is_overtaken => tries.started_by_another(),
            _ => {}
        }
        tries.is_ours_starting = !is_overtaken && *order == Order::Start;
        if tries.is_ours_starting {
            // The try stamps its start when the pass reads the VSI.
            (tries.boot_began, tries.down_since) = (tries.last_request.min(now), None);
        }
        let owner = self.vsis[v].owner.and_then(|m| self.lives[m].stored().cloned());
        if let Some(machine) = owner.filter(|_| *order == Order::Stop) {
            self.note_disowned_stop(v, &machine);
        }
        Ok(())
    }

    pub fn order_answered(&mut self, m: usize, v: usize, order: &Order, answer: &Result<(), CloudError>) {
        let is_refused = answer.as_ref().is_err_and(|error| error.kind != ErrorKind::OutcomeUnknown);
        self.vsis[v].tries.may_be_ours |= *order == Order::Stop && !is_refused;
        if *order == Order::Stop {
            // A refusal says nothing of an earlier stop.
            let is_undone = self.vsis[v].is(Failed) || (is_refused && self.vsis[v].tries.stop_came_to_nothing);
            self.vsis[v].tries.stop_came_to_nothing = answer.is_err() && is_undone;
        }
        if *order == Order::Start && answer.is_ok() {
            self.lives[m].pass.started = Some(v);
        }
    }

    pub fn began_to_run(&mut self, v: usize) {
        let (now, tries) = (self.now(), &mut self.vsis[v].tries);
        tries.rounds = 0;
        // A start that has hung for a whole deadline gets no second one.
        if std::mem::take(&mut tries.is_ours_starting) && now + secs(1) < tries.boot_began + self.plan.deadline {
            tries.boot_began = now;
            self.count(Seen::Restarted);
        }
    }

    /// A VSI that has run for an hour begins its count again.
    pub fn forgive(&mut self, v: usize) {
        let (now, vsi) = (self.now(), &mut self.vsis[v]);
        if vsi.is(Running) && vsi.history.last().is_some_and(|(since, _)| *since + RELAPSE <= now) {
            vsi.tries.recoveries = 0;
        }
    }

    /// Neither the record nor the status knows any more what was tried.
    pub fn forget_tries(&mut self, v: usize) {
        let tries = &mut self.vsis[v].tries;
        let Tries { may_be_ours, down_since, all_recoveries, .. } = *tries;
        *tries = Tries { may_be_ours, down_since, all_recoveries, ..Tries::default() };
    }

    /// The last pass may have stored a stop and never sent it, or have lost the refusal.
    pub fn doubt_stops(&mut self, m: usize, machine: &Machine) {
        let recorded = machine.record().unwrap_or_default().restart;
        if recorded.iter().chain(shown(machine)).any(Restart::is_under_way) {
            self.live_vsis(m).into_iter().for_each(|v| self.vsis[v].tries.may_be_ours = true);
        }
    }

    /// A pass has ended that stored all that it saw.
    pub fn restarts_noted(&mut self, m: usize, machine: &Machine) {
        if let Some(v) = self.lives[m].pass.started {
            let is_second = std::mem::replace(&mut self.vsis[v].tries.is_started, true);
            self.require(!is_second || self.lives[m].had_mishap, m, "restart: one try started its VSI twice");
        }
        self.count_if(self.is_given_up(machine), Seen::GaveUpRestarting);
        let Some((v, state)) = self.lives[m].pass.last_read.clone() else { return };
        let was_under_way = shown(&self.lives[m].pass.given).is_some_and(Restart::is_under_way);
        let is_its_own = machine.status.provider_status.instance_id.as_ref() == Some(&state.id);
        let is_current = self.vsis[v].is(state.status.clone());
        let (now, tries) = (self.now(), &mut self.vsis[v].tries);
        if !is_its_own || machine.is_deleting() {
            return;
        }
        tries.was_seen_to_run |= state.status == Running;
        if matches!(state.status, Starting | Running) {
            (tries.may_be_ours, tries.awaits_room) = (false, false);
            tries.down_since.take_if(|_| is_current);
        } else if is_down(&state) || state.status == Failed {
            tries.awaits_room = lacks_room(&state);
            tries.rounds *= u32::from(tries.awaits_room);
        }
        let ends = was_under_way && !shown(machine).is_some_and(Restart::is_under_way);
        // A start that hangs for a whole deadline ends the shortage, and the next is counted anew.
        if ends && state.status == Starting && now + secs(1) >= tries.last_request + self.plan.deadline {
            tries.rounds = 0;
        }
        if ends && state.status == Stopped && now + secs(1) >= tries.last_request + LAPSE {
            tries.is_stranded = true;
            self.count(Seen::LimitTryLapsed);
        }
    }

    /// Notes a stop that failed, did not show and has landed after all, if `machine` has no try to go with it.
    fn note_disowned_stop(&mut self, v: usize, machine: &Machine) {
        let vsi = &mut self.vsis[v];
        let is_over = shown(machine).is_some_and(|it| !it.shortage && !it.is_under_way());
        if is_over && vsi.tries.stop_came_to_nothing && vsi.power.stopped_by == Some(Actor::Provider) {
            vsi.tries.is_stranded = true;
            self.count(Seen::LimitStopDisowned);
        }
    }

    /// It is starting a whole deadline after our start, and no pass has seen that it ran in between.
    pub fn seems_to_hang(&self, m: usize, v: usize) -> bool {
        let tries = &self.vsis[v].tries;
        let is_starting = self.lives[m].pass.sighting.as_ref().is_some_and(|seen| seen.state.status == Starting);
        let ran_unseen = tries.boot_began > tries.last_request && !tries.was_seen_to_run;
        is_starting && ran_unseen && self.now() + secs(1) >= tries.last_request + self.plan.deadline
    }

    /// What must hold of a VSI's power when a DELETE is sent to replace it.
    pub fn check_had_room(&mut self, m: usize, v: usize) {
        let Some(Sighting { state, .. }) = &self.lives[m].pass.sighting else { return };
        let mut past = self.vsis[v].history.iter().rev().flat_map(|(_, state)| state);
        let has_found_room = past.find(|it| it.status == Running || lacks_room(it)).is_some_and(|it| !lacks_room(it));
        let is_stopped_without = self.vsis[v].tries.awaits_room && state.status == Stopped && !has_found_room;
        let awaits_room = blames_room(state) || is_stopped_without;
        self.require(!awaits_room, m, "shortage: a VSI was replaced that had found no room");
    }

    /// The pass sends the status that requests a replacement.
    pub fn check_tries_are_spent(&mut self, m: usize, known: &Machine) {
        let is_down = self.lives[m].pass.last_read.as_ref().is_some_and(|(_, state)| is_down(state));
        let is_spent = self.is_given_up(known);
        self.require(
            !is_down || is_spent || !self.may_recover(known),
            m,
            "restart: a VSI was replaced with tries left",
        );
        self.count_if(is_down && is_spent, Seen::ReplacedAfterTries);
    }

    fn is_given_up(&self, machine: &Machine) -> bool {
        shown(machine).is_some_and(|it| !it.shortage && it.tries == MOST_TRIES && it.stage == RestartStage::Waiting)
    }

    /// How a VSI that does not run differs from what the provider should have made of it.
    pub fn unrestarted(&self, v: usize, machine: &Machine) -> Option<&'static str> {
        let (vsi, restart) = (&self.vsis[v], shown(machine));
        let state = vsi.state()?;
        let in_shortage = lacks_room(state) && !machine.has_joined();
        let closes = machine.approval_window_closes().filter(|_| self.plan.joining == Joining::NodeLink);
        let is_too_late = closes.is_some_and(|closes| self.now() + self.plan.deadline > moment(closes));
        let is_spent = self.is_given_up(machine);
        // A hold ends, and the tries then go on.
        let will_recover = self.plan.upkeep.restarts && !has_invalid_setting(machine);
        let is_owed = !in_shortage && is_down(state) && will_recover && !is_spent;
        let is_left = vsi.power.stopped_by == Some(Actor::Provider) && !vsi.tries.is_stranded && !vsi.inherited;
        let rules = [
            (!in_shortage || is_too_late, "a VSI is not started though there is room"),
            (!is_owed, "a VSI that is down is not restarted"),
            (!is_left || has_invalid_setting(machine), "a VSI that the provider stopped is not started"),
            (!restart.is_some_and(Restart::is_under_way), "a try does not end"),
        ];
        rules.into_iter().find_map(|(holds, why)| (!holds).then_some(why))
    }
}

/// Why a try began when it did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Try {
    Recovery,
    Turn,
    AtOnce(Seen),
}
