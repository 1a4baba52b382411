//! A tokenizer as plain data, and the places that it is read from.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, ErrorKind, PerProcess, Result, lock, memory, option, printable};
use feedline_store::{Location, OpenFiles, StorageOptions, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use crate::encoder::Encoder;

const FILE_NAME: &str = "tokenizer.json";
/// The files beside it that may name the special tokens, from the surest.
const SETTINGS: [&str; 2] = ["tokenizer_config.json", "config.json"];
/// If nothing names the token that ends a document, it is the only one of these that the tokenizer has.
const USUAL_ENDS: [&str; 5] = ["<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]"];
const USUAL_PADS: [&str; 2] = ["<pad>", "[PAD]"];
/// Building an encoder takes a good part of a second, so the last few are kept.
const KEPT_ENCODERS: usize = 4;

/// The content of a `tokenizer.json`, and what its model says of its special tokens.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokenizer {
    json: Arc<str>,
    /// The id that ends a document, if it is known.
    pub eos: Option<u32>,
    /// The id to pad with, if it is known.
    pub pad: Option<u32>,
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Tokenizer({:032x})", self.digest())
    }
}

impl Tokenizer {
    /// Reads a `tokenizer.json`, a folder that has one, or that of a model on the Hugging Face Hub, such as `gpt2`.
    pub fn load(name: &str, storage: &StorageOptions, cancel: &Cancel) -> Result<Self> {
        let is_file = name.ends_with(".json");
        let is_model = !is_file
            && !name.contains("://")
            && !name.starts_with(['/', '.', '~'])
            && !Path::new(name).exists();
        let (store, given) =
            (Store::new(storage), if is_model { format!("hf://{name}") } else { name.into() });
        let given = store.pin(Location::parse(&given)?, cancel)?;
        let file = if is_file { given } else { given.child(FILE_NAME.as_bytes()) };
        let read = |location: &Location| {
            let (object, mut bytes) = (store.stat(location, cancel)?, Vec::new());
            let wrong = |problem: String| ErrorKind::Data.at(location, problem);
            let out = memory::first_bytes(&mut bytes, object.size as usize).map_err(wrong)?;
            store.read(&object, 0, out, &OpenFiles::default(), cancel)?;
            String::from_utf8(bytes).map_err(|_| wrong("it is not UTF-8, and so no tokenizer's JSON".into()))
        };
        let json = read(&file)?;
        let mut tokenizer = Self::from_json(json.trim_start_matches('\u{feff}'))
            .map_err(|error| error.reworded(format!("{file}: {error}")))?;
        let encoder = tokenizer.encoder()?;
        for name in SETTINGS.into_iter().rev() {
            let settings: Value = match read(&file.folder().child(name.as_bytes())) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Access) => continue,
                text => serde_json::from_str(&text?).unwrap_or_default(),
            };
            let id = |role: &str| {
                let (token, id) = (&settings[format!("{role}_token")], &settings[format!("{role}_token_id")]);
                let named =
                    token.as_str().or(token["content"].as_str()).and_then(|token| encoder.id_of(token));
                named.or_else(|| id.as_u64()?.try_into().ok())
            };
            (tokenizer.eos, tokenizer.pad) = (id("eos").or(tokenizer.eos), id("pad").or(tokenizer.pad));
        }
        Ok(tokenizer)
    }

    /// A tokenizer from the content of its `tokenizer.json`.
    pub fn from_json(json: &str) -> Result<Self> {
        let bare = Self { json: json.into(), eos: None, pad: None };
        let encoder = bare.encoder()?;
        let only = |names: &[&str]| match names
            .iter()
            .filter_map(|name| encoder.id_of(name))
            .collect::<Vec<_>>()[..]
        {
            [id] => Some(id),
            _ => None,
        };
        Ok(Self { eos: only(&USUAL_ENDS), pad: only(&USUAL_PADS), ..bare })
    }

    /// The id of `token`.
    pub fn id_of(&self, token: &str) -> Result<u32> {
        let missing =
            || ErrorKind::Argument.error(format!("the tokenizer has no token {token:?}. Check its spelling"));
        self.encoder()?.id_of(token).ok_or_else(missing)
    }

    /// [`Self::eos`], or an error if that is not known.
    pub fn known_eos(&self) -> Result<u32> {
        let problem = || {
            format!("the tokenizer does not say which token ends a document. Name it in {}", option("eos"))
        };
        self.eos.ok_or_else(|| ErrorKind::Argument.error(problem()))
    }

    /// A hash of all that decides the ids.
    #[doc(hidden)]
    pub fn digest(&self) -> u128 {
        xxh3_128(self.json.as_bytes())
    }

    #[doc(hidden)]
    pub fn encoder(&self) -> Result<Arc<Encoder>> {
        type Kept = Vec<(Arc<str>, Arc<Encoder>)>;
        static KEPT: PerProcess<Mutex<Kept>> = PerProcess::new();
        let mut kept = lock(KEPT.get_or(Mutex::default));
        if let Some((_, encoder)) = kept.iter().find(|(json, _)| *json == self.json) {
            return Ok(encoder.clone());
        }
        let encoder = Arc::new(Encoder::new(&self.json).map_err(|cause| {
            let problem = format!("it is no tokenizer that feedline can use ({})", printable(cause));
            ErrorKind::Argument
                .error(format!("{problem}. Give the {FILE_NAME} of a fast tokenizer, or tokenise in a map"))
        })?);
        kept.insert(0, (self.json.clone(), encoder.clone()));
        kept.truncate(KEPT_ENCODERS);
        Ok(encoder)
    }
}
