//! Secrets and the endpoint overrides, read on demand and shared for a few seconds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::TimeDelta;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::secret_key::API_KEY;
use ibmcloud_provider::machine::{API_KEY_ENTRIES, read_api_key};
use ibmcloud_provider::{Clock, Time};
use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::api::{Cluster, Collection};

const SHARED_FOR: TimeDelta = TimeDelta::seconds(5);

pub(super) fn secrets_in(namespace: Option<&str>) -> Collection {
    Collection::new("v1", "secrets", namespace)
}

#[derive(Deserialize)]
pub(super) struct Secret {
    #[serde(default)]
    data: BTreeMap<String, Encoded>,
}

#[derive(Deserialize)]
#[serde(from = "String")]
struct Encoded(SecretString);

impl From<String> for Encoded {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Secret {
    /// The value of `key`, if it is there and is text.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        String::from_utf8(BASE64_STANDARD.decode(self.data.get(key)?.0.expose_secret()).ok()?).ok()
    }

    fn value(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        if !self.data.contains_key(key) {
            return Err(HostError::no_secret_key(namespace, name, key));
        }
        let binary = || HostError::bad_secret_value(namespace, name, key, "is not UTF-8 text");
        self.text(key).map(SecretString::from).ok_or_else(binary)
    }
}

impl Cluster {
    /// The endpoint overrides in the status of the Infrastructure.
    ///
    /// Without one, a cluster with private endpoints cannot be told from one without, so that is an error.
    pub async fn endpoints(&self) -> Result<Endpoints, HostError> {
        let all = Collection::new("config.openshift.io/v1", "infrastructures", None);
        let found = self.get::<Value>(&all, "cluster").await.map_err(|e| e.cannot("read Infrastructure cluster"))?;
        let missing = |what| HostError::Missing(format!("Infrastructure cluster {what}, so the endpoints are unknown"));
        let found = found.ok_or_else(|| missing("does not exist"))?;
        let platform =
            found.pointer("/status/platformStatus").ok_or_else(|| missing("has no status.platformStatus"))?;
        let overrides = platform["ibmcloud"]["serviceEndpoints"].as_array().into_iter().flatten();
        Ok(overrides.filter_map(|entry| Some((entry["name"].as_str()?, entry["url"].as_str()?))).collect())
    }
}

type Answer<T> = Arc<OnceCell<Result<T, HostError>>>;

/// Answers, failures included, each fetched once for all who ask within a few seconds.
struct Recent<T>(Mutex<HashMap<String, (Time, Answer<T>)>>);

impl<T> Recent<T> {
    fn answer(&self, question: String, now: Time) -> Answer<T> {
        let mut answers = self.0.lock();
        // The lower bound keeps a clock that is set back from prolonging an answer.
        answers.retain(|_, (asked, _)| (-SHARED_FOR..SHARED_FOR).contains(&(now - *asked)));
        answers.entry(question).or_insert_with(|| (now, Answer::default())).1.clone()
    }
}

pub(super) struct Inputs {
    cluster: Cluster,
    clock: Arc<dyn Clock>,
    secrets: Recent<Arc<Secret>>,
    endpoints: Recent<Endpoints>,
}

impl Inputs {
    pub(super) fn new(cluster: Cluster, clock: Arc<dyn Clock>) -> Self {
        Self { cluster, clock, secrets: Recent(Mutex::default()), endpoints: Recent(Mutex::default()) }
    }

    async fn whole_secret(&self, namespace: &str, name: &str) -> Result<Arc<Secret>, HostError> {
        let fetch = || async {
            let found = self.cluster.get(&secrets_in(Some(namespace)), name).await;
            let found = found.map_err(|error| error.cannot(format_args!("read Secret {namespace}/{name}")))?;
            found.ok_or_else(|| HostError::no_secret(namespace, name))
        };
        self.secrets.answer(format!("{namespace}/{name}"), self.clock.now()).get_or_init(fetch).await.clone()
    }

    pub(super) async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.whole_secret(namespace, name).await?.value(namespace, name, key)
    }

    /// Unlike [`Host`](ibmcloud_provider::lifecycle::Host)'s own, this does not pass over an entry that is not text.
    pub(super) async fn api_key(&self, namespace: &str, name: &str) -> Result<SecretString, HostError> {
        let secret = self.whole_secret(namespace, name).await?;
        let entry = API_KEY_ENTRIES.into_iter().find(|entry| secret.data.contains_key(*entry)).unwrap_or(API_KEY);
        let key = read_api_key(secret.value(namespace, name, entry)?.expose_secret());
        key.map_err(|fault| HostError::bad_secret_value(namespace, name, entry, fault))
    }

    pub(super) async fn endpoints(&self) -> Result<Endpoints, HostError> {
        let answer = self.endpoints.answer(String::new(), self.clock.now());
        answer.get_or_init(|| self.cluster.endpoints()).await.clone()
    }
}
