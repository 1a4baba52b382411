//! Writing samples into numbered shards.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;

use feedline_store::{Cancel, Draft, Error, ErrorKind, Location, Result, StorageOptions, Store, printable};

use crate::index::{SIDECAR_SUFFIX, TAR_BLOCK, scan_file, split_name, write_sidecar};

const END_MARKER: [u8; 2 * TAR_BLOCK as usize] = [0; _];
const FLUSH_FROM: usize = 1 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriterOptions {
    pub storage: StorageOptions,
    /// The most samples in a shard.
    pub max_count: u64,
    /// The most bytes in a shard, unless one sample alone has more.
    pub max_size: u64,
    pub start_shard: u64,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            storage: StorageOptions::default(),
            max_count: 100_000,
            max_size: 3_000_000_000,
            start_shard: 0,
        }
    }
}

/// Each shard appears whole or not at all, with its index beside it.
///
/// Dropping the writer without [`Self::close`] discards the shard that it was filling.
pub struct ShardWriter {
    pattern: Pattern,
    options: WriterOptions,
    store: Store,
    current: Option<Unfinished>,
    written: Vec<String>,
}

struct Unfinished {
    draft: Draft,
    keys: HashSet<String>,
    /// Bytes in the draft. A write that fails leaves this as it was, and so leaves no trace.
    flushed: u64,
    pending: Vec<u8>,
}

impl Unfinished {
    fn flush(&mut self) -> Result<()> {
        self.draft
            .file()
            .write_all_at(&self.pending, self.flushed)
            .map_err(|error| Error::io(self.draft.target(), &error))?;
        self.flushed += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

impl ShardWriter {
    /// `pattern` is a path or URL with one `%d` or `%06d` for the shard's number.
    pub fn new(pattern: &str, options: WriterOptions) -> Result<Self> {
        if options.max_count == 0 || options.max_size == 0 {
            return Err(ErrorKind::Argument.error("maxcount and maxsize must be at least 1"));
        }
        let store = Store::new(&options.storage);
        let pattern = Pattern::parse(pattern)?;
        // Finds missing credentials now, not when the first shard is full.
        store.full_name(&pattern.location(0)?)?;
        Ok(Self { pattern, options, store, current: None, written: Vec::new() })
    }

    /// Adds one sample. If this fails, the sample is not added and all earlier ones are kept.
    pub fn write(&mut self, key: &str, members: &[(&str, &[u8])], cancel: &Cancel) -> Result<()> {
        let wrong = |problem: String| ErrorKind::Argument.at(format!("sample {key:?}"), problem);
        let bytes = encode(key, members).map_err(wrong)?;
        let WriterOptions { max_count, max_size, start_shard, .. } = self.options;
        if let Some(shard) = &self.current {
            let size = shard.flushed + (shard.pending.len() + bytes.len() + END_MARKER.len()) as u64;
            if shard.keys.len() as u64 >= max_count || size > max_size {
                self.close(cancel)?;
            }
        }
        let shard = match &mut self.current {
            Some(shard) => shard,
            none => {
                let draft = Draft::new(self.pattern.location(start_shard + self.written.len() as u64)?)?;
                none.insert(Unfinished { draft, keys: HashSet::new(), flushed: 0, pending: Vec::new() })
            }
        };
        if shard.pending.len() >= FLUSH_FROM {
            shard.flush()?;
        }
        if !shard.keys.insert(key.to_owned()) {
            return Err(wrong(format!(
                "{} has that key already. Give each sample its own",
                shard.draft.target()
            )));
        }
        shard.pending.extend_from_slice(&bytes);
        Ok(())
    }

    /// Publishes the shard that is being filled. After a failure it can be tried again.
    pub fn close(&mut self, cancel: &Cancel) -> Result<()> {
        let Some(shard) = &mut self.current else { return Ok(()) };
        shard.flush()?;
        let (file, target) = (shard.draft.file(), shard.draft.target().clone());
        file.write_all_at(&END_MARKER, shard.flushed).map_err(|error| Error::io(&target, &error))?;
        let mut index = scan_file(&self.store, &shard.draft.object()?, &target, cancel)?;

        // An earlier shard's index must not outlive it. Keys that may only put cannot delete, and need not.
        let removed = self.store.remove(&target.with_suffix(SIDECAR_SUFFIX), cancel);
        removed.or_else(|error| if error.kind() == ErrorKind::Access { Ok(()) } else { Err(error) })?;
        index.tie_to(&shard.draft.publish(&self.store, cancel)?);
        self.current = None;
        self.written.push(target.url());
        write_sidecar(&self.store, &target, &index, cancel)
    }

    /// The shards that have been published.
    pub fn shards(&self) -> &[String] {
        &self.written
    }

    /// Samples that are in no published shard yet.
    pub fn unpublished(&self) -> usize {
        self.current.as_ref().map_or(0, |shard| shard.keys.len())
    }
}

/// The sample as tar members, in the order of their names, with no time or owner so that packing is repeatable.
fn encode(key: &str, members: &[(&str, &[u8])]) -> Result<Vec<u8>, String> {
    if members.is_empty() {
        return Err("it has no member. Add one, such as \"jpg\" or \"cls\"".into());
    }
    if key.contains('\0') || key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err("a key must be a relative path with no empty, \".\" or \"..\" part".into());
    }
    let mut members: Vec<_> = members.iter().map(|&(name, content)| (name.to_lowercase(), content)).collect();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("it has two members called {:?}, since case is ignored. Rename one", pair[0].0));
    }
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let path = format!("{key}.{name}");
        if name.is_empty() || split_name(path.as_bytes()) != Some((key.as_bytes(), name)) {
            return Err(format!(
                "{} would not be read back as that key and member. A key ends at the first dot of the file's name, \
                 a member's name has no slash, and hidden files and READMEs are ignored. Rename it",
                printable(path)
            ));
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_entry_type(tar::EntryType::Regular);
        tar.append_data(&mut header, &path, content)
            .map_err(|error| format!("{}: {error}", printable(path)))?;
    }
    Ok(std::mem::take(tar.get_mut()))
}

struct Pattern {
    before: String,
    width: usize,
    after: String,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self> {
        let wrong = |problem: &str| ErrorKind::Argument.at(printable(text), problem);
        if [".gz", ".tgz", ".zst", ".bz2", ".xz"].iter().any(|ending| text.ends_with(ending)) {
            return Err(wrong(
                "shards are written uncompressed, so that they can be read in place. End the name in .tar",
            ));
        }
        let number = |(at, _): (usize, &str)| {
            let (digits, after) = text[at + 1..].split_once('d')?;
            let width = if digits.is_empty() { 0 } else { digits.strip_prefix('0')?.parse::<u8>().ok()? };
            Some((&text[..at], usize::from(width), after))
        };
        let found: Vec<_> = text.match_indices('%').filter_map(number).collect();
        let [(before, width, after)] = found[..] else {
            return Err(wrong(
                "the pattern needs one place for the shard's number. Write it like train-%06d.tar",
            ));
        };
        // Made absolute now, so that a later change of directory does not scatter the shards.
        let mut before = Location::parse(&format!("{before}0"))?.url();
        before.pop();
        Ok(Self { before, width, after: after.to_owned() })
    }

    fn location(&self, number: u64) -> Result<Location> {
        let Self { before, width, after } = self;
        Location::parse(&format!("{before}{number:0width$}{after}"))
    }
}
