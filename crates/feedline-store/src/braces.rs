//! Expands WebDataset's source strings, such as `train-{000..127}.tar`, into lists of names.

use feedline_core::{ErrorKind, Limit, Result, printable};

use crate::redact::without_secrets;

const MAX_DEPTH: usize = 32;

/// Splits `source` at each `::`, replaces `${X}` with the variable `WDS_X`, and expands braces as a shell does.
pub fn expand(source: &str) -> Result<Vec<String>> {
    let limit = Limit::SHARDS.get()?;
    let mut names = Vec::new();
    for part in source.split("::") {
        let expanded = replace_variables(part).and_then(|part| expand_braces(&part, limit, 0));
        let wrong = |problem| ErrorKind::Argument.at(printable(&*without_secrets(part)), problem);
        names.extend(expanded.map_err(wrong)?);
    }
    Ok(names)
}

fn replace_variables(mut text: &str) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let Some((name, after)) = rest.split_once('}') else { break };
        let value = std::env::var(format!("WDS_{name}"));
        out += before;
        out += &value
            .map_err(|_| format!("${{{name}}} stands for the variable WDS_{name}. Set that variable"))?;
        text = after;
    }
    Ok(out + text)
}

fn too_many(limit: u64) -> String {
    format!("the number of names in its braces is {}", Limit::SHARDS.exceeded(limit))
}

fn expand_braces(mut text: &str, limit: u64, depth: usize) -> Result<Vec<String>, String> {
    if depth > MAX_DEPTH {
        return Err("its braces are nested too deeply. Give a list of names instead".into());
    }
    let mut names = vec![String::new()];
    while let Some(open) = text.find('{') {
        let (choices, close) =
            split_group(&text[open + 1..]).ok_or("a brace is not closed. Write a range as {000..127}")?;
        let mut endings = Vec::new();
        if let [only] = choices[..] {
            // As in a shell, braces that hold neither a range nor a list stand for themselves.
            endings = range(only, limit)?.unwrap_or_else(|| vec![format!("{{{only}}}")]);
        } else {
            for choice in choices {
                endings.extend(expand_braces(choice, limit - limit.min(endings.len() as u64), depth + 1)?);
            }
        }
        if (names.len() as u64).saturating_mul(endings.len() as u64) > limit {
            return Err(too_many(limit));
        }
        let before = &text[..open];
        names = names
            .iter()
            .flat_map(|name| endings.iter().map(move |ending| format!("{name}{before}{ending}")))
            .collect();
        text = &text[open + close + 2..];
    }
    names.iter_mut().for_each(|name| *name += text);
    Ok(names)
}

/// Returns the comma-separated choices before the closing brace, and that brace's offset.
fn split_group(text: &str) -> Option<(Vec<&str>, usize)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, letter) in text.char_indices() {
        match (letter, depth) {
            (',' | '}', 0) => {
                choices.push(&text[start..at]);
                start = at + 1;
                if letter == '}' {
                    return Some((choices, at));
                }
            }
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Expands `first..last` or `first..last..step`, of numbers or letters. Returns `None` for any other shape.
fn range(text: &str, limit: u64) -> Result<Option<Vec<String>>, String> {
    let (first, last, step) = match text.split("..").collect::<Vec<_>>()[..] {
        [first, last] => (first, last, Ok(1)),
        [first, last, step] => (first, last, step.parse::<u64>()),
        _ => return Ok(None),
    };
    let letter = |text: &str| matches!(text.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    let letters = letter(first) && letter(last);
    let value = |text: &str| if letters { Ok(u64::from(text.as_bytes()[0])) } else { text.parse() };
    let (Ok(from), Ok(to), Ok(step @ 1..)) = (value(first), value(last), step) else {
        return Err(format!("{{{}}} is not a range. Write it as {{000..127}}", printable(text)));
    };
    let steps = from.abs_diff(to) / step;
    if steps >= limit {
        return Err(too_many(limit));
    }
    let padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if padded { first.len().max(last.len()).min(255) } else { 0 };
    let values = (0..=steps).map(|at| if from <= to { from + at * step } else { from - at * step });
    let spell =
        |value: u64| if letters { char::from(value as u8).into() } else { format!("{value:0width$}") };
    Ok(Some(values.map(spell).collect()))
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn expands_as_a_shell_does() {
        for (source, names) in [
            ("a{08..11}.tar", "a08.tar a09.tar a10.tar a11.tar"),
            ("{8..10}", "8 9 10"),
            ("{2..0}", "2 1 0"),
            ("{0..6..3}", "0 3 6"),
            ("{a..c}", "a b c"),
            ("{x,y{1..2}}-{0..1}", "x-0 x-1 y1-0 y1-1 y2-0 y2-1"),
            ("a{0..1}::b{0..1}", "a0 a1 b0 b1"),
            ("{名}/{0..0}", "{名}/0"),
        ] {
            assert_eq!(expand(source).unwrap().join(" "), names);
        }
    }

    #[test]
    fn refuses_what_it_cannot_expand() {
        for (source, problem) in [
            ("a{0..9.tar", "not closed"),
            ("a{0...9}.tar", "not a range"),
            ("{0..18446744073709551615}", "FEEDLINE_MAX_SHARDS"),
            ("{0..9999}{0..9999}", "FEEDLINE_MAX_SHARDS"),
            ("${NOT_SET_ANYWHERE}/a.tar", "WDS_NOT_SET_ANYWHERE"),
            (&("{a,".repeat(99) + &"}".repeat(99)), "nested"),
        ] {
            let message = expand(source).unwrap_err().to_string();
            assert!(message.contains(problem), "{message}");
        }
    }
}
