//! Calls to one service under one credential.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use super::iam::{Credential, Token};
use super::renewals::Renewals;
use super::service::{Action, Call, Service};
use super::transport::{Break, Reply};
use super::wire::Page;
use super::{fault, urls};
use crate::cloud::{CloudError, ErrorKind};
use crate::redact::redact;

pub(super) const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 200;
const MAX_ITEMS: usize = MAX_PAGES * PAGE_SIZE;

pub(super) struct Session {
    pub(super) service: Service,
    credential: Arc<Credential>,
    renewals: Renewals,
}

impl Session {
    pub(super) fn new(service: Service, credential: Arc<Credential>) -> Self {
        Self { service, credential, renewals: Renewals::default() }
    }

    pub(super) async fn account(&self) -> Result<String, CloudError> {
        let account = self.credential.token().await?.account.clone();
        account.ok_or_else(|| CloudError::new(ErrorKind::NeedsPerson, "the token from IAM names no account"))
    }

    /// Makes `call`, and returns what `read` makes of the body of a success.
    pub(super) async fn call<T>(&self, call: &Call<'_>, read: impl Fn(&[u8]) -> Option<T>) -> Result<T, CloudError> {
        let read = &read;
        // A failure to get a token has had its own retries, so it travels past these as a value.
        let attempt = |patience| async move {
            let mut token = match self.token(call).await {
                Ok(token) => token,
                Err(error) => return Ok(Err(error)),
            };
            let mut reply = self.send(call, patience, &token).await?;
            // A 401 is given before anything is done, so even a write can be repeated.
            if let Some(cause) = fault::unauthorized(call.action, &reply)
                && self.renewals.may_help(cause, self.service.clock().monotonic())
            {
                self.credential.discard(&token);
                token = match self.token(call).await {
                    Ok(token) => token,
                    Err(error) => return Ok(Err(error)),
                };
                reply = self.send(call, patience, &token).await?;
                if let Some(cause) = fault::unauthorized(call.action, &reply) {
                    self.renewals.was_futile(cause, self.service.clock().monotonic());
                }
            }
            // So is a 429, which is how the limit is learnt, and should not fail a create. A delete is not sent again,
            // because the reads on which it rests are ageing.
            let is_refused = reply.status == StatusCode::TOO_MANY_REQUESTS;
            if is_refused && call.action == Action::Create && self.service.is_open_soon() {
                reply = self.send(call, patience, &token).await?;
            }
            let secrets = [self.credential.key(), token.bearer.expose_secret(), call.secret];
            self.service.interpret(call, &reply, &secrets, read).map(Ok)
        };
        Box::pin(self.service.persist(call, attempt)).await?
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T, CloudError> {
        self.call(call, |body| serde_json::from_slice(body).ok()).await
    }

    /// Text from a success that goes into an error.
    pub(super) fn quote(&self, text: &str) -> String {
        let token = self.credential.valid();
        let bearer = token.as_ref().map_or("", |token| token.bearer.expose_secret());
        redact(text, &[self.credential.key(), bearer], 400)
    }

    pub(super) fn pages<'a>(&'a self, call: Call<'a>) -> Pages<'a> {
        let call = call.with("limit", PAGE_SIZE.to_string());
        Pages {
            session: self,
            next: Some(call.clone()),
            first: call,
            seen: HashSet::new(),
            items: 0,
            spent: Duration::ZERO,
        }
    }

    async fn send(&self, call: &Call<'_>, patience: Duration, token: &Token) -> Result<Reply, CloudError> {
        self.service.send(call, patience, |request| request.bearer_auth(token.bearer.expose_secret())).await
    }

    /// A call that may wait only briefly for its turn does not wait long for IAM either.
    async fn token(&self, call: &Call<'_>) -> Result<Arc<Token>, CloudError> {
        if !matches!(call.action, Action::Delete | Action::Tag | Action::Console) {
            return self.credential.token().await;
        }
        tokio::time::timeout(call.action.patience(), self.credential.token()).await.unwrap_or_else(|_| {
            let late =
                || self.service.error(call, ErrorKind::RetryLater, "not sent, because IAM is slow to give a token");
            self.credential.valid().ok_or_else(late)
        })
    }
}

/// A collection, read page by page.
pub(super) struct Pages<'a> {
    session: &'a Session,
    first: Call<'a>,
    next: Option<Call<'a>>,
    seen: HashSet<String>,
    items: usize,
    spent: Duration,
}

impl Pages<'_> {
    /// The next page. A listing that cannot be followed to its end is an error, and never a short list.
    pub(super) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Page<T>>, CloudError> {
        let Some(call) = self.next.take() else { return Ok(None) };
        let service = &self.session.service;
        let began = tokio::time::Instant::now();
        let page: Page<T> = self.session.call(&call, Page::read).await?;
        self.spent += began.elapsed();
        self.items += page.items.len();
        if page.unreadable > 0 {
            tracing::warn!(route = call.route, count = page.unreadable, "skipped items that could not be read");
        }
        if let Some(href) = &page.next {
            // Only the token is taken from the link, so that it cannot lead the credential to another host.
            let start = service.base.join(href).ok().and_then(|link| urls::parameter(&link, "start"));
            let start = start.filter(|start| start.len() <= 4096 && self.seen.insert(start.clone()));
            let is_bounded =
                self.seen.len() < MAX_PAGES && self.items < MAX_ITEMS && self.spent < service.transport.timeout * 10;
            let start = start.filter(|_| is_bounded).ok_or_else(|| service.silence(&call, &Break::Endless))?;
            self.next = Some(self.first.clone().with("start", start));
        }
        Ok(Some(page))
    }

    pub(super) async fn all<T: DeserializeOwned>(mut self) -> Result<Vec<T>, CloudError> {
        let mut items = Vec::new();
        while let Some(page) = self.next().await? {
            items.extend(page.items);
        }
        Ok(items)
    }
}
