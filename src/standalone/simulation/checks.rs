//! The promises, checked after each round against the model's truth and with none of the planner's helpers.

use ibmcloud_provider::machine::Loss;

use super::Seen;
use super::lives::{Life, Moment, Stage};
use super::world::{Files, Lives, Round, TrueRun, World};
use crate::standalone::Action;
use crate::standalone::rollout::{self, Amount, HaltCause};

impl TrueRun {
    pub(super) fn surge_of(&self, replicas: usize) -> usize {
        match self.surge {
            Amount::Count(count) => count as usize,
            Amount::Percent(share) => (0..).find(|count| count * 100 >= replicas * share as usize).unwrap(),
        }
    }

    fn floor_of(&self, replicas: usize) -> usize {
        match self.unavailable {
            Amount::Count(count) => replicas.saturating_sub(count as usize),
            Amount::Percent(share) => (replicas * (100 - share as usize)).div_ceil(100),
        }
    }

    fn is_to_go(&self, files: Files, name: &str, life: &Life) -> bool {
        life.is_member() && self.old.contains(name) && (self.all || files.outdates(life))
    }

    fn newcomers<'a>(&self, lives: &'a Lives) -> impl Iterator<Item = &'a Life> {
        lives.iter().filter(|(name, life)| life.is_member() && !self.earlier.contains(*name)).map(|(_, life)| life)
    }
}

fn count(lives: &Lives, which: impl Fn(&Life) -> bool) -> usize {
    lives.values().filter(|life| which(life)).count()
}

fn is_braked(lives: &Lives, now: Moment) -> bool {
    let unhealthy = count(lives, |life| life.is_unhealthy(now));
    unhealthy > 1 && unhealthy * 5 > count(lives, Life::is_member) * 2
}

impl World {
    /// `before` are the lives that the round found.
    pub(super) fn check(&mut self, round: &Round, before: &Lives, halt_before: Option<HaltCause>) {
        let was_open = self.run.is_some();
        let is_free = round.may_roll && !self.files.lacks_set;
        if is_free {
            self.take_orders(before);
        }
        for change in &round.made {
            let life = before.get(&change.subject.key.name);
            match (&change.action, life) {
                (Action::Grow(_), _) => self.check_growth(is_free),
                (Action::Roll, Some(life)) => {
                    self.require(is_free, "still: a rollout deleted a Machine while it was to stand still");
                    self.require(was_open, "edit: a Machine was rolled without a stored run");
                    self.check_roll(&change.subject.key.name, life, before);
                }
                (Action::Retire, Some(life)) => self.check_scale_down(life),
                (Action::Recover(loss), Some(life)) => self.check_recovery(*loss, life, before),
                (Action::Recycle, Some(life)) => {
                    self.require(life.stage == Stage::Preempted, "spot: a Machine went that was not pre-empted");
                    self.count(Seen::PreemptedInRun, was_open);
                }
                (Action::Rollout(_), _) => self.require(round.may_roll, "still: a rollout moved on"),
                _ => {}
            }
            let is_untouched = !self.files.lacks_set || matches!(change.action, Action::Rollout(_));
            self.require(is_untouched, "still: a set was changed that has left the files");
        }
        if self.run.is_some() && is_free {
            self.check_halt(round, before, halt_before);
            self.check_end(before);
        }
        let (stored, is_idle) = (self.stored(), round.is_whole && round.made.is_empty());
        let agrees =
            (stored.open_run().is_some(), stored.request.is_some()) == (self.run.is_some(), self.asked.is_some());
        self.require(agrees, "orders: the stored rollout is not the one that was asked for");
        if self.files.lacks_set && round.may_roll && stored.is_open() {
            self.require(
                self.halt() == Some(HaltCause::Unlisted),
                "halt: a set has left the files, and nothing says so",
            );
            self.count(Seen::Unlisted, true);
        }
        if is_idle && !self.files.lacks_set {
            self.check_unrecovered(round);
        }
        self.scaled_away = self.scaled_away.min(self.members().saturating_sub(self.files.replicas));
        let has_outdated = count(&self.lives, |life| life.serves() && self.files.outdates(life)) > 0;
        self.count(Seen::EditAlone, is_free && !stored.is_open() && has_outdated);
        self.count(Seen::StoodStill, !round.may_roll && was_open);
        self.count(Seen::PartlyCleared, !round.is_whole && was_open);
    }

    /// What the edits and the requests so far mean.
    fn take_orders(&mut self, lives: &Lives) {
        let files = self.files;
        if let Some(run) = self.run.as_mut().filter(|run| run.ends_as.is_none())
            && (run.files.image, run.files.data) != (files.image, files.data)
        {
            run.ends_as = Some(Seen::Abandoned);
            let is_for_data = run.files.image == files.image;
            let is_revert = run.old.iter().filter_map(|name| lives.get(name)).any(|life| !files.outdates(life));
            self.count(Seen::AbandonedForUserData, is_for_data);
            self.count(Seen::Reverted, is_revert);
        }
        if self.run.as_ref().is_some_and(|run| run.ends_as.is_some()) {
            return self.count(Seen::RequestWaited, self.asked.is_some());
        }
        let Some(flags) = self.asked.take() else { return };
        let names = |which: &dyn Fn(&Life) -> bool| {
            lives.iter().filter(|(_, life)| life.is_member() && which(life)).map(|(name, _)| name.clone()).collect()
        };
        self.count(if self.run.is_some() { Seen::LimitsChanged } else { Seen::Began }, true);
        self.count(Seen::BeganForAll, flags.all);
        let mut run = self.run.take().unwrap_or_else(|| TrueRun {
            surge: Amount::Count(1),
            unavailable: Amount::Count(0),
            all: false,
            files,
            earlier: names(&|_| true),
            old: names(&|life| files.outdates(life) && !files.is_control_plane),
            was_scaled_down: false,
            ends_as: None,
        });
        (run.surge, run.unavailable) = (flags.surge.unwrap_or(run.surge), flags.unavailable.unwrap_or(run.unavailable));
        if flags.all && !files.is_control_plane {
            (run.all, run.old) = (true, run.earlier.clone());
        }
        self.count(Seen::SurgeLowered, self.members() > files.replicas + run.surge_of(files.replicas));
        self.run = Some(run);
    }

    fn check_growth(&mut self, is_free: bool) {
        let (replicas, members) = (self.files.replicas, self.members());
        let Some(run) = self.run.clone() else {
            return self.require(members <= replicas, "surge: a set without a rollout grew above replicas");
        };
        // Any Machine may have a VSI for as long as it is stored.
        let most = replicas + run.surge_of(replicas);
        self.require(self.lives.len() <= most, "surge: there are more VSIs than replicas and the surge");
        let rolls = is_free && run.ends_as.is_none() && self.halt().is_none();
        self.require(rolls || members <= replicas, "still: a rollout that does not roll grew above replicas");
        self.count(Seen::GrewToSurge, self.lives.len() == most && most > replicas);
        self.count(Seen::Percentage, matches!(run.surge, Amount::Percent(_)) && members > replicas);
        self.count(Seen::ScaledUpInRun, replicas > run.files.replicas);
    }

    fn check_roll(&mut self, name: &str, life: &Life, before: &Lives) {
        let Some(run) = self.run.clone() else { return };
        let (floor, serving) = (run.floor_of(self.files.replicas), count(&self.lives, Life::serves));
        let joined = count(&self.lives, Life::is_joined);
        self.require(!life.is_joined() || joined >= floor, "floor: too few Machines that have joined are left");
        self.require(!life.serves() || serving >= floor, "floor: too few Machines in service are left");
        self.require(!life.is_held(self.now), "hold: a rollout deleted a held Machine");
        if run.ends_as.is_some() {
            self.require(!run.earlier.contains(name), "end: a cancel or an edit removed a Machine that is not new");
            let is_spare = self.members() >= self.files.replicas || self.files.outdates(life);
            self.require(is_spare, "end: a newcomer was removed that the set needs");
            return self.count(if life.is_joined() { Seen::RemovedJoined } else { Seen::RemovedUnjoined }, true);
        }
        // Old Machines that have joined may stand in for each other, and a newcomer only once it is in service.
        let stands_in =
            |(name, life): &(&String, &Life)| life.serves() || (life.is_joined() && run.old.contains(*name));
        let is_covered = !life.is_joined() || self.lives.iter().filter(stands_in).count() >= floor;
        self.require(is_covered, "floor: an old Machine went for a newcomer that is not in service");
        self.require(run.is_to_go(self.files, name, life), "roll: a Machine went that is new or current");
        let is_halted = run.newcomers(before).any(|life| life.stuck(self.now).is_some());
        self.require(!is_halted && self.halt().is_none(), "halt: an old Machine went in a halt");
        self.count(Seen::RolledAtFloor, life.serves() && serving == floor);
        self.count(Seen::RolledOutOfService, !life.serves());
    }

    fn check_scale_down(&mut self, life: &Life) {
        let replicas = self.files.replicas;
        self.require(self.scaled_away > 0, "scale: a Machine went though nobody lowered replicas");
        self.scaled_away = self.scaled_away.saturating_sub(1);
        self.require(self.members() >= replicas, "scale: a set fell below replicas");
        let floor = self.run.as_ref().map_or(replicas, |run| run.floor_of(replicas));
        let is_spare = !life.serves() || count(&self.lives, Life::serves) >= floor;
        self.require(is_spare, "floor: a scale-down left too few Machines in service");
        self.count(Seen::ScaledDownInRun, self.run.is_some());
        self.run.iter_mut().for_each(|run| run.was_scaled_down = true);
    }

    fn check_halt(&mut self, round: &Round, before: &Lives, halt_before: Option<HaltCause>) {
        let (Some(run), halt, now) = (self.run.clone(), self.halt(), self.now) else { return };
        let stuck = run.newcomers(before).find_map(|life| life.stuck(now)).filter(|_| run.ends_as.is_none());
        let is_shown = halt == Some(HaltCause::Newcomer);
        self.require(stuck.is_none() || is_shown, "halt: a newcomer is stuck, and the rollout goes on");
        self.require(stuck.is_some() || !is_shown, "halt: no newcomer is stuck, and the rollout is halted");
        self.require(halt.is_none() || !round.warnings.is_empty(), "halt: there is no warning");
        let named = self.stored().halt.and_then(|halt| before.get(&halt.machine?));
        let (seen, has_cause) = match halt {
            None => (Seen::HaltEnded, true),
            Some(HaltCause::Held) => (Seen::HaltedByHold, named.is_some_and(|life| life.is_held(now))),
            Some(HaltCause::NoRoom) => (Seen::HaltedWithoutRoom, run.surge_of(self.files.replicas) == 0),
            Some(_) => (stuck.unwrap_or(Seen::HaltedOutOfService), named.is_some_and(|it| it.stuck(now).is_some())),
        };
        self.require(has_cause, "halt: what it names is not its cause");
        self.count(seen, halt != halt_before);

        let is_going = count(before, |life| !life.is_member()) > 0;
        let is_coming = count(before, |life| !life.serves() && life.stuck(now).is_none()) > 0;
        let is_idle = round.is_whole && round.made.is_empty() && halt.is_none();
        self.require(!is_idle || is_coming, "halt: a rollout waits for nothing, and does not say so");
        self.count(Seen::WaitedForDeletion, is_idle && is_going);
        let is_replacing = run.newcomers(before).any(|life| life.stage == Stage::Replacing);
        self.count(Seen::WentOnDuringReplacement, is_replacing && halt.is_none());
    }

    fn check_end(&mut self, before: &Lives) {
        let Some(stage) = self.stored().run.filter(|run| !run.is_open()).map(|run| run.stage) else { return };
        let (Some(run), files) = (self.run.take(), self.files) else { return };
        let ending = match stage {
            rollout::Stage::Cancelled => Seen::Cancelled,
            rollout::Stage::Abandoned => Seen::Abandoned,
            _ => Seen::Done,
        };
        self.require(ending == run.ends_as.unwrap_or(Seen::Done), "end: it has ended in the wrong way");
        self.count(ending, !run.old.is_empty());
        // A scale-down in mid-rollout leaves the surge, and takes that now.
        if run.was_scaled_down {
            self.scaled_away = self.members();
        }
        if ending != Seen::Done {
            let is_trim = self.members() <= files.replicas || run.newcomers(before).next().is_none();
            self.require(is_trim, "end: a newcomer is left above replicas");
            let is_left = run.newcomers(before).any(|life| !life.is_joined() && files.outdates(life));
            return self.require(!is_left, "end: a newcomer of an earlier template is left that has not joined");
        }
        let is_left = |(name, life): (&String, &Life)| {
            run.is_to_go(files, name, life) || (run.old.contains(name) && !life.is_member())
        };
        self.require(!before.iter().any(is_left), "end: it is done, and an old Machine is left");
        self.require(run.newcomers(before).all(Life::serves), "end: it is done, and a newcomer is not in service");
        // An old Machine can become current by itself after its successor was added. A scale-down then takes one.
        let is_current = |(name, _): &(&String, _)| run.old.contains(*name);
        self.scaled_away += before.iter().filter(is_current).count();
    }

    pub(super) fn may_be_recovered(&self, life: &Life) -> bool {
        let is_kept = life.is_held(self.now) || life.has_replacement_disabled || self.files.is_control_plane;
        life.is_lost() && self.files.replaces && !is_kept
    }

    /// Whether a Machine is going, or is coming and no younger one has shown that the template works.
    fn is_busy(&self, lives: &Lives) -> bool {
        let proven = lives.values().filter(|life| life.serves()).map(|life| life.born).max();
        let is_awaited =
            |life: &Life| life.is_unproven() && (life.stuck(self.now).is_none() || Some(life.born) > proven);
        count(lives, |life| !life.is_member() || is_awaited(life)) > 0
    }

    fn check_recovery(&mut self, loss: Loss, life: &Life, before: &Lives) {
        let (stage, seen) = match loss {
            Loss::Gone => (Stage::Gone, Seen::RecoveredGone),
            _ => (Stage::Unrestartable, Seen::RecoveredFailed),
        };
        self.require(life.stage == stage, "recovery: a Machine went that has not lost its VSI");
        self.require(self.may_be_recovered(life), "recovery: a Machine went that a hold or a setting keeps");
        self.require(!is_braked(before, self.now), "recovery: it went on with too much of the set unhealthy");
        let is_alone = !self.is_busy(before)
            && count(before, Life::is_member) >= self.files.replicas
            && count(&self.lives, |life| !life.is_member()) == 1;
        self.require(is_alone, "recovery: more than one went at a time");
        self.count(seen, true);
        self.count(Seen::RecoveredInRun, self.run.is_some());
    }

    /// The round had nothing to do.
    fn check_unrecovered(&mut self, round: &Round) {
        let has = |stage| self.files.replaces && count(&self.lives, |life| life.is_member() && life.stage == stage) > 0;
        let (has_stopped, has_doubt) = (has(Stage::StoppedByPerson), has(Stage::Doubted) || has(Stage::Unread));
        let is_lost = has(Stage::Gone) || has(Stage::Unrestartable);
        self.count(Seen::LeftStopped, has_stopped);
        self.count(Seen::LeftInDoubt, has_doubt);
        if count(&self.lives, |life| self.may_be_recovered(life)) == 0 {
            self.count(Seen::RecoveryKept, is_lost);
        } else if is_braked(&self.lives, self.now) {
            // The warning is output, and no more is read from it than that there is one.
            let is_said = round.warnings.len() > usize::from(self.halt().is_some());
            self.require(is_said, "recovery: it has stopped, and does not say so");
            self.count(Seen::Braked, true);
        } else {
            self.require(self.is_busy(&self.lives), "recovery: a lost Machine is not replaced");
            self.count(Seen::RecoveryWaited, true);
        }
    }
}
