//! What a Machine must come to once the trouble is over.

use ibmcloud_provider::boot::Cause;
use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::names::provider_condition::COMPLETED;
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, Phase, ProviderId, SignSource, Verdict};

use crate::cloud::INJECTED;
use crate::consoles::Output;
use crate::fleet::Guest;
use crate::members::places;
use crate::network::{KUBELET, SSHD};
use crate::reach::Seen;
use crate::remedies::retry_names;
use crate::store::{Kind, Life, replacement_stage};
use crate::upsets::has_invalid_setting;
use crate::watching::{console_is_off, has_lasting_cause};
use crate::world::{Moment, World, moment, secs};

impl World {
    pub fn blames_the_storm(&self, m: usize) -> bool {
        let Some(machine) = self.lives[m].stored() else { return false };
        // Why a console was not heard, or its log not kept, is history, and nothing that is waited for.
        let history = self.lives[m].record.console.as_ref().map_or("", |note| &note.summary);
        // So is why a profile was skipped, until the back-off allows the next try.
        let skipped = self.lives[m].record.restart.iter().flat_map(|it| &it.skipped);
        let without_history = |text: &str| {
            skipped
                .fold(text.replace(history, ""), |text, (profile, why)| text.replace(&format!("{profile}: {why}"), ""))
        };
        // A deletion goes on showing its last failure after it has been accepted.
        let going = self.lives[m].record.deletion.as_ref().is_some_and(|deletion| deletion.failure.is_some())
            && self
                .live_vsis(m)
                .iter()
                .all(|v| !self.vsis[*v].is_recorded() || self.vsis[*v].has_been(InstanceStatus::Deleting));
        // With the record lost, the verdict of a boot keeps its words, the console's history among them.
        let is_recovered = self.lives[m].record.boot.as_ref().is_some_and(|sign| sign.source == SignSource::Status);
        let is_history = is_recovered
            && machine.waiting_on() == Some(condition::NODE_JOINED)
            && machine.verdict() == Some(Verdict::IgnitedButNotJoined);
        !going
            && !is_history
            && machine.status.phase != Some(Phase::Failed)
            && machine.waiting_for().is_some_and(|text| without_history(text).contains(INJECTED))
    }

    /// How a Machine differs from what the truth calls for.
    pub fn unsettled(&self, m: usize) -> Option<&'static str> {
        let life = &self.lives[m];
        let Some(machine) = life.stored() else { return life.versions.is_empty().then_some("it was never created") };
        if machine.is_deleting() {
            return Some("a deleted Machine is not released");
        }
        if machine.status.phase == Some(Phase::Failed) {
            return self.unpooled(m, None, machine);
        }
        let mut live = self.live_vsis(m).into_iter();
        let Some(v) = live.find(|v| self.vsis[*v].is_recorded()) else { return Some("a Machine has no VSI") };
        let (vsi, status) = (&self.vsis[v], &machine.status);
        let state = vsi.state()?;
        let shows_it = ProviderId::instance_in(machine.spec.provider_id.as_deref()) == Some(&vsi.id)
            && status.provider_status.instance_id.as_ref() == Some(&vsi.id)
            && status.provider_status.instance_state.as_deref() == Some(state.status.as_str())
            && status.internal_ip().and_then(|ip| ip.parse().ok()) == state.address
            && status.condition(condition::INSTANCE_EXISTS).is_some_and(|exists| exists.is_true());
        // A retry wipes the spent replacement, even if the VSI is then kept after all.
        let stage = replacement_stage(machine);
        let completed = stage == self.has_successor(m).then_some(COMPLETED) || (vsi.retried && stage.is_none());
        let blocked_by_old_node = self.wants_to_register(v)
            && self.node_of(m).is_some_and(|node| {
                node.vsi.is_some_and(|old| self.vsis[old].is_recorded() && !self.vsis[old].forgotten)
            });
        let stuck = !vsi.shown && machine.verdict() != Some(Verdict::Joined);
        let is_watched = stuck && state.status == InstanceStatus::Running;
        // At the deadline the console is noted, and a boot without a join becomes a warning.
        let [ahead, behind] = [self.plan.skew, -self.plan.skew].map(|skew| secs(skew.max(0) as u64));
        let started = status.provider_status.started_at.map(|at| moment(at) + behind);
        let overdue_from = (vsi.born + ahead).max(started.unwrap_or_default()) + self.plan.deadline;
        let is_early =
            (stuck || machine.verdict() == Some(Verdict::IgnitedButNotJoined)) && life.pass.began < overdue_from;
        // Such a verdict rests on the cohort, whose census may be 5 seconds old, or on neighbours that were tried up to
        // 10 seconds before.
        let follows_cohort =
            !matches!(machine.verdict(), Some(Verdict::EvidenceUnavailable | Verdict::ReplacementHeld))
                || life.pass.began > (self.last_stored + secs(5)).max(self.plan.storm + secs(10));
        let confirmed =
            machine.metadata.annotations.get(annotation::RECORD).is_some_and(|it| it.contains(r#""applied""#));
        let untagged = life.kind == Kind::Tagged && !vsi.is_starting() && !(vsi.tagged && confirmed);
        let rules = [
            (shows_it, "a Machine does not show its VSI as it is"),
            (completed || state.address.is_none(), "a replacement is not completed"),
            (!blocked_by_old_node, "a predecessor's Node blocks the successor"),
            (!untagged && status.condition(condition::TAGS_APPLIED).is_none(), "the tags are not applied"),
            (self.verdict_fits(m, v, machine), "the verdict does not fit the guest"),
            (!is_watched || self.shows_console(m, v, machine), "a stuck Machine does not show what its console does"),
            (!is_watched || self.shows_probe(m, v), "a stuck Machine does not show what its ports do"),
            (!is_early, "no pass follows the deadline"),
            (follows_cohort, "no pass follows a change in the cohort"),
            // Only then has a pass seen all that there is to see.
            (life.pass.effects == 0 && !life.pass.running, "the passes go on writing"),
            (life.pass.began > self.last_change(m), "no pass follows a change"),
        ];
        let upkeep = || {
            self.unrestarted(v, machine)
                .or_else(|| self.misreported(m, v, machine))
                .or_else(|| self.unpooled(m, Some(v), machine))
        };
        rules.into_iter().find_map(|(holds, why)| (!holds).then_some(why)).or_else(upkeep)
    }

    fn shows_console(&self, m: usize, v: usize, machine: &Machine) -> bool {
        let note = self.lives[m].record.console.as_ref();
        let shown = self.lives[m].record.diagnosis().map(|diagnosis| diagnosis.cause);
        match self.retries(v).filter(|_| !self.plan.console_forbidden) {
            _ if console_is_off(machine) => true,
            Some(Output::WrongCa) => shown == Some(Cause::TlsUnknownAuthority),
            Some(_) => shown == Some(Cause::Timeout),
            None => note.is_some(),
        }
    }

    fn shows_probe(&self, m: usize, v: usize) -> bool {
        let shown = self.lives[m].record.probe.0.iter().map(|port| port.answer);
        !self.plan.probes || shown.eq([SSHD, KUBELET].map(|port| self.answer(v, port)))
    }

    pub fn is_held_for_lasting_cause(&self, m: usize) -> bool {
        let verdict = self.lives[m].stored().and_then(|machine| machine.verdict());
        verdict == Some(Verdict::ReplacementHeld) && self.lives[m].held_for_lasting_cause
    }

    /// Whether a Machine of its cohort shows a join from after the VSI's deadline.
    fn cohort_has_joined_since(&self, m: usize, v: usize) -> bool {
        let is_other = |m: usize| self.lives[m].kind == Kind::OtherCohort;
        let deadline =
            self.vsis[v].state().map(|it| self.lives[m].record.boot_began(it.created_at) + self.plan.deadline);
        let siblings = (0..self.lives.len()).filter(|it| is_other(*it) == is_other(m) && self.lives[*it].is_wanted());
        siblings.map(|it| self.lives[it].record.joined_at).any(|joined| joined > deadline)
    }

    /// Neither the guest nor a neighbour that has joined can be reached, in the way that a join is found.
    fn is_out_of_reach(&self, v: usize) -> bool {
        let is_reached = |v: usize| self.is_reachable(v) && (self.plan.probes || self.plan.joining == Joining::Probe);
        let is_witness = |other: usize| {
            let (own, vsi) = (&self.vsis[v], &self.vsis[other]);
            // A failed Machine no longer follows its VSI, and an invalid spec names no subnet.
            let is_known =
                |life: &Life| life.kind != Kind::InvalidSpec && life.stored().is_some_and(|it| !it.has_failed());
            let owner = vsi.owner.map(|m| &self.lives[m]).filter(|life| life.is_wanted() && is_known(life));
            let has_joined = owner.is_some_and(|life| life.record.joined_at.is_some());
            has_joined && vsi.is_recorded() && vsi.subnet == own.subnet && !vsi.misfiled && !own.misfiled
        };
        let has_run = self.vsis[v].looks_as_if_it_ran();
        self.is_polled() && has_run && !(0..self.vsis.len()).any(|it| (it == v || is_witness(it)) && is_reached(it))
    }

    fn last_change(&self, m: usize) -> Moment {
        let is_pooled = self.plan.upkeep.pools && self.lives[m].stored().is_some_and(|it| !places(it).is_empty());
        let own = self.vsis.iter().filter(|vsi| vsi.owner == Some(m));
        own.filter_map(|vsi| Some(vsi.history.last()?.0.max(vsi.guest_changed).max(vsi.told.news_at)))
            .chain(self.balancers.iter().map(|balancer| balancer.changed).filter(|_| is_pooled))
            .max()
            .unwrap_or_default()
    }

    fn verdict_fits(&self, m: usize, v: usize, machine: &Machine) -> bool {
        let (life, vsi) = (&self.lives[m], &self.vsis[v]);
        let has_node = self.node_of(m).is_some_and(|node| node.vsi == Some(v));
        let own = || self.vsis.iter().filter(|vsi| vsi.owner == Some(m));
        let (must_join, may_join) = match self.plan.joining {
            Joining::NodeLink => (has_node && vsi.guest == Guest::Joins, own().any(|vsi| vsi.registered)),
            // The twin that one of the limits leaves has the same name, and so has its Node.
            Joining::NodeAppears => {
                (has_node, vsi.registered || own().any(|twin| twin.beyond_reach.is_some() && twin.registered))
            }
            Joining::Probe => (self.passes_boot_check(v), vsi.ignited),
            Joining::SignOfBoot => (vsi.shown && !vsi.got_no_config, vsi.told.any_sign),
            _ => (vsi.is(InstanceStatus::Running), vsi.looks_as_if_it_ran()),
        };
        let lifeless = !vsi.shown && !has_node;
        // Without its record, a VSI that a slow clock has stamped looks older than its Machine.
        let adopted = vsi.preexisting || vsi.inherited || (life.had_mishap && self.plan.skew < 0);
        // After a retry the status shows no replacement, so an older record takes its VSI's successor for a namesake.
        let adopted = adopted || (vsi.retried && life.record.vsi.as_ref().is_some_and(|it| it.adopted));
        let is_retried = retry_names(machine, &vsi.id);
        match machine.verdict() {
            Some(Verdict::Joined) => may_join && machine.status.phase == Some(Phase::Running),
            _ if must_join => false,
            Some(
                Verdict::NodeNotLinked
                | Verdict::AwaitingCertificateApproval
                | Verdict::NodeNameMismatch
                | Verdict::IgnitedButNotJoined,
            ) => own().any(|vsi| vsi.ignited || vsi.told.any_sign),
            Some(Verdict::ReplacementExhausted) => {
                lifeless && self.has_successor(m) && !is_retried && (adopted || !self.plan.fail_when_exhausted)
            }
            Some(Verdict::ReplacementHeld) => {
                // What user data the VSI was given goes with the record.
                let is_mended = self.is_mended(v) && !life.had_mishap;
                let is_released = is_mended || is_retried || self.cohort_has_joined_since(m, v);
                lifeless && life.held_for_lasting_cause && has_lasting_cause(&life.record) && !is_released
            }
            Some(Verdict::EvidenceUnavailable) => {
                let is_audible = !self.plan.console_forbidden && !console_is_off(machine) && self.retries(v).is_some();
                lifeless && !is_audible && self.is_out_of_reach(v)
            }
            Some(Verdict::ReplacementDisabled) => {
                let is_set = matches!(life.kind, Kind::ControlPlane | Kind::ReplacementDisabled);
                lifeless && (adopted || is_set || has_invalid_setting(machine))
            }
            // A person has stopped it, or a limit has.
            Some(Verdict::WaitingForCapacity) => vsi.has_lacked_room() && !vsi.is(InstanceStatus::Running),
            Some(Verdict::ApprovalWindowClosed) => lifeless && self.now() + self.plan.deadline > secs(2 * 3600),
            _ => false,
        }
    }

    pub fn count_ending(&mut self, m: usize) {
        let life = &self.lives[m];
        let Some(verdict) = life.stored().and_then(|machine| machine.verdict()) else { return };
        let no_sign_left = !self.signs.iter().any(|sign| sign.machine == m && sign.exists());
        self.count(match (verdict, self.plan.joining) {
            (Verdict::Joined, Joining::NodeLink) => Seen::JoinedByNodeLink,
            (Verdict::Joined, Joining::NodeAppears) => Seen::JoinedByNodeAppearing,
            (Verdict::Joined, Joining::Probe) => Seen::JoinedByBootCheck,
            (Verdict::Joined, Joining::SignOfBoot) => Seen::JoinedBySignOfBoot,
            (Verdict::Joined, _) => Seen::JoinedUnwatched,
            (Verdict::ReplacementExhausted, _) => Seen::Exhausted,
            (Verdict::ReplacementDisabled, _) if life.kind == Kind::ControlPlane => Seen::KeptControlPlane,
            (Verdict::IgnitedButNotJoined, _) => Seen::KeptAsIgnited,
            (Verdict::ReplacementHeld, _) => Seen::HeldForLastingCause,
            (Verdict::EvidenceUnavailable, _) => Seen::KeptOutOfReach,
            (Verdict::NodeNotLinked | Verdict::AwaitingCertificateApproval, _) if no_sign_left => {
                Seen::KeptOnVanishedSign
            }
            _ => return,
        });
    }
}
