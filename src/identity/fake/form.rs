//! Makes a fake from a form: a row of words that are picked from lists, and of check digits.

use arrow_array::StringViewArray;

use super::cycles::Walker;
use super::draws::Draws;
use super::layout::{LONGEST, Layout, Written};
use super::{Secrets, map_text};
use crate::identity::{Ids, Key};
use crate::{Error, Result, Stop};

/// The symbols of a number: digits, then capital letters.
const SYMBOLS: usize = 36;
/// The kind that rejects most, the German tax ID, accepts one draw in about sixty.
const MOST_DRAWS: usize = 10_000;
/// Words are copied in whole blocks of this size, which is quicker than byte by byte.
const BLOCK: usize = 16;

pub enum Part {
    Pick(Words),
    Check(Check),
}

/// A list to pick from. In a number, the words are of one length, and sorted.
pub struct Words {
    /// The start of each word, and in the last byte its length, if that is less than a block.
    blocks: Vec<[u8; BLOCK]>,
    whole: Vec<String>,
}

impl Words {
    pub fn new(whole: Vec<String>) -> Self {
        let block = |word: &String| {
            let mut block = [0; BLOCK];
            block.iter_mut().zip(word.bytes()).for_each(|(slot, byte)| *slot = byte);
            block[BLOCK - 1] = word.len().min(BLOCK) as u8;
            block
        };
        Self { blocks: whole.iter().map(block).collect(), whole }
    }

    /// Writes a word at the start of `out`, and anything after it. Gives its length.
    #[inline(always)]
    fn write(&self, word: usize, out: &mut [u8]) -> usize {
        let block = &self.blocks[word];
        out[..BLOCK].copy_from_slice(block);
        let len = usize::from(block[BLOCK - 1]);
        if len < BLOCK {
            return len;
        }
        let long = self.whole[word].as_bytes();
        out[..long.len()].copy_from_slice(long);
        long.len()
    }

    fn position(&self, symbols: &mut &[u8]) -> Option<usize> {
        let word = symbols.split_off(..self.whole[0].len())?;
        self.whole.binary_search_by(|each| each.as_bytes().cmp(word)).ok()
    }
}

/// Any scheme of check digits, as an automaton that reads the symbols so far from state 0.
pub struct Check {
    /// The next state, for each state and symbol.
    pub steps: Vec<u32>,
    /// The check digits in each state, or nothing if no valid number ends there.
    pub digits: Vec<Option<String>>,
    /// How many symbols stand in front of the check digits.
    pub at: usize,
}

impl Check {
    /// Adds to the first `len` bytes of `out`, and gives the new length.
    #[inline(always)]
    fn add(&self, len: usize, out: &mut [u8]) -> Option<usize> {
        let state = out[..len].iter().try_fold(0, |state: usize, symbol| {
            let symbol = symbol.wrapping_sub(if *symbol > b'9' { b'A' - 10 } else { b'0' });
            Some(*self.steps.get(state * SYMBOLS + usize::from(symbol))? as usize)
        })?;
        let digits = self.digits.get(state)?.as_ref()?.as_bytes();
        if self.at < len {
            out.copy_within(self.at..len, self.at + digits.len());
        }
        out[self.at.min(len)..].iter_mut().zip(digits).for_each(|(slot, digit)| *slot = *digit);
        Some(len + digits.len())
    }
}

pub struct Form {
    secrets: Secrets,
    parts: Vec<Part>,
    /// For a number, how it is written.
    layout: Option<Layout>,
    /// If the numbers that this form gives are permuted among themselves, how many there are.
    permuted: Option<u128>,
    max_length: usize,
    /// The characters at the end of a fake that stay when it is cut to `max_length`.
    tail: usize,
    /// The bytes that making one fake may write to.
    room: usize,
}

impl Form {
    pub fn new(
        key: &Key,
        parts: Vec<Part>,
        layout: Option<Layout>,
        permutes: bool,
        max_length: usize,
        tail: usize,
    ) -> Result<Self> {
        let is_text = |words: &Words| !words.whole.iter().all(|word| word.is_ascii());
        let is_unfit = |part: &Part| match part {
            Part::Pick(words) => words.blocks.is_empty() || layout.is_some() && is_text(words),
            Part::Check(check) => !check.digits.iter().flatten().all(|digits| digits.is_ascii()),
        };
        // Check digits could otherwise land inside a character.
        let is_checked_text = layout.is_none() && picks(&parts).count() < parts.len();
        if parts.iter().any(is_unfit) || is_checked_text || tail >= max_length {
            return Err(Error::Invalid("This form can give no fake.".into()));
        }
        let most_bytes = |part: &Part| match part {
            Part::Pick(words) => words.whole.iter().map(String::len).fold(BLOCK, usize::max),
            Part::Check(check) => check.digits.iter().flatten().map(String::len).max().unwrap_or(0),
        };
        let room = parts.iter().map(most_bytes).sum::<usize>() + LONGEST;
        let size =
            picks(&parts).try_fold(1u128, |n, words| n.checked_mul(words.blocks.len() as u128));
        let permuted = size.filter(|_| permutes);
        Ok(Self { secrets: Secrets::new(key), parts, layout, permuted, max_length, tail, room })
    }

    /// The fake of each cell. Null and empty cells stay so.
    pub fn fakes(&self, chunks: &[Ids], stop: &Stop) -> Result<StringViewArray> {
        let room = |_: &[u8]| self.room;
        let Some(layout) = &self.layout else {
            return map_text(chunks, &self.secrets, stop, room, |value, draws, _, out| {
                self.text(value, draws, out)
            });
        };
        map_text(chunks, &self.secrets, stop, room, |value, draws, walker, out| {
            let (own, (out, bare)) = (layout.read(value), out.split_at_mut(LONGEST));
            let len = match own.zip(self.permuted) {
                Some((own, size)) => self.permute(own, size, walker, bare),
                None => None,
            };
            let len = len.or_else(|| self.number(value, layout.width, draws, bare))?;
            Some(layout.write(value, own, self.max_length, &bare[..len], out))
        })
    }

    #[inline(always)]
    fn text(&self, value: &[u8], mut draws: Draws, out: &mut [u8]) -> Option<usize> {
        first_success(|| {
            let len = self.spell(|count| draws.below(count), out)?;
            let len = if len > self.max_length { self.cut(&mut out[..len])? } else { len };
            (!is_same_text(value, &out[..len])).then_some(len)
        })
    }

    #[inline(always)]
    fn number(
        &self,
        value: &[u8],
        width: usize,
        mut draws: Draws,
        out: &mut [u8],
    ) -> Option<usize> {
        first_success(|| {
            let len = self.spell(|count| draws.below(count), out)?;
            (len == width && !Layout::ends_in(value, &out[..len])).then_some(len)
        })
    }

    /// Valid numbers are permuted among themselves, so no two of them can share a fake.
    fn permute(
        &self,
        own: Written,
        size: u128,
        walker: &mut Walker,
        out: &mut [u8],
    ) -> Option<usize> {
        let symbols: Vec<u8> = own.number().collect();
        // The first list counts least.
        let (mut number, mut weight, mut unread) = (0, 1, symbols.as_slice());
        for words in picks(&self.parts) {
            number += weight * words.position(&mut unread)? as u128;
            weight *= words.blocks.len() as u128;
        }
        let spell = |mut rest: u128, out: &mut [u8]| {
            let pick = |count: usize| {
                let word = rest % count as u128;
                rest /= count as u128;
                word as usize
            };
            self.spell(pick, out).filter(|len| *len == symbols.len())
        };
        spell(number, out).filter(|len| out[..*len] == symbols)?;
        first_success(|| {
            number = walker.next(number, size)?;
            spell(number, out)
        })
    }

    /// Writes the words that `pick` chooses. Gives their length, unless a check rejects them.
    #[inline(always)]
    fn spell(&self, mut pick: impl FnMut(usize) -> usize, out: &mut [u8]) -> Option<usize> {
        let mut len = 0;
        for part in &self.parts {
            match part {
                Part::Pick(words) => len += words.write(pick(words.blocks.len()), &mut out[len..]),
                Part::Check(check) => len = check.add(len, out)?,
            }
        }
        Some(len)
    }

    /// Shortens what comes before the tail, and gives the new length.
    fn cut(&self, fake: &mut [u8]) -> Option<usize> {
        let tail = fake.len().checked_sub(self.tail)?;
        let body = str::from_utf8(&fake[..tail]).ok()?;
        let Some((end, _)) = body.char_indices().nth(self.max_length - self.tail) else {
            return Some(fake.len());
        };
        let end = body[..end].trim_end_matches([' ', '.', ',', '-']).len();
        fake.copy_within(tail.., end);
        Some(end + self.tail).filter(|len| *len > 0)
    }
}

#[inline(always)]
fn first_success(mut attempt: impl FnMut() -> Option<usize>) -> Option<usize> {
    for _ in 0..MOST_DRAWS {
        if let Some(len) = attempt() {
            return Some(len);
        }
    }
    None
}

fn picks(parts: &[Part]) -> impl Iterator<Item = &Words> {
    parts.iter().filter_map(|part| match part {
        Part::Pick(words) => Some(words),
        Part::Check(_) => None,
    })
}

/// Whatever their case, and the spaces around the value.
#[inline(always)]
fn is_same_text(value: &[u8], fake: &[u8]) -> bool {
    let value = value.trim_ascii();
    // Most differ in a small or capital letter of ASCII at one end.
    let differ = |a: Option<&u8>, b: Option<&u8>| match (a, b) {
        (Some(a), Some(b)) => (a | b).is_ascii() & (a | 0x20 != b | 0x20),
        _ => true,
    };
    !(differ(value.first(), fake.first()) | differ(value.last(), fake.last()))
        && is_same_in_lower_case(value, fake)
}

fn is_same_in_lower_case(value: &[u8], fake: &[u8]) -> bool {
    let lower = |text| str::from_utf8(text).map(|text| text.chars().flat_map(char::to_lowercase));
    matches!((lower(value), lower(fake)), (Ok(value), Ok(fake)) if value.clone().eq(fake.clone()))
}
