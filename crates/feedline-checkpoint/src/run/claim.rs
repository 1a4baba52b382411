//! Keeps a second job from saving into a run, but lets a killed job's successor in.
//!
//! The saving process writes its claim again every few seconds. A claim that stops changing is a dead job's. Two jobs
//! that claim at once both succeed, but only the one whose claim stands can commit.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, UNIX_EPOCH};

use feedline_core::{Cancel, Error, ErrorKind, PerProcess, Result, printable};
use feedline_store::Location;
use serde::{Deserialize, Serialize};

use super::files::Run;

const FILE: &[u8] = b".job.json";
const VERSION: u32 = 1;
const BEAT: Duration = Duration::from_secs(10);
/// A claim from another machine that does not change for so long is dead.
const SILENCE: Duration = Duration::from_secs(25);
/// One that is so many seconds old is not even watched. That allows for clocks which are a minute apart.
const LONG_DEAD: u64 = 90;
const LONGEST_RELEASE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    version: u32,
    /// A random number of the process's own.
    id: u64,
    host: String,
    /// The boot and the namespace in which `pid` has its meaning. It is empty where there is no `/proc`.
    machine: String,
    pid: u32,
    /// When that process started, since numbers are used again.
    started: Option<String>,
    /// Seconds since 1970.
    time: u64,
}

/// When the process `pid` started, unless it has ended.
fn start_of(pid: u32) -> Option<String> {
    let facts = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = facts.rsplit_once(") ")?.1.split(' ').collect();
    fields.get(19).filter(|_| !["Z", "X"].contains(&fields[0])).map(|&ticks| ticks.into())
}

impl Claim {
    fn ours() -> Self {
        static ID: PerProcess<u64> = PerProcess::new();
        let kernel = |name| {
            std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned()
        };
        let namespace = std::fs::read_link("/proc/self/ns/pid")
            .map(|link| format!("{} {}", kernel("random/boot_id"), link.display()));
        let (pid, time) = (std::process::id(), UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()));
        let id = *ID.get_or(|| RandomState::new().hash_one((pid, Instant::now())));
        Self {
            version: VERSION,
            id,
            host: kernel("hostname"),
            machine: namespace.unwrap_or_default(),
            pid,
            started: start_of(pid),
            time,
        }
    }

    fn refusal(&self, run: &Location) -> Error {
        let Self { pid, host, .. } = self;
        let problem = format!(
            "another job is saving there, as process {pid} on {}. Stop it, or use another folder",
            printable(host)
        );
        ErrorKind::State.at(run, problem)
    }
}

impl Run {
    /// `None` if there is no claim, or a damaged one.
    fn read_claim(&self, cancel: &Cancel) -> Result<Option<Claim>> {
        let read = || self.read(&self.store.stat(&self.root.child(FILE), cancel)?, cancel);
        // The claim may be replaced between the two requests.
        match read().or_else(|error| if error.kind() == ErrorKind::Storage { read() } else { Err(error) }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(serde_json::from_slice(&bytes?).ok()),
        }
    }

    fn write_claim(&self, cancel: &Cancel) -> Result<()> {
        self.write(
            self.root.child(FILE),
            &serde_json::to_vec(&Claim::ours()).expect("a claim is plain data"),
            cancel,
        )
    }

    fn is_alive(&self, claim: &Claim, cancel: &Cancel) -> Result<bool> {
        let (ours, began) = (Claim::ours(), Instant::now());
        if claim.machine == ours.machine && !ours.machine.is_empty() {
            return Ok(start_of(claim.pid) == claim.started && claim.pid != self.opened_by);
        }
        while ours.time.saturating_sub(claim.time) < LONG_DEAD && began.elapsed() < SILENCE {
            for _ in 0..10 {
                cancel.check().map(|()| std::thread::sleep(Cancel::INTERVAL))?;
            }
            match self.read_claim(cancel)? {
                Some(now) if now == *claim => {}
                now => return Ok(now.is_some()),
            }
        }
        Ok(false)
    }

    /// Claims the run for this process, unless a living job has it.
    pub(crate) fn claim(&self, cancel: &Cancel) -> Result<()> {
        match self.read_claim(cancel) {
            Ok(Some(claim)) if claim.id == Claim::ours().id => return Ok(()),
            Ok(Some(claim)) if self.is_alive(&claim, cancel)? => return Err(claim.refusal(&self.root)),
            Ok(Some(_)) => self.store.abort_uploads(&self.root.child(FILE), cancel)?,
            Ok(None) => {}
            // A listing tells better what is wrong with the folder.
            Err(error) => return self.folders(cancel).and(Err(error)),
        }
        self.write_claim(cancel)
    }

    /// Fails if another job has claimed the run since this one did.
    pub(super) fn check_claim(&self, cancel: &Cancel) -> Result<()> {
        let other = self.read_claim(cancel)?.filter(|claim| claim.id != Claim::ours().id);
        other.map_or(Ok(()), |claim| Err(claim.refusal(&self.root)))
    }
}

/// Renews this process's claim to a run, and gives it up when dropped.
pub struct Heartbeat(Sender<Sender<()>>);

impl Heartbeat {
    pub fn start(run: Arc<Run>) -> Self {
        let (sender, requests) = mpsc::channel();
        let beat = move || {
            let cancel = Cancel::default();
            let is_ours = || {
                run.read_claim(&cancel)
                    .is_ok_and(|claim| claim.is_some_and(|claim| claim.id == Claim::ours().id))
            };
            let _awaited: Result<Sender<()>, _> = loop {
                match requests.recv_timeout(BEAT) {
                    // After a failure, the next beat tries again.
                    Err(RecvTimeoutError::Timeout) => _ = is_ours() && run.write_claim(&cancel).is_ok(),
                    request => break request,
                }
            };
            if is_ours() {
                let _ = run.store.remove(&run.root.child(FILE), &cancel);
            }
        };
        // Without the thread the claim goes stale, and the check before each commit still tells two jobs apart.
        let _ = std::thread::Builder::new().name("feedline-claim".into()).spawn(beat);
        Self(sender)
    }

    /// Gives the claim up, and waits a moment for that.
    pub fn stop(self) {
        let (awaited, ended) = mpsc::channel();
        let _ = self.0.send(awaited).map(|()| ended.recv_timeout(LONGEST_RELEASE));
    }
}
