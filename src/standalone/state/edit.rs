//! Changes to the fleet, with the meaning that they have in Kubernetes.

use std::collections::BTreeMap;

use chrono::SubsecRound as _;
use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Metadata};
use rusqlite::{Connection, OptionalExtension as _, Params, params};

use super::error::Fault;
use super::read;
use crate::manifests::Manifests;
use crate::retry::Grant;
use crate::standalone::fleet::{Fleet, StoredWatch, Subject, named_endpoints, set_hold};
use crate::standalone::rollout::Rollout;

/// A transaction that has the state to itself.
pub(crate) struct Edit<'a> {
    connection: &'a Connection,
    /// In whole seconds, as Kubernetes and IBM Cloud give their times.
    pub(super) now: Time,
}

impl<'a> Edit<'a> {
    pub(super) fn new(connection: &'a Connection, now: Time) -> Self {
        Self { connection, now: now.trunc_subsecs(0) }
    }

    pub(super) fn execute(&self, statement: &str, values: impl Params) -> Result<(), Fault> {
        self.connection.prepare_cached(statement)?.execute(values)?;
        Ok(())
    }

    /// The fleet as it is now. It shares with `earlier` the Machines that have not changed.
    pub(crate) fn fleet_after(&self, earlier: &Fleet) -> Result<Fleet, Fault> {
        read::fleet(self.connection, earlier)
    }

    /// Whether `machine` is still the stored one.
    pub(crate) fn is_current(&self, machine: &Machine) -> Result<bool, Fault> {
        let Metadata { namespace, name, resource_version, .. } = &machine.metadata;
        let query = "SELECT version FROM machines WHERE namespace = ?1 AND name = ?2";
        let stored =
            self.connection.prepare_cached(query)?.query_row([namespace, name], |row| row.get(0)).optional()?;
        Ok(stored.is_some() && stored == *resource_version)
    }

    /// Stores `machine` under a new resourceVersion, or removes it if it [is released](Machine::is_released).
    pub(crate) fn put_machine(&self, mut machine: Machine) -> Result<Machine, Fault> {
        let bump = "UPDATE facts SET value = value + 1 WHERE name = 'revision' RETURNING value";
        let version = self.connection.prepare_cached(bump)?.query_row([], |row| row.get::<_, i64>(0))?.to_string();
        machine.metadata.resource_version = Some(version.clone());
        self.identify(&mut machine.metadata);
        let Metadata { namespace, name, .. } = &machine.metadata;
        if machine.is_released() {
            self.remove_machine(&machine.key())?;
        } else {
            let row = [namespace, name, &version, &serde_json::to_string(&machine)?];
            self.execute("INSERT OR REPLACE INTO machines VALUES (?1, ?2, ?3, ?4)", row)?;
        }
        Ok(machine)
    }

    /// Removes a Machine at once, and does nothing about its VSI.
    pub(crate) fn remove_machine(&self, key: &MachineKey) -> Result<(), Fault> {
        self.execute("DELETE FROM machines WHERE namespace = ?1 AND name = ?2", [&key.namespace, &key.name])?;
        self.execute("DELETE FROM holds WHERE namespace = ?1 AND name = ?2", [&key.namespace, &key.name])
    }

    /// Asks for a Machine's deletion. It stays for as long as it has a finalizer.
    pub(crate) fn delete_machine(&self, mut machine: Machine, why: &str) -> Result<(), Fault> {
        if !machine.is_deleting() {
            machine.metadata.deletion_timestamp = Some(self.now);
            self.note(&machine.key(), "DeletionRequested", why)?;
        }
        self.put_machine(machine).map(drop)
    }

    /// Sets or lifts a hold that the manifests cannot undo.
    pub(crate) fn hold(&self, mut machine: Machine, until: Option<Time>) -> Result<(), Fault> {
        let key = machine.key();
        match until {
            Some(until) => {
                let row = params![key.namespace, key.name, until.timestamp()];
                self.execute("INSERT OR REPLACE INTO holds VALUES (?1, ?2, ?3)", row)?;
                self.note(&key, "Held", &format!("vsictl hold keeps the VSI until {until:?}"))?;
            }
            None => {
                self.execute("DELETE FROM holds WHERE namespace = ?1 AND name = ?2", [&key.namespace, &key.name])?;
                self.note(&key, "HoldReleased", "vsictl hold lifted the hold")?;
            }
        }
        set_hold(&mut machine.metadata, until);
        self.put_machine(machine).map(drop)
    }

    /// Grants one more VSI, which the manifests cannot undo.
    pub(crate) fn retry(&self, mut machine: Machine, grant: &Grant) -> Result<(), Fault> {
        let key = machine.key();
        if grant.lifts.is_some() {
            self.execute("DELETE FROM holds WHERE namespace = ?1 AND name = ?2", [&key.namespace, &key.name])?;
            self.note(&key, "HoldReleased", "vsictl retry lifted the hold")?;
        }
        self.note(&key, "Retried", &format!("vsictl retry granted one more VSI in place of {}", grant.vsi))?;
        grant.write_to(&mut machine.metadata.annotations);
        self.put_machine(machine).map(drop)
    }

    pub(crate) fn put_set(&self, mut set: MachineSet) -> Result<MachineSet, Fault> {
        self.identify(&mut set.metadata);
        let row = [&set.metadata.namespace, &set.metadata.name, &serde_json::to_string(&set)?];
        self.execute("INSERT OR REPLACE INTO sets VALUES (?1, ?2, ?3)", row)?;
        Ok(set)
    }

    pub(crate) fn put_rollout(&self, set: &MachineKey, rollout: &Rollout) -> Result<(), Fault> {
        self.execute(
            "INSERT OR REPLACE INTO facts VALUES (?1, ?2)",
            [format!("rollout/{set}"), serde_json::to_string(rollout)?],
        )
    }

    /// Removes a set and its rollout. Its Machines are deleted separately.
    pub(crate) fn remove_set(&self, key: &MachineKey) -> Result<(), Fault> {
        self.execute("DELETE FROM facts WHERE name = ?1", [format!("rollout/{key}")])?;
        self.execute("DELETE FROM sets WHERE namespace = ?1 AND name = ?2", [&key.namespace, &key.name])
    }

    /// Says whether `subject` stays deleted even though the manifests hold it.
    pub(crate) fn keep_deleted(&self, subject: &Subject, keep: bool) -> Result<(), Fault> {
        let statement = if keep {
            "INSERT OR IGNORE INTO deleted VALUES (?1, ?2, ?3)"
        } else {
            "DELETE FROM deleted WHERE namespace = ?1 AND name = ?2 AND kind = ?3"
        };
        self.execute(statement, [&subject.key.namespace, &subject.key.name, &subject.kind.to_string()])
    }

    pub(crate) fn bind_endpoints(&self, endpoints: &Endpoints) -> Result<(), Fault> {
        let named = named_endpoints(endpoints).into_iter().filter_map(|(service, url)| Some((service, url?)));
        let text = serde_json::to_string(&named.collect::<BTreeMap<_, _>>())?;
        self.execute("INSERT OR REPLACE INTO facts VALUES ('endpoints', ?1)", [text])
    }

    pub(crate) fn bind_cluster(&self, server: Option<&str>) -> Result<(), Fault> {
        match server {
            Some(server) => self.execute("INSERT OR REPLACE INTO facts VALUES ('cluster', ?1)", [server]),
            None => self.execute("DELETE FROM facts WHERE name = 'cluster'", []),
        }
    }

    pub(crate) fn remember_watch(&self, watch: &StoredWatch) -> Result<(), Fault> {
        self.execute("INSERT OR REPLACE INTO facts VALUES ('boot-watch', ?1)", [serde_json::to_string(watch)?])
    }

    /// SQLite's randomness is fit for a key, and that of our names and uids is not.
    pub(crate) fn make_fingerprint_key(&self) -> Result<(), Fault> {
        self.execute("INSERT OR IGNORE INTO facts VALUES ('fingerprint-key', hex(randomblob(32)))", [])
    }

    /// Stores what [`Fleet::take_user_data`] changes.
    pub(crate) fn take_user_data(&self, mut fleet: Fleet, manifests: &Manifests) -> Result<(), Fault> {
        let changed = fleet.take_user_data(manifests);
        for machine in changed.iter().filter_map(|key| fleet.machines.get(key)) {
            self.put_machine((**machine).clone())?;
        }
        self.execute(
            "INSERT OR REPLACE INTO facts VALUES ('user-data', ?1)",
            [serde_json::to_string(&fleet.user_data)?],
        )
    }

    fn identify(&self, metadata: &mut Metadata) {
        metadata.uid.get_or_insert_with(random_uuid);
        metadata.creation_timestamp.get_or_insert(self.now);
    }
}

fn random_uuid() -> String {
    let (time, middle, node) = (fastrand::u32(..), fastrand::u16(..), fastrand::u64(..1 << 48));
    let (version, variant) = (fastrand::u16(0x4000..0x5000), fastrand::u16(0x8000..0xc000));
    format!("{time:08x}-{middle:04x}-{version:04x}-{variant:04x}-{node:012x}")
}
