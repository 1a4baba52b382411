//! Parses YOLO's labels: a line for each object, with its class and then a box, a polygon, or a box and keypoints.

use super::annotation::{Annotation, BoxFormat, Frame, Label, Object, Skeleton};
use super::outline::Outline;
use crate::content::text::excerpt;

/// A coordinate is a share of the picture's side. One beyond this must be in pixels.
const MOST_SHARE: f64 = 2.0;

pub(super) fn parse(text: &str, skeleton: Option<&Skeleton>) -> Result<Annotation, String> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r'])).filter(|(_, line)| !line.trim().is_empty());
    let objects = lines.map(|(number, line)| {
        object(line, skeleton).map_err(|problem| format!("line {number}: {:?} {problem}", excerpt(line)))
    });
    Ok(Annotation {
        frame: Frame::Unit,
        objects: objects.collect::<Result<_, _>>()?,
        skeleton: skeleton.cloned(),
    })
}

fn object(line: &str, skeleton: Option<&Skeleton>) -> Result<Object, String> {
    const WRONG: &str =
        "is no object. Write a class number, then its centre, width and height, like: 3 0.5 0.5 0.2 0.1";
    let finite = |word: &str| word.parse().ok().filter(|number: &f64| number.is_finite());
    let numbers: Vec<_> = line.split_whitespace().map(finite).collect::<Option<_>>().ok_or(WRONG)?;
    let &[class, x, y, width, height, ref rest @ ..] = &numbers[..] else { return Err(WRONG.into()) };
    if class.fract() != 0.0 || class < 0.0 {
        return Err(WRONG.into());
    } else if [x, y, width, height].iter().any(|share| share.abs() > MOST_SHARE) {
        return Err("seems to be in pixels. Divide by the picture's width and height".into());
    }
    let mut object =
        Object::new(Label::Number(class as i64), BoxFormat::Cxcywh.to_edges([x, y, width, height]));
    if let Some(&Skeleton { points, has_visibility, .. }) = skeleton {
        let parts = 2 + usize::from(has_visibility);
        if points.checked_mul(parts) != Some(rest.len()) {
            return Err(format!(
                "has {} numbers after its box, but kpt_shape is [{points}, {parts}]. Mend one",
                rest.len()
            ));
        }
        // Without a visibility, a point that is not marked is stored as a negative one.
        let seen = |point: &[f64]| if point[0] < 0.0 || point[1] < 0.0 { 0.0 } else { 2.0 };
        let keypoint = |point: &[f64]| [point[0], point[1], point.get(2).copied().unwrap_or(seen(point))];
        object.keypoints = rest.chunks_exact(parts).map(keypoint).collect();
    } else if let (points @ [_, _, _, ..], []) = numbers[1..].as_chunks::<2>() {
        let edge = |edge: usize| {
            points.iter().map(|point| point[edge % 2]).fold(f64::NAN, [f64::min, f64::max][edge / 2])
        };
        (object.edges, object.outline) =
            (std::array::from_fn(edge), Some(Outline::Polygons(vec![points.to_vec()])));
    }
    Ok(object)
}
