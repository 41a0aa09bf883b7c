//! `vsictl retry`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use chrono::Utc;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::{Machine, MachineKey};
use ibmcloud_provider::{SystemClock, stamp};

use super::args::{Cluster, Namespace, StateDir};
use super::lookup;
use crate::diagnose::{ClusterSource, Commands, Manager, go};
use crate::manifests::Kind;
use crate::retry::{self, Circumstances, Grant, Lift, Refusal};
use crate::standalone::{Fleet, State, settings_from};
use crate::{cluster, output};

const EXAMPLES: &str = "\
Examples:
  vsictl retry workers-x7k2p workers-b4xzq
  vsictl retry prod-worker-1-x7k2p --kubeconfig ~/.kube/config

It is for a Machine that is ReplacementHeld or ReplacementExhausted, and lifts a hold. A VSI that shows a sign of boot
meanwhile is still kept. It exits with 1 if any Machine is refused.";

/// How often a Machine is read again, if it changes before the grant is written.
const ATTEMPTS: usize = 5;

/// Let a held or exhausted Machine have exactly one more VSI
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The Machines, as NAME or machine/NAME
    #[arg(value_name = "NAME", required = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    names: Vec<String>,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    namespace: Namespace,
}

type Ruling = (Machine, Result<Grant, Refusal>);

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let names = self.names.iter().map(|name| name.strip_prefix("machine/").unwrap_or(name));
        let mut granted = Vec::new();
        let idle = if let Some(cluster) = self.cluster.connect()? {
            let source = ClusterSource::new(cluster.clone(), self.namespace.in_cluster(), Arc::new(SystemClock));
            let leader = source.leader().await;
            for name in names {
                granted.push(self.report(self.in_cluster(&cluster, leader.as_ref(), name).await, Manager::Controller)?);
            }
            leader.is_some_and(|leader| leader.until < Utc::now()).then_some("the controller")
        } else {
            let mut state = State::open(&self.state.dir)?;
            for name in names {
                granted.push(self.report(self.in_state(&mut state, name), Manager::Standalone)?);
            }
            (!state.has_loop()).then_some("`vsictl reconcile`")
        };
        if let Some(who) = idle.filter(|_| granted.contains(&true)) {
            output::note(format_args!("nothing happens until {who} is running"));
        }
        Ok(if granted.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn in_state(&self, state: &mut State, name: &str) -> anyhow::Result<Ruling> {
        state.edit(Utc::now(), |edit| {
            let ruling = self.decide_in(&edit.fleet_after(&Fleet::default())?, name);
            if let Ok((machine, Ok(grant))) = &ruling
                && !grant.changes_nothing()
            {
                edit.retry(machine.clone(), grant)?;
            }
            Ok(ruling)
        })?
    }

    fn decide_in(&self, fleet: &Fleet, name: &str) -> anyhow::Result<Ruling> {
        let key = lookup::find(fleet, Kind::Machine, name, &self.namespace)?.key;
        let machine = fleet.machines.get(&key).with_context(|| format!("machine/{name} is deleted"))?;
        let of_set = machine.set_name().map(|set| fleet.set_annotations(&key.namespace, set));
        let around = Circumstances {
            flags: fleet.boot_watch.as_ref().map(|watch| settings_from(&watch.flags)).transpose()?,
            set_annotations: of_set.unwrap_or_default(),
            has_approver: false,
            go_in_charge: false,
            now: Utc::now(),
        };
        Ok(((**machine).clone(), retry::decide(machine, &around)))
    }

    async fn in_cluster(
        &self,
        cluster: &cluster::Cluster,
        leader: Option<&go::Leader>,
        name: &str,
    ) -> anyhow::Result<Ruling> {
        let key = MachineKey { namespace: self.namespace.in_cluster().into(), name: name.into() };
        for _ in 0..ATTEMPTS {
            let status = self.commands().on_fleet("status", &key.namespace, Manager::Controller);
            let unknown = || format!("the cluster has no Machine {key}; `{status}` lists them");
            let machine = cluster.machine(&key).await?.with_context(unknown)?;
            ensure!(machine.key() == key, "{name:?} is not a Machine's name");
            let around = Circumstances {
                flags: None,
                set_annotations: cluster.annotations_of_set(&machine).await?,
                has_approver: true,
                go_in_charge: go::is_in_charge(&machine, leader),
                now: Utc::now(),
            };
            let ruling = retry::decide(&machine, &around);
            if let Some(grant) = ruling.as_ref().ok().filter(|grant| !grant.changes_nothing()) {
                let mut annotations = machine.metadata.annotations.clone();
                grant.write_to(&mut annotations);
                match cluster.annotate(&machine, &annotations).await {
                    Err(HostError::Conflict) => continue,
                    written => written?,
                }
            }
            return Ok((machine, ruling));
        }
        bail!("machine/{name} keeps changing, and was left as it is; try again")
    }

    fn commands(&self) -> Commands {
        Commands::reaching(self.cluster.kubeconfig.as_deref(), self.cluster.context.as_deref(), &self.state.dir)
    }

    /// Prints what came of one name. True if it was granted.
    fn report(&self, ruling: anyhow::Result<Ruling>, manager: Manager) -> anyhow::Result<bool> {
        let commands = self.commands();
        let line = ruling.and_then(|(machine, ruling)| match ruling {
            Ok(grant) => Ok(format!("machine/{} {}", machine.name(), granted(&grant))),
            Err(refusal) => Err(anyhow!(
                "machine/{} is not retried: {}",
                machine.name(),
                why(&refusal, &machine, &commands, manager)
            )),
        });
        match &line {
            Ok(line) => output::line(output::clean(line))?,
            Err(error) => output::error(format_args!("{error:#}")),
        }
        Ok(line.is_ok())
    }
}

fn granted(Grant { vsi, is_repeat, lifts }: &Grant) -> String {
    let gets = if *is_repeat { "has already been granted" } else { "gets" };
    let lifted = match lifts {
        Some(Lift::Until(until)) => format!("; its hold until {} is lifted", stamp(*until)),
        Some(Lift::Unseen) => "; its hold-until is set to none, in case a flag holds it".into(),
        None => String::new(),
    };
    format!("{gets} one more VSI in place of {vsi}, unless that boots first{lifted}")
}

fn why(refusal: &Refusal, machine: &Machine, commands: &Commands, manager: Manager) -> String {
    let explain = format!("`{}`", commands.vsictl("explain", machine, manager));
    let delete = format!("delete the Machine: `{}`", commands.delete(machine, manager));
    match refusal {
        Refusal::GoProvider => format!("the Go provider is in charge, and knows no retry. To start afresh, {delete}"),
        Refusal::Paused => "it is paused. Look at the Cluster API Machine of this name".into(),
        Refusal::Deleting => format!("it is being deleted. If that lasts, see {explain}"),
        Refusal::Failed => format!("it has failed, which is final. Put the cause right, and {delete}"),
        Refusal::Unusable => format!("it is invalid, or its record is damaged. See {explain}"),
        Refusal::NoVsi => format!("it has no VSI yet, and the create is tried again by itself. See {explain}"),
        Refusal::Replacing => "its VSI is being replaced already. Wait for the successor".into(),
        Refusal::Joined => format!("it has joined, so its VSI is never replaced. To start afresh, {delete}"),
        Refusal::Booted => {
            format!("its VSI has shown a sign of boot, and is never replaced. For what keeps it out, see {explain}")
        }
        Refusal::Booting => format!("its VSI is still booting. Wait for its deadline, which {explain} shows"),
        Refusal::NoRoom { is_too_late: false } => format!(
            "there is no room for its VSI, and a new one would find none either. It is started again by itself; see {explain}"
        ),
        Refusal::NoRoom { is_too_late: true } => {
            format!("there was no room for its VSI while OpenShift would approve its certificate. Instead, {delete}")
        }
        Refusal::Restarting => format!("its VSI is being restarted. Wait for the outcome, which {explain} shows"),
        Refusal::ControlPlane => {
            "it is of the control plane. Follow OpenShift's procedure for replacing such a Machine".into()
        }
        Refusal::Adopted => format!("its VSI was adopted, and is never replaced. If you can do without it, {delete}"),
        Refusal::InvalidSetting(problem) => {
            format!("an annotation suspends replacement until it is corrected: {problem}")
        }
        Refusal::Disabled => {
            format!("replacement is disabled for it. Change the setting `replacement` (see {explain}), or {delete}")
        }
        Refusal::Blocked => format!("no successor can be built now. Supply what {explain} names, and it goes on"),
        Refusal::Unjudged => format!("it cannot be told whether its VSI has booted. Restore what {explain} names"),
        Refusal::ApprovalWindow(closes) => format!(
            "OpenShift approves its certificate only until {}, 2 hours after the Machine was created, and a \
             successor's deadline would be later. Instead, {delete}",
            stamp(*closes)
        ),
    }
}
