//! Prints the tokens a second of the `tokenizers` crate alone, on two threads, for the benchmarks to compare with.
//!
//! Its arguments are a `tokenizer.json`, and a file with a NUL between its documents, which is read before the clock starts.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{env, fs, thread};

use tokenizers::EncodeOptions;

fn main() {
    let read =
        |argument| fs::read_to_string(env::args().nth(argument).expect("two paths")).expect("a file of text");
    let (tokenizer, text) = (tokenizers::from_str(&read(1)).expect("a tokenizer"), read(2));
    let documents: Vec<_> = text.split('\0').collect();
    let (next, total, began) = (AtomicUsize::new(0), AtomicUsize::new(0), Instant::now());
    let work = || {
        let (mut tokens, options) = (Vec::new(), EncodeOptions::default());
        while let Some(document) = documents.get(next.fetch_add(1, Ordering::Relaxed)) {
            tokens.clear();
            tokenizer.encode_into(document, &options, &mut tokens).expect("text that it can encode");
            total.fetch_add(tokens.len(), Ordering::Relaxed);
        }
    };
    thread::scope(|scope| [scope.spawn(work), scope.spawn(work)].map(drop));
    println!("{}", total.into_inner() as f64 / began.elapsed().as_secs_f64());
}
