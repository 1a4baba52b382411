//! Parses a JPEG's marker segments, up to the first scan.

use crate::error::ImageError;
use crate::geometry::Size;
use crate::tolerance::Tolerance;

pub(super) const START_OF_SCAN: u8 = 0xda;
pub(super) const END_OF_IMAGE: u8 = 0xd9;

pub(super) fn damaged(detail: impl ToString) -> ImageError {
    ImageError::damaged("JPEG", detail)
}

/// The error for data that may only end early, in a file that our decoders cannot fill up as Pillow does.
pub(super) fn cut_short(detail: impl ToString, tolerance: Tolerance) -> ImageError {
    if tolerance == Tolerance::Strict { damaged(detail) } else { ImageError::unsupported("JPEG", detail) }
}

/// One colour component, with the tables that it uses.
#[derive(Clone, Copy, Default)]
pub(super) struct Component<'a> {
    pub id: u8,
    /// The number of blocks across and down in each MCU (minimum coded unit).
    pub sampling: [usize; 2],
    /// The quantisation table: 64 values of one or two bytes, in zigzag order.
    pub quantiser: &'a [u8],
    quantiser_number: u8,
    /// Each Huffman table holds 16 counts of codes by length, and then the symbols.
    pub dc_table: &'a [u8],
    pub ac_table: &'a [u8],
}

/// Walks from segment to segment, skipping fill bytes, stray bytes and coded data.
pub(super) struct Segments<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Segments<'a> {
    /// The next marker and its content.
    pub fn next(&mut self) -> Result<(u8, &'a [u8]), ImageError> {
        let truncated = || ImageError::JpegTruncated(self.bytes.len());
        loop {
            self.at += memchr::memchr(0xff, &self.bytes[self.at..]).ok_or_else(truncated)? + 1;
            match self.bytes[self.at..] {
                [END_OF_IMAGE, ..] => return Ok((END_OF_IMAGE, &[])),
                [0 | 1 | 0xd0..=0xd8 | 0xff, ..] => {}
                [marker, high, low, ..] => {
                    let end = self.at + 1 + usize::from(u16::from_be_bytes([high, low])).max(2);
                    let content = self.bytes.get(self.at + 3..end).ok_or_else(truncated)?;
                    self.at = end;
                    return Ok((marker, content));
                }
                _ => return Err(truncated()),
            }
        }
    }
}

/// Everything that a JPEG declares before its first scan.
#[derive(Clone, Default)]
pub(crate) struct Header<'a> {
    pub size: Size,
    pub exif: Option<&'a [u8]>,
    pub(super) bytes: &'a [u8],
    /// Where the first scan's coded data starts.
    pub(super) scan: usize,
    pub(super) restart_interval: usize,
    adobe_transform: Option<u8>,
    components: [Component<'a>; 4],
    count: usize,
    jfif: bool,
    /// Whether the file is Huffman-coded, has 8-bit samples, and holds all components in one scan.
    sequential: bool,
    /// Whether the file is Huffman-coded, has 8-bit samples, and is progressive.
    pub(super) progressive: bool,
    pub(super) is_huffman_coded: bool,
}

impl<'a> Header<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let mut header = Self { bytes, ..Self::default() };
        let mut segments = Segments { bytes, at: 2 };
        let mut tables = Tables::default();
        let mut frame = None;
        loop {
            match segments.next()? {
                (0xc4, content) => tables.add_huffman(content)?,
                (0xdb, content) => tables.add_quantisers(content)?,
                (marker @ (0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf), content) => {
                    if frame.is_some() {
                        return Err(damaged("it has two frame headers"));
                    }
                    frame = Some((marker, content));
                }
                (0xdd, &[high, low]) => header.restart_interval = u16::from_be_bytes([high, low]).into(),
                (0xe0, content) => header.jfif |= content.starts_with(b"JFIF\0"),
                (0xe1, content) => header.exif = header.exif.or(content.strip_prefix(b"Exif\0\0")),
                (0xee, content) if content.starts_with(b"Adobe") => {
                    header.adobe_transform = content.get(11).copied()
                }
                (START_OF_SCAN, scan) => {
                    let (marker, frame) = frame.ok_or_else(|| damaged("it has no frame header"))?;
                    header.read_frame(marker, frame, &tables)?;
                    header.read_scan(scan, &tables);
                    header.scan = segments.at;
                    return Ok(header);
                }
                (END_OF_IMAGE, _) => return Err(damaged("it has no picture data")),
                _ => {}
            }
        }
    }

    fn read_frame(&mut self, marker: u8, frame: &[u8], tables: &Tables<'a>) -> Result<(), ImageError> {
        let &[precision, h1, h0, w1, w0, count @ 1..=4, ref rest @ ..] = frame else {
            return Err(damaged("its frame header is not valid"));
        };
        self.size =
            Size { width: u16::from_be_bytes([w1, w0]).into(), height: u16::from_be_bytes([h1, h0]).into() };
        self.count = count.into();
        if self.size.area() == 0 || rest.len() != 3 * self.count {
            return Err(damaged("its frame header is not valid"));
        }
        self.is_huffman_coded = marker <= 0xc2;
        self.sequential = marker <= 0xc1 && precision == 8;
        self.progressive = marker == 0xc2 && precision == 8;
        for (component, &[id, sampling, quantiser_number]) in
            self.components.iter_mut().zip(rest.as_chunks().0)
        {
            // A lone component is coded block by block, whatever sampling it declares.
            let sampling = if count == 1 { [1, 1] } else { [sampling >> 4, sampling & 15].map(usize::from) };
            let quantiser = lookup(&tables.quantisers, quantiser_number);
            *component = Component { id, sampling, quantiser, quantiser_number, ..*component };
        }
        Ok(())
    }

    fn read_scan(&mut self, scan: &[u8], tables: &Tables<'a>) {
        self.sequential &= scan.len() == 4 + 2 * self.count && usize::from(scan[0]) == self.count;
        if self.sequential {
            for (component, &[id, selector]) in
                self.components[..self.count].iter_mut().zip(scan[1..].as_chunks().0)
            {
                self.sequential &= id == component.id;
                component.dc_table = lookup(&tables.huffman[0], selector >> 4);
                component.ac_table = lookup(&tables.huffman[1], selector & 15);
            }
        }
    }

    /// Gives a component the quantisation table that `tables` now has for it. Returns `None` if there is none.
    pub(super) fn settle_quantiser(&mut self, component: usize, tables: &Tables<'a>) -> Option<()> {
        let component = &mut self.components[component];
        component.quantiser = defined(lookup(&tables.quantisers, component.quantiser_number))?;
        Some(())
    }

    pub fn is_grey(&self) -> bool {
        self.components().len() == 1
    }

    pub(super) fn components(&self) -> &[Component<'a>] {
        &self.components[..self.count]
    }

    /// Whether three components are R, G and B rather than Y, Cb and Cr, by libjpeg's rule.
    fn is_rgb(&self) -> bool {
        let is_named_rgb = || self.components().iter().map(|component| component.id).eq(*b"RGB");
        !self.jfif && self.adobe_transform.map_or_else(is_named_rgb, |transform| transform == 0)
    }

    /// Whether the picture is grey, or YCbCr with chroma at full or half size.
    pub(super) fn has_usual_sampling(&self) -> bool {
        match self.components() {
            [_] => true,
            [y, cb, cr] => {
                matches!(y.sampling, [1 | 2, 1 | 2])
                    && [cb.sampling, cr.sampling] == [[1, 1]; 2]
                    && !self.is_rgb()
            }
            _ => false,
        }
    }

    /// Whether our baseline decoder supports this file.
    pub fn is_baseline(&self) -> bool {
        let has_tables = |one: &Component| {
            [one.quantiser, one.dc_table, one.ac_table].iter().all(|table| !table.is_empty())
        };
        self.sequential && self.has_usual_sampling() && self.components().iter().all(has_tables)
    }
}

/// The file's tables, indexed by their numbers. An empty table has not been defined.
#[derive(Default)]
pub(super) struct Tables<'a> {
    quantisers: [&'a [u8]; 4],
    /// The DC tables, then the AC tables.
    huffman: [[&'a [u8]; 4]; 2],
}

fn lookup<'a>(tables: &[&'a [u8]; 4], number: u8) -> &'a [u8] {
    tables.get(usize::from(number)).copied().unwrap_or_default()
}

fn defined(table: &[u8]) -> Option<&[u8]> {
    (!table.is_empty()).then_some(table)
}

impl<'a> Tables<'a> {
    pub fn dc(&self, number: u8) -> Option<&'a [u8]> {
        defined(lookup(&self.huffman[0], number))
    }

    pub fn ac(&self, number: u8) -> Option<&'a [u8]> {
        defined(lookup(&self.huffman[1], number))
    }

    pub fn add_quantisers(&mut self, mut content: &'a [u8]) -> Result<(), ImageError> {
        while let Some((&code, rest)) = content.split_first() {
            let slot = self.quantisers.get_mut(usize::from(code & 15));
            let table = rest.split_at_checked(if code >> 4 == 0 { 64 } else { 128 });
            let (slot, table) =
                slot.zip(table).ok_or_else(|| damaged("a quantisation table is not valid"))?;
            (*slot, content) = table;
        }
        Ok(())
    }

    pub fn add_huffman(&mut self, mut content: &'a [u8]) -> Result<(), ImageError> {
        while let Some((&code, rest)) = content.split_first() {
            let slot = self
                .huffman
                .get_mut(usize::from(code >> 4))
                .and_then(|kind| kind.get_mut(usize::from(code & 15)));
            let symbols: usize = rest.iter().take(16).map(|&count| usize::from(count)).sum();
            let table = rest.split_at_checked(16 + symbols).filter(|_| symbols <= 256);
            let (slot, table) = slot.zip(table).ok_or_else(|| damaged("a Huffman table is not valid"))?;
            (*slot, content) = table;
        }
        Ok(())
    }
}
