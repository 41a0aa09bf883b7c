//! One connection to a serial console: what it is sent, and when it ends.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::Notify;

use crate::{
    Console, MockCloud, Settings,
    boot::{Facts, Position},
    clock::{Time, later},
    instance::Vsi,
    state::State,
};

const FLOOD_BYTES: usize = 16_384;
const FLOOD_LINE: &str = "[    9.000000] hrtimer: interrupt took 2500000 ns\r\n";

/// When each session next has something to do, so that none has to poll the clock.
#[derive(Default)]
pub(crate) struct Alarms {
    due: BTreeMap<(Time, u64), Arc<Notify>>,
    serial: u64,
}

impl Alarms {
    pub(crate) fn ring(&mut self, now: Time) {
        while let Some(alarm) = self.due.first_entry().filter(|alarm| alarm.key().0 <= now) {
            alarm.remove().notify_one();
        }
    }
}

/// Holds a console until it is dropped or someone takes it.
pub(crate) struct Session {
    cloud: MockCloud,
    /// The serial number of the VSI.
    vsi: u64,
    facts: Facts,
    /// Notified when [`Session::poll`] is due. It is also the mark of the console's holder.
    pub(crate) wake: Arc<Notify>,
    alarm: (Time, u64),
    position: Position,
    /// The number of the last given text that was sent.
    text_sent: Option<usize>,
    opened: Time,
    polled: Time,
    last_output: Time,
}

pub(crate) struct Output {
    pub(crate) text: String,
    pub(crate) then: Then,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Then {
    Wait,
    Flood,
    Close,
}

impl Session {
    /// Takes the console of the VSI with this id from whoever has it.
    pub(crate) fn open(cloud: &MockCloud, id: &str) -> Option<Self> {
        cloud.with(|state| {
            let (now, vsi) = (state.now, state.fleet.get_mut(id)?);
            let wake = Arc::new(Notify::new());
            vsi.console.hand_to(Some(wake.clone()));
            state.alarms.serial += 1;
            Some(Self {
                cloud: cloud.clone(),
                vsi: vsi.serial,
                facts: Facts::of(vsi),
                wake,
                alarm: (now, state.alarms.serial),
                position: match state.settings.console {
                    Console::Replay | Console::Brief => Position::default(),
                    _ => Position::at(&vsi.timeline.boots, now),
                },
                text_sent: None,
                opened: now,
                polled: now,
                last_output: now,
            })
        })
    }

    /// What is to be sent now.
    pub(crate) fn poll(&mut self) -> Output {
        let output = self.cloud.clone().with(|state| self.advance(state));
        output.unwrap_or(Output { text: String::new(), then: Then::Close })
    }

    fn advance(&mut self, state: &mut State) -> Option<Output> {
        let (now, settings) = (state.now, &state.settings);
        let vsi = state.fleet.by_serial(self.vsi).filter(|vsi| self.holds(vsi))?;
        let session_end = later(self.opened, settings.console_session);
        let text = self.read(vsi, now.min(session_end), settings);
        self.polled = now;

        let end = session_end.min(later(self.last_output, settings.console_idle));
        // A connection survives a reboot.
        let has_power = matches!(vsi.timeline.phase(now).status.as_str(), "running" | "starting" | "restarting");
        let then = match settings.console {
            _ if now >= end || !has_power => Then::Close,
            Console::Brief => Then::Close,
            Console::Flood => Then::Flood,
            _ => Then::Wait,
        };
        let due = [self.position.next(&vsi.timeline.boots), vsi.timeline.next_change(now)];
        state.alarms.due.remove(&self.alarm);
        self.alarm.0 = due.into_iter().flatten().filter(|at| *at > now).fold(end, Time::min);
        state.alarms.due.insert(self.alarm, self.wake.clone());
        Some(Output { text, then })
    }

    /// What was printed up to `until`, or up to where the connection had been idle for too long.
    fn read(&mut self, vsi: &Vsi, until: Time, settings: &Settings) -> String {
        let pieces = self.position.read(&vsi.timeline.boots, until);
        let printed: Vec<_> = match (settings.console, &vsi.console.text) {
            (Console::Silent, _) => Vec::new(),
            (Console::Flood, given) => {
                let text = given.as_ref().map(|given| &*given.text).filter(|text| !text.is_empty());
                let text = text.unwrap_or(FLOOD_LINE);
                vec![(until, true, text.repeat(FLOOD_BYTES / text.len() + 1))]
            }
            (_, Some(given)) if given.at > until || self.text_sent == Some(given.number) => Vec::new(),
            (_, Some(given)) => {
                self.text_sent = Some(given.number);
                vec![(given.at, false, given.text.clone())]
            }
            (_, None) => pieces.iter().map(|piece| (piece.at, piece.follows_gap, self.facts.render(piece))).collect(),
        };
        let mut all = String::new();
        for (at, never_idle, text) in printed {
            // What is replayed, or was brought forward by ageing, has a time before it was sent.
            let at = at.max(self.polled);
            if !never_idle && at > later(self.last_output, settings.console_idle) {
                break;
            }
            self.last_output = at;
            all += &text;
        }
        all
    }

    fn holds(&self, vsi: &Vsi) -> bool {
        vsi.console.holder.as_ref().is_some_and(|holder| Arc::ptr_eq(holder, &self.wake))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.cloud.with(|state| {
            state.alarms.due.remove(&self.alarm);
            if let Some(vsi) = state.fleet.by_serial(self.vsi).filter(|vsi| self.holds(vsi)) {
                vsi.console.holder = None;
            }
        });
    }
}
