//! All that is asked of the `tokenizers` crate.

#[cfg(feature = "tokenizers")]
pub use built::Encoder;
#[cfg(not(feature = "tokenizers"))]
pub use left_out::Encoder;

#[cfg(feature = "tokenizers")]
mod built {
    use std::cell::RefCell;

    use tokenizers::{EncodeOptions, Override, Token};

    thread_local! {
        static TOKENS: RefCell<Vec<Token>> = const { RefCell::new(Vec::new()) };
    }
    /// A thread gives back room for more tokens than this.
    const KEPT_TOKENS: usize = 1 << 20;

    /// A tokenizer that is ready for use, on any number of threads.
    pub struct Encoder(tokenizers::Tokenizer);

    impl Encoder {
        pub(crate) fn new(json: &str) -> Result<Self, String> {
            tokenizers::from_str(json).map(Self).map_err(|error| error.to_string())
        }

        pub fn id_of(&self, token: &str) -> Option<u32> {
            self.0.token_to_id(token)
        }

        /// The number of ids, those of added tokens included.
        pub fn size(&self) -> usize {
            self.0.get_vocab_size(true)
        }

        /// Appends the ids of `text` to `out`. Any padding or truncation that the tokenizer was saved with is ignored.
        pub fn encode(&self, text: &str, add_special_tokens: bool, out: &mut Vec<i64>) -> Result<(), String> {
            let mut options = EncodeOptions::default();
            (options.padding, options.truncation) = (Override::Off, Override::Off);
            options.add_special_tokens = add_special_tokens;
            TOKENS.with_borrow_mut(|tokens| {
                tokens.clear();
                tokens.shrink_to(KEPT_TOKENS);
                self.0.encode_into(text, &options, tokens).map_err(|error| error.to_string())?;
                out.extend(tokens.iter().map(|token| i64::from(token.id())));
                Ok(())
            })
        }
    }
}

#[cfg(not(feature = "tokenizers"))]
mod left_out {
    /// It has no value, so none of its methods can be called.
    pub enum Encoder {}

    impl Encoder {
        pub(crate) fn new(_json: &str) -> Result<Self, String> {
            Err("feedline was built without its feature `text`".into())
        }

        pub fn id_of(&self, _token: &str) -> Option<u32> {
            match *self {}
        }

        pub fn size(&self) -> usize {
            match *self {}
        }

        pub fn encode(
            &self,
            _text: &str,
            _add_special_tokens: bool,
            _out: &mut Vec<i64>,
        ) -> Result<(), String> {
            match *self {}
        }
    }
}
