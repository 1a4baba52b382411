//! Datasets for detection, as COCO, YOLO and Pascal VOC lay them out. A sample's annotation is its member `objects`.

mod coco;
mod layouts;
mod sample;
mod voc;
mod yolo;

pub(crate) use coco::{Coco, CocoFormat};
pub(crate) use layouts::{FolderLayout, is_annotated_folder, read_annotated};
pub(crate) use yolo::is_yaml;
