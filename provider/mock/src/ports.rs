//! The guests' loopback addresses, and the ports on which they answer.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
};

use tokio::runtime::Handle;

use crate::{
    Error, Result, Settings,
    clock::Time,
    instance::Vsi,
    listener::{Listener, Service},
};

const FIRST_BLOCK: u8 = 10;
/// A probe that was left at its default ports must never find the mock by chance.
const REAL_PORTS: [u16; 2] = [22, 10250];

/// Guests live in `127.<block>.0.0/16`.
#[derive(Default)]
pub(crate) struct Ports {
    /// `None` where the system routes only `127.0.0.1`. No guest can listen there.
    block: Option<(u8, Handle)>,
    ssh: Option<Claim>,
    guest: Option<Claim>,
    allocated: u32,
    freed: Vec<Ipv4Addr>,
    listeners: HashMap<SocketAddr, Listener>,
    /// Why the last guest that should have opened a port could not.
    pub(crate) failure: Option<(SocketAddr, io::ErrorKind)>,
}

/// A socket on `127.<block>.0.1:<port>`. While it is held, no other mock can have both this block and this port.
struct Claim {
    port: u16,
    _socket: TcpListener,
}

impl Claim {
    fn new(block: u8, wanted: u16) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::new(127, block, 0, 1), wanted))?;
        match socket.local_addr()?.port() {
            port if wanted == 0 && REAL_PORTS.contains(&port) => Self::new(block, wanted),
            port => Ok(Self { port, _socket: socket }),
        }
    }
}

/// The first block in which `claim` succeeds.
fn in_any_block<T>(claim: impl Fn(u8) -> io::Result<T>) -> io::Result<(u8, T)> {
    let attempt = |block| Ok((block, claim(block)?));
    (FIRST_BLOCK + 1..=254).fold(attempt(FIRST_BLOCK), |outcome, block| outcome.or_else(|_| attempt(block)))
}

fn cannot_listen(block: u8, port: u16, cause: io::Error) -> Error {
    Error::Listen { address: ([127, block, 0, 1], port).into(), cause }
}

impl Ports {
    /// Claims a block together with the SSH port. 0 picks a port.
    pub(crate) fn new(ssh_port: u16, runtime: &Handle) -> Result<Self> {
        let claimed = match in_any_block(|block| Claim::new(block, ssh_port)) {
            Ok((block, ssh)) => Ok((Some((block, runtime.clone())), ssh)),
            // The cloud's APIs are of use even where guests cannot answer, as on macOS.
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                Claim::new(0, ssh_port).map(|ssh| (None, ssh))
            }
            Err(error) => Err(error),
        };
        let (block, ssh) = claimed.map_err(|cause| cannot_listen(FIRST_BLOCK, ssh_port, cause))?;
        Ok(Self { block, ssh: Some(ssh), ..Self::default() })
    }

    pub(crate) fn ssh_port(&self) -> u16 {
        self.ssh.as_ref().map_or(0, |claim| claim.port)
    }

    pub(crate) fn guest_port(&self) -> Option<u16> {
        self.guest.as_ref().map(|claim| claim.port)
    }

    fn block(&self) -> u8 {
        self.block.as_ref().map_or(FIRST_BLOCK, |(block, _)| *block)
    }

    pub(crate) fn claim_guest_port(&mut self, port: u16) -> Result<u16> {
        let (own, ssh_port) = (self.block(), self.ssh_port());
        if port == ssh_port {
            return Err(Error::Invalid(format!("the guest port must differ from the SSH port, {ssh_port}")));
        }
        let claim = match (Claim::new(own, port), &mut self.block) {
            // Until an address has been given out, the mock can move to a block where both ports are free.
            (Err(_), Some((block, _))) if self.allocated == 0 => {
                let both = in_any_block(|block| Ok((Claim::new(block, ssh_port)?, Claim::new(block, port)?)));
                both.map(|(free, (ssh, guest))| {
                    (*block, self.ssh) = (free, Some(ssh));
                    guest
                })
            }
            (claim, _) => claim,
        };
        Ok(self.guest.insert(claim.map_err(|cause| cannot_listen(own, port, cause))?).port)
    }

    pub(crate) fn allocate(&mut self, reuse: bool) -> Option<Ipv4Addr> {
        match u8::try_from(self.allocated / 250) {
            Ok(third) if !reuse || self.freed.is_empty() => {
                let fourth = (self.allocated % 250) as u8 + 4;
                self.allocated += 1;
                Some(Ipv4Addr::new(127, self.block(), third, fourth))
            }
            _ => self.freed.pop(),
        }
    }

    pub(crate) fn release(&mut self, address: Ipv4Addr) {
        self.set(address, None, None);
        self.freed.push(address);
    }

    /// Opens and closes a guest's ports to match its state.
    pub(crate) fn follow(&mut self, vsi: &Vsi, settings: &Settings, now: Time) {
        let timeline = &vsi.timeline;
        if !settings.guests_reachable || !timeline.is_running(now) {
            return self.set(vsi.address, None, None);
        }
        let ssh = match settings.guests_silent {
            true => Some(Service::Silent),
            false => timeline.greets(now).then_some(Service::Ssh),
        };
        self.set(vsi.address, ssh, timeline.is_ready(now).then_some(Service::HttpOrSsh));
    }

    fn set(&mut self, address: Ipv4Addr, ssh: Option<Service>, guest: Option<Service>) {
        let Some((_, runtime)) = &self.block else { return };
        for (claim, service) in [(&self.ssh, ssh), (&self.guest, guest)] {
            let Some(claim) = claim else { continue };
            let address = SocketAddr::from((address, claim.port));
            match (self.listeners.entry(address), service) {
                (Entry::Occupied(open), Some(service)) => open.get().serve(service),
                (Entry::Occupied(open), None) => drop(open.remove()),
                (Entry::Vacant(entry), Some(service)) => match Listener::open(address, service, runtime) {
                    Ok(listener) => _ = entry.insert(listener),
                    Err(error) => self.failure = Some((address, error.kind())),
                },
                (Entry::Vacant(_), None) => {}
            }
        }
    }
}
