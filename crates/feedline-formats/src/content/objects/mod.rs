//! Parses the annotation of one picture's objects: COCO's JSON, YOLO's lines or VOC's XML.

mod annotation;
mod json;
mod outline;
mod parse;
mod voc;
mod yolo;

pub use annotation::{Annotation, BoxFormat, Frame, Label, Object, Skeleton};
pub use outline::Outline;
pub use parse::parse_annotation;
