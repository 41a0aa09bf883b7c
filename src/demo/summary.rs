//! The result of a demo. With `-o json` it is public: a field may only be added.

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::styling::AnsiColor;
use ibmcloud_provider::between;
use ibmcloud_provider::boot::Cause;
use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::Route;
use serde::Serialize;

use super::checks::{Promise, check};
use super::facts::Facts;
use super::incident::Incident;
use super::rollout::TrackedRollout;
use super::tracker::TrackedMachine;
use super::wording::minutes;
use crate::output::{self, Table};
use crate::standalone::BootCheck;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    incident: Incident,
    /// Every promise was kept.
    kept: bool,
    simulated_seconds: u64,
    simulated_kubelets: bool,
    machines: Vec<Row>,
    cloud: Tally,
    rollout: Option<Rolled>,
    promises: Vec<Promise>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    name: String,
    phase: Option<Phase>,
    verdict: Option<String>,
    gone: bool,
    /// It is stuck, and its manifests rule out a replacement.
    spared: bool,
    vsis: usize,
    /// The first that its status named.
    cause: Option<Cause>,
    diagnosed_at_seconds: Option<u64>,
    replaced_at_seconds: Option<u64>,
    joined_at_seconds: Option<u64>,
}

/// The mock's own figures.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    calls: usize,
    create_calls: usize,
    delete_calls: usize,
    created: usize,
    deleted: usize,
    remaining: usize,
}

/// The counts are the mock's own.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rolled {
    namespace: String,
    set: String,
    halted_by: Option<String>,
    halted_at_seconds: Option<u64>,
    machines_with_bad_image: usize,
    old_vsis_deleted: usize,
    most_vsis: usize,
}

impl Rolled {
    fn of(rollout: &TrackedRollout, facts: &Facts) -> Self {
        let (toll, (halted_by, at)) = (rollout.target.toll(&facts.history), rollout.halted.clone().unzip());
        Self {
            namespace: rollout.target.set.namespace.clone(),
            set: rollout.target.set.name.clone(),
            halted_by,
            halted_at_seconds: at.map(|at| between(facts.start, at).as_secs()),
            machines_with_bad_image: toll.given_image.len(),
            old_vsis_deleted: toll.old_deleted.len(),
            most_vsis: toll.most_vsis,
        }
    }
}

impl Row {
    fn of(tracked: &TrackedMachine, facts: &Facts) -> Self {
        let (vsis, gone) = (facts.vsis(tracked.name()), tracked.removed_at.is_some());
        let seconds = |time| between(facts.start, time).as_secs();
        Self {
            namespace: tracked.machine.metadata.namespace.clone(),
            name: tracked.name().into(),
            phase: tracked.phase(),
            verdict: tracked.machine.verdict().filter(|_| !gone).map(|verdict| verdict.to_string()),
            gone,
            spared: tracked.is_spared(),
            vsis: vsis.len(),
            cause: tracked.diagnosed.map(|(cause, _)| cause),
            diagnosed_at_seconds: tracked.diagnosed.map(|(_, at)| seconds(at)),
            replaced_at_seconds: vsis
                .first()
                .filter(|_| vsis.len() > 1)
                .and_then(|vsi| vsi.delete_accepted_at)
                .map(seconds),
            joined_at_seconds: tracked.first(Verdict::Joined).map(seconds),
        }
    }

    fn cells(&self) -> [String; 6] {
        let time = |seconds: Option<u64>| seconds.map(Duration::from_secs).map(minutes);
        let phase = if self.gone { Some("(gone)".into()) } else { self.phase.map(|phase| phase.to_string()) };
        let (name, vsis) = (Some(self.name.clone()), Some(self.vsis.to_string()));
        [name, phase, self.verdict.clone(), vsis, time(self.replaced_at_seconds), time(self.joined_at_seconds)]
            .map(|cell| cell.unwrap_or_else(|| "-".into()))
    }
}

impl Summary {
    pub(crate) fn of(facts: &Facts) -> Self {
        let (promises, created) = (check(facts), facts.history.len());
        let deleted = facts.history.iter().filter(|vsi| vsi.gone_at.is_some()).count();
        let calls = |route| facts.counts.by_route.get(&route).copied().unwrap_or_default();
        Self {
            incident: facts.incident,
            kept: promises.iter().all(|promise| promise.kept),
            simulated_seconds: between(facts.start, facts.end).as_secs(),
            simulated_kubelets: facts.boot_check == BootCheck::Nodes,
            machines: facts.machines.iter().map(|tracked| Row::of(tracked, facts)).collect(),
            cloud: Tally {
                calls: facts.counts.total,
                create_calls: calls(Route::CreateInstance),
                delete_calls: calls(Route::DeleteInstance),
                created,
                deleted,
                remaining: created - deleted,
            },
            rollout: facts.rollout.as_ref().map(|rollout| Rolled::of(rollout, facts)),
            promises,
        }
    }

    pub(crate) fn text(&self) -> String {
        let header = ["MACHINE", "PHASE", "VERDICT", "VSIS", "REPLACED", "JOINED"].map(String::from);
        let mut lines = match self.machines.is_empty() {
            true => vec!["The manifests ask for no Machine, so the incident had nothing to strike.".into()],
            false => vec![
                String::new(),
                Table::default().render([header].into_iter().chain(self.machines.iter().map(Row::cells))),
            ],
        };
        let spared = self.machines.iter().filter(|row| row.spared);
        lines.extend(spared.map(|row| {
            output::clean(format_args!("{} is rightly kept: its manifests rule out a replacement.", row.name))
        }));

        let Tally { calls, created, deleted, remaining, .. } = self.cloud;
        lines.push(format!(
            "\nThe mock's own log: VSIs created {created}, deleted {deleted}, remaining {remaining}; API calls {calls}."
        ));
        if let Some(Rolled { machines_with_bad_image: bad, old_vsis_deleted: lost, most_vsis: most, .. }) = self.rollout
        {
            lines.push(format!(
                "Machines given the bad image {bad}; old VSIs deleted {lost}; most VSIs at a time {most}."
            ));
        }
        lines.push(String::new());
        for promise in &self.promises {
            let (word, hue) = if promise.kept { ("ok", AnsiColor::Green) } else { ("BROKEN", AnsiColor::Red) };
            let style = hue.on_default().bold();
            lines.push(format!("{style}{word}{style:#}  {}.", promise.description));
            lines.extend(promise.violations.iter().map(|violation| format!("        {}", output::clean(violation))));
        }
        if self.kept {
            lines.push("\nEvery promise was kept. `vsictl demo --help` lists the other incidents.".into());
        }
        lines.join("\n")
    }

    pub(crate) fn conclude(&self) -> anyhow::Result<ExitCode> {
        let broken: Vec<_> = self.promises.iter().filter(|promise| !promise.kept).map(|promise| promise.name).collect();
        anyhow::ensure!(broken.is_empty(), "not every promise was kept: {}", broken.join(", "));
        Ok(ExitCode::SUCCESS)
    }
}
