//! The trait through which the engine decodes every kind of field.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use feedline_core::{DecodeError, Result};
use feedline_formats::Selector;

use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// Turns a sample's members into one row of a column. Wrap one in [`Field::custom`](crate::Field::custom) to use it.
///
/// The decode threads share a codec. For results to be the same on any number of ranks and threads, a row must
/// depend only on the sample and on [`Input::seed`].
pub trait FieldCodec: Any + Debug + Send + Sync {
    /// The members to read. It is called once, when the dataset is opened.
    fn selector(&self) -> Result<Selector>;

    /// Decodes one sample. Every sample must give the same kind of [`Value`].
    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError>;

    /// Fails if the arguments make no sense, by themselves or beside the dataset's other `fields`.
    fn check(&self, _fields: &[Arc<dyn FieldCodec>]) -> Result<()> {
        Ok(())
    }

    /// The index of a field that must be decoded first, because this one reads what it leaves in the workspace.
    ///
    /// It may be called several times for a sample, the last time just before [`Self::decode`]. A mask follows its picture in this way.
    fn follows(
        &self,
        _fields: &[Arc<dyn FieldCodec>],
        _input: &Input,
        _workspace: &mut Workspace,
    ) -> Option<usize> {
        None
    }

    /// Describes the column's type. Datasets can be mixed only if their fields' descriptions are equal.
    fn column_type(&self) -> String {
        std::any::type_name::<Self>().into()
    }

    /// Whether the codec calls [`Output::dense`]. The loader keeps buffers for such fields, and decodes them last, so
    /// that a bad label spares the costly work.
    fn is_dense(&self) -> bool {
        false
    }

    /// Whether each row of a dense field is an array of its own, which takes a buffer of its own.
    #[doc(hidden)]
    fn is_unstacked(&self) -> bool {
        false
    }

    /// Whether the codec makes random choices.
    fn is_random(&self) -> bool {
        false
    }

    /// The message for two dense rows that cannot be stacked. Each argument names a sample and its shape.
    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the arrays of a batch must have one shape and type, but {one} and {other}. Make the field ragged"
        )
    }

    /// Says where the arguments may not do what was meant.
    #[doc(hidden)]
    fn warning(&self) -> Option<String> {
        None
    }

    /// The names that the positions in a row stand for, if the field has its own.
    #[doc(hidden)]
    fn classes(&self) -> Option<&[String]> {
        None
    }

    /// Whether the values could be class numbers. Stratified splits use the first such field.
    #[doc(hidden)]
    fn is_label(&self) -> bool {
        false
    }
}
