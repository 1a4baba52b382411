//! Parses the XML of Pascal VOC.

use serde::Deserialize;

use super::annotation::{Annotation, Frame, Label, Object};

#[derive(Deserialize)]
struct Document {
    size: Option<Size>,
    #[serde(default)]
    object: Vec<Entry>,
}

#[derive(Deserialize)]
struct Size {
    width: Option<String>,
    height: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    difficult: Option<String>,
    bndbox: Corners,
}

/// The first and the last pixel of a box on each axis, counted from 1.
#[derive(Deserialize)]
struct Corners {
    xmin: f64,
    ymin: f64,
    xmax: f64,
    ymax: f64,
}

pub(super) fn parse(text: &str) -> Result<Annotation, String> {
    let Document { size, object } =
        quick_xml::de::from_str(text).map_err(|error| format!("it is not VOC's XML ({error}). Mend it"))?;
    let number = |text: Option<String>| text?.trim().parse::<f64>().ok();
    let objects =
        object.into_iter().map(|Entry { name, difficult, bndbox: Corners { xmin, ymin, xmax, ymax } }| {
            Object {
                is_difficult: number(difficult).is_some_and(|flag| flag != 0.0),
                ..Object::new(Label::Name(name.trim().into()), [xmin - 1.0, ymin - 1.0, xmax, ymax])
            }
        });
    let frame = size.map(|size| Frame::of(number(size.width), number(size.height))).unwrap_or_default();
    Ok(Annotation { frame, objects: objects.collect(), skeleton: None })
}
