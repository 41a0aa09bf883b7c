//! `vsictl mock-cloud`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context as _;
use clap::ValueHint;
use mock_ibmcloud::{Info, MockCloud};
use tokio::signal::unix::{SignalKind, signal};

use crate::demo::mock_setup;
use crate::manifests::{Manifests, Sources};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  vsictl mock-cloud -f fleet.yaml --write mock.yaml
  vsictl reconcile -f fleet.yaml -f mock.yaml --state mock-state    # in another terminal";

/// Marks a file as ours to overwrite.
const HEADER: &str = "# Written by vsictl mock-cloud, which overwrites it.\n";

/// Serve a mock of IBM Cloud until interrupted, and print its endpoints and API key as JSON
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Stock the mock with all that these manifests name; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Write a manifest with the mock's endpoints and any missing Secrets, to pass as a further -f
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    write: Option<PathBuf>,
    /// Let each guest that has booted answer HTTP at this port, for a --boot-check
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    guest_port: Option<u16>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let manifests = Sources::new(&self.paths, self.namespace.as_deref()).load()?;
        manifests.warnings.iter().for_each(output::note);
        // Before the JSON is printed, because its reader may signal at once.
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

        let cloud = MockCloud::builder().listen(self.listen).start()?;
        mock_setup::stock(&cloud, &manifests)?;
        self.guest_port.map(|port| cloud.open_guest_port(port)).transpose()?;
        if let Some(path) = &self.write {
            write(path, cloud.info(), &manifests).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !self.listen.ip().is_loopback() {
            output::warning("anyone who can reach this address can control the mock and read the VSIs' user data");
        }
        output::line(serde_json::to_string(cloud.info())?)?;

        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        // The written file stays: without it, a loop that still runs would turn to IBM's public endpoints.
        Ok(ExitCode::SUCCESS)
    }
}

fn write(path: &Path, info: &Info, manifests: &Manifests) -> anyhow::Result<()> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => anyhow::ensure!(
            found?.is_file() && fs::read(path).map(|old| old.is_empty() || old.starts_with(HEADER.as_bytes()))?,
            "it exists, and was not written by vsictl mock-cloud"
        ),
    }
    // The last run's file may be in a directory that was just read.
    let is_target = |file: &str| fs::canonicalize(path).is_ok_and(|path| fs::canonicalize(file).ok() == Some(path));
    let is_lacking =
        |namespace: &str, name: &str| manifests.secret_origin(namespace, name).is_none_or(|at| is_target(&at.file));
    let mut documents = vec![mock_setup::infrastructure(info)];
    documents.extend(mock_setup::stand_in_secrets(info, manifests, is_lacking));
    let documents = documents.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;

    // A running loop must never see half of it.
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    fs::write(&draft, format!("{HEADER}{}", documents.join("---\n")))?;
    Ok(fs::rename(&draft, path)?)
}
