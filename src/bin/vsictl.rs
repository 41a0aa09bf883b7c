//! `vsictl`: keeps a fleet of VSIs without Kubernetes, and reports on fleets with or without it.
//!
//! Under the name `kubectl-vsi` or `oc-vsi` it is the plugin for oc and kubectl.

fn main() -> std::process::ExitCode {
    machine_api_provider_ibmcloud::cli::main()
}
