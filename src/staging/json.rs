//! Blanks the values of a JSON text, and keeps its structure.

/// The names of the fields whose values stay.
pub type Fields = foldhash::HashSet<Vec<u8>>;

/// Writes `text` to `out` with "redacted" for each string and 0 for each number, unless its
/// nearest field is one of `kept`. What has no field has the empty name.
///
/// A name that no program would give a field may be someone's, and is replaced by its position.
/// A text that is not made of JSON's tokens becomes an empty object. No depth is too great.
pub fn blank(text: &[u8], kept: &Fields, out: &mut Vec<u8>) {
    out.clear();
    if copy_tokens(text, kept, out).is_none() {
        out.clear();
        out.extend_from_slice(b"{}");
    }
}

fn copy_tokens(mut text: &[u8], kept: &Fields, out: &mut Vec<u8>) -> Option<()> {
    let mut keeps = kept.contains(b"".as_slice());
    let (mut outer, mut fields) = (Vec::new(), 0);
    while let Some(&first) = text.first() {
        let (token, rest) = text.split_at(token_length(text)?);
        let mut shown = token;
        match first {
            b'{' | b'[' => outer.push(keeps),
            b'}' | b']' => keeps = outer.pop()?,
            b'"' if rest.trim_ascii_start().starts_with(b":") => {
                let name = &token[1..token.len() - 1];
                keeps = kept.contains(name);
                fields += 1;
                if !keeps && !is_plain_name(name) {
                    out.extend_from_slice(b"\"field ");
                    out.extend_from_slice(itoa::Buffer::new().format::<usize>(fields).as_bytes());
                    shown = b"\"";
                }
            }
            b'"' if !keeps && token.len() > 2 => shown = b"\"redacted\"",
            b'-' | b'0'..=b'9' if !keeps => shown = b"0",
            _ => {}
        }
        out.extend_from_slice(shown);
        text = rest;
    }
    outer.is_empty().then_some(())
}

fn token_length(text: &[u8]) -> Option<usize> {
    match text[0] {
        b'{' | b'}' | b'[' | b']' | b':' | b',' | b' ' | b'\t' | b'\r' | b'\n' => Some(1),
        b'-' | b'0'..=b'9' => {
            Some(text.iter().take_while(|b| b.is_ascii_digit() || b"+-.eE".contains(b)).count())
        }
        b'"' => {
            let mut at = 1;
            loop {
                at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
                if text[at] == b'"' {
                    return Some(at + 1);
                }
                at += 2;
            }
        }
        _ => {
            let mut words = ["true", "false", "null"].into_iter();
            words.find(|word| text.starts_with(word.as_bytes())).map(str::len)
        }
    }
}

fn is_plain_name(name: &[u8]) -> bool {
    let count = |is: fn(&u8) -> bool| name.iter().filter(|byte| is(byte)).count();
    let (digits, letters) = (count(u8::is_ascii_digit), count(u8::is_ascii_alphabetic));
    let marks = count(|byte| b"_-$".contains(byte));
    name.len() <= 40 && digits <= 2 && digits + letters + marks == name.len()
}
