//! Decoding one sample.

use feedline_core::{Cancel, DType, Error, ErrorKind, RawSample, Result, printable};
use feedline_image::{Geometry, ImageError, Input, Leader, Pipeline, Scratch};
use feedline_order::hash;
use feedline_store::OpenFiles;

use crate::assembly::{FilledRow, Slot, Value};
use crate::batch::Origin;
use crate::content::{Cell, Content, Number, Shape, parse_json, parse_numbers, parse_text};
use crate::dataset::Part;
use crate::fetch::Fetched;
use crate::field::{ArrayOptions, Field};
use crate::images::{self, ImageCache};
use crate::reader::{Limits, MemberReader, Sample};
use crate::record::{Member, Record};
use crate::shard::Body;
use crate::source::encoding;
use crate::supply::{Ask, Request};
use crate::views::{self, View};

/// One thread's means of turning samples into rows.
pub(crate) struct Decoder<'a> {
    pub reader: MemberReader<'a>,
    /// How to reach the thread that may call a sequence, if this is not it.
    pub ask: Option<Ask<'a>>,
    pub images: Option<&'a ImageCache>,
    /// Pictures that it had.
    pub image_hits: u64,
    /// One on its way into it or out.
    shrunk: Vec<u8>,
    record: Record,
    work: Work,
    /// By source.
    schedules: Vec<Schedule>,
    /// For each field that another follows, what was done to its picture.
    geometries: Vec<Geometry>,
}

/// How to go through a source's fields. It holds for as long as its samples' pictures are the same members.
#[derive(Default)]
struct Schedule {
    /// For each image field, which of the sample's members it reads.
    members: Vec<Option<usize>>,
    views: Vec<View>,
    /// Small values first, since a bad one spares the decoding, and a picture before those that follow it.
    order: Vec<usize>,
}

impl Schedule {
    fn update(&mut self, fields: &[Field], sample: &Sample) {
        let images = || fields.iter().filter(|field| field.pipeline().is_some());
        let has_several = images().nth(1).is_some();
        let members = fields.iter().map(|field| match field.pipeline() {
            Some(_) if has_several => {
                field.select(sample.record, sample.shard).ok().map(|found| found[0].name)
            }
            pipeline => pipeline.map(|_| 0),
        });
        if !members.clone().eq(self.members.iter().copied()) {
            self.members = members.collect();
            self.views = views::assign(fields, &self.members);
            self.order = (0..fields.len()).collect();
            self.order.sort_by_key(|&at| (fields[at].is_shaped(), self.views[at].leader.is_some()));
        }
    }
}

/// Memory that is reused from sample to sample.
pub(crate) struct Work {
    pub scratch: Scratch,
    pub max_pixels: u64,
    numbers: Vec<u8>,
    values: Vec<f64>,
}

impl Work {
    pub fn new() -> Result<Self> {
        Limits::read().map(Self::with_limits)
    }

    fn with_limits(limits: Limits) -> Self {
        let (scratch, numbers, values) = Default::default();
        Self { scratch, max_pixels: limits.pixels, numbers, values }
    }
}

/// Runs an image decoder. One that panics has almost surely met a damaged file.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T, ImageError>) -> Result<T, String> {
    Error::catching(|| Ok(decode())).map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}

impl<'a> Decoder<'a> {
    pub fn new(files: &'a OpenFiles, cancel: &'a Cancel) -> Result<Self> {
        Ok(Self::with_limits(files, cancel, Limits::read()?))
    }

    pub fn with_limits(files: &'a OpenFiles, cancel: &'a Cancel, limits: Limits) -> Self {
        Self {
            reader: MemberReader::with_limits(files, cancel, limits),
            ask: None,
            images: None,
            image_hits: 0,
            shrunk: Vec::new(),
            record: Record::default(),
            work: Work::with_limits(limits),
            schedules: Vec::new(),
            geometries: Vec::new(),
        }
    }

    /// The sample's value for each field. Its images and arrays go into `slot`.
    pub fn decode(
        &mut self,
        part: &Part,
        origin: Origin,
        fetched: Option<&Fetched>,
        slot: &mut Slot,
    ) -> Result<FilledRow> {
        let row = self.decode_fields(part, origin, fetched, slot);
        self.reader.next_sample();
        row
    }

    fn decode_fields(
        &mut self,
        part: &Part,
        origin: Origin,
        fetched: Option<&Fetched>,
        slot: &mut Slot,
    ) -> Result<FilledRow> {
        let Self { reader, ask, images, image_hits, shrunk, record, work, schedules, geometries } = self;
        let number = part.locate(origin.draw.sample, record);
        let (mut shard, reply) = (&part.shards.list[number], std::cell::OnceCell::new());
        if let Body::Sequence(_) = shard.body {
            let ask_now = || reply.get_or_init(|| Request::send(part, origin.draw.sample, *ask));
            shard = Request::item(fetched.and_then(Fetched::item).unwrap_or_else(ask_now), record)?;
        }
        let sample = Sample { shards: &part.shards, number, shard, record, fetched };
        if schedules.len() <= origin.draw.source {
            schedules.resize_with(origin.draw.source + 1, Schedule::default);
            geometries.resize_with(part.fields.len(), Geometry::default);
        }
        let schedule = &mut schedules[origin.draw.source];
        schedule.update(&part.fields, &sample);

        let (mut values, mut warning): (Vec<_>, _) =
            (part.fields.iter().map(|_| Value::Written).collect(), None);
        for &at in &schedule.order {
            let field = &part.fields[at];
            let members = field
                .select(sample.record, shard)
                .map_err(|problem| ErrorKind::MissingField.at(sample.place(), problem))?;
            let bad = |problem: String| sample.bad(&members[0], problem);
            values[at] = match field {
                Field::Key => Value::Bytes(sample.record.key.clone()),
                Field::Valid => Value::Number([origin.attempt.is_none().into(), 0, 0, 0, 0, 0, 0, 0]),
                Field::Raw => Value::Raw(Box::new(raw(reader, &sample)?)),
                Field::Bytes { .. } => Value::Bytes(stored(reader, &sample, &members[0])?),
                Field::Int { dtype, .. } | Field::Float { dtype, .. } => {
                    let (content, mut bytes) = (reader.read_plain(&sample, &members[0])?, [0; 8]);
                    let number = content.unwrapped(&mut work.numbers).and_then(Content::number);
                    number
                        .and_then(|number| number.write(&mut bytes[..dtype.size()], *dtype))
                        .map_err(bad)?;
                    Value::Number(bytes)
                }
                Field::Text { encoding, .. } => {
                    let encoding = encoding.as_deref().map_or(Ok(encoding::UNNAMED), encoding::by_name)?;
                    let bytes = reader.read_plain(&sample, &members[0])?.bytes();
                    Value::Text(bytes.and_then(|bytes| parse_text(bytes, encoding)).map_err(bad)?)
                }
                Field::Json { .. } => Value::Json(
                    reader.read_plain(&sample, &members[0])?.bytes().and_then(parse_json).map_err(bad)?,
                ),
                Field::Array { options, .. } => {
                    let content = reader.read_plain(&sample, &members[0])?;
                    let cell = numbers(content, options.dtype, &mut work.numbers).map_err(bad)?;
                    write_array(&cell, options, slot, at, &sample, &members[0])?
                }
                Field::Image { pipeline, .. } => {
                    let view = schedule.views[at];
                    let seed = hash(&[origin.draw.seed, view.number]);
                    let leader =
                        view.leader.map(|(field, bond)| Leader { geometry: &geometries[field], bond });
                    let shelf = images.and_then(|cache| Some((cache, cache.shelf(origin.draw.source, at)?)));
                    let picture = match shelf {
                        None => {
                            let content = reader.read_plain(&sample, &members[0])?;
                            picture_after(leader, content, pipeline, seed, work)
                        }
                        Some((cache, shelf)) => {
                            let input = match cache.get(shelf, origin.draw.sample, shrunk) {
                                Some(kept) => {
                                    *image_hits += 1;
                                    kept
                                }
                                None => {
                                    let content = reader.read_plain(&sample, &members[0])?;
                                    let small = picture(content, &shelf.shrinking, 0, work).map_err(bad)?;
                                    shrunk.resize(small.shape().iter().product(), 0);
                                    small.write(shrunk);
                                    cache.put(shelf, origin.draw.sample, small.shape(), shrunk)?;
                                    images::levels(shrunk, small.shape())
                                }
                            };
                            guarded(|| {
                                pipeline.run_after(leader, input, seed, work.max_pixels, &mut work.scratch)
                            })
                        }
                    };
                    let picture = picture.map_err(bad)?;
                    if schedule.views.iter().any(|view| view.leader.is_some_and(|(field, _)| field == at)) {
                        geometries[at].clone_from(picture.geometry());
                    }
                    warning =
                        warning.or_else(|| picture_warning(&picture, view, sample.name_of(&members[0])));
                    let described = || {
                        format!(
                            "{} is {}x{}",
                            sample.place_of(&members[0]),
                            picture.size().0,
                            picture.size().1
                        )
                    };
                    slot.write(at, &picture.shape(), pipeline.sample().into(), &described, |out| {
                        picture.write(out);
                        Ok(())
                    })?
                }
            };
        }
        Ok(FilledRow { values, origin, skipped: None, warning })
    }
}

fn picture_warning(picture: &feedline_image::Picture, view: View, member: &str) -> Option<String> {
    let problem = if view.is_in_doubt {
        "seems to be a mask, but it is not clear which field's crops and flips it should have. Give it the same \
         transforms and the same view= as its picture; or, if it has none, a view of its own"
    } else if picture.has_strayed() {
        "has another size than a picture with the same crops, so the two are cropped in different places. \
         If they show one scene, give their fields the same view= and check exif=; if not, give them different views"
    } else if picture.is_padded_before_normalising() {
        "is smaller than CenterCrop, which pads it with black before Normalize, where torchvision pads after it. \
         List CenterCrop first, or resize before it"
    } else {
        return None;
    };
    Some(format!("in some samples, the image {:?} {problem}", printable(member)))
}

/// The member as a file of its own would hold it.
pub(crate) fn stored(reader: &mut MemberReader, sample: &Sample, member: &Member) -> Result<Vec<u8>> {
    reader
        .read(sample, member)?
        .to_file(sample.name_of(member))
        .map_err(|problem| sample.bad(member, problem))
}

fn raw(reader: &mut MemberReader, sample: &Sample) -> Result<RawSample> {
    let read = |member| Ok((sample.name_of(member).to_owned(), stored(reader, sample, member)?));
    let members = sample.members().map(read).collect::<Result<_>>()?;
    Ok(RawSample::new(sample.record.key.clone(), sample.shard.location.url(), members))
}

pub(crate) fn picture<'a>(
    content: Content,
    pipeline: &'a Pipeline,
    seed: u64,
    work: &'a mut Work,
) -> Result<feedline_image::Picture<'a>, String> {
    picture_after(None, content, pipeline, seed, work)
}

fn picture_after<'a>(
    leader: Option<Leader>,
    content: Content,
    pipeline: &'a Pipeline,
    seed: u64,
    work: &'a mut Work,
) -> Result<feedline_image::Picture<'a>, String> {
    let Work { scratch, max_pixels, numbers, values } = work;
    let input = match content.unwrapped(numbers)? {
        Content::Bytes(bytes) => Input::File(bytes),
        Content::Cell(cell) => cell.picture(pipeline.mode, values)?,
    };
    guarded(|| pipeline.run_after(leader, input, seed, *max_pixels, scratch))
}

/// Numbers that are written as text become `dtype`, or else float32.
fn numbers<'a>(
    content: Content<'a>,
    dtype: Option<DType>,
    scratch: &'a mut Vec<u8>,
) -> Result<Cell<'a>, String> {
    let text = match content {
        Content::Bytes(bytes) if !bytes.starts_with(crate::content::npy::MAGIC) => {
            encoding_rs::UTF_8.decode(bytes).0
        }
        _ => match content.unwrapped(scratch)? {
            Content::Cell(cell) => return Ok(cell),
            Content::Bytes(_) => unreachable!("an npy file is unwrapped"),
        },
    };
    let dtype = dtype.unwrap_or(DType::Float32);
    scratch.clear();
    for number in parse_numbers(&text) {
        let start = scratch.len();
        scratch.resize(start + dtype.size(), 0);
        number?.write(&mut scratch[start..], dtype)?;
    }
    Ok(Cell { shape: Shape::new(&[scratch.len() / dtype.size()])?, bytes: scratch, dtype })
}

fn write_array(
    cell: &Cell,
    options: &ArrayOptions,
    slot: &mut Slot,
    at: usize,
    sample: &Sample,
    member: &Member,
) -> Result<Value> {
    let (dtype, own) = (options.dtype.unwrap_or(cell.dtype), cell.shape.first().copied().unwrap_or(1));
    let shape = options.length.map_or(cell.shape, |length| cell.shape.with_length(length as usize));
    if let Some(length) = options.length.filter(|&length| own as u64 > length && !options.truncate) {
        let problem =
            format!("it has {own} items, more than length={length}. Raise that, or give Array truncate=True");
        return Err(sample.bad(member, problem));
    }
    let described = || format!("{} is {} of shape {:?}", sample.place_of(member), dtype.name(), &*cell.shape);
    slot.write(at, &shape, dtype, &described, |out| {
        let (filled, rest) = out.split_at_mut(out.len().min(cell.len() * dtype.size()));
        let mut padding = [0; 8];
        let padding = &mut padding[..dtype.size()];
        let padded = if rest.is_empty() { Ok(()) } else { Number::Float(options.pad).write(padding, dtype) };
        rest.chunks_exact_mut(dtype.size()).for_each(|value| value.copy_from_slice(padding));
        padded.and(cell.cast(filled, dtype)).map_err(|problem| sample.bad(member, problem))
    })
}
