//! `vsictl demo`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use tokio::sync::oneshot;
use tracing::Level;
use tracing::subscriber::{NoSubscriber, set_default};

use super::args::Output;
use crate::demo::{Incident, Screen, Summary, routes_all_of_loopback, run_incident};
use crate::manifests::{Manifests, Sources};
use crate::output::{self, Format, spooled};
use crate::spool;

const EXAMPLES: &str = "\
Examples:
  vsictl demo
  vsictl demo --incident ignition-outage
  vsictl demo -f fleet.yaml -o json";

/// Watch the real loop handle an incident in a mock cloud; needs no account, cluster or network
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// What goes wrong
    #[arg(long, value_name = "NAME", default_value = "stuck-once")]
    incident: Incident,
    /// Rehearse with these manifests, but never their endpoints or API keys; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME", requires = "paths")]
    namespace: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let own = (!self.paths.is_empty()).then(|| Sources::new(&self.paths, self.namespace.as_deref()).load());
        let own = own.transpose()?;
        own.iter().flat_map(|manifests| manifests.warnings.iter()).for_each(output::remark);

        // The log would repeat the output, with real times. `-v` shows it.
        let _quiet = (!tracing::enabled!(Level::INFO)).then(|| set_default(NoSubscriber::new()));
        tokio::select! {
            biased;
            () = spooled::interruption()? => anyhow::bail!("the demo was interrupted"),
            code = self.show(own) => code,
        }
    }

    async fn show(&self, own: Option<Manifests>) -> anyhow::Result<ExitCode> {
        let format = self.output.format;
        let summary =
            Summary::of(&run_incident(self.incident, own, routes_all_of_loopback(), &Screen::new(format)).await?);

        let text = match format {
            Format::Text => summary.text(),
            Format::Json => serde_json::to_string_pretty(&summary)?,
        };
        // The summary is the result, so it waits for its reader.
        let (done, printed) = oneshot::channel();
        spool::OUT.send(move || drop(done.send(output::line(text))));
        printed.await??;
        summary.conclude()
    }
}
