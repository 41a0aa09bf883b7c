//! The promises, checked against the ground truth at each request, each landing, each write and each end of a pass.
//!
//! A `Limit…` situation is a race that `docs/guarantees.md` admits. Nothing else is excused.

use std::time::Duration;

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::names::provider_condition::{COMPLETED, IN_PROGRESS, REQUESTED};
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, Phase, ProviderId, Record, Verdict};
use serde_json::Value;

use crate::guests::Sign;
use crate::network::CANNOT_PROBE;
use crate::power::lacks_room;
use crate::reach::Seen;
use crate::remedies::retry_names;
use crate::restarts::Sighting;
use crate::store::{Kind, replacement_stage};
use crate::upsets::has_invalid_setting;
use crate::world::{Moment, World, moment, secs};

/// How long after its intent was stamped a request is allowed for.
const IN_DOUBT: Duration = secs(5 * 60);
pub const GOES_ON_WITHIN: Duration = secs(30);
/// From a look at the Nodes to the last write of the same pass.
const LONGEST_PASS: Duration = secs(30);
const NEVER_JOINED: &str = "JoinClusterTimeoutError";

/// A create or a delete on its way.
pub struct Request {
    machine: usize,
    term: u32,
    sent: Moment,
    stamped: Moment,
    for_replacement: bool,
}

/// When the stored intent to create was stamped, if a request of it is unanswered.
pub fn open_intent(machine: &Machine) -> Option<Moment> {
    let record: Value = machine.metadata.annotations.get(annotation::RECORD)?.parse().ok()?;
    let intent = record.get("creating").filter(|intent| intent["unanswered"].as_u64() > Some(0))?;
    Some(moment(intent["sentAt"].as_str()?.parse().ok()?))
}

impl World {
    pub fn create_sent(&mut self, m: usize) -> Request {
        self.note(m, format_args!("POST"));
        let known = self.lives[m].pass.machine.clone();
        let stamped = open_intent(&known).filter(|_| self.lives[m].pass.effects > 1);
        self.require(stamped.is_some(), m, "3 no leak: a POST was sent without a stored intent");
        self.require(!known.metadata.finalizers.is_empty(), m, "3 no leak: a POST was sent without the finalizer");
        self.require(!known.is_deleting(), m, "3 no leak: a POST was sent for a deleted Machine");
        let has_one = self.live_vsis(m).iter().any(|v| self.vsis[*v].is_recorded());
        self.require(!has_one, m, "3 no twin: a POST was sent while a recorded VSI exists");
        let had = self.vsis.iter().filter(|vsi| vsi.owner == Some(m) && vsi.is_recorded());
        // A retry that names the first VSI releases the one replacement, and adds none.
        let had_one = had.enumerate().filter(|(nth, vsi)| *nth == 0 || !vsi.retried).count();
        let allowed = usize::from(replacement_stage(&known) == Some(IN_PROGRESS));
        self.require(had_one <= allowed, m, "1 once: a POST was sent for a further VSI outside the one replacement");
        Request {
            machine: m,
            term: self.term,
            sent: self.now(),
            stamped: stamped.unwrap_or_default(),
            for_replacement: false,
        }
    }

    pub fn create_landed(&mut self, request: &Request, v: usize) {
        let m = request.machine;
        self.count_if(request.term != self.term, Seen::OldLeadersCreateLanded);
        if self.now() + self.vsis[v].list_lag > request.stamped + IN_DOUBT {
            self.count(Seen::LimitRequestTooLate);
            self.vsis[v].beyond_reach = Some(Seen::LimitRequestTooLate);
        }
        // The name is the only guard against a request that is already on its way, and a rename takes it down.
        if self.live_vsis(m).len() > 1 {
            let renamed_in_time = |other: &usize| {
                *other == v
                    || self.vsis[*other].beyond_reach.is_some()
                    || self.vsis[*other].recorded_at >= Some(request.sent)
            };
            self.require(self.live_vsis(m).iter().all(renamed_in_time), m, "3 no twin: a Machine has two VSIs");
            self.count(Seen::LimitRenamedUnrecorded);
            self.vsis[v].beyond_reach = Some(Seen::LimitRenamedUnrecorded);
        }
        if self.lives[m].stored().is_none() {
            self.left_behind(m, v, "3 no leak: a VSI was created after its Machine had been released");
        }
    }

    fn left_behind(&mut self, m: usize, v: usize, promise: &str) {
        match self.vsis[v].beyond_reach.filter(|_| !self.vsis[v].is_recorded()) {
            Some(limit) => self.count(limit),
            // One that was there first, and that the Machine never took, is not its to delete.
            None => self.require(self.vsis[v].preexisting && !self.vsis[v].is_recorded(), m, promise),
        }
    }

    pub fn touched(&mut self, m: usize, id: &str) {
        let ours = self.vsi(id).is_some_and(|v| self.vsis[v].owner == Some(m));
        self.require(ours, m, "4 only ours: a stranger's VSI was claimed, tagged or deleted");
    }

    pub fn delete_sent(&mut self, m: usize, v: usize) -> Request {
        self.note(m, format_args!("DELETE v{v}"));
        self.touched(m, &self.vsis[v].id.clone());
        let known = self.lives[m].pass.machine.clone();
        let deletion = known.record().ok().and_then(|record| record.deletion);
        let stored = deletion.is_some() && self.lives[m].pass.effects > 1;
        self.require(stored, m, "1 once: a DELETE was sent without being stored first");
        self.check_left_pools(m, Some(v), "3 no leak: a DELETE was sent for a VSI that is still in a pool");
        self.lives[m].pass.deleted = true;
        if known.is_deleting() {
            let drained = known.status.condition(condition::DRAINED).is_some_and(|drained| drained.is_true());
            self.require(drained, m, "2 no live node: a DELETE was sent before the drain");
            self.check_drain(m, v, &known);
        } else {
            self.condemn(m, v, &known);
            self.cue(m, "DELETE");
            self.race(m);
        }
        let stamped = deletion.map_or(Moment::ZERO, |deletion| moment(deletion.sent_at));
        Request { machine: m, term: self.term, sent: self.now(), stamped, for_replacement: !known.is_deleting() }
    }

    /// A Node of the VSI that the provider could see before it called the drain finished was drained, and its volumes waited for.
    fn check_drain(&mut self, m: usize, v: usize, known: &Machine) {
        let drained = known.status.condition(condition::DRAINED).and_then(|drained| drained.last_transition_time);
        let Some(drained) = drained.map(moment) else { return };
        let seen = |node: &&Sign| node.vsi == Some(v) && node.cached_from + LONGEST_PASS < drained;
        let Some(node) = self.node_of(m).filter(seen) else { return };
        let (was_drained, attached) = (node.drained, node.volumes_attached);
        let replaced = self.lives[m].condemned == Some(v) || self.lives[m].had_mishap;
        let waited = !attached || replaced || self.now() >= drained + secs(2 * 60);
        self.require(was_drained, m, "2 no live node: a VSI was deleted and its Node never drained");
        self.require(waited, m, "2 no live node: a VSI was deleted without waiting for its volumes");
    }

    /// All that must hold when a DELETE is sent for a Machine that is still wanted.
    fn condemn(&mut self, m: usize, v: usize, known: &Machine) {
        let is_further = self.lives[m].condemned.replace(v).is_some_and(|earlier| earlier != v);
        self.count_if(is_further, Seen::ReplacedAgain);
        let (life, vsi) = (&self.lives[m], &self.vsis[v]);
        let requested = matches!(replacement_stage(known), Some(REQUESTED | IN_PROGRESS))
            && known.status.provider_status.instance_id.as_ref() == Some(&vsi.id);
        let hold = known.metadata.annotations.get(annotation::HOLD_UNTIL).and_then(|time| time.parse::<Time>().ok());
        // The cloud stamps a VSI in whole seconds.
        let began = vsi.born.max(vsi.tries.boot_began);
        let mut since = vsi.history.iter().filter(|(at, _)| *at >= began).flat_map(|(_, state)| state);
        let has_failed = since.any(|state| state.status == InstanceStatus::Failed && !lacks_room(state));
        let overdue = self.now() + secs(1) >= began + self.plan.deadline || has_failed;
        let hang_is_assumed = !overdue && self.seems_to_hang(m, v);
        let looked = life.pass.looked_afresh || self.plan.joining == Joining::Unwatched;
        let rules = [
            (!is_further || vsi.retried, "1 once: a further VSI was deleted that no retry had named"),
            (requested, "1 once: a VSI was deleted without a stored request for that id"),
            (life.kind != Kind::ControlPlane, "2 no live node: a control-plane VSI was deleted"),
            (known.status.node_ref.is_none(), "2 no live node: the VSI of a Machine with a Node was deleted"),
            (!vsi.shown, "2 no live node: a VSI was deleted that had shown a sign of boot"),
            (!life.pass.booted.contains(&v), "2 no live node: a VSI was deleted by a pass that had seen it boot"),
            (looked, "5 doubt: a VSI was deleted without a fresh look for signs of boot"),
            (life.pass.read_afresh == Some(v), "5 doubt: a VSI was deleted without being read afresh"),
            (overdue || hang_is_assumed, "deadline: a VSI was deleted before its deadline"),
            (hold.is_none_or(|until| moment(until) <= self.now()), "hold: a held VSI was deleted"),
            (life.kind != Kind::ReplacementDisabled, "settings: a VSI was deleted with replacement disabled"),
            (!has_invalid_setting(known), "settings: a VSI was deleted under an invalid setting"),
            (!vsi.preexisting, "4 only ours: an adopted VSI was replaced"),
            (!vsi.inherited, "4 only ours: a VSI was replaced by a Machine that is not known to have created it"),
        ];
        rules.into_iter().for_each(|(holds, promise)| self.require(holds, m, promise));
        self.count_if(hang_is_assumed, Seen::LimitHangAssumed);
        self.check_guest_is_lifeless(m, v, known);
        self.check_had_room(m, v);
    }

    pub fn delete_landed(&mut self, request: &Request, v: usize) {
        let m = request.machine;
        self.count_if(request.term != self.term, Seen::OldLeadersDeleteLanded);
        if !request.for_replacement || !self.lives[m].is_wanted() {
            return;
        }
        // The status alone holds the request while the record is lost.
        let requested = self.lives[m].stored().is_some_and(|machine| replacement_stage(machine).is_some());
        if self.lives[m].record.replacement.is_none() && !requested {
            let too_late = self.now() >= request.stamped + IN_DOUBT;
            self.count(Seen::LimitRequestTooLate);
            return self.require(too_late, m, "2 no live node: a replacement was called off with a DELETE in flight");
        }
        self.count(if self.vsis[v].has_been(InstanceStatus::Failed) {
            Seen::ReplacedFailedVsi
        } else {
            Seen::Replaced
        });
        self.count_if(self.plan.skew != 0, Seen::SkewedReplacement);
        // The request passed `condemn`, so any sign came after the last look, or was gone again by then.
        let visible = |sign: &&Sign| sign.vsi == Some(v) && (sign.is_node || !self.plan.requests_forbidden);
        if let Some(lasting) = self.signs.iter().filter(visible).map(|sign| sign.exists()).max() {
            self.count(if lasting { Seen::LimitSignDuringDelete } else { Seen::LimitSignNeverStored });
        }
    }

    pub fn drain_sent(&mut self, m: usize, name: &str) {
        self.count(Seen::Drained);
        self.require(!self.lives[m].is_wanted(), m, "2 no live node: the Node of a wanted Machine was drained");
        let strangers = self.signs.iter().any(|sign| sign.name == name && sign.vsi.is_none());
        self.require(!strangers, m, "4 only ours: a stranger's Node was drained");
    }

    pub fn node_delete_sent(&mut self, m: usize, s: usize) {
        let vsi = self.signs[s].vsi.map(|v| &self.vsis[v]).filter(|vsi| vsi.owner == Some(m));
        let (ours, gone) = (vsi.is_some(), vsi.is_some_and(|vsi| vsi.state().is_none()));
        self.require(ours, m, "4 only ours: a stranger's Node was deleted");
        self.require(gone, m, "2 no live node: a Node was deleted while its VSI exists");
        self.count_if(self.lives[m].is_wanted(), Seen::OldNodeDeleted);
    }

    pub fn handed_signs(&mut self, m: usize, booted: Vec<usize>, fresh: bool) {
        if fresh {
            self.note(m, format_args!("a fresh look finds signs of {booted:?}"));
            self.catch_up(m);
        }
        let pass = &mut self.lives[m].pass;
        pass.looked_afresh |= fresh;
        // A probe counts only beside a read that shows the VSI running, and that read may be a cached one.
        if fresh || self.plan.joining != Joining::Probe {
            pass.booted.extend(booted);
        }
    }

    pub fn handed_vsi(&mut self, m: usize, v: usize, state: Option<&Instance>) {
        if state.is_some_and(|state| state.status == InstanceStatus::Running) {
            let pass = &mut self.lives[m].pass;
            pass.saw_running.push(v);
            pass.booted.extend((self.plan.joining == Joining::Unwatched).then_some(v));
        }
    }

    pub fn read_afresh(&mut self, m: usize, v: usize) {
        self.lives[m].pass.read_afresh = Some(v);
        self.lives[m].pass.status_afresh = self.vsis[v].state().map(|state| state.status.clone());
        let vsi = &self.vsis[v];
        let is_as_now =
            |state: &Option<Instance>| state.as_ref().map(|it| &it.status) == vsi.state().map(|it| &it.status);
        let since = vsi.history.iter().rev().take_while(|(_, state)| is_as_now(state)).last().map(|(at, _)| *at);
        self.lives[m].pass.sighting = vsi.state().cloned().zip(since).map(|(state, since)| {
            let had_run = vsi.has_been(InstanceStatus::Running);
            Sighting { v, state, since, stopped_by: vsi.power.stopped_by, had_run, turn: vsi.power.turn }
        });
    }

    /// What the sender had read is checked here, as its write may land during another pass.
    pub fn machine_sent(&mut self, m: usize, before: &Machine, after: &Machine) {
        self.loss_sent(m, before, after);
        let gave_up = |machine: &Machine| machine.status.error_reason.as_deref() == Some(NEVER_JOINED);
        if gave_up(after) && !gave_up(before) {
            let looked = self.lives[m].pass.looked_afresh || self.plan.joining == Joining::Unwatched;
            self.require(looked, m, "5 doubt: a Machine was failed without a fresh look for signs of boot");
            let shown = after.status.provider_status.instance_id.as_ref().and_then(|id| self.vsi(id));
            shown.into_iter().for_each(|v| self.check_reach(m, v, before));
        }
        if after.was_preempted() && !before.has_failed() {
            self.require(
                self.saw_preemption(m, before),
                m,
                "5 doubt: a Machine was failed without a fresh pre-emption",
            );
        }
        if replacement_stage(before).is_none() && replacement_stage(after) == Some(REQUESTED) {
            let is_new = self.lives[m].pass.given.record().is_ok_and(|record| record.replacement.is_none());
            is_new.then(|| self.check_tries_are_spent(m, after));
        }
        if replacement_stage(before).is_none() && replacement_stage(after).is_some() {
            self.lives[m].pass.probed.retain(|_| before.record().is_ok_and(|record| record.deletion.is_some()));
        }
    }

    pub fn machine_stored(&mut self, m: usize, before: &Machine, earlier: &Record, after: &Machine) {
        let record = self.lives[m].record.clone();
        let recorded = record.vsi.as_ref().map(|vsi| vsi.id.as_str());
        let published = ProviderId::instance_in(after.spec.provider_id.as_deref());
        for id in [recorded, published, after.status.provider_status.instance_id.as_deref()].into_iter().flatten() {
            self.touched(m, id);
        }
        if let Some(v) = recorded.and_then(|id| self.vsi(id)) {
            if !self.vsis[v].is_recorded() {
                // A repeated create can land after someone has deleted the first VSI. It is adopted, and spends nothing.
                let adopted = record.vsi.as_ref().is_some_and(|vsi| vsi.adopted) && record.replacement.is_none();
                if let Some(first) = earlier.vsi.as_ref().and_then(|vsi| self.vsi(&vsi.id)).filter(|_| adopted) {
                    self.require(self.vsis[first].state().is_none(), m, "3 no twin: a Machine left a VSI that exists");
                    (self.vsis[first].forgotten, self.vsis[v].inherited) = (true, true);
                }
                self.vsis[v].recorded_at = Some(self.now());
                self.vsis[v].found_by_name = self.lives[m].pass.created != Some(v);
                self.count_if(self.vsis[v].preexisting, Seen::Adopted);
                self.count_if(self.vsis[v].inherited && earlier.vsi.is_some(), Seen::SuccessorAdopted);
                self.count_if(
                    !self.vsis[v].preexisting && self.now() > self.vsis[v].born + secs(10),
                    Seen::RecoveredByName,
                );
            }
            if earlier.vsi.as_ref().map(|vsi| vsi.id.as_str()) != recorded {
                let subnet = &after.spec.provider_spec.value["primaryNetworkInterface"]["subnet"];
                self.vsis[v].misfiled |= *subnet != self.vsis[v].subnet;
            }
            self.check_stored_signs(after, v, earlier, &record, m);
            let shown = record.boot.as_ref().is_some_and(|sign| Some(sign.vsi.as_str()) == recorded);
            self.vsis[v].shown |= shown || record.joined_at.is_some();
        }
        self.require(
            earlier.boot.is_none() || record.boot.is_some(),
            m,
            "2 no live node: a sign of boot was withdrawn",
        );
        self.lives[m].ever_joined |= after.status.node_ref.is_some() || record.joined_at.is_some();
        self.lives[m].joins.extend(record.joined_at);

        if !before.metadata.finalizers.is_empty() && after.metadata.finalizers.is_empty() {
            self.count_if(open_intent(after).is_some(), Seen::ReleasedAfterDoubt);
            self.check_left_pools(m, None, "3 no leak: a Machine was released while its member exists");
            for v in self.live_vsis(m) {
                self.left_behind(m, v, "3 no leak: a Machine was released while its VSI exists");
            }
        }
        self.restart_stored(m, before, after);
        self.loss_stored(m, before, after);
        let deleted = after.status.condition(condition::INSTANCE_DELETED);
        self.count_if(
            deleted.is_some_and(|deleted| deleted.reason == "WaitingForVolumeDetach"),
            Seen::WaitedForVolumes,
        );
        if before.status.phase != after.status.phase && after.status.phase == Some(Phase::Failed) {
            self.failed(m, after, recorded.or(after.status.provider_status.instance_id.as_deref()).or(published));
        }
        if replacement_stage(before).is_some() && replacement_stage(after).is_none() {
            self.count(match recorded.and_then(|id| self.vsi(id)) {
                _ if replacement_stage(before) == Some(COMPLETED) => Seen::RetryGranted,
                Some(v) if self.lives[m].condemned == Some(v) => Seen::CalledOffAfterDelete,
                _ => Seen::CalledOff,
            });
        }
        let decided = |record: &Record| record.replacement.as_ref().map(|it| (it.old_vsi.clone(), it.at, it.trial));
        if record.replacement.is_some() && decided(earlier) != decided(&record) {
            // One that is recovered from the status starts nothing, and is taken for a trial whatever it was.
            let recovered = self.lives[m].had_mishap && replacement_stage(before).is_some();
            self.lives[m].outside_slots = recovered || recorded.is_some_and(|id| retry_names(after, id));
            if !self.lives[m].outside_slots {
                self.replacement_stored(m);
            }
            self.race(m);
        }
        match after.verdict().filter(|verdict| before.verdict() != Some(*verdict)) {
            Some(Verdict::ReplacementHeld) => self.count(Seen::Held),
            Some(Verdict::ReplacementBlocked) => self.count(Seen::Blocked),
            Some(Verdict::EvidenceUnavailable) => self.count(Seen::EvidenceUnavailable),
            _ => {}
        }
    }

    fn failed(&mut self, m: usize, machine: &Machine, recorded: Option<&str>) {
        let vsi = recorded.and_then(|id| self.vsi(id)).map(|v| &self.vsis[v]);
        let (seen, rightly) = match machine.status.error_reason.as_deref() {
            Some("InvalidConfiguration") => (Seen::FailedForSpec, self.lives[m].kind == Kind::InvalidSpec),
            Some(NEVER_JOINED) => {
                let lifeless = vsi.is_some_and(|vsi| !vsi.shown);
                (Seen::FailedForExhaustion, self.plan.fail_when_exhausted && self.has_successor(m) && lifeless)
            }
            // `machine_sent` has checked the read behind it.
            _ if machine.was_preempted() => (Seen::FailedForPreemption, true),
            _ => {
                let has_another = self.live_vsis(m).iter().any(|v| self.vsis[*v].is_recorded());
                (Seen::FailedForLoss, vsi.is_some_and(|vsi| vsi.state().is_none()) && !has_another)
            }
        };
        self.count(seen);
        self.require(rightly, m, "5 doubt: a Machine was failed without cause");
    }

    pub fn has_successor(&self, m: usize) -> bool {
        self.vsis.iter().filter(|vsi| vsi.owner == Some(m) && vsi.is_recorded() && !vsi.forgotten).count() > 1
    }

    /// Beyond the slots, trials start a deadline apart. A replacement that is no trial follows a sibling's join.
    fn replacement_stored(&mut self, m: usize) {
        let other_cohort = self.lives[m].kind == Kind::OtherCohort;
        let cohort = || self.lives.iter().filter(|life| (life.kind == Kind::OtherCohort) == other_cohort);
        let replacement = self.lives[m].record.replacement.clone().expect("one was stored");
        if !replacement.trial {
            let deadline = replacement.old_created_at.expect("the VSI was seen") + self.plan.deadline;
            let releases = |join: Time| join > deadline && join + secs(5 * 60) <= replacement.at;
            let released = cohort().flat_map(|life| &life.joins).copied().any(releases);
            self.count(Seen::ReleasedByJoin);
            return self.require(
                released,
                m,
                "slots: a Machine was replaced outside the trials with no join to release it",
            );
        }
        let waiting = cohort().filter(|life| life.is_wanted() && !life.ever_joined && !life.outside_slots);
        let mut trials: Vec<(Time, bool)> = waiting
            .filter_map(|life| Some((life.record.replacement.as_ref().filter(|it| it.trial)?.at, life.late_trial)))
            .collect();
        trials.sort();
        let (slots, period) = (self.plan.slots as usize, self.plan.deadline);
        let overfilled =
            |trials: &[(Time, bool)]| trials.windows(2).skip(slots - 1).any(|two| two[1].0 < two[0].0 + period);
        self.count_if(trials.len() == slots, Seen::TrialSlotsFull);
        self.count_if(trials.len() > slots, Seen::FurtherTrial);
        self.count_if(overfilled(&trials), Seen::LimitLateTrial);
        trials.retain(|(_, late)| !late);
        self.require(!overfilled(&trials), m, "slots: a cohort has more trials than its slots allow");
    }

    /// `again` is how soon the pass asked to be followed by another.
    pub fn pass_ended(&mut self, m: usize, again: Option<Duration>) {
        self.require(self.lives[m].passes < 20_000, m, "7 quiet: the passes never end");
        let life = &self.lives[m];
        let is_current = |stored: &&std::sync::Arc<Machine>| {
            stored.metadata.resource_version == life.pass.machine.metadata.resource_version
        };
        // Where the Machine has changed under the pass, that change brings another.
        let Some(machine) = life.stored().filter(is_current).cloned() else { return };
        // A guest can speak in mid-pass, and its VSI then needs no successor.
        let has_sign =
            life.record.vsi.as_ref().zip(life.record.boot.as_ref()).is_some_and(|(vsi, it)| it.vsi == vsi.id);
        // Being unable to look for a sign is a better reason to wait, too.
        let is_blind = machine.message(condition::NODE_JOINED).is_some_and(|text| text.contains(CANNOT_PROBE));
        // Nor does it matter why a delete was refused that is now called off.
        let is_called_off = has_sign && machine.verdict() == Some(Verdict::Replacing) && !machine.is_deleting();
        let is_moot =
            is_called_off || (life.pass.last_call_was_for_successor && (is_blind || has_sign || machine.has_joined()));
        let (disturbed, failed_call) = (life.pass.disturbed, life.pass.last_call_failed && !is_moot);
        let phase = machine.status.phase;
        let is_unwell =
            [condition::INSTANCE_RUNNING, condition::POOL_MEMBERS_APPLIED].map(|it| machine.status.unmet(it).is_some());
        if phase == Some(Phase::Failed) && !machine.is_deleting() && !disturbed {
            let soon = !is_unwell[1] || again.is_some_and(|again| again <= GOES_ON_WITHIN);
            self.require(soon, m, "6 never stuck: a failed Machine in a pool is not looked at again within 30 seconds");
            return self.require(
                machine.waiting_for().is_some(),
                m,
                "6 never stuck: a failed Machine does not say why",
            );
        }
        let content = phase == Some(Phase::Running) && !failed_call && !disturbed && is_unwell == [false; 2];
        let soon = again.is_some_and(|again| again <= if content { GOES_ON_WITHIN * 4 } else { GOES_ON_WITHIN });
        self.require(soon, m, "6 never stuck: a waiting Machine is not looked at again within 30 seconds");
        if disturbed {
            return;
        }
        (self.lives[m].status_is_behind, self.lives[m].is_interrupted) = (false, false);
        self.restarts_noted(m, &machine);
        self.check_health_shown(m, &machine);
        self.check_loss_shown(m, &machine);
        self.expect_console_freed(m, &machine);
        let spoken: Vec<_> = self.lives[m].pass.spoken.iter().copied().filter(|v| self.has_spoken(*v)).collect();
        for v in std::mem::take(&mut self.lives[m].pass.booted).into_iter().chain(spoken) {
            self.vsis[v].shown |= self.vsis[v].is_recorded() && !machine.is_deleting();
        }
        let booting = |v: &usize| self.vsis[*v].is_recorded() && !self.vsis[*v].has_been(InstanceStatus::Deleting);
        let watched = self.has_nodes() && !machine.is_deleting() && self.live_vsis(m).iter().any(booting);
        self.require(!watched || self.lives[m].pass.looked, m, "2 no live node: a pass did not look for signs of boot");
        let said = machine.waiting_for().is_some_and(|text| !text.is_empty());
        self.require(
            said || phase == Some(Phase::Running),
            m,
            "6 never stuck: a waiting Machine does not say what for",
        );
        let draining = machine.status.condition(condition::DRAINED).is_some_and(|drained| !drained.is_true());
        if failed_call && !draining {
            self.count(Seen::CauseQuoted);
            let status = serde_json::to_string(&machine.status).unwrap();
            let quoted = self.lives[m].pass.failures.iter().any(|words| status.contains(words));
            self.require(quoted, m, "6 never stuck: the status does not give the cloud's words");
        }
    }
}
