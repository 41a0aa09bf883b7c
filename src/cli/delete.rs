//! `vsictl delete`.

use std::process::ExitCode;

use anyhow::Context as _;
use chrono::Utc;
use clap::CommandFactory as _;
use ibmcloud_provider::machine::{LifecycleHooks, Machine};

use super::args::{Namespace, StateDir};
use super::{Cli, lookup, output};
use crate::manifests::Kind;
use crate::standalone::{Edit, Fault, Fleet, State, Subject, set_of};

const EXAMPLES: &str = "\
Examples:
  # Its MachineSet makes a new Machine in its place
  vsictl delete machine workers-x7k2p

  # These stay deleted, even while the manifests hold them
  vsictl delete machineset workers
  vsictl delete machine/bastion

  # Delete the VSI, and build a new one from the manifest
  vsictl delete machine bastion --rebuild";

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
        let mut state = State::open(&self.state.dir)?;
        let lines = state.edit(Utc::now(), |edit| {
            let fleet = edit.fleet_after(&Fleet::default())?;
            // Every name is found before anything is deleted.
            let found = targets.iter().map(|(kind, name)| lookup::find(&fleet, *kind, name, &self.namespace));
            match found.collect::<anyhow::Result<Vec<_>>>() {
                Ok(subjects) => {
                    subjects.iter().map(|subject| self.delete(edit, &fleet, subject)).collect::<Result<_, _>>().map(Ok)
                }
                Err(error) => Ok(Err(error)),
            }
        })?;
        let lines: Vec<String> = lines?;
        lines.iter().try_for_each(|line| output::line(output::clean(line)))?;
        if !state.has_loop() {
            output::note("no `vsictl reconcile` is running on this state; the VSIs stay until one does");
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns the line that says what will come of it.
    fn delete(&self, edit: &Edit, earlier: &Fleet, subject: &Subject) -> Result<String, Fault> {
        // Read again, as one Machine can be named twice, or along with its set.
        let fleet = edit.fleet_after(earlier)?;
        let is_meant = |machine: &Machine| match subject.kind {
            Kind::Machine => machine.key() == subject.key,
            Kind::MachineSet => set_of(machine).as_ref() == Some(&subject.key),
        };
        let machines: Vec<&Machine> =
            fleet.machines.values().map(|machine| &**machine).filter(|m| is_meant(m)).collect();
        let mut hooked = false;
        for machine in &machines {
            let mut machine = (*machine).clone();
            if self.remove_hooks {
                machine.spec.lifecycle_hooks = LifecycleHooks::default();
            }
            hooked |= machine.spec.lifecycle_hooks != LifecycleHooks::default();
            edit.delete_machine(machine, &format!("vsictl delete {subject}"))?;
        }

        let mut line = match subject.kind {
            _ if machines.is_empty() && !fleet.contains(subject) => format!("{subject} was deleted already"),
            Kind::Machine => format!("{subject} is being deleted"),
            Kind::MachineSet => format!("{subject} is being deleted (Machines: {})", machines.len()),
        };
        let owner = machines.first().filter(|_| subject.kind == Kind::Machine).and_then(|machine| set_of(machine));
        match owner.map(Subject::set) {
            Some(set) if fleet.contains(&set) => {
                line += &format!("; {set} replaces it, unless its replicas are lowered")
            }
            Some(_) => {}
            None => {
                if subject.kind == Kind::MachineSet {
                    edit.remove_set(&subject.key)?;
                }
                edit.keep_deleted(subject, !self.rebuild)?;
                line += match self.rebuild {
                    true => "; it is built again if the manifests hold it",
                    false => "; it stays deleted even if the manifests hold it (--rebuild builds it again)",
                };
            }
        }
        if hooked {
            line += "; lifecycle hooks hold this up (--remove-hooks removes them)";
        }
        Ok(line)
    }
}
