//! Builds a shard around a table, one sample at a time.

use feedline_core::{ErrorKind, Result, memory};
use feedline_store::Location;

use super::left_out::LeftOut;
use super::table::{MemberData, Table};
use crate::container::Container;
use crate::content::objects::Skeleton;
use crate::digest::{Digest, tar_bytes};
use crate::names::{Ignored, Interner, LABEL, is_image_member};
use crate::selector::Selector;
use crate::shard::{Name, Shard};

/// What a dataset for detection says of all its samples.
pub(crate) struct Annotated {
    pub kind: &'static str,
    /// The names of the objects' labels.
    pub classes: Vec<String>,
    pub skeleton: Option<Skeleton>,
}

pub(crate) struct TableBuilder {
    /// The source that the samples come from.
    pub location: Location,
    /// A member that raw samples leave out, because it only repeats the label under a list's heading.
    pub hidden: Option<String>,
    /// The members that are images, although their names are no images' endings.
    pub image_members: Vec<String>,
    pub ignored: Ignored,
    pub warnings: Vec<String>,
    pub annotated: Option<Annotated>,
    table: Table,
    names: Interner,
    classes: Interner,
    /// The memory that these classes will take when all sources' classes are numbered.
    class_bytes: usize,
    digest: Digest,
    bytes: u64,
    scratch: Vec<u8>,
}

impl TableBuilder {
    pub fn new(location: &Location) -> Self {
        Self {
            location: location.clone(),
            hidden: None,
            image_members: Vec::new(),
            ignored: Ignored::default(),
            warnings: Vec::new(),
            annotated: None,
            table: Table::default(),
            names: Interner::default(),
            classes: Interner::default(),
            class_bytes: 0,
            digest: Digest::default(),
            bytes: 0,
            scratch: Vec::new(),
        }
    }

    /// Appends a sample. Its `members` must be sorted by name, and the names distinct and in lower case.
    pub fn push(&mut self, key: &[u8], members: &[(&str, MemberData)]) -> Result<()> {
        for (_, data) in members {
            if let MemberData::Class(class) = data {
                self.add_class(class)?;
            }
        }
        self.table.push(&self.location, key, members, &mut self.names, &mut self.classes)
    }

    pub fn add_class(&mut self, class: &str) -> Result<()> {
        if !self.classes.contains(class) {
            self.class_bytes += 384 + 4 * class.len();
            memory::check(self.class_bytes).map_err(|problem| ErrorKind::Data.at(&self.location, problem))?;
            self.classes.intern(class);
        }
        Ok(())
    }

    /// Adds a sample to the shard's digest and size, leaving out any member called `except`.
    pub fn measure(&mut self, key: &[u8], members: &[(&str, MemberData)], except: Option<&str>) {
        let members = members.iter().filter(|(name, _)| except != Some(name));
        for (_, data) in members.clone() {
            // A class takes the room of the short number that it becomes, whatever its name.
            let size = if let MemberData::Class(_) = data { 1 } else { data.size() };
            self.bytes = self.bytes.saturating_add(tar_bytes(size));
        }
        let sizes = members.map(|&(name, data)| match data {
            MemberData::Class(class) => (class, 0),
            _ => (name, data.size()),
        });
        self.digest = self.digest.then(Digest::hash_sample(key, sizes, &mut self.scratch));
    }

    /// Adds the warning of [`LeftOut::warning`], if `files` matter beside the samples so far.
    pub fn warn_of(&mut self, files: &LeftOut, selectors: &[Selector], reason: impl FnOnce(&str) -> String) {
        self.warnings.extend(files.warning(selectors, self.table.samples(), &self.names.names, reason));
    }

    pub fn finish<C: Container>(mut self, kind: &'static str, container: impl FnOnce(Table) -> C) -> Shard {
        self.table.shrink_to_fit();
        let name = |text: String| Name {
            hidden: self.hidden.as_ref() == Some(&text) && text != LABEL,
            is_image: self.image_members.contains(&text) || is_image_member(&text),
            ..Name::new(text)
        };
        let Annotated { kind, classes, skeleton } =
            self.annotated.unwrap_or(Annotated { kind, classes: Vec::new(), skeleton: None });
        Shard {
            classes,
            skeleton,
            bytes: self.bytes,
            digest: self.digest,
            names: self.names.names.into_iter().map(name).collect(),
            labels: self.classes.names,
            ignored: self.ignored,
            warnings: self.warnings,
            ..Shard::unmeasured(&self.location, kind, container(self.table))
        }
    }
}
