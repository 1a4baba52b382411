//! Reading and decoding one sample.

use std::time::{Duration, Instant};

use feedline_image::Scratch;
use feedline_order::hash;
use feedline_store::{Cancel, Error, ErrorKind, Limit, OpenFiles, Result, printable};

use crate::assembly::{Slot, Value, image_dtype};
use crate::batch::Origin;
use crate::dataset::Part;
use crate::fetch::Fetched;
use crate::field::parse_int;
use crate::index::{Member, Record, SIDECAR_SUFFIX, TAR_BLOCK, header_check};
use crate::shards::Shards;
use crate::{Field, RawSample};

/// Gets members' bytes, from what was fetched ahead or else from the store.
pub(crate) struct MemberReader<'a> {
    files: &'a OpenFiles,
    cancel: &'a Cancel,
    bytes: Vec<u8>,
    /// Time spent waiting for storage.
    pub waited: Duration,
    /// Reads that had not been fetched ahead, and their bytes.
    pub direct: (u64, u64),
}

impl<'a> MemberReader<'a> {
    pub fn new(files: &'a OpenFiles, cancel: &'a Cancel) -> Self {
        Self { files, cancel, bytes: Vec::new(), waited: Duration::ZERO, direct: (0, 0) }
    }

    pub fn read<'r>(
        &'r mut self,
        shards: &Shards,
        number: usize,
        member: &Member,
        fetched: Option<&'r Fetched>,
    ) -> Result<&'r [u8]> {
        let (shard, span, began) = (&shards.list[number], member.span(), Instant::now());
        let len = (span.end - span.start) as usize;
        let bytes = match fetched.and_then(|fetched| fetched.chunk(number, &span)) {
            Some(chunk) => chunk.read(span, &mut self.bytes)?,
            None => {
                let bytes = room(&mut self.bytes, len)?;
                shards.store.read(&shard.data, span.start, bytes, self.files, self.cancel)?;
                self.direct = (self.direct.0 + 1, self.direct.1 + len as u64);
                bytes
            }
        };
        self.waited += began.elapsed();

        let (header, content) = bytes.split_at(TAR_BLOCK as usize);
        if header_check(header) != member.check {
            return Err(ErrorKind::Storage.at(
                &shard.location,
                format!(
                    "the member at offset {} is not the one that the index lists, so the shard has changed. Delete {} \
                     and any {SIDECAR_SUFFIX} file beside the shard, or run `feedline index` on it",
                    member.span().start,
                    shard.index_path.display()
                ),
            ));
        }
        Ok(content)
    }
}

/// The first `len` bytes of a reused buffer.
pub(crate) fn room(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        buffer.try_reserve(len - buffer.len()).map_err(|_| {
            ErrorKind::Storage.error(format!("a member of {len} bytes does not fit in memory"))
        })?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

/// One thread's means of turning samples into rows.
pub(crate) struct Decoder<'a> {
    pub reader: MemberReader<'a>,
    record: Record,
    scratch: Scratch,
    max_pixels: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(files: &'a OpenFiles, cancel: &'a Cancel) -> Result<Self> {
        let (record, scratch) = Default::default();
        Ok(Self {
            reader: MemberReader::new(files, cancel),
            record,
            scratch,
            max_pixels: Limit::PIXELS.get()?,
        })
    }

    /// The sample's value for each field. Its images go into `slot`.
    pub fn decode(
        &mut self,
        part: &Part,
        origin: Origin,
        fetched: Option<&Fetched>,
        slot: &mut Slot,
    ) -> Result<Vec<Value>> {
        let Self { reader, record, scratch, max_pixels } = self;
        let number = part.locate(origin.draw.sample, record);
        let (shard, record) = (&part.shards.list[number], &*record);
        let names = &shard.index.summary.names;
        let key = || format!("{}: {}", shard.location, printable(&record.key));
        let name = |member: &Member| format!("{}.{}", key(), printable(&names[member.name]));

        let mut values: Vec<_> = part.fields.iter().map(|_| Value::Image).collect();
        // Images go last, so that a sample with a bad label does not set the batch's shape.
        let fields = || part.fields.iter().enumerate();
        let is_image = |(_, field): &(usize, &Field)| matches!(field, Field::Image { .. });
        for (at, field) in fields().filter(|field| !is_image(field)).chain(fields().filter(is_image)) {
            let members =
                field.select(record, names).map_err(|problem| ErrorKind::MissingField.at(key(), problem))?;
            let bad = |problem: String| ErrorKind::Data.at(name(&members[0]), problem);
            values[at] = match field {
                Field::Key => Value::Bytes(record.key.clone()),
                Field::Valid => Value::Int(origin.attempt.is_none().into()),
                Field::Bytes { .. } => {
                    Value::Bytes(reader.read(&part.shards, number, &members[0], fetched)?.to_vec())
                }
                Field::Int { dtype, .. } => Value::Int(
                    parse_int(reader.read(&part.shards, number, &members[0], fetched)?, *dtype)
                        .map_err(bad)?,
                ),
                Field::Raw => {
                    let read = |member: &Member| {
                        Ok((
                            names[member.name].clone(),
                            reader.read(&part.shards, number, member, fetched)?.to_vec(),
                        ))
                    };
                    let members = members.iter().map(read).collect::<Result<_>>()?;
                    Value::Raw(RawSample { key: record.key.clone(), url: shard.location.url(), members })
                }
                Field::Image { member, pipeline } => {
                    // A picture and its mask share their draws; a second view of one member gets its own.
                    let view = part.fields[..at].iter().filter(
                        |other| matches!(other, Field::Image { member: theirs, .. } if theirs == member),
                    );
                    let seed = hash(&[origin.draw.seed, view.count() as u64]);
                    let bytes = reader.read(&part.shards, number, &members[0], fetched)?;
                    // A decoder that panics has almost surely met a damaged file.
                    let decoded = Error::catching(|| Ok(pipeline.run(bytes, seed, *max_pixels, scratch)));
                    let picture = decoded
                        .map_err(|error| bad(error.to_string()))?
                        .map_err(|error| bad(error.to_string()))?;
                    slot.write(at, &picture, image_dtype(pipeline), &|| name(&members[0]))?;
                    Value::Image
                }
            };
        }
        Ok(values)
    }
}
