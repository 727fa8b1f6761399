//! What lies between and around the digits of a number.

use std::ops::Range;

const WIDEST_GAP: usize = 12;

/// What separates two parts of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    Space,
    /// A line break, which can fall anywhere.
    Wrap,
    Mark(u8),
    /// A mark with a space beside it.
    Spaced(u8),
}

impl Gap {
    /// `None` if the bytes end a number.
    pub fn of(bytes: &[u8]) -> Option<Gap> {
        let is_space = |byte: &u8| *byte <= b' ';
        match bytes {
            [mark] if mark.is_ascii_punctuation() => return Some(Gap::Mark(*mark)),
            b" " => return Some(Gap::Space),
            _ if bytes.len() > WIDEST_GAP => return None,
            _ => {}
        }
        let mark = bytes.iter().copied().find(|byte| !is_space(byte));
        let fits = |byte: &u8| is_space(byte) || Some(*byte) == mark && byte.is_ascii_punctuation();
        if !bytes.iter().all(fits) {
            return None;
        }
        Some(match mark {
            None | Some(b'-') if bytes.contains(&b'\n') || bytes.contains(&b'\r') => Gap::Wrap,
            None => Gap::Space,
            Some(mark) if bytes.iter().any(is_space) => Gap::Spaced(mark),
            Some(mark) => Gap::Mark(mark),
        })
    }

    /// Whether people group digits with it, and do not only list numbers with it.
    pub fn is_usual(self) -> bool {
        matches!(
            self,
            Gap::Space
                | Gap::Wrap
                | Gap::Mark(b'-' | b'.' | b'/' | b'_')
                | Gap::Spaced(b'-' | b'/')
        )
    }
}

pub fn count_digits(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// How many bytes from `at` on are of a class.
pub fn after(cell: &[u8], at: usize, class: impl Fn(&u8) -> bool) -> usize {
    cell[at..].iter().take_while(|byte| class(byte)).count()
}

/// How many bytes before `at` are of a class, up to the length of a short hash.
pub fn before(cell: &[u8], at: usize, class: impl Fn(&u8) -> bool) -> usize {
    cell[..at].iter().rev().take(32).take_while(|byte| class(byte)).count()
}

/// Whether a letter touches `span` in front, and whether one does behind.
pub fn glued(cell: &[u8], span: &Range<usize>) -> (bool, bool) {
    let is_letter = |at: usize| cell.get(at).is_some_and(u8::is_ascii_alphabetic);
    (is_letter(span.start.wrapping_sub(1)), is_letter(span.end))
}

/// Whether `span` is part of a hash or a token, in which long runs of digits are common.
pub fn is_in_hexadecimal(cell: &[u8], span: &Range<usize>) -> bool {
    let near = &cell[..cell.len().min(span.end + 32)];
    let start = span.start - before(near, span.start, u8::is_ascii_hexdigit);
    let end = span.end + after(near, span.end, u8::is_ascii_hexdigit);
    let stretch = &cell[start..end];
    let is_word = glued(cell, &(start..end)) == (false, false);
    let has_more_digits = count_digits(stretch) > count_digits(&cell[span.clone()]);
    let is_long = stretch.len() >= 24 || is_word && (stretch.len() == 16 || has_more_digits);
    is_long && stretch.iter().all(u8::is_ascii_hexdigit)
}

/// The end of the UUID whose first hyphen is at `at`, if there is one.
pub fn uuid_end(cell: &[u8], at: usize) -> Option<usize> {
    let start = at.checked_sub(8)?;
    let fits = |(place, byte): (usize, &u8)| match place {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    cell.get(start..start + 36)?.iter().enumerate().all(fits).then_some(start + 36)
}

/// Whether one of `words`, which are in lower case, comes shortly before `at`.
pub fn is_announced(cell: &[u8], at: usize, words: &[&str]) -> bool {
    let lead = &cell[at.saturating_sub(24)..at];
    lead.split(|byte| !byte.is_ascii_alphabetic())
        .filter(|word| word.len() > 1)
        .any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
}

pub fn fills(cell: &[u8], span: &Range<usize>) -> bool {
    cell.trim_ascii().len() == span.len()
}
