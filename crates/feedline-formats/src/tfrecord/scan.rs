//! Finds the records of a TFRecord file, and all their features, since each record may have others.

use std::collections::BTreeMap;

use super::example::{INT64_LIST, each_entry};
use super::frame::{FOOTER_BYTES, HEADER_BYTES, checked_data, data_len, unchecked_data};
use super::layout::Feature;
use super::protobuf::MALFORMED;
use crate::table::OffsetsBuilder;

/// Every sample has a member for each feature, so a file that uses their names as data would be very slow.
const MAX_FEATURES: usize = 4096;
const REMEDY: &str = "Copy it again, or leave it out";

pub(crate) struct Scan {
    size: u64,
    offsets: OffsetsBuilder,
    /// The plain features and the sequences, by name. Writers store them in no fixed order.
    features: [BTreeMap<Vec<u8>, Feature>; 2],
}

impl Scan {
    /// For a file of `size` bytes.
    pub fn new(size: u64) -> Self {
        Self { size, offsets: OffsetsBuilder::default(), features: Default::default() }
    }

    /// Takes in the whole records of `window`, which lies at `offset`. Returns their size.
    pub fn add(&mut self, window: &[u8], offset: u64) -> Result<usize, String> {
        let mut rest = window;
        loop {
            let used = window.len() - rest.len();
            let (at, left) = (offset + used as u64, self.size - offset - used as u64);
            let cut = || format!("it is cut at byte {}, within its record at byte {at}. {REMEDY}", self.size);
            let len = match data_len(rest) {
                Some(len) => len.saturating_add((HEADER_BYTES + FOOTER_BYTES) as u64),
                None if rest.len() >= HEADER_BYTES && at == 0 => {
                    return Err(format!("it does not start like a TFRecord file, plain or gzip. {REMEDY}"));
                }
                None if rest.len() >= HEADER_BYTES => {
                    return Err(format!(
                        "the length of its record at byte {at} does not match its CRC. {REMEDY}"
                    ));
                }
                None if left == 0 => return Ok(used),
                None => HEADER_BYTES as u64,
            };
            if len > left {
                return Err(cut());
            }
            let Some(record) = rest.split_off(..len as usize) else { return Ok(used) };
            self.offsets.push(at)?;
            self.add_features(record)?;
        }
    }

    /// A damaged record adds nothing. It is a row all the same, which fails when it is read.
    fn add_features(&mut self, record: &[u8]) -> Result<(), String> {
        let mut news = Vec::new();
        let parsed = each_entry(unchecked_data(record), |entry| {
            let (kind, has_several) = entry.outline()?;
            let known = self.features[usize::from(entry.is_sequence)].get(entry.name);
            let is_integer = kind == INT64_LIST;
            if known
                .is_none_or(|known| (has_several && !known.has_several) || (is_integer && !known.is_integer))
                && news.len() <= MAX_FEATURES
            {
                let name = str::from_utf8(entry.name).map_err(|_| MALFORMED)?.into();
                news.push(Feature { name, is_sequence: entry.is_sequence, is_integer, has_several });
            }
            Ok(())
        });
        if news.is_empty() || parsed.is_err() || checked_data(record).is_none() {
            return Ok(());
        }
        for new in news {
            let features = &mut self.features[usize::from(new.is_sequence)];
            let known = features.entry(new.name.clone().into()).or_insert_with(|| new.clone());
            known.has_several |= new.has_several;
            known.is_integer |= new.is_integer;
        }
        match self.features.iter().map(BTreeMap::len).sum() {
            ..=MAX_FEATURES => Ok(()),
            _ => Err(format!(
                "its records have over {MAX_FEATURES} different features. Give each the same ones"
            )),
        }
    }

    /// The file's index.
    pub fn finish(mut self) -> Result<(Vec<Feature>, Vec<u8>), String> {
        let features: Vec<_> = self.features.into_iter().flat_map(BTreeMap::into_values).collect();
        if features.is_empty() && self.size > 0 {
            return Err(
                "none of its records is a sound tf.train.Example or SequenceExample with a feature. \
                        Write the records as one of those"
                    .into(),
            );
        }
        self.offsets.push(self.size)?;
        Ok((features, self.offsets.steps))
    }
}
