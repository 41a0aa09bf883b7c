//! `vsictl validate`.

use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt as _, stream};
use ibmcloud_provider::cloud::{Access, Connector, IbmCloud};
use ibmcloud_provider::{Clock as _, SystemClock};
use secrecy::SecretString;
use serde::Serialize;

use super::args::{Files, Output};
use crate::manifests::{Declared, Diagnostics, Manifests, Severity, Sources, api_key_from_environment};
use crate::output::{self, Format, counted};

const AFTER_HELP: &str = "\
Examples:
  vsictl validate -f fleet.yaml
  oc get machinesets -n openshift-machine-api -o yaml | vsictl validate --offline -f -

It exits 0 if there are at most warnings, and 1 if there is an error.";

/// Look-ups are shared between the objects of one run.
const MAX_AGE: Duration = Duration::from_secs(600);
const CHECKS_AT_ONCE: usize = 8;

/// Report every problem in manifests, without changing anything
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    files: Files,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// Do not call IBM Cloud, and take a Secret that is not among the files as a warning
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    valid: bool,
    cloud_checked: bool,
    machines: usize,
    machine_sets: usize,
    servers: usize,
    notes: BTreeSet<String>,
    diagnostics: Diagnostics,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let manifests = Sources::new(&self.files.paths, self.namespace.as_deref()).read();
        let environment = api_key_from_environment();
        let mut diagnostics = manifests.warnings.clone();
        // A file that could not be parsed may well hold the Secrets.
        if diagnostics.iter().all(|diagnostic| diagnostic.object.is_some()) {
            let absent = if self.offline { Severity::Warning } else { Severity::Error };
            diagnostics.extend(manifests.check_secrets(environment.as_ref(), absent, SystemClock.now()));
        }

        let (accesses, mut notes) = accesses(&manifests, environment.as_ref());
        let cloud_checked = !self.offline && !diagnostics.has_errors() && !accesses.is_empty();
        if cloud_checked {
            check_cloud(&IbmCloud::new(Arc::new(SystemClock))?, &accesses, &mut diagnostics).await;
        }
        if manifests.declared.is_empty() && !diagnostics.has_errors() {
            notes.insert("the files hold no Machine or MachineSet".into());
        }
        let report = Report {
            valid: !diagnostics.has_errors(),
            cloud_checked,
            machines: manifests.machines.len(),
            machine_sets: manifests.sets.len(),
            servers: manifests.declared.iter().map(|declared| declared.servers as usize).sum(),
            notes,
            diagnostics,
        };
        match self.output.format {
            Format::Text => report.print()?,
            Format::Json => output::json(&report)?,
        }
        anyhow::ensure!(report.valid, "{}", report.verdict());
        Ok(ExitCode::SUCCESS)
    }
}

/// The access of each object that has a key, and what the user should know about those keys.
fn accesses<'a>(
    manifests: &'a Manifests,
    environment: Option<&SecretString>,
) -> (Vec<(&'a Declared, Access)>, BTreeSet<String>) {
    let (mut accesses, mut notes) = (Vec::new(), BTreeSet::new());
    for declared in &manifests.declared {
        let Declared { key, spec, .. } = declared;
        if let Ok(api_key) = manifests.api_key(&key.namespace, spec.credentials_secret.as_deref(), environment) {
            notes.extend(api_key.notice);
            accesses.push((declared, Access::new(api_key.value, &spec.region, manifests.endpoints.clone())));
        }
    }
    (accesses, notes)
}

async fn check_cloud(connector: &dyn Connector, accesses: &[(&Declared, Access)], diagnostics: &mut Diagnostics) {
    let checks = stream::iter(accesses).map(|(declared, access)| async move {
        let obstacles = match connector.connect(access) {
            Ok(cloud) => cloud.obstacles(&declared.spec, MAX_AGE).await,
            Err(error) => vec![error],
        };
        (declared, obstacles)
    });
    let mut said = HashSet::new();
    for (declared, obstacles) in checks.buffered(CHECKS_AT_ONCE).collect::<Vec<_>>().await {
        for mut obstacle in obstacles {
            let field = obstacle.field.take();
            // A refused key or an unreachable endpoint is one problem, however many objects run into it.
            let credential = (&declared.key.namespace, &declared.spec.credentials_secret);
            if field.is_some() || said.insert((credential, obstacle.message.clone())) {
                diagnostics.push(declared.finding(Severity::Error, &field.unwrap_or_default(), obstacle.to_string()));
            }
        }
    }
}

impl Report {
    fn print(&self) -> anyhow::Result<()> {
        self.notes.iter().for_each(output::note);
        self.diagnostics.iter().try_for_each(output::line)?;
        if self.valid { output::line(self.verdict()) } else { Ok(()) }
    }

    fn verdict(&self) -> String {
        let warnings = counted(self.diagnostics.count(Severity::Warning), "warning");
        let scope = if self.cloud_checked { "checked against the cloud" } else { "not checked against the cloud" };
        if self.valid {
            let (sets, machines) = (counted(self.machine_sets, "MachineSet"), counted(self.machines, "Machine"));
            format!("valid: {sets} and {machines} ask for {}; {warnings}; {scope}", counted(self.servers, "VSI"))
        } else {
            format!("not valid: {}, {warnings}; {scope}", counted(self.diagnostics.count(Severity::Error), "error"))
        }
    }
}
