//! Takes what is needed from each file. Roots are kept apart: only the end shows which belong together.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use anyhow::ensure;
use ibmcloud_provider::Time;
use ibmcloud_provider::text::printable;
use serde_json::Value;

use super::documents::{Piece, split};
use super::files::Visitor;
use super::history::History;
use super::layout::{Content, Kind, place};
use super::log;
use super::object::{Kept, newest_time};
use super::time::Stamps;
use crate::cluster::RecordedEvent;

const MAX_KEPT_MIB: usize = 40;
const MAX_NAME_BYTES: usize = 253;
const ROOT_BYTES: usize = 4096;
const SKIPS_NAMED: usize = 20;

/// What a root holds, or a directory that has only a `timestamp`.
#[derive(Default)]
pub(super) struct Root {
    /// Its number in the histories.
    pub number: usize,
    pub objects: BTreeMap<(Kind, String), Kept>,
    /// The kinds of which an object was skipped whose name is unknown.
    pub incomplete: BTreeSet<Kind>,
    pub stamps: Option<Stamps>,
    /// The newest time in its objects and logs.
    pub newest: Option<Time>,
    pub skipped: Skipped,
}

/// The first few things that were skipped, each with its reason.
#[derive(Default)]
pub(super) struct Skipped {
    pub named: BTreeSet<String>,
    pub more: usize,
}

impl Skipped {
    pub(super) fn add(&mut self, text: String) {
        self.named.insert(text);
        if self.named.len() > SKIPS_NAMED {
            self.named.pop_last();
            self.more += 1;
        }
    }
}

#[derive(Default)]
pub(super) struct Collector<'a> {
    namespace: &'a str,
    /// By path.
    pub roots: BTreeMap<String, Root>,
    pub events: History,
    pub log: History,
    pub unlisted: Skipped,
    /// An archive among the files, which may be what was meant.
    pub inner_archive: Option<String>,
    bytes: usize,
}

impl<'a> Collector<'a> {
    pub(super) fn new(namespace: &'a str) -> Self {
        Self { namespace, ..Self::default() }
    }
}

impl Visitor for Collector<'_> {
    fn file(&mut self, path: &str, content: &mut dyn Read) -> anyhow::Result<()> {
        let Some((root, holds)) = place(path, self.namespace) else {
            if [".tar.gz", ".tgz", ".tar"].iter().any(|end| path.ends_with(end)) && !path.contains("._") {
                self.inner_archive.get_or_insert_with(|| printable(path, 400));
            }
            return Ok(());
        };
        let number = self.roots.len();
        let root = self.roots.entry(root).or_insert_with_key(|path| {
            self.bytes += ROOT_BYTES + path.len();
            Root { number, ..Root::default() }
        });
        let (events, bytes) = (&mut self.events, &mut self.bytes);
        let mut file = File { path, namespace: self.namespace, root, events, bytes };
        let read = match holds {
            Content::Objects(kind, name) => {
                file.objects(kind, name, content);
                Ok(())
            }
            Content::ProviderLog => log::read(content, file.root.number, &mut self.log).map(|last| file.saw(last)),
            Content::Timestamps => Stamps::read(content).map(|stamps| file.root.stamps = Some(stamps)),
        };
        read.unwrap_or_else(|error: io::Error| file.skip("", &error.to_string()));
        ensure!(!file.is_full(), "its objects would take more than the limit of {MAX_KEPT_MIB} MiB of memory");
        Ok(())
    }

    fn unlisted(&mut self, path: &str, cause: &str) {
        self.unlisted.add(format!("{}: {cause}", printable(path, 400)));
    }
}

/// The file that is being read, and where its objects go.
struct File<'a> {
    path: &'a str,
    namespace: &'a str,
    root: &'a mut Root,
    events: &'a mut History,
    bytes: &'a mut usize,
}

impl File<'_> {
    fn objects(&mut self, kind: Kind, file_name: Option<&str>, content: &mut dyn Read) {
        let mut is_empty = true;
        let read = split(content, |piece| {
            is_empty = false;
            // Most events are about pods, and parsing is what takes the time.
            let matters = kind != Kind::Event || piece.is_cut() || piece.text.contains("Machine");
            if matters && !self.is_full() {
                self.piece(kind, file_name, piece);
            }
        });
        match read {
            Err(error) => self.lose(kind, file_name, "", error.to_string()),
            // A list may have no items.
            Ok(()) if is_empty && (file_name.is_some() || kind != Kind::Event) => {
                self.lose(kind, file_name, "", "it is empty".into());
            }
            Ok(()) => {}
        }
    }

    fn piece(&mut self, kind: Kind, file_name: Option<&str>, piece: &Piece) {
        let part = |name: Option<&str>| match name {
            _ if file_name.is_some() && name == file_name => String::new(),
            Some(name) => format!("{} {} in ", kind.name(), printable(name, MAX_NAME_BYTES)),
            None => format!("the {} at line {} of ", kind.name(), piece.line),
        };
        let objects = piece.objects().unwrap_or_else(|cause| {
            let name = piece.name().or(file_name);
            self.lose(kind, name, &part(name), cause);
            Vec::new()
        });
        for object in objects {
            let name = object["metadata"]["name"].as_str().map(String::from);
            if let Err(cause) = self.object(kind, name.as_deref(), object) {
                let name = name.as_deref().or(file_name);
                self.lose(kind, name, &part(name), cause);
            }
        }
    }

    fn object(&mut self, kind: Kind, name: Option<&str>, mut object: Value) -> Result<(), String> {
        // The items of a typed list have no kind.
        if !object.is_object() || object["kind"].as_str().is_some_and(|found| found != kind.name()) {
            return Err(format!("it is no {}", kind.name()));
        }
        if kind == Kind::Event {
            if object["involvedObject"]["kind"] == "Machine" {
                let event = RecordedEvent::read(&object);
                self.saw(Some(event.at));
                let likeness = (name, event.reason.clone(), name.is_none().then_some(event.at));
                self.events.add(self.root.number, event, likeness);
            }
            return Ok(());
        }
        let name = name.filter(|name| is_name(name)).ok_or("it has no usable name")?;
        if matches!(kind, Kind::Machine | Kind::MachineSet | Kind::HealthCheck) {
            object["metadata"]["namespace"] = self.namespace.into();
        }
        self.saw(newest_time(&object));
        // The error's position is in the JSON that was made of the file.
        let cause = |error: serde_json::Error| error.to_string().split(" at line ").take(1).collect::<String>();
        self.keep(kind, name, Kept::read(kind, object).map_err(cause)?);
        Ok(())
    }

    fn keep(&mut self, kind: Kind, name: &str, kept: Kept) {
        let key = (kind, name.to_owned());
        if self.root.objects.get(&key).is_none_or(|other| kept.outranks(other)) {
            *self.bytes += kept.bytes + 4 * name.len();
            self.root.objects.insert(key, kept);
        }
    }

    fn lose(&mut self, kind: Kind, name: Option<&str>, part: &str, cause: String) {
        let cause = printable(&cause, 200);
        self.skip(part, &cause);
        match name.filter(|name| is_name(name) && kind != Kind::Event) {
            Some(name) => self.keep(kind, name, Kept::lost(cause)),
            None => drop(self.root.incomplete.insert(kind)),
        }
    }

    fn skip(&mut self, part: &str, cause: &str) {
        let text = format!("{part}{}: {cause}", printable(self.path, 600));
        if self.root.skipped.named.len() < SKIPS_NAMED {
            *self.bytes += text.len();
        }
        self.root.skipped.add(text);
    }

    fn saw(&mut self, time: Option<Time>) {
        self.root.newest = self.root.newest.max(time);
    }

    fn is_full(&self) -> bool {
        *self.bytes > MAX_KEPT_MIB << 20
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
}
