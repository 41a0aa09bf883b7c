//! `vsictl watch`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use ibmcloud_provider::SystemClock;
use serde::Serialize;
use tokio::sync::Notify;

use super::args::{Cluster, Namespace, Output, Running, SampleDir, SettingFlags};
use super::diagnose;
use crate::cluster;
use crate::diagnose::ClusterSource;
use crate::diagnose::watch::{Line, LineKind, Watch};
use crate::metrics::BindAddress;
use crate::output::{self, Format, spooled};

const EXAMPLES: &str = "\
Examples:
  vsictl watch --kubeconfig ~/.kube/config

  # As a user who may not read Secrets, with metrics for the alerts
  IBMCLOUD_API_KEY=... vsictl watch --context prod --metrics-bind-address :8081

  # In a pod, as its service account; deploy/watch runs this
  vsictl watch --events --health-addr :9440 --metrics-bind-address :8081

  # Only the warnings that the Go provider is about to delete a VSI that this provider would keep
  vsictl watch --context prod -o json | jq 'select(.type == \"warning\")'";

/// Follow a cluster beside the Go provider, and say what this provider would do; it changes no Machine or VSI
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    samples: SampleDir,
    #[command(flatten)]
    running: Running,
    /// Record each verdict and its cause as an Event on the Machine
    #[arg(long)]
    events: bool,
    /// Serve /healthz and /readyz at HOST:PORT or :PORT, and wait for missing access instead of exiting
    #[arg(long, value_name = "ADDRESS")]
    health_addr: Option<BindAddress>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let stop = spooled::interruption()?;
        let named = self.cluster.connect()?;
        let Some(cluster) = (if named.is_some() { named } else { cluster::Cluster::connect_if_in_pod()? }) else {
            spooled::error("outside a pod, watch needs --kubeconfig <FILE> or --context <NAME>");
            return Ok(ExitCode::from(2));
        };
        let watch = Watch {
            events_to: self.events.then(|| cluster.clone()),
            source: ClusterSource::new(cluster, self.namespace.in_cluster(), Arc::new(SystemClock)),
            samples: self.samples.samples().context("HOME is not set, so name a directory with --samples")?,
            settings: self.settings.settings()?,
            poll_interval: self.running.poll_interval,
            metrics_address: self.running.metrics_bind_address.unwrap_or(BindAddress::Off),
            health_address: self.health_addr.unwrap_or(BindAddress::Off),
        };
        let stdout_closed = Arc::new(Notify::new());
        let print = |line: Line<'_>| spooled::line_or_notify(render(&line, self.output.format), &stdout_closed);
        tokio::select! {
            () = stop => {}
            () = stdout_closed.notified() => {}
            ended = watch.run(&print) => ended?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    line: &'a Line<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diagnosis: Option<diagnose::Report<'a>>,
}

fn render(line: &Line<'_>, format: Format) -> String {
    let label = match line.kind {
        LineKind::Verdict => line.verdict.as_deref().unwrap_or("no verdict"),
        LineKind::Console => "console",
        LineKind::Warning => "WARNING",
        LineKind::Gone => "gone",
    };
    let label = line.health.map_or(label.into(), |trouble| format!("{label}, {trouble}"));
    match format {
        Format::Json => serde_json::to_string(&Json { line, diagnosis: line.diagnosis.map(diagnose::Report::of) })
            .unwrap_or_default(),
        Format::Text => output::clean(format_args!("{:?} machine/{} {label}: {}", line.time, line.name, line.message)),
    }
}
