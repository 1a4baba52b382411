//! The field for a document's token ids, which it reads or makes from text.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use feedline_core::{Array, DType, DecodeError, ErrorKind, Result, memory, option};
use feedline_formats::content::{ArrayView, Content, Number, Shape, parse_numbers};
use feedline_formats::encoding::DEFAULT_CHARSET;
use feedline_formats::{ReadAs, Selector};
use feedline_text::{Encoder, Tokenizer};
use serde::{Deserialize, Serialize};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// The most memory that tokenising takes for a byte of text.
const BYTE_COST: usize = 16;

/// The arguments of [`Field::Tokens`](crate::Field::Tokens).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TokensOptions {
    /// Without one, the member holds ids already.
    pub tokenizer: Option<Tokenizer>,
    /// The id that ends a document. A tokenizer's documents get it. In stored ids, packing starts a document after each.
    pub eos: Option<u32>,
    /// Leave out the tokens that the tokenizer puts round a text, such as `[CLS]`.
    pub skips_special_tokens: bool,
    /// Cut a longer document to so many tokens.
    pub max_length: Option<usize>,
    /// The type of the ids in a file that has no header.
    pub dtype: Option<DType>,
}

#[derive(Clone)]
pub(crate) struct TokensCodec {
    member: Option<String>,
    pub options: TokensOptions,
    encoder: Option<Arc<Encoder>>,
    /// The ids that end every document, and that cutting it keeps.
    ending: Vec<i64>,
    /// Whether the last of those has to be appended.
    appends_eos: bool,
    /// The type of a row.
    pub dtype: DType,
}

impl fmt::Debug for TokensCodec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Tokens({:?}, {:?})", self.member, self.options)
    }
}

#[derive(Default)]
struct Ids(Vec<i64>);

impl TokensCodec {
    pub fn new(member: Option<String>, options: TokensOptions) -> Result<Self> {
        let encoder = options.tokenizer.as_ref().map(Tokenizer::encoder).transpose()?;
        let (mut ending, mut appends_eos) = (Vec::new(), false);
        if let Some(encoder) = &encoder {
            let ids_of = |text, with_special| {
                let mut ids = Vec::new();
                encoder.encode(text, with_special, &mut ids).map(|()| ids).unwrap_or_default()
            };
            let (plain, whole) = (ids_of("a", false), ids_of("a", !options.skips_special_tokens));
            let after = plain.last().and_then(|last| whole.iter().rposition(|id| id == last));
            ending = after.map(|at| whole[at + 1..].to_vec()).unwrap_or_default();
            appends_eos = options.eos.is_some_and(|eos| ending.last() != Some(&eos.into()));
            ending.extend(options.eos.filter(|_| appends_eos).map(i64::from));
        }
        Ok(Self { member, options, encoder, ending, appends_eos, dtype: DType::Int64 })
    }

    /// `codec` as a codec of tokens, if it is one.
    pub fn of(codec: &Arc<dyn FieldCodec>) -> Option<&Self> {
        (&**codec as &dyn Any).downcast_ref()
    }

    /// The type in which Megatron would store these ids.
    pub fn narrowest(&self) -> DType {
        if self.encoder.as_ref().is_some_and(|encoder| encoder.size() < 65_500) {
            DType::UInt16
        } else {
            DType::Int32
        }
    }

    /// The id that marks the end of each document among stored ids.
    pub fn stored_eos(&self) -> Option<u32> {
        self.options.eos.filter(|_| self.encoder.is_none())
    }

    /// Whether a document is just its stored ids.
    pub fn changes_nothing(&self) -> bool {
        self.encoder.is_none() && self.options.max_length.is_none()
    }

    /// Overwrites `ids` with those of the document in `content`.
    pub fn ids_of(&self, content: Content, ids: &mut Vec<i64>) -> Result<(), String> {
        ids.clear();
        match (&self.encoder, content.parse_npy(&mut Vec::new())?) {
            (Some(encoder), text) => {
                let bytes = text
                    .bytes()
                    .map_err(|_| format!("it holds numbers, not text. Leave {} out", option("tokenizer")))?;
                memory::check(bytes.len().saturating_mul(BYTE_COST))?;
                let text = DEFAULT_CHARSET.decode(bytes).ok_or("it is not UTF-8. Save the text as that")?;
                encoder.encode(&text, !self.options.skips_special_tokens, ids)?;
                ids.extend(self.ending.last().filter(|_| self.appends_eos));
            }
            (None, Content::Array(array)) => {
                memory::reserve(ids, array.count())?;
                ids.resize(array.count(), 0);
                array.cast(bytemuck::cast_slice_mut(ids), DType::Int64)?;
            }
            (None, text) => {
                let needs_tokenizer =
                    || format!("it holds text, not ids. Give the field {}", option("tokenizer"));
                for number in parse_numbers(&String::from_utf8_lossy(text.bytes()?)) {
                    let Ok(Number::Int(id)) = number else { return Err(needs_tokenizer()) };
                    ids.push(id.try_into().map_err(|_| needs_tokenizer())?);
                }
            }
        }
        if let Some(most) = self.options.max_length.filter(|&most| ids.len() > most) {
            ids.truncate(most - self.ending.len());
            ids.extend(&self.ending);
        }
        Ok(())
    }
}

impl FieldCodec for TokensCodec {
    /// A text file calls its member `text` or `txt`, and a token file `tokens`, whichever of the usual names is given.
    fn selector(&self) -> Result<Selector> {
        match (&self.encoder, self.member.as_deref()) {
            (Some(_), None | Some("text")) => {
                Selector::named("text;txt", ReadAs::Text).map(Selector::tokenised)
            }
            (Some(_), Some("txt")) => Selector::named("txt;text", ReadAs::Text).map(Selector::tokenised),
            (Some(_), Some(member)) => Selector::named(member, ReadAs::Text),
            (None, None | Some("input_ids")) => {
                Selector::named("input_ids;tokens;npy", ReadAs::Tokens(self.options.dtype))
            }
            (None, Some(member)) => Selector::named(member, ReadAs::Tokens(self.options.dtype)),
        }
    }

    fn decode(&self, input: &mut Input, workspace: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        let Ids(ids) = workspace.get();
        self.ids_of(input.content()?, ids)?;
        let (mut row, shape) = (Array::zeros(self.dtype, &[ids.len()])?, Shape::new(&[ids.len()])?);
        ArrayView { bytes: bytemuck::cast_slice(ids), dtype: DType::Int64, shape }
            .cast(row.bytes_mut(), self.dtype)?;
        Ok(Value::ragged(row))
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let problem = match (self.options.max_length, self.options.dtype) {
            (Some(most), _) if most <= self.ending.len() => {
                "max_length leaves no room for any text. Raise it"
            }
            (_, Some(dtype)) if dtype.int_range().is_none() || self.encoder.is_some() => {
                "dtype is the integer type of a token file with no header. Leave it out"
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Argument.at("Tokens", problem))
    }
}
