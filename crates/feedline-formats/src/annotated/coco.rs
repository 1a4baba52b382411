//! COCO's one JSON file, which is cut into a piece for each picture.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{ErrorKind, Limit, Result, memory, option};
use feedline_store::{Location, Object};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::sample::add_sample;
use crate::context::Context;
use crate::files::{Annotated, File, MemberData, TableBuilder};
use crate::format::{FileRole, Format};
use crate::list::Finder;
use crate::names::{MOST_CLASSES, OBJECTS, is_image_member};
use crate::shard::Shard;

/// The keys that a COCO file may start with.
const KEYS: [&str; 6] = ["info", "licenses", "images", "annotations", "categories", "type"];
/// The first pictures, whose files decide which folder the paths start from.
const PROBES: usize = 8;

pub(crate) struct CocoFormat;

impl Format for CocoFormat {
    fn name(&self) -> &'static str {
        "coco"
    }

    fn matches_name(&self, _path: &[u8]) -> bool {
        false
    }

    fn matches_start(&self, path: &[u8], start: &[u8]) -> bool {
        let letters: Vec<_> = start.iter().copied().filter(u8::is_ascii_graphic).collect();
        has_ending(path.strip_suffix(b".gz").unwrap_or(path), &["json"])
            && KEYS.iter().any(|key| letters.starts_with(format!("{{\"{key}\":").as_bytes()))
    }

    fn open(&self, _context: &Context, object: &Object) -> Result<Shard> {
        Err(ErrorKind::Internal.at(&object.location, "a COCO file is opened together with its root"))
    }

    fn role(&self) -> FileRole {
        FileRole::List
    }
}

#[derive(Deserialize)]
pub(crate) struct Coco<'a> {
    #[serde(borrow)]
    images: Vec<Picture<'a>>,
    #[serde(borrow, default)]
    annotations: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    categories: Vec<Category<'a>>,
}

#[derive(Deserialize)]
struct Picture<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    file_name: Cow<'a, str>,
    width: Option<&'a RawValue>,
    height: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Category<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    name: String,
    #[serde(default)]
    keypoints: Vec<String>,
}

/// What an annotation refers to.
#[derive(Deserialize)]
struct References<'a> {
    #[serde(borrow)]
    image_id: &'a RawValue,
    category_id: Option<&'a RawValue>,
}

/// A number or a string as plain text, since tools write 7 as `7`, `7.0` and `"7"`.
fn plain(value: &RawValue) -> &str {
    value.get().strip_suffix(".0").unwrap_or(value.get()).trim_matches('"')
}

impl Category<'_> {
    /// For each keypoint, the one with left and right exchanged in its name.
    fn mirrored(&self) -> Vec<usize> {
        let names: Vec<_> = self.keypoints.iter().map(|name| name.to_lowercase()).collect();
        let mut order: Vec<_> = (0..names.len()).collect();
        for (left, name) in names.iter().enumerate().filter(|(_, name)| name.contains("left")) {
            let right = name.replace("left", "right");
            names.iter().position(|other| *other == right).inspect(|&right| order.swap(left, right));
        }
        order
    }
}

impl<'a> Coco<'a> {
    /// The inner error says that `text` is JSON of another kind.
    pub fn parse(text: &'a str) -> Result<Result<Self, String>, String> {
        memory::check(2 * text.len())?;
        let mut documents = serde_json::Deserializer::from_str(text).into_iter();
        let wrong = |cause: &dyn std::fmt::Display| format!("it is not COCO's JSON ({cause}). Mend it");
        let has_annotations = || {
            serde_json::from_str::<HashMap<String, IgnoredAny>>(text)
                .is_ok_and(|keys| keys.contains_key("annotations"))
        };
        match documents.next() {
            Some(Ok(coco)) if text[documents.byte_offset()..].trim().is_empty() => Ok(Ok(coco)),
            Some(Err(error)) if !error.is_data() || has_annotations() => Err(wrong(&error)),
            Some(Err(error)) => Ok(Err(wrong(&error))),
            _ => Ok(Err(wrong(&"it must be one object"))),
        }
    }

    /// The folders that the paths in the file called `name` may start from, relative to its own.
    pub fn usual_bases(name: &[u8]) -> Vec<String> {
        let name = String::from_utf8_lossy(name);
        let split = name.split('.').next().and_then(|stem| stem.rsplit('_').next()).unwrap_or_default();
        let below =
            ["".into(), format!("{split}/"), format!("images/{split}/"), "images/".into(), "data/".into()];
        ["", "../"].iter().flat_map(|up| below.iter().map(move |folder| format!("{up}{folder}"))).collect()
    }

    /// The class names by label, and the label of each category. Without `given` classes, that is its id.
    fn classes(&self, given: Option<&[String]>) -> Result<(Vec<String>, HashMap<&'a str, usize>), String> {
        let (mut names, mut labels) = (given.unwrap_or_default().to_vec(), HashMap::new());
        for Category { id, name, .. } in &self.categories {
            if let Some(given) = given {
                labels.extend(given.iter().position(|class| class == name).map(|label| (plain(id), label)));
                continue;
            }
            let label: usize = plain(id).parse().ok().filter(|&id| id < MOST_CLASSES).ok_or_else(|| {
                format!(
                    "the id of the category {name:?} is no number below {MOST_CLASSES}. Give {}",
                    option("classes")
                )
            })?;
            names.extend((names.len()..=label).map(|gap| gap.to_string()));
            name.clone_into(&mut names[label]);
        }
        Ok((names, labels))
    }

    /// The annotations of each picture with their categories, and a warning of any that have no picture.
    #[expect(clippy::type_complexity, reason = "it has one caller, which takes it apart")]
    fn by_picture(&self) -> Result<(Vec<Vec<(&'a str, &'a str)>>, Option<String>), String> {
        let mut places = HashMap::new();
        for (at, picture) in self.images.iter().enumerate() {
            if places.insert(plain(picture.id), at).is_some() {
                return Err(format!("two images have the id {}. Give each its own", picture.id));
            }
        }
        let (mut groups, mut orphans) = (vec![Vec::new(); places.len()], Vec::new());
        for (at, annotation) in self.annotations.iter().map(|raw| raw.get()).enumerate() {
            let References { image_id, category_id } = serde_json::from_str(annotation)
                .map_err(|_| format!("annotation {at} has no image_id. Give it its picture's"))?;
            match places.get(plain(image_id)) {
                Some(&place) => groups[place].push((annotation, category_id.map_or("", plain))),
                None => orphans.push(image_id),
            }
        }
        let warning = orphans.first().map(|id| {
            format!(
                "{} annotations are left out, since no image has their image_id, such as {id}",
                orphans.len()
            )
        });
        Ok((groups, warning))
    }

    /// The file of each picture, and for each other ending that a field names, any file with it beside the picture.
    fn files(
        &self,
        location: &Location,
        finder: &Finder,
        endings: &[&str],
    ) -> Result<Vec<Vec<Option<File>>>> {
        let paths: Vec<_> =
            self.images.iter().map(|image| Cow::from(image.file_name.replace('\\', "/"))).collect();
        let probes: Vec<_> = paths.iter().take(PROBES).map(AsRef::as_ref).collect();
        let base = finder.base_of(&probes)?.unwrap_or(finder.first_base());
        let mut files = vec![finder.files(base, &paths)?];
        let mut missing = files[0].iter().zip(&paths).filter(|(file, _)| file.is_none());
        if let Some((_, path)) = missing.next() {
            let (count, root) = (1 + missing.count(), option("root"));
            let problem = format!(
                "the picture {path:?} is not there ({count} of {} are missing). Give {root} for their folder, or add them",
                paths.len()
            );
            return Err(ErrorKind::NotFound.at(location, problem));
        }
        for ending in endings {
            let beside = |path: &Cow<str>| {
                format!("{}.{ending}", &path[..split_ending(path.as_bytes()).0.len()]).into()
            };
            files.push(finder.files(base, &paths.iter().map(beside).collect::<Vec<_>>())?);
        }
        Ok(files)
    }

    /// Makes a sample of each picture. `location` is the JSON file's.
    pub fn read(&self, context: &Context, location: &Location, finder: &Finder) -> Result<TableBuilder> {
        let (wrong, limit) = (|problem: String| ErrorKind::Data.at(location, problem), Limit::FILES.get()?);
        if self.images.len() as u64 > limit {
            return Err(wrong(format!("the number of its images is {}", Limit::FILES.exceeded(limit))));
        }
        let (classes, labels) = self.classes(context.classes).map_err(wrong)?;
        let (groups, warning) = self.by_picture().map_err(wrong)?;
        let named = context.selectors.iter().filter_map(|selector| selector.member());
        let mut endings: Vec<_> = named.filter(|name| is_image_member(name) && !name.contains(';')).collect();
        endings.sort_unstable();
        endings.dedup();
        let files = self.files(location, finder, &endings)?;
        let posed = self.categories.iter().find(|category| !category.keypoints.is_empty());
        let flip_idx =
            posed.map(|category| format!("\"flip_idx\":{:?},", category.mirrored())).unwrap_or_default();

        let (mut builder, mut json) = (TableBuilder::new(location), String::new());
        for (at, (picture, group)) in self.images.iter().zip(groups).enumerate() {
            let [width, height] =
                [picture.width, picture.height].map(|side| side.map_or("null", RawValue::get));
            json.clear();
            _ = write!(json, "{{\"width\":{width},\"height\":{height},{flip_idx}");
            if context.classes.is_some() {
                let label =
                    |&(_, id): &(_, &str)| labels.get(id).copied().ok_or_else(|| wrong(self.unlisted(id)));
                _ = write!(json, "\"labels\":{:?},", group.iter().map(label).collect::<Result<Vec<_>>>()?);
            }
            let annotations: Vec<_> = group.iter().map(|(annotation, _)| *annotation).collect();
            _ = write!(json, "\"annotations\":[{}]}}", annotations.join(","));

            let cells =
                [("image_id", Some(picture.id)), ("width", picture.width), ("height", picture.height)];
            let cells =
                cells.into_iter().filter_map(|(name, cell)| Some((name, MemberData::Text(plain(cell?)))));
            let beside = endings.iter().zip(&files[1..]);
            let beside =
                beside.filter_map(|(name, files)| Some((*name, MemberData::File(files[at].as_ref()?))));
            let others: Vec<_> = cells.chain(beside).chain([(OBJECTS, MemberData::Text(&json))]).collect();
            let file = files[0][at].as_ref().expect("every picture has been found");
            add_sample(&mut builder, picture.file_name.as_bytes(), file, &others)?;
            context.cancel.check()?;
        }
        builder.warnings.extend(warning);
        builder.annotated = Some(Annotated { kind: "coco", classes, skeleton: None });
        Ok(builder)
    }

    fn unlisted(&self, id: &str) -> String {
        let name =
            self.categories.iter().find(|category| plain(category.id) == id).map_or(id, |found| &found.name);
        format!("it has the class {name:?}, which {} lacks. Add it there", option("classes"))
    }
}
