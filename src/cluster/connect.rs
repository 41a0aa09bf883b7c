//! Finds the API server and the credentials for it.

use std::env;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::header::{HeaderValue, USER_AGENT};
use ibmcloud_provider::cloud::proxy_from_environment;
use kube::Config;
use kube::config::Kubeconfig;
use x509_parser::pem::Pem;

use super::Cluster;

impl Cluster {
    /// None unless a file or a context is named. Nothing is sent yet.
    pub(crate) fn connect_if_named(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Option<Self>> {
        (kubeconfig.is_some() || context.is_some()).then(|| Self::connect(kubeconfig, context)).transpose()
    }

    /// Uses the first of: `kubeconfig`, `KUBECONFIG`, the pod's service account, `~/.kube/config`.
    ///
    /// One that is broken is an error: the next might be another cluster. Nothing is sent yet.
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let mut config = match kubeconfig {
            Some(path) => read(Kubeconfig::read_from(path), context)
                .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
            None if is_set("KUBECONFIG") => read(Kubeconfig::read(), context).context("cannot use KUBECONFIG")?,
            None if is_set("KUBERNETES_SERVICE_HOST") && context.is_none() => {
                Config::incluster().context("cannot use the pod's service account")?
            }
            None => read(Kubeconfig::read(), context).context(
                "no cluster was named by --kubeconfig or KUBECONFIG, and the default kubeconfig will not do",
            )?,
        };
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
        Ok(Self { client: config.try_into().context("cannot set up a Kubernetes client")?, server })
    }
}

/// kube's own conversion applies its reading of the proxy variables, and fails on as little as a trailing comma.
fn read(file: Result<Kubeconfig, kube::config::KubeconfigError>, context: Option<&str>) -> Result<Config> {
    // kube's parse error quotes the file, credentials included.
    let file = file.map_err(|error| match error {
        kube::config::KubeconfigError::Parse(_) => anyhow::anyhow!("it is not a valid kubeconfig"),
        other => anyhow::anyhow!("{other}"),
    })?;
    let name = context.or(file.current_context.as_deref()).context("it has no current context")?;
    let context = file.contexts.iter().find(|entry| entry.name == name).and_then(|entry| entry.context.as_ref());
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file.clusters.iter().find(|entry| entry.name == context.cluster).and_then(|e| e.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());

    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    config.auth_info = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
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
