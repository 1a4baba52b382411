//! Talks to PyAV, in helper processes. `python/feedline/_pyav.py` is the other side, and describes the messages.

use std::io::{self, Read, Write};
use std::process::{ChildStdin, ChildStdout};

use feedline_core::{DecodeError, ErrorKind, Helpers, memory, printable};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::file::MediaFile;

pub static HELPERS: Helpers = Helpers::new();

/// A conversation with a helper about one file.
pub struct Channel<'a> {
    requests: &'a mut ChildStdin,
    replies: &'a mut ChildStdout,
    /// Whether the helper has refused the file, and so waits for the next.
    is_over: bool,
}

fn broken(error: io::Error) -> DecodeError {
    format!("PyAV's process crashed, timed out or did not start: {error}").into()
}

/// The error if PyAV is not installed. It is no bad sample, since skipping would not help.
fn missing() -> DecodeError {
    ErrorKind::Argument.error("video, and sound in any other format than WAV, FLAC, MP3, Vorbis and AAC, need PyAV: pip install av").into()
}

impl Channel<'_> {
    pub fn send(&mut self, message: &Value) -> Result<(), DecodeError> {
        self.requests.write_all(format!("{message}\n").as_bytes()).map_err(broken)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, DecodeError> {
        let (mut len, mut text) = ([0; 8], Vec::new());
        self.fill(&mut len)?;
        self.fill(memory::first_bytes(&mut text, usize::from_ne_bytes(len))?)?;
        let reply: Value = serde_json::from_slice(&text).map_err(|error| broken(error.into()))?;
        self.is_over = reply.get("error").is_some();
        match reply.get("error").map(Value::as_str) {
            Some(Some(problem)) => Err(printable(problem).into()),
            Some(None) => Err(missing()),
            None => serde_json::from_value(reply).map_err(|error| broken(error.into())),
        }
    }

    /// Reads bytes that follow a reply.
    pub fn fill(&mut self, out: &mut [u8]) -> Result<(), DecodeError> {
        self.replies.read_exact(out).map_err(broken)
    }
}

/// Sends `file` and a `request` about it to a helper, and has `talk` take the conversation to its end.
pub fn ask<T>(
    file: MediaFile,
    mut request: Value,
    talk: impl FnOnce(&mut Channel) -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    let (place, bytes) = match file {
        _ if file.size() == 0 => return Err("it is empty. Replace the file".into()),
        MediaFile::Bytes(bytes) => (Value::Null, bytes),
        MediaFile::Local { path, start, .. } => (json!([path, start]), &[][..]),
    };
    (request["place"], request["size"]) = (place, file.size().into());
    let mut outcome = None;
    let ended = HELPERS.exchange(|requests, replies| {
        let mut channel = Channel { requests, replies, is_over: false };
        let sent = channel.send(&request).and_then(|()| channel.requests.write_all(bytes).map_err(broken));
        let is_whole = outcome.insert(sent.and_then(|()| talk(&mut channel))).is_ok() || channel.is_over;
        // A helper that is left in the middle of a conversation is of no more use.
        if is_whole { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    });
    // The helper has read a local file by itself, and would not notice a change.
    file.read_at(0, &mut [0])?;
    outcome.unwrap_or_else(|| Err(ended.and_then(Result::err).map_or_else(missing, broken)))
}
