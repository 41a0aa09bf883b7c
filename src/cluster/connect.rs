//! Finds the API server and the credentials for it.

use std::env;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::header::{HeaderValue, USER_AGENT};
use ibmcloud_provider::cloud::proxy_from_environment;
use ibmcloud_provider::text::printable;
use kube::Config;
use kube::client::AuthError;
use kube::config::{AuthInfo, ExecInteractiveMode, Kubeconfig};
use secrecy::ExposeSecret as _;
use x509_parser::pem::Pem;

use super::{Cluster, Kubeconfigs};
use crate::program::Program;

impl Cluster {
    /// The cluster whose Machines a command is about: the one that is named or, for the plugin, the one that kubectl
    /// would use. Nothing is sent yet.
    pub(crate) fn connect_if_meant(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Option<Self>> {
        let is_meant = kubeconfig.is_some() || context.is_some() || Program::current() != Program::Vsictl;
        is_meant.then(|| Self::with(as_kubectl(kubeconfig, context)?)).transpose()
    }

    /// The cluster that holds the Nodes of a standalone fleet, if one is named. Nothing is sent yet.
    pub(crate) fn connect_if_named(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Option<Self>> {
        match (kubeconfig, context) {
            (None, None) => Ok(None),
            // An unset variable in a script must not have the Nodes of the current context drained.
            (Some(path), None) if path.as_os_str().is_empty() => bail!(
                "--kubeconfig is empty, and a standalone fleet uses only a cluster that you name; \
                 give --context NAME, or --kubeconfig ~/.kube/config for its current context"
            ),
            _ => Self::with(as_kubectl(kubeconfig, context)?).map(Some),
        }
    }

    /// The one that kubectl would use, where a credential plugin must neither ask nor print.
    pub(crate) fn connect_unattended(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let mut config = as_kubectl(kubeconfig, context)?;
        if let Some(exec) = &mut config.auth_info.exec {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        Self::with(config)
    }

    /// Uses the first of: `kubeconfig`, `KUBECONFIG`, the pod's service account, `~/.kube/config`.
    ///
    /// One that is broken is an error: the next might be another cluster. Nothing is sent yet.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let files = Kubeconfigs::choose(kubeconfig);
        Self::with(if may_use_pod(&files, context) { of_pod() } else { of_files(&files, context) }?)
    }

    /// As the pod's service account, whatever `KUBECONFIG` says. None outside a pod.
    pub(crate) fn connect_if_in_pod() -> Result<Option<Self>> {
        is_in_pod().then(|| Self::with(of_pod()?)).transpose()
    }

    fn with(mut config: Config) -> Result<Self> {
        if config.proxy_url.is_none() {
            let server = config.cluster_url.to_string().parse().context("the API server's address is not a URL")?;
            let proxy = proxy_from_environment(&server)?.map(|url| url.as_str().parse());
            config.proxy_url = proxy.transpose().context("the proxy's address is not a URL")?;
        }
        // kube would repeat an eviction that a budget refuses for minutes, inside the call. Every caller retries by itself.
        config.default_retry = false;
        // The API server also takes the name of our field manager from this.
        let agent = concat!("ibmcloud-provider/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let server = format!("{}{port}{}", url.host().unwrap_or_default(), url.path().trim_end_matches('/'));
        Ok(Self { client: client(config)?, server })
    }
}

/// Unlike a controller, kubectl puts `~/.kube/config` before the pod's service account: a web terminal has both.
fn as_kubectl(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let files = Kubeconfigs::choose(kubeconfig);
    let is_pods = may_use_pod(&files, context) && !files.paths().iter().any(|path| path.exists());
    if is_pods { of_pod() } else { of_files(&files, context) }
}

fn may_use_pod(files: &Kubeconfigs, context: Option<&str>) -> bool {
    is_in_pod() && *files == Kubeconfigs::Home && context.is_none()
}

fn is_in_pod() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty())
}

fn of_pod() -> Result<Config> {
    Config::incluster().context("cannot use the pod's service account")
}

fn of_files(files: &Kubeconfigs, context: Option<&str>) -> Result<Config> {
    files.read().and_then(|merged| of_context(&merged, context)).with_context(|| format!("cannot use {files}"))
}

/// kube's own conversion applies its reading of the proxy variables, and fails on as little as a trailing comma.
fn of_context(file: &Kubeconfig, context: Option<&str>) -> Result<Config> {
    let name =
        context.or(file.current_context.as_deref()).context("it has no current context; log in, or give --context")?;
    let context = file.contexts.iter().find(|entry| entry.name == name).and_then(|entry| entry.context.as_ref());
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file.clusters.iter().find(|entry| entry.name == context.cluster).and_then(|e| e.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());

    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    config.auth_info = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
    settle_token(&mut config.auth_info);
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into()?);
    }
    config.root_cert = authorities(cluster).context("cannot read its certificate authority")?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    let proxy = cluster.proxy_url.as_deref().filter(|url| !url.is_empty());
    config.proxy_url = proxy.map(str::parse).transpose().context("its proxy-url is not a URL")?;
    Ok(config)
}

/// Unlike kube, kubectl ignores an empty token, prefers a token's file, and drops the line break that ends it.
fn settle_token(user: &mut AuthInfo) {
    user.token.take_if(|token| token.expose_secret().is_empty());
    if let Some(text) = user.token_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok()) {
        // A file that kube can use is left to it, as it reads that again when the token is renewed.
        user.token = (text.trim() != text).then(|| text.trim().into());
    }
}

/// kube does not name a credential plugin that is missing, and dumps all that a failing one has printed.
fn client(config: Config) -> Result<kube::Client> {
    let plugin = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone()).unwrap_or_default();
    config.try_into().map_err(|error| match error {
        kube::Error::Auth(AuthError::AuthExecStart(error)) => {
            anyhow!("cannot run the credential plugin {plugin}: {error}")
        }
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            let said = printable(String::from_utf8_lossy(&out.stderr).trim(), 400);
            anyhow!("the credential plugin {cmd} failed ({}) {said}", out.status)
        }
        other => anyhow::Error::new(other).context("cannot set up a Kubernetes client"),
    })
}

fn authorities(cluster: &kube::config::Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let bundle = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?,
        (None, Some(path)) => std::fs::read(path).with_context(|| path.clone())?,
        (None, None) => return Ok(None),
    };
    let blocks = Pem::iter_from_buffer(&bundle).collect::<Result<Vec<_>, _>>()?;
    let certificates: Vec<_> = blocks.into_iter().filter(|b| b.label == "CERTIFICATE").map(|b| b.contents).collect();
    if certificates.is_empty() {
        bail!("it holds no certificate");
    }
    Ok(Some(certificates))
}
