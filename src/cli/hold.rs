//! `vsictl hold`.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use chrono::{SubsecRound as _, Utc};
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, MachineKey, ReplaceStage, parse_duration};
use ibmcloud_provider::{SystemClock, Time};

use super::args::{Cluster, Namespace, StateDir};
use super::lookup;
use crate::diagnose::{ClusterSource, Manager};
use crate::manifests::Kind;
use crate::standalone::{Fleet, State};
use crate::{health, output};

const EXAMPLES: &str = "\
Examples:
  vsictl hold workers-x7k2p --for 2h
  vsictl hold workers-x7k2p --release
  vsictl hold prod-worker-1-x7k2p --for 30m --kubeconfig ~/.kube/config";

/// Keep a VSI from being replaced or recovered, in order to debug it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The Machine
    name: String,
    /// For how long from now
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, required_unless_present = "release")]
    duration: Option<Duration>,
    /// Lift the hold
    #[arg(long, conflicts_with = "duration")]
    release: bool,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    namespace: Namespace,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        // A duration is at most 292 years, so this cannot overflow.
        let until = self.duration.map(|duration| (Utc::now() + duration).trunc_subsecs(0));
        let name = self.name.strip_prefix("machine/").unwrap_or(&self.name);
        let machine = match self.cluster.connect()? {
            Some(cluster) => self.in_cluster(&cluster, name, until).await?,
            None => self.in_state(name, until)?,
        };
        output::line(output::clean(match until {
            Some(until) => format!("machine/{name} is held until {until:?}"),
            None => format!("machine/{name} is no longer held"),
        }))?;
        let is_replacing = !matches!(machine.replace_stage(), ReplaceStage::Unrequested | ReplaceStage::Completed);
        if until.is_some() && machine.is_deleting() {
            output::warning("the Machine is being deleted, which a hold does not stop");
        } else if until.is_some() && is_replacing {
            output::warning("its replacement has begun already, so the hold may come too late for the old VSI");
        } else if until.is_some() && health::is_in_shortage(&machine) {
            output::note(
                "its VSI waits for room and is not replaced for that; a hold does not stop the tries to start it",
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn in_state(&self, name: &str, until: Option<Time>) -> anyhow::Result<Machine> {
        State::open(&self.state.dir)?.edit(Utc::now(), |edit| {
            let fleet = edit.fleet_after(&Fleet::default())?;
            let found = lookup::find(&fleet, Kind::Machine, name, &self.namespace).and_then(|subject| {
                fleet.machines.get(&subject.key).map(|machine| (**machine).clone()).context("the Machine is deleted")
            });
            found.iter().try_for_each(|machine| edit.hold(machine.clone(), until))?;
            Ok(found)
        })?
    }

    async fn in_cluster(
        &self,
        cluster: &crate::cluster::Cluster,
        name: &str,
        until: Option<Time>,
    ) -> anyhow::Result<Machine> {
        let key = MachineKey { namespace: self.namespace.in_cluster().into(), name: name.into() };
        let machine = cluster.machine(&key).await?.with_context(|| format!("the cluster has no Machine {key}"))?;
        ensure!(machine.key() == key, "{name:?} is not a Machine's name");

        let source = ClusterSource::new(cluster.clone(), &key.namespace, Arc::new(SystemClock));
        if let Some(until) = until {
            let (key, hold) = (&key, annotation::HOLD_UNTIL);
            match Manager::in_cluster(&machine, source.leader().await.as_ref()) {
                Manager::GoProvider => bail!(
                    "the Go provider is in charge of {key} and ignores holds, so none was set.\n\
                     To set one ahead of a swap to this provider, give the Machine the annotation {hold}={until:?}"
                ),
                Manager::OtherProvider => bail!("{key} is not on IBM Cloud VPC, so no hold was set"),
                Manager::Controller | Manager::Standalone => {}
            }
        }
        cluster.hold(&key, until).await?;
        Ok(machine)
    }
}
