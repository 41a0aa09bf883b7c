//! The way from the provider to the guests: what their ports answer, and the firewalls in between.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use ibmcloud_provider::boot::Answer;
use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::probe::GuestProbe;

use crate::cloud::INJECTED;
use crate::fleet::{Guest, SUBNET};
use crate::outside::Outage;
use crate::reach::Seen;
use crate::wire::{PASS, Wire};
use crate::world::{World, secs, world};

pub const SSHD: u16 = 22;
pub const KUBELET: u16 = 10250;
pub const CANNOT_PROBE: &str = "too many open files";
const TIMEOUT: Duration = secs(2);

impl World {
    pub fn vsi_at(&self, address: IpAddr) -> Option<usize> {
        let had_it =
            |v: &usize| self.vsis[*v].history.iter().flat_map(|(_, it)| it).any(|it| it.address == Some(address));
        (0..self.vsis.len()).find(had_it)
    }

    /// Whether a packet to the guest gets any reply. No subnet but the usual one is open to the provider.
    pub fn is_reachable(&self, v: usize) -> bool {
        let vsi = &self.vsis[v];
        let is_open = !self.plan.firewalled && !self.is_out(Outage::Firewall) && vsi.subnet == SUBNET;
        is_open && vsi.is(InstanceStatus::Running) && vsi.guest != Guest::Dark
    }

    pub fn answer(&self, v: usize, port: u16) -> Answer {
        let vsi = &self.vsis[v];
        match port {
            _ if !self.is_reachable(v) => Answer::Silent,
            _ if self.now() < vsi.reboots_until => Answer::Refused,
            SSHD if vsi.ignited || vsi.got_no_config => Answer::Ssh,
            KUBELET if vsi.ignited && vsi.guest != Guest::Ignites => Answer::Tls,
            _ => Answer::Refused,
        }
    }
}

#[async_trait]
impl GuestProbe for Wire {
    async fn probe(&self, to: SocketAddr) -> io::Result<Answer> {
        self.if_leading().await;
        // A probe in the background belongs to no pass.
        let asker = PASS.try_with(|m| *m).ok();
        let (v, latency) = world(|w| {
            let v = w.vsi_at(to.ip()).expect("only an address that the cloud gave out is probed");
            w.probe_sent(asker, v, to.port());
            (v, if w.is_reachable(v) { w.vsis[v].latency } else { TIMEOUT })
        });
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        self.if_leading().await;
        world(|w| {
            if w.chance(w.plan.trouble.host_error / 4.0) {
                w.count(Seen::ProbeNotMade);
                w.note(w.vsis[v].owner, format_args!("a probe cannot be made"));
                return Err(io::Error::other(format!("{INJECTED}: {CANNOT_PROBE}")));
            }
            let answer = w.answer(v, to.port());
            w.probe_answered(asker, v, answer);
            Ok(answer)
        })
    }
}
