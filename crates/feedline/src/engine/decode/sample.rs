//! Decodes one sample, by calling each field's codec.

use feedline_core::{Cancel, ErrorKind, Pool, Result};
use feedline_formats::Record;
use feedline_order::Draw;

use crate::batch::{Batch, Origin};
use crate::dataset::{Dataset, Part};
use crate::engine::collate::{Assembly, DecodedRow};
use crate::engine::preload::Preload;
use crate::fields::output::Row;
use crate::fields::set::FieldSet;
use crate::fields::stack::RowSlot;
use crate::fields::{Input, Output, Workspace};
use crate::read::{Enqueue, Fetched, Located, MemberReader, Preloaded, ReadContext, Request};

/// One thread's decoder.
pub(crate) struct Decoder<'a> {
    pub reader: MemberReader,
    /// Queues requests for a sequence's items. It is `None` on the consumer thread, which may call the sequence itself.
    pub enqueue: Option<Enqueue<'a>>,
    /// What the pass has preloaded, for each dataset of a mix.
    pub preloads: &'a [Option<Preload>],
    record: Record,
    cancel: Cancel,
    workspace: Workspace,
}

impl Decoder<'_> {
    pub fn new(context: &ReadContext, cancel: &Cancel) -> Self {
        let (record, workspace) = Default::default();
        Self {
            reader: MemberReader::new(context, cancel),
            cancel: cancel.clone(),
            enqueue: None,
            preloads: &[],
            record,
            workspace,
        }
    }

    /// Decodes every field of the sample that `origin` draws. Dense values go into `slot`.
    pub fn decode(
        &mut self,
        data: &Dataset,
        origin: Origin,
        fetched: Option<&Fetched>,
        slot: &mut RowSlot,
    ) -> Result<DecodedRow> {
        let row = self.decode_fields(&data.parts[origin.draw.source], origin, fetched, slot);
        self.reader.end_sample();
        row
    }

    /// Decodes one sample as a batch of its own.
    pub fn decode_alone(&mut self, data: &Dataset, draw: Draw) -> Result<Batch> {
        let (origin, fields) = (Origin { slot: 0, draw, attempt: None }, &data.parts[draw.source].fields);
        let assembly = Assembly::new(fields, 1, Pool::new(0));
        assembly.fill(0, None, |slot| self.decode(data, origin, None, slot));
        assembly.collate(fields, 0, 0)
    }

    fn decode_fields(
        &mut self,
        part: &Part,
        origin: Origin,
        fetched: Option<&Fetched>,
        slot: &mut RowSlot,
    ) -> Result<DecodedRow> {
        let stored = part.stored(origin.draw.sample);
        let item = part.shards.has_callback().then(|| {
            let requested = fetched.and_then(|fetched| fetched.item.clone());
            requested.unwrap_or_else(|| Request::send(&part.shards, stored, Some(origin.draw), self.enqueue))
        });
        let preloaded = match self.preloads.get(origin.draw.source) {
            Some(Some(preload)) => preload.get(part, origin.draw.sample, &mut self.reader),
            _ => Preloaded::default(),
        };
        let sample = Located::new(
            &part.shards,
            stored,
            &mut self.record,
            fetched,
            item.as_ref(),
            preloaded,
            &self.cancel,
        )?;
        let values = (0..part.fields.len()).map(|_| Row::Pending).collect();
        let mut decoding = Decoding {
            fields: &part.fields,
            sample,
            reader: &mut self.reader,
            workspace: &mut self.workspace,
            row: DecodedRow { values, origin, skipped: None, warning: None },
        };
        part.fields.order.iter().try_for_each(|&field| decoding.decode(field, slot, 0))?;
        Ok(decoding.row)
    }
}

/// A sample while its fields are decoded.
struct Decoding<'a> {
    fields: &'a FieldSet,
    sample: Located<'a>,
    reader: &'a mut MemberReader,
    workspace: &'a mut Workspace,
    row: DecodedRow,
}

impl Decoding<'_> {
    /// Decodes `field` unless that has been done, and first any field that it follows. `depth` counts its followers.
    #[inline]
    fn decode(&mut self, field: usize, slot: &mut RowSlot, depth: usize) -> Result<()> {
        if !matches!(self.row.values[field], Row::Pending) {
            return Ok(());
        }
        let (FieldSet { codecs, selectors, .. }, sample) = (self.fields, self.sample);
        let (codec, members) = (&codecs[field], sample.select(&selectors[field])?);
        let (origin, warning) = (&self.row.origin, &mut self.row.warning);
        let mut input =
            Input { reader: self.reader, sample: &sample, origin, members, field, selectors, warning };

        let leader = codec.follows(codecs, &input, self.workspace);
        if let Some(leader) =
            leader.filter(|&leader| matches!(self.row.values.get(leader), None | Some(Row::Pending)))
        {
            if leader >= codecs.len() || depth >= codecs.len() {
                let problem =
                    format!("{codec:?} follows field {leader}, which is missing or follows it in turn");
                return Err(ErrorKind::Argument.error(format!("{problem}. Check the order of the fields")));
            }
            self.decode(leader, slot, depth + 1)?;
            return self.decode(field, slot, depth);
        }
        let place = || members.first().map_or_else(|| sample.place(), |member| sample.place_of(member));
        let value = codec.decode(&mut input, self.workspace, Output { slot, field, place: &place });
        self.row.values[field] = value.map_err(|error| sample.placed(members.first(), error))?.0;
        Ok(())
    }
}
