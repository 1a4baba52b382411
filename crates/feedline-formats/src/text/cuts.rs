//! Finds the documents of a text file.

use std::io::{self, BufRead};

use feedline_core::{Result, memory};
use feedline_store::Object;

use crate::context::Context;

/// A longer file is cut into documents of about this size, so that it need not be in memory at once.
const LONGEST_DOCUMENT: u64 = 16 << 20;
/// How far past that size a place to cut is looked for.
const SEARCHED: u64 = 64 << 10;

/// The start and the end of each document of a file that is read whole.
///
/// A cut comes after a word and before a line break, or else a space. Byte-level tokenizers cut there anyway.
pub(super) fn long_documents(context: &Context, object: &Object) -> Result<Vec<[u64; 2]>> {
    let mut cuts = vec![0];
    for start in (LONGEST_DOCUMENT..object.size.saturating_sub(SEARCHED)).step_by(LONGEST_DOCUMENT as usize) {
        let bytes = context.read_range(object, start..start + SEARCHED)?;
        let before = |gaps: &[u8], fits: fn(&u8) -> bool| {
            bytes.windows(2).position(|pair| fits(&pair[0]) && gaps.contains(&pair[1]))
        };
        let after_word = before(b"\r\n", u8::is_ascii_alphanumeric)
            .or_else(|| before(b"\r\n ", |byte| !byte.is_ascii_whitespace()));
        let any_letter = || bytes.iter().position(|byte| byte & 0xc0 != 0x80);
        cuts.push(start + after_word.map(|at| at + 1).or_else(any_letter).unwrap_or(0) as u64);
    }
    cuts.push(object.size);
    Ok(cuts.windows(2).map(|pair| [pair[0], pair[1]]).filter(|[start, end]| start < end).collect())
}

/// The start and the end of each line that is not blank or, with `joins_lines`, of each run of such lines.
pub(super) fn short_documents(mut text: impl BufRead, joins_lines: bool) -> io::Result<Vec<[u64; 2]>> {
    let (mut documents, mut line_start, mut offset) = (Vec::<[u64; 2]>::new(), 0, 0);
    let (mut is_blank, mut follows_text) = (true, false);
    loop {
        let bytes = text.fill_buf()?;
        let (line_break, is_over) = (memchr::memchr(b'\n', bytes), bytes.is_empty());
        let part = &bytes[..line_break.unwrap_or(bytes.len())];
        let (end, used) = (offset + part.len() as u64, part.len() + usize::from(line_break.is_some()));
        is_blank &= part.trim_ascii().is_empty();
        text.consume(used);
        offset += used as u64;
        if line_break.is_none() && !is_over {
            continue;
        }
        match documents.last_mut() {
            _ if is_blank => {}
            Some(last) if joins_lines && follows_text => last[1] = end,
            _ => {
                memory::reserve(&mut documents, 1).map_err(io::Error::other)?;
                documents.push([line_start, end]);
            }
        }
        if is_over {
            return Ok(documents);
        }
        (line_start, follows_text, is_blank) = (offset, !is_blank, true);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn the_documents_are_the_lines_with_text(text in "[ab \r\n]{0,40}", buffer in 1..9usize, joins_lines: bool) {
            let found = super::short_documents(std::io::BufReader::with_capacity(buffer, text.as_bytes()), joins_lines).unwrap();
            let lines: Vec<_> = text.split('\n').collect();
            let runs = lines.split(|line| line.trim().is_empty()).filter(|run| !run.is_empty());
            let wanted: Vec<_> = runs.flat_map(|run| run.chunks(if joins_lines { 99 } else { 1 })).map(|run| run.join("\n")).collect();
            prop_assert_eq!(found.iter().map(|&[start, end]| &text[start as usize..end as usize]).collect::<Vec<_>>(), wanted);
        }
    }
}
