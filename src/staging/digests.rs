//! Digests of whatever in a text could be an e-mail address, a long number or a code.
//!
//! Nothing is recognized here. Two texts share a digest if they spell the same thing, whatever its
//! case and punctuation, so a search by digests does not depend on the recognizers being right.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// The two lowest bits of a digest say which of these it is.
#[derive(Clone, Copy)]
enum Shape {
    Email = 0,
    Number = 1,
    Code = 2,
}

const LEAST_DIGITS: usize = 7;
const MOST_DIGITS: usize = 19;

fn digest(shape: Shape, bytes: &[u8]) -> u64 {
    (FixedState::default().hash_one(bytes) << 2) | shape as u64
}

fn folded(shape: Shape, bytes: &[u8]) -> u64 {
    digest(shape, &bytes.to_ascii_lowercase())
}

/// Calls `found` with each digest of `text`, in time that is linear in its length.
///
/// A number is groups of digits with a little punctuation between them. With `parts`, so is every
/// run of its groups that has at least that many digits, since two numbers can stand side by side.
pub fn digests(text: &[u8], parts: Option<usize>, mut found: impl FnMut(u64)) {
    emails(text, &mut found);
    let (mut digits, mut starts) = (Vec::new(), Vec::new());
    let mut at = 0;
    while let Some(skipped) = text[at..].iter().position(u8::is_ascii_digit) {
        at += skipped;
        let ends_a_word = at > 0 && text[at - 1].is_ascii_alphabetic();
        digits.clear();
        starts.clear();
        loop {
            let group = text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            starts.push(digits.len());
            digits.extend_from_slice(&text[at..at + group]);
            at += group;
            let gap = text[at..].iter().take(3).take_while(|byte| b" .-()/".contains(byte)).count();
            if !text.get(at + gap).is_some_and(u8::is_ascii_digit) {
                break;
            }
            at += gap;
        }
        starts.push(digits.len());
        match parts {
            Some(least) => runs(&digits, &starts, least, &mut found),
            None if !ends_a_word => number(&digits, &mut found),
            None => {}
        }
    }
    if !starts.is_empty() {
        codes(text, &mut found);
    }
}

fn runs(digits: &[u8], starts: &[usize], least: usize, found: &mut impl FnMut(u64)) {
    for (first, &start) in starts.iter().enumerate() {
        for &end in starts[first + 1..].iter().take_while(|&&end| end - start <= MOST_DIGITS) {
            if end - start >= least.min(digits.len()) {
                number(&digits[start..end], found);
            }
        }
    }
}

fn number(digits: &[u8], found: &mut impl FnMut(u64)) {
    match digits.len() {
        // A phone is the same with a country code and with a trunk prefix.
        length @ 11..=13 => found(digest(Shape::Number, &digits[length - 10..])),
        LEAST_DIGITS..=MOST_DIGITS => found(digest(Shape::Number, digits)),
        _ => {}
    }
}

fn emails(text: &[u8], found: &mut impl FnMut(u64)) {
    let is_inside =
        |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._%+-".contains(byte);
    for at in memchr::memchr_iter(b'@', text) {
        let name = text[..at].iter().rev().take_while(is_inside).count();
        let mut host = text[at + 1..].iter().take_while(is_inside).count();
        while host > 0 && text[at + host].is_ascii_punctuation() {
            host -= 1;
        }
        if name > 0 && host > 0 {
            found(folded(Shape::Email, &text[at - name..=at + host]));
        }
    }
}

/// Words of letters and digits, as passports and licences have.
fn codes(text: &[u8], found: &mut impl FnMut(u64)) {
    for word in text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| word.len() >= 8) {
        if (4..word.len()).contains(&word.iter().filter(|byte| byte.is_ascii_digit()).count()) {
            found(folded(Shape::Code, word));
        }
    }
}
