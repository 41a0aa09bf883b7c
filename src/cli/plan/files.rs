//! What `vsictl reconcile` would do: its own checks and its own plan, and then a preview of each Machine.

use chrono::Utc;
use ibmcloud_provider::lifecycle::Options;

use super::step::{Step, Verb, sentence};
use super::{Args, Report};
use crate::cli::inspect::{Inspector, ReadOnlyConnector, ReadOnlyHost};
use crate::cli::output;
use crate::cli::reconcile::watch_note;
use crate::manifests::{Kind, api_key_from_environment};
use crate::standalone::{self, Action, BootWatch, Change, Fault, Fleet, Guard, Permits, Rehearsal, Scope, State};

pub(super) async fn plan(args: &Args) -> anyhow::Result<Report> {
    let manifests = args.target.manifests()?;
    manifests.warnings.iter().for_each(output::remark);
    let mut report = Report::default();
    let fleet = read_fleet(args, &mut report.notes)?;
    let watch = match BootWatch::choose(args.boot_check.clone(), args.settings.given(), &fleet) {
        Ok(watch) => watch,
        Err(error) => return Ok(Report { stops: vec![format!("{error:#}")], ..report }),
    };
    let guests = args.target.guests(&watch.check)?;

    // These come first, as one of them is that the key would go to other endpoints.
    let permits = Permits { prune: args.prune, adopt: args.adopt, accept_endpoints: args.accept_endpoints };
    report.stops = standalone::objections(&manifests, &fleet, permits);
    report.stops.extend(guests.objection(&fleet, permits));
    report.stops.extend(guests.check().await.err().map(|error| format!("{error:#}")));
    if !report.stops.is_empty() {
        return Ok(report);
    }

    let (connector, api_key) = (ReadOnlyConnector::new()?, api_key_from_environment());
    let guard = Guard { connector: &connector, manifests: &manifests, api_key: api_key.as_ref() };
    let mut found = guard.accounts(&fleet).await;
    let mut additions = standalone::plan(&manifests, &fleet, args.prune).changes;
    additions.retain(|change| !change.action.deletes());
    guard.clear(&fleet, &additions, args.adopt, Scope::AllSets, &mut found).await;
    let refuses = !found.objections.is_empty();
    report.stops = found.objections;
    report.stops.extend(found.troubles.iter().map(|trouble| format!("{}: {}", trouble.task, trouble.error)));
    if refuses {
        return Ok(report);
    }

    let planned = standalone::plan_displacing(&manifests, &fleet, args.prune, &found.displaced);
    let (additions, deletions): (Vec<_>, Vec<_>) = planned.changes.into_iter().partition(|it| !it.action.deletes());
    let changes = [standalone::permitted(additions, &found.cleared), deletions, planned.deferred].concat();
    report.steps.extend(changes.iter().filter_map(step_of_set));
    report.notes.extend(planned.notes);
    let displaced = changes.iter().filter(|change| matches!(change.action, Action::Displace));
    report.notes.extend(displaced.map(|change| format!("{} is forgotten: {}", change.subject, change.why)));
    report.notes.extend(watch_note(&watch, args.boot_check.is_some(), &args.settings.given()));

    let Rehearsal { mut fleet, touched } = Rehearsal::of(&fleet, &changes, &found.cleared, Utc::now());
    fleet.endpoints = Some(manifests.endpoints.clone());
    let machines = fleet.machines.clone();
    let mut options = Options::new(watch.check.joining());
    options.settings = watch.settings()?;
    let inspector = Inspector::new(ReadOnlyHost::of_fleet(fleet, manifests, guests), connector, options);
    let looks = inspector.look_at_all(machines.values().cloned()).await;
    for ((key, machine), look) in machines.iter().zip(&looks) {
        let touch = touched.get(key);
        let step = Step::of(machine, look, touch.map(|touch| touch.why.as_str()));
        report.add(step.map(|step| Step { count: touch.map_or(1, |touch| touch.count), ..step }));
    }
    let deletes = report.steps.iter().any(|step| step.action == Verb::Delete && step.kind == "Machine");
    if deletes && !args.target.cluster.is_given() {
        report.notes.push("nothing is drained: without --kubeconfig, a VSI is deleted with whatever runs on it".into());
    }
    Ok(report)
}

fn read_fleet(args: &Args, notes: &mut Vec<String>) -> anyhow::Result<Fleet> {
    let dir = &args.target.state.dir;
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
    Some(Step::new(verb, subject.clone(), sentence(why)))
}
