//! `vsictl restore`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use clap::ValueHint;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::{Clock as _, SystemClock, stamp};

use super::args::{Files, StateDir};
use crate::manifests::api_key_from_environment;
use crate::output::{self, Table, clean, counted, list};
use crate::standalone::{Guard, Restore, Restored};

const EXAMPLES: &str = "\
Examples:
  # With the loop stopped, and the manifests that it runs on
  vsictl restore fleet.backup -f fleet/ --dry-run
  vsictl restore fleet.backup -f fleet/
  vsictl reconcile -f fleet/

It only reads the cloud. The state that it replaces is kept, and it says where.";

/// Make a backup the standalone state, and bring it into line with the cloud; it deletes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A file from `vsictl backup`, or a plain copy of a state's directory or of its state.db
    #[arg(value_hint = ValueHint::AnyPath)]
    file: PathBuf,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    state: StateDir,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on although the endpoints differ from those that the backup's state was run against
    #[arg(long)]
    accept_endpoints: bool,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let manifests =
            self.files.sources().load().map_err(|found| anyhow!("the manifests cannot be used:\n{found}"))?;
        manifests.warnings.iter().for_each(output::remark);
        let (connector, api_key) = (IbmCloud::new(Arc::new(SystemClock))?.read_only(), api_key_from_environment());
        let restore = Restore {
            source: &self.file,
            dir: &self.state.dir,
            guard: Guard { connector: &connector, manifests: &manifests, api_key: api_key.as_ref() },
            accept_endpoints: self.accept_endpoints,
            dry_run: self.dry_run,
        };
        output::line(self.text(&restore.run(SystemClock.now()).await?))?;
        Ok(ExitCode::SUCCESS)
    }

    fn text(&self, Restored { made_at, machines, steps, outlook, kept }: &Restored) -> String {
        let rows = steps.iter().map(|(subject, step)| [step.verb().into(), subject.to_string(), step.to_string()]);
        let table = Table::default().render([["ACTION", "NAME", "WHY"].map(String::from)].into_iter().chain(rows));
        let mut summary = format!(
            "{} {} to {} from {}{}.",
            if self.dry_run { "Would restore" } else { "Restored" },
            counted(*machines, "Machine"),
            clean(self.state.dir.display()),
            clean(self.file.display()),
            made_at.map(|time| format!(", made at {}", stamp(time))).unwrap_or_default(),
        );
        summary.extend(
            kept.iter().map(|kept| format!("\nThe state that was there is kept in {}.", clean(kept.display()))),
        );
        let parts = [
            (!steps.is_empty()).then_some(table),
            Some(summary),
            list("What would stop the next `vsictl reconcile`", &outlook.stops),
            list("The next `vsictl reconcile` will delete", &outlook.deletions)
                .or_else(|| Some("The next `vsictl reconcile` has no VSI to delete.".into())),
            list("It will create", &outlook.additions),
            list("Notes", &outlook.notes),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}
