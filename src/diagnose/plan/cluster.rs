//! What the controller would do to a live cluster's Machines, and what would weaken its boot watch there.

use std::collections::BTreeMap;

use anyhow::Context as _;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::Settings;
use ibmcloud_provider::stamp;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};

use super::report::{Report, Weakness};
use super::step::{Step, Verb};
use crate::cluster::Collection;
use crate::controller::health_check::{self, HealthCheck};
use crate::diagnose::go::{self, Forecast};
use crate::diagnose::source::{ClusterSource, Source as _};
use crate::diagnose::stored_machine::unreadable_message;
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
            None => drop(machines.insert(key, machine.known().clone())),
            Some(cause) => {
                report.add(Some(Step::new(Verb::Unknown, standalone::Subject::machine(key), unreadable_message(cause))))
            }
        }
    }
    let assessments = inspector.assess_all(machines.values().cloned()).await;
    for (machine, assessment) in machines.values().zip(&assessments) {
        let mut step = Step::of(machine, assessment, None);
        if let Some(step) = step.as_mut().filter(|_| go::is_in_charge(machine, leader.as_ref())) {
            step.go_provider =
                Some(Forecast::of(&inspector.host, machine, assessment.instance.as_ref()).await.to_string());
        }
        report.add(step);
    }

    if let Some(machine) = machines.values().next().filter(|_| !inspector.host.hides_requests)
        && inspector.guest_evidence(machine, None).await.is_ok_and(|seen| seen.requests_forbidden)
    {
        report.notes.push("this user may not list CSRs, so a machine that waits for approval looks stuck here".into());
    }
    report.notes.extend(listed.is_empty().then(|| format!("there are no Machines in {}", source.namespace)));
    report.weaknesses.extend(csr_access(sees_requests));
    report.weaknesses.extend(console_role(source).await);
    report.weaknesses.extend(health_checks(source, &settings).await);
    Ok(report)
}

/// Reads the roles, because asking the API server for an access review is a write to it, and needs a right of its own.
async fn controller_sees_requests(source: &ClusterSource) -> Result<bool, HostError> {
    let all = |plural| Collection::new("rbac.authorization.k8s.io/v1", plural, None);
    let bindings: Vec<ClusterRoleBinding> = source.list(&all("clusterrolebindings"), "ClusterRoleBindings").await?;
    let roles: Vec<ClusterRole> = source.list(&all("clusterroles"), "ClusterRoles").await?;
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
            "No ClusterRoleBinding lets the service account {ACCOUNT} list and watch CSRs, so a machine that only \
             waits for approval looks stuck and is replaced. This plan ignores CSRs as the controller would. \
             `oc apply -k deploy/csr-reader` grants the access."
        ),
        Err(error) => format!("Whether the service account {ACCOUNT} may read CSRs: {error}."),
    };
    Some(Weakness { topic: "csr-access", confirmed: granted.is_ok(), message })
}

/// Goes by the controller's last attempt, because opening a console to find out can lock a person out of it.
async fn console_role(source: &ClusterSource) -> Option<Weakness> {
    let kept = source.evidence().await.unwrap_or_default();
    let last = kept.iter().rfind(|kept| !kept.console.is_empty() || kept.console_was_denied());
    let message = match last {
        Some(sample) if !sample.console.is_empty() => return None,
        Some(refusal) => format!(
            "The controller's API key was refused a serial console at {}, as it lacks the Console Administrator role. \
             Without it, a machine that has ignited and cannot register looks stuck, and no console is kept.",
            stamp(refusal.taken_at)
        ),
        None => "Whether the API key has the Console Administrator role, which the stock one lacks: no console was \
                 opened to try. Without it, a machine that has ignited and cannot register looks stuck."
            .into(),
    };
    Some(Weakness { topic: "console-role", confirmed: last.is_some(), message })
}

async fn health_checks(source: &ClusterSource, settings: &Settings) -> Vec<Weakness> {
    let weakness = |confirmed, message| Weakness { topic: "health-check", confirmed, message };
    let read = tokio::try_join!(source.machine_sets(), source.list_machine_api::<HealthCheck>("machinehealthchecks"));
    match read {
        Ok((sets, checks)) => (sets.iter())
            .filter_map(|set| Some((&set.metadata.name, health_check::warning(set, &checks, settings)?)))
            .map(|(name, warning)| weakness(true, format!("machineset/{name}: {warning}")))
            .collect(),
        Err(error) => vec![weakness(false, format!("Whether a MachineHealthCheck acts before the deadline: {error}."))],
    }
}
