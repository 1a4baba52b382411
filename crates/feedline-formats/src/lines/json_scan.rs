//! Finds the rows of a file of JSON objects, and all their keys.

use jiter::{Jiter, JiterError};

use crate::names::Interner;
use crate::table::OffsetsBuilder;

/// Every sample has a member for each key, so a file that uses keys as data would be very slow.
const MAX_KEYS: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Default)]
pub(crate) struct JsonScan {
    pub keys: Interner,
    pub offsets: OffsetsBuilder,
}

impl JsonScan {
    /// Takes in the whole lines of `window`, which lies at `offset`. A line that is no object is a row all the same,
    /// which fails when it is read.
    pub fn add_lines(&mut self, window: &[u8], offset: u64, is_last: bool) -> Result<usize, String> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', window).chain(is_last.then_some(window.len())) {
            let line = &window[start..end];
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_start();
            if !matches!(line, [] | [0x1a] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..]) {
                self.offsets.push(offset + (end - line.len()) as u64)?;
                let _ = self.add_keys(&mut Jiter::new(line).with_allow_inf_nan());
                self.check_keys()?;
            }
            start = end + 1;
        }
        Ok(start)
    }

    /// Takes in a whole file that is one array of objects.
    pub fn add_array(&mut self, file: &[u8]) -> Result<(), String> {
        let text = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
        let mut reader = Jiter::new(text).with_allow_inf_nan();
        let invalid = |error: JiterError| {
            format!(
                "it is no valid array of JSON objects ({}). Mend it there",
                error.description(&Jiter::new(text))
            )
        };
        let mut item = reader.next_array().map_err(invalid)?;
        while item.is_some() {
            self.offsets.push((file.len() - text.len() + reader.current_index()) as u64)?;
            self.add_keys(&mut reader).map_err(invalid)?;
            self.check_keys()?;
            item = reader.array_step().map_err(invalid)?;
        }
        reader.finish().map_err(invalid)
    }

    fn add_keys(&mut self, reader: &mut Jiter) -> Result<(), JiterError> {
        let mut key = reader.next_object()?.map(|key| self.keys.intern(key));
        while key.is_some() && self.keys.names.len() <= MAX_KEYS {
            reader.next_skip()?;
            key = reader.next_key()?.map(|key| self.keys.intern(key));
        }
        Ok(())
    }

    fn check_keys(&self) -> Result<(), String> {
        match self.keys.names.len() {
            ..=MAX_KEYS => Ok(()),
            _ => Err(format!("its rows have over {MAX_KEYS} different keys. Give each row the same ones")),
        }
    }
}

/// Whether a file that begins with `start` is one array of objects.
pub(super) fn is_array(start: &[u8]) -> bool {
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    start.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
}

/// The JSON of the value at `key` in the object that `row` starts with. As in Python, the last of a key wins.
pub(crate) fn value_at<'a>(row: &'a [u8], key: &str, is_line: bool) -> Result<Option<&'a [u8]>, String> {
    let row = &row[..memchr::memchr2(b'\n', b'\r', row).filter(|_| is_line).unwrap_or(row.len())];
    let (mut reader, mut value) = (Jiter::new(row).with_allow_inf_nan(), None);
    let mut search = || {
        let mut is_wanted = reader.next_object()?.map(|found| found == key);
        while let Some(is_it) = is_wanted {
            let (kind, start) = (reader.peek()?, reader.current_index());
            reader.known_skip(kind)?;
            value = if is_it { Some(&row[start..reader.current_index()]) } else { value };
            is_wanted = reader.next_key()?.map(|found| found == key);
        }
        Ok(reader.current_index())
    };
    let end = search().map_err(|error: JiterError| format!("is no JSON object ({})", error.error_type))?;
    if is_line && !matches!(row[end..].trim_ascii(), b"" | b",") {
        return Err("goes on after its object".into());
    }
    Ok(value)
}
