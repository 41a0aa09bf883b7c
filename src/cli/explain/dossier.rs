//! All that is stored of one Machine, which may be gone.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use chrono::Utc;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::{Machine, MachineKey};
use ibmcloud_provider::text::nearest;
use serde::Serialize;

use super::timeline::Entry;
use crate::cli::args::Namespace;
use crate::cli::inspect::{ClusterReader, Samples, go, stamp, vsi_id};
use crate::cluster::Unreadable;
use crate::standalone::State;

/// Who looks after a Machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Manager {
    Standalone,
    Controller,
    GoProvider,
}

pub(super) struct Dossier {
    pub key: MachineKey,
    pub machine: Option<Arc<Machine>>,
    /// What `machine` lacks.
    pub unreadable: Option<Unreadable>,
    pub manager: Manager,
    /// Why nothing is being done for any Machine.
    pub halt: Option<String>,
    pub events: Vec<Entry>,
    /// Oldest first.
    pub evidence: Vec<Evidence>,
    /// The record with which `watch` judged the present VSI.
    pub watched_record: Option<String>,
    /// What could not be read.
    pub gaps: Vec<String>,
}

impl Dossier {
    pub(super) fn from_state(state: &State, name: &str, namespace: &Namespace) -> anyhow::Result<Self> {
        let mut fleet = state.fleet()?;
        fleet.machines.retain(|key, _| namespace.includes(&key.namespace));
        let stored = fleet.machines.keys().filter(|key| key.name == name);
        let mut namespaces: Vec<String> = stored.map(|key| key.namespace.clone()).collect();
        if namespaces.is_empty() {
            namespaces.extend(state.namespaces_of(name)?.into_iter().filter(|found| namespace.includes(found)));
        }
        let key = match namespaces.as_slice() {
            [namespace] => MachineKey { namespace: namespace.clone(), name: name.into() },
            [] => return Err(unknown("the state", name, fleet.machines.keys().map(|key| key.name.as_str()))),
            _ => bail!("there is a Machine called {name} in each of {}; choose one with -n", namespaces.join(", ")),
        };
        let events = state.events(&key)?.into_iter();
        Ok(Self {
            machine: fleet.machines.remove(&key),
            unreadable: None,
            manager: Manager::Standalone,
            halt: (!state.has_loop()).then(|| "no `vsictl reconcile` is running on this state".into()),
            events: events
                .map(|event| Entry::event(event.time, event.warning, &event.reason, &event.message))
                .collect(),
            evidence: state.evidence(&key, Utc::now())?,
            watched_record: None,
            gaps: Vec::new(),
            key,
        })
    }

    pub(super) async fn from_cluster(
        reader: &ClusterReader,
        name: &str,
        local: Option<Samples>,
    ) -> anyhow::Result<Self> {
        let key = MachineKey { namespace: reader.namespace.clone(), name: name.into() };
        let (machine, events, kept, leader) =
            tokio::join!(reader.machine(&key), reader.events(&key), reader.evidence(), reader.leader());
        let (parsed, mut gaps) = (machine?, Vec::new());
        let machine = parsed.as_ref().map(|parsed| parsed.known().clone());
        let events = or_gap(events, "Events", &mut gaps);
        let mut evidence = or_gap(kept, "The console samples in the cluster", &mut gaps);
        let samples = local.map_or(Ok(Vec::new()), |local| local.read());
        let samples = or_gap(samples, "The console samples of `vsictl watch`", &mut gaps);

        let present = machine.as_deref().and_then(vsi_id);
        let watched = samples.iter().find(|sample| Some(&sample.evidence.instance_id) == present.as_ref());
        let watched_record = watched.and_then(|sample| sample.record.clone());
        evidence.extend(samples.into_iter().map(|sample| sample.evidence));
        evidence.retain(|kept| kept.namespace == key.namespace && kept.expires_at() > Utc::now());
        if machine.is_none() && events.is_empty() && evidence.iter().all(|kept| kept.machine != name) {
            let machines = reader.machines().await.unwrap_or_default();
            let names = machines
                .iter()
                .map(|machine| machine.known().name())
                .chain(evidence.iter().map(|kept| kept.machine.as_str()));
            gaps.iter().for_each(crate::cli::output::warning);
            return Err(unknown(&format!("namespace {}", key.namespace), name, names));
        }
        evidence.retain(|kept| kept.machine == name);
        evidence.sort_by_key(|kept| kept.taken_at);

        let is_gos = go::is_in_charge(machine.as_deref().unwrap_or(&Machine::default()), leader.as_ref());
        let lapsed = leader.map(|leader| leader.until).filter(|until| *until < Utc::now());
        Ok(Self {
            key,
            machine,
            unreadable: parsed.and_then(|parsed| parsed.whole().err()),
            manager: if is_gos { Manager::GoProvider } else { Manager::Controller },
            halt: lapsed.map(|until| format!("no controller has held the provider's lease since {}", stamp(until))),
            events: events
                .iter()
                .map(|event| Entry::event(event.at, event.warning, &event.reason, &event.message))
                .collect(),
            evidence,
            watched_record,
            gaps,
        })
    }
}

fn or_gap<T>(read: Result<Vec<T>, impl std::fmt::Display>, what: &str, gaps: &mut Vec<String>) -> Vec<T> {
    read.map_err(|error| gaps.push(format!("{what}: {error:#}."))).unwrap_or_default()
}

/// People remember a part of a name, such as its last five letters or its set, as often as they mistype one.
fn unknown<'a>(place: &str, name: &str, names: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let names: std::collections::BTreeSet<&str> = names.collect();
    let mut near: Vec<&str> = names.iter().copied().filter(|known| known.contains(name)).take(5).collect();
    if near.is_empty() {
        near.extend(nearest(name, names));
    }
    let hint = if near.is_empty() {
        "`vsictl status` lists them".into()
    } else {
        format!("did you mean {}?", near.join(" or "))
    };
    anyhow!("{place} has no Machine called {name}, and nothing kept of one; {hint}")
}
