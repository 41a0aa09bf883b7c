//! What a person does for a Machine that is held or exhausted: mend the Secret, or ask for one more VSI.

use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::machine::names::annotation;

use crate::reach::Seen;
use crate::world::World;

/// The user data after so many edits. Its source stays, and with it the cohort.
pub fn user_data(edits: u32) -> String {
    let config = r#"{"merge":[{"source":"https://ignition.invalid/w"}]}"#;
    format!(r#"{{"ignition":{{"version":"3.2.0","config":{config},"timeouts":{{"httpTotal":{edits}}}}}}}"#)
}

pub fn fingerprint(user_data: &str) -> String {
    UserData::fingerprint(&user_data.into(), &Default::default())
}

pub fn retry_names(machine: &Machine, id: &str) -> bool {
    machine.metadata.annotations.get(annotation::RETRY).is_some_and(|named| named == id)
}

impl World {
    /// Nothing wakes a Machine for its Secret.
    pub fn mend_secret(&mut self) {
        self.note(None, format_args!("the Secret is mended"));
        self.secret_edits += 1;
    }

    pub fn is_mended(&self, v: usize) -> bool {
        self.vsis[v].user_data != user_data(self.secret_edits)
    }

    /// As `vsictl retry` does, it names the VSI that the Machine shows.
    pub fn retry(&mut self, m: usize) {
        let shown = self.lives[m].stored().and_then(|machine| machine.status.provider_status.instance_id.clone());
        let Some((v, id)) = shown.and_then(|id| Some((self.vsi(&id)?, id))) else { return };
        self.count(Seen::RetryAsked);
        self.vsis[v].retried = true;
        self.edit(m, "retry", |machine| drop(machine.metadata.annotations.insert(annotation::RETRY.into(), id)));
    }
}
