//! Flags that several commands share. A command takes a group with `#[command(flatten)]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{ValueEnum, ValueHint};
use ibmcloud_provider::machine::Settings;

use crate::cluster;
use crate::standalone::settings_from;

/// Where the manifests are.
#[derive(Debug, Clone, clap::Args)]
pub struct Files {
    /// A manifest file, a directory of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", required = true, value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
}

/// Where the standalone state is.
#[derive(Debug, Clone, clap::Args)]
pub struct StateDir {
    /// The directory of the standalone state
    #[arg(long = "state", value_name = "DIR", env = "VSICTL_STATE", default_value = ".vsictl")]
    #[arg(value_hint = ValueHint::DirPath)]
    pub dir: PathBuf,
}

/// A cluster. `KUBECONFIG` alone never selects one, so that a shell set up for `oc` does not redirect a command.
#[derive(Debug, Clone, clap::Args)]
pub struct Cluster {
    /// The kubeconfig of a cluster
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; without --kubeconfig, a context of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Cluster {
    /// Whether the user named a cluster.
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// The cluster, if the user named one. Nothing is sent yet.
    pub fn connect(&self) -> anyhow::Result<Option<cluster::Cluster>> {
        let connect = || cluster::Cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref());
        self.is_given().then(connect).transpose()
    }
}

/// Which namespace is meant.
#[derive(Debug, Clone, clap::Args)]
pub struct Namespace {
    /// The namespace [default: every one in the state; openshift-machine-api in a cluster]
    #[arg(short = 'n', long, value_name = "NAME")]
    pub namespace: Option<String>,
}

impl Namespace {
    /// Whether an object of the standalone state in `namespace` is meant.
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == namespace)
    }

    /// The namespace to use in a cluster.
    pub fn in_cluster(&self) -> &str {
        self.namespace.as_deref().unwrap_or("openshift-machine-api")
    }
}

/// How a report that is not a list of Machines is printed.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

/// For people or for programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The boot watch's settings, for Machines whose annotations do not override them.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Boot watch (annotations override these)")]
pub struct SettingFlags {
    /// How long after its creation a VSI with no sign of boot is overdue [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = setting("boot-deadline"))]
    boot_deadline: Option<Setting>,
    /// Which overdue VSIs are replaced [default: auto]
    #[arg(long, value_name = "auto|always|disabled", value_parser = setting("replacement"))]
    replacement: Option<Setting>,
    /// What happens when the successor is overdue too [default: keep]
    #[arg(long, value_name = "keep|fail", value_parser = setting("on-exhausted"))]
    on_exhausted: Option<Setting>,
    /// How many replacements of one cohort may be on trial at once [default: 3]
    #[arg(long, value_name = "COUNT", value_parser = setting("trial-slots"))]
    trial_slots: Option<Setting>,
    /// Replace nothing before this time, such as 2027-01-31T18:00:00Z
    #[arg(long, value_name = "TIME", value_parser = setting("hold-until"))]
    hold_until: Option<Setting>,
    /// Also publish MACHINE.DOMAIN as an InternalDNS address
    #[arg(long, value_name = "DOMAIN", value_parser = setting("node-domain"))]
    node_domain: Option<Setting>,
}

/// A setting's name, and a value that it accepts.
#[derive(Debug, Clone)]
struct Setting(&'static str, String);

/// Checks the value while parsing, so that a wrong one is a usage error.
fn setting(name: &'static str) -> impl Fn(&str) -> Result<Setting, String> + Clone {
    move |value| match Settings::default().set(name, value) {
        Ok(()) => Ok(Setting(name, value.into())),
        Err(problem) => Err(problem.message),
    }
}

impl SettingFlags {
    /// The flags that were given, by name.
    pub fn given(&self) -> BTreeMap<String, String> {
        let Self { boot_deadline, replacement, on_exhausted, trial_slots, hold_until, node_domain } = self;
        let flags = [boot_deadline, replacement, on_exhausted, trial_slots, hold_until, node_domain];
        flags.into_iter().flatten().map(|Setting(name, value)| ((*name).into(), value.clone())).collect()
    }

    /// The defaults, changed by the flags that were given.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        settings_from(&self.given())
    }
}
