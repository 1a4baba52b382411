//! TensorFlow's TFRecord files, whose records are each a `tf.train.Example` or a `tf.train.SequenceExample`.

mod example;
mod format;
pub(crate) mod frame;
pub(crate) mod layout;
mod protobuf;
pub(crate) mod scan;

pub(crate) use format::TfRecordFormat;
