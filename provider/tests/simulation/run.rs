//! One run: a storm, a calm in which the fleet must settle, a pass that must do nothing, and the deletion of it all.

use std::fmt::Write as _;

use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::names::provider_condition::COMPLETED;
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, Phase, ProviderId, Verdict};
use tokio::time::sleep;

use crate::cloud::INJECTED;
use crate::fleet::Guest;
use crate::plan::Plan;
use crate::promises::GOES_ON_WITHIN;
use crate::reach::Seen;
use crate::store::{Kind, replacement_stage};
use crate::world::{WORLD, World, secs, world};

/// Long enough for every Machine of a cohort to get its trial, one deadline after another.
const PATIENCE: u64 = 4 * 3600;
const TRACE_LINES: usize = 40;

/// Runs a plan. A broken promise runs it again, to say what led there.
pub fn check(plan: &Plan) -> Result<World, String> {
    let world = run(plan, false);
    let Some(promise) = &world.broken else { return Ok(world) };
    let again = run(plan, true);
    assert_eq!(again.broken, world.broken, "the run does not replay: {plan:?}");
    let about_culprit = |(machine, _): &&(Option<usize>, String)| machine.is_none() || *machine == again.culprit;
    let lines: Vec<_> = again.trace.iter().flatten().filter(about_culprit).collect();
    let mut report = format!("{promise}\n{plan:?}\n");
    lines
        .iter()
        .skip(lines.len().saturating_sub(TRACE_LINES))
        .for_each(|(_, line)| writeln!(report, "{line}").unwrap());
    Err(report)
}

pub fn run(plan: &Plan, traced: bool) -> World {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        WORLD.set(Some(World::new(plan.clone(), traced)));
        story(plan).await;
        world(World::depose);
    });
    drop(runtime);
    WORLD.take().unwrap()
}

async fn story(plan: &Plan) {
    world(World::set_the_stage);
    world(World::elect);
    if plan.script.is_none() {
        sleep(plan.storm).await;
        calm().await;
    }
    settle().await;

    one_more_pass(World::fill_caches).await;
    if plan.script.is_some() {
        return world(|w| w.count_ending(0));
    }
    one_more_pass(|w| {
        w.depose();
        w.elect();
    })
    .await;

    world(|w| (0..w.lives.len()).for_each(|m| w.count_ending(m)));
    world(|w| (0..w.lives.len()).for_each(|m| w.delete_machine(m)));
    settle().await;
}

/// Ends the storm. Half a minute later, no Machine may still wait for something that the storm did.
async fn calm() {
    world(World::end_the_storm);
    let waiting: Vec<usize> = world(|w| (0..w.lives.len()).filter(|m| w.blames_the_storm(*m)).collect());
    world(|w| w.punctual = !waiting.is_empty());
    sleep(GOES_ON_WITHIN).await;
    world(|w| {
        w.punctual = false;
        for m in waiting {
            w.count(Seen::WentOnAfterCause);
            w.require(
                !w.blames_the_storm(m),
                m,
                "6 never stuck: a Machine still waits 30 seconds after the cause has gone",
            );
        }
    });
}

async fn settle() {
    let unsettled = |w: &World| (0..w.lives.len()).find_map(|m| Some((m, w.unsettled(m)?)));
    for _ in 0..PATIENCE / 10 {
        sleep(secs(10)).await;
        if world(|w| w.broken.is_some() || (w.scheduled == 0 && unsettled(w).is_none())) {
            return;
        }
    }
    world(|w| {
        let (m, why) = unsettled(w).unwrap_or((0, "the world keeps moving"));
        w.require(false, m, &format!("convergence: {why}"));
    });
}

async fn one_more_pass(cause: impl FnOnce(&mut World)) {
    let before: Vec<_> = world(|w| w.lives.iter().map(|life| (life.passes, life.stored().cloned())).collect());
    world(cause);
    sleep(secs(1)).await;
    world(|w| {
        for (m, (passes, machine)) in before.into_iter().enumerate().filter(|(_, (_, machine))| machine.is_some()) {
            let life = &w.lives[m];
            let quiet = life.passes > passes && life.pass.effects == 0 && life.stored() == machine.as_ref();
            w.require(quiet, m, "7 quiet: one more pass over a settled Machine wrote something");
        }
    });
}

impl World {
    fn blames_the_storm(&self, m: usize) -> bool {
        let Some(machine) = self.lives[m].stored() else { return false };
        // Why a console sample was not kept is history, and nothing that is waited for.
        let history = self.lives[m].record.console.as_ref().map_or("", |note| &note.summary);
        // A deletion goes on showing its last failure after it has been accepted.
        let going = self.lives[m].record.deletion.as_ref().is_some_and(|deletion| deletion.failure.is_some())
            && self
                .live_vsis(m)
                .iter()
                .all(|v| !self.vsis[*v].is_recorded() || self.vsis[*v].has_been(InstanceStatus::Deleting));
        !going
            && machine.status.phase != Some(Phase::Failed)
            && machine.waiting_for().is_some_and(|text| text.replace(history, "").contains(INJECTED))
    }

    /// How a Machine differs from what the truth calls for.
    fn unsettled(&self, m: usize) -> Option<&'static str> {
        let life = &self.lives[m];
        let Some(machine) = life.stored() else { return life.versions.is_empty().then_some("it was never created") };
        if machine.is_deleting() {
            return Some("a deleted Machine is not released");
        }
        if machine.status.phase == Some(Phase::Failed) {
            return None;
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
        let completed = replacement_stage(machine) == self.has_successor(m).then_some(COMPLETED);
        let blocked_by_old_node = self.wants_to_register(v)
            && self.node_of(m).is_some_and(|node| {
                node.vsi.is_some_and(|old| self.vsis[old].is_recorded() && !self.vsis[old].forgotten)
            });
        let stuck = !vsi.shown && machine.verdict() != Some(Verdict::Joined);
        // A sample that has begun is still to be noted, even if the VSI has stopped since.
        let audible = state.status == InstanceStatus::Running || vsi.console_opened_by == Some(self.term);
        let unsampled = stuck && audible && life.record.console.is_none();
        let confirmed = machine.metadata.annotations[annotation::RECORD].contains(r#""applied""#);
        let untagged =
            life.kind == Kind::Tagged && state.status != InstanceStatus::Pending && !(vsi.tagged && confirmed);
        let rules = [
            (shows_it, "a Machine does not show its VSI as it is"),
            (completed || state.address.is_none(), "a replacement is not completed"),
            (!blocked_by_old_node, "a predecessor's Node blocks the successor"),
            (!untagged && status.condition(condition::TAGS_APPLIED).is_none(), "the tags are not applied"),
            (self.verdict_fits(m, v, machine), "the verdict does not fit the guest"),
            (!unsampled, "the console of a stuck VSI was not sampled"),
            // Only then has a pass seen all that there is to see.
            (life.pass.effects == 0 && !life.pass.running, "the passes go on writing"),
            (life.pass.began > self.last_change(m), "no pass follows a change"),
        ];
        rules.into_iter().find_map(|(holds, why)| (!holds).then_some(why))
    }

    fn last_change(&self, m: usize) -> crate::world::Moment {
        let own = self.vsis.iter().filter(|vsi| vsi.owner == Some(m));
        own.filter_map(|vsi| Some(vsi.history.last()?.0)).max().unwrap_or_default()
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
            Joining::Probe => (self.answers_probe(v), vsi.ignited),
            _ => (vsi.is(InstanceStatus::Running), vsi.has_been(InstanceStatus::Running)),
        };
        let lifeless = !vsi.shown && !has_node;
        // Without its record, a VSI that a slow clock has stamped looks older than its Machine.
        let adopted = vsi.preexisting || vsi.inherited || (life.had_mishap && self.plan.skew < 0);
        match machine.verdict() {
            Some(Verdict::Joined) => may_join && machine.status.phase == Some(Phase::Running),
            _ if must_join => false,
            Some(
                Verdict::NodeNotLinked
                | Verdict::AwaitingCertificateApproval
                | Verdict::NodeNameMismatch
                | Verdict::IgnitedButNotJoined,
            ) => own().any(|vsi| vsi.ignited),
            Some(Verdict::ReplacementExhausted) => {
                lifeless && self.has_successor(m) && (adopted || !self.plan.fail_when_exhausted)
            }
            Some(Verdict::ReplacementDisabled) => {
                lifeless && (adopted || matches!(life.kind, Kind::ControlPlane | Kind::ReplacementDisabled))
            }
            Some(Verdict::ApprovalWindowClosed) => lifeless && self.now() + self.plan.deadline > secs(2 * 3600),
            _ => false,
        }
    }

    fn count_ending(&mut self, m: usize) {
        let life = &self.lives[m];
        let Some(verdict) = life.stored().and_then(|machine| machine.verdict()) else { return };
        let no_sign_left = !self.signs.iter().any(|sign| sign.machine == m && sign.exists());
        self.count(match (verdict, self.plan.joining) {
            (Verdict::Joined, Joining::NodeLink) => Seen::JoinedByNodeLink,
            (Verdict::Joined, Joining::NodeAppears) => Seen::JoinedByNodeAppearing,
            (Verdict::Joined, Joining::Probe) => Seen::JoinedByProbe,
            (Verdict::Joined, _) => Seen::JoinedUnwatched,
            (Verdict::ReplacementExhausted, _) => Seen::Exhausted,
            (Verdict::ReplacementDisabled, _) if life.kind == Kind::ControlPlane => Seen::KeptControlPlane,
            (Verdict::IgnitedButNotJoined, _) => Seen::KeptByConsole,
            (Verdict::NodeNotLinked | Verdict::AwaitingCertificateApproval, _) if no_sign_left => {
                Seen::KeptOnVanishedSign
            }
            _ => return,
        });
    }
}
