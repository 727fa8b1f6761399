//! Finds known values word by word, whatever their case, accents and punctuation.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use arrow_array::{Array, StringViewArray};
use foldhash::HashSet;

use super::folding::{is_invisible, plain};
use super::{Spans, by_rows, cell};
use crate::error::require;
use crate::{Error, Result, Stop};

/// So many words of a row's own value are looked for.
const MOST_WORDS: usize = 32;
/// Words of one value may lie so many bytes apart.
const WIDEST_GAP: usize = 3;
/// The letters from U+00C0 to U+017F without their accents.
const UNACCENTED: &[u8; 192] = b"aaaaaaaceeeeiiiidnooooo ouuuuytsaaaaaaaceeeeiiiidnooooo ouuuuyty\
    aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiiiiijjkkklllllll\
    lllnnnnnnnnnoooooooorrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs";

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    /// Of a script without spaces, in which each character is taken as a word.
    Sign,
    Gap,
}

/// A character's class and its one spelling, or `None` if it only marks the one before.
fn read(c: char) -> Option<(Class, char)> {
    let c = match c {
        'a'..='z' | 'A'..='Z' => return Some((Class::Letter, c.to_ascii_lowercase())),
        '0'..='9' => return Some((Class::Digit, c)),
        '\0'..='\x7f' | '\u{200c}' => return Some((Class::Gap, ' ')),
        '\u{300}'..='\u{36f}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{94d}' => return None,
        '\u{c0}'..='\u{17f}' => char::from(UNACCENTED[c as usize - 0xC0]),
        // Persian is also typed with the Arabic forms of these two.
        '\u{64a}' => '\u{6cc}',
        '\u{643}' => '\u{6a9}',
        'ς' => 'σ',
        _ if is_invisible(c) => return None,
        _ => plain(c),
    };
    let class = match u32::from(c) {
        _ if c.is_ascii_digit() => Class::Digit,
        _ if !c.is_alphabetic() => Class::Gap,
        0xE00..=0xEFF | 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0x20000.. => Class::Sign,
        _ => Class::Letter,
    };
    Some((class, c.to_lowercase().next().unwrap_or(c)))
}

struct Word {
    /// In the cell.
    span: Range<usize>,
    /// In `Words::spelled`.
    spelling: Range<usize>,
    class: Class,
    /// Whether it is part of what stands before an "@".
    is_mailbox: bool,
}

#[derive(Default)]
struct Words {
    /// Each word in its one spelling, with a space before and after it.
    spelled: String,
    words: Vec<Word>,
}

impl Words {
    fn of(cell: &str) -> Self {
        let mut words = Self::default();
        words.read(cell, usize::MAX);
        words
    }

    fn read(&mut self, cell: &str, most: usize) {
        self.spelled.clear();
        self.words.clear();
        let mut last = Class::Gap;
        for (at, written) in cell.char_indices() {
            let (class, c) = read(written).map_or((last, None), |(class, c)| (class, Some(c)));
            if class != Class::Gap && (class != last || class == Class::Sign && c.is_some()) {
                if self.words.len() == most {
                    break;
                }
                self.spelled.push(' ');
                let spelling = self.spelled.len()..self.spelled.len();
                self.words.push(Word { span: at..at, spelling, class, is_mailbox: false });
            }
            if let Some(word) = self.words.last_mut().filter(|_| class != Class::Gap) {
                self.spelled.extend(c);
                if written == 'ß' {
                    self.spelled.push('s');
                }
                (word.span.end, word.spelling.end) = (at + written.len_utf8(), self.spelled.len());
            }
            if written == '@' {
                let space = cell.as_bytes()[..at].iter().rev().take(64).position(|&b| b <= b' ');
                let own = |word: &&mut Word| word.span.start + space.unwrap_or(64) >= at;
                self.words.iter_mut().rev().take_while(own).for_each(|word| word.is_mailbox = true);
            }
            last = class;
        }
        self.spelled.push(' ');
    }

    fn spelling(&self, word: &Word) -> &str {
        &self.spelled[word.spelling.clone()]
    }
}

/// Lists of values, which are found whole in any row.
pub struct Dictionary(AhoCorasick);

impl Dictionary {
    pub fn new(values: &[String]) -> Result<Self> {
        // A value without a word is spelled so that it matches nothing.
        let spelled = values.iter().map(|value| Words::of(value).spelled);
        let spelled = spelled.map(|words| if words == " " { "  ".into() } else { words });
        AhoCorasick::new(spelled)
            .map(Self)
            .map_err(|_| Error::Invalid("A list is too long.".into()))
    }

    /// The source of a span is the number of its value.
    pub fn find(&self, text: &StringViewArray, stop: &Stop) -> Result<Spans> {
        let parts = by_rows(text, stop, |rows| {
            let (mut spans, mut text_words) = (Spans::default(), Words::default());
            for row in rows {
                text_words.read(cell(text, row), usize::MAX);
                let Words { spelled, words } = &text_words;
                for found in self.0.find_overlapping_iter(spelled.as_str()) {
                    let before = |at| words.partition_point(|word| word.spelling.start < at);
                    let (first, last) = (before(found.start()), before(found.end()) - 1);
                    let span = words[first].span.start..words[last].span.end;
                    spans.push(row, span, found.pattern().as_usize());
                }
            }
            Ok(spans)
        })?;
        Ok(Spans::joined(parts))
    }
}

/// Which parts of a value tell of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Any word of two letters or more.
    Name,
    /// Any word of four letters or five digits.
    Address,
    /// All of it, its last four characters, or any six in a row.
    Code,
}

/// Finds each row's values of `columns` in its `text`. The source of a span is its column's number.
///
/// Words that are too short or too `common` count only beside another word of the same value.
pub fn own_values(
    text: &StringViewArray,
    columns: &[(StringViewArray, Style)],
    common: &[String],
    stop: &Stop,
) -> Result<Spans> {
    require(
        columns.iter().all(|(cells, _)| cells.len() == text.len()),
        "Columns differ in length.",
    )?;
    let common =
        HashSet::from_iter(common.iter().map(|word| Words::of(word).spelled.trim().into()));
    let parts = by_rows(text, stop, |rows| {
        let (mut spans, mut words, mut value) =
            (Spans::default(), Words::default(), Words::default());
        let mut code = String::new();
        for row in rows.filter(|&row| !cell(text, row).is_empty()) {
            words.read(text.value(row), usize::MAX);
            for (source, (cells, style)) in columns.iter().enumerate() {
                value.read(cell(cells, row), MOST_WORDS);
                let mut add = |run: &[Word]| {
                    spans.push(row, run[0].span.start..run[run.len() - 1].span.end, source);
                };
                if *style == Style::Code {
                    code.clear();
                    code.extend(value.spelled.chars().filter(|&c| c != ' ').take(4 * MOST_WORDS));
                    find_code(&words, &code, &mut add);
                } else {
                    find_words(&words, &value, *style, &common, &mut add);
                }
            }
        }
        Ok(spans)
    })?;
    Ok(Spans::joined(parts))
}

/// A name does not run into the e-mail address behind it.
fn are_adjacent(first: &Word, second: &Word) -> bool {
    second.span.start - first.span.end <= WIDEST_GAP && first.is_mailbox >= second.is_mailbox
}

fn find_words(
    text: &Words,
    value: &Words,
    style: Style,
    common: &HashSet<String>,
    add: &mut impl FnMut(&[Word]),
) {
    let is_known = |word: &Word| {
        let spelling = text.spelling(word);
        let mut alike = value.words.iter().filter(|own| own.spelling.len() == spelling.len());
        alike.any(|own| value.spelling(own) == spelling)
    };
    let is_telling = |word: &Word| {
        let shortest = match (word.class, style) {
            (Class::Digit, _) => 5,
            (_, Style::Name) => 2,
            _ => 4,
        };
        text.spelling(word).chars().count() >= shortest && !common.contains(text.spelling(word))
    };
    let mut rest = text.words.as_slice();
    while let Some(first) = rest.iter().position(is_known) {
        rest = &rest[first..];
        let more =
            rest.windows(2).take_while(|two| are_adjacent(&two[0], &two[1]) && is_known(&two[1]));
        let run;
        (run, rest) = rest.split_at(1 + more.count());
        let is_whole_name = style == Style::Name && value.words.len() == 1 && run[0].span.len() > 1;
        let is_phrase = run.iter().any(|word| text.spelling(word) != text.spelling(&run[0]));
        if is_phrase || is_whole_name && run[0].class != Class::Digit || run.iter().any(is_telling)
        {
            add(run);
        }
    }
}

fn find_code(text: &Words, code: &str, add: &mut impl FnMut(&[Word])) {
    // Zeros in front are padding, or a phone's prefix for calls within its country.
    let core = code.trim_start_matches('0');
    if code.len() < 4 {
        return;
    }
    let (mut first, mut part) = (0, String::new());
    while let Some(word) = text.words.get(first) {
        let spelling = text.spelling(word);
        let mut length =
            usize::from(core.len() >= 6 && spelling.len() > 6 && spelling.ends_with(core));
        if length == 0 && spelling.len() <= code.len() + 4 {
            part.clear();
            for (count, word) in text.words[first..].iter().take(MOST_WORDS).enumerate() {
                part.push_str(text.spelling(word));
                let bare = part.trim_start_matches('0');
                let is_near = count == 0 || are_adjacent(&text.words[first + count - 1], word);
                if !is_near
                    || !bare.bytes().take(1).all(|b| code.as_bytes().contains(&b))
                    || !code.contains(bare)
                {
                    break;
                }
                let has_digit = bare.bytes().any(|byte| byte.is_ascii_digit());
                let is_part = bare.len() >= 6 || part.len() >= 4 && code.ends_with(&part);
                if part == code || bare == core && core.len() >= 4 || has_digit && is_part {
                    length = count + 1;
                }
            }
        }
        if length > 0 {
            add(&text.words[first..first + length]);
        }
        first += length.max(1);
    }
}
