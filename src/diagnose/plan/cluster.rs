//! What the controller would do to a live cluster's Machines, and what would weaken its boot watch there.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context as _;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::{Machine, MachineSet, Settings};
use ibmcloud_provider::stamp;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, PolicyRule, Subject};

use super::notes;
use super::report::{Report, Weakness};
use super::step::{Step, Verb};
use crate::controller::autoscaler::{Autoscaler, Exposure};
use crate::controller::health_check;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::go::{self, Forecast};
use crate::diagnose::other_platform;
use crate::diagnose::source::{ClusterSource, Source as _};
use crate::diagnose::stored_machine::{Manager, unreadable_message};
use crate::standalone;

const ACCOUNT: &str = "machine-api-controllers";

pub(super) async fn plan(source: &ClusterSource, settings: Settings) -> anyhow::Result<Report> {
    let listed = source.machines().await?;
    let mut inspector = source.inspector(settings.clone())?;
    inspector.host.objects.check().await.context("cannot use the cluster")?;
    let (leader, sees_requests) = (source.leader().await, controller_sees_requests(source).await);
    inspector.host.hides_requests = sees_requests == Ok(false);

    let mut report = Report::default();
    let mut machines = BTreeMap::new();
    for machine in &listed {
        let key = machine.known().key();
        match machine.unreadable() {
            None if other_platform::owns(machine.known()) => {
                let guest = other_platform::guest(&inspector, machine.known()).await;
                let finding = other_platform::Finding::judge(&inspector, machine.known(), &guest);
                report.add(Step::of_other_platform(key, &finding));
            }
            None => drop(machines.insert(key, machine.known().clone())),
            Some(cause) => {
                report.add(Some(Step::new(Verb::Unknown, standalone::Subject::machine(key), unreadable_message(cause))))
            }
        }
    }
    let assessments = inspector.assess_all(machines.values().cloned()).await;
    for (machine, assessment) in machines.values().zip(&assessments) {
        let mut step = Step::of(machine, assessment, None, Manager::Controller);
        if let Some(step) = step.as_mut().filter(|_| go::is_in_charge(machine, leader.as_ref())) {
            step.go_provider =
                Some(Forecast::of(&inspector.host, machine, assessment.instance.as_ref()).await.to_string());
        }
        report.add(step);
    }

    if let Some(machine) = machines.values().next().filter(|_| source.is_live() && !inspector.host.hides_requests)
        && inspector.guest_evidence(machine, None).await.is_ok_and(|seen| seen.requests_forbidden)
    {
        report.notes.push("this user may not list CSRs, so it cannot tell that a machine waits for approval".into());
    }
    report.notes.extend(assessments.iter().any(rests_on_silence).then(|| {
        "a guest that would be replaced was silent to this host's probe; the controller probes from within the \
         cluster, and keeps one that answers"
            .into()
    }));
    report.notes.extend((!source.is_live()).then(|| {
        "this is as of the time of gathering, with each VSI as its Machine last showed it, and without a probe".into()
    }));
    report.notes.extend(listed.is_empty().then(|| format!("there are no Machines in {}", source.namespace)));
    if machines.is_empty() && listed.iter().any(|machine| other_platform::owns(machine.known())) {
        report.notes.push("the Machines are of another platform, and this provider would not manage them".into());
        return Ok(report);
    }
    report.weaknesses.extend(csr_access(sees_requests));
    report.weaknesses.extend(console_role(source, machines.values()).await);
    report.weaknesses.extend(switched_off(&settings));
    let sets = source.machine_sets().await;
    let under_go: Vec<_> =
        machines.values().map(|it| &**it).filter(|it| go::is_in_charge(it, leader.as_ref())).collect();
    if !under_go.is_empty() || leader.is_some_and(|leader| !leader.is_ours) {
        report.notes.extend(notes::ignored_by_go(sets.as_deref().unwrap_or_default(), &under_go));
    }
    report.notes.extend(notes::in_use(machines.values().zip(&assessments)));
    match sets {
        Ok(sets) => {
            report.weaknesses.extend(health_checks(source, &sets, &settings).await);
            report.weaknesses.extend(autoscaler(source, &sets, &settings).await);
        }
        Err(error) => report.weaknesses.extend([
            not_found_out("health-check", "a MachineHealthCheck", &error),
            not_found_out("autoscaler", "the autoscaler", &error),
        ]),
    }
    Ok(report)
}

fn rests_on_silence(assessment: &Assessment) -> bool {
    let probe = assessment.machine.record().unwrap_or_default().probe;
    assessment.is_replacing() && !probe.0.is_empty() && !probe.shows_reach()
}

fn switched_off(settings: &Settings) -> Option<Weakness> {
    let message = "With `probe-ports: none`, a guest that has booted and cannot register is replaced, unless its \
                   console or a CSR shows the boot.";
    settings.probe_ports.is_empty().then(|| Weakness { topic: "probe", confirmed: true, message: message.into() })
}

/// Reads the roles, because asking the API server for an access review is a write to it, and needs a right of its own.
async fn controller_sees_requests(source: &ClusterSource) -> Result<bool, HostError> {
    let (bindings, roles) = source.reads.roles().await?;
    let binds = |binding: &&ClusterRoleBinding| {
        binding.subjects.iter().flatten().any(|subject| is_controller(subject, &source.namespace))
    };
    let bound: Vec<&String> = bindings.iter().filter(binds).map(|binding| &binding.role_ref.name).collect();
    let held = roles.iter().filter(|role| role.metadata.name.as_ref().is_some_and(|name| bound.contains(&name)));
    let rules: Vec<&PolicyRule> = held.flat_map(|role| role.rules.iter().flatten()).collect();
    Ok(["list", "watch"].iter().all(|verb| rules.iter().any(|rule| allows_on_requests(rule, verb))))
}

fn is_controller(subject: &Subject, namespace: &str) -> bool {
    let name = subject.name.as_str();
    match subject.kind.as_str() {
        "ServiceAccount" => name == ACCOUNT && subject.namespace.as_deref() == Some(namespace),
        "User" => name == format!("system:serviceaccount:{namespace}:{ACCOUNT}"),
        _ => ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")]
            .contains(&name),
    }
}

fn allows_on_requests(rule: &PolicyRule, verb: &str) -> bool {
    let has = |values: &[String], wanted: &str| values.iter().any(|value| value == wanted || value == "*");
    has(&rule.verbs, verb)
        && has(rule.api_groups.as_deref().unwrap_or_default(), "certificates.k8s.io")
        && has(rule.resources.as_deref().unwrap_or_default(), "certificatesigningrequests")
        && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
}

fn csr_access(granted: Result<bool, HostError>) -> Option<Weakness> {
    let message = match &granted {
        Ok(true) => return None,
        Ok(false) => format!(
            "No ClusterRoleBinding lets the service account {ACCOUNT} list and watch CSRs, so it cannot tell that a \
             machine only waits for approval, and keeps one only if the probe or the console shows its boot. This \
             plan ignores CSRs as the controller would. `oc apply -k deploy/csr-reader` grants the access."
        ),
        Err(error) => format!("Whether the service account {ACCOUNT} may read CSRs: {error}."),
    };
    Some(Weakness { topic: "csr-access", confirmed: granted.is_ok(), message })
}

/// Goes by the controller's last attempt, because opening a console to find out can lock a person out of it.
async fn console_role(source: &ClusterSource, machines: impl Iterator<Item = &Arc<Machine>>) -> Option<Weakness> {
    const LOSS: &str =
        "Without it, no cause is named, and the one replacement is spent even where a new VSI cannot help.";
    let kept = source.reads.evidence(&source.namespace).await.unwrap_or_default();
    let refused = kept.iter().filter(|kept| kept.console_was_denied()).map(|kept| kept.taken_at).max();
    // A healthy boot leaves no evidence, only a note in the record.
    let notes = machines.filter_map(|machine| machine.record().ok()?.console).filter(|note| note.diagnosis.is_some());
    let logs = kept.iter().filter(|kept| !kept.console.is_empty()).map(|kept| kept.taken_at);
    let heard = notes.map(|note| note.at).chain(logs).max();
    let message = match refused {
        _ if heard.is_some() && heard >= refused => return None,
        Some(at) => format!(
            "The controller's API key was refused a serial console at {}, as it lacks the Console Administrator role.",
            stamp(at)
        ),
        None => "Whether the API key has the Console Administrator role, which the stock one lacks: no console was \
                 opened to try."
            .into(),
    };
    Some(Weakness { topic: "console-role", confirmed: refused.is_some(), message: format!("{message} {LOSS}") })
}

async fn health_checks(source: &ClusterSource, sets: &[Arc<MachineSet>], settings: &Settings) -> Vec<Weakness> {
    let checks = match source.reads.health_checks(&source.namespace).await {
        Ok(checks) => checks,
        Err(error) => return vec![not_found_out("health-check", "a MachineHealthCheck", &error)],
    };
    let weakness = |set: &Arc<MachineSet>| {
        let message = format!("machineset/{}: {}", set.metadata.name, health_check::warning(set, &checks, settings)?);
        Some(Weakness { topic: "health-check", confirmed: true, message })
    };
    sets.iter().filter_map(weakness).collect()
}

async fn autoscaler(source: &ClusterSource, sets: &[Arc<MachineSet>], settings: &Settings) -> Vec<Weakness> {
    let exposed: Vec<_> = sets.iter().filter_map(|set| Some((set, Exposure::of(set, settings)?))).collect();
    if exposed.is_empty() {
        return Vec::new();
    }
    let autoscaler = source.reads.autoscaler().await;
    let weakness = |(set, exposure): (&Arc<MachineSet>, Exposure)| {
        let message = format!("machineset/{}: {}", set.metadata.name, exposure.warning(autoscaler)?);
        Some(Weakness { topic: "autoscaler", confirmed: autoscaler != Autoscaler::Unreadable, message })
    };
    exposed.into_iter().filter_map(weakness).collect()
}

fn not_found_out(topic: &'static str, who: &str, error: &HostError) -> Weakness {
    Weakness { topic, confirmed: false, message: format!("Whether {who} acts before the boot watch: {error}.") }
}
