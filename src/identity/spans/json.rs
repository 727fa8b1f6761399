//! Reads JSON text with the escapes in its strings decoded, and remembers where each byte came from.
//!
//! Only the tokens matter and not how they nest, so any depth takes linear time and no stack.

use std::ops::Range;

/// JSON inside a string of JSON is read so many times over. Beyond that, it is plain text.
const MOST_ENCODINGS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Key,
    String,
    Number,
}

pub struct Scalar {
    pub token: Token,
    /// In the decoded text, without quotation marks.
    pub span: Range<usize>,
    /// How many strings it lies in, not counting itself.
    pub depth: usize,
}

#[derive(Default)]
pub struct Json {
    pub text: String,
    /// For each byte of `text` and for its end, the place in the cell.
    pub origins: Vec<u32>,
    pub scalars: Vec<Scalar>,
}

impl Json {
    /// `None` unless the cell is an object, an array or a string.
    pub fn of(cell: &str) -> Option<Self> {
        let tokens = tokens(cell.as_bytes())?;
        let mut json = Self::default();
        json.read(cell, &Vec::from_iter(0..=cell.len() as u32), tokens, 0);
        json.origins.push(cell.len() as u32);
        Some(json)
    }

    pub fn origin(&self, span: Range<usize>) -> Range<usize> {
        self.origins[span.start] as usize..self.origins[span.end] as usize
    }

    fn copy(&mut self, text: &str, origins: &[u32], span: Range<usize>) -> Range<usize> {
        self.text.push_str(&text[span.clone()]);
        self.origins.extend(&origins[span.clone()]);
        self.text.len() - span.len()..self.text.len()
    }

    fn read(&mut self, text: &str, origins: &[u32], found: Tokens, depth: usize) {
        let mut done = 0;
        for (token, span) in found {
            self.copy(text, origins, done..span.start);
            done = span.end;
            // The comma in [1,2] would otherwise be read as part of one number.
            if token == Token::Number && matches!(self.text.as_bytes(), [.., b'0'..=b'9', b',']) {
                self.text.push(' ');
                self.origins.push(origins[span.start]);
            }
            let decoded = text[span.clone()].contains('\\').then(|| decode(text, origins, &span));
            let (text, origins) = match &decoded {
                Some(inner) => (inner.text.as_str(), inner.origins.as_slice()),
                None => (&text[span.clone()], &origins[span]),
            };
            let may_nest = token == Token::String && depth < MOST_ENCODINGS;
            match may_nest.then(|| tokens(text.as_bytes())).flatten() {
                Some(inner) => self.read(text, origins, inner, depth + 1),
                None => {
                    let span = self.copy(text, origins, 0..text.len());
                    self.scalars.push(Scalar { token, span, depth });
                }
            }
        }
        self.copy(text, origins, done..text.len());
    }
}

type Tokens = Vec<(Token, Range<usize>)>;

/// The strings and numbers, if the text holds nothing but JSON's tokens and never two values in a row.
fn tokens(text: &[u8]) -> Option<Tokens> {
    let ends = text.trim_ascii();
    if !matches!(ends, [b'{' | b'[', .., b'}' | b']'] | [b'"', .., b'"']) {
        return None;
    }
    let (mut found, mut at, mut follows_value) = (Tokens::new(), 0, false);
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b' ' | b'\t' | b'\n' | b'\r' => continue,
            b'{' | b'}' | b'[' | b']' | b',' => {}
            b':' => found.last_mut().filter(|last| last.0 == Token::String)?.0 = Token::Key,
            _ if follows_value => return None,
            b'"' => {
                while *text.get(at)? != b'"' {
                    at += if text[at] == b'\\' { escape(&text[at..])?.1 } else { 1 };
                }
                found.push((Token::String, start + 1..at));
                at += 1;
            }
            _ => {
                let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                at += text[at..].iter().take_while(is_part).count();
                match &text[start..at] {
                    b"true" | b"false" | b"null" | b"NaN" | b"Infinity" | b"-Infinity" => {}
                    word if is_number(word) => found.push((Token::Number, start..at)),
                    _ => return None,
                }
            }
        }
        follows_value = !b"{}[],:".contains(&byte);
    }
    Some(found)
}

pub fn is_number(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    matches!(digits, [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9', ..])
        && digits.last().is_some_and(u8::is_ascii_digit)
        && str::from_utf8(digits).is_ok_and(|digits| digits.parse::<f64>().is_ok())
}

/// The character of the escape that `text` starts with, and the escape's length.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, &d| Some(sum * 16 + char::from(d).to_digit(16)? as u16))
    };
    if *text.get(1)? != b'u' {
        let place = b"\"\\/bfnrt".iter().position(|&known| known == text[1])?;
        return Some((char::from(b"\"\\/\x08\x0c\n\r\t"[place]), 2));
    }
    Some(match char::decode_utf16([unit(0)?, unit(6).unwrap_or(0)]).next()? {
        Ok(c) => (c, 6 * c.len_utf16()),
        Err(_) => (char::REPLACEMENT_CHARACTER, 6),
    })
}

/// The contents of a string whose escapes are sound.
fn decode(text: &str, origins: &[u32], span: &Range<usize>) -> Json {
    let (mut decoded, mut at) = (Json::default(), span.start);
    while let Some(plain) = text[at..span.end].find('\\') {
        decoded.copy(text, origins, at..at + plain);
        at += plain;
        let (c, length) = escape(&text.as_bytes()[at..span.end]).unwrap_or(('\\', 1));
        decoded.text.push(c);
        decoded.origins.resize(decoded.text.len(), origins[at]);
        at += length;
    }
    decoded.copy(text, origins, at..span.end);
    decoded
}

/// `text` as it is written inside `depth` strings.
pub fn escaped(text: &str, depth: usize) -> String {
    (0..depth).fold(text.to_owned(), |text, _| {
        text.chars().fold(String::new(), |mut escaped, c| {
            match c {
                '"' | '\\' => escaped.extend(['\\', c]),
                '\0'..' ' => escaped += &format!("\\u{:04x}", u32::from(c)),
                _ => escaped.push(c),
            }
            escaped
        })
    })
}
