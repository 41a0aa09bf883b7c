//! Rows, made into a [`Fleet`].

use std::collections::BTreeMap;
use std::sync::Arc;

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineKey};
use rusqlite::{Connection, OptionalExtension as _, Row};

use super::error::Fault;
use crate::standalone::fleet::{Fleet, Subject};

pub(super) fn fleet(connection: &Connection, earlier: &Fleet) -> Result<Fleet, Fault> {
    let machines = rows(connection, "SELECT namespace, name, version, object FROM machines", |key, row| {
        let version = Some(row.get(2)?);
        let machine = match earlier.machines.get(&key).filter(|known| known.metadata.resource_version == version) {
            Some(known) => known.clone(),
            None => Arc::new(serde_json::from_str::<Machine>(&row.get::<_, String>(3)?)?),
        };
        // Every field of a Machine has a default, so any JSON object would pass for one.
        if machine.key() != key || machine.metadata.resource_version != version {
            return Err(Fault::Damaged(format!("the row of Machine {key} holds something else")));
        }
        Ok((key, machine))
    })?;
    let sets = rows(connection, "SELECT namespace, name, object FROM sets", |key, row| {
        Ok((key, serde_json::from_str(&row.get::<_, String>(2)?)?))
    })?;
    let deleted = rows(connection, "SELECT namespace, name, kind FROM deleted", |key, row| {
        Ok(if row.get::<_, String>(2)? == "MachineSet" { Subject::set(key) } else { Subject::machine(key) })
    })?;
    let holds = rows(connection, "SELECT namespace, name, until FROM holds", |key, row| {
        Ok((key, Time::from_timestamp(row.get(2)?, 0).unwrap_or(Time::MAX_UTC)))
    })?;
    let fact = |name: &str| {
        connection
            .query_row("SELECT value FROM facts WHERE name = ?1", [name], |row| row.get::<_, String>(0))
            .optional()
    };
    let endpoints =
        fact("endpoints")?.map(|text| serde_json::from_str::<BTreeMap<String, String>>(&text)).transpose()?;
    let endpoints = endpoints.map(FromIterator::from_iter);
    let boot_watch = fact("boot-watch")?.map(|text| serde_json::from_str(&text)).transpose()?;
    let query = "SELECT namespace, sets.name, value FROM sets JOIN facts ON facts.name = concat_ws('/', 'rollout', namespace, sets.name)";
    let rollouts = rows(connection, query, |key, row| Ok((key, serde_json::from_str(&row.get::<_, String>(2)?)?)))?;
    let user_data = fact("user-data")?.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default();
    let (cluster, fingerprint_key) = (fact("cluster")?, fact("fingerprint-key")?.unwrap_or_default().into());
    Ok(Fleet { machines, sets, deleted, holds, endpoints, cluster, boot_watch, rollouts, user_data, fingerprint_key })
}

/// The rows of a query whose first two columns are a namespace and a name.
fn rows<T, C: FromIterator<T>>(
    connection: &Connection,
    query: &str,
    read: impl Fn(MachineKey, &Row) -> Result<T, Fault>,
) -> Result<C, Fault> {
    let mut statement = connection.prepare_cached(query)?;
    statement.query_and_then([], |row| read(MachineKey { namespace: row.get(0)?, name: row.get(1)? }, row))?.collect()
}
