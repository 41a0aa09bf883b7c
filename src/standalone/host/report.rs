//! The loop's reports to its caller.

use std::collections::HashSet;
use std::sync::Arc;

use ibmcloud_provider::lifecycle::without_traces;
use ibmcloud_provider::machine::Machine;

use crate::standalone::plan::Change;

/// Receives every report. It must not block. Text from outside has not been made printable.
pub(crate) type Reporter = Arc<dyn Fn(Report<'_>) + Send + Sync>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Report<'a> {
    /// A change was made to match the manifests.
    Change(&'a Change),
    /// A Machine was added or written, or is there at the start. Most writes change nothing that a person would notice.
    Stored {
        before: Option<&'a Machine>,
        after: &'a Machine,
    },
    Removed(&'a Machine),
    /// Something that the user should know.
    Note(&'a str),
    /// Something is wrong, and the loop goes on.
    Warning(&'a str),
    /// A warning about the manifests, with its place and severity in the text.
    Diagnostic(&'a str),
}

/// Reports a message that persists over several rounds only once.
#[derive(Debug, Default)]
pub(crate) struct NewMessages(HashSet<String>);

impl NewMessages {
    /// Replaces the current messages, and sends those that are new.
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
