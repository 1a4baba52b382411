//! Folds a list of transforms, for one picture, into as few passes over pixels as possible.

use feedline_order::Rng;

use crate::geometry::{Rect, Size};
use crate::resize::Scale;
use crate::{Interpolation, ResizeTo, Transform};

/// Takes `crop` from the picture so far, and then does at most one thing to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub crop: Rect,
    pub action: Option<Action>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Scale(Scale),
    /// Puts the crop at `x`, `y` on a black picture of `size`.
    Pad(Rect),
}

impl Stage {
    pub fn output(&self) -> Size {
        match self.action {
            None => self.crop.size,
            Some(Action::Scale(scale)) => scale.window.size,
            Some(Action::Pad(place)) => place.size,
        }
    }

    /// The pixels of its input that this stage reads.
    pub fn reads(&self) -> Rect {
        match self.action {
            Some(Action::Scale(scale)) => self.crop.sub(scale.reads()),
            None | Some(Action::Pad(_)) => self.crop,
        }
    }
}

/// The usual recipes fold into one stage. A flip is put off to the very end, where it is free.
#[derive(Default)]
pub(crate) struct Plan {
    pub stages: Vec<Stage>,
    pub flip: bool,
}

impl Plan {
    pub fn make(&mut self, transforms: &[Transform], source: Size, rng: &mut Rng) {
        self.stages.clear();
        self.stages.push(Stage { crop: source.whole(), action: None });
        self.flip = false;
        for transform in transforms {
            let now = self.size();
            match *transform {
                Transform::Resize { to, interpolation, antialias } => {
                    self.resize(resized(now, to), interpolation, antialias);
                }
                Transform::CenterCrop { size } => self.center_crop(size_of(size)),
                Transform::RandomResizedCrop { size, scale, ratio, interpolation, antialias } => {
                    self.crop(random_crop(now, scale, ratio, rng));
                    self.resize(size_of(size), interpolation, antialias);
                }
                Transform::RandomHorizontalFlip { p } => self.flip ^= rng.between(0.0, 1.0) < p,
                Transform::ToTensor | Transform::Normalize { .. } => {}
            }
        }
    }

    fn size(&self) -> Size {
        self.stages[self.stages.len() - 1].output()
    }

    fn last(&mut self) -> &mut Stage {
        self.stages.last_mut().expect("a plan starts with a stage")
    }

    /// The last stage, or a new one if that has its action already.
    fn idle_stage(&mut self) -> &mut Stage {
        if self.last().action.is_some() {
            self.stages.push(Stage { crop: self.size().whole(), action: None });
        }
        self.last()
    }

    fn crop(&mut self, mut rect: Rect) {
        if self.flip {
            rect.x = self.size().width - rect.size.width - rect.x;
        }
        if let Some(Action::Scale(scale)) = &mut self.last().action {
            scale.window = scale.window.sub(rect);
        } else {
            let stage = self.idle_stage();
            stage.crop = stage.crop.sub(rect);
        }
    }

    fn resize(&mut self, to: Size, interpolation: Interpolation, antialias: bool) {
        let from = self.size();
        if to != from {
            let scale = Scale { from, to, window: to.whole(), interpolation, antialias };
            self.idle_stage().action = Some(Action::Scale(scale));
        }
    }

    fn center_crop(&mut self, size: Size) {
        let now = self.size();
        let kept = Size { width: size.width.min(now.width), height: size.height.min(now.height) };
        // Python rounds halves to even, and torchvision's crops follow it.
        let offset = |spare: usize| (spare as f64 / 2.0).round_ties_even() as usize;
        self.crop(Rect {
            x: offset(now.width - kept.width),
            y: offset(now.height - kept.height),
            size: kept,
        });
        if kept != size {
            let x = (size.width - kept.width + usize::from(self.flip)) / 2;
            self.idle_stage().action =
                Some(Action::Pad(Rect { x, y: (size.height - kept.height) / 2, size }));
        }
    }
}

fn size_of([height, width]: [u32; 2]) -> Size {
    Size { width: width as usize, height: height as usize }
}

fn resized(now: Size, to: ResizeTo) -> Size {
    let (mut short, max_size) = match to {
        ResizeTo::Exact { height, width } => return size_of([height, width]),
        ResizeTo::Shorter { shorter, max_size } => (shorter as usize, max_size),
    };
    let mut long = short.saturating_mul(now.width.max(now.height)) / now.width.min(now.height);
    if let Some(most) = max_size.map(|most| most as usize).filter(|&most| long > most) {
        (short, long) = ((most * short / long).max(1), most);
    }
    if now.width <= now.height {
        Size { width: short, height: long }
    } else {
        Size { width: long, height: short }
    }
}

/// torchvision's distribution: ten tries at a random area and aspect ratio, then the centre.
///
/// `libm` gives the same bits on every platform, which the system's `exp` and `log` do not.
fn random_crop(now: Size, scale: [f64; 2], ratio: [f64; 2], rng: &mut Rng) -> Rect {
    let round = |length: f64| length.round_ties_even() as usize;
    let (width, height) = (now.width as f64, now.height as f64);
    for _ in 0..10 {
        let area = width * height * rng.between(scale[0], scale[1]);
        let aspect = libm::exp(rng.between(libm::log(ratio[0]), libm::log(ratio[1])));
        let size = Size { width: round((area * aspect).sqrt()), height: round((area / aspect).sqrt()) };
        if (1..=now.width).contains(&size.width) && (1..=now.height).contains(&size.height) {
            let y = rng.below((now.height - size.height + 1) as u64) as usize;
            let x = rng.below((now.width - size.width + 1) as u64) as usize;
            return Rect { x, y, size };
        }
    }
    let mut size = now;
    if width / height < ratio[0] {
        size.height = round(width / ratio[0]).clamp(1, now.height);
    } else if width / height > ratio[1] {
        size.width = round(height * ratio[1]).clamp(1, now.width);
    }
    Rect { x: (now.width - size.width) / 2, y: (now.height - size.height) / 2, size }
}
