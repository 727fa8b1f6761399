//! Runs all patterns as one automaton, from the start of each word.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use arrow_array::StringViewArray;
use arrow_array::builder::StringViewBuilder;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

use super::folding::{Folded, is_invisible};
use super::{Spans, by_rows, cell, numbers};
use crate::{Error, Result, Stop};

/// A walk that finds nothing stops after so many words and marks, and no other begins inside a match
/// of more. So each byte is read a bounded number of times.
const MOST_WORDS: usize = 48;
/// No number that can be confirmed is written in more bytes.
const LONGEST_VALUE: usize = 256;
/// A pattern with this group gives only the group's span. The rest is its context.
const VALUE_GROUP: &str = "(?<value>";
const NEVER_GIVES_UP: &str = "the automaton has no limit at which it gives up";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Begins and ends at a word's edge, and not inside a decimal or dotted number.
    Word,
    /// As `Word`, but a whole run of 6 to 15 digits that begins in no `Decoy`.
    Digits,
    /// Something harmless that is written in digits, such as a date. It gives no span.
    Decoy,
    /// No match begins inside it, and it gives no span.
    Mask,
    /// A user's pattern, which matches as in any search.
    Anywhere,
}

struct Pattern {
    regex: String,
    role: Role,
    has_value: bool,
    /// Finds the value in a match, or the matches of `Role::Anywhere`.
    alone: OnceLock<Regex>,
}

/// What a search found. The sources of numbers follow those of the patterns, by `numbers::Kind`.
pub struct Candidates {
    pub spans: Spans,
    /// How each number is written. It is 0 for the usual way, and for the match of a pattern.
    pub form: Vec<u64>,
    /// The folded text of each, or null for a number that nobody issues.
    pub values: Vec<StringViewArray>,
}

pub struct Patterns {
    patterns: Vec<Pattern>,
    automaton: DFA,
    /// The states that were built so far, which later calls use again.
    caches: Mutex<Vec<Cache>>,
    /// Matches the cells that are also searched when folded.
    unusual: Regex,
}

pub(super) fn compile(regex: &str) -> Result<Regex> {
    Regex::new(regex).map_err(|cause| {
        Error::Invalid(cause.syntax_error().map_or_else(|| cause.to_string(), ToString::to_string))
    })
}

impl Patterns {
    pub fn new(patterns: Vec<(String, Role)>, unusual: &str) -> Result<Self> {
        let nothing = r"[^\s\S]";
        let together = patterns.iter().map(|(regex, role)| match role {
            Role::Anywhere => nothing,
            _ => regex,
        });
        let automaton = DFA::builder()
            .configure(DFA::config().match_kind(MatchKind::All).cache_capacity(1 << 25))
            .thompson(thompson::Config::new().which_captures(WhichCaptures::None))
            .build_many(&together.collect::<Vec<_>>())
            .map_err(|cause| Error::Invalid(format!("Unusable pattern: {cause}")))?;
        let patterns = patterns.into_iter().map(|(regex, role)| {
            let alone =
                if role == Role::Anywhere { compile(&regex)?.into() } else { OnceLock::new() };
            Ok(Pattern { has_value: regex.contains(VALUE_GROUP), regex, role, alone })
        });
        let patterns = patterns.collect::<Result<_>>()?;
        Ok(Self { patterns, automaton, caches: Mutex::default(), unusual: compile(unusual)? })
    }

    /// The matches, and the numbers that may be cards or the like: if `unissued`, all of them.
    pub fn find(&self, text: &StringViewArray, unissued: bool, stop: &Stop) -> Result<Candidates> {
        let caches = || self.caches.lock().unwrap_or_else(PoisonError::into_inner);
        let parts = by_rows(text, stop, |rows| {
            let cache = caches().pop().unwrap_or_else(|| self.automaton.create_cache());
            let mut search = Search::new(self, cache, unissued);
            rows.for_each(|row| search.cell(row, cell(text, row)));
            caches().push(search.cache);
            Ok((search.spans, (search.forms, search.values.finish())))
        })?;
        let (spans, (forms, values)): (Vec<_>, (Vec<_>, Vec<_>)) = parts.into_iter().unzip();
        Ok(Candidates { spans: Spans::joined(spans), form: forms.concat(), values })
    }
}

/// Only ASCII makes a word, since many scripts put no space before a number or an address.
const WORD: u8 = 1;
const DIGIT: u8 = 2;
const STARTS: u8 = 4;
/// What `Folded` may change.
const ODD: u8 = 8;

const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => WORD | DIGIT | STARTS,
            b'a'..=b'z' | b'A'..=b'Z' => WORD | STARTS,
            b' ' | b',' | b';' | b':' | b')' => 0,
            0..b' ' => ODD,
            b'&' | b'<' | b'\\' => STARTS | ODD,
            0x80..0xC0 => ODD,
            _ => STARTS,
        };
        byte += 1;
    }
    classes
};

fn class(text: &[u8], at: usize) -> u8 {
    text.get(at).map_or(0, |&byte| CLASSES[usize::from(byte)])
}

fn is_digit(text: &[u8], at: usize) -> bool {
    class(text, at) & DIGIT != 0
}

fn ends_a_word(text: &[u8], at: usize) -> bool {
    class(text, at) & WORD == 0 && !(text.get(at) == Some(&b'.') && is_digit(text, at + 1))
}

fn is_in_dotted_number(text: &[u8], at: usize) -> bool {
    matches!(text[..at], [.., b'0'..=b'9', b'.'])
}

fn is_whole_run(text: &[u8], span: &Range<usize>) -> bool {
    let joins = |mark: usize, digit: usize, marks: &[u8]| {
        text.get(mark).is_some_and(|mark| marks.contains(mark)) && is_digit(text, digit)
    };
    let before = span.start.wrapping_sub(1);
    let digits = text[span.clone()].iter().filter(|byte| byte.is_ascii_digit()).count();
    (6..=15).contains(&digits)
        && !joins(before, before.wrapping_sub(1), b"-/:,")
        && !joins(span.end, span.end + 1, b"-/:,")
}

/// Searches one cell after another, and reuses its buffers.
struct Search<'a> {
    of: &'a Patterns,
    cache: Cache,
    /// The first state, and how often the cache had been cleared when it was made.
    first: Option<(LazyStateID, usize)>,
    numbers: numbers::Search,
    anywhere: Vec<usize>,
    starts: Vec<u32>,
    /// Each pattern that matches from the present start, and its longest match's end.
    matches: Vec<(usize, usize)>,
    /// The same for the latest match of each pattern in this text.
    latest: Vec<(usize, usize)>,
    spans: Spans,
    forms: Vec<u64>,
    values: StringViewBuilder,
}

impl<'a> Search<'a> {
    fn new(of: &'a Patterns, cache: Cache, unissued: bool) -> Self {
        let is_anywhere = |at: &usize| of.patterns[*at].role == Role::Anywhere;
        Self {
            of,
            cache,
            first: None,
            numbers: numbers::Search::new(unissued),
            anywhere: (0..of.patterns.len()).filter(is_anywhere).collect(),
            starts: Vec::new(),
            matches: Vec::new(),
            latest: Vec::new(),
            spans: Spans::default(),
            forms: Vec::new(),
            values: StringViewBuilder::new(),
        }
    }

    fn cell(&mut self, row: usize, cell: &str) {
        let is_odd = self.text(row, cell, None);
        if is_odd && self.of.unusual.is_match(cell) {
            // A zero-width character can stand inside a group of digits, or between two.
            for separates in [false, true] {
                if !separates || cell.chars().any(is_invisible) {
                    let folded = Folded::of(cell, separates);
                    self.text(row, &folded.text, Some(&folded));
                }
            }
        }
        for &source in &self.anywhere {
            let pattern = &self.of.patterns[source];
            let Some(regex) = pattern.alone.get() else { continue };
            let mut add = |span: Range<usize>| {
                if !span.is_empty() {
                    self.spans.push(row, span, source);
                    self.forms.push(0);
                    self.values.append_value("");
                }
            };
            if pattern.has_value {
                let values = regex.captures_iter(cell).map(|all| all.get_group_by_name("value"));
                values.flatten().for_each(|value| add(value.range()));
            } else {
                regex.find_iter(cell).for_each(|found| add(found.range()));
            }
        }
    }

    /// Notes where words and marks start. Counts those and the digits, and says if the text is odd.
    fn survey(&mut self, text: &[u8]) -> (usize, usize, bool) {
        if self.starts.len() <= text.len() {
            self.starts.resize(text.len() + 1, 0);
        }
        let (mut starts, mut digits, mut seen, mut last) = (0, 0, 0, 0);
        for (at, &byte) in text.iter().enumerate() {
            let class = CLASSES[usize::from(byte)];
            self.starts[starts] = at as u32;
            starts += usize::from((class & STARTS != 0) & (last & WORD == 0));
            digits += usize::from(class & DIGIT != 0);
            (seen, last) = (seen | class, class);
        }
        let pairs = text.iter().zip(text.iter().skip(1));
        let is_gap = |(&a, &b): (&u8, &u8)| (b == b' ') & ((a == b' ') | (a == b'-'));
        let has_gap = digits > 2 && pairs.fold(false, |any, pair| any | is_gap(pair));
        (starts, digits, seen & ODD != 0 || has_gap)
    }

    /// Searches a cell, or its `folded` text. Returns whether folding may change it.
    fn text(&mut self, row: usize, text: &str, folded: Option<&Folded>) -> bool {
        let bytes = text.as_bytes();
        let (count, digits, is_odd) = self.survey(bytes);
        let (mut masked, mut decoy) = (0, 0);
        self.latest.clear();
        for word in 0..count {
            let start = self.starts[word] as usize;
            if start < masked || self.of.patterns.is_empty() || is_in_dotted_number(bytes, start) {
                continue;
            }
            let limit =
                self.starts[..count].get(word + MOST_WORDS).map_or(bytes.len(), |&at| at as usize);
            self.walk(bytes, start, limit);
            if self.matches.is_empty() {
                continue;
            }
            for &(source, end) in &self.matches {
                match self.of.patterns[source].role {
                    Role::Mask => masked = masked.max(end),
                    Role::Decoy => decoy = decoy.max(end),
                    _ => {}
                }
            }
            for at in 0..self.matches.len() {
                let (source, end) = self.matches[at];
                if end <= masked {
                    continue;
                }
                if let Some(span) = self.accept(bytes, source, start..end, decoy) {
                    let value = if span.len() <= LONGEST_VALUE { &text[span.clone()] } else { "" };
                    self.values.append_value(value);
                    self.spans.push(row, folded.map_or(span.clone(), |f| f.origin(&span)), source);
                    self.forms.push(0);
                }
            }
            if let Some(&(_, end)) = self.matches.iter().find(|(_, end)| *end > limit) {
                masked = masked.max(end);
            }
        }
        for number in self.numbers.find(bytes, digits) {
            let span = folded.map_or(number.span.clone(), |folded| folded.origin(&number.span));
            self.spans.push(row, span, self.of.patterns.len() + number.kind as usize);
            self.forms.push(number.form);
            self.values.append_option(number.issued.then(|| &text[number.span.clone()]));
        }
        is_odd
    }

    /// The span that a match gives, if it is new and its role allows it.
    fn accept(
        &mut self,
        text: &[u8],
        source: usize,
        span: Range<usize>,
        decoy: usize,
    ) -> Option<Range<usize>> {
        let pattern = &self.of.patterns[source];
        let reached = note(&mut self.latest, source, span.end);
        let is_new = match pattern.role {
            Role::Word => reached < span.end,
            Role::Digits => reached.max(decoy) <= span.start && is_whole_run(text, &span),
            _ => false,
        };
        if !is_new || span.is_empty() {
            return None;
        }
        if !pattern.has_value {
            return Some(span);
        }
        let whole = || compile(&format!("^(?:{})$", pattern.regex)).expect("it compiled before");
        let regex = pattern.alone.get_or_init(whole);
        let mut slots = [None; 4];
        regex.search_slots(&regex_automata::Input::new(&text[span.clone()]), &mut slots)?;
        let value = span.start + slots[2]?.get()..span.start + slots[3]?.get();
        (!value.is_empty()).then_some(value)
    }

    /// Fills `matches` with the patterns that match from `start`.
    ///
    /// It reads past `limit` only while matches keep growing, as that of a long web address does.
    #[inline]
    fn walk(&mut self, text: &[u8], start: usize, mut limit: usize) {
        let (automaton, cache) = (&self.of.automaton, &mut self.cache);
        let mut state = match self.first {
            Some((state, clears)) if clears == cache.clear_count() => state,
            _ => {
                let anchored = start::Config::new().anchored(Anchored::Yes);
                let state = automaton.start_state(cache, &anchored).expect(NEVER_GIVES_UP);
                self.first.insert((state, cache.clear_count())).0
            }
        };
        self.matches.clear();
        for at in start..text.len() + 1 {
            let next = match text.get(at) {
                Some(&byte) => automaton.next_state(cache, state, byte),
                None => automaton.next_eoi_state(cache, state),
            };
            state = next.expect(NEVER_GIVES_UP);
            if state.is_tagged() {
                if state.is_dead() {
                    return;
                }
                // The automaton reports a match one byte after its end.
                if state.is_match() {
                    limit = limit.max(at + LONGEST_VALUE);
                    let count =
                        if ends_a_word(text, at) { automaton.match_len(cache, state) } else { 0 };
                    for each in 0..count {
                        let source = automaton.match_pattern(cache, state, each).as_usize();
                        note(&mut self.matches, source, at);
                    }
                }
            }
            if at >= limit {
                return;
            }
        }
    }
}

/// Raises the end that `ends` has for `source`, and returns the one that it had.
fn note(ends: &mut Vec<(usize, usize)>, source: usize, end: usize) -> usize {
    if let Some((_, known)) = ends.iter_mut().find(|(known, _)| *known == source) {
        return std::mem::replace(known, end.max(*known));
    }
    ends.push((source, end));
    0
}
