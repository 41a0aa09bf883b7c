//! The command line of `oc vsi` and `kubectl vsi`: vsictl's, less all that is about a standalone fleet.
//!
//! The plugin takes the current context unasked. A standalone loop that did so would drain the Nodes of whichever
//! cluster the shell was last used for.

pub(super) mod complete;
mod help;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory as _};

use super::Cli;

/// The commands that work on a cluster's Machines.
const ON_A_CLUSTER: [&str; 8] = ["status", "explain", "console", "plan", "watch", "orphans", "hold", "retry"];
/// Those that need neither a cluster nor a state.
const ON_FILES: [&str; 2] = ["diagnose", "validate"];
/// The flags that turn a command from a cluster to a standalone fleet, and those that need them.
const STANDALONE_FLAGS: [&str; 6] = ["filename", "state", "boot-check", "prune", "adopt", "accept-endpoints"];

/// `name` is `oc vsi` or `kubectl vsi`. What the plugin lacks is only hidden, so that it can point to vsictl.
fn command(name: &'static str) -> Command {
    let root = Cli::command().name("kubectl-vsi").bin_name(name);
    help::of_root(root, name).mut_subcommands(|command| {
        let without_state = |arg: Arg| if is_standalone(&arg) { arg.hide(true).env(None) } else { arg };
        if ON_A_CLUSTER.contains(&command.get_name()) {
            help::on_a_cluster(with_optional_cluster(command), name).mut_args(without_state)
        } else if ON_FILES.contains(&command.get_name()) {
            let keep_files = |arg: Arg| if arg.get_long() == Some("filename") { arg } else { without_state(arg) };
            help::renamed(command, name).mut_args(keep_files)
        } else {
            let pointer = format!("Only vsictl has this command; see `vsictl {} --help`.", command.get_name());
            command.hide(true).override_help(pointer)
        }
    })
}

/// Where vsictl insists that a cluster be named, the plugin has the current context.
fn with_optional_cluster(command: Command) -> Command {
    let groups = command.get_groups().filter(|group| group.get_args().any(|arg| arg == "context"));
    let groups: Vec<_> = groups.map(|group| group.get_id().clone()).collect();
    groups.iter().fold(command, |command, id| command.mut_group(id, |group| group.required(false)))
}

fn is_standalone(arg: &Arg) -> bool {
    arg.get_long().is_some_and(|long| STANDALONE_FLAGS.contains(&long))
}

/// Parses `words`, which begin with the subcommand, and refuses what only vsictl does.
pub(super) fn parse(name: &'static str, words: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let mut root = command(name);
    let hidden = words.first().and_then(|word| root.find_subcommand(word)).filter(|command| command.is_hide_set());
    if let Some(name) = hidden.map(Command::get_name) {
        let message = format!("the plugin works on a cluster's Machines, and has no `{name}`; use `vsictl {name}`");
        return Err(root.error(ErrorKind::InvalidSubcommand, message));
    }
    let matches = root.try_get_matches_from_mut([name.into()].iter().chain(words))?;
    match matches.subcommand().and_then(|(name, given)| refusal(root.find_subcommand_mut(name)?, given)) {
        Some(refusal) => Err(refusal),
        None => Ok(matches),
    }
}

fn refusal(command: &mut Command, given: &ArgMatches) -> Option<clap::Error> {
    let is_given = |arg: &&Arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let flag = command.get_arguments().filter(|arg| arg.is_hide_set() && is_standalone(arg)).find(is_given);
    let what = if command.is_hide_set() { "this".into() } else { format!("--{}", flag?.get_long()?) };
    let message = format!("{what} is for a standalone fleet; use `vsictl {}` for that", command.get_name());
    Some(command.error(ErrorKind::ArgumentConflict, message))
}
