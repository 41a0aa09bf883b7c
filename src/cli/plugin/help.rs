//! The plugin's help, where vsictl's speaks of a state or names a cluster in every example.

use clap::Command;

const ROOT: &str = "\
Examples:
  vsictl explain
  vsictl explain prod-worker-1-b4xzq
  vsictl status -o wide --context prod

The cluster is that of the current context, as for oc and kubectl.
The namespace is openshift-machine-api unless -n names another, whatever the context's is.

Exit codes:
  0  The command did what was asked
  1  It did not, and stderr says why
  2  The command line is wrong";

const STATUS: &str = "\
Examples:
  vsictl status
  vsictl status --watch -o wide --context prod
  vsictl status -l machine.openshift.io/zone=us-south-1 -o ansible
  vsictl status -o json | jq -r '.items[].status.phase'";

const EXPLAIN: &str = "\
Examples:
  # Every Machine that has not joined or is not healthy
  vsictl explain

  # One Machine, after listening to its console
  vsictl explain prod-worker-1-b4xzq --console

  # From a support case, with no cluster
  vsictl explain --must-gather must-gather.tar.gz";

const CONSOLE: &str = "\
Examples:
  vsictl console prod-worker-1-b4xzq --for 2m

  # The lines go to stderr, and the diagnosis to stdout
  vsictl console prod-worker-1-b4xzq --for 30s -o json | jq .cause

It sends the guest nothing. It exits with 1 if the console could not be heard, or was lost.";

const PLAN: &str = "\
Examples:
  vsictl plan
  vsictl plan --context prod -o json | jq '.weaknesses'

It exits with 1 if a Machine could not be judged.";

const WATCH: &str = "\
Examples:
  vsictl watch

  # As a user who may not read Secrets, with metrics for the alerts
  IBMCLOUD_API_KEY=... vsictl watch --metrics-bind-address :8081";

const ORPHANS: &str = "\
Examples:
  vsictl orphans
  vsictl orphans --context prod -o json | jq -r '.orphans[].id'";

const HOLD: &str = "\
Examples:
  vsictl hold prod-worker-1-x7k2p --for 30m
  vsictl hold prod-worker-1-x7k2p --release";

const RETRY: &str = "\
Examples:
  vsictl retry prod-worker-1-x7k2p prod-worker-1-b4xzq

It is for a Machine that is ReplacementHeld or ReplacementExhausted, and lifts a hold. A VSI that shows a sign of boot
meanwhile is still kept. It exits with 1 if any Machine is refused.";

pub(super) fn of_root(root: Command, name: &str) -> Command {
    renamed(root.about("Says why a cluster's Machines on IBM Cloud are stuck, and what to do").after_help(ROOT), name)
}

pub(super) fn on_a_cluster(command: Command, name: &str) -> Command {
    let command = match command.get_name() {
        "status" => command.about("List the Machines").after_help(STATUS),
        "explain" => command.after_help(EXPLAIN),
        "console" => command.after_help(CONSOLE),
        "plan" => command.after_help(PLAN),
        "watch" => command.after_help(WATCH),
        "orphans" => command.after_help(ORPHANS),
        "hold" => command.after_help(HOLD),
        "retry" => command.after_help(RETRY),
        _ => command,
    };
    renamed(command, name).mut_args(|arg| match arg.get_long() {
        Some("kubeconfig") => arg.help("The kubeconfig [default: $KUBECONFIG, or else ~/.kube/config]"),
        Some("context") => arg.help("The kubeconfig's context [default: the current one]"),
        Some("namespace") => arg.help("The namespace [default: openshift-machine-api]"),
        _ => arg,
    })
}

/// Puts `name` in the examples.
pub(super) fn renamed(command: Command, name: &str) -> Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.after_help(examples.replace("vsictl ", &format!("{name} ")))
}
