//! Values that live on a decode thread from one sample to the next.

use std::any::Any;

/// Holds one value of each type, for one decode thread.
///
/// Codecs keep their scratch buffers here. It is also how a field reads what an earlier one drew: the earlier field
/// stores its draw, and the later one names it in [`FieldCodec::follows`](super::FieldCodec::follows).
#[derive(Default)]
pub struct Workspace(Vec<Box<dyn Any>>);

impl Workspace {
    /// The value of type `T`, which starts as its default. Use a type of your own, so that no other codec changes it.
    pub fn get<T: Any + Default>(&mut self) -> &mut T {
        let at = self.0.iter().position(|value| value.is::<T>()).unwrap_or_else(|| {
            self.0.push(Box::new(T::default()));
            self.0.len() - 1
        });
        self.0[at].downcast_mut().expect("it was found or made as a T")
    }
}
