//! The `tokenize` command, which writes a source's text as Megatron's token files.

use feedline_core::{ErrorKind, Result};
use feedline_formats::OpenOptions;
use feedline_store::{FileWriter, Location, OpenFiles, StagedFile, Store};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::share::Share;
use crate::corpus::Tokenizing;
use crate::dataset::Dataset;
use crate::fields::catalogue::Field;
use crate::fields::tokens::TokensOptions;

const NOTE_NAME: &[u8] = b"tokenize.json";
const NOTE_VERSION: u64 = 1;

pub struct TokenizeJob {
    pub member: Option<String>,
    pub field: TokensOptions,
    /// The number of files to write. By default it follows from the source's size.
    pub files: Option<u64>,
    pub skip_bad: bool,
    pub threads: Option<u64>,
    pub share: Share,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tokenized {
    /// The `.bin` files of all ranks.
    pub files: Vec<String>,
    /// The number of files that this rank wrote, and of their documents and tokens.
    pub written: u64,
    pub documents: u64,
    pub tokens: u64,
    /// The number of this rank's files that an earlier run had written.
    pub kept: u64,
    /// The error of each sample that was left out.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

/// Says which job a folder belongs to, so that no other job takes its files for its own.
#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    version: u64,
    /// A hash of the source's identity, the tokenizer and the settings.
    job: String,
}

/// Fails unless `folder` is empty or is that of `ours`, and makes sure that it has the note.
fn claim(store: &Store, folder: &Location, ours: &Note, open: &OpenOptions) -> Result<()> {
    let (location, cancel) = (folder.child(NOTE_NAME), &open.cancel);
    // Another rank writes the note before any tokens, so it is looked for last.
    let has_tokens = store
        .list(folder, cancel)
        .is_ok_and(|found| found.files.iter().any(|file| file.path.ends_with(b".bin")));
    let is_ours = match store.find_all(std::slice::from_ref(&location), cancel)?.pop().flatten() {
        Some(note) => {
            let mut bytes = vec![0; note.size.min(4096) as usize];
            store.read(&note, 0, &mut bytes, &OpenFiles::default(), cancel)?;
            serde_json::from_slice::<Note>(&bytes).is_ok_and(|theirs| theirs == *ours)
        }
        None if has_tokens => false,
        None => {
            let mut file = FileWriter::new(store, location)?;
            file.write(&serde_json::to_vec(ours).expect("a note is plain data"), cancel)?;
            file.commit(cancel).map(|_| true)?
        }
    };
    let problem =
        "it has the tokens of another source, tokenizer or setting. Name another folder, or empty this one";
    if is_ours { Ok(()) } else { Err(ErrorKind::Exists.at(folder, problem)) }
}

/// Tokenises `sources` into the folder `destination`, but for the files that are there already.
pub fn tokenize(
    sources: &[impl AsRef<str>],
    destination: &str,
    open: &OpenOptions,
    options: TokenizeJob,
) -> Result<Tokenized> {
    let (store, folder, cancel) =
        (Store::new(&open.storage), Location::parse(destination)?.child(b""), &open.cancel);
    let field = Field::Tokens { member: options.member, options: options.field };
    let data = Dataset::open(sources, vec![field.clone()], open)?;
    let mut job = Tokenizing::new(&data.parts[0], 0, None)?;
    job.files = options.files.unwrap_or(job.files).clamp(1, data.len());
    (job.threads, job.skips_bad_samples) = (options.threads, options.skip_bad);
    let settings =
        serde_json::to_vec(&(data.identity(), field, job.files)).expect("the settings are plain data");
    claim(
        &store,
        &folder,
        &Note { version: NOTE_VERSION, job: format!("{:016x}", xxh3_64(&settings)) },
        open,
    )?;

    let files = (0..job.files).map(|file| job.target(&folder, file).url()).collect();
    let mut done = Tokenized { files, warnings: data.warnings(), ..Tokenized::default() };
    let own = options.share.of(0..job.files)?;
    let targets: Vec<_> = own.iter().map(|&file| job.target(&folder, file)).collect();
    (0..job.files).filter(|file| own.binary_search(file).is_err()).for_each(|file| job.pass_over(file));
    StagedFile::remove_leftovers(&targets);
    for (file, found) in own.into_iter().zip(store.find_all(&targets, cancel)?) {
        if found.is_some() {
            job.pass_over(file);
            done.kept += 1;
        } else {
            let [documents, tokens] = job.write(&store, &folder, file, cancel)?;
            (done.written, done.documents, done.tokens) =
                (done.written + 1, done.documents + documents, done.tokens + tokens);
        }
    }
    Ok(Tokenized { skipped: job.skipped, ..done })
}
