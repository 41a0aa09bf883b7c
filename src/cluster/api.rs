//! Calls to the API server: bounded in time, never repeated, and read into types that hold only what we use.

use std::error::Error;
use std::time::Duration;

use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::text::printable;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{Request, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) const CALL_LIMIT: Duration = Duration::from_secs(15);
/// A page is held whole, and a Node can weigh 30 kB.
const PAGE: u32 = 50;
const METADATA_PAGE: u32 = 200;
/// The API server says no more than "Unauthorized".
const NOT_LOGGED_IN: &str =
    "the login has expired or is not valid (401 Unauthorized); log in again, as with `oc login`";

/// A connection to a Kubernetes API server.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    /// The API server's host, port and path.
    pub(super) server: String,
}

/// Why a call failed.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{}", if .0.code == 401 { NOT_LOGGED_IN } else { &.0.message })]
    Refused(Box<Status>),
    /// There was no answer that could be read. A write may have taken effect.
    #[error("{0}")]
    Unanswered(String),
}

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    /// Whether the API server says that the object is absent. A 404 from a proxy, or for a whole kind, does not.
    pub(crate) fn is_absent(&self) -> bool {
        let names_object = |status: &Status| status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        matches!(self, Self::Refused(status) if status.code == 404 && names_object(status))
    }

    /// As a host's failure to do `what`.
    pub(crate) fn cannot(&self, what: impl std::fmt::Display) -> HostError {
        HostError::Unavailable(format!("cannot {what}: {}", printable(&self.to_string(), 400)))
    }

    /// As a host's failure to write `object` as it was read.
    pub(super) fn cannot_write(&self, object: impl std::fmt::Display) -> HostError {
        let changed = self.is_absent() || self.code() == Some(409);
        if changed { HostError::Conflict } else { self.cannot(format_args!("write {object}")) }
    }

    /// The outer errors of an HTTP stack say little, so this keeps the innermost.
    pub(super) fn unanswered(error: &(dyn Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |&error| error.source()).take(16).last().unwrap_or(error);
        Self::Unanswered(format!("no answer from the API server: {cause}"))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::unanswered(&other),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unanswered(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unanswered(format!("the API server's answer is unreadable: {error}"))
    }
}

/// The objects of one kind, or some of them.
#[derive(Debug, Clone)]
pub(crate) struct Collection {
    pub(super) plural: &'static str,
    pub(super) requests: Request,
    pub(super) selection: ListParams,
    metadata_only: bool,
}

impl Collection {
    /// The objects in `namespace`, or all of them.
    pub(crate) fn new(api_version: &str, plural: &'static str, namespace: Option<&str>) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let encode = |name: &str| url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>();
        let scope = namespace.map(|namespace| format!("namespaces/{}/", encode(namespace))).unwrap_or_default();
        let requests = Request::new(format!("/{root}/{api_version}/{scope}{plural}"));
        Self { plural, requests, selection: ListParams::default().limit(PAGE), metadata_only: false }
    }

    pub(super) fn with_fields(self, selector: &str) -> Self {
        Self { selection: self.selection.fields(selector), ..self }
    }

    pub(super) fn with_labels(self, selector: &str) -> Self {
        Self { selection: self.selection.labels(selector), ..self }
    }

    pub(super) fn metadata_only(self) -> Self {
        Self { metadata_only: true, selection: self.selection.limit(METADATA_PAGE), ..self }
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default, rename = "continue")]
    next: String,
}

pub(super) async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = || ApiError::Unanswered(format!("no answer from the API server within {}s", limit.as_secs()));
    tokio::time::timeout(limit, call).await.map_err(|_| late())?
}

impl Cluster {
    /// kube's client. It never retries, and its calls have no time limit.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    // kube's typed calls log a body that they cannot parse, which may be a Secret.
    pub(super) async fn send(&self, request: http::Request<Vec<u8>>) -> Result<String, ApiError> {
        within(CALL_LIMIT, async { Ok(self.client.request_text(request).await?) }).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, from: &Collection, name: &str) -> Result<Option<T>, ApiError> {
        match self.send(from.requests.get(name, &GetParams::default())?).await {
            Ok(body) => Ok(Some(serde_json::from_str(&body)?)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Shows `visit` each object as it is now, a page at a time. Returns the resourceVersion to watch from.
    pub(super) async fn scan(
        &self,
        collection: &Collection,
        mut visit: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<String, ApiError> {
        let (requests, mut selection) = (&collection.requests, collection.selection.clone());
        loop {
            let request =
                if collection.metadata_only { requests.list_metadata(&selection) } else { requests.list(&selection) };
            let body = self.send(request?).await?;
            let page: Page = serde_json::from_str(&body)?;
            page.items.into_iter().flatten().try_for_each(|item| visit(item.get()))?;
            if page.metadata.next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            selection.continue_token = Some(page.metadata.next);
        }
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, collection: &Collection) -> Result<Vec<T>, ApiError> {
        self.list_with(collection, |json| serde_json::from_str(json)).await
    }

    pub(super) async fn list_with<T>(
        &self,
        collection: &Collection,
        read: impl Fn(&str) -> serde_json::Result<T>,
    ) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        self.scan(collection, |json| read(json).map(|item| items.push(item))).await?;
        Ok(items)
    }

    pub(super) async fn create(&self, within: &Collection, object: &Value) -> Result<(), ApiError> {
        self.send(within.requests.create(&PostParams::default(), serde_json::to_vec(object)?)?).await.map(drop)
    }

    /// Sends a JSON merge patch, and returns the object as it is then stored.
    pub(super) async fn patch(
        &self,
        within: &Collection,
        name: &str,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<String, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let request = match subresource {
            Some(subresource) => within.requests.patch_subresource(subresource, name, &params, &patch),
            None => within.requests.patch(name, &params, &patch),
        };
        self.send(request?).await
    }

    /// Deletes the object with that uid. It is no error if it has gone, or another has taken its name.
    pub(super) async fn delete(&self, from: &Collection, name: &str, uid: &str) -> Result<(), ApiError> {
        let only = Preconditions { uid: Some(uid.into()), resource_version: None };
        match self.send(from.requests.delete(name, &DeleteParams::default().preconditions(only))?).await {
            Err(error) if !error.is_absent() && error.code() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}
