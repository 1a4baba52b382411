//! Parses objects from JSON: a list of COCO's annotations, or a list for each property as torchvision and the Hub have them.

use feedline_core::Json;

use super::annotation::{Annotation, BoxFormat, Frame, Label, Object, Skeleton};
use super::outline::Outline;

/// The names of a box, and the format that each is taken to have.
const BOX_NAMES: [(&str, BoxFormat); 4] = [
    ("bbox", BoxFormat::Xywh),
    ("bboxes", BoxFormat::Xywh),
    ("boxes", BoxFormat::Xyxy),
    ("box", BoxFormat::Xyxy),
];
const LABEL_NAMES: [&str; 5] = ["labels", "label", "category_id", "category", "categories"];

fn get<'a>(value: &'a Json, name: &str) -> Option<&'a Json> {
    let Json::Object(pairs) = value else { return None };
    pairs.iter().find(|(key, value)| key == name && *value != Json::Null).map(|(_, value)| value)
}

fn list(value: &Json) -> Option<&[Json]> {
    if let Json::List(items) = value { Some(items) } else { None }
}

fn number(value: &Json) -> Option<f64> {
    let number = match *value {
        Json::Bool(truth) => truth.into(),
        Json::Int(number) => number as f64,
        Json::Float(number) => number,
        Json::Text(ref text) => text.trim().parse().ok()?,
        _ => return None,
    };
    number.is_finite().then_some(number)
}

/// The numbers of a list, or of a list of lists.
fn numbers(value: &Json) -> Option<Vec<f64>> {
    list(value)?
        .iter()
        .flat_map(|item| list(item).unwrap_or(std::slice::from_ref(item)))
        .map(number)
        .collect()
}

pub(super) fn parse(whole: &Json, stored: Option<BoxFormat>) -> Result<Annotation, String> {
    let inner = ["annotations", "objects"].iter().find_map(|name| get(whole, name)).unwrap_or(whole);
    let rows = list(inner).or_else(|| BOX_NAMES.iter().find_map(|(name, _)| list(get(inner, name)?)));
    let count = rows
        .ok_or("it has neither \"boxes\" nor \"annotations\". Name the member that has them, such as \"json/target\"")?
        .len();
    // Lists beside the annotations, as that of the labels, take the place of the annotations' own values.
    let columns = if list(inner).is_some() { whole } else { inner };
    let own_labels = LABEL_NAMES.iter().find_map(|name| list(get(columns, name)?));
    let labels = own_labels.filter(|_| list(inner).is_none() || get(whole, "labels").is_some());
    if let Some(labels) = labels.filter(|labels| labels.len() != count) {
        return Err(format!("it has {count} boxes and {} labels. Give each box one", labels.len()));
    }
    let objects = (0..count).map(|at| {
        let property = |name: &str| match list(inner) {
            Some(rows) => get(&rows[at], name),
            None => list(get(inner, name)?)?.get(at).filter(|value| **value != Json::Null),
        };
        let label = labels.map(|labels| &labels[at]).or_else(|| LABEL_NAMES.into_iter().find_map(property));
        object(property, label, stored).map_err(|problem| format!("object {at}: {problem}"))
    });
    let skeleton = get(whole, "flip_idx").and_then(numbers).map(|order| {
        Skeleton::new(order.len(), true, Some(order.into_iter().map(|point| point as usize).collect()))
    });
    let side = |name| get(whole, name).and_then(number);
    Ok(Annotation {
        frame: Frame::of(side("width"), side("height")),
        objects: objects.collect::<Result<_, _>>()?,
        skeleton: skeleton.transpose()?,
    })
}

fn object<'a>(
    property: impl Fn(&str) -> Option<&'a Json>,
    label: Option<&Json>,
    stored: Option<BoxFormat>,
) -> Result<Object, String> {
    let (given, usual) = BOX_NAMES
        .iter()
        .find_map(|&(name, format)| Some((numbers(property(name)?)?.try_into().ok()?, format)))
        .ok_or("it has no box. Give it four numbers as \"bbox\"")?;
    let label = match label {
        Some(&Json::Int(number)) => Label::Number(number),
        Some(&Json::Float(number)) if number.fract() == 0.0 => Label::Number(number as i64),
        Some(Json::Text(name)) => Label::Name(name.clone()),
        _ => return Err("it has no label. Give it a whole number or a class's name".into()),
    };
    let is_set = |name| property(name).and_then(number).is_some_and(|flag| flag != 0.0);
    let keypoints = property("keypoints").map_or(Some(Vec::new()), keypoints);
    Ok(Object {
        outline: property("segmentation").map(outline).transpose()?.flatten(),
        keypoints: keypoints.ok_or("its keypoints are wrong. Give x, y and the visibility of each")?,
        is_crowd: is_set("iscrowd"),
        is_difficult: is_set("difficult"),
        ..Object::new(label, stored.unwrap_or(usual).to_edges(given))
    })
}

fn keypoints(value: &Json) -> Option<Vec<[f64; 3]>> {
    let flat = numbers(value)?;
    if list(value)?.iter().all(|point| list(point).is_some_and(|parts| parts.len() == 2)) {
        return Some(flat.as_chunks().0.iter().map(|&[x, y]| [x, y, 2.0]).collect());
    }
    let (points, rest) = flat.as_chunks();
    rest.is_empty().then(|| points.to_vec())
}

fn outline(value: &Json) -> Result<Option<Outline>, String> {
    let wrong =
        || "its segmentation is neither a list of polygons nor COCO's run lengths. Mend it".to_owned();
    if let Some(items) = list(value) {
        let polygons =
            if items.first().and_then(number).is_some() { std::slice::from_ref(value) } else { items };
        let points = |polygon| {
            numbers(polygon).filter(|flat| flat.len() % 2 == 0).map(|flat| flat.as_chunks().0.to_vec())
        };
        let polygons: Vec<_> = polygons.iter().map(points).collect::<Option<_>>().ok_or_else(wrong)?;
        return Ok((!polygons.is_empty()).then_some(Outline::Polygons(polygons)));
    }
    let size = get(value, "size").and_then(numbers).and_then(|size| size.try_into().ok());
    let [height, width]: [f64; 2] = size.ok_or_else(wrong)?;
    let lengths = match get(value, "counts") {
        Some(Json::Text(packed)) => Outline::unpack_runs(packed),
        counts => counts.and_then(numbers).map(|lengths| lengths.into_iter().map(|len| len as u64).collect()),
    };
    Ok(Some(Outline::Runs { size: [width as usize, height as usize], lengths: lengths.ok_or_else(wrong)? }))
}
