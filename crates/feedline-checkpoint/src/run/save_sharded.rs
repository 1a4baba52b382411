//! Writes one rank's part of a sharded checkpoint. Rank 0 commits it once the parts of all ranks are there.
//!
//! The ranks meet in the save's folder, since a collective on a background thread would interleave with training's own.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use feedline_core::{Cancel, Error, ErrorKind, Result, map_in_parallel};
use feedline_store::Location;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::files::Run;
use super::history::History;
use super::layout::{MANIFEST, PIECES, Plan, part_name, rank_file_name};
use super::save::{Saved, new_manifest};
use super::write_tensors::group_into_files;
use crate::envelope;
use crate::manifest::{Manifest, Metrics, SHARDED_VERSION, TensorFile};
use crate::pieces::{self, CHUNK, Part, Piece, Pieced, Pieces};
use crate::region::Region;
use crate::retention::Retention;
use crate::tensor::Tensor;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Some or all of a tensor.
pub struct Shard {
    pub name: String,
    /// The whole tensor's shape, and the place of this shard in it.
    pub whole: Vec<usize>,
    pub start: Vec<usize>,
    pub tensor: Tensor,
    /// Whether it is this rank's alone, and stands in for any tensor of rank 0 with its name.
    pub is_own: bool,
}

/// A copy of what one rank has to write.
pub struct RankSnapshot {
    pub step: u64,
    pub metrics: Metrics,
    /// The name of the save's folder, from [`Checkpoints::begin_sharded`](crate::Checkpoints::begin_sharded).
    pub folder: String,
    pub rank: u64,
    pub ranks: u64,
    /// As in a [`Snapshot`](crate::Snapshot). Other ranks leave it out if theirs is rank 0's.
    pub state: Option<Box<RawValue>>,
    pub shards: Vec<Shard>,
    /// The names of all its tensors, if the ranks do not all have the same.
    pub names: Option<BTreeSet<String>>,
    /// How long to wait for the other ranks, once this one's part is written.
    pub timeout: Duration,
}

/// Calls `look` ever less often, until it finds something. `None` says that the time is up.
fn poll<T>(timeout: Duration, mut look: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        let is_late = began.elapsed() >= timeout;
        match look()? {
            None if !is_late => std::thread::sleep((began.elapsed() / 8).clamp(FIRST_PAUSE, MAX_PAUSE)),
            found => return Ok(found),
        }
    }
}

impl Run {
    /// Makes the folder of a save by so many `ranks`, and returns its name.
    pub(crate) fn begin_sharded(&self, step: u64, ranks: u64, cancel: &Cancel) -> Result<String> {
        let folder = self.new_folder(step, &self.folders(cancel)?);
        self.write_plan(&folder, &Plan { tensor_files: 0, ranks: Some(ranks), checksums: None }, cancel)?;
        Ok(String::from_utf8_lossy(&folder.path()[self.root.path().len()..]).into())
    }

    /// Writes a rank's part, and returns once the checkpoint is committed. Only rank 0 has anything to tell of it.
    pub(crate) fn save_sharded(
        &self,
        mut snapshot: RankSnapshot,
        rules: (&Retention, &History),
        cancel: &Cancel,
    ) -> Result<Option<Saved>> {
        let (folder, rank) = (self.root.child(snapshot.folder.as_bytes()), snapshot.rank);
        let publish = |part: &Part| {
            self.write(folder.child(part_name(rank).as_bytes()), &envelope::to_bytes("part", part), cancel)
        };
        let report = |error: &Error| {
            // If this fails too, the other ranks give up when their time does.
            let _ = publish(&Part {
                version: pieces::VERSION,
                problem: Some(error.to_string()),
                ..Part::default()
            });
        };
        let mut part = self
            .write_shards(&folder, rank, std::mem::take(&mut snapshot.shards), cancel)
            .inspect_err(report)?;
        part.own.names = snapshot.names.take();
        if rank == 0 {
            return self.commit_parts(&folder, part, snapshot, rules, cancel).map(Some).inspect_err(report);
        }
        part.own.state = snapshot.state;
        publish(&part)?;
        // Rank 0 writes a part only to report a failure.
        let awaited = [MANIFEST, &part_name(0)].map(|name| folder.child(name.as_bytes()));
        let look = || match &self.store.find_all(&awaited, cancel)?[..] {
            [None, Some(_)] => self.read_part(&folder, 0, cancel).map(|_| None),
            found => Ok(found[0].is_some().then_some(())),
        };
        // Rank 0 gives up first, and can say who is missing.
        poll(2 * snapshot.timeout, look)?.map(|()| None).ok_or_else(|| {
            ErrorKind::Unavailable.at(&folder, "rank 0 did not commit it in time. Make sure that all ranks see that folder, or raise timeout")
        })
    }

    fn write_shards(
        &self,
        folder: &Location,
        rank: u64,
        shards: Vec<Shard>,
        cancel: &Cancel,
    ) -> Result<Part> {
        let (mut described, mut tensors, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        for Shard { name, whole, start, tensor, is_own } in shards {
            // A process with several devices has several shards of a tensor.
            let mut key = name.clone();
            while !keys.insert(key.clone()) {
                key.push('+');
            }
            let checksums: Vec<_> = tensor.bytes().chunks(CHUNK).map(xxh3_64).collect();
            let (region, dtype) = (Region { start, shape: tensor.shape.clone() }, tensor.dtype().into());
            described.push((
                name,
                key.clone(),
                is_own,
                Pieced { dtype, shape: whole, pieces: Vec::new() },
                region,
                checksums,
            ));
            tensors.push((key, tensor));
        }
        let place = |number| folder.child(rank_file_name((rank, number)).as_bytes());
        let written = self.write_tensors(group_into_files(tensors), place, cancel)?;
        let mut part = Part { version: pieces::VERSION, ..Part::default() };
        for (name, key, is_own, tensor, region, checksums) in described {
            let found = written
                .iter()
                .enumerate()
                .find_map(|(number, file)| Some((number, *file.offsets.get(&key)?)));
            let (number, offset) = found.expect("every shard has been written");
            let by_name = if is_own { &mut part.own.tensors } else { &mut part.shared };
            by_name.entry(name).or_insert(tensor).pieces.push(Piece {
                region,
                file: (rank, number),
                offset,
                checksums,
            });
        }
        let files = (0..)
            .zip(written)
            .map(|(number, file)| TensorFile::new(rank_file_name((rank, number)), file.size, file.checksum));
        Ok(Part { files: files.collect(), ..part })
    }

    /// Fails with that rank's own problem, if it had one.
    fn read_part(&self, folder: &Location, rank: u64, cancel: &Cancel) -> Result<Part> {
        let object = self.store.stat(&folder.child(part_name(rank).as_bytes()), cancel)?;
        let part: Part =
            envelope::parse("part", pieces::VERSION, &self.read(&object, cancel)?, &object.location)?;
        match part.problem {
            Some(problem) => Err(ErrorKind::Storage.error(format!("rank {rank} failed: {problem}"))),
            None => Ok(part),
        }
    }

    /// Rank 0's work, once its `own` part is written.
    fn commit_parts(
        &self,
        folder: &Location,
        own: Part,
        RankSnapshot { step, metrics, ranks, state, timeout, .. }: RankSnapshot,
        rules: (&Retention, &History),
        cancel: &Cancel,
    ) -> Result<Saved> {
        let (mut parts, mut missing) = (vec![(0, own)], Vec::from_iter(1..ranks));
        let look = || {
            let names: HashSet<_> =
                self.store.list(folder, cancel)?.files.into_iter().map(|file| file.path).collect();
            let arrived: Vec<_> =
                missing.extract_if(.., |rank| names.contains(part_name(*rank).as_bytes())).collect();
            parts.extend(map_in_parallel(&arrived, cancel, |&rank| {
                Ok((rank, self.read_part(folder, rank, cancel)?))
            })?);
            Ok(missing.is_empty().then_some(()))
        };
        if poll(timeout, look)?.is_none() {
            let problem = format!(
                "{} ranks, such as rank {}, did not write their parts within {timeout:?}. Make sure that all ranks \
                 see that folder, or raise timeout",
                missing.len(),
                missing[0]
            );
            return Err(ErrorKind::Unavailable.at(folder, problem));
        }
        parts.sort_by_key(|(rank, _)| *rank);
        let joined = Pieces::of(parts.into_iter().map(|(_, part)| part).collect());
        let (pieces, mut files) = joined.map_err(|problem| ErrorKind::Argument.error(problem))?;
        let bytes = envelope::to_bytes("pieces", &pieces);
        self.write(folder.child(PIECES.as_bytes()), &bytes, cancel)?;
        files.push(TensorFile::new(PIECES.into(), bytes.len() as u64, xxh3_128(&bytes)));

        let state = state.ok_or_else(|| ErrorKind::Internal.error("rank 0 has no state"))?;
        let manifest =
            Manifest { version: SHARDED_VERSION, ..new_manifest(step, metrics, state, files, rules.0) };
        let saves = self.scan(cancel)?;
        // A file that only its own rank can see would make a checkpoint that nobody can load.
        let own = saves.iter().find(|save| save.location == *folder);
        if let Some(lost) =
            manifest.files.iter().find(|file| own.is_none_or(|own| !own.files.contains_key(&file.name)))
        {
            return Err(ErrorKind::Storage
                .at(folder, format!("{} is missing. Make sure that only one job saves there", lost.name)));
        }
        self.commit(folder, &manifest, &saves, rules, cancel)
    }
}
