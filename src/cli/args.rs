//! Flags that several commands share. A command takes a group with `#[command(flatten)]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueHint;
use clap::builder::{OsStringValueParser, TypedValueParser as _};
use ibmcloud_provider::SystemClock;
use ibmcloud_provider::machine::{Settings, parse_duration};

use crate::cluster;
use crate::diagnose::{self, Samples};
use crate::manifests::{DEFAULT_NAMESPACE, Sources};
use crate::metrics::BindAddress;
use crate::output::Format;
use crate::standalone::{BootCheck, settings_from};

/// Where the manifests are.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct Files {
    /// A manifest file, a directory of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", required = true, value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
}

impl Files {
    pub(super) fn sources(&self) -> Sources {
        Sources::new(&self.paths, self.namespace.as_deref())
    }
}

/// Where the standalone state is.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct StateDir {
    /// The directory of the standalone state
    #[arg(long = "state", value_name = "DIR", env = "VSICTL_STATE", default_value = ".vsictl")]
    #[arg(value_hint = ValueHint::DirPath)]
    pub dir: PathBuf,
}

/// A cluster. For vsictl, `KUBECONFIG` alone never selects one, so that a shell set up for `oc` does not redirect a command.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct Cluster {
    /// The kubeconfig of a cluster, or a list of them as in $KUBECONFIG
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    // clap's parser of paths refuses the empty one that `--kubeconfig "$KUBECONFIG"` may give.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; without --kubeconfig, a context of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Cluster {
    /// The cluster whose Machines are meant, which for the plugin there always is. Nothing is sent yet.
    pub(super) fn connect(&self) -> anyhow::Result<Option<cluster::Cluster>> {
        cluster::Cluster::connect_if_meant(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    /// The cluster of a standalone fleet's Nodes, if the user named one.
    pub(super) fn connect_for_nodes(&self) -> anyhow::Result<Option<cluster::Cluster>> {
        cluster::Cluster::connect_if_named(self.kubeconfig.as_deref(), self.context.as_deref())
    }
}

/// Which namespace is meant.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct Namespace {
    /// The namespace [default: every one in the state; openshift-machine-api in a cluster]
    #[arg(short = 'n', long, value_name = "NAME")]
    pub namespace: Option<String>,
}

impl Namespace {
    /// Whether an object of the standalone state in `namespace` is meant.
    pub(super) fn includes(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == namespace)
    }

    /// The namespace to use in a cluster.
    pub(super) fn in_cluster(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }
}

/// What a read-only command inspects: a cluster, or a standalone state and its manifests.
#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// The manifests of a standalone fleet, as for reconcile; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub state: StateDir,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub namespace: Namespace,
}

impl Target {
    pub(super) fn with(self, boot_check: Option<BootCheck>) -> diagnose::Target {
        diagnose::Target {
            paths: self.paths,
            state_dir: self.state.dir,
            kubeconfig: self.cluster.kubeconfig,
            context: self.cluster.context,
            must_gather: None,
            namespace: self.namespace.namespace,
            boot_check,
            clock: Arc::new(SystemClock),
        }
    }
}

/// Where the samples are.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct SampleDir {
    /// The directory of the console samples that `watch` keeps [default: ~/.local/state/vsictl/samples]
    #[arg(long, value_name = "DIR", env = "VSICTL_SAMPLES", value_hint = ValueHint::DirPath)]
    samples: Option<PathBuf>,
}

impl SampleDir {
    /// None if no directory was named and there is no home.
    pub(super) fn samples(&self) -> Option<Samples> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
        self.samples
            .clone()
            .or(state.map(|state| state.join("vsictl/samples")))
            .map(|dir| Samples::new(dir, Arc::new(SystemClock)))
    }
}

/// The flags of a command that runs until it is stopped.
#[derive(Debug, clap::Args)]
pub(super) struct Running {
    /// How often a running VSI is read until it joins; afterwards, a quarter as often [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub poll_interval: Option<Duration>,
    /// Serve Prometheus metrics at HOST:PORT or :PORT
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_bind_address: Option<BindAddress>,
}

/// How a report that is not a list of Machines is printed.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

/// The boot watch's settings, for Machines whose annotations do not override them.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Boot watch (annotations override these)")]
pub(super) struct SettingFlags {
    /// How long after its start a VSI with no sign of boot is overdue [default: 15m]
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
    /// The ports on which a guest is probed for sshd or a kubelet [default: 22,10250]
    #[arg(long, value_name = "PORTS|none", value_parser = setting("probe-ports"))]
    probe_ports: Option<Setting>,
    /// Whether a booting guest's serial console is listened to [default: on]
    #[arg(long, value_name = "on|off", value_parser = setting("console"))]
    console: Option<Setting>,
    /// Whether a VSI that the cloud has failed or stopped is only reported, also restarted, or in a standalone set also
    /// replaced once it is lost [default: report]
    #[arg(long, value_name = "report|restart|replace", value_parser = setting("recovery"))]
    recovery: Option<Setting>,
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
    pub(super) fn given(&self) -> BTreeMap<String, String> {
        let Self {
            boot_deadline,
            replacement,
            on_exhausted,
            trial_slots,
            hold_until,
            node_domain,
            probe_ports,
            console,
            recovery,
        } = self;
        let flags = [
            boot_deadline,
            replacement,
            on_exhausted,
            trial_slots,
            hold_until,
            node_domain,
            probe_ports,
            console,
            recovery,
        ];
        flags.into_iter().flatten().map(|Setting(name, value)| ((*name).into(), value.clone())).collect()
    }

    /// The defaults, changed by the flags that were given.
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        settings_from(&self.given())
    }
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_zero() { Err("must be more than 0".into()) } else { Ok(duration) }
}
