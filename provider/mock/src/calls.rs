//! The log of calls, their counts, and the rate limit.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Route,
    clock::{Time, later},
    route::Service,
};

const LOG_LENGTH: usize = 20_000;

/// One call to the cloud. Calls to the control routes are not logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Call {
    /// When it took effect, on the mock's clock.
    pub at: DateTime<Utc>,
    /// Its route.
    pub route: Route,
    /// Its path and query. A console's query is left out, since it holds a token.
    pub path: String,
    /// The status of its reply, even if that was lost; 0 if it was dropped unread.
    pub status: u16,
    /// The name of the VSI that it was about, if any.
    pub name: Option<String>,
    /// The `X-Request-Id` of the reply, which is also the `trace` of an error.
    pub request_id: String,
}

/// Totals since the start or the last reset. Unlike the log, they forget nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Counts {
    /// All calls.
    pub total: usize,
    /// Calls by route.
    pub by_route: BTreeMap<Route, usize>,
    /// Calls by the status of their reply.
    pub by_status: BTreeMap<u16, usize>,
    /// The most calls that were in flight at once.
    pub peak_in_flight: usize,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) log: VecDeque<Call>,
    pub(crate) counts: Counts,
    in_flight: usize,
    /// When each service's allowance will be whole again.
    busy_until: HashMap<Service, Time>,
}

impl Calls {
    pub(crate) fn record(&mut self, call: Call) {
        self.counts.total += 1;
        *self.counts.by_route.entry(call.route).or_default() += 1;
        *self.counts.by_status.entry(call.status).or_default() += 1;
        if self.log.len() == LOG_LENGTH {
            self.log.pop_front();
        }
        self.log.push_back(call);
    }

    pub(crate) fn enter(&mut self) {
        self.in_flight += 1;
        self.counts.peak_in_flight = self.counts.peak_in_flight.max(self.in_flight);
    }

    pub(crate) fn leave(&mut self) {
        self.in_flight -= 1;
    }

    /// Whether a call fits in the limit. A refused call uses none of the allowance.
    pub(crate) fn admit(&mut self, service: Service, per_second: u32, now: Time) -> bool {
        const SECOND: Duration = Duration::from_secs(1);
        let Some(cost) = SECOND.checked_div(per_second) else { return false };
        let horizon = later(now, SECOND);
        let busy_until = self.busy_until.entry(service).or_insert(now);
        // The upper bound matters only when the clock has been set back.
        *busy_until = (*busy_until).min(horizon).max(now);
        let admitted = later(*busy_until, cost) <= horizon;
        if admitted {
            *busy_until = later(*busy_until, cost);
        }
        admitted
    }
}
