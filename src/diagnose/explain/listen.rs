//! A short listen to the console, before an explanation.

use std::time::Duration;

use ibmcloud_provider::boot::{ConsoleLog, Diagnosis};
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::Machine;

use crate::diagnose::console::{Listener, Obstacle};
use crate::diagnose::samples::Samples;
use crate::diagnose::source::{Source, Target};
use crate::diagnose::stored_machine::{Manager, StoredMachine};

/// Ignition tries again every five seconds, so this hears a failing fetch more than once.
const LISTEN_FOR: Duration = Duration::from_secs(15);

/// Adds to `stored` what is heard, or why nothing was.
pub(super) async fn briefly(target: &Target, source: &dyn Source, stored: &mut StoredMachine) {
    stored.has_listened = true;
    match hear(target, source, stored).await {
        Ok((evidence, diagnosis)) => {
            stored.heard = Some(diagnosis).filter(|heard| outdates(heard, stored.diagnosis().as_ref()));
            stored.evidence.retain(|kept| kept.instance_id != evidence.instance_id || stored.heard.is_none());
            stored.evidence.push(evidence);
        }
        Err(why) => stored.gaps.insert(0, format!("The console as it is now: {why}.")),
    }
}

/// The Go provider stores nothing of a console, so what was heard is kept where `watch` keeps it.
pub(super) fn keep(samples: &Samples, stored: &StoredMachine, judged: &Machine) -> anyhow::Result<()> {
    let is_news = stored.heard.is_some() && stored.manager == Manager::GoProvider && !judged.has_joined();
    let Some(evidence) = stored.evidence.last().filter(|_| is_news) else { return Ok(()) };
    samples.prune()?;
    samples.keep(evidence)?;
    samples.annotate(judged)
}

async fn hear(target: &Target, source: &dyn Source, stored: &StoredMachine) -> Result<(Evidence, Diagnosis), String> {
    if stored.manager == Manager::OtherProvider {
        return Err("the Machine is not on IBM Cloud VPC".into());
    }
    let mut listener = Listener::new(target, source, stored).map_err(|error| format!("{error:#}"))?;
    let ended = tokio::time::timeout(LISTEN_FOR, listener.listen_until(false, |_| {}, is_conclusive)).await;
    listener.close().await;
    let Some(log) = listener.log.as_ref().filter(|log| !log.is_empty()) else {
        return Err(match ended {
            Ok(Err(obstacle)) => describe(&obstacle, stored.manager),
            _ if listener.log.is_none() => "it has not opened in time".into(),
            _ => "it was silent, which proves nothing".into(),
        });
    };
    let (mut evidence, diagnosis) = (Evidence::default(), log.diagnosis());
    (evidence.namespace, evidence.machine) = (stored.key.namespace.clone(), stored.key.name.clone());
    (evidence.instance_id, evidence.status) = (listener.subject.vsi.clone(), "running".into());
    (evidence.created_at, evidence.taken_at) = (listener.created_at, source.now());
    (evidence.summary, evidence.diagnosis, evidence.console) =
        (diagnosis.finding(), Some(diagnosis.clone()), log.text());
    Ok((evidence, diagnosis))
}

/// Any other fault may pass: every boot fails to fetch until it has its lease.
fn is_conclusive(log: &ConsoleLog) -> bool {
    let diagnosis = log.diagnosis();
    diagnosis.is_fault() && !diagnosis.new_vsi_helps
}

/// A short log lacks the lines that were printed once, so it must show a fault or progress to count for more.
fn outdates(heard: &Diagnosis, stored: Option<&Diagnosis>) -> bool {
    match stored {
        None => *heard != Diagnosis::default(),
        Some(stored) if stored.got_no_config() && !heard.got_no_config() => heard.ignited,
        Some(stored) => heard.is_fault() || heard.stage > stored.stage,
    }
}

fn describe(obstacle: &Obstacle, manager: Manager) -> String {
    match obstacle {
        Obstacle::Taken if manager == Manager::GoProvider => "it is taken, by a watcher or a person".into(),
        Obstacle::Taken => "it is taken, by a person or by this provider, which stores what it hears".into(),
        Obstacle::NoRole => "the API key lacks the Console Administrator role".into(),
        Obstacle::NotRunning(Some(status)) => format!("the VSI is {status}, and only one that runs has a console"),
        Obstacle::NotRunning(None) => "IBM Cloud has no such VSI".into(),
        Obstacle::Cloud(error) => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_short_log_takes_the_place_of_a_stored_diagnosis_only_if_it_tells_more() {
        let read = |fields: &Value| serde_json::from_value::<Diagnosis>(fields.clone()).unwrap();
        let dns = json!({"stage": "fetch", "cause": "dns"});
        let no_config = json!({"stage": "fetch", "cause": "config-invalid", "noConfig": true});
        for (heard, stored, expected) in [
            (json!({}), None, false),
            (dns.clone(), None, true),
            (json!({"stage": "fetch", "cause": "waiting"}), Some(&dns), false),
            (json!({"stage": "fetch", "cause": "refused"}), Some(&dns), true),
            (json!({"stage": "booted"}), Some(&dns), true),
            (json!({"stage": "booted"}), Some(&no_config), false),
        ] {
            assert_eq!(outdates(&read(&heard), stored.map(read).as_ref()), expected, "{heard} after {stored:?}");
        }
    }
}
