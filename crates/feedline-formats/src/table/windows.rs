//! Reads a file straight through, for a parser that needs each record in one piece.

use std::io::Read;

use feedline_core::{Error, ErrorKind, Limit, Result, memory};
use feedline_store::{Location, Object};

use crate::context::Context;

const WINDOW: usize = 1 << 20;

/// Calls `parse` with some of `data`, the offset of that, and whether it runs to the end. `parse` returns how many
/// bytes it has used, and gets the rest again with more after it. Errors are placed at `location`.
pub(crate) fn each_window(
    context: &Context,
    (data, location): (&Object, &Location),
    mut parse: impl FnMut(&[u8], u64, bool) -> Result<usize, String>,
) -> Result<()> {
    let (mut reader, limit) = (context.reader(data), Limit::INFLATED_BYTES.get()?);
    let (mut stream, mut window, mut offset) = (reader.stream(), Vec::new(), 0);
    let bad = |problem: String| ErrorKind::Data.at(location, problem);
    loop {
        context.cancel.check()?;
        if window.len() as u64 > limit {
            let over = Limit::INFLATED_BYTES.exceeded(limit);
            return Err(bad(format!("the size of its record at byte {offset} is {over}")));
        }
        let more = WINDOW.max(window.len());
        memory::reserve(&mut window, more).map_err(bad)?;
        let read = (&mut stream).take(more as u64).read_to_end(&mut window);
        let is_last = read.map_err(|error| Error::io(location, &error))? < more;
        let used = parse(&window, offset, is_last).map_err(bad)?;
        if is_last {
            return Ok(());
        }
        window.drain(..used);
        offset += used as u64;
    }
}
