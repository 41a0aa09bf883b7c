//! What `vsictl reconcile` would do: its own checks and its own plan, and then a preview of each Machine.

use std::collections::BTreeMap;
use std::path::Path;

use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::lifecycle::Options;
use ibmcloud_provider::machine::{MachineSet, Settings};

use super::notes;
use super::report::{Report, Weakness};
use super::step::{Step, Verb};
use crate::controller::autoscaler::{Autoscaler, Exposure};
use crate::diagnose::host::ReadOnlyHost;
use crate::diagnose::inspector::{Inspector, vsi_id};
use crate::diagnose::source::{FleetObjects, Target};
use crate::diagnose::stored_machine::Manager;
use crate::manifests::{Kind, api_key_from_environment};
use crate::output;
use crate::standalone::{
    self, Action, BootWatch, Change, Fault, Fleet, Guard, Permits, ProjectedFleet, Scope, State, Terms,
};

pub(super) async fn plan(
    target: &Target,
    flags: &BTreeMap<String, String>,
    permits: Permits,
) -> anyhow::Result<Report> {
    let manifests = target.manifests()?;
    manifests.warnings.iter().for_each(output::remark);
    let mut report = Report::default();
    let mut fleet = read_fleet(&target.state_dir, &mut report.notes)?;
    fleet.take_user_data(&manifests);
    let watch = match BootWatch::choose(target.boot_check.clone(), flags.clone(), &fleet) {
        Ok(watch) => watch,
        Err(error) => return Ok(Report { stops: vec![format!("{error:#}")], ..report }),
    };
    let guests = target.guests(&watch.check)?;

    // These come first, as one of them is that the key would go to other endpoints.
    report.stops = standalone::preflight(&manifests, &fleet, permits);
    report.stops.extend(guests.cluster_mismatch(&fleet, permits));
    report.stops.extend(guests.check().await.err().map(|error| format!("{error:#}")));
    if !report.stops.is_empty() {
        return Ok(report);
    }

    let (connector, api_key) = (IbmCloud::new(target.clock.clone())?.read_only(), api_key_from_environment());
    let guard = Guard { connector: &connector, manifests: &manifests, api_key: api_key.as_ref() };
    let mut found = guard.accounts(&fleet).await;
    let terms = Terms { prune: permits.prune, ..Terms::new(watch.settings()?, target.clock.now()) };
    let mut additions = standalone::plan(&manifests, &fleet, &terms).changes;
    additions.retain(|change| !change.action.deletes());
    guard.clear(&fleet, &additions, permits.adopt, Scope::AllSets, &mut found).await;
    let refuses = !found.conflicts.is_empty();
    report.stops = found.conflicts;
    report.stops.extend(found.failed_checks.iter().map(ToString::to_string));
    if refuses {
        return Ok(report);
    }

    fleet.endpoints = Some(manifests.endpoints.clone());
    let mut options = Options::new(watch.check.joining());
    (options.settings, options.fingerprint_key) = (terms.settings.clone(), fleet.fingerprint_key.clone());
    let mut planned = standalone::plan_displacing(&manifests, &fleet, &terms, &found.displaced);
    if planned.changes.iter().any(|change| matches!(change.action, Action::Retire)) {
        // The loop chooses after a pass over each Machine, and a stored status may be from before a boot.
        let objects =
            FleetObjects { fleet: fleet.clone(), manifests: manifests.clone(), guests: target.guests(&watch.check)? };
        let seen = previewed(objects, options.clone(), target).await?;
        planned = standalone::plan_displacing(&manifests, &seen, &terms, &found.displaced);
    }
    let (additions, deletions): (Vec<_>, Vec<_>) = planned.changes.into_iter().partition(|it| !it.action.deletes());
    let changes = [standalone::permitted(additions, &found.cleared), deletions, planned.deferred].concat();
    report.steps.extend(changes.iter().filter_map(step_of_set));
    report.notes.extend(planned.notes.into_iter().chain(planned.warnings));
    let displaced = changes.iter().filter(|change| matches!(change.action, Action::Displace));
    report.notes.extend(displaced.map(|change| format!("{} is forgotten: {}", change.subject, change.why)));
    report.notes.extend(watch.note(target.boot_check.is_some(), flags));

    let ProjectedFleet { mut fleet, edits } = ProjectedFleet::of(&fleet, &changes, &found.cleared, target.clock.now());
    let machines = fleet.machines.clone();
    report.notes.extend(standalone::LocalUserData::find(&manifests, &fleet, &watch.check, &options.settings).notes());
    report.weaknesses.extend(manifests.sets.iter().filter_map(|set| autoscaler(set, &options.settings)));
    let host = ReadOnlyHost::new(FleetObjects { fleet: fleet.clone(), manifests, guests });
    let inspector = Inspector::new(host, connector, options, target.clock.clone());
    let assessments = inspector.assess_all(machines.values().cloned()).await;
    // Only the preview knows what a VSI that would be adopted was built from.
    fleet.machines.extend(assessments.iter().map(|it| (it.machine.key(), it.machine.clone().into())));
    let outdated = report.note_outdated(&fleet);
    for ((key, machine), assessment) in machines.iter().zip(&assessments) {
        let edit = edits.get(key);
        let step = Step::of(machine, assessment, edit.map(|edit| &edit.why), Manager::Standalone);
        if step.is_some() || !outdated.contains(key) {
            report.add(step.map(|step| Step { count: edit.map_or(1, |edit| edit.count), ..step }));
        }
    }
    report.notes.extend(notes::in_use(machines.values().zip(&assessments)));
    let deletes = report.steps.iter().any(|step| step.action == Verb::Delete && step.kind == Kind::Machine);
    if deletes && target.kubeconfig.is_none() && target.context.is_none() {
        report.notes.push("nothing is drained: without --kubeconfig, a VSI is deleted with whatever runs on it".into());
    }
    Ok(report)
}

/// The fleet as a pass over each Machine that has a VSI would leave it.
async fn previewed(objects: FleetObjects, options: Options, target: &Target) -> anyhow::Result<Fleet> {
    let (mut fleet, clock) = (objects.fleet.clone(), target.clock.clone());
    objects.guests.check().await?;
    let inspector = Inspector::new(ReadOnlyHost::new(objects), IbmCloud::new(clock.clone())?, options, clock);
    let assessments = inspector.assess_all(fleet.machines.values().filter(|it| vsi_id(it).is_some()).cloned()).await;
    fleet.machines.extend(assessments.iter().map(|it| (it.machine.key(), it.machine.clone().into())));
    Ok(fleet)
}

/// No autoscaler acts on a standalone fleet, but the same files may be meant for a cluster.
fn autoscaler(set: &MachineSet, settings: &Settings) -> Option<Weakness> {
    let warning = Exposure::of(set, settings)?.warning(Autoscaler::Unreadable)?;
    let message = format!("machineset/{}, if it is applied to a cluster: {warning}", set.metadata.name);
    Some(Weakness { topic: "autoscaler", confirmed: false, message })
}

fn read_fleet(dir: &Path, notes: &mut Vec<String>) -> anyhow::Result<Fleet> {
    match State::read_only(dir) {
        Err(error) if error.fault == Fault::Absent => {
            notes.push(format!("there is no state in {} yet, so this is a first run", dir.display()));
            Ok(Fleet::default())
        }
        state => {
            let state = state?;
            let running = "a `vsictl reconcile` is running on this state, and a second one would not start";
            notes.extend(state.has_loop().then(|| running.into()));
            Ok(state.fleet()?)
        }
    }
}

fn step_of_set(Change { subject, action, why }: &Change) -> Option<Step> {
    let verb = match action {
        Action::AddSet(_) => Verb::Create,
        Action::UpdateSet(_) => Verb::Update,
        Action::Grow(_) => Verb::Scale,
        Action::Prune if subject.kind == Kind::MachineSet => Verb::Delete,
        _ => return None,
    };
    Some(Step::new(verb, subject.clone(), why.sentence()))
}
