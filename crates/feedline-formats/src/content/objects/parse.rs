//! Tells the kinds of annotation apart by their first character.

use feedline_core::memory;

use super::annotation::{Annotation, BoxFormat, Skeleton};
use super::{json, voc, yolo};
use crate::content::json::parse_json;
use crate::encoding::DEFAULT_CHARSET;

/// The most memory that parsing takes for a byte of text.
const BYTE_COST: usize = 32;

/// `stored` overrides the format that a JSON's boxes are taken to have. YOLO's lines have keypoints if there is a `skeleton`.
pub fn parse_annotation(
    bytes: &[u8],
    stored: Option<BoxFormat>,
    skeleton: Option<&Skeleton>,
) -> Result<Annotation, String> {
    memory::check(bytes.len().saturating_mul(BYTE_COST))?;
    let text = DEFAULT_CHARSET.decode(bytes).ok_or("it is not text. Save the annotation as UTF-8")?;
    let annotation = match text.trim_start().chars().next() {
        Some('{' | '[') => json::parse(&parse_json(text.as_bytes())?, stored)?,
        Some('<') => voc::parse(&text)?,
        _ => yolo::parse(&text, skeleton)?,
    };
    let is_box = |edges @ [left, top, right, bottom]: [f64; 4]| {
        edges.iter().all(|edge| edge.is_finite()) && left <= right && top <= bottom
    };
    match annotation.objects.iter().position(|object| !is_box(object.edges)) {
        None => Ok(annotation),
        Some(at) => Err(format!(
            "object {at} has the edges {:?}, which make no box. Mend it, or give the right stored_format",
            annotation.objects[at].edges
        )),
    }
}
