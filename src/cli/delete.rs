//! `vsictl delete`.

use std::io::{self, IsTerminal as _, Write as _};
use std::process::ExitCode;

use anyhow::{Context as _, ensure};
use chrono::Utc;
use clap::CommandFactory as _;
use ibmcloud_provider::machine::LifecycleHooks;

use super::args::{Namespace, StateDir};
use super::{Cli, lookup};
use crate::manifests::Kind;
use crate::output::{self, Table};
use crate::standalone::{Deletion, Fleet, FollowUp, State, Target, status_line};

const EXAMPLES: &str = "\
Examples:
  # Its MachineSet makes a new Machine in its place
  vsictl delete machine workers-x7k2p

  # These stay deleted, even while the manifests hold them
  vsictl delete machineset workers
  vsictl delete machine/bastion

  # Delete the VSI, and build a new one from the manifest
  vsictl delete machine bastion --rebuild

  # Only list what would go
  vsictl delete machineset workers --dry-run";

/// Delete Machines or MachineSets of a standalone state, and their VSIs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "vsictl delete [OPTIONS] <machine|machineset> <NAME>...")]
pub(super) struct Args {
    /// machine or machineset and then names, or KIND/NAME for each
    #[arg(value_name = "NAME", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    namespace: Namespace,
    /// Let the loop build it again from the manifests, also if it was deleted earlier
    #[arg(long)]
    rebuild: bool,
    /// Remove the Machines' lifecycle hooks, which would hold up the deletion
    #[arg(long)]
    remove_hooks: bool,
    /// Do not ask first, as it otherwise does on a terminal
    #[arg(short, long)]
    yes: bool,
    /// List what would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn kind(word: &str) -> Option<Kind> {
    match word.to_lowercase().as_str() {
        "machine" | "machines" => Some(Kind::Machine),
        "machineset" | "machinesets" => Some(Kind::MachineSet),
        _ => None,
    }
}

fn targets(words: &[String]) -> Option<Vec<(Kind, &str)>> {
    match words.split_first().and_then(|(first, names)| Some((kind(first)?, names))) {
        Some((_, [])) => None,
        Some((kind, names)) => Some(names.iter().map(|name| (kind, name.as_str())).collect()),
        None => {
            words.iter().map(|word| word.split_once('/').and_then(|(word, name)| Some((kind(word)?, name)))).collect()
        }
    }
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let Some(targets) = targets(&self.words) else {
            let mut command = Cli::command();
            let delete = command.find_subcommand_mut("delete").context("the command is missing")?;
            let expected = "give machine or machineset and then names, or KIND/NAME";
            delete.error(clap::error::ErrorKind::InvalidValue, expected).exit();
        };
        if self.dry_run {
            let deletion = self.deletion(&State::read_only(&self.state.dir)?.fleet()?, &targets)?;
            output::line(self.preview(&deletion))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut state = State::open(&self.state.dir)?;
        // Outside the transaction, which would hold up a running loop for as long as the user thinks.
        let asks = !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
        let confirmed = asks.then(|| self.confirm(self.deletion(&state.fleet()?, &targets)?)).transpose()?;

        let deletion = state.edit(Utc::now(), |edit| {
            let deletion = self.deletion(&edit.fleet_after(&Fleet::default())?, &targets).and_then(|deletion| {
                let is_confirmed = confirmed.is_none_or(|shown| deletion.is_within(&shown));
                ensure!(is_confirmed, "there are Machines now that were not in the list, so nothing is deleted");
                Ok(deletion)
            });
            deletion.iter().try_for_each(|deletion| deletion.apply(edit, self.remove_hooks))?;
            Ok(deletion)
        })??;
        deletion.targets.iter().try_for_each(|target| output::line(self.describe(target, "is being deleted")))?;
        if !state.has_loop() {
            output::note("no `vsictl reconcile` is running on this state; the VSIs stay until one does");
        }
        Ok(ExitCode::SUCCESS)
    }

    /// One wrong name fails the whole request.
    fn deletion(&self, fleet: &Fleet, targets: &[(Kind, &str)]) -> anyhow::Result<Deletion> {
        let found = targets.iter().map(|(kind, name)| lookup::find(fleet, *kind, name, &self.namespace));
        Ok(Deletion::of(fleet, &found.collect::<anyhow::Result<Vec<_>>>()?, self.rebuild))
    }

    fn confirm(&self, deletion: Deletion) -> anyhow::Result<Deletion> {
        let count = deletion.machines().count();
        if count > 0 {
            let what = if count == 1 {
                "this Machine and its VSI".into()
            } else {
                format!("these {count} Machines and their VSIs")
            };
            write!(io::stderr(), "{}\n\nDelete {what}? [y/N] ", self.preview(&deletion)).context("cannot ask")?;
            let mut answer = String::new();
            io::stdin().read_line(&mut answer).context("cannot read the answer")?;
            ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing is deleted");
        }
        Ok(deletion)
    }

    fn preview(&self, deletion: &Deletion) -> String {
        let mut lines: Vec<_> = deletion.targets.iter().map(|it| self.describe(it, "would be deleted")).collect();
        let rows = deletion.machines().map(|(machine, _)| {
            let (vsi, address) = (machine.status.provider_status.instance_id.as_deref(), machine.status.internal_ip());
            [machine.name().into(), vsi.unwrap_or("-").into(), address.unwrap_or("-").into(), status_line(machine)]
        });
        let rows: Vec<[String; 4]> = rows.collect();
        if !rows.is_empty() {
            let header = ["NAME", "ID", "ADDRESS", "STATUS"].map(String::from);
            lines.extend([String::new(), Table::default().render([header].into_iter().chain(rows))]);
        }
        lines.join("\n")
    }

    fn describe(&self, Target { subject, exists, machines, follow_up }: &Target, fate: &str) -> String {
        let mut line = match subject.kind {
            _ if !exists => format!("{subject} was deleted already"),
            Kind::Machine => format!("{subject} {fate}"),
            Kind::MachineSet => format!("{subject} {fate} (Machines: {})", machines.len()),
        };
        match follow_up {
            FollowUp::ReplacedBy(set) => line += &format!("; {set} replaces it, unless its replicas are lowered"),
            FollowUp::Nothing => {}
            FollowUp::StaysDeleted => {
                line += "; it stays deleted even if the manifests hold it (--rebuild builds it again)"
            }
            FollowUp::Rebuilt => line += "; it is built again if the manifests hold it",
        }
        if !self.remove_hooks && machines.iter().any(|it| it.spec.lifecycle_hooks != LifecycleHooks::default()) {
            line += "; lifecycle hooks hold this up (--remove-hooks removes them)";
        }
        output::clean(line)
    }
}
