//! vsictl's commands. Each has a file with its `Args`, whose `run` returns the exit code.
//!
//! Only arguments and printing belong here. An error ends with exit code 1.

mod args;
mod backup;
mod completions;
mod console;
mod delete;
mod demo;
pub(crate) mod diagnose;
mod explain;
mod hold;
mod journal;
mod lookup;
mod mock_cloud;
mod must_gather;
mod orphans;
mod plan;
mod plugin;
mod reconcile;
mod restore;
mod retry;
mod rollout;
mod status;
mod typed;
mod validate;
mod watch;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory as _, FromArgMatches as _, Parser, Subcommand};
use tracing::Level;

use crate::output::{self, spooled};
use crate::program::Program;
use crate::standalone::{Fault, StateError};
use crate::{logging, spool};

const AFTER_HELP: &str = "\
Examples:
  vsictl demo
  vsictl reconcile -f fleet.yaml
  vsictl status -o wide

Exit codes:
  0  The command did what was asked
  1  It did not, and stderr says why
  2  The command line is wrong";

/// Keeps a fleet of IBM Cloud virtual server instances (VSIs) from Machine API manifests
#[derive(Parser)]
#[command(name = "vsictl", version, after_help = AFTER_HELP, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more on stderr; may be repeated
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 900)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Reconcile(Box<reconcile::Args>),
    Status(Box<status::Args>),
    Explain(Box<explain::Args>),
    Diagnose(diagnose::Args),
    Console(console::Args),
    Plan(Box<plan::Args>),
    Watch(Box<watch::Args>),
    Orphans(orphans::Args),
    Rollout(rollout::Args),
    Delete(delete::Args),
    Hold(hold::Args),
    Retry(retry::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Validate(Box<validate::Args>),
    MockCloud(mock_cloud::Args),
    Completions(completions::Args),
}

impl Command {
    /// The rules of the command line that clap cannot express.
    fn check(&self) -> Result<(), clap::Error> {
        if let Self::Status(args) = self { args.check() } else { Ok(()) }
    }

    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Validate(args) => args.run().await,
            Self::MockCloud(args) => args.run().await,
            Self::Reconcile(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Diagnose(args) => args.run(),
            Self::Console(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Watch(args) => args.run().await,
            Self::Orphans(args) => args.run().await,
            Self::Rollout(args) => args.run().await,
            Self::Delete(args) => args.run(),
            Self::Hold(args) => args.run().await,
            Self::Retry(args) => args.run().await,
            Self::Backup(args) => args.run(),
            Self::Restore(args) => args.run().await,
            Self::Completions(args) => args.run(),
        }
    }
}

/// Also says whether the command has another form, for a cluster.
fn parse(words: &[OsString]) -> Result<(Cli, bool), clap::Error> {
    if let Program::Plugin(name) = Program::current() {
        return Ok((Cli::from_arg_matches(&plugin::parse(name, words)?)?, false));
    }
    let mut root = Cli::command();
    let matches = root.try_get_matches_from_mut(env::args_os().take(1).chain(words.iter().cloned()))?;
    Ok((Cli::from_arg_matches(&matches)?, typed::has_cluster_form(&root, &matches)))
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let words = env::args_os().skip(1);
    if Program::current() == Program::Completer {
        return plugin::complete::run(&words.map(|word| word.to_string_lossy().into()).collect::<Vec<_>>());
    }
    let words = typed::subcommand_first(words.collect());
    let (cli, has_cluster_form) = parse(&words).unwrap_or_else(|error| error.exit());
    cli.command.check().unwrap_or_else(|error| error.exit());
    // The loop's own lines already say what the engine warns of.
    let usual = if matches!(cli.command, Command::Reconcile(_)) { Level::ERROR } else { Level::WARN };
    let level = [usual, Level::INFO, Level::DEBUG].get(usize::from(cli.verbose)).copied();
    logging::init(level.unwrap_or(Level::TRACE), logging::Format::Text);
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            output::error(format_args!("cannot start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let code = runtime.block_on(async {
        let code = cli.command.run().await.inspect_err(|error| {
            let lacks_state = error.downcast_ref::<StateError>().is_some_and(|error| error.fault == Fault::Absent);
            if lacks_state && has_cluster_form {
                spooled::error(format_args!("{error:#}\n{}", typed::cluster_form(&words)));
            } else {
                spooled::error(format_args!("{error:#}"));
            }
        });
        // On another thread, so that this one still hears signals.
        drop(tokio::task::spawn_blocking(spool::flush).await);
        code.unwrap_or(ExitCode::FAILURE)
    });
    // A name look-up that hangs would otherwise keep the process from ending.
    runtime.shutdown_background();
    code
}
