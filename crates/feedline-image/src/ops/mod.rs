//! One file for each transform: its argument checks, its random draws and the work that it adds to the plan.

pub(crate) mod center_crop;
pub(crate) mod color_jitter;
pub(crate) mod cover;
pub(crate) mod gaussian_blur;
pub(crate) mod grayscale;
pub(crate) mod letterbox;
pub(crate) mod normalize;
pub(crate) mod pad;
pub(crate) mod policies;
pub(crate) mod random_adjust;
pub(crate) mod random_affine;
pub(crate) mod random_apply;
pub(crate) mod random_choice;
pub(crate) mod random_crop;
pub(crate) mod random_erasing;
pub(crate) mod random_flip;
pub(crate) mod random_iou_crop;
pub(crate) mod random_perspective;
pub(crate) mod random_resize;
pub(crate) mod random_resized_crop;
pub(crate) mod random_rotation;
pub(crate) mod resize;
pub(crate) mod to_dtype;
