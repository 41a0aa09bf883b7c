//! What the loop tells whoever runs it.

use std::collections::HashSet;
use std::sync::Arc;

use ibmcloud_provider::lifecycle::{Event, without_traces};
use ibmcloud_provider::machine::Machine;

use crate::standalone::plan::Change;

/// Hears of all that the loop does. It must not block. Text from outside has not been made printable.
pub type Reporter = Arc<dyn Fn(Report<'_>) + Send + Sync>;

/// One thing that the loop has to tell.
#[derive(Debug, Clone, Copy)]
pub enum Report<'a> {
    /// A change was made for the manifests' sake.
    Change(&'a Change),
    /// A Machine was added or written, or is there at the start. Most writes change nothing that a person would notice.
    Stored { before: Option<&'a Machine>, after: &'a Machine },
    /// A Machine is gone.
    Removed(&'a Machine),
    /// A pass recorded an event.
    Event(&'a Machine, &'a Event),
    /// Something that the user should know.
    Note(&'a str),
    /// Something is amiss, and the loop goes on.
    Warning(&'a str),
    /// A warning about the manifests, with its place and severity in the text.
    Diagnostic(&'a str),
}

/// Messages that hold for a while. Each is told once, when it begins to hold.
#[derive(Debug, Default)]
pub(crate) struct NewMessages(HashSet<String>);

impl NewMessages {
    /// Makes `messages` the ones that hold, and tells the new ones.
    pub(crate) fn update<'a>(&mut self, messages: impl IntoIterator<Item = &'a String>, send: impl Fn(&str)) {
        let old = std::mem::take(&mut self.0);
        for message in messages {
            let gist = without_traces(message);
            if self.0.insert(gist.clone()) && !old.contains(&gist) {
                send(message);
            }
        }
    }
}
