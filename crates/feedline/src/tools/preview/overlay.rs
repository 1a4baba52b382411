//! Draws a picture's objects and its class map over its tile.

use embedded_graphics::pixelcolor::{Rgb888, RgbColor};
use embedded_graphics::prelude::{DrawTargetExt, Drawable, Point, Primitive, Size};
use embedded_graphics::primitives::{PrimitiveStyle, Rectangle};
use feedline_core::{Array, NamedArrays};

use super::sheet::{Placement, Sheet};

/// Colours that are easy to tell apart.
const COLOURS: [[u8; 3]; 8] = [
    [255, 64, 64],
    [64, 224, 64],
    [64, 128, 255],
    [255, 208, 0],
    [224, 64, 255],
    [0, 224, 224],
    [255, 128, 0],
    [255, 160, 192],
];

fn colour(number: i64) -> Rgb888 {
    let [red, green, blue] = COLOURS[number.rem_euclid(COLOURS.len() as i64) as usize];
    Rgb888::new(red, green, blue)
}

/// Blends in the colour that `tint_of` gives for each pixel of the picture, by its index.
fn tint(sheet: &mut Sheet, at: &Placement, tint_of: impl Fn(usize) -> Option<Rgb888>) {
    let ([across, down], [width, height]) = (at.shown, at.size);
    for (x, y) in (0..down).flat_map(|y| (0..across).map(move |x| (x, y))) {
        if let Some(tint) =
            tint_of((2 * y + 1) * height / (2 * down) * width + (2 * x + 1) * width / (2 * across))
        {
            let levels = sheet.at(at.corner[0] + x, at.corner[1] + y).iter_mut();
            levels
                .zip([tint.r(), tint.g(), tint.b()])
                .for_each(|(level, tint)| *level = level.midpoint(tint));
        }
    }
}

/// Class 0 is left clear, and the `fill` is whitened.
pub(super) fn draw_class_map(sheet: &mut Sheet, at: &Placement, map: &Array, fill: i64) {
    let classes = map.values::<i64>().unwrap_or_default();
    tint(sheet, at, |pixel| match *classes.get(pixel)? {
        0 => None,
        class => Some(if class == fill { Rgb888::WHITE } else { colour(class) }),
    });
}

/// The boxes must be given by their edges. `name` gives the caption for a label.
pub(super) fn draw_objects(
    sheet: &mut Sheet,
    at: &Placement,
    objects: &NamedArrays,
    name: impl Fn(i64) -> String,
) {
    let array = |wanted| objects.iter().find(|(name, _)| *name == wanted).map(|(_, array)| array);
    let floats = |name| array(name).and_then(Array::values::<f32>).unwrap_or_default();
    let point = |place: [f32; 2]| {
        let [x, y] = [0, 1].map(|axis| {
            let offset = (place[axis] * at.shown[axis] as f32 / at.size[axis] as f32) as usize;
            (at.corner[axis] + offset.min(at.shown[axis] - 1)) as i32
        });
        Point::new(x, y)
    };
    let tile = Rectangle::with_corners(point([0.0; 2]), point([f32::MAX; 2]));
    let labels = array("labels").and_then(Array::values::<i64>).unwrap_or_default();
    for (mask, &label) in
        array("masks").map_or(&[][..], Array::bytes).chunks(at.size[0] * at.size[1]).zip(labels)
    {
        tint(sheet, at, |pixel| (mask[pixel] != 0).then(|| colour(label)));
    }
    for (&[left, top, right, bottom], &label) in floats("boxes").as_chunks().0.iter().zip(labels) {
        let outline = Rectangle::with_corners(point([left, top]), point([right, bottom]));
        let Ok(()) = outline
            .into_styled(PrimitiveStyle::with_stroke(colour(label), 1))
            .draw(&mut sheet.clipped(&tile));
        if outline.size.height as usize > Sheet::TEXT_HEIGHT {
            let (Point { x, y }, width) = (outline.top_left, outline.size.width as usize);
            sheet.write(&name(label), colour(label), x as usize + 2, y as usize, width.saturating_sub(2));
        }
    }
    for &[x, y, _] in floats("keypoints").as_chunks().0.iter().filter(|point| point[2] > 0.0) {
        let dot = Rectangle::with_center(point([x, y]), Size::new(3, 3));
        let Ok(()) =
            dot.into_styled(PrimitiveStyle::with_fill(Rgb888::WHITE)).draw(&mut sheet.clipped(&tile));
    }
}
