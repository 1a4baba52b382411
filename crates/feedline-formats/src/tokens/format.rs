//! Tells the kinds of token file apart, and opens them.

use std::collections::HashSet;

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{DType, ErrorKind, Result, printable, spelt};
use feedline_store::{FileWriter, Location, Object, cache_folder};
use xxhash_rust::xxh3::xxh3_128;

use super::documents::{Documents, Index};
use super::file::{LABELS, LABELS_ENDING, TOKENS, TokenFile, VOLUME_BITS};
use super::megatron;
use crate::cache::FileLock;
use crate::content::npy;
use crate::context::Context;
use crate::digest::Digest;
use crate::format::{Format, several_splits};
use crate::selector::ReadAs;
use crate::shard::{Name, Shard};
use crate::splits::Split;

/// llm.c's header is 256 `i32`: one of these, a version and the number of tokens.
const LLMC_TYPES: [(u32, DType); 2] = [(20_240_520, DType::UInt16), (20_240_801, DType::UInt32)];
const LLMC_HEADER_BYTES: u64 = 1024;
/// The documents whose places go into a file's identity.
const PROBES: u64 = 64;
const COPIED_AT_ONCE: u64 = 16 << 20;

/// Other data has files with these endings too, so they count only if a field reads tokens or the format is given.
pub(crate) struct TokensFormat {
    pub goes_by_name: bool,
}

/// The name, without an ending, of file `number` of the `count` that are written together.
pub fn part_name(number: u64, count: u64) -> String {
    format!("tokens-{number:05}-of-{count:05}")
}

fn with_ending(file: &Location, ending: &str) -> Location {
    file.truncated(split_ending(file.path()).0.len()).with_suffix(&format!(".{ending}"))
}

/// `index` itself if it is local, and else a copy in the cache, which one process on a machine makes.
fn local_copy(context: &Context, index: &Object) -> Result<Object> {
    if index.is_local() {
        return Ok(index.clone());
    }
    let (store, cancel) = (context.store, context.cancel);
    let name = format!("{} {} {}", store.full_name(&index.location)?, index.size, index.version);
    let path = cache_folder().join(format!("token-index-v1/{:032x}", xxh3_128(name.as_bytes())));
    let (_lock, copy) = (FileLock::acquire(&path, true, cancel)?, Location::Local(path));
    if let Some(kept) =
        store.stat(&copy, cancel).ok().filter(|kept| kept.size == index.size && !index.version.is_empty())
    {
        return Ok(kept);
    }
    let mut writer = FileWriter::new(store, copy)?;
    for start in (0..index.size).step_by(COPIED_AT_ONCE as usize) {
        writer.write(&context.read_range(index, start..index.size.min(start + COPIED_AT_ONCE))?, cancel)?;
    }
    writer.commit(cancel)
}

/// The type, the header's size and the documents of a file with no index.
fn unindexed(context: &Context, object: &Object, given: Option<DType>) -> Result<(DType, u64, Documents)> {
    let wrong = |problem: String| ErrorKind::Data.at(&object.location, problem);
    let start = context.read_range(object, 0..object.size.min(4096))?;
    let word =
        |at: usize| start.get(4 * at..).and_then(<[u8]>::first_chunk).map(|&bytes| u32::from_le_bytes(bytes));
    let (dtype, header_bytes, shape) = if start.starts_with(npy::MAGIC) {
        let (header, data) = npy::header(&start).map_err(wrong)?;
        if header.is_big_endian || header.is_fortran || !matches!(header.dtype.kind(), 'i' | 'u') {
            return Err(wrong(
                "tokens must be whole numbers, little-endian and in C order. Save it so".into(),
            ));
        }
        (
            header.dtype,
            (start.len() - data.len()) as u64,
            header.shape.iter().map(|&axis| axis as u64).collect(),
        )
    } else if let Some(&(_, dtype)) = LLMC_TYPES.iter().find(|(magic, _)| word(0) == Some(*magic)) {
        (dtype, LLMC_HEADER_BYTES, vec![word(2).unwrap_or(0).into()])
    } else {
        let (index, option) =
            (with_ending(&object.location, "idx"), spelt("the field's `dtype`", "Tokens(dtype=...)"));
        let problem = format!(
            "it has no header and no {} beside it, so the type of its tokens is unknown. Give {option}; nanoGPT's is uint16",
            printable(index.name())
        );
        let dtype = given.ok_or_else(|| ErrorKind::Argument.at(&object.location, problem))?;
        (dtype, 0, vec![object.size.div_ceil(dtype.size() as u64)])
    };
    let (count, length) = match shape[..] {
        [length] => (1, length),
        [count, length] => (count, length),
        _ => {
            return Err(wrong(format!(
                "its shape is {shape:?}. Save one axis of tokens, or a row for each document"
            )));
        }
    };
    let needed = u128::from(header_bytes)
        + (u128::from(count) * u128::from(length)).saturating_mul(dtype.size() as u128);
    if needed != object.size.into() {
        let (size, name) = (object.size, dtype.name());
        return Err(wrong(format!(
            "it has {size} bytes, but its tokens of {name} take {needed}. It is cut, or of another type"
        )));
    }
    Ok((dtype, header_bytes, Documents::Even { count: if length == 0 { 0 } else { count }, length }))
}

impl Format for TokensFormat {
    fn name(&self) -> &'static str {
        "tokens"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        self.goes_by_name && has_ending(path, &["bin", "idx", "npy"])
    }

    fn matches_start(&self, path: &[u8], start: &[u8]) -> bool {
        has_ending(path, &["bin"]) || start.starts_with(megatron::MAGIC)
    }

    fn open(&self, context: &Context, named: &Object) -> Result<Shard> {
        let is_index = has_ending(named.location.path(), &["idx"]);
        let object = if is_index {
            context.store.stat(&with_ending(&named.location, "bin"), context.cancel)?
        } else {
            named.clone()
        };
        let beside = |ending| {
            let wanted =
                has_ending(object.location.path(), &["bin"]).then(|| with_ending(&object.location, ending));
            context.store.find_all(wanted.as_slice(), context.cancel).map(|mut found| found.pop().flatten())
        };
        let given = context.selectors.iter().find_map(|selector| match selector.read_as() {
            ReadAs::Tokens(dtype) => dtype,
            _ => None,
        });
        let (dtype, header_bytes, documents) = match beside("idx")? {
            Some(index) => {
                let (index, header) =
                    Index::open(&index.location, local_copy(context, &index)?, object.size)?;
                (header.dtype, 0, Documents::Indexed(Box::new(index)))
            }
            None => unindexed(context, &object, given)?,
        };
        let (location, size) = (object.location.clone(), object.size);
        if let Some(given) = given.filter(|&given| given != dtype) {
            let problem = format!(
                "it says that its tokens are {}, not {}. Leave dtype out",
                dtype.name(),
                given.name()
            );
            return Err(ErrorKind::Argument.at(location, problem));
        }
        let tokens = (size - header_bytes) / dtype.size() as u64;
        let wants_labels = context.selectors.iter().any(|selector| selector.names(LABELS));
        let labels = if wants_labels { beside(LABELS_ENDING)? } else { None };
        if size >> (VOLUME_BITS - 3) > 0 || labels.as_ref().is_some_and(|labels| labels.size != 4 * tokens) {
            return Err(ErrorKind::Data
                .at(location, "it has 2 TiB or more, or not one label for each token. Write it anew"));
        }

        // An index may be too long to hash, so some documents stand for all.
        let (count, mut identity) = (documents.count(), vec![tokens]);
        for probe in 0..count.min(PROBES) {
            identity.extend([count, documents.tokens_of(probe * count / count.min(PROBES))?.end]);
        }
        let names = [TOKENS, LABELS].into_iter().take(1 + usize::from(labels.is_some()));
        let file = TokenFile { object, labels, dtype, header_bytes, documents };
        Ok(Shard {
            names: names.map(|name| Name::new(name.into())).collect(),
            bytes: size,
            digest: Digest::hash(bytemuck::cast_slice(&identity)),
            ..Shard::unmeasured(&location, self.name(), file)
        })
    }

    fn remove_copies(&self, files: &mut Vec<Object>) {
        let indexes: HashSet<_> = files.iter().flat_map(|file| self.companions(&file.location)).collect();
        files.retain(|file| !indexes.contains(&file.location));
    }

    /// Also fails if `feedline tokenize` has not finished writing them.
    fn check_one_split(&self, folder: &Location, files: &[Object]) -> Result<()> {
        let of = |split| files.iter().find(|file| Split(split).is_in_name(file.location.path()));
        let splits: Vec<_> = ["train", "val", "test"].into_iter().filter_map(of).collect();
        if splits.len() > 1 {
            return Err(several_splits(folder, &splits, None));
        }
        let stems: HashSet<_> =
            files.iter().map(|file| String::from_utf8_lossy(split_ending(file.location.name()).0)).collect();
        let count =
            stems.iter().find_map(|stem| stem.strip_prefix("tokens-")?.split_once("-of-")?.1.parse().ok());
        let names = (0..count.unwrap_or(0)).map(|number| part_name(number, count.unwrap_or(0)));
        match names.into_iter().find(|name| !stems.contains(&name[..])) {
            Some(name) => Err(ErrorKind::NotFound
                .at(folder, format!("it lacks {name}.bin. Let `feedline tokenize` finish"))),
            None => Ok(()),
        }
    }

    fn companions(&self, file: &Location) -> Vec<Location> {
        has_ending(file.path(), &["bin"]).then(|| with_ending(file, "idx")).into_iter().collect()
    }
}
