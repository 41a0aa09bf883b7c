//! `vsictl console`.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use ibmcloud_provider::boot::{ConsoleLog, Diagnosis};
use ibmcloud_provider::stamp;
use serde::Serialize;
use tokio::sync::Notify;

use super::args::{Output, SampleDir, Target, positive_duration};
use super::diagnose;
use crate::diagnose::console::{Listener, Obstacle, Subject};
use crate::diagnose::{Commands, Manager};
use crate::output::{self, Format, spooled};
use crate::program;

const EXAMPLES: &str = "\
Examples:
  vsictl console workers-x7k2p -f fleet.yaml
  vsictl console prod-worker-1-b4xzq --kubeconfig ~/.kube/config --for 2m

  # The lines go to stderr, and the diagnosis to stdout
  vsictl console prod-worker-1-b4xzq --context prod --for 30s -o json | jq .cause

It sends the guest nothing. It exits with 1 if the console could not be heard, or was lost.";

/// Stream a VSI's serial console, read-only, and end with the diagnosis
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The Machine, as NAME or machine/NAME
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    duration: Option<Duration>,
    /// Disconnect whoever has the console
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    samples: SampleDir,
    #[command(flatten)]
    output: Output,
}

/// With `-o json` this is public: a field may only be added.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    namespace: &'a str,
    name: &'a str,
    instance_id: &'a str,
    source: Origin,
    #[serde(flatten)]
    diagnosis: diagnose::Report<'a>,
    console: &'a str,
}

/// Where a diagnosis comes from.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    Live,
    Stored,
    None,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let name = self.name.strip_prefix("machine/").unwrap_or(&self.name);
        let (target, format) = (self.target.with(None), self.output.format);
        let mut listener = Listener::find(&target, name, self.samples.samples()).await?;

        let (stop, stdout_closed) = (spooled::interruption()?, Arc::new(Notify::new()));
        let print = |line: &str| match format {
            Format::Text => spooled::line_or_notify(output::clean(line), &stdout_closed),
            Format::Json => spooled::remark(line),
        };
        let ended = tokio::select! {
            biased;
            () = stop => None,
            () = stdout_closed.notified() => None,
            () = tokio::time::sleep(self.duration.unwrap_or(Duration::MAX)) => None,
            ended = listener.listen(self.force, print) => Some(ended),
        };
        listener.close().await;

        let (subject, log) = (&listener.subject, listener.log.as_ref());
        if matches!(ended, Some(Ok(()))) {
            spooled::note("IBM Cloud has closed the console");
        }
        conclude(subject, log, format)?;
        match ended {
            Some(Err(obstacle)) => bail!(describe(&obstacle, subject, &Commands::new(&target))),
            None if log.is_none() => bail!("the console had not opened yet"),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

/// Prints the diagnosis of what was heard or, if that tells nothing, what is stored.
fn conclude(subject: &Subject, log: Option<&ConsoleLog>, format: Format) -> anyhow::Result<()> {
    let heard = log.filter(|log| !log.is_empty()).map(|log| (log.diagnosis(), log.text()));
    if log.is_some() && heard.is_none() {
        spooled::note("the console was silent, which proves nothing");
    }
    let has_stored = subject.diagnosis.is_some() || subject.evidence.is_some();
    let (source, diagnosis, console) = match heard {
        Some((diagnosis, text)) if diagnosis != Diagnosis::default() || !has_stored => (Origin::Live, diagnosis, text),
        _ => (
            if has_stored { Origin::Stored } else { Origin::None },
            subject.diagnosis.clone().unwrap_or_default(),
            subject.evidence.as_ref().map(|kept| kept.console.clone()).unwrap_or_default(),
        ),
    };
    match (format, source) {
        (Format::Json, _) => spooled::line(serde_json::to_string_pretty(&Report {
            namespace: &subject.machine.metadata.namespace,
            name: subject.machine.name(),
            instance_id: &subject.vsi,
            source,
            diagnosis: diagnose::Report::of(&diagnosis),
            console: &console,
        })?),
        (Format::Text, Origin::Live) => spooled::line(format!("\n{}", diagnose::text(&diagnosis))),
        (Format::Text, Origin::Stored) => spooled::line(stored_text(subject)),
        (Format::Text, Origin::None) if log.is_some() => spooled::line(diagnose::text(&diagnosis)),
        (Format::Text, Origin::None) => spooled::note("nothing is stored of this VSI's console"),
    }
    Ok(())
}

fn stored_text(subject: &Subject) -> String {
    let log = subject.evidence.as_ref().map(|kept| {
        let lines: String = kept.console.lines().map(|line| format!("\n  | {}", output::clean(line))).collect();
        format!("The log that was stored at {}:{lines}", stamp(kept.taken_at))
    });
    let diagnosis = subject.diagnosis.as_ref().map(|it| format!("The stored diagnosis:\n{}", diagnose::text(it)));
    log.into_iter().chain(diagnosis).collect::<Vec<_>>().join("\n\n")
}

fn describe(obstacle: &Obstacle, Subject { machine, manager, vsi, .. }: &Subject, commands: &Commands) -> String {
    match obstacle {
        Obstacle::Taken => {
            let ours = match manager {
                Manager::GoProvider => {
                    format!("`{} watch` listens until a guest shows a sign of boot.", program::name())
                }
                _ => format!(
                    "This provider listens until a guest shows a sign of boot; `{}` frees the console, and keeps the VSI.",
                    commands.hold(machine, *manager)
                ),
            };
            format!(
                "the console of VSI {vsi} is taken, and has room for one listener.\n{ours}\n--force disconnects whoever has it."
            )
        }
        Obstacle::NoRole => format!("the API key lacks the Console Administrator role for VSI {vsi}"),
        Obstacle::NotRunning(Some(status)) => format!("VSI {vsi} is {status}, and only one that runs has a console"),
        Obstacle::NotRunning(None) => format!("IBM Cloud has no VSI {vsi} now"),
        Obstacle::Cloud(error) => format!("cannot listen to VSI {vsi}: {error}"),
    }
}
