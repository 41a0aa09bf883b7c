//! One HTTP exchange, bounded in time and size.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, iter};

use chrono::DateTime;
use parking_lot::Mutex;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Proxy, Response, StatusCode};
use url::Url;

use super::retry::Jitter;
use crate::clock::between;
use crate::cloud::proxy::{is_loopback, proxy_from_environment};
use crate::cloud::{CloudError, ErrorKind};
use crate::{Clock, Time};

/// Where OpenShift mounts the cluster's trusted CAs, a proxy's among them.
const OPENSHIFT_BUNDLE: &str = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";
const MAX_BODY: usize = 8 << 20;
const MAX_ERROR_BODY: usize = 256 << 10;

/// The settings and connections that all clients share.
#[derive(Clone)]
pub(super) struct Transport {
    pub(super) clock: Arc<dyn Clock>,
    pub(super) observer: Arc<dyn Fn(&'static str, &'static str) + Send + Sync>,
    pub(super) jitter: Jitter,
    pub(super) timeout: Duration,
    pub(super) roots: Vec<Certificate>,
    pub(super) proxy: Option<Proxy>,
    pub(super) read_only: bool,
    /// Each console that is being opened holds a copy.
    pub(super) consoles: Arc<()>,
    /// Built on first use, so that a host without a CA bundle can still reach a loopback endpoint.
    pub(super) connections: Arc<Mutex<HashMap<ClientKey, reqwest::Client>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ClientKey {
    loopback: bool,
    tls: bool,
    /// The one that the environment chooses.
    proxy: Option<Url>,
}

/// A reply of any status.
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Result<Vec<u8>, TransportError>,
}

/// Why there is no reply, or no whole one.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum TransportError {
    #[error("no connection: {0}")]
    Unreachable(String),
    #[error("{0}; if a proxy or a private CA signed it, add that CA to the trusted bundle")]
    Untrusted(String),
    #[error("no answer in time")]
    TimedOut,
    #[error("the connection broke before the reply was complete")]
    Truncated,
    #[error("the reply is too large")]
    TooLarge,
    #[error("the reply is not what IBM Cloud sends")]
    Unreadable,
    #[error("its pages do not come to an end")]
    Endless,
}

impl Transport {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Result<Self, CloudError> {
        let roots = match fs::read(OPENSHIFT_BUNDLE) {
            // The mount is empty until the cluster has filled it.
            Ok(pem) if pem.trim_ascii().is_empty() => Vec::new(),
            Ok(pem) => certificates(&pem, OPENSHIFT_BUNDLE)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(needs_person(format!("cannot read {OPENSHIFT_BUNDLE}: {error}"))),
        };
        Ok(Self {
            clock,
            observer: Arc::new(|_, _| {}),
            jitter: Jitter::new(fastrand::Rng::new()),
            timeout: Duration::from_secs(30),
            roots,
            proxy: None,
            read_only: false,
            consoles: Arc::default(),
            connections: Arc::default(),
        })
    }

    /// The HTTP client that may reach `url`.
    pub(super) fn http(&self, url: &Url) -> Result<reqwest::Client, CloudError> {
        let proxy = if self.proxy.is_some() { None } else { proxy_from_environment(url)? };
        let client_key = ClientKey { loopback: is_loopback(url), tls: url.scheme() == "https", proxy };
        let mut connections = self.connections.lock();
        if let Some(client) = connections.get(&client_key) {
            return Ok(client.clone());
        }
        let client = self
            .build(&client_key)
            .map_err(|error| needs_person(format!("cannot set up TLS: {}", root_cause(&error))))?;
        connections.insert(client_key, client.clone());
        Ok(client)
    }

    fn build(&self, client_key: &ClientKey) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("ibmcloud-provider/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .https_only(!client_key.loopback)
            .http1_only()
            // Shorter than any write's timeout, so that a failure to connect is known to have sent nothing.
            .connect_timeout(self.timeout / 3)
            // A write on a connection that the other side has dropped meanwhile has an unknown outcome.
            .pool_idle_timeout(Duration::from_secs(45));
        let builder = if client_key.tls {
            builder.tls_certs_merge(self.roots.iter().cloned())
        } else {
            builder.tls_certs_only([])
        };
        match (&self.proxy, &client_key.proxy) {
            (Some(proxy), _) if !client_key.loopback => builder.proxy(proxy.clone()),
            (_, Some(url)) => builder.proxy(Proxy::all(url.clone())?),
            _ => builder.no_proxy(),
        }
        .build()
    }
}

pub(super) fn certificates(pem: &[u8], source: &str) -> Result<Vec<Certificate>, CloudError> {
    let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| needs_person(format!("cannot read {source} as PEM certificates")))
}

fn needs_person(message: String) -> CloudError {
    CloudError::new(ErrorKind::NeedsPerson, message)
}

impl Reply {
    pub(super) async fn read(mut response: Response) -> Self {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let limit = if status.is_success() { MAX_BODY } else { MAX_ERROR_BODY };
        Self { status, headers, body: read_body(response, limit).await }
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    pub(super) fn date(&self) -> Option<Time> {
        http_date(self.header(DATE.as_str())?)
    }

    /// A date counts from the server's own, which spares it our skew.
    pub(super) fn retry_after(&self, now: Time) -> Option<Duration> {
        let text = self.header(RETRY_AFTER.as_str())?;
        match text.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            _ => Some(between(self.date().unwrap_or(now), http_date(text)?)),
        }
    }
}

fn http_date(text: &str) -> Option<Time> {
    DateTime::parse_from_rfc2822(text).ok().map(|date| date.to_utc())
}

async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, TransportError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(TransportError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// reqwest's own text is never used: it holds the URL, and a console's URL is a secret.
impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> Self {
        if !error.is_connect() && !error.is_builder() {
            return if error.is_timeout() { Self::TimedOut } else { Self::Truncated };
        }
        if error.is_timeout() {
            return Self::Unreachable("timed out".into());
        }
        let cause = root_cause(&error.without_url());
        if !cause.contains("certificate") {
            return Self::Unreachable(cause);
        }
        // rustls goes on to give the present time, which would change the message on every call.
        Self::Untrusted(cause.split(": verification time").next().unwrap_or_default().to_owned())
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
