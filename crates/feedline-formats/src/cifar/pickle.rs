//! Reads a pickle as plain data. Nothing is imported or called: a call is kept as a list of its parts.
//!
//! It knows what protocols 2 to 4 write for dicts, lists, integers, strings and NumPy's arrays. Values refer to each
//! other by number, so no nesting or sharing can exhaust the stack or the memory.

use std::collections::HashMap;

use feedline_core::memory;

/// The most memory that one byte of a pickle can need, as a value and its places in the stack and a list.
const VALUE_BYTES: usize = 128;

pub(crate) enum Value<'a> {
    Int(i64),
    /// Bytes, or a string of Python 2.
    Bytes(&'a [u8]),
    /// A string, in UTF-8.
    Text(&'a [u8]),
    /// A list or a tuple; a dict's keys and values in turn; or what was called, its arguments and then any state.
    Items(Vec<usize>),
    Other,
}

impl<'a> Value<'a> {
    fn text(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(text) | Self::Text(text) = self { Some(text) } else { None }
    }
}

#[derive(Default)]
pub(crate) struct Pickle<'a> {
    values: Vec<Value<'a>>,
    stack: Vec<usize>,
    /// The stack's height at each mark.
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

impl<'a> Pickle<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let (mut pickle, mut rest) = (Self::default(), bytes);
        for steps in 1usize.. {
            let at = bytes.len() - rest.len();
            match rest.split_off_first() {
                Some(b'.') if pickle.stack.len() == 1 => break,
                Some(&code) => {
                    pickle.step(code, &mut rest).ok_or_else(|| format!("byte {at} cannot be read"))?
                }
                None => return Err(format!("it ends early, at byte {at}")),
            }
            if steps.is_power_of_two() {
                memory::check(2 * steps * VALUE_BYTES)?;
            }
        }
        Ok(pickle)
    }

    /// The value under `key`, if the pickle is a dict.
    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        let mut items = self.items(&self.values[self.stack[0]]);
        let mut pairs = std::iter::from_fn(|| items.next().zip(items.next()));
        pairs
            .find(|(name, _)| self.bytes(name).is_some_and(|name| name == key.as_bytes()))
            .map(|(_, value)| value)
    }

    pub fn items<'s>(&'s self, value: &'s Value) -> impl Iterator<Item = &'s Value<'a>> {
        let numbers = if let Value::Items(numbers) = value { &numbers[..] } else { &[] };
        numbers.iter().map(|&number| &self.values[number])
    }

    /// The content of a NumPy array of uint8 in C's order.
    pub fn array_bytes(&self, array: &Value) -> Option<Vec<u8>> {
        // The state has a version, the shape, the dtype, whether the order is Fortran's, and the content.
        let state: Vec<_> = self.items(self.items(array).nth(2)?).take(6).collect();
        let [_, _, dtype, Value::Int(0), content] = state[..] else { return None };
        let code = self.items(self.items(dtype).nth(1)?).next()?.text()?;
        self.bytes(content).filter(|_| code == b"u1")
    }

    /// A string's bytes. In protocol 2, Python 3 writes bytes as a call that encodes a string in Latin-1.
    pub fn bytes(&self, value: &Value) -> Option<Vec<u8>> {
        if let Some(bytes) = value.text() {
            return memory::copy(bytes).ok();
        }
        let text = str::from_utf8(self.items(self.items(value).nth(1)?).next()?.text()?).ok()?;
        text.chars().map(|letter| u8::try_from(letter).ok()).collect()
    }

    fn step(&mut self, code: u8, rest: &mut &'a [u8]) -> Option<()> {
        let mut number = |len: usize| {
            Some(rest.split_off(..len)?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
        };
        let value = match code {
            // The protocol's number, and a frame's length.
            0x80 => return number(1).map(drop),
            0x95 => return number(8).map(drop),
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            b'q' | b'r' | 0x94 => {
                let key = if code == 0x94 {
                    self.memo.len() as u64
                } else {
                    number(if code == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, *self.stack.last()?);
                return Some(());
            }
            b'h' | b'j' => {
                self.stack.push(*self.memo.get(&number(if code == b'h' { 1 } else { 4 })?)?);
                return Some(());
            }
            // Adding an item or a state, a key and its value, or all since the mark.
            b'a' | b'b' => return self.extend(Some(1)),
            b's' => return self.extend(Some(2)),
            b'e' | b'u' => return self.extend(None),
            b'K' => Value::Int(number(1)? as i64),
            b'M' => Value::Int(number(2)? as i64),
            b'J' => Value::Int((number(4)? as i32).into()),
            0x88 | 0x89 => Value::Int((code == 0x88).into()),
            b'U' | b'C' | b'T' | b'B' | 0x8c | b'X' => {
                let len = number(if matches!(code, b'U' | b'C' | 0x8c) { 1 } else { 4 })? as usize;
                (if matches!(code, 0x8c | b'X') { Value::Text } else { Value::Bytes })(rest.split_off(..len)?)
            }
            b'}' | b']' | b')' => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.pop(Some(usize::from(code - 0x84)))?),
            b't' => Value::Items(self.pop(None)?),
            // A call, and a global name whose two parts are on the stack.
            b'R' | 0x93 => Value::Items(self.pop(Some(2))?),
            // A global name on two lines.
            b'c' => {
                *rest = rest.splitn(3, |&byte| byte == b'\n').nth(2)?;
                Value::Other
            }
            b'N' => Value::Other,
            _ => return None,
        };
        self.stack.push(self.values.len());
        self.values.push(value);
        Some(())
    }

    /// Takes `count` values off the stack, or else all since the last mark.
    fn pop(&mut self, count: Option<usize>) -> Option<Vec<usize>> {
        let start = count.map_or_else(|| self.marks.pop(), |count| self.stack.len().checked_sub(count))?;
        (start <= self.stack.len()).then(|| self.stack.split_off(start))
    }

    /// Pops values, and appends them to the one below.
    fn extend(&mut self, count: Option<usize>) -> Option<()> {
        let more = self.pop(count)?;
        let Value::Items(items) = &mut self.values[*self.stack.last()?] else { return None };
        items.extend(more);
        Some(())
    }
}
