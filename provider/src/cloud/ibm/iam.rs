//! One API key, and the token that all its callers share.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::call::{Action, Call};
use super::service::Service;
use super::shared::{Moment, within};
use crate::Monotonic;
use crate::cloud::{CloudError, ErrorKind};

/// How long a refusal is cached, and how long after a failed early renewal the next is tried.
const HOLD_OFF: Duration = Duration::from_secs(10);
/// The shortest lifetime that an account can choose, assumed when IAM gives none.
const MIN_LIFETIME: u64 = 900;

pub(super) struct Credential {
    iam: Service,
    key: SecretString,
    state: Mutex<State>,
    flight: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    token: Option<Arc<Token>>,
    failure: Option<(CloudError, Moment)>,
}

pub(super) struct Token {
    pub(super) bearer: SecretString,
    pub(super) account: Option<String>,
    /// Its lifetime counts from when we asked, on our clock, so that skew cannot stretch it.
    asked: Moment,
    lifetime: Duration,
}

impl Credential {
    pub(super) fn new(iam: Service, key: &str) -> Self {
        Self { iam, key: key.into(), state: Mutex::default(), flight: tokio::sync::Mutex::new(()) }
    }

    pub(super) fn key(&self) -> &str {
        self.key.expose_secret()
    }

    /// A valid token. One caller renews it early, while the others carry on with the old one.
    pub(super) async fn token(&self) -> Result<Arc<Token>, CloudError> {
        let asked = Moment::now(self.iam.clock());
        if let Some(known) = self.known(asked) {
            return known;
        }
        let _flight = match (self.flight.try_lock(), self.valid()) {
            (Ok(flight), _) => flight,
            (Err(_), Some(old)) => return Ok(old),
            (Err(_), None) => self.flight.lock().await,
        };
        if let Some(known) = self.known(asked) {
            return known;
        }
        match Box::pin(self.exchange()).await {
            Ok(token) => {
                let mut state = self.state.lock();
                state.failure = None;
                Ok(state.token.insert(Arc::new(token)).clone())
            }
            Err(error) => {
                self.state.lock().failure = Some((error.clone(), Moment::now(self.iam.clock())));
                let old = self.valid().ok_or_else(|| error.clone())?;
                tracing::warn!(%error, "the token could not be renewed; the old one is still valid");
                Ok(old)
            }
        }
    }

    /// Drops a token that a service refused, unless another caller has already replaced it.
    pub(super) fn discard(&self, refused: &Arc<Token>) {
        self.state.lock().token.take_if(|current| Arc::ptr_eq(current, refused));
    }

    pub(super) fn valid(&self) -> Option<Arc<Token>> {
        self.state.lock().token.clone().filter(|token| token.is_valid(self.iam.clock().monotonic()))
    }

    /// The answer, unless IAM must be asked.
    fn known(&self, asked: Moment) -> Option<Result<Arc<Token>, CloudError>> {
        let (now, token) = (Moment::now(self.iam.clock()), self.valid());
        let failure = self.state.lock().failure.clone();
        let is_recent = |failed: &Moment| within(failed.time, now.time, HOLD_OFF);
        match (token, failure) {
            (Some(token), _) if !token.is_due(now) => Some(Ok(token)),
            (Some(token), Some((_, failed))) if is_recent(&failed) => Some(Ok(token)),
            (None, Some((error, failed))) if failed > asked => Some(Err(error)),
            (None, Some((error, failed))) if error.kind != ErrorKind::RetryLater && is_recent(&failed) => {
                Some(Err(error))
            }
            _ => None,
        }
    }

    async fn exchange(&self) -> Result<Token, CloudError> {
        let call = &Call::new(Action::Token, "get_token", &["token"]);
        let form = &[
            ("grant_type", "urn:ibm:params:oauth:grant-type:apikey"),
            ("apikey", self.key()),
            ("response_type", "cloud_iam"),
        ];
        let attempt = |max_wait| async move {
            let asked = Moment::now(self.iam.clock());
            let reply = self.iam.send(call, max_wait, |request| request.form(form)).await?;
            self.iam.interpret(call, &reply, &[self.key()], |body| Token::read(body, asked))
        };
        self.iam.with_retries(call, attempt).await
    }
}

impl Token {
    fn is_due(&self, now: Moment) -> bool {
        self.asked.age(now) >= self.lifetime * 4 / 5
    }

    /// It must outlast the wait for a permit.
    fn is_valid(&self, now: Monotonic) -> bool {
        now.since(self.asked.time) < self.lifetime - self.lifetime / 60
    }

    fn read(body: &[u8], asked: Moment) -> Option<Self> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u64>,
        }
        let Grant { access_token, expires_in } = serde_json::from_slice(body).ok()?;
        if access_token.is_empty() || !access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let lifetime = Duration::from_secs(expires_in.unwrap_or(MIN_LIFETIME).clamp(10, 86_400));
        Some(Self { account: account(&access_token), bearer: access_token.into(), asked, lifetime })
    }
}

/// The claim `account.bss`. The signature is for the services to check.
fn account(jwt: &str) -> Option<String> {
    let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    let account = claims.pointer("/account/bss")?.as_str()?;
    super::wire::is_id(account).then(|| account.to_owned())
}
