//! Keeps the processes in which Python's libraries decode.
//!
//! A process of its own needs no GIL, so every decode thread can have one, and a crash in it costs only a sample.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use crate::parallel::lock;
use crate::process::PerProcess;

struct Launch {
    command: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
}

struct Helper(Child);

impl Helper {
    fn start(Launch { command, environment }: &Launch) -> io::Result<Self> {
        let mut launch = Command::new(&command[0]);
        launch.args(&command[1..]).env_clear().envs(environment.iter().cloned());
        // In a group of its own it does not get the terminal's Ctrl-C.
        launch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        launch.spawn().map(Self)
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The helpers of one kind.
pub struct Helpers {
    launch: OnceLock<Launch>,
    /// Those that no thread is using. Each ends when this process does, since its input closes then.
    idle: PerProcess<Mutex<Vec<Helper>>>,
}

impl Helpers {
    #[expect(clippy::new_without_default, reason = "only a static is of use")]
    pub const fn new() -> Self {
        Self { launch: OnceLock::new(), idle: PerProcess::new() }
    }

    /// Sets the program and arguments that start a helper.
    ///
    /// The environment is copied now, since a decode thread must not read it.
    pub fn set_command(&self, command: Vec<OsString>) {
        self.launch.get_or_init(|| Launch { command, environment: std::env::vars_os().collect() });
    }

    /// Has `exchange` talk to a helper, which is kept unless that fails. Returns `None` if no command has been set.
    pub fn exchange<T>(
        &self,
        exchange: impl FnOnce(&mut ChildStdin, &mut ChildStdout) -> io::Result<T>,
    ) -> Option<io::Result<T>> {
        let (launch, idle) = (self.launch.get()?, self.idle.get_or(Mutex::default));
        let kept = lock(idle).pop().and_then(|mut helper| (!helper.has_ended()).then_some(helper));
        Some(kept.map_or_else(|| Helper::start(launch), Ok).and_then(|mut helper| {
            let Child { stdin: Some(requests), stdout: Some(replies), .. } = &mut helper.0 else {
                unreachable!("the helper was started with pipes")
            };
            let outcome = exchange(requests, replies)?;
            lock(idle).push(helper);
            Ok(outcome)
        }))
    }
}
