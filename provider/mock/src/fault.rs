//! Faults that strike calls.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Error, Reason, Result, Route, clock::seconds, guest::matches};

/// Something that goes wrong with calls to a route, until it is cleared or has struck `times` calls.
///
/// A call suffers one fault at most: the oldest that is due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fault {
    route: Route,
    effect: Effect,
    name: Option<String>,
    times: Option<u32>,
    after: Option<u32>,
    every: Option<u32>,
    retry_after: Option<String>,
}

/// What a [`Fault`] does to a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Effect {
    /// The call has no effect and gets an error in its service's shape.
    Error {
        /// The HTTP status.
        status: u16,
        /// IBM's code. The default suits the status.
        code: Option<String>,
        /// IBM's message.
        message: Option<String>,
    },
    /// The call has no effect and gets this body as `text/html`, as from a proxy.
    Raw {
        /// The HTTP status.
        status: u16,
        /// The body.
        body: String,
    },
    /// The call takes effect, and its reply comes this much real time later.
    Delay(#[serde(with = "seconds")] Duration),
    /// The call takes effect only after this much real time, even if the caller has gone by then.
    Stall(#[serde(with = "seconds")] Duration),
    /// The call has no effect, and the connection drops.
    Disconnect,
    /// The call takes effect, and the connection drops.
    LoseReply,
    /// The call takes effect, and its reply is withheld until the fault is cleared.
    Hold,
    /// A delete is accepted, and the VSI stays `deleting` until the fault is cleared.
    StayDeleting,
    /// A delete is accepted, and in the end the VSI is `failed` instead of gone.
    DeleteFails(Reason),
    /// An attach or detach has no effect and gets 200 with `is_error` and this message.
    TagError(String),
}

impl Fault {
    /// `effect` on every call to `route`.
    pub fn new(route: Route, effect: Effect) -> Self {
        Self { route, effect, name: None, times: None, after: None, every: None, retry_after: None }
    }

    /// An error with the usual code for `status`.
    pub fn status(route: Route, status: u16) -> Self {
        Self::new(route, Effect::Error { status, code: None, message: None })
    }

    /// An error with IBM's `code` and `message`.
    pub fn error(route: Route, status: u16, code: &str, message: &str) -> Self {
        Self::new(route, Effect::Error { status, code: Some(code.into()), message: Some(message.into()) })
    }

    /// See [`Effect::Raw`].
    pub fn raw(route: Route, status: u16, body: &str) -> Self {
        Self::new(route, Effect::Raw { status, body: body.into() })
    }

    /// See [`Effect::Delay`].
    pub fn delay(route: Route, by: Duration) -> Self {
        Self::new(route, Effect::Delay(by))
    }

    /// See [`Effect::LoseReply`].
    pub fn lose_reply(route: Route) -> Self {
        Self::new(route, Effect::LoseReply)
    }

    /// See [`Effect::Hold`] and [`MockCloud::reached`](crate::MockCloud::reached).
    pub fn hold(route: Route) -> Self {
        Self::new(route, Effect::Hold)
    }

    /// See [`Effect::StayDeleting`].
    pub fn stay_deleting() -> Self {
        Self::new(Route::DeleteInstance, Effect::StayDeleting)
    }

    /// See [`Effect::DeleteFails`].
    pub fn delete_fails(code: &str, message: &str) -> Self {
        Self::new(Route::DeleteInstance, Effect::DeleteFails(Reason::new(code, message)))
    }

    /// See [`Effect::TagError`].
    pub fn tag_error(route: Route, message: &str) -> Self {
        Self::new(route, Effect::TagError(message.into()))
    }

    setters! {
        /// Strikes only calls about a VSI whose name fits this pattern, in which `*` stands for any text.
        named => name: &str;
        /// Strikes this many calls and no more.
        times => times: u32;
        /// Lets this many calls pass first.
        after => after: u32;
        /// Strikes one call in this many, beginning with the first.
        every => every: u32;
    }

    /// Adds a `Retry-After` header: a number of seconds, or a date.
    #[must_use]
    pub fn retry_after(mut self, value: impl ToString) -> Self {
        self.retry_after = Some(value.to_string());
        self
    }

    fn problem(&self) -> Option<&'static str> {
        match (&self.effect, self.route) {
            (Effect::Error { status, .. } | Effect::Raw { status, .. }, _) if !(200..600).contains(status) => {
                Some("a fault's status must be from 200 to 599")
            }
            (Effect::StayDeleting | Effect::DeleteFails(_), route) if route != Route::DeleteInstance => {
                Some("stayDeleting and deleteFails need the route deleteInstance")
            }
            (Effect::TagError(_), route) if !matches!(route, Route::AttachTags | Route::DetachTags) => {
                Some("tagError needs the route attachTags or detachTags")
            }
            _ if self.every == Some(0) => Some("a fault's `every` must be at least 1"),
            _ if self.retry_after.as_ref().is_some_and(|value| axum::http::HeaderValue::from_str(value).is_err()) => {
                Some("a fault's `retryAfter` must be fit for a header")
            }
            _ => None,
        }
    }
}

/// Names an injected [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FaultId(u64);

/// A fault, applied to one call.
pub(crate) struct FaultHit {
    pub(crate) id: FaultId,
    pub(crate) effect: Effect,
    pub(crate) retry_after: Option<String>,
}

struct Armed {
    fault: Fault,
    seen: u32,
    triggered: u32,
}

#[derive(Default)]
pub(crate) struct Faults {
    armed: BTreeMap<FaultId, Armed>,
    /// For every fault there ever was, the calls that it struck and that have had their effect.
    hits: BTreeMap<FaultId, usize>,
}

impl Faults {
    pub(crate) fn add(&mut self, fault: Fault) -> Result<FaultId> {
        if let Some(problem) = fault.problem() {
            return Err(Error::Invalid(problem.into()));
        }
        let id = FaultId(self.hits.len() as u64 + 1);
        self.armed.insert(id, Armed { fault, seen: 0, triggered: 0 });
        self.hits.insert(id, 0);
        Ok(id)
    }

    pub(crate) fn hit(&mut self, route: Route, name: Option<&str>) -> Option<FaultHit> {
        self.armed.iter_mut().find_map(|(&id, Armed { fault, seen, triggered })| {
            let fits = fault.name.as_ref().is_none_or(|pattern| name.is_some_and(|name| matches(pattern, name)));
            if !fits || !fault.route.covers(route) || fault.times.is_some_and(|times| *triggered >= times) {
                return None;
            }
            let turn = seen.checked_sub(fault.after.unwrap_or(0));
            *seen = seen.saturating_add(1);
            turn.filter(|turn| turn.is_multiple_of(fault.every.unwrap_or(1)))?;
            *triggered = triggered.saturating_add(1);
            Some(FaultHit { id, effect: fault.effect.clone(), retry_after: fault.retry_after.clone() })
        })
    }

    pub(crate) fn count_hit(&mut self, id: FaultId) {
        self.hits.entry(id).and_modify(|hits| *hits += 1);
    }

    pub(crate) fn hits(&self, id: FaultId) -> Option<usize> {
        self.hits.get(&id).copied()
    }

    pub(crate) fn is_armed(&self, id: FaultId) -> bool {
        self.armed.contains_key(&id)
    }

    /// Clears one fault, or all.
    pub(crate) fn clear(&mut self, which: Option<FaultId>) {
        self.armed.retain(|id, _| which.is_some_and(|which| which != *id));
    }
}
