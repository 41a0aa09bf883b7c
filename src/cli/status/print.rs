//! Prints a reading in the format that was asked for.

use std::borrow::Cow;
use std::sync::Arc;

use ibmcloud_provider::machine::Machine;
use serde::Serialize;

use super::reading::Reading;
use super::table::Rows;
use crate::cluster::Unreadable;
use crate::inventory::{Inventory, Selection, ansible, prometheus};
use crate::output;

pub(super) enum Printer<'a> {
    Table(Rows),
    Json,
    Yaml,
    /// `one_line` lets a reader of a watch tell one inventory from the next.
    Inventory {
        tool: Tool<'a>,
        one_line: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Tool<'a> {
    Ansible(ansible::Layout<'a>),
    Prometheus { port: u16 },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<Cow<'a, Machine>>,
}

impl Printer<'_> {
    /// Prints all of `reading`, or what is new since `earlier`: the rows that differ, or the whole document again.
    pub(super) fn print(&mut self, reading: &Reading, earlier: Option<&Reading>) -> anyhow::Result<()> {
        for (key, unreadable) in &reading.unreadable {
            let is_new = earlier.and_then(|earlier| earlier.unreadable.get(key)) != Some(unreadable);
            if is_new && matches!(unreadable, Unreadable::Fields(_)) {
                output::warning(format_args!("machine/{}: its {unreadable}, and is left out", key.name));
            }
        }
        for gap in reading.gaps.iter().filter(|gap| earlier.is_none_or(|earlier| !earlier.gaps.contains(gap))) {
            output::note(format_args!("not seen: {gap}"));
        }
        let list = || {
            let items = reading.fleet.machines.values().map(|machine| reading.item(machine)).collect();
            List { api_version: "v1", kind: "List", items }
        };
        match (self, earlier) {
            (Self::Table(rows), _) => rows.print(reading, earlier.map(|earlier| &earlier.fleet)),
            (Self::Inventory { tool, one_line }, _) => tool.print(reading, earlier, *one_line),
            (_, Some(earlier))
                if earlier.fleet.machines == reading.fleet.machines && earlier.outdated == reading.outdated =>
            {
                Ok(())
            }
            (Self::Json, _) => output::json(&list()),
            (Self::Yaml, None) => output::yaml(&list()),
            (Self::Yaml, Some(_)) => output::line("---").and_then(|()| output::yaml(&list())),
        }
    }
}

impl Tool<'_> {
    fn print(self, reading: &Reading, earlier: Option<&Reading>, one_line: bool) -> anyhow::Result<()> {
        if earlier.is_some_and(|earlier| earlier.all().eq(reading.all())) {
            return Ok(());
        }
        let (now, before) = (self.inventory(reading), earlier.map(|earlier| self.inventory(earlier)));
        let is_new = |warning: &&String| before.as_ref().is_none_or(|before| !before.warnings.contains(*warning));
        now.warnings.iter().filter(is_new).for_each(output::warning);
        match before {
            Some(before) if before.document == now.document => Ok(()),
            _ if one_line => output::line(&now.document),
            _ => output::json(&now.document),
        }
    }

    fn inventory(self, reading: &Reading) -> Inventory {
        let chosen = reading.fleet.machines.values().map(Arc::as_ref).collect();
        let selection = Selection { chosen, all: reading.all().collect() };
        match self {
            Self::Ansible(layout) => ansible::inventory(&selection, layout),
            Self::Prometheus { port } => prometheus::inventory(&selection, port),
        }
    }
}
