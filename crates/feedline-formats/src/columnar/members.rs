//! Makes members of a table's columns and of the fields of its structs, with what Hugging Face's metadata says of them.

use arrow_schema::{DataType, Field, Schema};
use serde_json::Value;

use crate::list::find_label_heading;
use crate::names::LABEL;
use crate::shard::Name;

/// Where a member's values are decoded from.
#[derive(Clone)]
pub(crate) struct Source {
    /// An index into the container's columns of spans.
    pub column: usize,
    /// The child to take at each level of struct, in the arrays that this column is decoded to.
    pub path: Vec<usize>,
    /// Whether the path leads to the `bytes` of Hugging Face's struct for a picture or a sound.
    pub is_media: bool,
}

#[derive(Default)]
pub(crate) struct Members {
    pub names: Vec<Name>,
    pub sources: Vec<Source>,
    pub classes: Vec<String>,
}

impl Members {
    /// `source_of` is given the position of a field in the schema, and then in each struct on the way to it.
    ///
    /// With `are_structs_split`, a raw sample puts a struct together from its fields, which are decoded apart.
    pub fn of(
        schema: &Schema,
        label: Option<&str>,
        are_structs_split: bool,
        source_of: &mut dyn FnMut(&[usize]) -> Source,
    ) -> Self {
        let notes = schema
            .metadata()
            .get("huggingface")
            .and_then(|notes| serde_json::from_str::<Value>(notes).ok())
            .unwrap_or_default();
        let feature = |field: &Field| &notes["info"]["features"][field.name()];
        let mut members = Self::default();
        for (at, field) in schema.fields().iter().enumerate() {
            let (bytes, kind) = (bytes_of_media(field), feature(field)["_type"].as_str());
            let is_image =
                kind.map_or(bytes.is_some() && !["audio", "video"].contains(&&field.name()[..]), |kind| {
                    kind == "Image"
                }) || is_binary_image(field);
            let is_composite = are_structs_split && matches!(field.data_type(), DataType::Struct(_));
            let path: Vec<_> = [at].into_iter().chain(bytes).collect();
            let source = Source { is_media: bytes.is_some(), ..source_of(&path) };
            members.push(Name { is_image, is_composite, ..Name::of_column(field.name()) }, source);
            let heading = are_structs_split.then(|| field.name().clone());
            members.add_fields(field, (&field.name().to_lowercase(), heading), &[at], source_of);
        }

        let headings: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        let is_class = |at: &usize| feature(schema.field(*at))["_type"] == "ClassLabel";
        let usual = find_label_heading(&headings);
        let label = match label {
            Some(wanted) => headings.iter().position(|heading| heading.eq_ignore_ascii_case(wanted)),
            None => usual.filter(is_class).or((0..headings.len()).find(is_class)).or(usual),
        };
        // Labels that are no integers are numbered once all the files are open.
        if let Some(at) = label.filter(|&at| schema.field(at).data_type().is_integer()) {
            let names = feature(schema.field(at))["names"].as_array().into_iter().flatten();
            members.classes = names.filter_map(|name| Some(name.as_str()?.into())).collect();
            if members.names.iter().all(|name| name.text != LABEL) {
                members.push(Name { hidden: true, ..Name::new(LABEL.into()) }, source_of(&[at]));
            }
        }
        members
    }

    fn push(&mut self, name: Name, source: Source) {
        self.names.push(name);
        self.sources.push(source);
    }

    /// Adds a hidden member such as `image/bytes` for each field of `parent`, if that is a struct.
    fn add_fields(
        &mut self,
        parent: &Field,
        (prefix, heading): (&str, Option<String>),
        path: &[usize],
        source_of: &mut dyn FnMut(&[usize]) -> Source,
    ) {
        let DataType::Struct(fields) = parent.data_type() else { return };
        for (at, field) in fields.iter().enumerate() {
            let (text, path) = (format!("{prefix}/{}", field.name().to_lowercase()), [path, &[at]].concat());
            let is_composite = matches!(field.data_type(), DataType::Struct(_));
            let name = Name {
                text: text.clone(),
                heading: heading.clone(),
                is_image: false,
                hidden: true,
                is_composite,
            };
            self.push(name, source_of(&path));
            self.add_fields(field, (&text, heading.clone()), &path, source_of);
        }
    }
}

/// The position of `bytes`, if `field` is Hugging Face's struct for a picture or a sound.
fn bytes_of_media(field: &Field) -> Option<usize> {
    let DataType::Struct(fields) = field.data_type() else { return None };
    fields.find("path").filter(|_| fields.len() == 2).and(fields.find("bytes")).map(|(at, _)| at)
}

fn is_binary_image(field: &Field) -> bool {
    let name = field.name().to_lowercase();
    matches!(field.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
        && ["image", "img", "jpg", "jpeg", "png", "webp", "photo", "picture"]
            .iter()
            .any(|word| name.contains(word))
}
