//! `vsictl`: keeps a fleet of VSIs without Kubernetes, and reports on fleets with or without it.

fn main() -> std::process::ExitCode {
    machine_api_provider_ibmcloud::cli::main()
}
