//! What an explanation rests on, and what it lacks.

use ibmcloud_provider::boot::Diagnosis;
use ibmcloud_provider::lifecycle::{Probe, probe_summary};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Record, ReplaceStage};
use ibmcloud_provider::stamp;

use super::live::Live;
use super::{timeline, upkeep};
use crate::diagnose::inspector::vsi_id;
use crate::diagnose::pools::{self, Place};
use crate::diagnose::stored_machine::{Manager, StoredMachine};
use crate::health;

pub(super) fn no_requests(is_gathered: bool) -> String {
    format!(
        "CSRs: {}.",
        if is_gathered { "the must-gather has none, or not all" } else { "this user may not list them" }
    )
}

/// The evidence that was seen, and the evidence that could not be had.
pub(super) fn list(
    stored: &StoredMachine,
    live: &Live,
    machine: &Machine,
    record: &Record,
    message: &str,
) -> (Vec<String>, Vec<String>) {
    let (mut seen, mut unseen) = (Vec::new(), [&live.gaps[..], &stored.gaps].concat());
    let (id, status) = (vsi_id(machine), &machine.status);
    seen.extend(id.as_ref().map(|id| match &live.vsi {
        Some(Some(vsi)) => {
            let address = vsi.address.map(|address| format!(" at {address}")).unwrap_or_default();
            let reasons: String = vsi.reasons.iter().map(|reason| format!(" IBM says {reason}.")).collect();
            format!("VSI {id} is {} now{address} ({} in {}).{reasons}", vsi.status, vsi.profile, vsi.zone)
        }
        Some(None) => format!("IBM Cloud answers now that it has no VSI {id}."),
        None => {
            let address = status.internal_ip().map(|address| format!(" at {address}")).unwrap_or_default();
            let state = status.provider_status.instance_state.as_deref().unwrap_or("of unknown status");
            format!("VSI {id} was last stored as {state}{address}.")
        }
    }));
    if machine.replace_stage() == ReplaceStage::Completed {
        seen.push("That VSI is already the Machine's one replacement.".into());
    }
    seen.extend(upkeep::facts(machine, stored.manager, live));
    seen.extend(pools::places(machine).iter().map(Place::sentence));
    seen.extend(
        record.boot.as_ref().map(|sign| format!("Sign of boot at {}: {}", stamp(sign.at), timeline::describe(sign))),
    );

    seen.extend((!record.probe.0.is_empty()).then(|| probe_summary(&record.probe)));
    let afresh = live.assessment.as_ref().and_then(|assessment| assessment.machine.record().ok());
    let afresh = afresh.map(|afresh| afresh.probe).filter(|probe| !probe.0.is_empty() && *probe != record.probe);
    seen.extend(afresh.map(|probe| format!("From this host, now: {}", probe_summary(&probe))));

    if let Some(guest) = live.guest.as_ref().filter(|_| id.is_some()) {
        seen.extend(guest.nodes.iter().map(|node| {
            let owner = node.provider_id.as_deref().unwrap_or("none");
            format!("Node {} exists since {}, with providerID {owner}.", node.name, stamp(node.created_at))
        }));
        let requests = guest.requests.last();
        let is_the_sign = |time| record.boot.as_ref().is_some_and(|sign| sign.at == time);
        seen.extend(
            requests
                .filter(|csr| !is_the_sign(csr.created_at))
                .map(|csr| format!("A CSR of {} asks for the name {}.", stamp(csr.created_at), csr.node)),
        );
        if stored.manager != Manager::Standalone && guest.nodes.is_empty() {
            seen.push("No Node has its name, VSI or address.".into());
            if requests.is_none() && !guest.requests_forbidden {
                seen.push("No bootstrap CSR asks for its name.".into());
            }
        }
        unseen.extend(guest.requests_forbidden.then(|| no_requests(live.is_gathered)));
        seen.extend(guest.probe.as_ref().map(|probe| match probe {
            Probe::Failed(how) | Probe::Silent(how) | Probe::PeersFailedToo(how) => {
                format!("The boot check fails now: {how}.")
            }
            _ => "The boot check passes now.".into(),
        }));
    }

    for kept in &stored.evidence {
        let reasons: String = kept.status_reasons.iter().map(|reason| format!(" IBM said {reason}.")).collect();
        // The deciding lines are in the log, which is shown too.
        let finding = kept.diagnosis.as_ref().filter(|_| !kept.console.is_empty()).map(Diagnosis::finding);
        let (id, summary) = (&kept.instance_id, finding.as_ref().unwrap_or(&kept.summary));
        if kept.console.is_empty() {
            unseen.push(format!("VSI {id}: {summary}"));
            seen.extend((!reasons.is_empty()).then(|| format!("VSI {id} was {}.{reasons}", kept.status)));
        } else {
            seen.push(format!("VSI {id}: {summary}{reasons}"));
        }
    }
    let is_sampled = stored.evidence.iter().any(|kept| Some(&kept.instance_id) == id.as_ref());
    if id.is_some() && !is_sampled && !machine.has_joined() && !health::is_in_shortage(machine) {
        match (&record.console, stored.manager) {
            (Some(note), _) => seen.push(format!("The console at {}: {}", stamp(note.at), note.summary)),
            _ if stored.has_listened || live.is_gathered => {}
            (None, Manager::GoProvider) => {
                unseen.push("The console: the Go provider does not listen to it. --console does.".into());
            }
            (None, _) => unseen.push("The console: nothing of it is stored so far. --console listens to it.".into()),
        }
    }
    unseen.extend(
        live.assessment.as_ref().and_then(|assessment| assessment.inconclusive.clone()).filter(|_| live.go.is_none()),
    );
    let warnings = status.conditions.iter().filter(|found| found.severity == "Warning" && found.message != message);
    let warnings = warnings.filter(|found| found.reason != condition::NOT_CREATED);
    seen.extend(warnings.map(|found| format!("Condition {} ({}): {}", found.kind, found.reason, found.message)));
    (seen, unseen)
}
