//! Events and evidence. Both are bounded, and both outlive their Machine by a week.

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{Event, Evidence};
use ibmcloud_provider::machine::MachineKey;
use rusqlite::{Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Edit, Fault, State, StateError};

pub(super) const EVENTS_PER_MACHINE: u32 = 50;
const WEEK_IN_SECONDS: i64 = 7 * 24 * 3600;

/// Something that happened to a Machine. It is stored as JSON, so a field may only be added.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastEvent {
    pub time: Time,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl State {
    /// The last events of the Machine of that name, which may be gone, oldest first.
    pub fn events(&self, key: &MachineKey) -> Result<Vec<PastEvent>, StateError> {
        let query = "SELECT object FROM events WHERE namespace = ?1 AND name = ?2 ORDER BY id";
        self.objects(query, [&key.namespace, &key.name])
    }

    /// What is kept at `now` of the stuck VSIs of the Machine of that name, which may be gone, oldest first.
    pub fn evidence(&self, key: &MachineKey, now: Time) -> Result<Vec<Evidence>, StateError> {
        let query = "SELECT object FROM evidence WHERE namespace = ?1 AND name = ?2 AND expires > ?3 ORDER BY expires";
        self.objects(query, params![key.namespace, key.name, now.timestamp()])
    }

    /// The namespaces in which a Machine called `name` has a history.
    pub(crate) fn namespaces_of(&self, name: &str) -> Result<Vec<String>, StateError> {
        let query = "SELECT DISTINCT json_quote(namespace) FROM events WHERE name = ?1 ORDER BY 1";
        self.objects(query, [name])
    }

    fn objects<T: DeserializeOwned>(&self, query: &str, values: impl Params) -> Result<Vec<T>, StateError> {
        self.read(|connection| {
            let mut statement = connection.prepare_cached(query)?;
            statement.query_and_then(values, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?.collect()
        })
    }
}

impl Edit<'_> {
    pub(crate) fn add_event(&self, key: &MachineKey, event: Event) -> Result<(), Fault> {
        let Event { warning, reason, message, .. } = event;
        self.remember(key, &PastEvent { time: self.now, warning, reason, message })
    }

    /// Records what a person or the manifests asked for.
    pub(crate) fn note(&self, key: &MachineKey, reason: &str, message: &str) -> Result<(), Fault> {
        self.remember(
            key,
            &PastEvent { time: self.now, warning: false, reason: reason.into(), message: message.into() },
        )
    }

    fn remember(&self, key: &MachineKey, event: &PastEvent) -> Result<(), Fault> {
        let row = params![key.namespace, key.name, event.time.timestamp(), serde_json::to_string(event)?];
        self.execute("INSERT INTO events (namespace, name, time, object) VALUES (?1, ?2, ?3, ?4)", row)?;
        self.execute(
            "DELETE FROM events WHERE id IN
             (SELECT id FROM events WHERE namespace = ?1 AND name = ?2 ORDER BY id DESC LIMIT -1 OFFSET ?3)",
            params![key.namespace, key.name, EVENTS_PER_MACHINE],
        )
    }

    pub(crate) fn keep_evidence(&self, evidence: &Evidence) -> Result<(), Fault> {
        let Evidence { instance_id, namespace, machine, .. } = evidence;
        let (expires, object) = (evidence.expires_at().timestamp(), serde_json::to_string(evidence)?);
        let row = params![instance_id, namespace, machine, expires, object];
        self.execute("INSERT OR REPLACE INTO evidence VALUES (?1, ?2, ?3, ?4, ?5)", row)?;
        self.execute(
            "DELETE FROM evidence WHERE rowid IN
             (SELECT rowid FROM evidence ORDER BY expires DESC, rowid DESC LIMIT -1 OFFSET ?1)",
            [i64::try_from(Evidence::CAP).unwrap_or(i64::MAX)],
        )
    }

    /// Discards evidence that has expired, and the week-old events of Machines that are gone.
    pub(crate) fn expire_history(&self) -> Result<(), Fault> {
        let now = self.now.timestamp();
        self.execute("DELETE FROM evidence WHERE expires <= ?1", [now])?;
        self.execute(
            "DELETE FROM events WHERE time < ?1 AND (namespace, name) NOT IN (SELECT namespace, name FROM machines)",
            [now - WEEK_IN_SECONDS],
        )
    }
}
