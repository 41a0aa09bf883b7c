//! Calls to one endpoint: a turn at its gate, the exchange, and what the reply teaches.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use parking_lot::Mutex;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, StatusCode};
use url::Url;

use super::fault;
use super::gate::{Gate, Priority};
use super::shared::Need;
use super::transport::{self, Break, Reply, Transport};
use super::urls::Api;
use crate::clock::Reading;
use crate::cloud::{CloudError, ErrorKind};
use crate::{Clock, Time};

/// The VPC API's contract changes with this date. `wire` is written for it.
pub(super) const VPC_VERSION: [(&str, &str); 2] = [("version", "2026-09-01"), ("generation", "2")];

const SHORT_WAIT: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(30);

/// What a call does, which decides how long it may take, whether it is repeated, and what its errors mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Token,
    Read,
    List,
    Create,
    Delete,
    Tag,
    Console,
}

impl Action {
    /// What it means when the request went out and nothing usable came back.
    pub(super) fn without_answer(self) -> ErrorKind {
        match self {
            Self::Create | Self::Delete => ErrorKind::OutcomeUnknown,
            _ => ErrorKind::RetryLater,
        }
    }

    /// How long it waits for its turn.
    pub(super) fn patience(self) -> Duration {
        match self {
            Self::Delete | Self::Tag | Self::Console => SHORT_WAIT,
            Self::Token | Self::Read | Self::List | Self::Create => LONG_WAIT,
        }
    }

    pub(super) fn timeout(self, for_reads: Duration) -> Duration {
        match self {
            Self::Create => for_reads * 2,
            Self::Tag => for_reads / 6,
            Self::Token | Self::Console => for_reads / 2,
            Self::Read | Self::List | Self::Delete => for_reads,
        }
    }
}

/// One request, not yet tied to an endpoint or a token.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) action: Action,
    /// Its name in metrics, and with spaces in errors: `list_subnets`.
    pub(super) route: &'static str,
    pub(super) priority: Priority,
    pub(super) path: Vec<&'a str>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) body: Option<&'a serde_json::Value>,
    /// What the body holds that an error must not quote.
    pub(super) secret: &'a str,
}

impl<'a> Call<'a> {
    pub(super) fn new(action: Action, route: &'static str, path: &[&'a str]) -> Self {
        let priority = match action {
            Action::Delete | Action::Token => Priority::Urgent,
            Action::Read | Action::List => Priority::Read,
            Action::Create | Action::Tag | Action::Console => Priority::Normal,
        };
        Self { action, route, priority, path: path.to_vec(), query: Vec::new(), body: None, secret: "" }
    }

    pub(super) fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.query.push((name, value.into()));
        self
    }

    pub(super) fn body(self, body: &'a serde_json::Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub(super) fn meeting(self, need: Need) -> Self {
        if need.is_urgent() { Self { priority: Priority::Urgent, ..self } } else { self }
    }

    fn method(&self) -> Method {
        match self.action {
            Action::Delete => Method::DELETE,
            Action::Token => Method::POST,
            _ if self.body.is_some() => Method::POST,
            _ => Method::GET,
        }
    }
}

/// One service at one URL.
pub(super) struct Service {
    api: Api,
    pub(super) base: Url,
    gate: Arc<Gate>,
    pub(super) transport: Arc<Transport>,
    skew: Mutex<TimeDelta>,
}

impl Service {
    pub(super) fn new(api: Api, base: Url, gate: Arc<Gate>, transport: Arc<Transport>) -> Self {
        Self { api, base, gate, transport, skew: Mutex::default() }
    }

    pub(super) fn clock(&self) -> &dyn Clock {
        &*self.transport.clock
    }

    pub(super) fn skew(&self) -> TimeDelta {
        *self.skew.lock()
    }

    /// Whether a pause after a 429, if there is one, is short enough to wait out.
    pub(super) fn is_open_soon(&self) -> bool {
        !self.gate.is_closed_for(SHORT_WAIT)
    }

    /// How every error of `call` begins.
    pub(super) fn context(&self, call: &Call<'_>) -> String {
        format!("cannot {} at {}", call.route.replace('_', " "), self.base.origin().ascii_serialization())
    }

    pub(super) fn error(&self, call: &Call<'_>, kind: ErrorKind, why: &str) -> CloudError {
        CloudError::new(kind, format!("{}: {why}", self.context(call)))
    }

    pub(super) fn silence(&self, call: &Call<'_>, why: &Break) -> CloudError {
        fault::silence(call.action, &self.context(call), why)
    }

    /// Runs `attempt`, and again a few times if `call` changes nothing and the trouble may pass.
    /// `attempt` is told how long it may wait for its turn.
    pub(super) async fn persist<T, F: Future<Output = Result<T, CloudError>>>(
        &self,
        call: &Call<'_>,
        attempt: impl Fn(Duration) -> F,
    ) -> Result<T, CloudError> {
        let began = tokio::time::Instant::now();
        let mut result = attempt(call.action.patience()).await;
        if !matches!(call.action, Action::Token | Action::Read | Action::List) {
            return result;
        }
        for delay in self.transport.jitter.delays() {
            let Err(error) = &result else { break };
            // A slow failure has already cost the caller more than a retry is worth.
            let was_slow = began.elapsed() > self.transport.timeout / 6;
            if error.kind != ErrorKind::RetryLater || was_slow || !self.is_open_soon() {
                break;
            }
            self.clock().sleep(delay).await;
            result = attempt(SHORT_WAIT).await;
        }
        result
    }

    /// Sends `call` once, with whatever `authorize` adds. Any status is a reply.
    pub(super) async fn send(
        &self,
        call: &Call<'_>,
        patience: Duration,
        authorize: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, CloudError> {
        let url = self.url(call)?;
        let http = self.transport.http(&url)?;
        let turn = self.gate.enter(call.priority, patience).await.ok_or_else(|| {
            self.error(call, ErrorKind::RetryLater, "not sent, because the endpoint is slow or is limiting our calls")
        })?;
        let mut request = authorize(http.request(call.method(), url).header(ACCEPT, "application/json"));
        if let Some(body) = call.body {
            request = request.json(body);
        }
        let sent = self.clock().now();
        let result = Box::pin(transport::exchange(request, call.action.timeout(self.transport.timeout))).await;
        let received = Reading::of(self.clock());
        self.report(
            call,
            result.as_ref().and_then(|reply| match &reply.body {
                Err(why) if reply.status.is_success() => Err(why),
                _ => Ok(reply.status),
            }),
        );
        let reply = result.map_err(|why| self.silence(call, &why))?;
        if let Some(date) = reply.date() {
            *self.skew.lock() = skew(date, sent, received.wall);
        }
        match reply.status {
            StatusCode::TOO_MANY_REQUESTS => turn.refused(received.monotonic, reply.retry_after(received.wall)),
            _ => turn.accepted(received.monotonic),
        }
        Ok(reply)
    }

    pub(super) fn report(&self, call: &Call<'_>, result: Result<StatusCode, &Break>) {
        let outcome = fault::outcome(result);
        tracing::debug!(route = call.route, outcome, "called IBM Cloud");
        (self.transport.observer)(call.route, outcome);
    }

    /// What `read` makes of a success, or the error that the reply stands for, without any of `secrets`.
    pub(super) fn interpret<T>(
        &self,
        call: &Call<'_>,
        reply: &Reply,
        secrets: &[&str],
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, CloudError> {
        if !reply.status.is_success() {
            return Err(fault::refusal(call, &self.context(call), reply, secrets));
        }
        let body = reply.body.as_ref().map_err(|why| self.silence(call, why))?;
        read(body).ok_or_else(|| self.silence(call, &Break::Unreadable))
    }

    fn url(&self, call: &Call<'_>) -> Result<Url, CloudError> {
        // No escape keeps these from changing the path, and the request would then be about a whole collection.
        let is_lost = |segment: &str| matches!(segment, "" | "." | "..") || segment.contains(char::is_control);
        if let Some(segment) = call.path.iter().find(|segment| is_lost(segment)) {
            return Err(self.error(call, ErrorKind::NeedsPerson, &format!("{segment:?} is not a name or an id")));
        }
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(&call.path);
        }
        if self.api == Api::Vpc {
            url.query_pairs_mut().extend_pairs(VPC_VERSION);
        }
        for (name, value) in &call.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        Ok(url)
    }
}

/// `Date` is cut to whole seconds and stamped at some point during the call, so only what lies outside that is skew.
fn skew(date: Time, sent: Time, received: Time) -> TimeDelta {
    if sent - date <= TimeDelta::seconds(1) && date <= received { TimeDelta::zero() } else { date - received }
}
