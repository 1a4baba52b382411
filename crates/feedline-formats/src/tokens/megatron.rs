//! Megatron's `.idx`, which says where each sequence of its `.bin` lies, and which sequences make up a document.
//!
//! After the header come each sequence's length as an `i32`, each one's offset in bytes as an `i64`, and then the first
//! sequence of each document as an `i64`, with the number of sequences at the end.

use std::ops::Range;

use feedline_core::{DType, DecodeError, memory};

pub(crate) const MAGIC: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
pub(crate) const HEADER_BYTES: u64 = 34;
const TYPES: [(u8, DType); 6] = [
    (1, DType::UInt8),
    (2, DType::Int8),
    (3, DType::Int16),
    (4, DType::Int32),
    (5, DType::Int64),
    (8, DType::UInt16),
];

/// Fills a buffer from an offset of the index.
pub(crate) type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> feedline_core::Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub dtype: DType,
    pub documents: u64,
    sequences: u64,
    /// The size of the `.bin`.
    data_bytes: u64,
}

fn damaged(problem: &str) -> DecodeError {
    format!("it is damaged, or is the index of another .bin: {problem}. Copy both files again").into()
}

fn numbers<T: bytemuck::Pod>(read: ReadAt, start: u64, range: Range<u64>) -> Result<Vec<T>, DecodeError> {
    let count = (range.end - range.start) as usize;
    memory::check(count * size_of::<T>())?;
    let mut numbers = vec![T::zeroed(); count];
    read(start + range.start * size_of::<T>() as u64, bytemuck::cast_slice_mut(&mut numbers))?;
    Ok(numbers)
}

impl Header {
    /// Reads the header of an index of `size` bytes, for a `.bin` of `data_bytes`.
    pub fn read(read: ReadAt, size: u64, data_bytes: u64) -> Result<Self, DecodeError> {
        let bytes = numbers::<u8>(read, 0, 0..HEADER_BYTES.min(size))?;
        let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (Some(VERSION), Some(sequences), Some(marks @ 1..)) =
            (word(9).filter(|_| bytes.starts_with(MAGIC)), word(18), word(26))
        else {
            return Err("it is not version 1 of Megatron's index. Name other files".into());
        };
        let dtype =
            TYPES.iter().find(|(code, _)| *code == bytes[17]).ok_or("its values are not whole numbers")?.1;
        // The index of a multimodal dataset has a byte more for each sequence.
        let needed = u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(marks);
        if ![needed, needed + u128::from(sequences)].contains(&size.into()) {
            return Err(damaged(&format!("it has {size} bytes, and should have {needed}")));
        }
        let header = Self { dtype, documents: marks - 1, sequences, data_bytes };
        let ends = [header.start(read, 0)?, header.start(read, header.documents)?];
        header.starts(read, header.documents.saturating_sub(1)..header.documents)?;
        match ends == [0, data_bytes / dtype.size() as u64] {
            true => Ok(header),
            false => Err(damaged("its documents do not cover the tokens")),
        }
    }

    fn marks(&self, read: ReadAt, range: Range<u64>) -> Result<Vec<u64>, DecodeError> {
        let marks = numbers(read, HEADER_BYTES + 12 * self.sequences, range)?;
        match marks.is_sorted() && marks.last().is_some_and(|&last| last <= self.sequences) {
            true => Ok(marks),
            false => Err(damaged("its documents are out of order")),
        }
    }

    /// The offsets of the sequences from `first` to `last`, of which the latter may be the end of the `.bin`.
    fn offsets(&self, read: ReadAt, first: u64, last: u64) -> Result<Vec<u64>, DecodeError> {
        let mut offsets =
            numbers(read, HEADER_BYTES + 4 * self.sequences, first..self.sequences.min(last + 1))?;
        offsets.extend((last == self.sequences).then_some(self.data_bytes));
        let is_inside =
            |offset: &u64| *offset <= self.data_bytes && offset.is_multiple_of(self.dtype.size() as u64);
        match [offsets[0], offsets[offsets.len() - 1]].iter().all(is_inside) {
            true => Ok(offsets),
            false => Err(damaged("a sequence lies outside the tokens")),
        }
    }

    /// The first token of `document`, or the number of tokens if that is the number of documents.
    pub fn start(&self, read: ReadAt, document: u64) -> Result<u64, DecodeError> {
        let sequence = self.marks(read, document..document + 1)?[0];
        Ok(self.offsets(read, sequence, sequence)?[0] / self.dtype.size() as u64)
    }

    /// The first token of each of `documents`, and then the end of the last.
    pub fn starts(&self, read: ReadAt, documents: Range<u64>) -> Result<Vec<u64>, DecodeError> {
        let (mut marks, shift) =
            (self.marks(read, documents.start..documents.end + 1)?, self.dtype.size().ilog2());
        let (first, last) = (marks[0], marks[marks.len() - 1]);
        let (offsets, lengths) =
            (self.offsets(read, first, last)?, numbers::<u32>(read, HEADER_BYTES, first..last)?);
        let follows =
            |(pair, &length): (&[u64], &u32)| pair[1].wrapping_sub(pair[0]) == u64::from(length) << shift;
        if offsets[0] > offsets[offsets.len() - 1] || !offsets.windows(2).zip(&lengths).all(follows) {
            return Err(damaged("the lengths of its sequences do not add up to their offsets"));
        }
        marks.iter_mut().for_each(|mark| *mark = offsets[(*mark - first) as usize] >> shift);
        Ok(marks)
    }
}

/// The index of a `.bin` of `dtype`, in which each document is one sequence.
pub fn index_bytes(dtype: DType, lengths: &[i32]) -> Vec<u8> {
    let (count, code) =
        (lengths.len() as u64, TYPES.iter().find(|(_, own)| *own == dtype).expect("Megatron has it").0);
    let mut bytes =
        [MAGIC, &VERSION.to_le_bytes(), &[code], &count.to_le_bytes(), &(count + 1).to_le_bytes()].concat();
    bytes.extend_from_slice(bytemuck::cast_slice(lengths));
    let offset = |end: &mut u64, &length: &i32| {
        Some(std::mem::replace(end, *end + length as u64 * dtype.size() as u64))
    };
    let numbers: Vec<_> = lengths.iter().scan(0, offset).chain(0..=count).collect();
    bytes.extend_from_slice(bytemuck::cast_slice(&numbers));
    bytes
}
